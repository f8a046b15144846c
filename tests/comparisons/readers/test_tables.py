import gzip

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exactpost import InputError
from exactpost.comparisons.readers import files, tables
from exactpost.comparisons.readers.tables import read_table

VALUES = [[1.5, -2.0], [1234.5, 0.25], [3.0, 4.0]]
CLEAN = "x,y\n1.5,-2\n1234.5,0.25\n3,4\n"


@pytest.fixture(params=["by cell", "through Arrow"])
def save(tmp_path, monkeypatch, request):
    monkeypatch.setattr(tables, "_SMALL_BYTES", 0 if request.param == "through Arrow" else 2**30)

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,\n",
        CLEAN.replace("1234.5", '"1,234.5"').replace("-", "−"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u00a0234"),
        'x,y\n"1,5",-2\n"1234,5","0,25"\n3,4\n',
        "Größen, gemessen\n\n" + CLEAN,
        "Sizes\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "# one\n" + CLEAN.replace("\n", "\r\n# two\n#\n"),
        "x;y\n1,5;-2\n1234.5;0.25\n3;4",
        f"```csv\n{CLEAN}```\n",
        "# x y\n1.5 -2\n1234.5 0.25\n3 4\n",
        ",x,y\n0,1.5,-2\n1,1234.5,0.25\n2,3,4\n",
        '"x" "y"\n"1" 1.5 -2\n"2" 1234.5 0.25\n"3" 3 4\n',
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("Größen\n\n" + CLEAN).encode("cp1252"),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(save, content):
    table = read_table(save(content))
    assert table.columns == ("x", "y")
    assert table.values.tolist() == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_names_in_other_scripts_survive(save, encoding):
    assert read_table(save("μ,σ²\n1,2\n".encode(encoding))).columns == ("μ", "σ²")


def test_asked_columns_ignore_case_spaces_and_text_elsewhere(save):
    path = save('Note,Y ,Body Mass\n"a, b",1,2\n"two\nlines",3,4\n,5,6\n')
    table = read_table(path, ["bodymass", "y"])
    assert table.values.tolist() == [[2, 1], [4, 3], [6, 5]]
    assert table.place(2) == f"{path}, line 5"


@pytest.mark.parametrize(
    ("content", "columns", "values"),
    [
        ("1,2\n3,4\n", (), [[1, 2], [3, 4]]),
        ("7\n", (), [[7]]),
        ("x\n1,5\n2\n-3,25\n", ("x",), [[1.5], [2], [-3.25]]),
        ("body mass\n1\n2\n", ("body mass",), [[1], [2]]),
        (",0\n0,1.5\n1,2.5\n", ("0",), [[1.5], [2.5]]),
        ("x,y\n", ("x", "y"), []),
        ("c[0,1],y\n1,TRUE\n", ("c[0,1]", "y"), [[1, 1]]),
    ],
)
def test_small_tables(save, content, columns, values):
    table = read_table(save(content))
    assert (table.columns, table.values.tolist()) == (columns, values)


@pytest.mark.parametrize("rows", [1, 500])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("1,", "column 'y': the value is missing"),
        ("n/a,1", "column 'x': 'n/a' is not a number"),
        ("#DIV/0!,1", "column 'x': '#DIV/0!' is not a number"),
        ("1,nan", "not a finite number"),
        ("1,1_0", "not a number"),
        ("1,10²", "not a number"),
        ('1,"1,234"', "may be a decimal mark"),
        ("1", "has 1 values, not 2"),
        ("1,2,3", "has 3 values, not 2"),
    ],
)
def test_a_bad_row_is_refused_by_line(save, rows, bad, message):
    good = "1.5,2\n" * rows
    with pytest.raises(InputError, match=f"line {rows + 2}.*{message}"):
        read_table(save(f"x,y\n{good}{bad}\n{good}{good}"))


@pytest.mark.parametrize(
    "content",
    [
        "oops,1\n1,2\n3,4\n",
        "1\n1,2\n3,4\n5,6\n",
        "x\nn/a\n1\n2\n",
        'x\n1\n""\n2\n',
        "x,y\nkg,m\n1,2\n3,4\n",
        "x,y\n1,2,3\n4,5,6\n",
        "x;y\n1,5;1.234\n2,5;3\n",
        "x\n1,234\n2,345\n",
        "body mass\n1,5\n2,5\n",
        "x,x\n1,2\n",
        ",x\na,1\nb,2\nTotal,3\n",
        "0,1\n" + "0.5,0.25\n" * 20,
        "",
        b"\x00\x01\x02\xff",
        gzip.compress(CLEAN.encode())[:-9],
    ],
)
def test_no_value_is_dropped_or_guessed(save, content):
    with pytest.raises(InputError):
        read_table(save(content))


def test_an_open_quote_in_an_unread_column_swallows_no_rows(save):
    with pytest.raises(InputError, match=r"line 2.*quotation"):
        read_table(save('x,note\n1,"a\n2,b\n3,c\n'), ["x"])


def test_an_unknown_column_is_refused_with_those_that_exist(save):
    with pytest.raises(InputError, match="no column 'z'; its columns are 'x', 'y'"):
        read_table(save(CLEAN), ["z"])


def test_long_tables_are_read_to_the_last_bit(save):
    values = np.random.default_rng(0).lognormal(0, 20, (1000, 2))
    text = "".join(f"{np.format_float_positional(a)},{b!r}\n" for a, b in values.tolist())
    assert np.array_equal(read_table(save(text)).values, values)


def test_spreadsheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    for row in [["Sizes"], [], [None, "x", "y"], *([None, *row] for row in VALUES)]:
        book.active.append(row)
    book.create_sheet("Read me").append(["Some words"])
    book.save(path)
    assert read_table(path).values.tolist() == VALUES
    assert read_table(path).place(0) == f"{path}, row 4"

    book.active["XFD1000000"] = 1
    book.save(path)
    with pytest.raises(InputError, match="stray cells"):
        read_table(path)


def test_a_gzip_bomb_is_refused(save, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_ALLOWED_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MB"):
        read_table(save(gzip.compress(b"0\n" * 2**20)))


@settings(max_examples=300)
@given(st.text(' \t\n\n\r,,;"#[]x.-e0112') | st.binary(), st.sampled_from([None, ["x"]]))
def test_only_input_errors_come_out(tmp_path_factory, content, columns):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    try:
        table = read_table(path, columns)
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert np.isfinite(table.values).all()
