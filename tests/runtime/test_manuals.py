"""The examples of docs/runtime.md and docs/c-interface.md run."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kairo_tool import runtime
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from support import assert_close, write_project

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))


@pytest.fixture
def smooth(tmp_path, monkeypatch):
    write_project(tmp_path, examples("runtime.md", "kairo"))
    build(Request(tmp_path, targets=("cpu",)), tmp_path / "build", Listener())
    monkeypatch.chdir(tmp_path)
    return runtime.load("build")["Smooth"]


def test_the_python_examples(smooth):
    names = {}
    exec(examples("runtime.md", "python"), names)
    assert_close(names["y"], smooth(x=names["x"], gain=0.5)["y"])


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_the_c_example(smooth):
    Path("main.c").write_text(examples("c-interface.md", "c"))
    printed = subprocess.check_output(["sh", "-ec", examples("c-interface.md", "sh") + "./a.out"], timeout=60)
    expected = smooth(x=np.tile(np.eye(64)[0], 2), gain=0.5)["y"][64]
    assert float(printed) == pytest.approx(expected, rel=1e-4)
