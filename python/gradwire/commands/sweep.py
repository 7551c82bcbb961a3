"""`gradwire sweep`, and the steps that `compare` and `tune` share with it."""

import math
import shlex
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from gradwire import console
from gradwire.commands.report import write_report
from gradwire.errors import InputError, JobError, StoppedError
from gradwire.experiment import first_format, folder
from gradwire.experiment.findings import entries, lead, result_text
from gradwire.experiment.jobs import Adjust
from gradwire.experiment.plan import plan, swept_flags
from gradwire.experiment.request import (
    OWN_FLAGS,
    Request,
    before_command,
    command_line,
    help_text,
    parse,
)
from gradwire.experiment.results_csv import write_results
from gradwire.experiment.runner import Runner
from gradwire.experiment.schedule import SweepSchedule
from gradwire.experiment.sweep import Experiment
from gradwire.program import Flag
from gradwire.report.content import Entry, Lead
from gradwire.words import counted

DESCRIPTION = """\
Trains once with every combination of the job flags that have a comma list, and writes results.csv
and report.html. A list on --workers adds speed-up and efficiency. With a COMMAND, each run is
`gradwire run` of that program, which finds its flags and each --set in gradwire.config().

  gradwire sweep --batch_size 10,50,100 --mode sync,async --repeat 3 --out runs/batches
  gradwire sweep --lr 0.01,0.1 --set width=32,64 -- python train.py"""


def main(arguments: list[str]) -> int:
    if begin_command("sweep", arguments, DESCRIPTION, OWN_FLAGS):
        conduct("sweep", arguments, parse("sweep", arguments), repeat=1)
    return 0


def begin_command(name: str, arguments: list[str], description: str, own: Sequence[Flag]) -> bool:
    """Makes stop signals raise StoppedError. Returns False after printing the help, if asked to."""
    last = -math.inf

    def stop(number: int, _frame: object) -> None:
        nonlocal last
        # timeout(1) and some shells deliver one signal twice, so a quick repeat is ignored.
        if time.monotonic() - last > 0.5:
            last = time.monotonic()
            raise StoppedError(number)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, stop)
    if wants_help := bool({"--help", "-h"} & set(before_command(arguments))):
        console.print_result(help_text(name, description, own))
    return not wants_help


def conduct(
    kind: str, arguments: Sequence[str], request: Request, repeat: int, adjust: Adjust = dict
) -> None:
    """Runs what is missing and writes the results, also after a stop. Raises if a run failed.

    `repeat` is the default of --repeat.
    """
    path = Path(request.out) if request.out else folder.new_path(kind)
    command = command_line(kind, arguments, None if request.out else path)
    first_defaults = first_format.has_first_defaults(path / Experiment.MANIFEST)
    trials = plan(request, repeat, adjust, first_defaults=first_defaults)
    experiment = Experiment(
        path, kind, swept_flags(request), request.target_accuracy, commands=[command], trials=trials
    )
    experiment.first_defaults = first_defaults
    with experiment.claimed():
        try:
            Runner(SweepSchedule(experiment, request.progress)).run()
        except (StoppedError, InputError):  # the latter if an input has changed on the way
            _publish(experiment)
            raise
        _publish(experiment)

    if failed := sum(experiment.status_of(trial) != "completed" for trial in trials):
        raise JobError(
            f"{failed:,} of {counted(len(trials), 'run')} failed; see the column `error` "
            f"of {path / folder.RESULTS_CSV}"
        )


def _publish(experiment: Experiment) -> None:
    """Writes and prints the results. The page is slow to draw, so it comes last."""
    path = experiment.path
    write_results(experiment)
    findings = lead(experiment)
    text = result_text(findings)
    folder.write_whole(path / "results.txt", text + "\n")
    console.print_result(f"{text}\n\nResults in     {path / folder.RESULTS_CSV}")
    report_or_say_why(entries(experiment), path, findings)


def report_or_say_why(runs: Sequence[Entry], path: Path, findings: Lead) -> None:
    try:
        write_report(runs, path / folder.PAGE, findings)
    except (InputError, JobError) as error:
        later = shlex.join(["gradwire", "report", str(path)])
        console.say(f"No report was made: {error}. To make it later: {later}")
    else:
        console.print_result(f"Report in      {path / folder.PAGE}")
