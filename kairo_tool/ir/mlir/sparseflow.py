"""Sparsity as attributes. In a source they are promises; after the `spa` stage they are what it found."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from kairo_tool.ir import masks
from kairo_tool.ir.mlir.attributes import from_attribute, to_attribute
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.sparsity import Groups, Sparsity
from kairo_tool.ir.types import Mismatch

PREFIX = "sparseflow."
FLAGS = re.compile(r"\[(?:true|false)(?:, *(?:true|false))*+\]")


@irdl_attr_definition
class Flags(Data[str]):
    """A list of truth values, as "1100". xDSL is slow to read and print a long one item by item."""

    name = "kairo.flags"

    @classmethod
    def read(cls, text: str) -> "Flags":
        return cls(re.sub("[^01]", "", text.replace("true", "1").replace("false", "0")))

    @property
    def text(self) -> str:
        return "[" + self.data.replace("1", "true, ").replace("0", "false, ")[:-2] + "]"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data)


def attributes_for(value: Value) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for kind, lines in (("spa", value.sparsity), ("live", value.live)):
        if lines:
            found[f"{kind}_rowmask"] = Flags(masks.spell(lines.rows, lines.shape[0]))
            found[f"{kind}_colmask"] = Flags(masks.spell(lines.cols, lines.shape[1]))
        if lines and not lines.planes.all():
            found[f"{kind}_planemask"] = Flags(masks.spell(lines.planes))
    if value.sparsity and value.sparsity.tiles is not None:
        found["spa_tilemask"] = to_attribute(map(masks.spell, value.sparsity.tiles))
    if value.sparsity and value.sparsity.groups:
        found["spa_groups"] = to_attribute(sorted(value.sparsity.groups))
    return {PREFIX + name: attribute for name, attribute in found.items()}


def restore(value: Value, attributes: Mapping[str, Attribute]) -> None:
    """What `attributes_for` wrote."""
    stated = _stated(attributes)

    def lines(kind: str) -> Sparsity | None:
        patterns = [stated.get(f"{kind}_{axis}mask") for axis in ("row", "col", "plane")]
        return Sparsity.of(value.type, *(masks.parse(p or "1") for p in patterns)) if any(patterns) else None

    value.live, zeros = lines("live"), lines("spa")
    if zeros:
        tiles = np.array(list(map(masks.parse, stated["spa_tilemask"]))) if "spa_tilemask" in stated else None
        groups = frozenset(Groups(*group) for group in stated.get("spa_groups", ()))
        value.sparsity = Sparsity(zeros.shape, zeros.rows, zeros.cols, tiles, groups, planes=zeros.planes)


def promises(value: Value, attributes: Mapping[str, Attribute]) -> list[dict[str, str]]:
    """The arguments of each promise that they make about the value."""
    stated, made = _stated(attributes), []
    lengths = Sparsity.of(value.type).shape
    for name, length in zip(("row", "col"), lengths, strict=True):
        if (pattern := stated.get(f"spa_{name}mask")) is None:
            continue
        if not isinstance(attributes[f"{PREFIX}spa_{name}mask"], Flags):
            raise Mismatch(f"{PREFIX}spa_{name}mask must be a list of true and false")
        if length and len(pattern) > length:
            raise Mismatch(f"{PREFIX}spa_{name}mask has {len(pattern)} flags, but the axis is {length} long")
        made.append({f"{name}s": pattern})
    made = [{name: pattern for promise in made for name, pattern in promise.items()}] if made else []
    if "n" in stated or "m" in stated:
        n, m, direction = stated.get("n"), stated.get("m"), stated.get("direction", "row")
        if not (isinstance(n, int) and isinstance(m, int) and 0 <= n <= m > 0):
            raise Mismatch(f"{PREFIX}n and {PREFIX}m must both be given, with n from 0 to m")
        if direction not in ("row", "col"):
            raise Mismatch(f'{PREFIX}direction is "row" or "col", not {direction!r}')
        made.append({f"{direction}s": f"{n}:{m}"})
    return made


def _stated(attributes: Mapping[str, Attribute]) -> dict[str, Any]:
    return {
        name.removeprefix(PREFIX): attribute.data
        if isinstance(attribute, Flags)
        else from_attribute(attribute)
        for name, attribute in attributes.items()
        if name.startswith(PREFIX)
    }
