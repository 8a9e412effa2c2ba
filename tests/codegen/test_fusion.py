"""Which values are stored, which share a kernel, and how far streams lag."""

import pytest

from kairo_tool.api import Builder, Clock, Past, Repeat, Window, apply
from kairo_tool.codegen.timing import Timing, history, time_streams
from middle import array, fused, lowered, program_of

A, ROW, X = array("a", "M", "N"), array("row", "N"), array("x", Clock(48000, "x.extent0"))
BUILDER = Builder()


def intermediates(fusion):
    return {value: reason for value, reason in fusion.stored.items() if not value.primitive.is_sink}


def test_maps_over_the_same_points_are_one_kernel():
    shared = apply("exp", A)
    fusion = fused(program_of(shared + 1, shared * ROW))
    assert len(fusion.schedule) == 1 and not intermediates(fusion)


def test_what_a_neighbour_reads_is_stored():
    fusion = fused(program_of(BUILDER.shift(A * A, (0, 1), "zero") + A))
    assert len(fusion.schedule) == 2
    assert intermediates(fusion) == {A * A: "a shift reads it at other points"}


@pytest.mark.parametrize(("function", "is_stored"), [("neg", False), ("exp", True)])
def test_only_a_costly_value_is_stored_before_it_is_broadcast(function, is_stored):
    value = apply(function, ROW)
    assert (value in fused(program_of(A + value)).stored) == is_stored


def test_a_reduction_computes_its_operand_itself():
    total = BUILDER.reduce(apply("exp", A), "sum", 1)
    fusion = fused(program_of(total))
    (group,) = (group for group in fusion.schedule if group.anchor is total)
    assert group.prologue[0].operand is total.operands[0] and not intermediates(fusion)


def test_work_that_no_step_changes_is_done_before_the_flow():
    body = "in x: field<f32, 2>; var u = x; flow(steps=9) { u = u * exp(x) }; out y = u"
    fusion = fused(lowered(body))
    assert "it stays the same through a flow's steps" in intermediates(fusion).values()
    (flow,) = (item for item in fusion.schedule if isinstance(item, Repeat))
    assert fusion.schedule[0] is not flow and len(flow.body) == 1


@pytest.mark.parametrize(("look_ahead", "delay", "lead"), [(0, 0, 0), (7, 0, -7), (7, 3, -4), (7, 20, 0)])
def test_a_look_ahead_is_latency_unless_a_delay_makes_up_for_it(look_ahead, delay, lead):
    program = program_of(BUILDER.delay(BUILDER.tick(X, X.space[0], look_ahead), delay))
    assert time_streams(program).timings[program.outputs[0]].lead == lead


def test_a_branch_that_is_early_is_kept_until_the_other_comes():
    present, late = Timing(48000, 0, 0), Timing(48000, -7, 0)
    assert history(Past(0, 0), late, present) == 7
    assert history(Past(3, 10), late, present) == 17
    assert history(Window(-4, 7), late, present) >= 4 + 7
