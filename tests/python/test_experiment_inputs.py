"""A sweep, comparison or search never mixes the runs of different inputs, and keeps no secret."""

import os
import stat
from pathlib import Path

import pytest
from experiments import column, results
from small_data import refused, succeeded, write_images, write_table

from gradwire.errors import InputError
from gradwire.experiment.inputs import KEY_FILE, Inputs
from gradwire.program import COMMAND

SECRET = "tr0ub4dor-horse"
LOG_A_SCORE = """echo '{"event": "log", "step": 1, "metrics": {"validation_loss": 1}}' \
  > /dev/fd/$GRADWIRE_EVENTS_FD
"""
# For each command, flags that make one or two runs, and those that ask for more.
COMMANDS = {
    "sweep": (["--lr=0.1"], ["--lr=0.1,0.2"]),
    "compare": (["--repeat=1"], ["--repeat=2"]),
    "tune": (["--lr=0.1..1", "--trials=1"], ["--lr=0.1..1", "--trials=2"]),
}


@pytest.fixture
def conduct(gradwire, no_pages, tmp_path):
    def run(kind, *flags):
        return gradwire(kind, "--out=out", "--workers=1", *flags, cwd=tmp_path, env=no_pages)

    return run


def edit(file):
    """Keeps its size and its time."""
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"1", b"2", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("kind", ["sweep", "tune"])
def test_changed_data_is_refused_and_restored_data_goes_on(conduct, tmp_path, kind):
    table = write_table(tmp_path / "table.csv")
    job = ("--data=table.csv", "--steps=2", "--mode=single")
    first, more = COMMANDS[kind]
    succeeded(conduct(kind, *job, *first))
    edit(table)
    for flags in (first, more):
        refused(conduct(kind, *job, *flags), "table.csv has changed since the runs in out began")
    write_table(table)
    succeeded(conduct(kind, *job, *more))
    assert column(tmp_path / "out", "status") == ["completed"] * 2


def test_a_sweep_tells_once_how_the_data_is_read_and_what_its_scores_are(conduct, tmp_path):
    write_table(tmp_path / "table.csv")
    job = ("--data=table.csv", "--test_data=table.csv", "--steps=2", "--mode=single")
    result = conduct("sweep", *job, "--lr=0.1,0.2")
    assert "Accuracy on the training data" in succeeded(result)
    assert "Test accuracy" not in result.stdout
    assert result.stderr.count("'cat', 'dog' and 'horse'") == 1


def test_a_script_that_is_edited_on_the_way_ends_the_sweep(conduct, tmp_path):
    (tmp_path / "train.sh").write_text("echo '#' >> train.sh")
    result = conduct("sweep", "--lr=1,2", "--", "sh", "train.sh")
    assert result.returncode == 2
    assert "train.sh has changed" in result.stderr
    assert column(tmp_path / "out", "status") == ["completed", "pending"]


def test_a_script_may_be_mended_until_a_run_completes_and_may_write_what_it_names(
    conduct, tmp_path
):
    command = ("sweep", "--lr=1,2", "--", "sh", "train.sh", "model.bin")
    (tmp_path / "model.bin").write_text("")
    (tmp_path / "train.sh").write_text("exit 1")
    assert conduct(*command).returncode == 1
    (tmp_path / "train.sh").write_text('echo weights >> "$1"')
    succeeded(conduct(*command))
    assert "0 runs to do" in conduct(*command).stderr


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("python src/train.py", "src/train.py"),
        ("python src/train.py", "src/model.py"),
        ("python src/train.py", "src/parts/layers.py"),
        ("python -m src.parts.blocks", "src/parts/layers.py"),
        ("sh -c 'cd . && python src/train.py'", "src/model.py"),
        ("python src/train.py --settings=settings.yaml", "settings.yaml"),
        ("python src/train.py photos", "photos/green/labels.txt"),
    ],
)
def test_a_programs_inputs_are_what_it_names_and_imports(tmp_path, monkeypatch, command, changed):
    monkeypatch.chdir(tmp_path)
    write_images(Path("photos"), each=1)
    Path("src/parts").mkdir(parents=True)
    for name, text in {
        "src/train.py": "import os, model  # 1",
        "src/model.py": "from parts.blocks import Block  # 1",
        "src/parts/blocks.py": "from . import layers",
        "src/parts/layers.py": "WIDTH = 1",
        "src/unused.py": "1",
        "settings.yaml": "rate: 1",
        "photos/green/labels.txt": "1",
    }.items():
        Path(name).write_text(text)

    def read(*earlier):
        return Inputs(Path("out")).read({COMMAND: command}, {}, earlier).fingerprints

    before = read()
    edit(Path("src/unused.py"))
    Path(changed).touch()
    assert read(before) == before
    edit(Path(changed))
    with pytest.raises(InputError, match=f"^{changed.removesuffix('/green/labels.txt')} has"):
        read(before)


@pytest.mark.parametrize(
    ("kind", "export"),
    [("sweep", "-x KEY={}"), ("compare", "--export=KEY={}"), ("tune", "--export KEY={}")],
)
def test_an_exported_value_reaches_the_program_and_no_file(conduct, tmp_path, kind, export):
    (tmp_path / "train.sh").write_text(f'echo "$KEY" > seen\n{LOG_A_SCORE}')

    def run(value):
        flags = [*COMMANDS[kind][0], *export.format(value).split()]
        return conduct(kind, *flags, *["--metric=loss"] * (kind == "tune"), "--", "sh", "train.sh")

    result = run(SECRET)
    assert SECRET not in succeeded(result) + result.stderr
    assert (tmp_path / "seen").read_text() == f"{SECRET}\n"
    assert {row["status"] for row in results(tmp_path / "out")} == {"completed"}
    for file in filter(Path.is_file, (tmp_path / "out").rglob("*")):
        assert SECRET.encode() not in file.read_bytes(), file
    assert stat.S_IMODE((tmp_path / "out" / KEY_FILE).stat().st_mode) == 0o600
    refused(run("another"), "the value of -x KEY has changed")
