"""Results go to stdout and progress to stderr, as in the programs."""

import contextlib
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from functools import cache

from gradwire.errors import JobError, reason

WIDTH = 100
ERASE_LINE = "\r\033[K"


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else "?" for character in text)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def table_text(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@cache
def say_once(line: str) -> None:
    """Says a line only the first time, for notes that every run would repeat."""
    say(line)


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def say(line: str) -> None:
    _tell(f"{ERASE_LINE if is_terminal() else ''}{printable(line)}\n")


def show_status(line: str) -> None:
    """Replaces the terminal's last line."""
    _tell(ERASE_LINE + printable(line)[: shutil.get_terminal_size().columns - 1])


def print_result(text: str) -> None:
    try:
        _write(sys.stdout.fileno(), text + "\n")
    except BrokenPipeError:
        pass  # a reader such as `head` may close the pipe early
    except OSError as error:
        raise JobError(
            f"cannot write the result to stdout ({reason(error)}); check where it leads"
        ) from None


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed stderr must not end hours of work
        _write(sys.stderr.fileno(), text)


def _write(descriptor: int, text: str) -> None:
    """Unbuffered, so that Python does not meet the same failure again when it exits."""
    rest = text.encode(errors="replace")
    while rest:
        rest = rest[os.write(descriptor, rest) :]
