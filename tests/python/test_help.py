"""--help, and what is made from it: docs/reference/flags.md and the completion for Bash."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def reference(program):
    script = ROOT / "scripts/flag_reference.py"
    return subprocess.check_output([sys.executable, script, program.parent], text=True, timeout=120)


@pytest.fixture
def complete(program, tmp_path):
    """What Bash is offered for the last word of a line."""
    (tmp_path / "mnist.pbtxt").touch()

    def offered(line):
        name, *words = line.split(" ")
        script = """source <("$1" completion); shift
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _gradwire; echo "${COMPREPLY[@]}" """
        command = ["bash", "-c", script, "bash", program, program.with_name(name), *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60).split()

    return offered


def test_the_flag_reference_is_current(reference):
    stored = (ROOT / "docs/reference/flags.md").read_text()
    assert stored == reference, "run scripts/flag_reference.py > docs/reference/flags.md"


def test_every_command_has_an_example(reference):
    for section in reference.split("\n## ")[2:]:
        name, _usage, rest = section.split("\n\n", 2)
        assert re.search(rf"^(Example: )?{name}\b", rest, re.MULTILINE), name


def test_every_job_flag_has_a_topic(gradwire):
    text = gradwire("train", "--help").stdout
    assert "\nLearning rate:\n  --lr " in text
    assert "Other job flags" not in text, "list it in common/config/job_flag_topics.cc"


@pytest.mark.parametrize("command", [["train"], ["stat"], ["data", "import"], []])
def test_help_command_is_the_commands_help(gradwire, command):
    done = gradwire("help", *command)
    assert done.stdout.startswith(" ".join(["Usage: gradwire", *command]))
    assert (done.returncode, done.stdout) == (0, gradwire(*command, "--help").stdout)


def test_a_misspelt_command_gets_a_guess(gradwire):
    done = gradwire("help", "trian")
    assert done.returncode == 2
    assert done.stderr == "gradwire: 'trian' is not a command; did you mean train?\n"


@pytest.mark.parametrize("name", ["gradwire", "gradwire-ps", "gradwire-worker"])
def test_every_program_has_the_projects_version(program, name):
    [version] = re.findall(r"gradwire VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    said = subprocess.check_output([program.with_name(name), "--version"], text=True, timeout=60)
    assert said == f"gradwire {version}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gradwire t", "train tune"),
        ("gradwire help data i", "inspect import"),
        ("gradwire data import --ro", "--round_pixels"),
        ("gradwire train --workers 2 --lr_st", "--lr_steps --lr_staircase"),
        ("gradwire train --mode a", "async"),
        ("gradwire train --mode = ss", "ssp"),
        ("gradwire train --lr-schedule co", "cosine"),
        ("gradwire train --model mn", "mnist_cnn mnist.pbtxt"),
        ("gradwire train --data f", "fashion-mnist"),
        ("gradwire train --momentum ", ""),
        ("gradwire sweep --mode sync,a", "sync,async"),
        ("gradwire tune --method h", "hyperband"),
        ("gradwire stat --c", "--cpu --color --cluster"),
        ("gradwire run -- python --work", ""),
        ("gradwire nonsense --", ""),
        ("gradwire-worker --ps", "--ps_hosts"),
    ],
)
def test_completion_offers(complete, line, expected):
    assert complete(line) == expected.split()


@pytest.mark.parametrize(
    "flag",
    [
        "compress",
        "deploy_mode",
        "device",
        "factors",
        "feature_scaling",
        "lr_schedule",
        "mode",
        "optimizer",
        "progress",
        "transport",
    ],
)
def test_the_values_offered_are_those_that_train_accepts(gradwire, complete, flag, tmp_path):
    refusal = gradwire("train", f"--{flag}=?", cwd=tmp_path).stderr
    accepted = re.split(r", | or ", refusal.partition("it must be ")[2].strip())
    assert sorted(complete(f"gradwire train --{flag} ")) == sorted(accepted)
