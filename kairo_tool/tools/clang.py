"""The clang that compiles CUDA C++."""

import os
from pathlib import Path

from kairo_tool.errors import KairoError
from kairo_tool.tools import pins

_PROGRAM = f"clang-{pins.LLVM_VERSION.partition('.')[0]}"


def find(llvm_folder: Path, may_download: bool) -> Path:
    """The chosen LLVM's own if it has one. Else the pinned one, which is no newer than any LLVM that
    serves."""
    pinned = pins.prefix("clang") / "bin" / _PROGRAM
    for program in (llvm_folder / "clang", pinned):
        if os.access(program, os.X_OK):
            return program
    problem = "it is not downloaded yet" if pins.fits_this_machine() else "it is built only for x86-64 Linux"
    if may_download and pins.fits_this_machine():
        from kairo_tool.tools.install import install  # slow to import, and needed once

        try:
            install(pinned.is_file, "clang")
        except KairoError as error:
            problem = str(error)
        else:
            return pinned
    raise KairoError(
        f"a .cu source needs clang; {llvm_folder} has none, and the pinned one cannot be had: {problem}"
    )
