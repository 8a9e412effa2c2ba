"""Floating-point instructions, against exact fractions and NumPy."""

import math
from fractions import Fraction

import numpy as np
import pytest

from sim.ptx_kernels import apply

DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
MODES = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
SPECIALS = np.array([0.0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan], np.float32)


def rounded(exact, dtype, mode):
    info = np.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = MODES[mode](exact / step) * step
    if abs(result) <= Fraction(float(info.max)):
        return float(result)
    overflows = mode in ("rn", "rp" if exact > 0 else "rm")
    return (math.inf if overflows else float(info.max)) * (1 if exact > 0 else -1)


def samples(dtype, count):
    """Half near 1, and half of any size from subnormal to huge."""
    info, random = np.finfo(dtype), np.random.default_rng(2)
    exponents = random.integers(info.minexp - info.nmant, info.maxexp - 1, (count, 200))
    exponents[:, ::2] = 0
    return list(
        np.ldexp(random.uniform(1, 2, (count, 200)) * random.choice([-1, 1], (count, 200)), exponents).astype(
            dtype
        )
    )


def check(mnemonic, dtype, mode, oracle, *operands):
    rows = zip(*(map(Fraction, array.tolist()) for array in operands), strict=True)
    assert apply(mnemonic, dtype, *operands).tolist() == [rounded(oracle(*row), dtype, mode) for row in rows]


@pytest.mark.parametrize(("name", "mode"), [("f16", "rn"), *((n, m) for n in ("f32", "f64") for m in MODES)])
def test_arithmetic_is_correctly_rounded(name, mode):
    dtype = DTYPES[name]
    check(f"add.{mode}.{name}", dtype, mode, lambda a, b: a + b, *samples(dtype, 2))
    check(f"mul.{mode}.{name}", dtype, mode, lambda a, b: a * b, *samples(dtype, 2))
    check(f"fma.{mode}.{name}", dtype, mode, lambda a, b, c: a * b + c, *samples(dtype, 3))
    if name != "f16":
        check(f"div.{mode}.{name}", dtype, mode, lambda a, b: a / b, *samples(dtype, 2))


@pytest.mark.parametrize("mode", MODES)
def test_conversions_are_correctly_rounded(mode):
    for target, source in [("f16", "f32"), ("f16", "f64"), ("f32", "f64")]:
        check(f"cvt.{mode}.{target}.{source}", DTYPES[target], mode, lambda a: a, *samples(DTYPES[source], 1))
    integers = np.random.default_rng(3).integers(0, 2**64, 128, np.uint64) >> np.arange(128, dtype="u8") % 64
    for name, dtype in DTYPES.items():
        check(f"cvt.{mode}.{name}.u64", dtype, mode, lambda a: a, integers)
        check(f"cvt.{mode}.{name}.s32", dtype, mode, lambda a: a, integers.astype(np.int32))
    values = np.array([0.5, 1.5, -2.5, 2.7, -2.7, 1e20, -1e20], np.float32)
    expected = [min(max(MODES[mode](value), -(2**31)), 2**31 - 1) for value in values.tolist()]
    assert apply(f"cvt.{mode}i.s32.f32", np.int32, values).tolist() == expected


def test_halves_widen_exactly():
    halves = np.append(np.arange(0, 1 << 16, 67), [0x7C00, 0xFC00]).astype(np.uint16)
    np.testing.assert_array_equal(apply("cvt.f32.f16", np.float32, halves), halves.view(np.float16))
    with np.errstate(invalid="ignore"):
        brains = (halves.astype(np.uint32) << 16).view(np.float32)
        np.testing.assert_array_equal(apply("cvt.f32.bf16", np.float32, halves), brains)


def test_pairs_of_halves():
    a, b = np.random.default_rng(4).normal(size=(2, 64)).astype(np.float16)
    assert np.array_equal(apply("mul.f16x2", "u4", a.view("u4"), b.view("u4")).view(np.float16), a * b)
    high, low = a[1::2].astype(np.float32), a[::2].astype(np.float32)
    assert np.array_equal(apply("cvt.rn.f16x2.f32", "u4", high, low).view(np.float16), a)


def test_nans_and_zeros():
    a, b = (array.ravel() for array in np.meshgrid(SPECIALS, SPECIALS))
    np.testing.assert_array_equal(apply("min.f32", "f4", a, b), np.fmin(a, b))
    np.testing.assert_array_equal(apply("max.NaN.f32", "f4", a, b), np.maximum(a, b))
    np.testing.assert_array_equal(apply("copysign.f32", "f4", a, b), np.copysign(b, a))
    np.testing.assert_array_equal(apply("setp.ne.f32", bool, a, b), (a < b) | (a > b))
    np.testing.assert_array_equal(apply("setp.ltu.f32", bool, a, b), ~(a >= b))
    assert np.signbit(apply("min.f32", "f4", SPECIALS[:2], SPECIALS[1::-1])).all()
    assert apply("cvt.sat.f32.f32", "f4", SPECIALS).tolist() == [0, 0, 1, 0, 1, 0, 0]
    assert apply("cvt.rzi.s32.f32", "i4", SPECIALS[-1:]).tolist() == [0]


def test_ftz_flushes_operands_and_results():
    a, b = np.array([[1e-40, 1e-20], [1e30, 1e-20]], np.float32)
    assert np.array_equal(apply("mul.f32", "f4", a, b), a * b)
    assert apply("mul.ftz.f32", "f4", a, b).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("opcode", "oracle"),
    [("sin", np.sin), ("ex2", np.exp2), ("lg2", np.log2), ("tanh", np.tanh), ("rsqrt", lambda x: x**-0.5)],
)
def test_approximations(opcode, oracle):
    x = np.linspace(0.1, 3, 50, dtype=np.float32)
    np.testing.assert_allclose(apply(f"{opcode}.approx.f32", "f4", x), oracle(x.astype(float)), rtol=1e-6)


def test_forms_of_sm_100():
    a, b, c = np.random.default_rng(7).normal(size=(3, 64)).astype(np.float32)
    assert np.array_equal(apply("mul.rn.f32x2", "u8", a.view("u8"), b.view("u8")).view(np.float32), a * b)
    assert np.array_equal(apply("max.f32", "f4", a, b, c), np.max([a, b, c], axis=0))
    half = a.astype(np.float16)
    assert np.array_equal(apply("sub.rn.f32.f16", "f4", half, c), half - c)
    check("fma.rz.f32.f16", np.float32, "rz", lambda x, y, z: x * y + z, half, half, c)
