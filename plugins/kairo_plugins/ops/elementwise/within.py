"""The op with which a function states the range of an argument."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.api import Attribute, Builder, Node, Op, Operand, Range, Run, Site, Type, Value


class Within(Op):
    """`x`, which must be at least `min`, at most `max`, `above` the one bound and `below` the other, as far
    as those constants are given. Any other value is an error that calls it by `name` and adds the `hint`;
    but a stream is clamped."""

    name = "within"
    qualified_name = "kairo.within"
    signature = (
        Operand("x", real=True, precise=True),
        *(Attribute(bound, float, default=None) for bound in ("min", "max", "above", "below")),
        Attribute("name", str, default="the value"),
        Attribute("hint", str, default=None),
    )
    foldable = looks_up = True

    def infer(self, site: Site, x: Value, *attributes: Any) -> Type:
        return x.type

    def ranges(self, site: Site, x: Value, *attributes: Any) -> Mapping[str, Range]:
        least, most, above, below, name, hint = attributes
        return {"x": Range(least, most, above, below, subject=name, hint=hint or "")}

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *attributes: Any) -> np.ndarray:
        return x

    def expand(self, builder: Builder, site: Site, x: Node, *attributes: Any) -> Node:
        return x
