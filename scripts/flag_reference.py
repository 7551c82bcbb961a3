#!/usr/bin/env python3
"""Prints docs/reference/flags.md, from the --help of the programs that are built.

Usage: scripts/flag_reference.py [folder of the programs] > docs/reference/flags.md
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

INTRODUCTION = """\
# Flags

Every flag of every command, as `gradwire help COMMAND` prints it. `scripts/flag_reference.py`
writes this page.

A flag is written `--name value` or `--name=value`, and `-` may stand for `_` in its name. A switch
is `--name` or `--name=false`.
"""
# A flag's spellings, with the name of its value if two spaces follow that; or an operand.
ENTRY = re.compile(r"  (-[-\w]+(?:, -[-\w]+)*(?: \S+(?=  ))?|\w+(?: [A-Z]+)?(?=  )) +(.*)")

Rows = tuple[tuple[str, str], ...]


def helps(folder: Path, command: list[str]) -> Iterator[tuple[str, str]]:
    """The command's name and help, then those of its own commands."""
    text = subprocess.check_output(
        [folder / command[0], *command[1:], "--help"], text=True, timeout=60
    )
    yield " ".join(command), text
    if text.partition("\n")[0].endswith(" COMMAND [flags]"):
        for name in re.findall(r"^  ([a-z]+) ", text.split("\n\n")[1], re.MULTILINE):
            yield from helps(folder, [*command, name])


def escaped(text: str) -> str:
    """Markdown that shows the text as it is, with flags as code."""
    pieces = re.split(r"(`[^`]*`|(?<![\w-])--[a-z][\w=]*)", text)
    return "".join(
        f"`{piece.strip('`')}`" if index % 2 else re.sub(r"([|<>*$\\])", r"\\\1", piece)
        for index, piece in enumerate(pieces)
    )


def rows_of(lines: list[str]) -> Rows:
    """Empty unless the lines are all entries."""
    rows: list[tuple[str, str]] = []
    for line in lines:
        if rows and line.startswith("   "):
            rows[-1] = (rows[-1][0], f"{rows[-1][1]} {line.strip()}")
        elif entry := ENTRY.fullmatch(line):
            rows.append((entry[1], entry[2]))
        else:
            return ()
    return tuple(rows)


def code(lines: list[str]) -> str:
    return "\n".join(["```", *(line.removeprefix("  ") for line in lines), "```"])


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace(' ', '-')})"


def section(name: str, text: str, first_shown: dict[tuple[str, Rows], str]) -> Iterator[str]:
    """The paragraphs on a command. A table that an earlier command has is only referred to."""
    usage, *blocks = text.strip().split("\n\n")
    yield f"## {name}"
    yield code([line.removeprefix("Usage:").strip() for line in usage.splitlines()])
    shared: dict[str, list[str]] = {}
    for block in blocks:
        lines = block.splitlines()
        is_titled = len(lines) > 1 and lines[0][:1] != " " and lines[1].startswith("  ")
        title = lines.pop(0).removesuffix(":") if is_titled else ""
        rows = rows_of(lines)
        if rows and (owner := first_shown.setdefault((title, rows), name)) != name:
            shared.setdefault(owner, []).append(title)
        elif rows:
            table = [f"| `{flag}` | {escaped(meaning)} |" for flag, meaning in rows]
            yield "\n".join([f"| {escaped(title)} | |", "|---|---|", *table])
        elif lines[0].startswith("  "):
            yield from [f"{escaped(title)}:", code(lines)] if title else [code(lines)]
        else:
            yield escaped(block)
    for owner, titles in shared.items():
        yield f"It also takes these groups of {link(owner)}: {'; '.join(titles)}."


def main() -> None:
    build = Path(
        os.environ.get("GRADWIRE_BUILD_DIR", Path(__file__).resolve().parents[1] / "build")
    )
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else build / "bin"
    programs = ("gradwire", "gradwire-ps", "gradwire-worker")
    if not (folder / programs[0]).is_file():
        sys.exit(f"{folder} has no gradwire: run scripts/build.sh first.")
    texts = dict(pair for program in programs for pair in helps(folder, [program]))
    first_shown: dict[tuple[str, Rows], str] = {}
    paragraphs = [INTRODUCTION.strip(), ",\n".join(map(link, texts))]
    for name, text in texts.items():
        paragraphs += section(name, text, first_shown)
    print("\n\n".join(paragraphs))


if __name__ == "__main__":
    main()
