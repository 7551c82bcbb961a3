"""For scripts that run as ranks, in environments without pytest."""

import contextlib
import json
import re
import traceback
from pathlib import Path

import gradwire


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def run_checks(names):
    """Calls each check_NAME, and notes its traceback or None."""
    outcomes = {}
    for name, check in list(names.items()):
        if not name.startswith("check_"):
            continue
        try:
            check()
            outcomes[name.removeprefix("check_")] = None
        except Exception:
            outcomes[name.removeprefix("check_")] = traceback.format_exc()
        Path(f"checks-{gradwire.rank()}.json").write_text(json.dumps(outcomes))
