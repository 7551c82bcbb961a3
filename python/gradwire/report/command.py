"""`gradwire report RUN...`"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from gradwire import tune
from gradwire.errors import InputError, reason
from gradwire.experiment import is_experiment, report_content
from gradwire.report import write_report
from gradwire.report.labels import entries_for
from gradwire.report.output import PAGE_NAME
from gradwire.run import Run, is_run

_SEARCH_DEPTH = 3
_HELP = """\
Usage: gradwire report [--out PLACE] RUN...

Writes one HTML page that opens offline, and each figure as PNG and PDF in figures/
beside it. Prints the page's path.

  RUN          a run's folder, a folder of runs, or the folder of a sweep, a comparison or a search
  --out PLACE  a folder for report.html, or a name that ends in .html
               (default: RUN/report.html; for runs/a runs/b, runs/report-a-b/report.html)

Example: gradwire report runs/sync runs/async --out sync_vs_async"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see gradwire report --help")


def main(arguments: list[str]) -> int:
    """Raises InputError for bad usage, and JobError if the report cannot be made."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--out")
    parser.add_argument("-h", "--help", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if flags.help:
        print(_HELP)
        return 0
    if not flags.folders or "" in flags.folders:
        raise InputError("no run is named; give its folder, as in gradwire report runs/a")

    folders = _without_repeats([Path(folder) for folder in flags.folders])
    try:
        page = _default_page(folders) if flags.out is None else _page_at(flags.out)
        if len(folders) == 1 and is_experiment(folders[0]):
            entries, lead = report_content(folders[0])
        elif len(folders) == 1 and tune.is_search(folders[0]):
            entries, lead = tune.report_content(folders[0])
        else:
            entries, lead = entries_for([Run.load(path) for path in _find_runs(folders)]), None
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {reason(error)}; check the path") from None
    write_report(entries, page, lead)
    sys.stdout.buffer.write(os.fsencode(page) + b"\n")
    return 0


def _without_repeats(paths: Sequence[Path]) -> list[Path]:
    distinct: dict[str, Path] = {}
    for path in paths:
        distinct.setdefault(os.path.realpath(path), path)
    return list(distinct.values())


def _find_runs(folders: Sequence[Path]) -> list[Path]:
    """Passes over folders without runs if there are others, so that `runs/*` works."""
    runs: list[Path] = []
    for folder in folders:
        if not folder.exists():
            raise InputError(f"{folder} does not exist; give a run's folder")
        found = _runs_in(folder, _SEARCH_DEPTH)
        if not found and len(folders) > 1:
            print(f"Left out {folder}, which holds no run", file=sys.stderr)
        runs += found
    if not runs:
        raise InputError(
            f"{folders[0]} holds no run; give a folder with a config.pbtxt, or a folder of those"
        )
    return _without_repeats(runs)


def _runs_in(folder: Path, depth: int) -> list[Path]:
    if is_run(folder):
        return [folder]
    if depth == 0 or not folder.is_dir():
        return []
    children = sorted(folder.iterdir(), key=_natural_order)
    return [run for child in children for run in _runs_in(child, depth - 1)]


def _natural_order(path: Path) -> str:
    """Puts batch-50 before batch-100."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _default_page(folders: Sequence[Path]) -> Path:
    if len(folders) == 1:
        return folders[0] / PAGE_NAME
    first = folders[0] if folders[0].name not in ("", "..") else folders[0].resolve()
    names = [folder.resolve().name[:16] for folder in folders]
    if len(names) > 3:
        names = [names[0], f"and-{len(names) - 1}-more"]
    return first.with_name("-".join(["report", *names])) / PAGE_NAME


def _page_at(out: str) -> Path:
    if not out:
        raise InputError("--out is empty; give a folder, or a name that ends in .html")
    place = Path(os.path.expanduser(out))  # noqa: PTH111 (Path.expanduser raises)
    names_page = place.suffix.lower() in (".html", ".htm") and not place.is_dir()
    page = place if names_page else place / PAGE_NAME
    if blocker := next((path for path in page.parents if path.is_file()), None):
        raise InputError(f"{blocker} is a file; give --out a folder, or a name that ends in .html")
    return page
