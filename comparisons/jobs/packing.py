"""An object as bytes for a worker, with a digest that is the same in every process."""

import hashlib
import re
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import cloudpickle

from exactpost.errors import InputError

# cloudpickle tags each class that it sends by value with a random number.
_RANDOM_TAG = re.compile(rb"\x8c\x20[0-9a-f]{32}\x94")


@dataclass(frozen=True)
class Packed:
    pickled: bytes
    digest: str


def pack(thing: object, name: str) -> Packed:
    try:
        pickled = cloudpickle.dumps(thing)
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to a worker ({error}); "
            "create that object inside the function, not at the top of its file"
        ) from error
    pickler = cloudpickle.Pickler(file := BytesIO())
    pickler.persistent_id = _unseeded
    pickler.dump(thing)
    return Packed(pickled, hashlib.sha256(_RANDOM_TAG.sub(b"", file.getvalue())).hexdigest())


def _unseeded(part: Any) -> str | None:
    """Each variable of a PyMC model has a generator, at a random state until a run seeds it."""
    return "generator" if type(part).__name__ == "RandomGeneratorSharedVariable" else None
