"""What the page says, and which files a report may replace."""

import pytest
from reports import Page, stage_run, write_events

from gradwire.errors import InputError
from gradwire.report.output import PAGE_SIGNATURE, Output, Picture

NAMES = ["<script>alert(1)", '"><img onerror=x>', "=1+1", "$x^$", "_a", "&amp;"]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_wherever_it_appears(tmp_path, name):
    def page_with(word):
        diagnosis = {"kind": word, "step": 1, "evidence": word, "advice": word}
        texts = {"error": word, "bottleneck": word, "bottleneck_advice": word}
        run = stage_run(tmp_path / word, host=word, status="failed", diagnoses=[diagnosis], **texts)
        write_events(run, [(1, word, word)])
        return Page.without_figures(run, other)

    other = stage_run(tmp_path / "other")
    page, plain = page_with(name), page_with("plain")
    assert page.tags == plain.tags
    assert [key for key, _ in page.attributes] == [key for key, _ in plain.attributes]
    assert page.text.lower().count(name) == plain.text.lower().count("plain") > 8


def test_a_diagnosis_has_its_evidence_and_a_flag_and_a_host_its_hardware(tmp_path):
    diagnosis = {"kind": "dead_units", "step": 7, "evidence": "90% are 0", "advice": "--lr 0.01"}
    page = Page.without_figures(stage_run(tmp_path / "run", diagnoses=[diagnosis]))
    assert "Dead units at step 790% are 0. Try: --lr 0.01." in page.text
    assert "No fault" not in page.text
    assert "Z80" in page.text


@pytest.mark.parametrize(("status", "ending"), [("failed", "failed"), ("stopped", "was stopped")])
def test_a_run_that_ended_early_shows_how_far_it_came_and_why(tmp_path, status, ending):
    page = Page.without_figures(stage_run(tmp_path / "run", status=status, error="disk is full"))
    assert f"The run {ending} after 40 steps" in page.text
    assert "disk is full" in page.text


def test_a_killed_run_shows_its_last_whole_row(tmp_path):
    run = stage_run(tmp_path / "run")
    (run / "summary.json").unlink()
    with (run / "metrics.csv").open("a") as file:
        file.write("41,4.1,41")
    page = Page.without_figures(run)
    assert "The run is unfinished after 40 steps" in page.text
    assert "Its last test accuracy was 87.50%" in page.text
    assert "summary.json is missing" in page.text
    assert "The last line of metrics.csv is cut short" in page.text


@pytest.mark.parametrize("name", ["summary.json", "metrics.csv", "config.pbtxt", "events.jsonl"])
@pytest.mark.parametrize("content", [b"\0" * 50 + b"{", b"\xff\xfe\xfd", b'{"status": "comp'])
def test_a_damaged_file_is_named_and_the_rest_is_shown(tmp_path, name, content):
    run = stage_run(tmp_path / "run")
    (run / name).write_bytes(content)
    page = Page.without_figures(run)
    assert name in page.text
    assert "87.50%" in page.text


def test_many_saves_do_not_hide_a_late_event_of_another_kind(tmp_path):
    run = stage_run(tmp_path / "run")
    write_events(run, [*[(1, "save", "saved")] * 2000, (2, "eclipse", "the sun went out")])
    page = Page.without_figures(run)
    assert "eclipsethe sun went out" in page.text
    assert "1,501 of the commonest events are left out" in page.text


def test_a_new_report_removes_its_own_old_figures_and_no_others(tmp_path):
    output = Output(tmp_path / "report.html")

    def picture(name):
        content = f"{output.signature} {name};".encode()
        return Picture(name, "", "", content, content, wide=False)

    output.write(PAGE_SIGNATURE, [picture("old")])
    figures = tmp_path / "figures"
    (figures / "old.png").rename(figures / "kept.png")
    (figures / "mine.png").write_bytes(b"mine")
    output.write(PAGE_SIGNATURE, [picture("new")])
    assert {path.stem for path in figures.iterdir()} == {"kept", "mine", "new"}
    with pytest.raises(InputError, match="not from this report"):
        output.write(PAGE_SIGNATURE, [picture("mine")])
