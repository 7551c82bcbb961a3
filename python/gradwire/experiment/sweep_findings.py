"""What a sweep says: the best settings, a row for each, and charts against the swept flag."""

from collections.abc import Sequence
from dataclasses import replace

from gradwire.experiment import charts, measures
from gradwire.experiment.console import listed
from gradwire.experiment.folder import Experiment
from gradwire.experiment.measures import ABSENT, ACCURACY, THROUGHPUT, Measure, Repeats
from gradwire.experiment.significance import LEVEL
from gradwire.report.content import Chart, Lead, Series, Table


def sweep_lead(experiment: Experiment, settings: Sequence[Repeats]) -> Lead:
    flags = listed([f"--{flag}" for flag in experiment.swept])
    answer = [_best(ACCURACY, "%", settings), _best(THROUGHPUT, " examples/sec", settings)]
    return Lead(
        title=f"Sweep of {flags}" if flags else "Repeats of one job",
        answer=[sentence for sentence in answer if sentence],
        tables=[_results(experiment, settings), _costs(experiment, settings)],
        charts=_charts(experiment, settings),
    )


def _best(measure: Measure, unit: str, settings: Sequence[Repeats]) -> str:
    ranked = sorted((s for s in settings if s.sample(measure)), key=lambda s: -s.mean(measure))
    figures = [f"{measure.text([s.mean(measure)])}{unit}" for s in ranked]
    if not ranked:
        return ""
    if len(ranked) == 1:
        setting = f" with {ranked[0].name}" if ranked[0].values else ""
        return f"{measure.title} is {figures[0]}{setting}."
    if figures[0] == figures[-1]:
        return f"{measure.title} is {figures[0]} with every setting."
    sentence = (
        f"{measure.title} is highest with {ranked[0].name} ({figures[0]}) and lowest with "
        f"{ranked[-1].name} ({figures[-1]})."
    )
    p = measure.p_value(ranked[0].sample(measure), ranked[1].sample(measure))
    if p is not None and p >= LEVEL:
        sentence += f" The lead over {ranked[1].name} is within the noise."
    return sentence


def _results(experiment: Experiment, settings: Sequence[Repeats]) -> Table:
    tested = [ACCURACY] if any(s.sample(ACCURACY) for s in settings) else []

    def shown(setting: Repeats) -> list[Measure]:
        scaling = measures.scaling(setting, settings) if "workers" in experiment.swept else ()
        return [*tested, THROUGHPUT, *scaling]

    note = measures.spread_note(settings)
    if "workers" in experiment.swept:
        note += " Speed-up is throughput over that with the fewest workers."
    return Table(
        "Results",
        [*experiment.swept, "Runs", *(m.heading for m in shown(settings[0])), "Bottleneck"],
        [
            [*_values(experiment, s), s.tally, *map(s.text, shown(s)), s.bottleneck]
            for s in settings
        ],
        note,
    )


def _costs(experiment: Experiment, settings: Sequence[Repeats]) -> Table:
    shown = [measures.SECONDS, *measures.time_to_target(experiment, settings), *measures.COSTS]
    return Table(
        "Time and resources",
        [*experiment.swept, *(measure.heading for measure in shown)],
        [[*_values(experiment, s), *map(s.text, shown)] for s in settings],
    )


def _values(experiment: Experiment, setting: Repeats) -> list[str]:
    return [setting.values.get(flag, ABSENT) or "none" for flag in experiment.swept]


def _charts(experiment: Experiment, settings: Sequence[Repeats]) -> list[Chart]:
    axes = charts.numeric_axes(experiment.swept, settings)
    if not axes:
        return [charts.bars(m, settings) for m in (ACCURACY, THROUGHPUT) if len(settings) > 1]
    found = [charts.against(measure, axes[0], settings) for measure in (ACCURACY, THROUGHPUT)]
    if "workers" in axes:
        speedup = charts.lines(lambda s: measures.scaling(s, settings)[0], "workers", settings)
        counts = sorted({float(s.values["workers"]) for s in settings if "workers" in s.values})
        ideal = Series("ideal", counts, [count / counts[0] for count in counts])
        found += [replace(speedup, series=[*speedup.series, ideal])] if speedup.series else []
        found += [charts.lines(lambda s: measures.scaling(s, settings)[1], "workers", settings)]
    return found
