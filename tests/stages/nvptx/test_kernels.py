"""The project in kernels/: CUDA as people write it, and what each pass gains on it."""

import json
from pathlib import Path

import pytest

from kairo_tool import runtime
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from stages.nvptx.kernels.launches import BY_MODULE

PROJECT = Path(__file__).with_name("kernels")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def built(folder, name, **options):
    build(Request(PROJECT, scenes=(name,), **options), folder, Listener())
    return runtime.load(folder, device="sim", sanitize=True)[name]


def test_idioms(tmp_path):
    module = built(tmp_path, "idioms")
    for launch in BY_MODULE["idioms"]:
        launch(module)
    ptx = (tmp_path / "ptx/sm_80/idioms.ptx").read_text()
    assert "sqrt.rn.f32" in ptx and ".extern .shared .align 16" in ptx
    entry = json.loads((tmp_path / "manifest.json").read_text())["scenes"]["idioms"]["targets"]["ptx"]
    assert entry["modules"]["sm_80"]["kernels"]["table_in_a_parameter"]["stack"] == 0


def test_what_only_hopper_has_compiles(tmp_path):
    built(tmp_path, "hopper")
    ptx = (tmp_path / "ptx/sm_90a/hopper.ptx").read_text()
    assert all(word in ptx for word in (".reqnctapercluster 2, 1, 1", ".maxnreg 40", "cas.b128", "mbarrier"))


@pytest.mark.parametrize("launch", BY_MODULE["passes"], ids=lambda launch: launch.__name__)
def test_a_pass_makes_its_kernel_cheaper_and_no_other_dearer(tmp_path, launch):
    def counts(**options):
        module = built(tmp_path, "passes", **options)
        return {each: each(module).counters["instructions"] for each in BY_MODULE["passes"]}

    with_it, without = counts(), counts(skip_passes=[launch.__name__.replace("_", "-")])
    assert with_it[launch] < without[launch]
    assert all(with_it[each] <= without[each] for each in with_it)
