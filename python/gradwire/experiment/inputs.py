"""Fingerprints of what runs read, so that a folder never mixes the results of different inputs."""

# Path.is_file() raises for a word that is too long to be a name.
# ruff: noqa: PTH112, PTH113

import hashlib
import hmac
import os
import secrets
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradwire import console, program
from gradwire.errors import InputError, reason
from gradwire.experiment.imports import local_modules
from gradwire.experiment.jobs import Sources
from gradwire.program import Values

# A digest of each input, by the name that messages give it.
Fingerprints = dict[str, str]

# The secret key for the digests of -x values, which keeps those from being guessed.
KEY_FILE = "exports.key"
# A larger input is identified by its files' sizes and times, as reading it would be too slow.
MOST_BYTES_TO_READ = 2 << 30

_FLAGS_OF_INPUTS = ("data", "test_data", "init_weights", "config")
_CODE_SUFFIXES = (".py", ".sh", ".ipynb", ".R", ".jl", ".lua", ".jar")

_Listing = tuple[tuple[Path, str, int, int], ...]  # each file's path, name, size and time


@dataclass(frozen=True)
class Reading:
    """A run's inputs at its start."""

    fingerprints: Fingerprints
    # Paths that a program's command names, and that may turn out to be its outputs.
    uncertain: dict[str, tuple[Sequence[Path], _Listing]]


class Inputs:
    """Guards the results in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[_Listing, str] = {}

    def read(self, flags: Values, sources: Sources, earlier: Iterable[Fingerprints]) -> Reading:
        """Fingerprints a run's inputs. Raises an InputError if an `earlier` run's differ.

        A program's sources are found here, as its runs may make files that later ones read.
        """
        certain = set(sources)
        if program.COMMAND in flags:
            sources, certain = self._sources_of_program(flags)
        listings = {name: self._list(paths) for name, paths in sources.items()}
        now = {name: self._digest(listing) for name, listing in listings.items()}
        for name, value in program.exported_values(flags).items():
            digest = hmac.new(self._key(), os.fsencode(value), "sha256")
            now[f"the value of -x {name}"] = digest.hexdigest()
        for then in earlier:
            if changed := [name for name in now if then.get(name, now[name]) != now[name]]:
                raise InputError(
                    f"{console.printable(changed[0])} has changed since the runs in "
                    f"{self._folder} began; restore it, or choose another --out"
                )
        return Reading(now, {n: (sources[n], listings[n]) for n in sources if n not in certain})

    def forget_outputs(self, reading: Reading, runs: Sequence[Fingerprints]) -> None:
        """After a run: takes what it has written out of the fingerprints of all `runs`."""
        for name, (paths, listing) in reading.uncertain.items():
            if self._list(paths) == listing:
                continue
            for fingerprints in runs:
                fingerprints.pop(name, None)
            console.say_once(f"{console.printable(name)} changed during a run, so is its output")

    def _sources_of_program(self, flags: Values) -> tuple[Sources, set[str]]:
        """The paths that the command and its settings name, and those that are surely inputs."""
        command = shlex.split(flags[program.COMMAND])
        # A word may itself be a command line, as after `sh -c`.
        words = [*command, *(part for word in command for part in word.split())]
        settings = [v for k, v in flags.items() if k in _FLAGS_OF_INPUTS or program.bare(k) != k]
        names = [*words, *(word.partition("=")[2] for word in words), *settings]
        paths = {name: Path(name) for name in names if self._may_be_input(name)}
        modules = {os.path.relpath(path): path for path in local_modules(words)}
        declared = (command[0], *map(flags.get, _FLAGS_OF_INPUTS))
        certain = {
            name
            for name, path in paths.items()
            if path.is_file() and (name in declared or path.suffix in _CODE_SUFFIXES)
        }
        return {name: [path] for name, path in (paths | modules).items()}, {*certain, *modules}

    def _may_be_input(self, name: str) -> bool:
        """A folder such as `.` or /tmp is a place to work in, not an input."""
        if not os.path.isdir(name):
            return os.path.isfile(name)
        places = (self._folder.resolve(), Path.cwd())
        return not any(place.is_relative_to(Path(name).resolve()) for place in places)

    def _list(self, paths: Sequence[Path]) -> _Listing:
        listing = []
        for path in paths:
            for file in self._files_in(path):
                try:
                    status = file.stat()
                except OSError:
                    continue  # it has just been removed, which the listing shows
                name = str(file.relative_to(path))
                listing.append((file, name, status.st_size, status.st_mtime_ns))
        return tuple(listing)

    def _files_in(self, path: Path) -> Iterator[Path]:
        """The files under the path, except hidden ones, __pycache__ and LMDB's lock file."""
        if os.path.isfile(path):
            yield path
        seen = {self._folder.resolve()}
        for folder, folders, files in os.walk(path, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "__pycache__")
            kept = (Path(folder, n) for n in sorted(files) if n[0] != "." and n != "lock.mdb")
            yield from filter(os.path.isfile, kept)

    def _digest(self, listing: _Listing) -> str:
        if listing not in self._digests:
            by_content = sum(size for _, _, size, _ in listing) <= MOST_BYTES_TO_READ
            digest = hashlib.sha256()
            for file, name, size, time in listing:
                digest.update(ascii((name, size, _content(file) if by_content else time)).encode())
            self._digests[listing] = digest.hexdigest()
        return self._digests[listing]

    def _key(self) -> bytes:
        file = self._folder / KEY_FILE
        try:
            with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as stream:
                if not (key := stream.read()):
                    stream.write(key := secrets.token_bytes(32))
        except OSError as error:
            raise InputError(f"cannot use {file} ({reason(error)}); choose another --out") from None
        return key


def _content(file: Path) -> str:
    """The file's digest. An unreadable file counts as empty, since no run can read it either."""
    digest = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()
