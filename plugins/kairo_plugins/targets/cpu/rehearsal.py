"""What `native/prepare.c` needs in order to rehearse the largest block."""

from collections.abc import Iterator, Mapping
from typing import Any

from kairo_tool.api import plan, size, variables


def run_time_sizes(signature: Mapping[str, Any]) -> Iterator[str]:
    """The variables, other than the block's length, on which its memory depends."""
    for port in signature["inputs"]:
        for axis, declared in enumerate(port["shape"]):
            if not isinstance(declared, int) and (axis or port["kind"] != "stream"):
                yield plan.port_variable(port["name"], axis)
    yield from (variables.param_variable(p["name"]) for p in signature["params"] if p["sets_size"])
    yield plan.WORKERS


def imagined_block(signature: Mapping[str, Any]) -> Iterator[plan.Step]:
    """The other extents of a stream's first block, which is `COUNT` long."""
    for port in signature["inputs"]:
        for axis, declared in enumerate(port["shape"]):
            if not axis and port["kind"] == "stream":
                length = size.rescale(plan.COUNT, signature["sample_rate"], port["sample_rate"])
                yield plan.Set(plan.port_variable(port["name"], axis), length)
            elif isinstance(declared, int):
                yield plan.Set(plan.port_variable(port["name"], axis), declared)
