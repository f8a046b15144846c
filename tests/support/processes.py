"""Waiting for, and finding, the real processes that a test starts."""

import time
from contextlib import suppress

import psutil


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def descendants(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]
