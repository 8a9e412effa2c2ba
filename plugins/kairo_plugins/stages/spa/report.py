"""What the analysis found, as `kairo spa --json` prints it."""

from collections.abc import Sequence
from typing import Any

from kairo_tool.api import Sparsity, Tensor, Value, masks, scenes


def report(scene: scenes.Scene, values: Sequence[Value]) -> dict[str, Any]:
    """An operation's `id` is that of its place in the source."""
    tensors = [(value.name, value.type) for value in scene.inputs if isinstance(value.type, Tensor)]
    return {
        "inputs": [
            {"name": name, "type": str(t), "shape": t.shape, "components": t.element.components}
            for name, t in tensors
        ],
        "results": [{"name": name, **_masks(value)} for name, value in scene.outputs.items()],
        "operations": [_operation(value) for value in values if _is_shown(value)],
    }


def _is_shown(value: Value) -> bool:
    """A constant is shown if it has zeros."""
    is_constant = isinstance(value, scenes.Constant) and value.sparsity is not None
    return isinstance(value.type, Tensor) and (isinstance(value, scenes.Call) or is_constant)


def _operation(value: Value) -> dict[str, Any]:
    if not isinstance(value, scenes.Call):
        return {"op": "constant", "id": None, **_masks(value)}
    op, live = value.op, value.live or Sparsity.of(value.type)
    name = value.arguments[0] if op.qualified_name == scenes.OPAQUE else op.qualified_name.rpartition(".")[2]
    entry = {"op": name, "id": value.place, **_masks(value)}
    entry |= {f"live_{key}": mask for key, mask in _lines(live).items()}
    if cost := op.cost(value.site):
        entry |= {"kernel": cost.kernel, "reason": cost.reason, "saved": 1 - cost.share, "flops": cost.flops}
        entry["operands"] = [str(operand.type) for operand in value.operands]
    return entry


def _masks(value: Value) -> dict[str, Any]:
    zeros = value.sparsity or Sparsity.of(value.type)
    return {
        "type": str(value.type),
        **_lines(zeros),
        "tiles": None if zeros.tiles is None else list(map(masks.spell, zeros.tiles)),
        "nm": [{"nm": f"{g.n}:{g.m}", "axis": value.type.rank - 2 + g.axis} for g in sorted(zeros.groups)],
        "zeros": 1 - zeros.density,
    }


def _lines(sparsity: Sparsity) -> dict[str, str]:
    m, n = sparsity.shape
    return {
        "planes": masks.spell(sparsity.planes),
        "rows": masks.spell(sparsity.rows, m),
        "cols": masks.spell(sparsity.cols, n),
    }
