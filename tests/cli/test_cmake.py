"""`kairo_add_library`, under the real CMake."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import write_project

EXAMPLE = Path(__file__).parents[2] / "examples/shipping"
LISTS = """cmake_minimum_required(VERSION 3.21)
project(app C)
find_package(Kairo REQUIRED)
kairo_add_library(dsp PROJECT "my dsp" {})
add_executable(app main.c)
target_link_libraries(app PRIVATE dsp)
"""
MAIN = """#include <stdio.h>
#include "{0}.h"
int main(void) {{
  float y;
  kairo_{0} *handle;
  kairo_{0}_args args = {{.size = sizeof args, .out_y = {{&y}}}};
  return kairo_{0}_create(1, &handle) || kairo_{0}_flush(handle, &args) || printf("%g", y) < 0;
}}
"""


def needs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {missing[0]}")


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configure(source, out, *arguments):
    needs("cmake", "cc")
    folder = output(sys.executable, "-m", "kairo_tool", "cmake-dir").strip()
    output("cmake", "-S", source, "-B", out, f"-DKairo_DIR={folder}", *arguments)


@pytest.mark.parametrize(
    ("generator", "program", "kind"), [("Unix Makefiles", "make", "STATIC"), ("Ninja", "ninja", "")]
)
def test_one_build_takes_up_each_change_and_the_next_does_nothing(tmp_path, generator, program, kind):
    needs(program)
    source, out = tmp_path / "source", tmp_path / "the build"
    project = source / "my dsp"
    scene = 'import "k.kairo"\nscene A { param g: f32 = 1; out y = g * K * load("table.npy")[0] }'
    write_project(project, scene, files={"k.kairo": "const K = 2", "table.npy": np.float32([3, 4])})
    (source / "CMakeLists.txt").write_text(LISTS.format(kind))
    (source / "main.c").write_text(MAIN.format("A"))
    configure(source, out, "-G", generator)

    def result():
        output("cmake", "--build", out)
        linked = (out / "app").stat().st_mtime_ns
        assert "Kairo" not in output("cmake", "--build", out) and (out / "app").stat().st_mtime_ns == linked
        return output(out / "app")

    files = sorted(source.rglob("*"))
    assert result() == "6"
    np.save(project / "table.npy", np.float32([5, 4]))
    assert result() == "10"
    # The struct grows, so the program must be compiled again.
    (project / "main.kairo").write_text(
        scene.replace("param g", "param h: f32 = 1; param g").replace("g *", "7 * h * g *")
    )
    assert result() == "70"
    (project / "main.kairo").write_text("scene B { param g: f32 = 9; out y = g }")
    (source / "main.c").write_text(MAIN.format("B"))
    assert result() == "9"
    assert sorted(source.rglob("*")) == files


def test_the_example_links_two_static_scenes(tmp_path):
    configure(EXAMPLE, tmp_path)
    output("cmake", "--build", tmp_path)
    assert output(tmp_path / "player") == "settled at 1.999\n"


def test_the_example_cross_compiles(tmp_path):
    needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    configure(EXAMPLE, tmp_path, "--toolchain", EXAMPLE / "aarch64.cmake")
    output("cmake", "--build", tmp_path)
    assert output("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", tmp_path / "player") == "settled at 1.999\n"
