"""The CUDA kernels of tests/stages/nvptx, with the launches and checks that they have on `sim`."""

import pytest

from kairo_tool import runtime
from kairo_tool.runtime import cuda

pytest.importorskip("scipy")

from stages.nvptx.kernels.launches import BY_MODULE

LAUNCHES = [(module, launch) for module, launches in BY_MODULE.items() for launch in launches]


@pytest.mark.parametrize(("module", "launch"), LAUNCHES, ids=[launch.__name__ for _, launch in LAUNCHES])
def test_a_kernel_gives_what_it_should(prepared, module, launch):
    if module == "hopper" and "sm_90" not in cuda.describe():
        pytest.skip("it needs a GPU of sm_90")
    launch(runtime.load(prepared / "kernels", device="cuda")[module])
