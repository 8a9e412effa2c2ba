"""Memory in the plan, and what is said of each kernel."""

import pytest

from kairo_tool.codegen.arena import share_memory
from kairo_tool.codegen.costs import CpuCosts, GpuCosts
from kairo_tool.codegen.plan import Allocate, Launch, Loop, Plan, Set
from middle import planned


def allocations(*segment):
    """The buffers, of a, b and c, that get memory of their own."""
    plan = Plan(segment=list(segment))
    for name in "abc":
        plan.prepare += [Set(f"{name}.stride", 16), Allocate(name, 64)]
    share_memory(plan, dict.fromkeys("abc", 1))
    return "".join(step.variable for step in plan.prepare if isinstance(step, Allocate))


def launch(*buffers):
    return Launch("kernel", 1, buffers)


def test_buffers_share_memory_only_if_their_live_ranges_are_apart():
    assert sorted(allocations(launch("a"), launch("a", "b"), launch("b", "c"), launch("c"))) == ["a", "b"]
    assert allocations(launch("a"), launch("b"), launch("c", "b"), launch("a")) == "abc"
    assert allocations(launch("a")) == "a"


def test_large_buffers_share_with_each_other():
    plan = Plan(segment=[launch("a", "b"), launch("c", "d")])
    plan.prepare += [Allocate(name, 4 if name in "ad" else "x.extent0") for name in "abcd"]
    share_memory(plan, dict.fromkeys("abcd", 1))
    assert {Set("c", "b"), Set("d", "a")} <= set(plan.prepare)


def test_all_that_a_loop_uses_lives_through_it():
    assert allocations(Loop("k", 3, (launch("a"), launch("b"), launch("c")))) == "abc"


def test_a_buffer_lives_for_as_long_as_an_address_within_it():
    assert allocations(launch("a"), Set("cursor", "a"), launch("b"), launch("c", "b", "cursor")) == "abc"


@pytest.mark.parametrize("costs", [CpuCosts(), GpuCosts()])
def test_a_longer_chain_of_products_takes_no_more_buffers(costs):
    def buffers(products):
        plan = planned("in a: tensor<f32>[N, N]; out y = a" + " @ a" * products, costs).plan
        return sum(isinstance(step, Allocate) for step in plan.prepare)

    assert buffers(12) == buffers(4)


@pytest.mark.parametrize("costs", [CpuCosts(), GpuCosts()])
def test_every_kernel_is_explained(costs):
    result = planned("in x: stream<f32>; out y = lpf(delay(tanh(x), 9 samples), 800Hz)", costs)
    assert {name for remark in result.remarks for name in remark.kernels} == result.functions.keys()
    assert result.remarks[0].reason == "stores a value, as a delay reads it at other points"
