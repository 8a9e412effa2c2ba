"""Conditions on a call's values. Each becomes a `Check` of one i64 for each instance, its offence."""

import math
from collections.abc import Sequence

from kairo_tool.ir import size
from kairo_tool.ir.array_builder import ArrayBuilder
from kairo_tool.ir.dtype import F64, I64
from kairo_tool.ir.node import Node, broadcast, constant, node, select, walk
from kairo_tool.ir.primitives import Check
from kairo_tool.ir.ranges import Range
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Pace, clock_of
from kairo_tool.ir.types import Mismatch
from kairo_tool.ir.variables import NO_OFFENCE, OFFENCE

_GREATEST = 2**63 - 1
_MOST_SOURCES = 4


class CheckBuilder(ArrayBuilder):
    def __init__(self, sample_rate: int = 1) -> None:
        super().__init__(sample_rate)
        self.checks: list[Node] = []

    @property
    def in_flow(self) -> bool:
        raise NotImplementedError

    def refuse(self, offends: Node, message: str, value: Node | None = None, *sizes: Size) -> None:
        """Refuse calls in which `offends` holds anywhere. The message shows such a place's `value` at its
        "%ld", or its "%g" for a float, and then `sizes`.

        The kernels may run before the call is refused, so they must stay within their arrays regardless.
        """
        if offends.value is True and not self.in_flow and (value is None or value.value is not None):
            shown = [*([] if value is None else [value.value]), *sizes]
            if all(isinstance(number, int | float) for number in shown):
                raise Mismatch(message.replace("%g", "%.15g") % tuple(shown))
        # Neither an even number nor the bits of a float can be taken for no offence.
        if value is None:
            self._add(offends, constant(0, I64), message, sizes)
        elif value.dtype.is_float:
            bits = select(value.equal(value), value.cast(F64), math.nan).bitcast(I64)
            self._add(offends, bits, message, (OFFENCE, *sizes))
        else:
            self._add(offends, value.cast(I64) * 2, message, (size.floor_divide(OFFENCE, 2), *sizes))

    def within(self, x: Node, range_: Range, subject: str) -> None:
        """Refuse calls in which a value of `x` is outside the range, and say what it comes from."""
        sources = dict.fromkeys(f"'{name}'" for v in walk([x]) if (name := v.primitive.argument))
        sources.pop(subject, None)
        origin = f"it comes from {', '.join(list(sources)[:_MOST_SOURCES])}" if sources else ""
        text = "; ".join(filter(None, [range_.refusal(subject, "\0"), origin, range_.hint]))
        wide = x.cast(F64)
        self.refuse(~range_.holds(wide), text.replace("%", "%%").replace("\0", "%g"), wide)

    def check(self, offends: Node, message: str, step: int = 1, axis: int = -1) -> None:
        """A promise: as `refuse`, unless the caller turns such checks off. The message gets the first index
        that offends at its "%s", with that on `axis` multiplied by `step`."""
        axes = range(self._streams(offends), len(offends.space))
        place = constant(0, I64)
        for k in axes:
            place = place * self.extent(offends, k) + self.index(offends.space, k)
        rest: Size = OFFENCE
        index: list[Size] = []
        for k in reversed(axes):
            length = size.maximum(self.length(offends, k), 1)
            factor = step if k == axis % len(offends.space) else 1
            index.insert(0, size.multiply(size.remainder(rest, length), factor))
            rest = size.floor_divide(rest, length)
        spelled = ", ".join([":"] * axes.start + ["%ld"] * len(axes))
        self._add(offends, place, message.replace("%s", f"[{spelled}]"), index, is_promise=True)

    def _streams(self, offends: Node) -> bool:
        """Whether its first axis is checked block by block."""
        clock = clock_of(offends.space)
        return clock is not None and clock.pace is Pace.LIVE and not self.in_flow

    def _add(
        self, offends: Node, offence: Node, message: str, values: Sequence[Size], is_promise: bool = False
    ) -> None:
        if offends.value is False:
            return
        least = select(offends, broadcast(offence, offends.space), _GREATEST)
        if self._streams(offends):
            least = self.ended(least)
            while len(least.space) > 1:
                least = self.reduce(least, "min", axis=1)
        elif least.space:
            least = self.reduce(least, "min")
        offence = select(least.equal(_GREATEST), NO_OFFENCE, least)
        self.checks.append(node(Check(message, tuple(values), is_promise), I64, offence.space, offence))
