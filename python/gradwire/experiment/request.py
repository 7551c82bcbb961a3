"""Parses the command line of `sweep` and `compare`, as common/config/command_line.h would."""

import difflib
import itertools
import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradwire.console import WIDTH, printable
from gradwire.errors import InputError
from gradwire.program import COMMAND, EXPORT, EXPORTED_VALUE, SET, Flag, train_flags
from gradwire.words import listed

TOTAL_BATCH_SIZE = "total_batch_size"
OWN = "Experiment flags"
OWN_FLAGS = [
    Flag(name, "string", text, OWN, of_job=name == TOTAL_BATCH_SIZE)
    for name, text in {
        "out": "folder for the results; the same command on it runs only what is missing (default: "
        "a new one under runs/)",
        "repeat": "runs of each setting, with seeds from --seed up",
        TOTAL_BATCH_SIZE: "examples in one step, shared among its slots, in place of --batch_size",
        "target_accuracy": "from 0 to 1: the test accuracy to time (default: the highest whole "
        "percent that every run reached)",
        "progress": "bar, lines, none, or auto (default): a bar on a terminal",
    }.items()
]

PROGRESS_STYLES = ("auto", "bar", "lines", "none")
SHORT_FLAGS = {"H": "hosts", "x": "export"}

# Flags of `gradwire train` that make no sense here, each with what to do instead.
NEEDLESS_FLAGS = {
    "run_dir": "names its runs' folders itself; give their parent with --out",
    "report": "always writes a report; leave out --report",
    "resume": "goes on by itself; repeat the command with the same --out, and without --resume",
}

# In a list of values for these flags, `none` means that the flag is not set.
OPTIONAL_FLAGS = ("slow_worker", "init_weights")


@dataclass(frozen=True)
class Request:
    lists: dict[str, list[str]]  # job flags with several values, in the order given
    fixed: dict[str, str]  # the other flags, for `gradwire train`, or with a COMMAND for `run`
    out: str | None
    repeat: int | None
    target_accuracy: float | None
    progress: str


def parse(command: str, arguments: Sequence[str]) -> Request:
    given, flags = read_arguments(command, arguments, OWN_FLAGS)
    out, repeat, target = (given.pop(name, None) for name in ("out", "repeat", "target_accuracy"))
    progress = one_of("progress", given, PROGRESS_STYLES)
    given.pop("progress", None)
    if TOTAL_BATCH_SIZE in given and "batch_size" in given:
        raise InputError("--batch_size and --total_batch_size both set the batch; give one of them")

    values = {name: list_items(flags[name], value) for name, value in given.items()}
    return Request(
        lists={name: items for name, items in values.items() if len(items) > 1},
        fixed={name: items[0] for name, items in values.items() if len(items) == 1},
        out=out,
        repeat=None if repeat is None else whole_number("repeat", repeat, least=1),
        target_accuracy=None if target is None else _share(target),
        progress=progress,
    )


def one_of(name: str, given: dict[str, str], allowed: Sequence[str]) -> str:
    """The flag's value, which must be one of `allowed`. The first of those is the default."""
    value = given.get(name, allowed[0])
    if value not in allowed:
        raise InputError(f"--{name} is '{printable(value)}'; it must be {listed(allowed, 'or')}")
    return value


def whole_number(flag: str, value: str, least: int) -> int:
    if value.isascii() and value.isdigit() and len(value) <= 20 and int(value) >= least:
        return int(value)
    raise InputError(f"--{flag} takes a whole number from {least} up, not '{printable(value)}'")


def help_text(command: str, description: str, own: Sequence[Flag]) -> str:
    lines = [f"Usage: gradwire {command} [flags] [-- COMMAND...]", "", description]
    for group, flags in itertools.groupby(
        [*own, *train_flags(), *_program_flags()], lambda flag: flag.group
    ):
        lines += ["", f"{group}:"]
        for flag in flags:
            name = f"  --{flag.name:<16} "
            lines += textwrap.wrap(
                flag.help, WIDTH, initial_indent=name, subsequent_indent=" " * len(name)
            )
    return "\n".join(lines)


def _program_flags() -> list[Flag]:
    shared = {flag.name for flag in train_flags()}
    return [flag for flag in train_flags(of_program=True) if flag.name not in shared]


def before_command(arguments: Sequence[str]) -> list[str]:
    return list(itertools.takewhile(lambda argument: argument != "--", arguments))


def command_line(kind: str, arguments: Sequence[str], new_out: Path | None) -> str:
    """The command that continues in the same folder, quoted for a shell."""
    flags = without_exported_values(before_command(arguments))
    out = ["--out", str(new_out)] if new_out else []
    return shlex.join(["gradwire", kind, *flags, *out, *arguments[len(flags) :]])


def without_exported_values(arguments: Sequence[str]) -> list[str]:
    """Each -x NAME=VALUE becomes -x NAME, as the value may be a secret."""
    flags = before_command(arguments)
    for place, word in enumerate(flags):
        if match := re.match(r"--?(x|export)=[^=]*", word):
            flags[place] = match[0]
        elif place and re.fullmatch(r"--?(x|export)", flags[place - 1]):
            flags[place] = word.partition("=")[0]
    return [*flags, *arguments[len(flags) :]]


def read_arguments(
    command: str, arguments: Sequence[str], own: Sequence[Flag]
) -> tuple[dict[str, str], dict[str, Flag]]:
    """The values given, and a Flag for each of their names.

    Of a flag that is given twice, the last counts, so that a script's defaults give way. The value
    of -x NAME=VALUE goes into this process's environment, and so to no flag.
    """
    before = before_command(arguments)
    words = arguments[len(before) + 1 :]
    if "--" in arguments and not words:
        raise InputError("nothing follows --; name a command, as in -- python train.py")
    flags = {flag.name: flag for flag in (*own, *train_flags(of_program=bool(words)))}
    given = {}
    for flag, value in _split_arguments(command, before, flags):
        if flag == "export":
            variable, equals, content = value.partition("=")
            given[EXPORT + variable] = variable
            if equals:
                os.environ[EXPORTED_VALUE + variable] = content
        else:
            name, given_value = _setting(value, flags) if flag == "set" else (flag, value)
            given[name] = given_value
    if given.get("out") == "":
        raise InputError("--out is empty; name a folder, or leave it out")
    if words:
        given[COMMAND] = shlex.join(words)
    for name in given.keys() - flags.keys():
        flags[name] = Flag(name, "string", "", "", of_job=name.startswith(SET))
    return given, flags


def _setting(text: str, flags: dict[str, Flag]) -> tuple[str, str]:
    """Parses a --set. `--set lr=1` counts as `--lr 1`, since a program sees no difference."""
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError(f"--set is '{printable(text)}'; write NAME=VALUE, as in --set width=32,64")
    is_job_flag = name in flags and flags[name].of_job and flags[name].group != OWN
    return name if is_job_flag else SET + name, value


def _split_arguments(
    command: str, arguments: Sequence[str], flags: dict[str, Flag]
) -> Iterator[tuple[str, str]]:
    rest = list(arguments)
    while rest:
        argument = rest.pop(0)
        if len(argument) - len(argument.lstrip("-")) not in (1, 2):
            raise InputError(
                f"'{printable(argument)}' is not a flag; write --name value, a list without spaces "
                "as in --batch_size 10,50, and --name=true,false for a switch"
            )
        spelling, equals, value = argument.lstrip("-").partition("=")
        name = SHORT_FLAGS.get(spelling, spelling.replace("-", "_"))
        if name not in flags:
            raise InputError(_no_such_flag(command, name, list(flags)))
        value_follows = bool(rest) and not rest[0].startswith("--")
        if equals:
            yield name, value
        elif flags[name].type == "bool":
            is_list = value_follows and "," in rest[0] and not rest[0].startswith("-")
            yield name, rest.pop(0) if is_list else "true"
        elif value_follows:
            yield name, rest.pop(0)
        else:
            raise InputError(f"--{name} needs a value; see gradwire {command} --help")


def _no_such_flag(command: str, name: str, known: list[str]) -> str:
    if name in NEEDLESS_FLAGS:
        return f"gradwire {command} {NEEDLESS_FLAGS[name]}"
    if "set" not in known and name in (flag.name for flag in _program_flags()):
        return f"--{name} is for a program of your own; end the command with -- COMMAND..."
    closest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    fix = f"did you mean --{closest[0]}?" if closest else f"see gradwire {command} --help"
    if "set" in known and not closest:
        fix = f"give the program a setting of its own with --set {printable(name)}=VALUE"
    return f"there is no flag --{printable(name)}; {fix}"


def list_items(flag: Flag, value: str) -> list[str]:
    """Each distinct value of a list. A path that exists is one value, whatever its commas."""
    if not flag.of_job or "," not in value or os.path.lexists(value):
        return [value]
    distinct: dict[str | float, str] = {}
    for item in map(str.strip, value.split(",")):
        spelling = "" if item == "none" and flag.name in OPTIONAL_FLAGS else item
        distinct.setdefault(_meaning(flag, spelling), spelling)
    return list(distinct.values())


def _meaning(flag: Flag, item: str) -> str | float:
    try:
        return item if flag.type == "string" else (float if flag.type == "double" else int)(item)
    except ValueError:
        return item


def _share(value: str) -> float:
    try:
        if 0 < float(value) <= 1:
            return float(value)
    except ValueError:
        pass
    raise InputError(
        f"--target_accuracy is '{printable(value)}'; it must be above 0 and at most 1, as in 0.9"
    )
