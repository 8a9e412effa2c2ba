"""The `nvptx` stage: from LLVM IR, Kairo's or anyone's, to PTX that `ptxas` has assembled."""

from collections.abc import Iterable
from pathlib import Path

from kairo_plugins.stages.nvptx.stage import Nvptx
from kairo_tool.api import Pass, Stage, hookimpl

# Constructors must be kernels before anything is found unused, and a copy is made early so that it can be
# broken up. The others wait for what inlining leaves.
_SUITE = {
    "ctor-dtor": "nvptx-early",
    "copy-byval": "nvptx-early",
    "intr-range": "nvptx-early",
    "lower-args": "nvptx-late",
    "global-alignment": "nvptx-late",
    "local-alignment": "nvptx-late",
    "vector-copies": "nvptx-late",
    "image": "nvptx-late",
    "half-pairs": "nvptx-late",
    "halving-loops": "nvptx-late",
}


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Nvptx()]


@hookimpl
def kairo_passes() -> Iterable[Pass]:
    folder = Path(__file__).with_name("passes")
    return [
        Pass(name, phase, folder / f"{name.replace('-', '_')}.py", default=True)
        for name, phase in _SUITE.items()
    ]
