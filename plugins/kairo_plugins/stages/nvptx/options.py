"""The stage's table in `toolchain.toml`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from kairo_tool.api import PassOptions, suggest

# The lowest PTX version of each architecture: a driver refuses a newer one than it knows.
PTX_VERSIONS = {
    **dict.fromkeys(("sm_50", "sm_52", "sm_53", "sm_60", "sm_61", "sm_62", "sm_70", "sm_72", "sm_75"), 63),
    "sm_80": 70, "sm_86": 71, "sm_87": 74, "sm_89": 78, "sm_90": 78, "sm_90a": 80,
    "sm_100": 86, "sm_100a": 86, "sm_100f": 88, "sm_101": 86, "sm_101a": 86, "sm_101f": 88,
    "sm_103": 88, "sm_103a": 88, "sm_103f": 88,
    "sm_120": 87, "sm_120a": 87, "sm_120f": 88, "sm_121": 88, "sm_121a": 88, "sm_121f": 88,
}  # fmt: skip
NEWEST_PTX = 88
_RETIRED = ("sm_20", "sm_21", "sm_30", "sm_32", "sm_35", "sm_37")


class NvptxOptions(PassOptions):
    arch: str | list[str] = "sm_80"
    defines: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    include_dirs: list[str] = []  # noqa: RUF012
    std: Literal["c++11", "c++14", "c++17", "c++20", "c++23"] = "c++20"
    fast_math: bool = False
    max_registers: Annotated[int, Field(ge=24, le=255)] | None = None
    line_info: bool = False
    cubin: bool = False
    merge_surface_loads: bool = False
    local_alignment: Literal[16, 128] = 16

    @property
    def architectures(self) -> list[str]:
        return [self.arch] if isinstance(self.arch, str) else list(dict.fromkeys(self.arch))

    @field_validator("arch")
    @classmethod
    def _known(cls, arch: str | list[str]) -> str | list[str]:
        for name in [arch] if isinstance(arch, str) else arch or [""]:
            if name in _RETIRED:
                raise ValueError(f"the ptxas of CUDA 12 no longer takes {name}; the oldest is sm_50")
            if name not in PTX_VERSIONS:
                raise ValueError(f"unknown architecture '{name}'; {suggest(name, PTX_VERSIONS)}")
        return arch

    @field_validator("defines")
    @classmethod
    def _macros(cls, defines: dict[str, Any]) -> dict[str, Any]:
        for name, value in defines.items():
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w., ]*\))?", name):
                raise ValueError(f"'{name}' cannot name a macro")
            if isinstance(value, dict | list) or re.search("[\n\r\0]", str(value)):
                raise ValueError(f"{name} must be a number, true, false or one line of text")
        return defines
