"""GPUs and devices in a report."""

from reports import START, Page, entries_of, stage_run

from gradwire.report.figures import hosts
from gradwire.report.palette import Palette


def stage_gpus(folder):
    """A healthy GPU, one under MIG and one that is lost."""
    rows = (
        f"{t},0,{80 + t - START},{2**30},{2**34}\n{t},1,,{2**31},{2**34}\n{t},2,,,\n"
        for t in range(START, START + 5)
    )
    (folder / "gpus").mkdir()
    (folder / "gpus/node0.csv").write_text("epoch,gpu,util,used,total\n" + "".join(rows))
    return folder


def test_each_gpu_is_drawn_with_what_it_told(tmp_path):
    entries = entries_of(stage_gpus(stage_run(tmp_path / "gpu")), stage_run(tmp_path / "cpu"))
    (sheet,) = hosts.gpus(Palette(entries))
    panels = sheet.figure.axes
    assert [axes.get_title() for axes in panels[:2]] == ["node0 GPU 0", "node0 GPU 1"]
    drawn = [[list(line.get_ydata()) for line in axes.lines] for axes in panels]
    assert drawn == [[[80, 81, 82, 83, 84]], [], [[1] * 5], [[2] * 5]]
    assert entries[0].run.missing == []


def test_the_tables_name_devices_and_gpus(tmp_path):
    gpu = {"index": 0, "name": "P100", "mean_util_percent": None, "peak_memory_mb": 5120}
    worker = {"role": "worker", "rank": 0, "device": "cuda: Tesla"}
    run = stage_run(tmp_path / "a", processes=[worker], hosts=[{"name": "n", "gpus": [gpu]}])
    page = Page.without_figures(run, stage_run(tmp_path / "old"))
    assert all(words in page.text for words in ("Device", "cuda: Tesla", "P100", "Mean use"))


def test_a_run_without_gpus_says_nothing_of_them(tmp_path):
    run = stage_run(tmp_path / "a")
    assert list(hosts.gpus(Palette(entries_of(run)))) == []
    assert not any(words in Page.without_figures(run).text for words in ("GPU", "Device"))
