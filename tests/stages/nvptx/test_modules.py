"""Modules: how their files are linked, what their options do, and what the commands say of them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from engine.toy import Folder
from kairo_tool import runtime
from kairo_tool.tools import llvm

KERNEL = 'extern "C" __global__ void k(float* y) {{ {} }}\n'
CALLER = 'extern "C" __device__ float helper(float);\n' + KERNEL.format("y[0] = helper(2);")
HELPER_CU = 'extern "C" __device__ float helper(float x) { return x + 1; }\n'
HELPER_LL = "define float @helper(float %x) {\n  %y = fadd float %x, 1.0\n  ret float %y\n}\n"
LINKED = '[module.m]\nsources = ["*.cu"]\n'
SCENES = """scene S {
  in x: stream<f32>
  in a: tensor<f32>[64, 64]
  out y = tanh(x)
  out z = abs(fft(x))
  out p = a @ a
}
"""


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    def make(files, tables="", sources=None):
        folder = Folder(tmp_path, capsys)
        folder.write("toolchain.toml", f'[project]\nname = "t"\nsources = {sources or list(files)}\n{tables}')
        for name, text in files.items():
            folder.write(name, text)
        return folder

    monkeypatch.chdir(tmp_path)
    return make


def first(name, given=0):
    runtime.load("build", device="sim", sanitize=True)[name]["k"](y := np.float32([given]))
    return y[0]


def ptx(name, arch="sm_80"):
    return Path(f"build/ptx/{arch}/{name}.ptx").read_text()


@pytest.mark.parametrize(("name", "text"), [("lib/k.cu", HELPER_CU), ("k.ll", HELPER_LL)])
def test_files_link_into_one_module_and_are_not_also_built_alone(project, name, text):
    project({"k.cu": CALLER, name: text}, f'[module.m]\nsources = ["k.cu", "{name}"]').ok("build")
    assert first("m") == 3 and [path.name for path in Path("build/ptx/sm_80").iterdir()] == ["m.ptx"]


def test_bitcode_links_too(project):
    made = project({"k.cu": CALLER, "h.ll": HELPER_LL}, '[module.m]\nsources = ["k.cu", "h.bc"]', ["k.cu"])
    subprocess.run([llvm.provide("pinned", print) / "opt", "h.ll", "-o", "h.bc"], check=True)
    made.ok("build")
    assert first("m") == 3
    made.write("h.bc", b"not bitcode")
    assert "h.bc is not bitcode" in made.refused("build")


def test_static_names_and_template_instances_may_be_in_both_files(project):
    shared = (
        "static __device__ int own = {}; template <int N> __device__ int times(int x) {{ return N * x; }}\n"
    )
    a = shared.format(1) + "__device__ int other();\n" + KERNEL.format("y[0] = times<2>(own) + other();")
    b = shared.format(10) + "__device__ int other() { return times<2>(own); }"
    project({"a.cu": a, "b.cu": b}, LINKED).ok("build")
    assert first("m") == 22


@pytest.mark.parametrize(
    ("others", "phrases"),
    [
        ({"b.cu": HELPER_CU.replace("helper", "helpers")}, ["a.cu:1:", "did you mean 'helpers'?"]),
        ({"b.cu": HELPER_CU, "c.cu": "\n" + HELPER_CU}, ["b.cu:1:", "c.cu:2:", "defined more than once"]),
    ],
)
def test_a_symbol_needs_exactly_one_definition(project, others, phrases):
    message = project({"a.cu": CALLER, **others}, LINKED).refused("build")
    assert all(phrase in message for phrase in phrases), message


def test_the_table_that_two_files_of_one_stem_are_shown_builds(project):
    files = {"a/k.cu": CALLER, "b/k.cu": HELPER_CU}
    message = project(files).refused("build")
    project(files, message[message.index("[module.k]") :].partition('"]')[0] + '"]').ok("build")
    assert first("k") == 3


def test_a_module_takes_no_scene(project):
    made = project({"s.kairo": SCENES}, '[module.m]\nsources = ["s.kairo"]')
    assert "toolchain.toml:5:" in (message := made.refused("build")) and "s.kairo cannot be linked" in message


def test_macros_are_merged_and_the_command_line_wins(project):
    tables = "[options.nvptx]\ndefines = {A = 1, B = 20, C = true}\n" + LINKED + 'defines = {B = "10 * 3"}'
    made = project({"k.cu": KERNEL.format("y[0] = A + B + 100 * C;")}, tables)
    made.ok("build")
    assert first("m") == 131
    made.ok("build", "-D", "A=2")
    assert first("m") == 132
    assert "AA" in made.refused("build", "-D", "AA=2")


def test_fast_math_approximates_in_cuda_and_never_in_a_scene(project):
    files = {
        "k.cu": KERNEL.format("y[0] = sinf(y[0]) / y[0];"),
        "s.kairo": "scene S { in x: stream<f32>; out y = 1 / x }",
    }
    project(files).ok("build", "--target", "ptx")
    scene = ptx("S")
    assert "div.rn.f32" in ptx("k") and "sin.approx" not in ptx("k")
    project(files, "[options.nvptx]\nfast_math = true").ok("build", "--target", "ptx")
    assert "div.approx.ftz" in ptx("k") and "sin.approx" in ptx("k") and ptx("S") == scene
    assert first("k", 2) == pytest.approx(np.sin(2) / 2, 1e-6)


@pytest.mark.filterwarnings("ignore:.*spills")
def test_lines_registers_and_cubins_serve_scenes_and_modules(project):
    options = "[options.nvptx]\nline_info = true\nmax_registers = 32\ncubin = true"
    project({"src/s.kairo": SCENES, "src/k.cu": "\n\n" + KERNEL.format("y[0] = 4;")}, options).ok("build")
    scenes = json.loads(Path("build/manifest.json").read_text())["scenes"]
    for name, source, lines in (("S", "src/s.kairo", {4, 5, 6}), ("k", "src/k.cu", {3})):
        (number,) = re.findall(rf'\.file\s+(\d+) "(?:\./)?{source}"', ptx(name))
        assert lines <= set(map(int, re.findall(rf"\.loc\s+{number} (\d+)", ptx(name))))
        assert str(Path.cwd()) not in ptx(name)
        assert Path(f"build/cubin/sm_80/{name}.cubin").read_bytes().startswith(b"\x7fELF")
        usage = scenes[name]["targets"]["ptx"]["modules"]["sm_80"]["kernels"]
        assert max(kernel["registers"] for kernel in usage.values()) <= 32
    x = np.linspace(-1, 1, 64, dtype=np.float32)
    outputs = runtime.load("build", device="sim")["S"](x=x, a=np.eye(64))
    np.testing.assert_allclose(outputs["y"], np.tanh(x), 1e-5)
    assert first("k") == 4


@pytest.mark.parametrize("arch", ["sm_50", "sm_70", "sm_90a", "sm_100f", "sm_121a"])
def test_an_architecture_sets_its_macro(project, arch):
    project({"k.cu": KERNEL.format("y[0] = __CUDA_ARCH__;")}, f'[options.nvptx]\narch = "{arch}"').ok("build")
    assert f".target {arch}" in ptx("k", arch) and first("k") == 10 * int(arch[3:].rstrip("af"))


def test_an_unknown_architecture_is_refused_at_its_line(project):
    message = project({"k.cu": ""}, LINKED + 'arch = "sm90a"').refused("build")
    assert "toolchain.toml:6:" in message and "did you mean 'sm_90a'?" in message


def test_a_module_without_a_kernel_gets_a_warning(project):
    assert "warning: the module 'k' has no kernel" in project({"k.ll": HELPER_LL}).ok("build").err


def test_keep_ir_leaves_the_ir_of_a_module(project):
    project({"k.cu": KERNEL.format("y[0] = 2 + 2;")}).ok("build", "--keep-ir")
    source, optimised = (
        Path(f"build/ir/k/nvptx.sm_80.{step}.ll").read_text() for step in ("source", "optimised")
    )
    assert "alloca" in source and "alloca" not in optimised


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_broken_module_fails_a_command(project, command):
    made = project(
        {"k.cu": KERNEL.format("y[0] = nope;"), "s.kairo": "scene S { in x: stream<f32>; out y = -x }"}
    )
    assert "k.cu:1:" in made.refused(command)


def test_test_says_that_a_module_has_no_reference(project):
    files = {"k.cu": KERNEL.format("y[0] = 1;"), "s.kairo": "scene S { in x: stream<f32>; out y = -x }"}
    made = project(files)
    done = made.ok("test", "--device", "cpu", "--junit", "report.xml")
    assert "no reference" in done.out + done.err and "<skipped" in Path("report.xml").read_text()
    assert "there is no scene to test" in made.refused("test", "k")


def test_doctor_misses_what_cuda_sources_need(project, tmp_path, monkeypatch):
    made = project({"k.cu": KERNEL.format("")})
    made.ok("build")
    assert re.search("ok +clang", made.ok("doctor").out)
    monkeypatch.setenv("KAIRO_TOOLS_DIR", str(tmp_path / "empty"))
    done = made.kairo("doctor")
    assert done.status == 1 and re.search("PROBLEM +clang.*kairo doctor --install", done.out, re.DOTALL)


NAMES = """
namespace ns {
template <class T, unsigned N> __global__ void fill(T* y) { y[0] = N; }
template __global__ void fill<float, 1>(float*);
template __global__ void fill<float, 2>(float*);
__device__ short table[3] = {1, 2, 3};
}
__global__ void twice(float* y) { y[0] = 3; }
__global__ void twice(int* y) { y[0] = 4; }
"""


def test_kernels_and_variables_go_by_their_names_in_cpp(project):
    project({"k.cu": NAMES}).ok("build")
    module = runtime.load("build", device="sim")["k"]
    for name, value in {"ns::fill<float, 1u>": 1, "fill<float,2>": 2, "twice(float *)": 3}.items():
        module[name](y := np.zeros(1, np.float32))
        assert y[0] == value
    module.write("table", np.int16([7]))
    assert module.read("ns::table", np.int16).tolist() == [7, 2, 3]
    for call, phrase in (
        (lambda: module["fill"], "ns::fill<float, 1u>; ns::fill<float, 2u>"),
        (lambda: module["twice"], "twice(int*)"),
        (lambda: module.read("tabel", np.int16), "ns::table"),
        (lambda: module.read("table", np.int32), "6 bytes"),
        (lambda: module.write("table", np.arange(3)), "3 of int64 are 24"),
        (lambda: module.write("table", [1, 2]), "not list"),
    ):
        with pytest.raises(runtime.KairoError, match=re.escape(phrase)):
            call()


def test_commands_on_scenes_pass_over_a_module(project):
    made = project(
        {"k.cu": KERNEL.format(""), "s.kairo": "scene S { in x: tensor<f32>[2, 2]; out y = -x }"}, LINKED
    )
    made.ok("build", "--target", "cpu")
    assert "func.func" in made.ok("opt", "s.kairo", "--until", "frontend").out
    assert "S" in made.ok("spa").out
    assert "define" in made.ok("opt", "k.cu", "--until", "image").out
    assert "k.cu" in made.refused("opt", "k.cu", "--until", "lower")


@pytest.mark.parametrize("command", [("opt", "--until", "emit"), ("spa",), ("check",)])
def test_a_project_of_one_module_has_a_plain_answer(project, command):
    done = project({"k.cu": KERNEL.format("")}, LINKED).kairo(*command, *["k.cu"] * (command[0] == "opt"))
    assert done.status == (command != ("check",)) and "fault in Kairo" not in done.err, done.err


@pytest.mark.parametrize(("pragma", "loads"), [("", 5), ("#pragma unroll 1", 1)])
def test_a_strided_sum_is_unrolled_unless_the_source_forbids_it(project, pragma, loads):
    head = "for (int i = threadIdx.x; i < n; i += int(blockDim.x))"
    loop = f"float s = 0;\n{pragma}\n{head} s += x[i]; y[threadIdx.x] = s;"
    project({"k.cu": f"__global__ void k(float* y, float* x, int n) {{ {loop} }}"}).ok("build")
    assert ptx("k").count("ld.global") == loads
    kernel, x = runtime.load("build", device="sim", sanitize=True)["k"]["k"], np.arange(40, dtype=np.float32)
    for n in (0, 2, 11, 12, 40):
        kernel(y := np.ones(3, np.float32), x, np.int32(n), block=3)
        assert y.tolist() == [x[thread:n:3].sum() for thread in range(3)]
