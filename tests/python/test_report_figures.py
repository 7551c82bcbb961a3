"""What the figures hold, read from matplotlib's own objects."""

import os
import re

import numpy as np
import pytest
from reports import START, entries_of, stage_run, write_events, write_metrics

from gradwire.report.content import Chart, Series
from gradwire.report.figures import bars, charts, curves, hosts, lines
from gradwire.report.figures.sheet import Sheet, house_style
from gradwire.report.palette import Palette


@pytest.fixture(autouse=True)
def style():
    with house_style():
        yield


def sheets_of(*folders):
    palette = Palette(entries_of(*folders))
    drawers = curves.learning, curves.throughput, bars.speed, hosts.resources
    return {s.name: s for draw in drawers for s in draw(palette) if isinstance(s, Sheet)}


def legend_of(sheet):
    """Renders the sheet, which fails if any text is taken for a formula."""
    sheet.picture(sheet.name, "test")
    return [text.get_text() for text in sheet.figure.legends[0].get_texts()]


def test_names_stay_text_in_legends_ticks_and_titles(tmp_path):
    names = ["<script>", "=1+1", "$x^$", "_a", os.fsdecode(b"caf\xe9")]
    shown = [*names[:-1], "caf\N{REPLACEMENT CHARACTER}"]
    sheets = sheets_of(*(stage_run(tmp_path / name, host="$x^$") for name in names))
    assert legend_of(sheets["train_loss_vs_time"]) == legend_of(sheets["resources"]) == shown
    assert sheets["resources"].figure.axes[0].get_title("left") == "$x^$"
    sheets["throughput"].picture("throughput", "test")
    assert [
        tick.get_text() for tick in sheets["throughput"].figure.axes[0].get_yticklabels()
    ] == shown


def test_a_run_keeps_its_colour_where_another_has_nothing_to_draw(tmp_path):
    first, second = stage_run(tmp_path / "a"), stage_run(tmp_path / "b")
    write_metrics(first, range(1, 5))  # never evaluated
    sheets = sheets_of(first, second)
    colours = {
        name: [line.get_color() for line in sheet.figure.axes[0].lines]
        for name, sheet in sheets.items()
    }
    assert len(set(colours["train_loss_vs_time"])) == 2
    assert colours["resources"] == colours["train_loss_vs_time"]
    assert colours["test_error_vs_time"] == colours["train_loss_vs_time"][1:]
    for name in ("test_error_vs_time", "train_loss_vs_time", "throughput_vs_time"):
        axes = sheets[name].figure.axes[0]
        assert all(re.search(r"\(.+\)", label) for label in (axes.get_xlabel(), axes.get_ylabel()))


def test_lines_break_at_a_return_to_a_checkpoint_and_at_a_pause(tmp_path):
    run = stage_run(tmp_path / "run")
    write_metrics(run, [*range(1, 31), *range(21, 41)])
    with (run / "resources/node0.csv").open("a") as file:
        file.write(f"1,1,1,1,1,{START + 3600}\n")
    sheets = sheets_of(run)
    drawn = sheets["train_loss_vs_examples"].figure.axes[0].lines
    assert [(line.get_xdata()[0], line.get_xdata()[-1]) for line in drawn] == [
        (100, 3000),
        (2100, 4000),
    ]
    assert [len(line.get_xdata()) for line in sheets["resources"].figure.axes[0].lines] == [5, 1]


def test_every_kind_of_event_is_marked_however_many_saves_come_first(tmp_path):
    run = stage_run(tmp_path / "run")
    kinds = ["join", "leave", "loss", "resume", "recovery", "$x^$"]
    saves = [(step, "save", "") for step in range(30)]
    write_events(run, saves + [(31 + index, kind, "") for index, kind in enumerate(kinds)])
    sheet = sheets_of(run)["train_loss_vs_time"]
    assert legend_of(sheet) == ["run", *(f"event: {kind}" for kind in ["save", *kinds])]
    marks = sheet.figure.axes[0].lines[-len(kinds) :]
    assert [mark.get_xdata()[0] for mark in marks] == [3.1, 3.2, 3.3, 3.4, 3.5, 3.6]
    assert len({mark.get_marker() for mark in marks}) == len(kinds)


def test_a_run_that_failed_at_once_leaves_the_time_axis_linear(tmp_path):
    sheets = sheets_of(stage_run(tmp_path / "a", 100), stage_run(tmp_path / "b", 1))
    assert sheets["train_loss_vs_time"].figure.axes[0].get_xscale() == "linear"


def test_thinning_keeps_a_single_spike():
    y = np.zeros(100_000)
    y[54_321] = 9
    x, kept = lines.extremes(np.arange(len(y), dtype=float), y, 300)
    assert len(x) <= 602
    assert x[kept.argmax()] == 54_321


def test_bars_that_look_alike_carry_their_values():
    chart = Chart("c", "t", "x", "y", [Series("s", ["a", "b"], [91.91, 92.23])], "bar")
    (sheet,) = charts.draw([chart], Palette([]))
    assert [text.get_text() for text in sheet.figure.axes[0].texts] == ["91.91", "92.23"]
