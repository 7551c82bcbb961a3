"""gradwire tune"""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from gradwire.errors import InputError, JobError, StoppedError, how_to_install
from gradwire.experiment import console, first_format, folder, program
from gradwire.experiment.conduct import raise_on_stop_signals, report_or_say_why
from gradwire.experiment.request import asks_for_help, command_line, help_text
from gradwire.run import Run, number
from gradwire.tune import findings, places
from gradwire.tune.jobs import Job, Jobs, rate_search
from gradwire.tune.request import OWN_FLAGS, Request, parse
from gradwire.tune.search import BEST_RUN, FAILED, MANIFEST, Search, claimed
from gradwire.tune.space import Dimension, Point

DESCRIPTION = """\
Searches the job flags that have a range or a list for the setting that does best on validation
data, and scores that one on the test data. Without any, it searches the learning rate.

  gradwire tune --data mnist --lr 0.0001
  gradwire tune --lr 1e-4..1 --batch_size 16..256 --optimizer sgd,adam --method hyperband --time 10m
  gradwire tune --lr 1e-4..1 --set width=16..256 -- python train.py

With a COMMAND, each trial is `gradwire run` of that program, which finds its flags and each --set
in gradwire.config(), and gives validation_accuracy or validation_loss to gradwire.log().

A range LOW..HIGH is on a log scale if LOW is above 0 and HIGH is over ten times LOW. To choose,
write LOW..HIGH:log or LOW..HIGH:linear."""


def main(arguments: list[str]) -> int:
    raise_on_stop_signals()
    if asks_for_help(arguments):
        console.print_result(help_text("tune", DESCRIPTION, OWN_FLAGS))
        return 0
    request = parse(arguments)
    hosts = places.listed_hosts(request.fixed)
    where = places.share_out(hosts, request.parallel, request.fixed)
    space, fixed = request.space, places.without_hosts(request.fixed) | where[0].flags
    path = Path(request.out) if request.out else folder.new_path("tune")
    first_defaults = first_format.has_first_defaults(path / MANIFEST)
    start: Point = {}
    if not space:
        rates, start, fixed = rate_search(fixed, first_defaults=first_defaults)
        space = [rates]
    jobs = Jobs(fixed, space, first_defaults=first_defaults)
    example = jobs.check()
    if request.method == "hyperband" and example.settings.get("eval_every") == "0":
        raise InputError("Hyperband judges trials by their evaluations; leave out --eval_every 0")
    try:
        from gradwire.tune.runner import Runner
    except ImportError as error:
        raise JobError(
            f"gradwire tune needs Optuna, which cannot be loaded ({error}); "
            + how_to_install("optuna")
        ) from None

    command = command_line("tune", arguments, None if request.out else path)
    identity = _identity(request, space, start, example)
    search = Search(path, request.method, request.metric, space, identity, [command])
    search.first_defaults = first_defaults
    with claimed(search):
        if request.progress != "none":
            _announce(search, where, hosts)
        try:
            Runner(search, request, jobs, where, start).run(int(example.settings["seed"]))
            _score_winner(search)
        except StoppedError as stop:
            _publish(search)
            advice = f"to go on, repeat the command with --out {shlex.quote(str(path))}"
            raise StoppedError(stop.exit_status - 128, advice) from None
        finally:
            findings.write_results(search)
        _publish(search)

    if search.best:
        return 0
    if search.trials and all(trial.status == FAILED for trial in search.trials):
        raise JobError(f"every trial failed; see the column `error` of {path / folder.RESULTS_CSV}")
    raise JobError("no trial completed; raise --time or --trials, or shorten the job")


def _identity(
    request: Request, space: Sequence[Dimension], start: Point, example: Job
) -> dict[str, str]:
    """All that decides a trial's result or the next choice, and so not the budgets or the hosts."""
    identity = {"method": request.method, "metric": request.metric}
    if request.method == "grid":
        identity["grid_points"] = str(request.grid_points)
    if start:
        identity["first_trial"] = start["lr"]
    identity |= {each.name: str(each) for each in space}
    left_out = {name: value for name, value in request.fixed.items() if name in example.unused}
    others = {**example.settings, **left_out}
    ignored = (*identity, "interface", "encrypt")
    return identity | {name: value for name, value in others.items() if name not in ignored}


def _announce(search: Search, where: Sequence[places.Place], hosts: Sequence[str]) -> None:
    space = console.listed([f"--{each.name} {each}" for each in search.space])
    at_once = f", {len(where)} trials at a time" if len(where) > 1 else ""
    before = f"; {console.counted(len(search.trials), 'trial')} begun before" * bool(search.trials)
    console.say(f"Searching {space} by {search.method}{at_once}, in {search.path}{before}")
    busy = {host for place in where for host in place.hosts.split(",")}
    if idle := [host for host in dict.fromkeys(hosts) if host not in busy]:
        console.say(f"Not used, as every trial gets equally many hosts: {console.listed(idle)}")


def _score_winner(search: Search) -> None:
    """The only look at the test split, once the choice is made."""
    best = search.best
    if not best or best.test:
        return
    run = (search.path / best.folder).absolute()
    try:
        if search.is_of_program:
            answer = {key: Run.load(run).summary.get(f"test_{key}") for key in ("accuracy", "loss")}
        else:
            answer = program.evaluate(str(run))
    except (InputError, JobError) as error:
        console.say(f"The best trial was not scored on test data: {error}")
        return
    if answer.get("on_training_data"):
        console.say("The best trial was not scored on test data: --test_data is the training data")
        return
    scores = {key: number(answer, key) for key in ("accuracy", "loss")}
    best.test = {key: value for key, value in scores.items() if math.isfinite(value)}
    search.save()


def _publish(search: Search) -> None:
    """The slow part, the page, comes last."""
    path, lead = search.path, findings.lead(search)
    findings.write_results(search)
    parts = [*map(console.paragraph, lead.answer)]
    files = [f"Results in     {path / folder.RESULTS_CSV}"]
    if search.best:
        parts.append(console.table_text(lead.tables[0]))
        files[:0] = f"Best config in {search.best_settings}", f"Best run in    {path / BEST_RUN}"
    console.print_result("\n\n".join([*parts, "\n".join(files)]))
    report_or_say_why(findings.entries(search), path, lead)
