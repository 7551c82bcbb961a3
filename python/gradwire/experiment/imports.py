"""Finds the user's own Python files that a command would import, without running them."""

# Path.is_file() raises for a word that is too long to be a name.
# ruff: noqa: PTH113

import ast
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path


def local_modules(words: Sequence[str]) -> list[Path]:
    """Each script and `-m` module, and all that they import from a script's folder or this one."""
    scripts = [Path(word) for word in words if word.endswith(".py") and os.path.isfile(word)]
    roots = [Path(), *(script.parent for script in scripts)]
    waiting = list(scripts)
    for flag, module in itertools.pairwise(words):
        if flag == "-m":
            waiting += _files_of(f"{module}.__main__", Path())
    found: dict[Path, None] = {}
    while waiting:
        file = waiting.pop().resolve()
        if file not in found:
            found[file] = None
            waiting += _imported_by(file, roots)
    return list(found)


def _imported_by(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, places = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            places = file.parents[node.level - 1 : node.level] if node.level else roots
        else:
            continue
        for name, place in itertools.product(names, places):
            yield from _files_of(name, place)


def _files_of(dotted_name: str, root: Path) -> Iterator[Path]:
    """The files that importing the name runs: for a.b, those of a and of a.b."""
    for part in filter(str.isidentifier, dotted_name.split(".")):
        root /= part
        yield from filter(os.path.isfile, (root.with_suffix(".py"), root / "__init__.py"))
