"""What a PTX module asks of the driver and the GPU."""

import re
from typing import NamedTuple

Version = tuple[int, int]

_VERSION = re.compile(r"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_TARGET = re.compile(r"^\s*\.target\s+(sm_\d+[af]?)", re.MULTILINE)
# From PTX 7.0 on, PTX x.y came with CUDA (x + 4).y, except for these.
_IRREGULAR = {
    (8, 6): (12, 7),
    (8, 7): (12, 8),
    (8, 8): (12, 9),
    (6, 3): (10, 0),
    (6, 4): (10, 1),
    (6, 5): (10, 2),
}


class Architecture(NamedTuple):
    """Of two that a GPU runs, the greater serves it better."""

    number: int
    narrowness: int
    """0 runs on every later GPU; 1, as `sm_100f`, only in its family; 2, as `sm_90a`, only on its own."""

    @classmethod
    def named(cls, name: str) -> "Architecture":
        return cls(int(name[3:].rstrip("af")), " fa".find(name[-1]) if name[-1].isalpha() else 0)

    def __str__(self) -> str:
        return f"sm_{self.number}{' fa'[self.narrowness]}".strip()

    def runs_on(self, capability: int) -> bool:
        last = (capability, self.number // 10 * 10 + 9, self.number)[self.narrowness]
        return self.number <= capability <= last

    def misfit(self, capability: int) -> str:
        if capability < self.number:
            return f"this GPU is the older sm_{capability}"
        return f"{self} does not run on later GPUs, such as this sm_{capability}"


def spelled(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def unmet_need(ptx: str, driver: Version, capability: int) -> str | None:
    """Why a driver for that version of CUDA, or its GPU, cannot take the module, and what to do."""
    if (target := _TARGET.search(ptx)) and not (built := Architecture.named(target[1])).runs_on(capability):
        return f"it is for {built}, and {built.misfit(capability)}; compile it for sm_{capability}"
    if version := _VERSION.search(ptx):
        major, minor = int(version[1]), int(version[2])
        needed = _IRREGULAR.get((major, minor), (major + 4, minor) if major >= 7 else (0, 0))
        if needed > driver:
            return (
                f"the NVIDIA driver is too old: it supports CUDA {spelled(driver)}, and PTX {major}.{minor} "
                f"needs CUDA {spelled(needed)}; upgrade the driver, or build for an older arch"
            )
    return None
