"""scripts/check_layers.py, on a small tree of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / "scripts/check_layers.py"
TREE = {
    "docs/internals/architecture.md": (
        "# A\n### C++\n| `low`, `middle` | not `high` |\n| `high` | |\n"
        "### Python\n| `first.py`, `second`, `__init__.py` | |\n"
    ),
    "low/a.h": "#include <vector>\n",
    "middle/b.proto": 'import "low/a.proto";\n',
    "high/c.cc": '#include "low/a.h"\n#include "middle/b.pb.h"\n',
    "python/gradwire/first.py": "import os\n",
    "python/gradwire/second/__init__.py": "from gradwire import first\n",
    "python/gradwire/__init__.py": "from .second import x\n",
}


def check(root, changes):
    for name, text in (TREE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True)


def test_a_tree_in_order_passes(tmp_path):
    done = check(tmp_path, {})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("low/a.h", '#include "middle/b.pb.h"\n', "higher layer"),
        ("middle/b.proto", 'import "high/c.proto";\n', "higher layer"),
        ("low/new/d.cc", "", "in no layer"),
        ("python/gradwire/first.py", "def f():\n    from . import second\n", "higher layer"),
        ("python/gradwire/second/x.py", "import gradwire\n", "higher layer"),
    ],
)
def test_a_file_out_of_order_is_named(tmp_path, file, text, words):
    done = check(tmp_path, {file: text})
    assert done.returncode == 1
    assert done.stderr.startswith(file)
    assert words in done.stderr
