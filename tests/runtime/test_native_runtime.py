"""The C runtime: its committed objects, its pools, and its code under the sanitizers."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest

from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.tools import llvm
from runtime.test_c_interface import EXPECTED
from support import write_project

HERE = Path(__file__).parent
SCRIPT = runpy.run_path(str(HERE.parents[1] / "scripts/compile_native_runtime.py"))
SCENES = ("Gain", "Filter", "Square")
SAME_BITS = "0 differences, with the host's pool\n"


def test_the_committed_objects_are_those_of_the_sources():
    stale = [path.name for path, content in SCRIPT["compiled"]().items() if path.read_bytes() != content]
    assert not stale, "run scripts/compile_native_runtime.py"


def test_libraries_share_pools(folder, tmp_path):
    libraries = [folder / f"cpu/libkairo_{name}.so" for name in SCENES]
    command = ["cc", f"-I{folder}/include", HERE / "threads.c", *libraries, f"-Wl,-rpath,{folder}/cpu", "-lm"]
    subprocess.run([*command, "-pthread", "-o", tmp_path / "program"], check=True)
    assert subprocess.check_output([tmp_path / "program"], text=True, timeout=60) == SAME_BITS


def test_python_has_one_pool_for_all_scenes(run_python):
    script = """
        x, options, before = np.ones(1 << 22, np.float32), {"threads": 3}, len(os.listdir("/proc/self/task"))
        for name in ("Gain", "Filter", "Restless"):
            cpu[name](x=x, options=options)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(script) == "2\n"


@pytest.fixture(scope="module")
def scene_objects(tmp_path_factory):
    """What the stage `cpu` links with the runtime."""
    root = tmp_path_factory.mktemp("objects")
    write_project(root, (HERE / "scenes.kairo").read_text())
    build(Request(root, scenes=SCENES, targets=("cpu",), keeps_ir=True), root / "build", Listener())
    assert "call i32 @runtime_run_team" in (root / "build/ir/Square/cpu.cpu.ll").read_text()
    for name in SCENES:
        code = (
            (root / f"build/ir/{name}/cpu.cpu.ll").read_text().replace("kairo.identity", f"{name}.identity")
        )
        code = re.sub(r"\.incbin \\22[^\\]*\\22", ".zero 65536", code)
        command = [llvm.provide("pinned", print) / "llc", "-relocation-model=pic", "-filetype=obj"]
        subprocess.run([*command, "-o", root / f"{name}.o"], input=code, text=True, check=True)
    return [root / f"{name}.o" for name in SCENES]


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_sanitizers_find_nothing(folder, scene_objects, tmp_path, sanitizers):
    compiler = ["cc", "-g", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    subprocess.run(
        [*compiler, *SCRIPT["FLAGS"], "-c", *SCRIPT["runtime_sources"]()], cwd=tmp_path, check=True
    )
    objects = [*scene_objects, *tmp_path.glob("*.o")]
    for source, expected in (("caller.c", EXPECTED), ("threads.c", SAME_BITS)):
        command = [*compiler, f"-I{folder}/include", HERE / source, *objects, "-lm", "-pthread"]
        subprocess.run([*command, "-o", tmp_path / "program"], check=True)
        # ThreadSanitizer does not start at some of the addresses that Linux picks at random.
        done = subprocess.run(
            ["setarch", "-R", tmp_path / "program"], capture_output=True, text=True, timeout=300
        )
        assert (done.stderr, done.returncode, done.stdout) == ("", 0, expected)
