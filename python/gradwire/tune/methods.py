"""Which point to try next, and which trial to stop. The only module that imports Optuna.

Studies are made from search.json and never stored, and each draw has a seed of its own. So a search
that was interrupted chooses as one that was not.
"""

import math
import warnings
import zlib
from collections.abc import Iterator

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from gradwire.tune.request import MOST_TRIALS
from gradwire.tune.search import COMPLETED, PRUNED, UNFINISHED, Evaluation, Search, Trial
from gradwire.tune.space import Dimension, Point, combinations, grid

RANDOM_TRIALS = 5  # drawn at random before the method fits a model to the results
STAGES = 9  # Hyperband judges a trial after a ninth of its steps, and after a third

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def proposals(search: Search, seed: int, grid_points: int) -> Iterator[Point]:
    """Points for the next trial: the method's choice, then others in case that has been run."""
    if search.method == "grid":
        yield from combinations(grid(search.space, grid_points), MOST_TRIALS, seed)
        return
    draw = zlib.crc32(f"{seed} {len(search.trials)}".encode())
    ended = sum(trial.status != UNFINISHED for trial in search.trials)
    if search.method == "random" or ended < RANDOM_TRIALS:
        yield _ask(search, RandomSampler(draw), [])
    elif search.method == "bayesian":
        from gradwire.tune.gaussian import most_promising  # only this method needs scikit-learn

        yield most_promising(search.space, _observations(search), draw)
    else:
        sampler = TPESampler(
            seed=draw, n_startup_trials=0, multivariate=True, group=True, constant_liar=True
        )
        yield _ask(search, sampler, [_frozen(search, trial) for trial in search.trials])
    yield from combinations(grid(search.space, MOST_TRIALS), MOST_TRIALS, draw)


class Hyperband:
    """Judges each trial against those of its bracket that came as far before it."""

    def __init__(self, search: Search) -> None:
        self._search = search
        pruner = optuna.pruners.HyperbandPruner(1, STAGES, reduction_factor=3)
        # The name decides which trial goes into which bracket.
        self._study = optuna.create_study(study_name="tune", direction="maximize", pruner=pruner)
        self._entries: list[optuna.Trial] = []
        self._stages: dict[int, int] = {}
        for trial in search.trials:
            if trial.status != UNFINISHED:
                for evaluation in trial.curve:
                    self.is_poor(trial, evaluation)

    def is_poor(self, trial: Trial, evaluation: Evaluation) -> bool:
        """Whether to stop the trial. Call it with each of the trial's evaluations, in order."""
        stage = _stage(self._search, trial, evaluation)
        if not self._stages.get(trial.number, 0) < stage < STAGES:
            return False
        self._stages[trial.number] = stage
        while len(self._entries) < trial.number:
            self._entries.append(self._study.ask())
        entry = self._entries[trial.number - 1]
        entry.report(evaluation.value(self._search.metric), stage)
        return entry.should_prune()


def _stage(search: Search, trial: Trial, evaluation: Evaluation) -> int:
    """How many ninths of the trial are done. For a program, evaluations are counted."""
    if not search.is_of_program:
        return evaluation.step * STAGES // trial.planned_steps
    so_far = sum(each.step <= evaluation.step for each in trial.curve)
    return so_far * STAGES // search.evaluations if search.evaluations else 0


def _observations(search: Search) -> list[tuple[Point, float]]:
    """Each trial's point and score. A running one gets the median, so it is not chosen again."""
    values = {
        trial.number: trial.score.value(search.metric) if trial.score else -math.inf
        for trial in search.trials
        if trial.status != UNFINISHED
    }
    middle = sorted(values.values())[len(values) // 2]
    return [(trial.point, values.get(trial.number, middle)) for trial in search.trials]


def _ask(search: Search, sampler: BaseSampler, history: list[FrozenTrial]) -> Point:
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(history)
    drawn = study.ask({each.name: _distribution(each) for each in search.space}).params
    return {
        each.name: drawn[each.name] if each.choices else each.spell(drawn[each.name])
        for each in search.space
    }


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(dimension.choices)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _frozen(search: Search, trial: Trial) -> FrozenTrial:
    """The trial for Optuna. A failed one counts as pruned, or TPE would try there again."""
    states = {COMPLETED: TrialState.COMPLETE, UNFINISHED: TrialState.RUNNING}
    state = states.get(trial.status, TrialState.PRUNED)
    value = trial.score.value(search.metric) if trial.score else None
    stages = {}
    if trial.score and trial.status == PRUNED:
        stages[_stage(search, trial, trial.score)] = trial.score.value(search.metric)
    used = [each for each in search.space if each.name in trial.used]
    return optuna.trial.create_trial(
        state=state,
        value=value if trial.status == COMPLETED else None,
        params={each.name: _parameter(each, trial.point[each.name]) for each in used},
        distributions={each.name: _distribution(each) for each in used},
        intermediate_values=stages,
    )


def _parameter(dimension: Dimension, value: str) -> str | float:
    return value if dimension.choices else int(value) if dimension.whole else float(value)
