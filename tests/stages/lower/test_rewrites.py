"""The passes of `lower`, each on a small graph."""

import numpy as np
import pytest

from corpus_scenes import after_each_pass
from kairo_plugins.kernels.loops.rewrites import contract_products, narrow_tables
from kairo_tool.api import F32, F64, Builder, apply, mul_add, primitives
from middle import array, lowered, program_of, request_for

A, B, C, K = array("a", "N"), array("b", "N"), array("c", "N"), array("k")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (A * B + C, mul_add(A, B, C)),
        (C - A * B, mul_add(-A, B, C)),
        (A * B - C, mul_add(A, B, -C)),
        (A * A - B * B, None),
        (A * B - apply("floor", A * B), None),
        (K * K + A, None),
    ],
)
def test_a_product_is_fused_unless_that_breaks_an_identity_or_repeats_work(before, after):
    (output,) = contract_products(program_of(before)).outputs
    assert output.operands[0] is (before if after is None else after)


def test_a_table_is_stored_in_the_precision_of_its_use():
    builder = Builder()
    wide = builder.table(np.array([0.1, 1e300]), F64)
    program = narrow_tables(program_of(wide.cast(F32), tables=builder.tables))
    table, _ = program.nodes
    assert table.primitive.values(table, program.tables).tolist() == [np.float32(0.1), np.inf]


def of_class(program, kind):
    return [value for value in program.nodes if value.is_a(kind)]


@pytest.mark.parametrize(("samples", "states", "lines"), [(1, 1, 0), (5, 0, 1)])
def test_a_cycle_is_cut_at_its_delay(samples, states, lines):
    program = lowered(f"in x: stream<f32>; let rec y = tanh(x + delay(y, {samples} samples)); out z = y")
    kinds = (primitives.State, primitives.DelayLine, primitives.Feedback)
    assert [len(of_class(program, kind)) for kind in kinds] == [states, lines, 0]


def test_sizes_with_one_name_become_one():
    program = lowered("in a: tensor<f32>[N, M]; in b: tensor<f32>[M, N]; out y = a + transpose(b)")
    a, b = of_class(program, primitives.Input)
    assert a.space == b.space[::-1]


def test_a_pick_moves_into_a_constant():
    weights = np.arange(1.0, 1 + 64 * 32).reshape(64, 32) * (np.arange(64) % 2)[:, None]
    programs = after_each_pass(request_for(f"in x: tensor<f64>[N, 64]; out y = x @ {weights.tolist()}"))
    before, after = programs["expand"], programs["compact"]
    assert of_class(before, primitives.Pick) and not of_class(after, primitives.Pick)
    (product,) = of_class(after, primitives.Matmul)
    table = product.operands[1]
    assert table.primitive.values(table, after.tables).tolist() == weights[1::2].tolist()
