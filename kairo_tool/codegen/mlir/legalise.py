"""Rewrites a kernel's values into those that MLIR has an op for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.instructions import WIDEST_ACCESS, Load, RareCall
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.loops.vectors import lanes_of
from kairo_tool.ir.dtype import BOOL, F32, I32
from kairo_tool.ir.maps import Apply, Broadcast, Cast
from kairo_tool.ir.node import Node, apply, constant, node, select, walk


class Legaliser:
    """Rewrites the instructions that a target lacks into those that it has."""

    routines: Mapping[str, Callable[..., Node]] = {}
    """For the functions that the target has no library for."""

    def __init__(self, places: Mapping[Node, int]) -> None:
        self.places = dict(places)
        self._legal: dict[Node, Node] = {}

    def legal(self, root: Node) -> Node:
        for value in walk([root], lambda v: () if v in self._legal else v.operands):
            if value not in self._legal:
                operands = [self._legal[operand] for operand in value.operands]
                expanded = self.expand(value, operands)
                if expanded is None:
                    expanded = value.with_operands(self.spread(value, operands))
                    self._legal[expanded] = expanded
                if value in self.places:
                    for made in walk([expanded], lambda v: () if v in self.places else v.operands):
                        self.places.setdefault(made, self.places[value])
                self._legal[value] = self.legal(expanded)
        return self._legal[root]

    def spread(self, value: Node, operands: Sequence[Node]) -> list[Node]:
        """The operands as the op takes them."""
        is_by_lane = value.primitive.is_map or value.is_a(RareCall)
        return [vectors.splat(operand, lanes_of(value) if is_by_lane else 1) for operand in operands]

    def legal_stores(self, store: Store) -> list[Store]:
        """Each has one part at most, and an offset that counts real numbers."""
        offset, buffer = store.offset * store.buffer.width, replace(store.buffer, width=1)
        if not store.parts:
            return [replace(store, buffer=buffer, offset=self.legal(offset))]
        when = None if store.when is None else self.legal(store.when)
        pieces = self.pieces([vectors.splat(part, store.lanes) for part in store.parts], store.aligned)
        return [
            Store(
                buffer,
                self.legal(offset + k * lanes_of(x)),
                (self.legal(x),),
                lanes_of(x),
                store.aligned,
                when,
            )
            for k, x in enumerate(pieces)
        ]

    def pieces(self, parts: Sequence[Node], aligned: bool) -> list[Node]:
        """The parts of consecutive elements, as they follow each other in memory."""
        lanes, whole = lanes_of(parts[0]), vectors.concatenate(parts)
        order = [part * lanes + k for k in range(lanes) for part in range(len(parts))]
        step = _lanes_at_once(whole) if aligned else len(order)
        if step == len(order) and order == sorted(order):
            return [whole]
        return [vectors.shuffle(whole, whole, order[k : k + step]) for k in range(0, len(order), step)]

    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        """What stands for a value, in terms of its legal operands; None if it can stay."""
        match value.primitive:
            case Broadcast():
                return vectors.splat(operands[0], lanes_of(value))
            case Apply(function) if function in self.routines:
                return self.routines[function](*operands)
            case Apply("min" | "max" as function) if value.dtype.is_float:
                a, b = sorted(operands, key=lambda operand: operand.value is not None)
                chosen = select(a < b if function == "max" else b < a, b, a)
                # That is one instruction on x86. A comparison with NaN fails, which passes only `a` on.
                if b.value is not None and b.value == b.value:
                    return chosen
                if not value.space or value.dtype is not F32:
                    return select(b.differs(b), math.nan, chosen)
                # All ones are a NaN, and the comparison's own mask.
                return select(b.differs(b), -1, chosen.bitcast(I32)).bitcast(F32)
            case Cast() if operands[0].dtype is BOOL and value.dtype.is_float:
                return select(operands[0], constant(1, value.dtype), 0)
            case Apply("neg") if not value.dtype.is_float:
                return 0 - operands[0]
            case Apply("abs") if not value.dtype.is_float:
                return apply("max", operands[0], -operands[0])
            case Apply("floor_quotient"):
                a, b = select(operands[1] < 0, -operands[0], operands[0]), apply("max", abs(operands[1]), 1)
                return apply("quotient", a, b) - (apply("remainder", a, b) < 0).cast(value.dtype)
            case Load(width=width) if width > 1:
                return _deinterleaved(value, operands[0])
            case Load(aligned=True) if (step := _lanes_at_once(value)) < lanes_of(value):
                starts = (operands[0] + k for k in range(0, lanes_of(value), step))
                return vectors.concatenate([node(value.primitive, value.dtype, (step,), k) for k in starts])
        return None


def _lanes_at_once(vector: Node) -> int:
    return math.gcd(WIDEST_ACCESS // vector.dtype.size, lanes_of(vector))


def _deinterleaved(load: Node, offset: Node) -> Node:
    """One part of several elements. All parts share one load of whole elements."""
    own, lanes = Load.of(load), lanes_of(load)
    plain = replace(own, part=0, width=1)
    if offset.space or lanes == 1:
        return node(plain, load.dtype, load.space, offset * own.width + own.part)
    whole = node(plain, load.dtype, (lanes * own.width,), offset * own.width)
    return vectors.shuffle(whole, whole, range(own.part, lanes * own.width, own.width))
