"""A file's bytes, within a limit on size."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from exactpost.errors import InputError

#: The most that one file may hold once unpacked.
LARGEST_BYTES = 4 * 2**30
#: Draws shrink about threefold when packed, and a stuck chain a few hundredfold. A file may
#: unpack to `LARGEST_RATIO` times its size, or to `ALWAYS_ALLOWED_BYTES` if that is more.
LARGEST_RATIO = 100
ALWAYS_ALLOWED_BYTES = 256 * 2**20

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format; nothing of a pipe, which can be read only once."""
    with refusing(path, OSError):
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(8)


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if it is gzipped."""
    with refusing(path, OSError, EOFError, zlib.error), path.open("rb") as file:
        size = path.stat().st_size
        check_size(path, size, size)
        packed = file.peek(2).startswith(GZIP)
        if size and not packed:
            return file.read(size)
        stream = gzip.GzipFile(fileobj=file) if packed else file
        content = io.BytesIO()
        while block := stream.read(2**24):
            content.write(block)
            check_size(path, content.tell(), size or LARGEST_BYTES)  # a pipe has no size
        return content.getvalue()


def open_zip(path: Path, content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(path, sum(member.file_size for member in archive.infolist()), len(content))
    return archive


def check_size(path: Path, unpacked: int, packed: int) -> None:
    limit = min(LARGEST_BYTES, max(ALWAYS_ALLOWED_BYTES, LARGEST_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{path} holds more than {limit // 2**20:,} MB, the limit for a file of its size; "
            "save fewer draws or parameters, or one file for each chain"
        )


@contextmanager
def refusing(path: Path, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except errors as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is cut off or damaged ({detail}); save it again") from error
