"""Finished jobs on disk: one JSON file each, so that nothing stored can run as code."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from exactpost.comparisons.jobs.environment import file_digest
from exactpost.comparisons.jobs.job import Job, Outcome, digest, to_json
from exactpost.comparisons.storage import replacing

FORMAT = 1


def saved_path(folder: Path, key: str) -> Path:
    readable = re.sub(r"[^a-z0-9]+", "-", key.lower()).strip("-")[:80]
    return folder / f"{readable}-{digest(key)[:12]}.json"


def save(folder: Path, job: Job, outcome: Outcome) -> None:
    record = {
        "format": FORMAT,
        "key": job.key,
        "fingerprint": _fingerprint(job, outcome.environment),
        "sources": outcome.sources,
        "seconds": outcome.seconds,
        "value": outcome.value,
    }
    with replacing(saved_path(folder, job.key)) as scratch:
        scratch.write_text(to_json(record), encoding="utf-8")


def load(folder: Path, job: Job, environment: Mapping[str, str]) -> Outcome | None:
    """The saved outcome, unless it is damaged or came from other inputs or other code."""
    try:
        record = json.loads(saved_path(folder, job.key).read_bytes())
        if record["fingerprint"] != _fingerprint(job, environment):
            return None
        if any(file_digest(file) != saved for file, saved in record["sources"].items()):
            return None
        return Outcome(
            job.key,
            "done",
            record["value"],
            seconds=record["seconds"],
            environment=environment,
            sources=record["sources"],
            resumed=True,
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _fingerprint(job: Job, environment: Mapping[str, str]) -> str:
    return digest([FORMAT, job.key, job.inputs, environment])
