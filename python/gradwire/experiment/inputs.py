"""Fingerprints of what runs read, so that a folder never mixes the results of different inputs."""

# Path.is_file() raises for a word that is too long to be a name.
# ruff: noqa: PTH112, PTH113

import hashlib
import hmac
import os
import secrets
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradwire.errors import InputError, reason
from gradwire.experiment import console, program
from gradwire.experiment.imports import local_modules
from gradwire.experiment.program import Values

# A digest for each input, by what a message calls it.
Fingerprints = dict[str, str]
# The files and folders of each input, by the same names.
Sources = Mapping[str, Sequence[Path]]

# Without it, the digest of a value of -x tells nothing of that value.
KEY_FILE = "exports.key"
# A larger input goes by the sizes and times of its files, as reading it would take too long.
MOST_BYTES_TO_READ = 2 << 30

_FLAGS_OF_INPUTS = ("data", "test_data", "init_weights", "config")
_CODE_SUFFIXES = (".py", ".sh", ".ipynb", ".R", ".jl", ".lua", ".jar")

_Listing = tuple[tuple[Path, str, int, int], ...]  # each file's path, name, size and time


@dataclass(frozen=True)
class Reading:
    """A run's inputs at its start."""

    fingerprints: Fingerprints
    # What a program's command names, but may write rather than read.
    uncertain: dict[str, tuple[Sequence[Path], _Listing]]


def sources_of_job(flags: Values, job: Values, data: program.Data) -> Sources:
    """Of a built-in job, whose resolved settings are `job`."""
    test = job.get("test_data") or f"the test split of {job['data']}"
    sources = {job["data"]: data.train_files, test: data.test_files}
    if data.init_weights:
        sources[job["init_weights"]] = data.init_weights
    own_model = job["model"] if "model_text" in job else None
    return sources | {name: [Path(name)] for name in (flags.get("config"), own_model) if name}


class Inputs:
    """Guards the results in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[_Listing, str] = {}

    def read(self, flags: Values, sources: Sources, earlier: Iterable[Fingerprints]) -> Reading:
        """Raises an InputError if one of the `earlier` runs found an input different.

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
        """Whatever the command and the settings name, and those of them that it cannot write."""
        command = shlex.split(flags[program.COMMAND])
        # Words may be scripts themselves, as that of `sh -c` is.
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
        """Without hidden files, and without what reading a folder leaves in it."""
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
    """A file that cannot be read here cannot be read by a run either, and so counts as empty."""
    digest = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()
