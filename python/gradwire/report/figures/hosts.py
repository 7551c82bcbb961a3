"""CPU, memory and network of every host, from resources/*.csv."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from gradwire.report.events import notable
from gradwire.report.figures import lines
from gradwire.report.figures.lettering import distinct
from gradwire.report.figures.sheet import Sheet, legend_name, plain_numbers
from gradwire.report.palette import Palette
from gradwire.report.results import completed
from gradwire.report.words import listed
from gradwire.run import Run, number, text
from gradwire.run_files import Columns

_HOSTS_IN_A_FIGURE = 4
_MOST_HOSTS = 32


@dataclass(frozen=True)
class _Measure:
    """The sum of some columns, in `unit`s. The axis reaches `least_top`, so noise looks small."""

    label: str
    columns: tuple[str, ...]
    unit: float
    least_top: float


_MEASURES = (
    _Measure("CPU\n(% of all cores)", ("usr", "sys"), 1, 100),
    _Measure("Memory used\n(GiB)", ("used",), 1 << 30, 0.1),
    _Measure("Network in\n(MB/s)", ("recv",), 1e6, 1),
    _Measure("Network out\n(MB/s)", ("send",), 1e6, 1),
    _Measure("Loopback\n(MB/s)", ("net/lo:send",), 1e6, 1),
)


def resources(palette: Palette) -> Iterator[Sheet | str]:
    """A column for each host and a row for each measure, on the same axes throughout."""
    runs = {}
    for group in palette.looks:
        if sampled := [run for run in palette.groups[group] if run.resources]:
            runs[group] = completed(sampled)[0]
    hosts = list(dict.fromkeys(host for run in runs.values() for host in run.resources))
    if not hosts:
        yield "CPU, memory and network are not drawn: there are no samples."
    if len(hosts) > _MOST_HOSTS:
        yield f"Only {_MOST_HOSTS} hosts are drawn; {listed(hosts[_MOST_HOSTS:])} are left out."
        hosts = hosts[:_MOST_HOSTS]

    sheets: list[Sheet] = []
    grids = []
    for start in range(0, len(hosts), _HOSTS_IN_A_FIGURE):
        name = f"resources_{len(sheets) + 1}" if sheets else "resources"
        sheets.append(Sheet(name, "CPU, memory and network", height=7.2, wide=True))
        grids.append(_fill(sheets[-1], palette, runs, hosts[start : start + _HOSTS_IN_A_FIGURE]))
    for row, measure in enumerate(_MEASURES):
        panels = [axes for grid in grids for axes in grid[row]]
        top = max([measure.least_top, *(axes.dataLim.y1 for axes in panels)])
        for axes in panels:
            axes.set_ylim(-0.03 * top, 1.08 * top)
    yield from sheets


def _fill(
    sheet: Sheet, palette: Palette, runs: dict[str, Run], hosts: Sequence[str]
) -> list[list[Axes]]:
    grid: list[list[Axes]] = sheet.figure.subplots(
        len(_MEASURES), len(hosts), sharex=True, sharey="row", squeeze=False
    ).tolist()
    # Older runs do not record when training began.
    from_start = all(math.isfinite(_training_start(run)) for run in runs.values())
    origins = {
        group: _training_start(run) if from_start else _first_sample(run)
        for group, run in runs.items()
    }
    for group, run in runs.items():
        look = palette.looks[group]
        for column, host in enumerate(hosts):
            if host in run.resources:
                sheet.add_line_key(legend_name(palette, group), look)
                for row, measure in zip(grid, _MEASURES, strict=True):
                    for x, y in _pieces(run.resources[host], measure):
                        lines.draw_line(row[column], x - origins[group], y, look, width=1.2)
    marks = [
        (number(event, "epoch") - origins[group], event, palette.looks[group])
        for group, run in runs.items()
        for event in notable(run)
    ]
    lines.mark_events(sheet, [axes for row in grid for axes in row], marks)

    for row, measure in zip(grid, _MEASURES, strict=True):
        row[0].set_ylabel(measure.label)
        plain_numbers(row[0].yaxis)
    plain_numbers(grid[0][0].xaxis)
    since = "training began" if from_start else "the first sample"
    for top, bottom, title in zip(grid[0], grid[-1], distinct(hosts, 22), strict=True):
        top.set_title(title)
        bottom.set_xlabel(f"Time since {since} (s)")
    sheet.figure.align_ylabels()

    sheet.caption.append(
        "Each line covers the whole host, other programs included, in wall-clock time with "
        "evaluation. Traffic between a ps and a worker on one host shows as loopback."
    )
    if any(len(palette.groups[group]) > 1 for group in runs):
        sheet.caption.append("Only the first repeat of each setting is drawn.")
    lengths = (len(rows["epoch"]) for run in runs.values() for rows in run.resources.values())
    if max(lengths) > lines.MOST_POINTS:
        sheet.caption.append(lines.THINNED)
    return grid


def _pieces(samples: Columns, measure: _Measure) -> list[tuple[lines.Values, lines.Values]]:
    """No line crosses a pause in the samples, such as the time before a --resume."""
    waits = np.diff(samples["epoch"])
    pauses = waits > (10 * np.median(waits) + 5 if len(waits) else 0)
    absent = [math.nan] * len(samples["epoch"])
    total = np.sum([samples.get(column, absent) for column in measure.columns], axis=0)
    return lines.drawable_pieces(samples["epoch"], total / measure.unit, pauses)


def _training_start(run: Run) -> float:
    starts = (number(event, "epoch") for event in run.events if text(event, "kind") == "start")
    return next(starts, math.nan)


def _first_sample(run: Run) -> float:
    return min(samples["epoch"][0] for samples in run.resources.values())
