"""The docs say what the product does, and their samples run."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import kairo_tool
from engine.toy import Folder
from kairo_tool import runtime
from kairo_tool.runtime.devices import usable_devices
from support import X, assert_close, assert_is_excerpt, tone, write_project

ROOT = Path(__file__).parent.parent
SCALE = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @scale(ptr %x, float %by, i32 %count) {
  %old = load float, ptr %x
  %new = fmul float %old, %by
  %first = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %either = or i32 %first, %block
  %is_first = icmp eq i32 %either, 0
  br i1 %is_first, label %write, label %end
write:
  store float %new, ptr %x
  ret void
end:
  ret void
}
"""


def samples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.DOTALL)
    assert found
    return found


def run_python(text):
    exec(text, names := {})
    return names


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)


@pytest.mark.parametrize("script", ["write_op_reference", "write_api_reference"])
def test_the_references_are_up_to_date(script):
    names = runpy.run_path(str(ROOT / f"scripts/{script}.py"))
    assert names["PAGE"].read_text() == names["page"]()


def test_the_examples_of_the_ops_are_correct(diagnose):
    assert diagnose((ROOT / "scripts/op_examples.kairo").read_text()) == []


def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "-d", tmp_path], cwd=ROOT, check=True)
    assert "docs/language.html#feedback" in (tmp_path / "search/search_index.json").read_text()


def test_the_readmes_program_is_the_example():
    program = re.search(r"(?s)```kairo\n(.*?)```", (ROOT / "README.md").read_text())[1]
    assert (ROOT / "examples/heat.kairo").read_text().endswith(program)


def test_the_translations_are_correct_programs(diagnose):
    rows = re.findall(r"(?m)^\| `.*` \| `(.*)` \|$", (ROOT / "docs/coming-from.md").read_text())
    outputs = "\n".join(f"out y{k} = {row}" for k, row in enumerate(rows)).replace("\\|", "|")
    assert len(rows) > 30 and diagnose(samples("coming-from", "kairo")[0].replace("out y = x", outputs)) == []


@pytest.mark.parametrize(
    ("page", "kind"),
    [
        ("graph-ir", "json"),
        ("dialects", "mlir"),
        *((page, "kairo") for page in ("language", "arrays", "sparsity", "coming-from")),
    ],
)
def test_sources_are_correct_programs(diagnose, page, kind):
    for sample in samples(page, kind):
        assert diagnose(sample, main=f"sample.{kind}") == []


def test_the_samples_for_shipping_are_from_the_example(folder):
    example = ROOT / "examples/shipping"
    assert_is_excerpt(samples("shipping", "cmake")[0], (example / "CMakeLists.txt").read_text())
    shutil.copytree(example / "src", "src")
    folder.write("toolchain.toml", (example / "toolchain.toml").read_text() + samples("shipping", "toml")[0])
    folder.ok("build", "Echo", "--target", "cpu")
    assert Path("build/cpu/aarch64/libkairo_Echo.so").exists()


def test_the_configurations(folder):
    folder.ok("init")
    folder.write("toolchain.toml", "".join(samples("configuration", "toml")))
    folder.ok("build", "Tremolo")
    assert sorted(path.parent.name for path in Path("build").glob("*/*/*.ptx")) == ["sm_80", "sm_90"]


def test_the_tables_for_nvptx(folder):
    for name in ("a/kernel.cu", "lib/helpers.cu", "lib/fast.ll"):
        folder.write(name, "")
    project = '[project]\nname = "t"\nsources = ["a/*.cu"]\n'
    folder.write("toolchain.toml", "".join([project, *samples("gpu", "toml"), *samples("nvptx", "toml")]))
    folder.ok("build")
    assert (folder.root / "build/ptx/sm_90/solver.ptx").exists()


def test_the_commands(folder):
    folder.ok("init")
    folder.ok("build")
    soundfile.write("voice.wav", tone(220, 4800), 48000)
    pages = ("commands", "editors", "shipping", "make-and-ci", "vulkan-and-rocm", "linalg", "plugins")
    lines = [line for page in pages for sample in samples(page, "sh") for line in sample.splitlines()]
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        assert program == "kairo"
        if "--install" not in arguments and ("vulkan" not in arguments or "vulkan" in usable_devices()):
            folder.ok(*arguments)
    assert soundfile.info("synth.flac").duration == 2 and soundfile.info("wobbly.wav").frames == 4800


@pytest.mark.parametrize(("program", "file"), [("make", "Makefile"), ("ninja", "build.ninja")])
def test_the_build_files(folder, program, file):
    if not (shutil.which(program) and shutil.which("kairo")):
        pytest.skip(f"needs {program} and kairo on PATH")
    write_project(folder.root, samples("runtime", "kairo")[0])
    folder.write(file, samples("make-and-ci", program)[0])
    first, second = (subprocess.check_output([program], text=True) for _ in range(2))
    assert "kairo build" in first and "kairo build" not in second and Path("build/include/Smooth.h").exists()


@pytest.fixture
def smooth(folder):
    write_project(folder.root, samples("runtime", "kairo")[0])
    folder.ok("build", "--target", "cpu")
    return runtime.load("build")["Smooth"]


def test_the_python_runtime(smooth):
    names = run_python("".join(samples("runtime", "python")))
    assert_close(names["y"], smooth(x=names["x"], gain=0.5)["y"])


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_the_c_interface(smooth):
    Path("main.c").write_text(samples("c-interface", "c")[0])
    printed = subprocess.check_output(["sh", "-ec", samples("c-interface", "sh")[0] + "./a.out"], timeout=60)
    expected = smooth(x=np.tile(np.eye(64)[0], 2), gain=0.5)["y"][64]
    assert float(printed) == pytest.approx(expected, rel=1e-4)


def test_the_simulator(folder):
    write_project(folder.root, SCALE, main="kernels.ll")
    folder.ok("build")
    shutil.copy("build/ptx/sm_80/kernels.ptx", ".")
    assert run_python(samples("simulator", "python")[0])["x"][0] == 2


def test_the_scene_that_goes_through_every_stage(folder):
    write_project(folder.root, samples("architecture", "kairo")[0], main="slope.kairo")
    (dialect, loops), (primitives, remarks) = (samples("architecture", kind) for kind in ("mlir", "text"))
    assert_is_excerpt(dialect, folder.ok("opt", "slope.kairo", "--until", "frontend").out)
    assert folder.ok("opt", "slope.kairo", "--until", "lower").out == primitives
    assert_is_excerpt(remarks, folder.ok("build", "--explain", "--keep-ir").err)
    assert_is_excerpt(loops, Path("build/ir/Slope/emit.cpu-llvm.kernels.mlir").read_text())
    manifest = json.dumps(json.loads(Path("build/manifest.json").read_text()))
    assert all(
        step.removesuffix("...") in manifest for step in samples("architecture", "json")[0].splitlines()
    )
    assert_is_excerpt(samples("architecture", "ptx")[0], Path("build/ptx/sm_80/Slope.ptx").read_text())


def test_the_kernels_are_those_of_the_example():
    for sample in samples("plugins", "py"):
        assert_is_excerpt(sample, (ROOT / "examples/plugins/dtw/kairo_dtw.py").read_text())


def test_the_plugin(folder, build):
    plugin, its_test = samples("plugins", "python")
    source = f"scene S {{ {X}\n out y = emphasis(x, 0.5) }}"
    scene = build(source, files={"emphasis.py": plugin}, config='plugins = ["emphasis.py"]')
    assert scene(x=[2, 4, 8])["y"].tolist() == [2, 3, 6]
    run_python(its_test)


def test_the_gradients_samples_run():
    assert run_python(*samples("gradients", "python"))["grads"]["cutoff"] > 0
    a, b = np.float64([[2, 0], [0, 1], [1, 1]]), np.float64([1, 2, 3])
    fitted = kairo_tool.compile(*samples("gradients", "kairo"), "cpu")["Fit"](a=a, b=b)["p"]
    assert_close(fitted, np.linalg.lstsq(a, b)[0])


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_the_gradient_from_c(folder):
    names = run_python(*samples("gradients", "python"))
    write_project(folder.root, names["source"], config='gradients = ["Eq"]')
    folder.ok("build", "--target", "cpu", "--option", "cpu.static=true")
    start = "float x[4800] = {1}, dy[4800] = {1}, by_cutoff; kairo_Eq *handle; kairo_Eq_create(1, &handle);"
    end = 'printf("%g", by_cutoff); return status;'
    body = start + samples("gradients", "c")[0] + end
    folder.write("main.c", f'#include <stdio.h>\n#include "Eq.h"\nint main(void) {{ {body} }}')
    subprocess.run(["cc", "-Ibuild/include", "main.c", "build/cpu/libkairo_Eq.a", "-lm"], check=True)
    expected = names["eq"].vjp({"y": (impulse := np.eye(1, 4800)[0])}, x=impulse)["cutoff"]
    assert float(subprocess.check_output("./a.out")) == pytest.approx(expected, rel=1e-4)


def test_the_picture_is_padded_to_even_sizes():
    picture = np.arange(15.0).reshape(3, 5)
    squares = np.pad(picture, [(0, 1), (0, 1)], "edge").reshape(2, 2, 3, 2).swapaxes(1, 2)
    scene = kairo_tool.compile(samples("arrays", "kairo")[0], "cpu")["Patches"]
    assert_close(scene(picture=picture)["rows"], squares.reshape(-1, 4))
