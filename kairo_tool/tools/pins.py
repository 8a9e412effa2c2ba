"""The exact packages that make up the pinned LLVM."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.tools.storage import digest_json, tools_folder

LLVM_VERSION = "21.1.8"
CHANNEL = "conda-forge"
SUBDIR = "linux-64"
_ONLY_FOR = {
    "LLVM": ("libmlir21", "lld", "llvm-tools", "llvm-tools-21", "mlir"),
    "clang": ("clang-21", "libclang-cpp21.1"),
}
"""The two sets are downloaded apart, as few projects need the second. Both hold all the other packages."""


@dataclass(frozen=True)
class Package:
    """One of conda-forge's, for linux-64."""

    name: str
    version: str
    build: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.conda"


def packages(tools: str = "LLVM") -> list[Package]:
    lines = Path(__file__).with_name("pins.txt").read_text().splitlines()
    others = {name for owner, names in _ONLY_FOR.items() if owner != tools for name in names}
    rows = (row for row in map(str.split, lines) if row[0] != "#" and row[0] not in others)
    return [Package(name, version, build, int(size), sha256) for name, version, build, size, sha256 in rows]


def fits_this_machine() -> bool:
    return sys.platform == "linux" and os.uname().machine == "x86_64"


def prefix(tools: str = "LLVM") -> Path:
    """Where the packages are unpacked. Other pins get another folder, so releases can share a home."""
    pins = digest_json([package.sha256 for package in packages(tools)])
    return tools_folder() / f"{tools.lower()}-{LLVM_VERSION}-{pins[:8]}"
