"""The job's hyperparameters."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from gradwire.client.events import tell_launcher

# These events let the launcher name the settings that no rank has read.
tell_launcher("imported")
_read: set[str] = set()


class Config(Mapping[str, Any]):
    """Hyperparameters by key or attribute. Use the key for a method's name, such as `items`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = dict(settings)

    def __getitem__(self, name: str) -> Any:
        value = self._settings[name]
        if name not in _read:
            _read.add(name)
            tell_launcher("read", name=name)
        return value

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_settings", ()):
            return self[name]
        raise AttributeError(f"the job has no setting {name}; give gradwire.config() a default")

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __repr__(self) -> str:
        return f"Config({self._settings!r})"


def config(**defaults: Any) -> Config:
    """The settings given to `gradwire run`, over the script's defaults and in the defaults' types.

    Raises ValueError for a setting that does not fit its default's type.
    """
    try:
        given = json.loads(os.environ.get("GRADWIRE_CONFIG") or "{}")
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise ValueError("GRADWIRE_CONFIG is not a JSON object; unset it, or use gradwire run")
    typed = {name: _like(defaults.get(name), name, value) for name, value in given.items()}
    return Config(defaults | typed)


def _like(default: Any, name: str, value: Any) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if isinstance(default, bool):
        if value in (0, 1):
            return bool(value)
        wanted = "true or false"
    elif isinstance(default, int):
        if is_number and value % 1 == 0:
            return int(value)
        wanted = "a whole number"
    elif isinstance(default, float):
        if is_number:
            return float(value)
        wanted = "a number"
    elif isinstance(default, str | PurePath):
        return type(default)(value if isinstance(value, str) else json.dumps(value))
    elif isinstance(default, list | tuple):
        first = default[0] if default else None
        items = _items(value, as_text=isinstance(first, str | PurePath))
        return type(default)(_like(first, name, item) for item in items)
    else:
        return value
    raise ValueError(f"{name} is {value!r}, but the script's default is {default!r}; give {wanted}")


def _items(value: Any, as_text: bool) -> list[Any]:
    """A list is written as in gradwire's own flags: 100:200."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    return [word if as_text else _parsed(word) for word in value.split(":") if word]


def _parsed(word: str) -> Any:
    try:
        return json.loads(word)
    except ValueError:
        return word
