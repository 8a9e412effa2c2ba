"""The exact packages that Kairo downloads. They form sets that are fetched apart, as few projects need all:
"LLVM", "clang", "headers" for CUDA, and "include" for native passes."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.tools.storage import digest_json, tools_folder

LLVM_VERSION = "21.1.8"
CUDA_VERSION = "12.9"
CHANNEL = "conda-forge"
NOT_DOWNLOADED = (
    "it is not downloaded yet; `kairo doctor --install` fetches it, as does a build that is not --offline"
)


@dataclass(frozen=True)
class Package:
    """One of conda-forge's."""

    name: str
    version: str
    build: str
    size: int
    sha256: str
    subdir: str = "linux-64"

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.conda"


def packages(tools: str = "LLVM") -> list[Package]:
    lines = Path(__file__).with_name("pins.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [
        Package(name, version, build, int(size), sha256, subdir)
        for sets, name, version, build, size, sha256, subdir in rows
        if tools in sets.split(",")
    ]


def fits_this_machine() -> bool:
    return sys.platform == "linux" and os.uname().machine == "x86_64"


def digest(tools: str) -> str:
    return digest_json([package.sha256 for package in packages(tools)])


def prefix(tools: str = "LLVM") -> Path:
    """Where the packages are unpacked. Other pins get another folder, so releases can share a home."""
    version = CUDA_VERSION if tools == "headers" else LLVM_VERSION
    return tools_folder() / f"{tools.lower()}-{version}-{digest(tools)[:8]}"
