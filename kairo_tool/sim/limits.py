"""The launches that a GPU would refuse."""

import math
from collections.abc import Iterator

from kairo_tool.errors import KairoError
from kairo_tool.sim.isa.special import Geometry
from kairo_tool.sim.program import Program

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = ((1 << 31) - 1, 65535, 65535)
MAX_PARAMETER_BYTES, OLD_MAX_PARAMETER_BYTES = 32764, 4352
MAX_STATIC_SHARED_BYTES = 48 << 10

# The shared memory that a block can ask for, from each architecture on.
_SHARED_KIBIBYTES = {0: 48, 70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 120: 99}


def most_shared_bytes(architecture: int) -> int:
    return _SHARED_KIBIBYTES[max(first for first in _SHARED_KIBIBYTES if first <= architecture)] << 10


def check_limits(program: Program, geometry: Geometry, argument_bytes: int) -> None:
    for problem in _problems(program, geometry, argument_bytes):
        raise KairoError(f"{program.module.name}: cannot launch kernel '{program.kernel.name}': {problem}")


def _problems(program: Program, geometry: Geometry, argument_bytes: int) -> Iterator[str]:
    if geometry.threads > MAX_THREADS:
        yield f"a block has at most {MAX_THREADS} threads, not {geometry.threads}"
    for name, sizes, limits in (("block", geometry.block, MAX_BLOCK), ("grid", geometry.grid, MAX_GRID)):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if not 1 <= size <= limit:
                yield f"the {name}'s {axis} size must be from 1 to {limit}, not {size}"

    bounds = program.kernel.bounds
    if ".maxntid" in bounds and geometry.threads > (most := math.prod(bounds[".maxntid"])):
        yield f"its .maxntid allows {most} threads in a block, not {geometry.threads}"
    if ".reqntid" in bounds and tuple(geometry.block) != (required := (*bounds[".reqntid"], 1, 1)[:3]):
        yield f"its .reqntid demands a block of {required}, not {geometry.block}"
    cluster = bounds.get(".reqnctapercluster", [])
    if any(blocks % together for blocks, together in zip(geometry.grid, cluster, strict=False)):
        yield f"its clusters of {tuple(cluster)} blocks do not fill a grid of {geometry.grid}"

    architecture = program.module.architecture
    available = most_shared_bytes(architecture)
    static = sum(variable.size for variable in program.shared if variable)
    if static > MAX_STATIC_SHARED_BYTES:
        yield f"it declares {static} bytes of shared memory; the limit is {MAX_STATIC_SHARED_BYTES}"
    if not static <= (total := static + geometry.shared) <= available:
        yield f"it asks for {total} bytes of shared memory; sm_{architecture} has {available}"

    if program.parameter_size > MAX_PARAMETER_BYTES:
        yield f"its parameters take {program.parameter_size} bytes; the limit is {MAX_PARAMETER_BYTES}"
    if program.parameter_size > OLD_MAX_PARAMETER_BYTES and (
        program.module.version < 8.1 or architecture < 70
    ):
        yield (
            f"its parameters take {program.parameter_size} bytes; "
            f"more than {OLD_MAX_PARAMETER_BYTES} need .version 8.1 and .target sm_70, or newer"
        )
    if argument_bytes < program.parameter_size:
        yield f"its parameters take {program.parameter_size} bytes, but {argument_bytes} were given"
