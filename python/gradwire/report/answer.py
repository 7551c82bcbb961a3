"""The top of the page: what the runs reached, what held them back and what went wrong."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gradwire.report.content import Entry
from gradwire.report.results import logged_names, result
from gradwire.run import Run, number, text
from gradwire.words import amount, counted, figure, listed, listed_briefly, percent, sentence

_DIAGNOSIS_NAMES = {"nan": "NaN or overflow"}
_ENDINGS = {"completed": "completed", "failed": "failed", "stopped": "was stopped"}


@dataclass(frozen=True)
class Finding:
    """A statement about all `entries`, with the evidence from the first of them."""

    heading: str
    entries: Sequence[Entry]
    evidence: str
    advice: str = ""


def diagnosis_name(kind: str) -> str:
    words = re.sub(r"(?<=\w)_", " ", kind)
    return _DIAGNOSIS_NAMES.get(kind, words.capitalize() or "Diagnosis")


def answer(entries: Sequence[Entry]) -> list[str]:
    """Paragraphs, the most important first."""
    if len(entries) == 1:
        return [_outcome(entries[0].run)]
    done = [entry for entry in entries if entry.run.status == "completed"]
    if not done:
        return [f"None of the {len(entries)} runs completed."]
    if len(done) == 1:
        return [f"Only {done[0].label} completed. {_outcome(done[0].run)}"]
    return list(
        filter(None, [_most_accurate(done) or _first_metric(done), _fastest(done), _caveats(done)])
    )


def failures(entries: Sequence[Entry]) -> list[Finding]:
    findings = []
    for entry in entries:
        run = entry.run
        if run.status != "completed":
            cause = text(run.summary, "error") or "The page shows what it has written so far"
            findings.append(Finding(run.status.capitalize(), [entry], sentence(cause)))
    return findings


def diagnoses(entries: Sequence[Entry]) -> list[Finding]:
    findings = []
    for entry in entries:
        for diagnosis in entry.run.diagnoses:
            step = number(diagnosis, "step")
            heading = diagnosis_name(text(diagnosis, "kind"))
            heading += "" if math.isnan(step) else f" at step {amount(step)}"
            evidence, advice = text(diagnosis, "evidence"), text(diagnosis, "advice")
            findings.append(Finding(heading, [entry], sentence(evidence), sentence(advice)))
    return findings


def gaps(entries: Sequence[Entry]) -> list[Finding]:
    """Runs that lack the same things share a finding."""
    lacking: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.run.missing:
            lacking.setdefault(" ".join(entry.run.missing), []).append(entry)
    return [Finding("Missing", those, sentences) for sentences, those in lacking.items()]


def bottlenecks(entries: Sequence[Entry]) -> list[Finding]:
    """A finding for each group and verdict, or only for each verdict if there are many groups."""
    judged = [entry for entry in entries if text(entry.run.summary, "bottleneck")]
    by_group = len({entry.group for entry in judged}) <= 4
    alike: dict[tuple[str, str], list[Entry]] = {}
    for entry in judged:
        key = text(entry.run.summary, "bottleneck"), entry.group if by_group else ""
        alike.setdefault(key, []).append(entry)
    return [
        Finding(
            f"Bottleneck: {verdict}",
            those,
            sentence(text(those[0].run.summary, "bottleneck_evidence")),
            sentence(text(those[0].run.summary, "bottleneck_advice")),
        )
        for (verdict, _), those in alike.items()
    ]


def _outcome(run: Run) -> str:
    ending = _ENDINGS.get(run.status, "is unfinished")
    steps, accuracy = result(run, "steps"), result(run, "test_accuracy")
    if run.is_program:
        return f"The program {ending}{_what_it_logged(run)}"
    if not steps > 0:
        return f"The run {ending} with no step on record."
    work = f"{counted(steps, 'step')} and {amount(result(run, 'train_seconds'), 's')} of training"
    if run.status != "completed":
        latest = f" Its last {_accuracy_name([run])} was {percent(accuracy)}." * (accuracy >= 0)
        return f"The run {ending} after {work}.{latest}"
    if math.isnan(accuracy):
        return f"The run completed after {work}. It was not evaluated on test data."
    reached = f"The run reached {percent(accuracy)} {_accuracy_name([run])} after {work}."
    return " ".join(filter(None, [reached, _model_step(run), _baseline(run)]))


def _accuracy_name(runs: Sequence[Run]) -> str:
    on_training_data = all(run.tested_on_training_data for run in runs)
    return "accuracy on the training data" if on_training_data else "test accuracy"


def _model_step(run: Run) -> str:
    step = number(run.summary, "model_step")
    kept = f"Its model and that score are those of step {amount(step)}, which early stopping kept."
    return kept if step < result(run, "steps") else ""


def _baseline(run: Run) -> str:
    if run.summary.get("test_has_one_class") is True:
        return "Its test labels are all of one class, so that is no test of the model."
    baseline = number(run.summary, "baseline_accuracy")
    return f"Always answering the commonest class scores {percent(baseline)}." * (baseline >= 0)


def _what_it_logged(run: Run) -> str:
    if not run.logged:
        return ". It logged no metrics; gradwire.log() adds them to this page."
    steps, seconds = result(run, "steps"), result(run, "train_seconds")
    work = [counted(steps, "step")] * (steps > 0) + [amount(seconds, "s")] * (seconds > 0)
    last = [f"{name} {figure(run.logged[name])}" for name in logged_names([run])]
    return f"{' after ' * bool(work)}{listed(work)}. It last logged {listed_briefly(last, 6)}."


def _first_metric(entries: Sequence[Entry]) -> str:
    for name in logged_names(entry.run for entry in entries):
        last = ((entry.run.logged.get(name, math.nan), entry.label) for entry in entries)
        ranked = sorted(pair for pair in last if math.isfinite(pair[0]))
        if ranked and ranked[0][0] < ranked[-1][0]:
            low, high = (f"{figure(value)} for {label}" for value, label in (ranked[0], ranked[-1]))
            return f"The last {name} goes from {low} to {high}."
    return ""


def _ranked(entries: Sequence[Entry], key: str) -> list[tuple[float, str]]:
    scores = [(result(entry.run, key), entry.label) for entry in entries]
    return sorted((score for score in scores if score[0] >= 0), key=lambda score: -score[0])


def _most_accurate(entries: Sequence[Entry]) -> str:
    """A score on the training data is not ranked beside those on test data."""
    tested = [entry for entry in entries if not entry.run.tested_on_training_data] or entries
    name = _accuracy_name([entry.run for entry in tested])
    ranked = _ranked(tested, "test_accuracy")
    if len(ranked) < 2:
        return ""
    best, worst = ranked[0][0], ranked[-1][0]
    if best == worst:
        names = listed_briefly([label for _, label in ranked])
        return f"{names} reached the same {name}, {percent(best)}."
    winners = listed_briefly([label for score, label in ranked if score == best])
    against = "against" if len(ranked) == 2 else "and the lowest was"
    return (
        f"{winners} reached the highest {name}, {percent(best)}, "
        f"{against} {percent(worst)} for {ranked[-1][1]}."
    )


def _fastest(entries: Sequence[Entry]) -> str:
    ranked = [score for score in _ranked(entries, "examples_per_sec") if score[0] > 0]
    if len(ranked) < 2:
        return ""
    (best, winner), (worst, loser) = ranked[0], ranked[-1]
    slowest = loser if len(ranked) == 2 else f"the slowest, {loser}"
    return (
        f"{winner} was fastest, at {amount(best)} examples/s: "
        f"{best / worst:,.2f} times the speed of {slowest}."
    )


def _caveats(entries: Sequence[Entry]) -> str:
    runs = [entry.run for entry in entries]
    sentences = []
    if any(len({run.config.get(key) for run in runs} - {None}) > 1 for key in ("model", "data")):
        sentences.append("The runs differ in model or data.")
    if len(set(filter(math.isfinite, (number(run.summary, "examples") for run in runs)))) > 1:
        sentences.append("The runs did not all train on the same number of examples.")
    if names := [entry.label for entry in entries if entry.run.tested_on_training_data]:
        sentences.append(f"The scores of {listed_briefly(names)} are scores on the training data.")
    if one_class := [e.label for e in entries if e.run.summary.get("test_has_one_class") is True]:
        sentences.append(f"The test labels of {listed_briefly(one_class)} are all of one class.")
    if {"sync", "async"} <= {run.config.get("mode") for run in runs}:
        sentences.append(
            "Sync averages a step's gradients, while async applies each by itself, so at an "
            "equal --lr async moves --slots times as far in a step."
        )
    sentences.append("A small difference may be noise: gradwire compare and sweep take --repeat.")
    return " ".join(sentences)
