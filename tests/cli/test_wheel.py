"""`kairo export wheel`, with pip, Python and mypy as its consumers."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from engine.toy import Folder
from support import write_project

EXAMPLE = Path(__file__).parents[2] / "examples/shipping"
SOURCE = "scene S {{ in x: stream<f32>; param lambda: f32 = 1; out y = {} * lambda * x }}"


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)


@pytest.fixture
def python(tmp_path):
    """Installs wheels, and runs a program where there is nothing else but NumPy."""

    def run(wheels, program):
        site = tmp_path / "site"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", site]
        subprocess.run([*pip, *wheels], check=True)
        for each in Path(np.__file__).parents[1].glob("numpy*"):
            (site / each.name).symlink_to(each)
        return subprocess.check_output([sys.executable, "-S", "-c", program], cwd=site, text=True)

    return run


def test_the_example_gives_the_same_wheel_for_each_machine(folder, python):
    shutil.copytree(EXAMPLE, folder.root, dirs_exist_ok=True)
    folder.ok("export", "wheel", "-o", "dist")
    folder.ok("export", "wheel", "--profile", "arm", "-o", "both")
    (wheel,), (arm, own) = Path("dist").iterdir(), sorted(Path("both").iterdir())
    assert (
        wheel.name == "pedals-1.0.0-py3-none-manylinux_2_27_x86_64.whl"
        and wheel.read_bytes() == own.read_bytes()
    )
    assert [name for name in zipfile.ZipFile(arm).namelist() if name.endswith((".so", ".h", ".ptx"))] == [
        "pedals/_kairo/runtime/native.aarch64.so",
        *(f"pedals/bundle/cpu/aarch64/libkairo_{name}.so" for name in ("Echo", "Overdrive")),
        *(f"pedals/bundle/ptx/sm_80/{name}.ptx" for name in ("Echo", "Overdrive")),
    ]
    assert python([wheel.absolute()], (EXAMPLE / "use_wheel.py").read_text()) == "settled at 1.999\n"


def export(folder, name, gain=2, config=""):
    write_project(folder.root, SOURCE.format(gain))
    folder.write("toolchain.toml", f'[project]\nname = "{name}"\nsources = ["main.kairo"]\n{config}')
    return folder.kairo("export", "wheel", "--target", "cpu", "-o", "dist")


def test_two_wheels_share_nothing_but_numpy(folder, python):
    export(folder, "First-DSP", config='gradients = ["S"]')
    export(folder, "second", gain=3)
    program = """
import pickle, sys, first_dsp, second
a, b = first_dsp.load()["S"], pickle.loads(pickle.dumps(second.load()["S"]))
print(a(x=[1])["y"], b(x=[1])["y"], a.vjp({"y": [5]}, x=[1])["x"], end=" ")
print(type(a) is type(b), "kairo_tool" in sys.modules)
"""
    assert python(list((folder.root / "dist").iterdir()), program) == "[2.] [3.] [10.] False False\n"


def test_mypy_knows_the_scenes(folder):
    mypy = pytest.importorskip("mypy.api")
    export(folder, "typed")
    zipfile.ZipFile(*Path("dist").iterdir()).extractall("site")
    lines = (
        "import typed",
        's = typed.load()["S"]',
        'reveal_type(s.open().process(x=[1.0])["y"].dtype)',
        's(z=1)["w"]',
    )
    folder.write("site/use.py", "\n".join(lines))
    said, _, _ = mypy.run(["site/use.py", "--follow-imports=silent", "--cache-dir=/dev/null"])
    about_ours = [
        line for line in said.splitlines() if line.startswith(("site/use.py", "site/typed/__init__"))
    ]
    assert len(about_ours) == 4 and all(
        x in "".join(about_ours) for x in ("32Bit", 'argument "z"', 'no key "w"')
    )


@pytest.mark.parametrize(
    ("name", "config", "words"),
    [
        ("my dsp", "", "cannot be named 'my dsp'"),
        ("2d", "", "cannot import '2d'"),
        ("wave", "", "there is a module 'wave' already"),
        ("fine", 'version = "one"', "cannot have the version 'one'"),
        ("fine", '[options.cpu]\narch = "arm64"', "did you mean 'aarch64'"),
    ],
)
def test_what_cannot_be_a_wheel_says_why_and_writes_nothing(folder, name, config, words):
    assert words in export(folder, name, config=config).err and not Path("dist").exists()
