"""What a PTX module asks of the driver and the GPU."""

import re

Version = tuple[int, int]

_VERSION = re.compile(r"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_TARGET = re.compile(r"^\s*\.target\s+sm_(\d+)", re.MULTILINE)
# From PTX 7.0 on, PTX x.y came with CUDA (x + 4).y, except for these.
_IRREGULAR = {
    (8, 6): (12, 7),
    (8, 7): (12, 8),
    (8, 8): (12, 9),
    (6, 3): (10, 0),
    (6, 4): (10, 1),
    (6, 5): (10, 2),
}


def spelled(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def unmet_need(ptx: str, driver: Version, capability: int) -> str | None:
    """Why a driver for that version of CUDA, or its GPU, cannot take the module, and what to do."""
    if (target := _TARGET.search(ptx)) and int(target[1]) > capability:
        return (
            f"it is for sm_{target[1]}, and this GPU is the older sm_{capability}; "
            f"compile it for sm_{capability}"
        )
    if version := _VERSION.search(ptx):
        major, minor = int(version[1]), int(version[2])
        needed = _IRREGULAR.get((major, minor), (major + 4, minor) if major >= 7 else (0, 0))
        if needed > driver:
            return (
                f"the NVIDIA driver is too old: it supports CUDA {spelled(driver)}, and PTX {major}.{minor} "
                f"needs CUDA {spelled(needed)}; upgrade the driver, or build for an older arch"
            )
    return None
