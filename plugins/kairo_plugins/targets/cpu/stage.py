"""The `cpu` stage: from LLVM IR to a shared library, with no C compiler."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from importlib import resources

from kairo_tool.api import (
    Artifact,
    Context,
    KairoError,
    LlvmTarget,
    PassOptions,
    Stage,
    run_on_llvm,
)

# The kernels come vectorised. The loops that are left are short, and vectorising them only takes time.
_OPTIMISE = ("-O2", "--vectorize-loops=false", "--vectorize-slp=false", "--disable-loop-unrolling")
_RUNTIME = "runtime.o"
_SYSTEM_LIBRARIES = ("libm.so.6", "libpthread.so.0")


class Cpu(Stage):
    """Compiles and links a native library for each scene, and writes its C header."""

    name = "cpu"
    routes = {"cpu-llvm": ("cpu",)}  # noqa: RUF012
    target = "cpu"
    suffixes = {"cpu": ".ll"}  # noqa: RUF012
    order = 60
    options = PassOptions
    uses_tools = True

    def run(self, context: Context, artifact: Artifact, options: PassOptions) -> Iterable[Artifact]:
        machine, library = platform.machine(), f"libkairo_{artifact.unit}.so"
        target_triple, passes = f"{machine}-unknown-linux-gnu", options.chosen(context.passes, "cpu")
        runtime = _runtime_for(machine)
        text, triple = (
            run_on_llvm(context, artifact.text, passes, LlvmTarget(target_triple)),
            f"-mtriple={target_triple}",
        )
        optimised = context.tool(
            "opt", *_OPTIMISE, triple, "-S", "scene.ll", inputs={"scene.ll": text}
        ).stdout
        identified = optimised + _identity(optimised, {**artifact.files, _RUNTIME: runtime})
        objects = context.tool(
            "llc", "-O2", triple, "-relocation-model=pic", "-filetype=obj", "scene.ll", "-o", "scene.o",
            inputs={"scene.ll": identified, **artifact.files}, outputs=["scene.o"],
        ).outputs  # fmt: skip

        def link(name: str, inputs: Mapping[str, bytes], *arguments: str) -> bytes:
            return context.tool(
                "ld.lld",
                "-shared",
                "-soname",
                name,
                "-o",
                name,
                *arguments,
                *inputs,
                inputs=inputs,
                outputs=[name],
            ).outputs[name]

        # The linker needs only these libraries' names, so the building machine's own are never read.
        stand_ins = {name: link(name, objects) for name in _SYSTEM_LIBRARIES}
        binary = link(library, {**objects, _RUNTIME: runtime, **stand_ins}, "-Bsymbolic")
        files = {f"cpu/{library}": binary, f"include/{artifact.unit}.h": artifact.info["header"].encode()}
        target = {"library": f"cpu/{library}", "machine": machine, "kernels": artifact.info["kernels"]}
        info = {"signature": artifact.info["signature"], "target": target}
        return [Artifact("cpu", artifact.unit, identified, files, info)]


def _runtime_for(machine: str) -> bytes:
    """The sources in `native/`, compiled ahead."""
    compiled = resources.files("kairo_templates") / "native" / f"{machine}.o"
    if not compiled.is_file():
        raise KairoError(f"the target cpu is for x86_64 and aarch64, not {machine}; build with --target ptx")
    return compiled.read_bytes()


def _identity(code: str, tables: Mapping[str, bytes]) -> str:
    """Defines the word by which a library knows the state that it has saved itself."""
    digest = hashlib.sha256(code.encode())
    for name in sorted(tables):
        digest.update(tables[name])
    return f'module asm ".section .rodata; kairo.identity: .quad 0x{digest.hexdigest()[:16]}; .text"\n'
