"""Compile the C runtime ahead with the pinned clang, so that users need no compiler.

Run it after a change to templates/kairo_templates/native. A test compares the bytes.
"""

import subprocess
import tempfile
from pathlib import Path

from kairo_tool.tools import clang, llvm

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "templates/kairo_templates/native"
MACHINES = {"x86_64": (), "aarch64": ("-mno-outline-atomics",)}
FLAGS = (
    "-std=gnu11", "-O2", "-fPIC", "-ffreestanding", "-fno-strict-aliasing", "-fvisibility=hidden",
    "-Wall", "-Wextra", "-Werror",
)  # fmt: skip
"""For any compiler. The handle is both a struct and an array of words."""
_FOR_ANY_PROCESSOR = ("arrays", "calls", "handle", "params", "prepare", "steps", "vjp")
SYSTEM_LIBRARIES = ("libdl.so.2", "libm.so.6", "libpthread.so.0")
"""The linker needs only their names, so stand-ins serve, and a building machine's own are never read."""
_REPRODUCIBLE = ("--no-default-config", "-nostdlibinc", "-fno-ident", "-fno-addrsig")


def runtime_sources() -> list[Path]:
    return sorted(SOURCES.glob("*.c"))


def compiled() -> dict[Path, bytes]:
    """For each machine: what scenes are linked with, Python's own library, and the tools' server."""
    tools = llvm.provide("pinned", print)
    compiler, files = clang.find(tools, may_download=True), {}
    for machine, flags in MACHINES.items():
        with tempfile.TemporaryDirectory() as folder:

            def run(*command: object) -> None:
                subprocess.run(list(map(str, command)), cwd=folder, check=True)

            target = f"--target={machine}-unknown-linux-gnu"
            run(
                compiler,
                target,
                *FLAGS,
                *flags,
                *_REPRODUCIBLE,
                "-c",
                *runtime_sources(),
                *SOURCES.glob("python/*.c"),
            )
            run(tools / "ld.lld", "-r", *(f"{path.stem}.o" for path in runtime_sources()), "-o", "all.o")
            for name in SYSTEM_LIBRARIES:
                run(tools / "ld.lld", "-shared", "-s", "--nmagic", "half.o", "-soname", name, "-o", name)
                files[SOURCES / f"stand_ins/{machine}/{name}"] = Path(folder, name).read_bytes()
            for_python = ("pool.o", "shared_pool.o", "keywords.o", "libpthread.so.0")
            run(tools / "ld.lld", "-shared", *for_python, "-o", "native.so")
            files[SOURCES / f"{machine}.o"] = Path(folder, "all.o").read_bytes()
            files[ROOT / f"kairo_tool/runtime/native.{machine}.so"] = Path(folder, "native.so").read_bytes()

            if machine == "x86_64":  # the pinned LLVM is for no other
                run(
                    compiler,
                    target,
                    *FLAGS,
                    *_REPRODUCIBLE,
                    "-c",
                    server := ROOT / "kairo_tool/tools/fork_server.c",
                )
                run(tools / "ld.lld", "-shared", "fork_server.o", "libdl.so.2", "-o", "server.so")
                files[server.with_suffix(".so")] = Path(folder, "server.so").read_bytes()

            for_cuda = [
                *(SOURCES / f"{name}.c" for name in _FOR_ANY_PROCESSOR),
                *sorted(SOURCES.glob("cuda/*.c")),
            ]
            run(compiler, target, *FLAGS, *flags, *_REPRODUCIBLE, "-DKAIRO_CUDA", "-c", *for_cuda)
            run(tools / "ld.lld", "-r", *(f"{path.stem}.o" for path in for_cuda), "-o", "all.o")
            files[SOURCES / f"cuda/{machine}.o"] = Path(folder, "all.o").read_bytes()
    return files


if __name__ == "__main__":
    for path, content in compiled().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
