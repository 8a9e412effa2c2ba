"""The clang that compiles CUDA C++, and the headers that it reads."""

import os
from pathlib import Path

from kairo_tool.errors import KairoError
from kairo_tool.tools import pins

_PROGRAM = f"clang-{pins.LLVM_VERSION.partition('.')[0]}"
_HEADER_FOLDERS = {
    "cuda/include": "targets/x86_64-linux/include",
    "c++": "lib/gcc/x86_64-conda-linux-gnu/*/include/c++",
    "c": "x86_64-conda-linux-gnu/sysroot/usr/include",
}
"""Where each is kept, and where its packages have it. The rest of them is libraries for the host."""


def find(llvm_folder: Path, may_download: bool) -> Path:
    """The chosen LLVM's own if it has one. Else the pinned one, which is no newer than any LLVM that
    serves."""
    pinned = pins.prefix("clang") / "bin" / _PROGRAM
    for program in (llvm_folder / "clang", pinned):
        if os.access(program, os.X_OK):
            return program
    problem = pins.NOT_DOWNLOADED if pins.fits_this_machine() else "it is built only for x86-64 Linux"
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


def headers(may_download: bool) -> Path:
    """The folder of the pinned headers. They are text, so they serve on any machine."""
    prefix = pins.prefix("headers")

    def is_whole() -> bool:
        return all((prefix / folder).is_dir() for folder in _HEADER_FOLDERS)

    if not is_whole():
        missing = "a .cu source needs the set of CUDA headers, which cannot be had"
        if not may_download:
            raise KairoError(f"{missing}: {pins.NOT_DOWNLOADED}")
        from kairo_tool.tools.install import install_packages  # slow to import, and needed once

        title = f"the headers of CUDA {pins.CUDA_VERSION}"
        try:
            install_packages(pins.packages("headers"), prefix, title, is_whole, _arrange_headers)
        except KairoError as error:
            raise KairoError(f"{missing}: {error}") from None
    return prefix


def _arrange_headers(unpacked: Path) -> Path:
    kept = unpacked / "kept"
    # Clang takes a folder for a CUDA toolkit only if it has these.
    for folder in ("bin", "lib64", "nvvm/libdevice"):
        (kept / "cuda" / folder).mkdir(parents=True)
    for folder, pattern in _HEADER_FOLDERS.items():
        next(unpacked.glob(pattern)).rename(kept / folder)
    (unpacked / "include/omp.h").rename(kept / "c/omp.h")
    return kept
