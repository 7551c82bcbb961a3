"""The subcommands that the `gradwire` program hands over to Python."""

import importlib
import signal
import sys

from gradwire.errors import Error, InputError, StoppedError

# Each has main(arguments) -> exit status. Imported on demand, so none pays for another's libraries.
COMMANDS = {
    "compare": "gradwire.experiment.compare_command",
    "report": "gradwire.report.command",
    "sweep": "gradwire.experiment.sweep_command",
    "tune": "gradwire.tune.command",
}


def dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        raise InputError(f"there is no such command; begin with one of {', '.join(COMMANDS)}")
    try:
        status: int = importlib.import_module(COMMANDS[arguments[0]]).main(arguments[1:])
    except KeyboardInterrupt:
        raise StoppedError(signal.SIGINT) from None
    return status


def main() -> int:
    try:
        return dispatch(sys.argv[1:])
    except Error as error:
        print(f"gradwire: {error}", file=sys.stderr)
        return error.exit_status


if __name__ == "__main__":
    sys.exit(main())
