"""A scene's signature as the manifest holds it."""

from typing import Any

from kairo_tool.api import Stream, Tensor, Type, scenes


def describe(scene: scenes.Scene) -> dict[str, Any]:
    return {
        "sample_rate": scene.sample_rate,
        "inputs": [_port(value.name, value.type) for value in scene.inputs],
        "params": [
            {"name": p.name, "dtype": p.type.element.numpy.name, "default": p.default, "unit": p.unit}
            for p in scene.params
        ],
        "outputs": [_port(name, value.type) for name, value in scene.outputs.items()],
    }


def _port(name: str, type_: Type) -> dict[str, Any]:
    return {
        "name": name,
        "kind": type_.kind,
        "type": str(type_),
        "dtype": type_.element.numpy.name,
        "components": type_.element.components,
        "shape": list(type_.shape) if isinstance(type_, Tensor) else [None] * type_.rank,
        "sample_rate": type_.sample_rate if isinstance(type_, Stream) else None,
    }
