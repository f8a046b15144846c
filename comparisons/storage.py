"""Writing files under safe names, and so that a reader never sees half of one."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block has finished."""
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def file_names(names: Iterable[str]) -> list[str]:
    """For each name a different one that is safe in a path."""
    safe = [re.sub(r"[^\w-]+", "-", name).strip("-")[-60:].lower() or "unnamed" for name in names]
    return [name if safe.count(name) == 1 else f"{name}-{at}" for at, name in enumerate(safe, 1)]
