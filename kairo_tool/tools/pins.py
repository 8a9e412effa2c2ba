"""The exact packages that make up the pinned LLVM."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.tools.storage import digest_json, tools_folder

LLVM_VERSION = "21.1.8"
CHANNEL = "conda-forge"
SUBDIR = "linux-64"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.conda"


def packages() -> list[Package]:
    lines = Path(__file__).with_name("pins.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [Package(name, version, build, int(size), sha256) for name, version, build, size, sha256 in rows]


def fits_this_machine() -> bool:
    return sys.platform == "linux" and os.uname().machine == "x86_64"


def prefix() -> Path:
    """Where the packages are unpacked. Other pins get another folder, so releases can share a home."""
    pins = digest_json([package.sha256 for package in packages()])
    return tools_folder() / f"llvm-{LLVM_VERSION}-{pins[:8]}"
