import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from kairo_tool import runtime
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from support import write_project


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The bundle of scenes.kairo."""
    root = tmp_path_factory.mktemp("runtime")
    write_project(root, Path(__file__).with_name("scenes.kairo").read_text())
    build(Request(root), root / "build", Listener())
    return root / "build"


@pytest.fixture(scope="session")
def cpu(folder):
    return runtime.load(folder, device="cpu")


@pytest.fixture(scope="session")
def sim(folder):
    return runtime.load(folder, device="sim", sanitize=True)


@pytest.fixture
def bundle(request, device):
    return request.getfixturevalue(device)


@pytest.fixture
def run_python(folder):
    """Run a script in a new process, where `cpu` is the bundle, and give what it prints."""

    def run(script):
        prelude = (
            "import os, sys, numpy as np\n"
            "from kairo_tool import runtime\n"
            "cpu = runtime.load(sys.argv[1], device='cpu')\n"
        )
        command = [sys.executable, "-c", prelude + textwrap.dedent(script), folder]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
