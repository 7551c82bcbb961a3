"""Fits the bundle to the host: which glibc, C++ library and CUDA libraries its programs load.

The host's driver is loaded into our processes and may need the host's own versions of the first
two. So the bundle's copies are used only where the host's are too old for our programs.
"""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.command import BenchError

BUNDLE = Path(__file__).resolve().parents[2]
LAUNCHERS = BUNDLE / "launch"
NVIDIA_LIBRARY = re.compile(r"lib(cudart|cublas|nvrtc|cudnn)\.so")


@dataclass(frozen=True)
class Build:
    """What scripts/gpu_check.sh has noted about the build and its system."""

    device: str
    commit: str
    machine: str
    glibc: str
    loader: str


@dataclass(frozen=True)
class Linkage:
    """What the loader makes of some programs and plug-ins."""

    found: dict[str, str]  # paths, by the library's name
    missing: list[str]
    too_old: list[str]  # the loader's complaints


def read_build() -> Build:
    try:
        return Build(**json.loads((BUNDLE / "build.json").read_text()))
    except FileNotFoundError:
        raise BenchError("This runs from a bundle: make one with scripts/gpu_check.sh.") from None


def _host_glibc() -> str:
    """Such as "2.39". Empty with another C library."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    except (OSError, ValueError):
        return ""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _cuda_folders() -> list[Path]:
    """PyTorch's come first, so that both sides compute with the same libraries if they can."""
    folders: list[Path] = []
    for packages in map(Path, sys.path):
        folders += [*sorted(packages.glob("nvidia/*/lib")), packages / "torch/lib"]
    toolkits = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    toolkits += [Path("/usr/local/cuda"), *sorted(Path("/usr/local").glob("cuda-*"), reverse=True)]
    if Path(sys.prefix, "conda-meta").is_dir():
        toolkits.insert(0, Path(sys.prefix))
    folders += [toolkit / name for toolkit in toolkits for name in ("lib64", "lib")]
    holders = (folder for folder in folders if any(map(NVIDIA_LIBRARY.match, _names_in(folder))))
    return list(dict.fromkeys(folder.resolve() for folder in holders))


def _names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("lib*.so.*"))


def _search_path(folders: Sequence[Path]) -> str:
    return ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


def _link(loader: str, folders: Sequence[Path], names: Sequence[str]) -> Linkage:
    listing = ""
    for name in names:
        try:
            listing += subprocess.run(
                [loader, "--library-path", _search_path(folders), BUNDLE / "bin" / name],
                env={"LD_TRACE_LOADED_OBJECTS": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=120,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            raise BenchError(f"Cannot list the libraries of {name}: {error}") from error
    return Linkage(
        found=dict(re.findall(r"^\t(\S+) => (.+) \(0x", listing, re.MULTILINE)),
        missing=sorted(set(re.findall(r"^\t(\S+) => not found", listing, re.MULTILINE))),
        too_old=re.findall(r": ([^:\n]+: version \S+ not found)", listing),
    )


def _require_complete(linkage: Linkage, cuda_folders: Sequence[Path]) -> None:
    if absent := [name for name in linkage.missing if NVIDIA_LIBRARY.match(name)]:
        names = {name for folder in cuda_folders for name in _names_in(folder)}
        runtimes = sorted(name for name in names if re.fullmatch(r"libcudart\.so\.\d+", name))
        raise BenchError(
            f"The bundle needs {', '.join(absent)}, and of CUDA this host has "
            f"{', '.join(runtimes) or 'no runtime in sight'}: set PYTHON or LD_LIBRARY_PATH to "
            "an installation of that version, or build the bundle with the host's version."
        )
    if faults := [f"{name} is missing" for name in linkage.missing] + linkage.too_old:
        raise BenchError(f"The bundle cannot run here, as {faults[0]}: build it on this system.")


def prepare_launchers(build: Build, device: str) -> list[str]:
    """Sets the environment that LAUNCHERS need. Returns the choices made, as sentences."""
    if platform.machine() != build.machine:
        raise BenchError(f"The bundle is for {build.machine}: build one for {platform.machine()}.")
    plugin = f"libgradwire-{device}.so"
    if not (BUNDLE / "bin" / plugin).is_file():
        raise BenchError(f"The bundle has no {device} back end: make one with --device {device}.")

    cuda_folders = _cuda_folders() if device == "cuda" else []
    folders = [BUNDLE / "lib", *cuda_folders]
    own_loader = ""
    glibc = _host_glibc()
    if _numbers(glibc) >= _numbers(build.glibc):
        notes = [f"glibc: the host's, {glibc}; the build's is {build.glibc}."]
    else:
        own_loader = str(BUNDLE / "glibc/ld.so")
        folders.insert(0, BUNDLE / "glibc")
        notes = [
            f"glibc: the bundle's, {build.glibc}, since the host's ({glibc or 'none'}) is too old. "
            "If the driver does not load under it, build the bundle on this system."
        ]

    loader = own_loader or build.loader
    needed = ["gradwire", "gradwire-worker", "device_test", plugin]
    linkage = _link(loader, folders, needed)
    if re.search(r"libstdc\+\+|libgcc_s", " ".join(linkage.missing + linkage.too_old)):
        folders.insert(0, BUNDLE / "cxx")
        linkage = _link(loader, folders, needed)
        notes.append("libstdc++: the bundle's, since the host's is missing or too old.")
    else:
        notes.append("libstdc++: the host's.")
    _require_complete(linkage, cuda_folders)

    if device == "cuda":
        found = linkage.found
        if (BUNDLE / "bin/libgradwire-cudnn.so").is_file():
            found = _link(loader, folders, ["libgradwire-cudnn.so"]).found | found
        notes += [f"{name}: {found[name]}" for name in sorted(found) if NVIDIA_LIBRARY.match(name)]
        if not any(name.startswith("libcudnn.so") for name in found):
            notes.append("cuDNN: the build or the host lacks it, so gradwire does without.")

    os.environ["GRADWIRE_LIBRARIES"] = _search_path(folders)
    os.environ["GRADWIRE_LOADER"] = own_loader
    os.environ["GRADWIRE_PROGRAM"] = str(LAUNCHERS / "gradwire")
    return notes
