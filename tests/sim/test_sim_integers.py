"""Integer instructions, against Python's integers."""

import itertools

import numpy as np
import pytest

from sim.ptx_kernels import apply, words

DTYPES = {
    f"{kind}{bits}": np.dtype(f"{code}{bits // 8}") for kind, code in ("si", "uu") for bits in (16, 32, 64)
}


def samples(dtype, count):
    """`count` arrays that hold every combination of some edge values, and then random ones."""
    info = np.iinfo(dtype)
    edges = [0, 1, 7, info.min, info.max, -1 if info.min else info.max - 1]
    columns = np.array(list(itertools.product(edges, repeat=count)), dtype).T
    noise = np.random.default_rng(1).integers(info.min, info.max, (count, 100), dtype)
    return list(np.concatenate([columns, noise], axis=1))


def check(mnemonic, dtype, oracle, *operands):
    modulus = 1 << 8 * np.dtype(dtype).itemsize
    expected = [oracle(*row) % modulus for row in zip(*(array.tolist() for array in operands), strict=True)]
    assert [value % modulus for value in apply(mnemonic, dtype, *operands).tolist()] == expected


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("name", DTYPES)
def test_arithmetic(name):
    dtype = DTYPES[name]
    oracles = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> 8 * dtype.itemsize,
        "div": quotient,
        "rem": lambda a, b: a - quotient(a, b) * b if b else -1,
        "min": min,
        "max": max,
    }
    for opcode, oracle in oracles.items():
        check(f"{opcode}.{name}", dtype, oracle, *samples(dtype, 2))
    check(f"sad.{name}", dtype, lambda a, b, c: abs(a - b) + c, *samples(dtype, 3))
    check(f"setp.lt.{name}", bool, lambda a, b: a < b, *samples(dtype, 2))


@pytest.mark.parametrize("name", DTYPES)
def test_shifts_clamp_their_amount(name):
    dtype = DTYPES[name]
    (values,) = samples(dtype, 1)
    amounts = np.arange(len(values), dtype=np.uint32)
    check(f"shr.{name}", dtype, lambda a, n: a >> n, values, amounts)
    check(f"shl.b{name[1:]}", dtype, lambda a, n: a << n, values, amounts)


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", ["s16", "u32", "s64"])
def test_conversions(source, target):
    info, values = np.iinfo(DTYPES[target]), samples(DTYPES[source], 1)
    check(f"cvt.{target}.{source}", info.dtype, lambda a: a, *values)
    check(f"cvt.sat.{target}.{source}", info.dtype, lambda a: min(max(a, info.min), info.max), *values)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def field(a, position, length):
    return signed(a >> (position & 255), length & 255) if length & 255 else 0


def permuted(a, b, selector):
    source = (b << 32 | a).to_bytes(8, "little")
    nibbles = [selector >> shift & 15 for shift in (0, 4, 8, 12)]
    return int.from_bytes(
        bytes(source[n] if n < 8 else 255 * (source[n - 8] > 127) for n in nibbles), "little"
    )


@pytest.mark.parametrize(
    ("mnemonic", "result", "source", "oracle"),
    [
        ("mul.wide.s32", "i8", "i4", lambda a, b: a * b),
        ("mul24.hi.s32", "i4", "i4", lambda a, b: signed(a, 24) * signed(b, 24) >> 16),
        ("add.sat.s32", "i4", "i4", lambda a, b: min(max(a + b, -(2**31)), 2**31 - 1)),
        ("add.u16x2", "u4", "u4", lambda a, b: (a >> 16) + (b >> 16) << 16 | (a + b) & 0xFFFF),
        ("abs.s64", "i8", "i8", lambda a: abs(a)),
        ("popc.b64", "u4", "u8", lambda a: a.bit_count()),
        ("clz.b64", "u4", "u8", lambda a: 64 - a.bit_length()),
        ("brev.b32", "u4", "u4", lambda a: int(f"{a:032b}"[::-1], 2)),
        ("bfind.s32", "u4", "i4", lambda a: max(a, ~a).bit_length() - 1),
        ("bfe.s32", "i4", "i4", field),
        ("bfe.u32", "u4", "u4", lambda a, at, n: (a >> (at & 255)) % (1 << (n & 255))),
        ("shf.l.wrap.b32", "u4", "u4", lambda a, b, n: (b << 32 | a) << n % 32 >> 32),
        ("shf.r.clamp.b32", "u4", "u4", lambda a, b, n: (b << 32 | a) >> min(n, 32)),
        ("prmt.b32", "u4", "u4", permuted),
        (
            "dp4a.s32.s32",
            "i4",
            "i4",
            lambda a, b, c: c + sum(signed(a >> n, 8) * signed(b >> n, 8) for n in (0, 8, 16, 24)),
        ),
    ],
)
def test_other_operations(mnemonic, result, source, oracle):
    check(mnemonic, result, oracle, *samples(np.dtype(source), oracle.__code__.co_argcount))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0;", 6),
        ("sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r0, 5, 0;", 4),
        ("sub.cc.u32 %r1, 1, 2; addc.u32 %r0, 5, 0;", 5),
        ("sub.cc.u32 %r1, 2, 2; addc.u32 %r0, 5, 0;", 6),
        ("add.cc.u32 %r1, 1, 1; subc.u32 %r0, 5, 0;", 4),
        ("mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, 0x10000, 0x30000, 10;", 14),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x96;", 0x96),
        ("bfi.b32 %r0, 0xAB, 0x1111, 4, 8;", 0x1AB1),
        ("mov.b64 %d0, {1, 2}; mov.b64 {_, %r0}, %d0;", 2),
        ("mov.b32 {%h0, %h1}, 0x10002; mov.b32 %r0, {%h1, %h0};", 0x20001),
        ("setp.eq.s32 %p0|%p1, 1, 2; setp.lt.and.s32 %p2, 1, 2, !%p0; selp.b32 %r0, 3, 4, %p2;", 3),
        ("st.global.u8 [%base0], 200; ld.global.s8 %r0, [%base0];", -56),
        ("mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; }", 1),
    ],
)
def test_sequences(code, expected):
    assert words(code + "st.global.b32 [%at0], %r0;", block=1) == [expected]
