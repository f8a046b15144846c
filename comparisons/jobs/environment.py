"""The code that a job ran with: installed libraries, and files of the user's own."""

import hashlib
import os
import platform
import re
import site
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path

import exactpost
from exactpost.comparisons.jobs.job import digest

_PACKAGE = Path(exactpost.__file__).parent
_SETTINGS = ("PYTENSOR_FLAGS", "JAX_ENABLE_X64")


def environment() -> dict[str, str]:
    """The version of everything installed, since a user's engine may import anything."""
    versions: dict[str, str] = {}
    for library in metadata.distributions():
        # Parsing all the metadata, long descriptions included, would take ten times as long.
        text = library.read_text("METADATA") or library.read_text("PKG-INFO") or ""
        name, version = (re.search(rf"^{x}: *(\S+)", text, re.M) for x in ("Name", "Version"))
        if name and version:
            versions.setdefault(name[1].lower().replace("_", "-"), version[1])
    # A checkout changes while its version number stays.
    code = sorted(
        file_digest(Path(folder, name))
        for folder, _, names in os.walk(_PACKAGE, followlinks=True)
        for name in names
        if name.endswith((".py", ".toml"))
    )
    versions["exactpost"] = f"{versions.get('exactpost', '0')}+{digest(code)[:8]}"
    versions["python"] = platform.python_version()
    return versions | {name: os.environ[name] for name in _SETTINGS if name in os.environ}


def file_digest(path: str | Path) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return "missing"


_digest_when_first_seen = cache(file_digest)


def loaded_sources() -> dict[str, str]:
    """A digest of each imported file that no version number covers, as in an editable install."""
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != "exactpost"
    )
    return {
        file: _digest_when_first_seen(file)
        for file in files
        if isinstance(file, str) and not file.startswith(_installed_folders())
        if not _is_compiled_by_pytensor(file)
    }


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return tuple(folder + os.sep for folder in folders)


def _is_compiled_by_pytensor(file: str) -> bool:
    config = getattr(sys.modules.get("pytensor"), "config", None)
    return config is not None and file.startswith(str(config.compiledir))
