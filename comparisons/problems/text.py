"""Finding a problem file and reading it as TOML."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from exactpost.errors import InputError

LARGEST_BYTES = 32 * 2**20
_QUOTED = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'""")


def builtin_files() -> dict[str, Path]:
    folder = Path(__file__).with_name("builtin")
    return dict(sorted((path.stem, path) for path in folder.glob("*.toml")))


def locate(name_or_path: str | PathLike[str]) -> Path:
    """A built-in name wins over a file of that name, which ``./name`` still reaches."""
    builtin = builtin_files()
    if isinstance(name_or_path, str) and name_or_path in builtin:
        return builtin[name_or_path]
    path = Path(name_or_path)
    if re.fullmatch(r"[\w -]{0,100}", str(name_or_path)) and not path.is_file():
        hint = suggestion(path.name, builtin) or "; `exactpost list` shows the built-in ones"
        raise InputError(f"no problem or file is called {str(name_or_path)!r}{hint}")
    return path


def read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > LARGEST_BYTES:
        limit = LARGEST_BYTES // 2**20
        raise InputError(f"{path} is above {limit} MB; move its data to a file of its own")
    try:
        # PowerShell's `exactpost show NAME > FILE` writes UTF-16.
        text = content.decode("utf-16" if b"\0" in content else "utf-8-sig").replace("\r\n", "\n")
        return text, tomllib.loads(text)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a problem file in valid TOML: {error}") from None


def portable(path: Path) -> str:
    """The text, with the path of its data file made absolute."""
    text, content = read(path)
    name = data_table(content).get("file")
    if not isinstance(name, str):
        return text
    absolute = json.dumps(str(data_path(path, name).resolve()), ensure_ascii=False)

    def moved(found: re.Match[str]) -> str:
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        is_path = re.search(r"""\b(data|file)["']?\s*=\s*$""", line) and "#" not in line
        return absolute if is_path else found[0]

    return _QUOTED.sub(moved, text)


def data_table(content: dict[str, Any]) -> dict[str, Any]:
    """``data = "name"`` is short for a table with `file`, and ``data = [...]`` for one with `y`."""
    data = content.get("data", {})
    if isinstance(data, dict):
        return dict(data)
    return {"file" if isinstance(data, str) else "y": data}


def data_path(problem_file: Path, name: str) -> Path:
    return problem_file.parent / Path(name).expanduser()


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]!r}?" if close else ""


def refuse_unknown(keys: Iterable[str], known: Collection[str], place: str) -> None:
    for key in keys:
        if key not in known:
            hint = suggestion(key, known) or f", which takes {', '.join(known) or 'no keys here'}"
            raise InputError(f"unknown key {key!r:.60} {place}{hint}")
