"""The bundle of scripts/gpu_check.sh, packed from the programs that are built already."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command, cwd, **env):
    return subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def pack(build, folder, device):
    flags = ["--no_build", "--device", device, "--out", "bundle.tar.gz"]
    return run(ROOT / "scripts/gpu_check.sh", *flags, cwd=folder, GRADWIRE_BUILD_DIR=build)


def test_the_bundle_is_small_and_runs_on_its_own_libraries(program, tmp_path):
    built = [d for d in ("opencl", "cuda") if (program.parent / f"libgradwire-{d}.so").exists()]
    if not built:
        pytest.skip("this build has no GPU back end")
    packed = pack(program.parents[1], tmp_path, built[0])
    assert packed.returncode == 0, packed.stderr
    assert (tmp_path / "bundle.tar.gz").stat().st_size < 50e6
    assert run("tar", "xf", "bundle.tar.gz", cwd=tmp_path).returncode == 0
    bundle = (tmp_path / "gradwire-gpu-check").rename(tmp_path / "moved away")

    def libraries_from_the_host(*command):
        done = run(
            *(bundle / "check", "--exec", *command),
            cwd=tmp_path,
            PYTHON=sys.executable,
            LD_DEBUG="libs",
            LD_DEBUG_OUTPUT=tmp_path / "loaded",
        )
        assert done.returncode == 0, done.stderr
        loaded = set()
        for log in tmp_path.glob("loaded.*"):
            # The shell and Python come first in the logs of the same processes.
            ours = re.split(r"transferring control: .*", log.read_text())[:-1]
            for start in (part for part in ours if f"init: {bundle}/lib/" in part):
                loaded.update(re.findall(r"calling init: (.+)", start))
            log.unlink()
        assert any("libfmt" in path for path in loaded)
        return {Path(path).name.split(".")[0] for path in loaded if str(bundle) not in path}

    train = ["gradwire", "train", "--mode=single", "--data=synthetic", "--steps=1"]
    glibc = {"libc", "libm", "libdl", "libpthread", "librt", "libresolv"}
    cxx = {"libstdc++", "libgcc_s"}
    for command in (train, ["device_test", "--gtest_list_tests"]):
        names = libraries_from_the_host(*command)
        assert "libc" in names
        assert {name for name in names if not name.startswith("ld-")} <= glibc | cxx

    notes = bundle / "build.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"glibc": "99.0"}))
    assert libraries_from_the_host(*train) <= cxx


def test_a_build_without_the_back_end_gives_no_bundle(tmp_path):
    refused = pack(tmp_path, tmp_path, "cuda")
    assert refused.returncode == 1
    assert "no cuda back end" in refused.stderr
    assert not (tmp_path / "bundle.tar.gz").exists()
