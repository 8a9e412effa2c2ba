"""The normal form of sizes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kairo_tool.ir import size
from kairo_tool.ir.size import add, floor_divide, less, maximum, minimum, multiply, remainder, subtract
from kairo_tool.runtime.integers import OPERATIONS, evaluate

SAME = [
    (multiply("N", "M"), multiply("M", "N")),
    (floor_divide(multiply(384, "N"), 384), "N"),
    (subtract(add("N", "M"), "N"), "M"),
    (multiply(add(multiply("N", 2), 2), "M"), multiply(2, "M", add(1, "N"))),
    (size.ceil_divide(multiply("N", 6), 4), floor_divide(add(multiply("N", 3), 1), 2)),
    (remainder(add(size.round_up("N", 16), 3), 8), 3),
    (maximum(add("N", 1), "N"), add("N", 1)),
    (minimum("N", "M"), minimum("M", "N")),
    (less(remainder("N", 4), 4), 1),
    (minimum(maximum("N", 5), 3), 3),
    (size.substitute(subtract("N", "M"), {"M": "N"}), 0),
]
FUNCTIONS = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "min": minimum,
    "max": maximum,
    "<": less,
    "==": size.equal,
}
DIVISIONS = {"//": floor_divide, "%": remainder}
TREES = st.recursive(
    st.sampled_from("NM") | st.integers(-6, 6),
    lambda trees: (
        st.tuples(st.sampled_from(list(FUNCTIONS)), trees, trees)
        | st.tuples(st.sampled_from(list(DIVISIONS)), trees, st.integers(1, 6))
    ),
    max_leaves=12,
)


def normalised(tree):
    return (FUNCTIONS | DIVISIONS)[tree[0]](*map(normalised, tree[1:])) if isinstance(tree, tuple) else tree


@pytest.mark.parametrize(("one", "other"), SAME, ids=str)
def test_equal_sizes_are_the_same(one, other):
    assert one == other


@settings(derandomize=True, max_examples=500, deadline=None)
@given(TREES, st.integers(-20, 20), st.integers(-20, 20))
def test_the_normal_form_keeps_the_value_and_bounds_it(tree, n, m):
    assert {*FUNCTIONS, *DIVISIONS} == OPERATIONS.keys()
    formula, values = normalised(tree), {"N": n, "M": m}
    least, most = size.bounds(formula)
    assert least <= evaluate(size.to_json(formula), values) == evaluate(tree, values) <= most
    assert add(size.from_json(size.to_json(formula)), 0) == formula


def test_a_formula_reads_as_python():
    assert str(multiply(subtract("N", 1), floor_divide(add("M", 3), 4))) == "(M + 3) // 4 * (N - 1)"
