"""An experiment's result, for the terminal and for its page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gradwire.experiment import console
from gradwire.experiment.compare_findings import compare_lead
from gradwire.experiment.folder import Experiment
from gradwire.experiment.measures import Repeats, by_setting
from gradwire.experiment.sweep_findings import sweep_lead
from gradwire.report.content import Entry, Lead
from gradwire.run import text

MOST_LISTED = 5


def report_content(path: Path | str) -> tuple[list[Entry], Lead]:
    """For the experiment in `path`, finished or not. Raises an InputError if it is damaged."""
    experiment = Experiment.load(Path(path))
    return entries(experiment), lead(experiment)


def entries(experiment: Experiment) -> list[Entry]:
    runs = ((trial, experiment.run_of(trial)) for trial in experiment.trials)
    return [Entry(run, trial.label, trial.setting) for trial, run in runs if run]


def lead(experiment: Experiment) -> Lead:
    settings = by_setting(experiment)
    is_comparison = experiment.kind == "compare" and experiment.swept
    own = (compare_lead if is_comparison else sweep_lead)(experiment, settings)
    caveats = [
        *([] if is_comparison else _defaults_that_moved(experiment, settings)),
        *_diagnoses(experiment),
        *_incomplete(experiment),
    ]
    return replace(
        own,
        answer=own.answer + caveats,
        charts=[chart for chart in own.charts if chart.series],
        commands=experiment.commands,
    )


def result_text(findings: Lead) -> str:
    """The answer and the first table."""
    parts = [*map(console.paragraph, findings.answer), console.table_text(findings.tables[0])]
    return "\n\n".join(parts)


def _defaults_that_moved(experiment: Experiment, settings: Sequence[Repeats]) -> Iterator[str]:
    jobs = [_as_run(setting) for setting in settings if setting.job]
    moved = [
        f"--{name} ({console.listed(_some(values))})"
        for name in dict.fromkeys(name for job in jobs for name in job)
        if name not in (*experiment.swept, "slots", "hosts", "model_text", "min_steps")
        and len(values := list(dict.fromkeys(_short(j[name]) for j in jobs if name in j))) > 1
    ]
    if moved:
        yield f"Not swept, but different from one setting to another: {console.listed(moved)}."


def _as_run(setting: Repeats) -> dict[str, str]:
    """On small data a run has more than the default epochs."""
    if "min_steps" in setting.job and setting.runs and "epochs" in setting.runs[0].config:
        return {**setting.job, "epochs": str(setting.runs[0].config["epochs"])}
    return setting.job


def _diagnoses(experiment: Experiment) -> Iterator[str]:
    settings_by_kind: dict[str, Counter[str]] = {}
    for entry in entries(experiment):
        for kind in dict.fromkeys(text(each, "kind") for each in entry.run.diagnoses):
            settings_by_kind.setdefault(kind, Counter())[entry.group] += 1
    for kind, settings in settings_by_kind.items():
        runs = console.counted(settings.total(), "run")
        yield f"Diagnosed in {runs}: {kind}, with {'; '.join(_some(list(settings)))}."


def _incomplete(experiment: Experiment) -> Iterator[str]:
    labels_by_error: dict[str, list[str]] = {}
    left = 0
    for trial in experiment.trials:
        status = experiment.status_of(trial)
        if status == "failed":
            run = experiment.run_of(trial)
            error = (text(run.summary, "error") if run else "") or trial.error
            labels_by_error.setdefault(error, []).append(trial.label)
        left += status not in ("completed", "failed")
    for error, labels in list(labels_by_error.items())[:MOST_LISTED]:
        yield f"Failed ({'; '.join(_some(labels))}): {error}."
    if len(labels_by_error) > MOST_LISTED:
        yield "results.csv has the other failures."
    if left:
        yield f"Not finished: {left:,} of {console.counted(len(experiment.trials), 'run')}."


def _some(items: list[str]) -> list[str]:
    if len(items) <= MOST_LISTED:
        return items
    return [*items[: MOST_LISTED - 1], f"{len(items) - MOST_LISTED + 1} more"]


def _short(value: str) -> str:
    try:
        return value if value.isdigit() else f"{float(value):.4g}"
    except ValueError:
        return value
