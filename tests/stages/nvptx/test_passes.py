"""Each file in ir/ has what its pass must change, what it must leave, and the remarks and result to
expect."""

import re
from pathlib import Path

import numpy as np
import pytest

CASES = {path.stem: path.read_text() for path in sorted(Path(__file__).with_name("ir").glob("*.ll"))}


def stated(source, key):
    return re.findall(rf"^; {key}: (.*)", source, re.MULTILINE)


def numbers(source, key):
    return [np.array(line.split(), np.int32) for line in stated(source, key)]


def result_of(built, source):
    module, out = built.load(), np.zeros(2, np.int32)
    pairs = [np.array([1, 2], np.int32).tobytes()] * int(sum(numbers(source, "PAIRS"), np.zeros(1))[0])
    textures = [module.texture(texels, memory="linear") for texels in numbers(source, "TEXTURE")]
    module["kernel"](out, *pairs, *textures, block=2)
    return out.tolist()


@pytest.mark.parametrize("name", CASES)
def test_a_pass_changes_what_it_should_and_says_so(project, name):
    source = CASES[name]
    built = project(source).build()
    assert built.passes_filecheck(), (built.root / "final.ll").read_text()
    for remark in stated(source, "REMARK"):
        assert f"{name}: {remark}" in built.remarks
    assert result_of(built, source) == numbers(source, "RESULT")[0].tolist()


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"ctor-dtor"}))
def test_without_the_pass_the_check_fails_and_the_result_stays(project, name):
    source = CASES[name]
    built = project(source, f'skip_passes = ["{name}"]').build()
    assert not built.passes_filecheck()
    assert f"{name}:" not in built.remarks
    assert result_of(built, source) == numbers(source, "RESULT")[0].tolist()


def test_constructors_are_not_dropped_silently_without_their_pass(project):
    built = project(CASES["ctor-dtor"], 'skip_passes = ["ctor-dtor"]').build()
    assert "warning: its constructors and destructors will not run" in built.remarks
    assert not built.passes_filecheck()


def test_a_module_without_constructors_gets_no_kernels_for_them(project):
    assert "nvptx$device" not in project(CASES["intr-range"]).build().ptx


def test_large_stack_arrays_get_128_only_on_request(project):
    source = CASES["local-alignment"].replace("%row = alloca [8", "%row = alloca [32")
    assert "raised row in kernel from 4 to 128" in project(source, "local_alignment = 128").build().remarks


SURFACE = """
extern "C" __global__ void k(int* out, cudaSurfaceObject_t s) {
  int x = START, a = surf1Dread<int>(s, x, MODE), b = surf1Dread<int>(s, x + 4, MODE);
  BETWEEN;
  int c = surf1Dread<int>(s, x + 8, MODE), d = surf1Dread<int>(s, x + 12, MODE);
  out[threadIdx.x] = a + 10 * b + 100 * c + 1000 * d;
}
"""


@pytest.mark.parametrize(
    ("change", "merges", "expected"),
    [
        ({}, True, [3210, 7654]),
        ({"START": "threadIdx.x * 4"}, False, [3210, 4321]),
        ({"MODE": "cudaBoundaryModeZero"}, False, [3210, 7654]),
        ({"BETWEEN": "surf1Dwrite(9, s, x + 8)"}, False, [3910, 7954]),
        ({"BETWEEN": "__syncthreads()"}, False, [3210, 7654]),
    ],
)
def test_surface_loads_merge_only_where_that_is_sound(cuda_project, change, merges, expected):
    macros = {"START": "threadIdx.x * 16", "MODE": "cudaBoundaryModeTrap", "BETWEEN": ""} | change
    source = "".join(f"#define {name} {text}\n" for name, text in macros.items()) + SURFACE
    built = cuda_project(source, "merge_surface_loads = true").build()
    assert ("suld.b.1d.v4" in built.ptx) == merges
    module, out = built.load(), np.zeros(2, np.int32)
    module["k"](out, module.surface(np.arange(8, dtype=np.int32)), block=2)
    assert out.tolist() == expected


def test_a_fetch_leaves_its_loop(cuda_project):
    built = cuda_project("""
    extern "C" __global__ void k(float* out, cudaTextureObject_t t, int n) {
    #pragma unroll 1
      for (int i = 0; i < n; i++) out[i] = tex1Dfetch<float>(t, 1) * i;
    }""").build()
    assert "and hoisted 1" in built.remarks
    module, out = built.load(), np.zeros(3, np.float32)
    module["k"](out, module.texture(np.float32([1, 5]), memory="linear"), 3)
    assert out.tolist() == [0, 5, 10]


THIRD_PARTY = """
from pathlib import Path
from kairo_tool.api import Pass, hookimpl

@hookimpl
def kairo_passes():
    return [
        Pass("count", "nvptx-early", Path(__file__).with_name("count.py")),
        Pass("tidy", "kernels", "cse"),
        Pass("fold", "cpu", "function(instsimplify)"),
        Pass("spoil", "nvptx-late", lambda text: text + "nonsense"),
    ]
"""


@pytest.fixture
def with_plugin(project):
    def make(**passes):
        made = project("scene S { in x: stream<f32>\n out y = x * 2 }", main="k.kairo")
        made.write("mine.py", THIRD_PARTY)
        made.write("count.py", "def run(module):\n    module.remark(f'{len(module.definitions)} defined')")
        stages = "".join(
            f'[[stage]]\nname = "{name}"\n'
            + (f'extra_passes = ["{passes[name]}"]\n' if name in passes else "")
            for name in ("frontend", "lower", "emit", "nvptx", "cpu")
        )
        made.write(
            "toolchain.toml", f'[project]\nname="t"\nsources=["k.kairo"]\nplugins=["mine.py"]\n{stages}'
        )
        return made

    return make


def test_a_plugin_adds_passes_to_each_stage(with_plugin):
    remarks = with_plugin(emit="tidy", nvptx="count", cpu="fold").ok("build", "--explain").err
    assert "count: 1 defined" in remarks and "tidy: changed" in remarks and "fold: changed" in remarks


def test_the_verifier_names_the_pass_at_fault(with_plugin):
    assert "the pass 'spoil' left IR that is not valid" in with_plugin(nvptx="spoil").refused("build")


def test_a_misspelt_pass_is_refused_with_the_nearest(with_plugin):
    assert "'lower-args'" in with_plugin(nvptx="lower-arg").refused("build")
