"""What `sweep` and `compare` both do with a request."""

import math
import shlex
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from gradwire.errors import InputError, JobError, StoppedError
from gradwire.experiment import console, first_format, folder
from gradwire.experiment.findings import entries, lead, result_text
from gradwire.experiment.folder import Experiment
from gradwire.experiment.plan import Adjust, plan, swept_flags
from gradwire.experiment.request import Request, command_line
from gradwire.experiment.results_csv import write_results
from gradwire.experiment.runner import run_missing
from gradwire.report import write_report
from gradwire.report.content import Entry, Lead


def raise_on_stop_signals() -> None:
    last = -math.inf

    def stop(number: int, _frame: object) -> None:
        nonlocal last
        # timeout(1) and some shells deliver one signal twice, so only a later one is a second.
        if time.monotonic() - last > 0.5:
            last = time.monotonic()
            raise StoppedError(number)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, stop)


def conduct(
    kind: str, arguments: Sequence[str], request: Request, repeat: int, adjust: Adjust = dict
) -> None:
    """Runs what is missing and writes the results, also after a stop. Raises if a run failed.

    `repeat` is the default of --repeat.
    """
    path = Path(request.out) if request.out else folder.new_path(kind)
    command = command_line(kind, arguments, None if request.out else path)
    first_defaults = first_format.has_first_defaults(path / folder.MANIFEST)
    trials = plan(request, repeat, adjust, first_defaults=first_defaults)
    experiment = Experiment(
        path, kind, [command], swept_flags(request), request.target_accuracy, trials, first_defaults
    )
    with folder.claimed(experiment):
        try:
            run_missing(experiment, request.progress)
        except StoppedError as stop:
            _publish(experiment)
            advice = f"to go on, repeat the command with --out {shlex.quote(str(path))}"
            raise StoppedError(stop.exit_status - 128, advice) from None
        except InputError:  # an input has changed on the way
            _publish(experiment)
            raise
        _publish(experiment)

    if failed := sum(experiment.status_of(trial) != "completed" for trial in trials):
        raise JobError(
            f"{failed:,} of {console.counted(len(trials), 'run')} failed; see the column `error` "
            f"of {path / folder.RESULTS_CSV}"
        )


def _publish(experiment: Experiment) -> None:
    """The slow part, the page, comes last."""
    path = experiment.path
    write_results(experiment)
    findings = lead(experiment)
    text = result_text(findings)
    experiment.write(folder.RESULTS_TEXT, text + "\n")
    if console.is_terminal():
        console.show_status("")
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
