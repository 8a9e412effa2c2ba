"""What native functions can do that Python has no syntax for."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from kairo_tool.sim.jit.records import Array, Record

F = TypeVar("F", bound=Callable[..., object])

BODIES: dict[Callable[..., object], str] = {}


def _primitive(body: str) -> Callable[[F], F]:
    """Give a function its body in LLVM IR, where ints, arrays and records are all i64."""

    def register(function: F) -> F:
        BODIES[function] = body
        return function

    return register


def _for_each_size(case: str) -> str:
    """IR that runs `case`, with BITS replaced, for the 1, 2, 4 or 8 bytes that %size says."""
    dispatch = """
        %pointer = inttoptr i64 %address to ptr
        switch i64 %size, label %of64 [i64 1, label %of8  i64 2, label %of16  i64 4, label %of32]
    """
    return dispatch + "".join(f"of{bits}: {case.replace('BITS', str(bits))}\n" for bits in (8, 16, 32))


def ones(mask: int) -> Iterator[int]:
    """The positions of the set bits, from the lowest. Native code can use it in a `for`."""
    return (position for position in range(64) if mask >> position & 1)


@_primitive("%count = call i64 @llvm.ctpop.i64(i64 %mask)  ret i64 %count")
def count_ones(mask: int) -> int:
    raise NotImplementedError


@_primitive("%position = call i64 @llvm.cttz.i64(i64 %mask, i1 false)  ret i64 %position")
def lowest_one(mask: int) -> int:
    raise NotImplementedError


@_primitive(
    _for_each_size("""
        %narrowBITS = load iBITS, ptr %pointer, align 1
        %wideBITS = zext iBITS %narrowBITS to i64
        ret i64 %wideBITS
    """)
    + "of64: %word = load i64, ptr %pointer, align 1  ret i64 %word"
)
def peek(address: int, size: int) -> int:
    """The unsigned integer of 1, 2, 4 or 8 bytes at a host address."""
    raise NotImplementedError


@_primitive(
    _for_each_size("""
        %narrowBITS = trunc i64 %value to iBITS
        store iBITS %narrowBITS, ptr %pointer, align 1
        ret i64 0
    """)
    + "of64: store i64 %value, ptr %pointer, align 1  ret i64 0"
)
def poke(address: int, size: int, value: int) -> None:
    raise NotImplementedError


@_primitive("""
    %pointer = inttoptr i64 %address to ptr
    %narrow = trunc i64 %byte to i8
    call void @llvm.memset.p0.i64(ptr %pointer, i8 %narrow, i64 %size, i1 false)
    ret i64 0
""")
def fill(address: int, size: int, byte: int) -> None:
    raise NotImplementedError


@_primitive("""
    %to = inttoptr i64 %destination to ptr
    %from = inttoptr i64 %source to ptr
    call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
    ret i64 0
""")
def copy(destination: int, source: int, size: int) -> None:
    raise NotImplementedError


@_primitive("""
    %base = inttoptr i64 %words to ptr
    %pointer = getelementptr i64, ptr %base, i64 %start
    %values = load <32 x i64>, ptr %pointer, align 8
    %bits = trunc <32 x i64> %values to <32 x i1>
    %packed = bitcast <32 x i1> %bits to i32
    %mask = zext i32 %packed to i64
    ret i64 %mask
""")
def low_bits(words: Array[int], start: int) -> int:
    """The lowest bit of each of 32 words, as a mask."""
    raise NotImplementedError


@_primitive("%real = bitcast i64 %bits to double  ret double %real")
def as_float(bits: int) -> float:
    raise NotImplementedError


@_primitive("%bits = bitcast double %real to i64  ret i64 %bits")
def as_bits(real: float) -> int:
    raise NotImplementedError


@_primitive("%sum = call double @llvm.fma.f64(double %a, double %b, double %c)  ret double %sum")
def multiply_add(a: float, b: float, c: float) -> float:
    raise NotImplementedError


@_primitive("""
    %callee = inttoptr i64 %function to ptr
    %result = call i64 %callee(i64 %machine, i64 %warp, i64 %op, i64 %lanes)
    ret i64 0
""")
def call_action(function: int, machine: Record, warp: Record, op: Record, lanes: int) -> None:
    raise NotImplementedError


@_primitive("""
    %callee = inttoptr i64 %function to ptr
    %register_file = inttoptr i64 %registers to ptr
    %slots = inttoptr i64 %operands to ptr
    call void %callee(ptr %register_file, ptr %slots, i64 %lanes)
    ret i64 0
""")
def call_formula(function: int, registers: Array[int], operands: Array[int], lanes: int) -> None:
    raise NotImplementedError
