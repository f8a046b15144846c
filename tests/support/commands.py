"""The command line, run in this process."""

import gc
import sys
from unittest import mock

import pytest

from exactpost.comparisons.cli import main


def exactpost(*words):
    """The exit status. The output goes to pytest's `capsys`."""
    thresholds = gc.get_threshold()
    with (
        mock.patch.object(sys, "argv", ["exactpost", *map(str, words)]),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    gc.unfreeze()
    gc.set_threshold(*thresholds)
    return stop.value.code
