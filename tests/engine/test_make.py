"""Depfiles under the real Make and Ninja, and Make's jobserver."""

import os
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from engine.toy import MAIN, WITHOUT_INSTALLED_PLUGINS, fake_llvm

NINJA = "rule kairo\n  command = ./kairo build --depfile build/k.d\n  depfile = build/k.d\n"


@pytest.fixture
def scripted(toy):
    program = shlex.join([sys.executable, "-c", WITHOUT_INSTALLED_PLUGINS + MAIN])
    toy.write("kairo", f'#!/bin/sh\necho >> ../runs\nexec {program} "$@"').chmod(0o755)
    toy.write(
        "Makefile", "build/manifest.json:\n\t+./kairo build -j8 --depfile build/k.d\n-include build/k.d\n"
    )
    toy.write("build.ninja", NINJA + "build build/manifest.json: kairo\n")
    return toy


def reruns(project, program, *flags):
    """Whether it starts Kairo."""
    log = project.root.parent / "runs"
    log.write_text("")
    done = subprocess.run([program, *flags], capture_output=True, text=True)
    assert done.returncode == 0 and "jobserver" not in done.stderr, done.stdout + done.stderr
    time.sleep(0.02)  # files' times are coarse
    return bool(log.read_text())


@pytest.mark.parametrize("program", ["make", "ninja"])
def test_it_reruns_exactly_when_needed(scripted, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    odd = ["a b#1$/é:%(x)[1].txt", "~tilde.txt"]
    scripted.write(
        "src/main.toy", "".join(f"S{k} = @{name.replace(' ', '_')}\n" for k, name in enumerate(odd))
    )
    names = ["src/a b#$.toy", *(name.replace(" ", "_") for name in odd)]
    for name in names:
        scripted.write(name, "")
    assert reruns(scripted, program) and not reruns(scripted, program)
    for name in (*names, "src/new.toy", "toy.py", "toolchain.toml"):
        (scripted.root / name).touch()
        assert reruns(scripted, program) and not reruns(scripted, program), name
    (scripted.root / names[0]).unlink()
    assert reruns(scripted, program) and not reruns(scripted, program)


def test_a_name_cannot_add_to_the_makefile(scripted):
    scripted.write("src/a;touch pwned;.toy", "")
    assert "always seem stale" in scripted.ok("build", "--depfile", "build/k.d").err
    assert reruns(scripted, "make") and not (scripted.root / "pwned").exists()
    assert "cannot both read" in scripted.refused("build", "--depfile", "k.d", "--out", "a;b")


@pytest.mark.parametrize("allowed", [2, 3])
def test_no_more_tools_run_than_make_allows(scripted, tmp_path, allowed):
    running = tmp_path / "running"
    running.mkdir()
    count = f"cd {running}; mkdir $$; sleep 0.3; ls | wc -l >> ../counts; rmdir $$"
    body = f'({count}); cp "$1" "$2"'
    fake_llvm(tmp_path / "llvm", body=body)
    scripted.write("src/main.toy", "".join(f"S{k} = {k}\n" for k in range(8)))
    reruns(scripted, "make", f"-j{allowed}")
    assert 1 < max(map(int, (tmp_path / "counts").read_text().split())) <= allowed


def test_a_named_pipe_gets_its_tokens_back_and_closed_ones_are_ignored(toy, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "tokens")
    pipe = os.open(tmp_path / "tokens", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"ab")
    monkeypatch.setenv("MAKEFLAGS", f"-j3 --jobserver-auth=fifo:{tmp_path}/tokens")
    toy.ok("build", "-j4")
    assert sorted(os.read(pipe, 9)) == sorted(b"ab")
    monkeypatch.setenv("MAKEFLAGS", "-j3 --jobserver-auth=901,902")
    toy.ok("build", "--out", "other")
