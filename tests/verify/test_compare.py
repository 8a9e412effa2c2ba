"""What the comparison with the reference lets through, and what it does not."""

import numpy as np
import pytest
from numpy import inf, nan

from kairo_tool.verify.compare import compare


def judge(got, exact, rounded, dtype=np.float32):
    """Of one value, at index 1 among correct ones."""
    rows = [np.array([1, value, *[1] * 98]) for value in (got, exact, rounded)]
    return compare(rows[0].astype(dtype), rows[1], rows[2])


@pytest.mark.parametrize(
    ("got", "exact", "rounded"),
    [
        (1.00001, 1, 1),
        (1e-6, 0, 0),
        (nan, nan, nan),
        (-inf, -inf, -inf),
        (1.02, 1, 1.01),
        (inf, 1e39, inf),
        (nan, 1, inf),
        (1, 1, nan),
        (2.00001, nan, 2),
    ],
)
def test_rounding_and_its_consequences_pass(got, exact, rounded):
    comparison = judge(got, exact, rounded)
    assert comparison.passed
    assert comparison.error < 0.02


@pytest.mark.parametrize(
    ("got", "exact", "rounded"),
    [
        (1.001, 1, 1),
        (nan, 1, 1),
        (inf, 1, 1),
        (nan, 1, 1.01),
        (2, 1, 1.01),
        (1, nan, nan),
        (inf, nan, nan),
        (1, inf, inf),
        (nan, inf, inf),
        (-inf, inf, inf),
        (7, 1, inf),
        (7, 1, nan),
        (7, nan, 2),
        (nan, inf, 2),
    ],
)
def test_a_wrong_value_fails_and_is_located(got, exact, rounded):
    comparison = judge(got, exact, rounded)
    assert not comparison.passed
    assert comparison.detail.startswith("at [1]: ")


@pytest.mark.parametrize(
    ("dtype", "got", "exact"),
    [
        (np.float16, 1.02, 1.0),
        (np.float64, 1 + 1e-8, 1.0),
        (np.float64, 1e308, 1.7e308),
        (np.complex64, 1 - 1j, 1 + 1j),
        (np.complex64, complex(1, nan), 1 + 0j),
        (np.int32, 2**30 + 1, 2**30),
        (np.int32, -(2**31), np.int32(0)),
    ],
)
def test_each_type_has_its_own_tolerance(dtype, got, exact):
    assert not judge(got, exact, exact, dtype).passed
    assert judge(exact, exact, exact, dtype).passed


def test_the_tolerance_follows_the_size_of_the_output():
    for exact, got in [(1e-30, 0), (0, 1e-30)]:
        assert not compare(np.full(4, got, np.float32), np.full(4, exact), np.full(4, exact)).passed


def test_shapes_do_not_broadcast():
    comparison = compare(np.ones(1, np.float32), np.ones(3), np.ones(3))
    assert (comparison.passed, comparison.detail) == (False, "the shape is (1,), not (3,)")


def test_a_scalar():
    assert not compare(np.array(2, np.float32), np.array(1.0), np.array(1.0)).passed


def test_what_is_too_small_for_the_type_is_no_large_error():
    assert compare(np.zeros(2, np.float32), np.full(2, 1e-280), np.zeros(2)).error < 1e-9
    assert not compare(np.zeros(2, np.float32), np.full(2, 1e-40), np.full(2, 1e-40)).passed
