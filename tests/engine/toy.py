"""A project that builds with the toy plugin and a stand-in LLVM, and no installed plugin."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from kairo_tool.cli.main import execute
from kairo_tool.engine import plugins
from kairo_tool.tools.llvm import PROGRAMS

PLUGIN = Path(__file__).with_name("toy_plugin.py")
CONFIG = '[project]\nname = "toy"\nsources = ["src/*.toy"]\nplugins = ["toy.py"]\n'
WITHOUT_INSTALLED_PLUGINS = "import importlib.metadata as m; m.entry_points = lambda group: []\n"
MAIN = "from kairo_tool.cli.main import main; main()"


def tool_script(body='cp "$1" "$2"', version="22.1.0"):
    return f'#!/bin/sh\nif [ "$1" = --version ]; then echo "LLVM version {version}"; exit; fi\n{body}\n'


def fake_llvm(folder, **script):
    folder.mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        (folder / name).write_text(tool_script(**script))
        (folder / name).chmod(0o755)
    return folder


def stages(*names):
    return "".join(f'[[stage]]\nname = "{name}"\n' for name in names)


@dataclass
class Done:
    status: int
    out: str
    err: str


class Folder:
    """Runs `kairo` in this process, in the current folder."""

    def __init__(self, root, capsys):
        self.root = root
        self._capsys = capsys

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def kairo(self, *arguments):
        self._capsys.readouterr()
        status = execute([str(argument) for argument in arguments])
        return Done(status, *self._capsys.readouterr())

    def ok(self, *arguments):
        done = self.kairo(*arguments)
        assert done.status == 0, done.err
        return done

    def refused(self, *arguments):
        done = self.kairo(*arguments)
        assert done.status == 1, done.err
        assert "Traceback" not in done.err and "fault in Kairo" not in done.err, done.err
        return done.err


class Toy(Folder):
    def messages(self, *arguments):
        done = self.kairo("build", "--message-format", "json", *arguments)
        return [json.loads(line) for line in done.out.splitlines()]

    def ran(self, *arguments):
        """Build, and give the stages that were not taken from the cache, as "stage unit"."""
        messages = self.messages(*arguments)
        assert messages[-1]["success"], messages
        return {f"{m['stage']} {m['unit']}" for m in messages if m["reason"] == "stage" and not m["cached"]}

    def files(self, folder="build"):
        paths = sorted(path for path in (self.root / folder).rglob("*") if path.is_file())
        return {str(path.relative_to(self.root / folder)): path.read_text() for path in paths}

    def spawn(self, *arguments, prelude=""):
        command = [sys.executable, "-c", WITHOUT_INSTALLED_PLUGINS + prelude + MAIN, *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def toy(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KAIRO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KAIRO_TOOLS_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("KAIRO_LLVM", str(fake_llvm(tmp_path / "llvm")))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("KAIRO_DEBUG", raising=False)
    monkeypatch.setattr(plugins.metadata, "entry_points", lambda group: [])
    plugins._load_installed.cache_clear()
    project = Toy(tmp_path / "project", capsys)
    project.write("toolchain.toml", CONFIG)
    project.write("toy.py", PLUGIN.read_text())
    project.write("src/main.toy", "A = one @lib.txt\nB = two\n")
    project.write("lib.txt", "shared")
    monkeypatch.chdir(project.root)
    yield project
    plugins._load_installed.cache_clear()
