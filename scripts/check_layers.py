#!/usr/bin/env python3
"""Holds every #include and import in the source to the order of layers on the architecture page.

Usage: scripts/check_layers.py [root of the tree]
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path("docs/internals/architecture.md")
PACKAGE = Path("python/gradwire")
NOT_SOURCE = re.compile(r"\.|build|bench$|examples$|tests$")


def layers_under(heading: str, page: str) -> list[str]:
    """The names in the first column of the table under that heading, lowest layer first."""
    section = page.split(f"\n{heading}\n")[1].split("\n#")[0]
    cells = re.findall(r"(?m)^\|([^|]*)\|", section)
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]


def files_included_by(file: Path, root: Path) -> Iterator[Path]:
    for name in re.findall(r'(?m)^\s*(?:#\s*include|import) "([^"]+)"', (root / file).read_text()):
        yield Path("include", name) if name.startswith("gradwire/") else Path(name)


def file_of_module(module: str, root: Path) -> Path | None:
    stem = PACKAGE.parent.joinpath(*module.split("."))
    files = (stem / "__init__.py", stem.with_suffix(".py"), stem.with_suffix(".pyi"))
    return next((file for file in files if (root / file).exists()), None)


def files_imported_by(file: Path, root: Path) -> Iterator[Path]:
    package = file.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse((root / file).read_text())):
        found: list[Path | None] = []
        if isinstance(node, ast.Import):
            found = [file_of_module(alias.name, root) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join([*above, *filter(None, [node.module])])
            found = [
                file_of_module(f"{module}.{alias.name}", root) or file_of_module(module, root)
                for alias in node.names
            ]
        yield from (each for each in found if each and each.is_relative_to(PACKAGE))


def violations(root: Path) -> Iterator[str]:
    page = (root / PAGE).read_text()
    layers = [Path(name) for name in layers_under("### C++", page)]
    layers += [PACKAGE / name for name in layers_under("### Python", page)]
    height = {layer: number for number, layer in enumerate(layers)}
    yield from (
        f"{PAGE} lists {path}, which is gone" for path in layers if not (root / path).exists()
    )

    folders = [path for path in root.iterdir() if not NOT_SOURCE.match(path.name)]
    for file in sorted(path.relative_to(root) for top in folders for path in top.rglob("*")):
        if file.suffix in {".cc", ".h", ".proto"}:
            used = files_included_by(file, root)
        elif file.suffix in {".py", ".pyi"} and file.is_relative_to(PACKAGE):
            used = files_imported_by(file, root)
        else:
            continue
        own = height.get(file, height.get(file.parent))
        if own is None:
            yield f"{file} is in no layer; add its folder to {PAGE}"
            continue
        for other in used:
            if height.get(other, height.get(other.parent, -1)) > own:
                yield f"{file} uses {other}, which is in a higher layer; see {PAGE}"


if __name__ == "__main__":
    tree = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    sys.exit("\n".join(violations(tree)) or 0)
