"""The stage's table in `toolchain.toml`."""

from typing import Literal

from pydantic import field_validator

from kairo_tool.api import PassOptions, suggest

# The lowest PTX version of each architecture: a driver refuses a newer one than it knows.
PTX_VERSIONS = {
    "sm_70": 63, "sm_75": 63, "sm_80": 70, "sm_86": 71, "sm_87": 74, "sm_89": 78,
    "sm_90": 78, "sm_100": 86, "sm_103": 88, "sm_120": 87, "sm_121": 88,
}  # fmt: skip
NEWEST_PTX = 88


class NvptxOptions(PassOptions):
    arch: str | list[str] = "sm_80"
    merge_surface_loads: bool = False
    local_alignment: Literal[16, 128] = 16
    include_dirs: list[str] = []  # noqa: RUF012 - pydantic copies defaults

    @property
    def architectures(self) -> list[str]:
        return [self.arch] if isinstance(self.arch, str) else self.arch

    @field_validator("arch")
    @classmethod
    def _known(cls, arch: str | list[str]) -> str | list[str]:
        for name in [arch] if isinstance(arch, str) else arch or [""]:
            if name not in PTX_VERSIONS:
                raise ValueError(f"unknown architecture '{name}'; {suggest(name, PTX_VERSIONS)}")
        return arch
