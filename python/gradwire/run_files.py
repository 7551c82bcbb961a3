"""Readers for the text formats of a run directory.

A file may be cut short, damaged or saved again by a spreadsheet. Each reader returns what it could
read, and gives `complain` a sentence for whatever it could not.
"""

import codecs
import csv
import json
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Complain = Callable[[str], None]
Columns = dict[str, list[float]]
Setting = str | int | float | bool

_MOST_LINES_BEFORE_HEADER = 20
_SETTING = re.compile(r"""\s*(\w+)\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+-]+)\s*(#.*)?""")
_GROUPED_DIGITS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])0,\d|\d,(\d\d?|\d{4,})(?!\d)")


def read_text(path: Path, complain: Complain) -> str:
    """The file's text with Unix line ends; empty after a complaint."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        complain(f"{path.name} is missing.")
        return ""
    except OSError as error:
        complain(f"{path.name} cannot be read: {error.strerror}.")
        return ""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A crash can leave blocks of zeros, which the csv module refuses.
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\0", "")
    if not text.strip():
        complain(f"{path.name} is empty.")
        return ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_object(path: Path, complain: Complain) -> dict[str, Any]:
    """A JSON file that holds one object."""
    text = read_text(path, complain)
    value = _object(text)
    if text and value is None:
        complain(f"{path.name} is damaged or cut short.")
    return value or {}


def read_objects(path: Path, complain: Complain) -> list[dict[str, Any]]:
    """A file with a JSON object on each line."""
    values = [_object(line) for line in read_text(path, complain).split("\n") if line.strip()]
    _count_damage(path, values.count(None), "line", complain)
    return [value for value in values if value is not None]


def read_settings(path: Path, complain: Complain) -> dict[str, Setting]:
    """A flat Protobuf text file with a field on each line."""
    settings: dict[str, Setting] = {}
    damaged = 0
    for line in read_text(path, complain).split("\n"):
        if match := _SETTING.fullmatch(line):
            settings[match[1]] = _setting(match[2])
        elif line.strip() and not line.lstrip().startswith("#"):
            damaged += 1
    _count_damage(path, damaged, "line", complain)
    return settings


def read_columns(
    path: Path,
    key: str,
    names: Sequence[str],
    complain: Complain,
    *,
    finished: bool,
    most_others: int = 0,
) -> Columns:
    """The columns `names` of a CSV file, as far as it has them, with NaN for an empty cell.

    The header is the first row with `key` and another of the names. Rows without a number under
    `key` are left out. So is a last line without its line end, which may lack digits, unless the
    writer has `finished`. Up to `most_others` further columns follow, spelled as in the file.
    """
    text = read_text(path, complain)
    if not text:
        return {}
    lines = text.split("\n")
    found = _find_header(lines, key, names)
    if found is None:
        complain(f"{path.name} has no header row with {key} and the other columns.")
        return {}
    start, delimiter, header = found
    body = lines[start + 1 :]
    if body and body[-1] and (not finished or len(_cells(body[-1], delimiter)) < len(header)):
        complain(f"The last line of {path.name} is cut short and was left out.")
        body.pop()

    # A spreadsheet that writes 0,5 for a half writes 6.000 for six thousand.
    decimal_comma = delimiter != "," and any(map(_DECIMAL_COMMA.search, body))
    places = {name: header.index(name) for name in names if name in header}
    spelled = enumerate(_cells(lines[start], delimiter))
    others = [(name, place) for place, name in spelled if name and place not in places.values()]
    places |= {name: place for name, place in others[:most_others] if name not in places}
    columns: Columns = {name: [] for name in places}
    damaged_rows = damaged_cells = 0
    for line in body:
        cells = _cells(line, delimiter)
        if len(cells) > len(header) and any(cells[len(header) :]):
            damaged_rows += 1
            continue
        cells += [""] * (len(header) - len(cells))
        position = _number(cells[places[key]], decimal_comma)
        if position is None or not math.isfinite(position):
            damaged_rows += any(cell.strip() for cell in cells)
            continue
        for name, place in places.items():
            number = _number(cells[place], decimal_comma)
            damaged_cells += number is None
            columns[name].append(math.nan if number is None else number)
    _count_damage(path, damaged_rows, "row", complain)
    _count_damage(path, damaged_cells, "cell", complain)
    return columns


def _count_damage(path: Path, count: int, unit: str, complain: Complain) -> None:
    if count:
        complain(f"{count:,} {unit}{'s' * (count > 1)} of {path.name} could not be read.")


def _object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _setting(text: str) -> Setting:
    if text[0] in "\"'":
        # Protobuf escapes single bytes, so they are joined before they are read as UTF-8.
        escaped = text[1:-1].encode().decode("unicode_escape", "replace")
        return escaped.encode("latin-1", "replace").decode(errors="replace")
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)


def _find_header(
    lines: list[str], key: str, names: Sequence[str]
) -> tuple[int, str, list[str]] | None:
    """The header's line, its delimiter and its names."""
    for index, line in enumerate(lines[:_MOST_LINES_BEFORE_HEADER]):
        for delimiter in ",;\t|":
            header = [cell.strip().lower() for cell in _cells(line, delimiter)]
            if key in header and sum(name in header for name in names) > 1:
                return index, delimiter, header
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    # Line by line, so that a stray quote costs one row and not the rest of the file.
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            pass
    return line.split(delimiter)


def _number(cell: str, decimal_comma: bool) -> float | None:
    """NaN for an empty cell, and None for one that is not clearly a number."""
    if not cell:
        return math.nan
    if decimal_comma:
        cell = cell.replace(".", "") if _GROUPED_BY_POINTS.fullmatch(cell.strip()) else cell
        cell = cell.replace(",", ".")
    try:
        return float(cell)
    except ValueError:
        cell = "".join(cell.split())
    if cell.endswith("%"):
        percent = _number(cell.rstrip("%"), decimal_comma=False)
        return None if percent is None else percent / 100
    if _GROUPED_DIGITS.fullmatch(cell):
        cell = cell.replace(",", "")
    try:
        return float(cell or "nan")
    except ValueError:
        return None
