"""A scene's signature as the manifest holds it."""

from collections.abc import Container, Iterable
from typing import Any

from kairo_tool.api import Batch, Tensor, Type, Value, graph, scenes, shape_of, stream_of


def describe(
    scene: scenes.Scene, sizing: Container[str], steady: Container[str], whole: str | None
) -> dict[str, Any]:
    """`sizing` are the params that set a size, and `steady` those that a gradient over time depends on.
    `whole` is the first op that needs a whole signal."""
    values = list(graph.walk(scene.outputs.values(), lambda value: value.operands))
    endless = any((stream := stream_of(value.type)) and stream.endless for value in values)
    return {
        "sample_rate": scene.sample_rate,
        "inputs": [_port(v.name, v.type) | {"promises": _promises(values, v)} for v in scene.inputs],
        "params": [
            _param(param) | {"sets_size": param.name in sizing, "is_steady": param.name in steady}
            for param in scene.params
        ],
        "outputs": [_port(name, value.type) for name, value in scene.outputs.items()],
        "generates": endless and not scene.input_streams,
        "whole": whole,
        "is_vjp": bool(scene.calls_of(scenes.PAIRING)),
        "shared": _shared_by_groups(scene),
    }


def _promises(values: Iterable[Value], given: scenes.Input) -> list[dict[str, Any]]:
    """As the attributes of a declaration."""
    promised: set[Value] = {given}
    promises = []
    for value in values:
        if isinstance(value, scenes.Call) and value.op.qualified_name == scenes.PROMISE:
            stated = dict(zip((p.name for p in value.op.signature), value.arguments, strict=True))
            if stated.pop("x") in promised:
                promised.add(value)
                promises.append({k: v for k, v in stated.items() if v is not None and k != "subject"})
    return promises


def _param(param: scenes.Param) -> dict[str, Any]:
    dtype = param.type.element.numpy.name
    return {
        "name": param.name,
        "dtype": dtype,
        "default": param.default,
        "unit": param.unit,
        "is_level": param.is_level,
        "min": param.range and param.range.min,
        "max": param.range and param.range.max,
    }


def _port(name: str, type_: Type) -> dict[str, Any]:
    is_frames = isinstance(type_, Tensor) and type_.frame_rate is not None and not type_.is_stream
    rate = stream.sample_rate if (stream := stream_of(type_)) and not is_frames else None
    return {
        "name": name,
        "kind": "stream" if rate else type_.kind,
        "type": str(type_),
        "dtype": type_.element.numpy.name,
        "components": type_.element.components,
        "shape": list(shape_of(type_)),
        "sample_rate": rate if rate is None or isinstance(rate, int) else float(rate),
        "frames": is_frames,
        "last_batch_axis": type_.batch.name.lower(),
    }


def _shared_by_groups(scene: scenes.Scene) -> list[str]:
    """The inputs and params that meet a value after it has been reduced over the batch."""

    def after_the_reduction(value: Value) -> tuple[Value, ...]:
        reduces = value.type.batch and not any(operand.type.batch for operand in value.operands)
        return () if reduces else value.operands

    reduced = [value for value in scene.outputs.values() if value.type.batch is not Batch.WHOLE]
    met = set(graph.walk(reduced, after_the_reduction))
    return [argument.name for argument in scene.arguments if argument in met]
