"""Builds one `.ll` or `.cu` source, and keeps the IR that the passes left."""

import itertools
import subprocess
import sys

import pytest

from engine.toy import Folder
from kairo_tool import runtime

# It is the last pass of its phase.
WITNESS = """
from pathlib import Path
from kairo_tool.api import Pass, hookimpl

def keep(text):
    Path(__file__).with_name("final.ll").write_text(text)
    return text

@hookimpl
def kairo_passes():
    return [Pass("witness", PHASE, keep)]
"""


class Project(Folder):
    def configure(self, source, options="", main="k.ll"):
        # What an early pass does, LLVM's own pipeline may do too.
        phase = "nvptx-early" if "; EARLY" in source else "nvptx-late"
        self.write(main, source)
        self.write("witness.py", f"{WITNESS}PHASE = {phase!r}  # only of {self.root}, so never cached")
        self.write(
            "toolchain.toml",
            f'[project]\nname = "t"\nsources = ["{main}"]\nplugins = ["witness.py"]\n'
            f'[[stage]]\nname = "nvptx"\nextra_passes = ["witness"]\n{options}\n',
        )
        return self

    def build(self):
        self.remarks = self.ok("build", "--explain").err
        self.ptx = next((self.root / "build/ptx").glob("*/k.ptx")).read_text()
        return self

    def load(self):
        return runtime.load(self.root / "build", device="sim", sanitize=True)["k"]

    def passes_filecheck(self):
        command = [
            sys.executable,
            "-m",
            "filecheck",
            self.root / "k.ll",
            "--input-file",
            self.root / "final.ll",
        ]
        return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """Each call makes a new one, and enters its folder."""
    numbers = itertools.count()

    def make(source, options="", main="k.ll"):
        made = Project(tmp_path / str(next(numbers)), capsys).configure(source, options, main)
        monkeypatch.chdir(made.root)
        return made

    return make


@pytest.fixture
def cuda_project(project):
    return lambda source, options="": project(source, options, "k.cu")
