"""What it takes to go on with a sweep, comparison or search that was begun in format 1.

Such a folder has no fingerprints, may hold the values of -x, and its runs had other defaults.
"""

import contextlib
import json
import shlex
from collections.abc import Iterable
from pathlib import Path

from gradwire import program
from gradwire.console import printable
from gradwire.errors import InputError
from gradwire.experiment.request import without_exported_values
from gradwire.program import EXPORT, Values

# Format 1 held no test share out of IDX files, and did not reorder a Caffe database's channels.
_FIRST_READINGS: tuple[dict[str, str], ...] = ({}, {"test_share": "0"}, {"channel_order": "rgb"})


def has_first_defaults(manifest: Path) -> bool:
    """Whether the folder was begun in format 1. False if the manifest is absent or damaged."""
    try:
        fields = json.loads(manifest.read_bytes())
        return bool(fields["format_version"] == 1 or fields["first_defaults"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def with_first_defaults(flags: Values) -> Values:
    """Adds format 1's default length and rate, so that new runs match the folder's old ones."""
    if program.COMMAND in flags:
        return flags
    job, kept = program.resolve(flags), {}
    if "min_steps" in job:
        kept["epochs"] = job["epochs"]
    by_arrival = job["mode"] in ("async", "ssp") and job.get("damp_stale") != "true"
    is_logreg = (job["model"], job["optimizer"]) == ("logreg", "sgd")
    if by_arrival and is_logreg and "lr" not in program.given(flags):
        rate = min(0.2, 0.4 / int(job["slots"])) * (1 - float(job.get("momentum", 0)))
        kept |= {"lr": repr(rate), "lr_schedule": job["lr_schedule"]}
    return {**flags, **kept}


def hide_values(settings: dict[str, str]) -> None:
    settings.update(
        {name: name.removeprefix(EXPORT) for name in settings if name.startswith(EXPORT)}
    )


def hidden_in_commands(commands: Iterable[str]) -> list[str]:
    return [shlex.join(without_exported_values(shlex.split(command))) for command in commands]


def flags_to_read_as(run: Path, flags: Values, folder: Path) -> dict[str, str]:
    """The extra flags with which a job gets that run's examples. Raises InputError if none do."""
    if not (run / "data.pbtxt").exists():
        return {}
    for extra in _FIRST_READINGS:
        # Data to which a flag does not apply may refuse it.
        with contextlib.suppress(InputError):
            if program.has_examples_of(run, {**extra, **flags}):
                return extra
    raise InputError(
        f"{printable(program.resolve(flags)['data'])} does not give the examples that the runs in "
        f"{folder} were trained on; restore it if it has changed, or choose another --out"
    )
