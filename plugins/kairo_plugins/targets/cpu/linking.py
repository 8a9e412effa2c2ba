"""From LLVM IR to libraries, with no C compiler."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

from kairo_tool.api import Artifact, Context, KairoError

MACHINES = ("x86_64", "aarch64")
# The kernels come vectorised. The loops that are left are short, and vectorising them only takes time.
_OPTIMISE = (
    "-O2",
    "--vectorize-loops=false",
    "--vectorize-slp=false",
    "--disable-loop-unrolling",
)
# The linker makes the machine code, since it can do so on several cores. The parts depend only on the code.
_GENERATE = ("--lto-O0", "--lto-CGO2", "--lto-obj-path=code.o")
_MOST_PARTS, _BITCODE_BYTES_A_PART = 4, 100_000
# With every symbol bound on loading, no block has to call the loader.
_SHARED = ("-shared", "-Bsymbolic", "-z", "now")
_SYSTEM_LIBRARIES = {"cpu": ("libm.so.6", "libpthread.so.0"), "cuda": ("libdl.so.2",)}


def triple(machine: str) -> str:
    return f"{machine}-unknown-linux-gnu"


def linked(
    context: Context, target: str, machine: str, scenes: Sequence[Artifact], is_static: bool = False
) -> tuple[list[str], dict[str, bytes]]:
    """Each scene's IR, as optimised if that is kept, and the libraries by name. They are named after the
    first. An artifact's files are its tables."""
    if machine not in MACHINES:
        raise KairoError(
            f"the target {target} is for {' and '.join(MACHINES)}, not {machine}; use --target ptx"
        )
    runtime, name = _native(f"{'' if target == 'cpu' else 'cuda/'}{machine}.o"), f"libkairo_{scenes[0].unit}"
    tables = {_file_of(data): data for scene in scenes for data in scene.files.values()}
    texts, inputs = list[str](), {"runtime.o": runtime}
    for scene in scenes:
        is_first, code = scene is scenes[0], f"scene{len(texts)}.bc"
        source = {"scene.ll": scene.text + (_data(scenes, runtime) if is_first else "")}
        flags = [*_OPTIMISE, f"-mtriple={triple(machine)}", "scene.ll", "-o", code]
        done = context.tool("opt", *flags, inputs=source | (tables if is_first else {}), outputs=[code])
        texts.append(
            context.tool("opt", "-S", code, inputs=done.outputs).stdout if context.keeps_ir else scene.text
        )
        inputs |= done.outputs
    parts = min(
        sum(len(data) for code, data in inputs.items() if code.endswith(".bc")) // _BITCODE_BYTES_A_PART + 1,
        _MOST_PARTS,
    )
    inputs |= {library: _native(f"stand_ins/{machine}/{library}") for library in _SYSTEM_LIBRARIES[target]}
    flags = [*_SHARED, *_GENERATE, f"--lto-partitions={parts}", "-soname", f"{name}.so", "-o", f"{name}.so"]
    outputs = [f"{name}.so", *(f"code.o{part or ''}" for part in range(parts * is_static))]
    made = dict(context.tool("ld.lld", *flags, *inputs, inputs=inputs | tables, outputs=outputs).outputs)
    libraries = {f"{name}.so": made.pop(f"{name}.so")}
    if is_static:
        libraries[f"{name}.a"] = _archive(context, made | {"runtime.o": runtime})
    return texts, libraries


def _archive(context: Context, objects: Mapping[str, bytes]) -> bytes:
    """Of one object, in which only the C interface is global. So any scenes can go into one program."""

    def made(tool: str, *arguments: str, inputs: Mapping[str, bytes], output: str) -> Mapping[str, bytes]:
        return context.tool(tool, *arguments, inputs=inputs, outputs=[output]).outputs

    whole = made("ld.lld", "-r", *objects, "-o", "scene.o", inputs=objects, output="scene.o")
    sealed = made("llvm-objcopy", "--localize-hidden", "scene.o", inputs=whole, output="scene.o")
    return made("llvm-ar", "rcD", "scene.a", "scene.o", inputs=sealed, output="scene.a")["scene.a"]


def _native(path: str) -> bytes:
    """What `compile_native_runtime.py` has made ahead."""
    return (resources.files("kairo_templates") / "native" / path).read_bytes()


def _file_of(table: bytes) -> str:
    return f"table.{hashlib.sha256(table).hexdigest()}"


def _data(scenes: Sequence[Artifact], runtime: bytes) -> str:
    """The tables, each once, and the word by which a library knows the state that it has saved itself."""
    symbols: dict[str, list[str]] = {}
    for scene in scenes:
        for name, data in scene.files.items():
            symbols.setdefault(f".incbin \\22{_file_of(data)}\\22", []).append(f"kairo_{scene.unit}.{name}")
    digest = hashlib.sha256(f"{scenes[0].text}{symbols}".encode() + runtime).hexdigest()
    symbols[f".quad 0x{digest[:16]}"] = ["kairo.identity"]

    def lines() -> Iterator[str]:
        yield ".pushsection .rodata"
        for data, names in symbols.items():
            yield from (f".balign 64; .globl {name}; .hidden {name}; {name}:" for name in names)
            yield data
        yield ".popsection"

    return "".join(f'module asm "{line}"\n' for line in lines())
