"""A scene as the frameworks see it: a function of a list of arrays, and of integers that tracing fixes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import Scene
from kairo_tool.runtime.stream import Stream


class Calling:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.varied = scene, list(scene.adjoint.outputs)
        self.arrays = [
            *scene.inputs,
            *(name for name, param in scene.params.items() if param.dtype.kind == "f"),
        ]
        self.integers = [name for name in scene.params if name not in self.arrays]
        self.integers += ["samples"] * scene._signature.generates
        self.floats = [name for name, port in scene.outputs.items() if port.dtype.kind in "fc"]
        self._defaults = {name: p.default for name, p in scene.params.items() if p.default is not None}

    def split(self, given: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
        known, given = [*self.arrays, *self.integers], {**self._defaults, **given}
        for name in given:
            if name not in known:
                raise KairoError(f"{self.scene.name} has no input or param '{name}'; {suggest(name, known)}")
        for name in known:
            if name not in given:
                raise KairoError(f"{self.scene.name} needs '{name}'")
        return [given[name] for name in self.arrays], [given[name] for name in self.integers]

    def keywords(self, arrays: Sequence[Any], integers: Sequence[int]) -> dict[str, Any]:
        return dict(zip([*self.arrays, *self.integers], [*arrays, *integers], strict=True))

    def shapes(self, shapes: Sequence[Sequence[int]], integers: Sequence[int]) -> dict[str, tuple[int, ...]]:
        """Of the outputs. The stand-ins for the arguments are never touched, so they take no memory."""
        ports: dict[str, Any] = {**self.scene.params, **self.scene.inputs}
        arrays = [np.zeros(shape, ports[name].dtype) for name, shape in zip(self.arrays, shapes, strict=True)]
        return Stream.shapes(self.scene, self.keywords(arrays, integers))
