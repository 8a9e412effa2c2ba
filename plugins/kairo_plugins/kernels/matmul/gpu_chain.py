"""A chain of two products as one kernel, from which the matrix between them never leaves.

A warp keeps 16 rows of the first left factor, and of the result, in registers. It goes along the matrix in
tiles, whose sums lie in its threads just as the second product wants its left factor. Each pass of the
reductions computes the tiles again, which the tensor cores do faster than memory would return them.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from kairo_plugins.kernels.matmul.chains import Chain, chains_in
from kairo_plugins.kernels.matmul.gpu_slices import THREADS, Finish, Slice, Stage, await_slices
from kairo_plugins.kernels.matmul.gpu_warps import GROUP, MEMBER, WARP_NUMBER, mma
from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT
from kairo_tool.api import (
    F16,
    F32,
    I32,
    THREAD,
    Body,
    Compute,
    GpuCosts,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Schedule,
    Size,
    Storage,
    Store,
    apply,
    constant,
    divided_in_32_bits,
    instructions,
    node,
    plan,
    primitives,
    select,
    size,
    vectors,
)

_HEIGHT, _FINISHED_AT_ONCE = 128, 64
_Terms = Callable[[Node, Node | None], list[list[Node]]]
"""Gives a value at a thread's columns of a tile, for each of its two rows. Beyond the last column it is the
filler, or without one, as in that column."""


class GpuChains(Kernel[GpuEmitter]):
    processors, priority = ("gpu",), 1

    def __init__(self) -> None:
        self._chains: dict[Group, Chain] = {}

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        if not (isinstance(storage.costs, GpuCosts) and storage.costs.has_pipelines):
            return schedule
        self._chains |= {chain.second.group: chain for chain in chains_in(storage, schedule)}
        return [item for item in schedule if not any(item in own.groups for own in self._chains.values())]

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        return int(group in self._chains)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        return [_Block(emitter, self._chains[group]).launch()]


class _Block:
    def __init__(self, emitter: GpuEmitter, chain: Chain) -> None:
        self.emitter, self.chain, self.code = emitter, chain, emitter.code()
        first, second, storage = chain.first, chain.second, emitter.storage
        first.take_matrices_apart()
        second.take_matrices_apart()
        assert isinstance(first.depth, int) and isinstance(second.columns, int)
        self.depth, self.width = (-(-n // 16) * 16 for n in (first.depth, second.columns))
        self.tile = 64 if self.depth + self.width <= 128 else 32
        self.left, self.keys = (
            Slice(first, LEFT, _HEIGHT, self.depth),
            Slice(first, RIGHT, self.tile, self.depth),
        )
        self.values = Slice(second, RIGHT, self.width, self.tile, self.keys.end)
        totals = 2 * _HEIGHT * (min(self.width, _FINISHED_AT_ONCE) + 8)
        self.halves = self.code.array(F16, max(self.left.end, 2 * self.values.end, totals))
        self.blocks, self.first_row, (self.top, _) = second.block(self.code, _HEIGHT, self.width)

        space = first.value.space
        self.work = Compute(storage, Body(space, storage.fusion.domain(first.value), chain.between))
        last = self.code.size(first.sheet) - 1
        self.rows = [
            self.first_row + apply("min", self.top + WARP_NUMBER * 16 + GROUP + k, last) for k in (0, 8)
        ]
        self.known: list[dict[Node, Node]] = [{}, {}]
        """The reductions of those two rows."""

    def launch(self) -> plan.Step:
        code, stage = self.code, self._stage(self.code.size(0))
        stage.fetch(self.left, self.top, code.size(0))
        await_slices(code)
        self.fragments = [
            code.variables(stage.fragments(self.left, WARP_NUMBER * 16, 0, inner))
            for inner in range(0, self.depth, 16)
        ]
        code.barrier()
        passes = list(self.chain.passes)
        while passes:
            reductions = passes.pop(0)
            if passes and _sums_exponentials(passes[0], reductions):
                self._reduce_online(reductions[0], passes.pop(0)[0])
            else:
                self._reduce(reductions)
        sums = code.variables([constant(0, F32)] * (self.width // 2))
        self._along(functools.partial(self._multiply, sums), with_values=True)
        self._finish(sums)
        return self.emitter.launch(code, "products", self.blocks, THREADS)

    def _stage(self, turn: Node) -> Stage:
        return Stage(self.code, self.halves, self.first_row, (turn & 1) * self.values.end)

    def _along(self, use: Callable[[Stage, _Terms], None], with_values: bool = False) -> None:
        """While one tile is used, the slices for the next are on their way."""
        code, columns = self.code, self.chain.first.columns
        turns, zero = code.size(size.ceil_divide(columns, self.tile)), code.size(0)
        with code.loop(0, turns + 1, unroll=1) as turn:
            with code.when(turn < turns, guards=False):
                self._stage(turn).fetch(self.keys, turn * self.tile, zero)
                if with_values:
                    self._stage(turn).fetch(self.values, zero, turn * self.tile)
            with code.when(turn > 0, guards=False):
                stage, left = self._stage(turn - 1), code.variable((turn - 1) * self.tile)
                scores = code.variables([constant(0, F32)] * (self.tile // 2))
                self._add_products(scores, stage, self.keys, self.fragments)
                use(stage, functools.partial(self._terms, scores, left))
            await_slices(code)

    def _add_products(
        self, sums: Sequence[Node], stage: Stage, right: Slice, left: Sequence[list[Node]]
    ) -> None:
        for step, own in enumerate(left):
            results = [
                mma(own, stage.fragments(right, 0, 2 * k & -16, 16 * step)[k // 4 % 2 :: 2], sums[k : k + 4])
                for k in range(0, len(sums), 4)
            ]
            self.code.assign(sums, [vectors.extract(result, k) for result in results for k in range(4)])

    def _terms(
        self, scores: Sequence[Node], left: Node, value: Node, filler: Node | None
    ) -> list[list[Node]]:
        code, count, terms = self.code, self.code.size(self.chain.first.columns), list[Node]()
        places = [(k // 2 % 2, k // 4 * 8 + k % 2) for k in range(len(scores))]
        for score, (half, column) in zip(scores, places, strict=True):
            point = self.work.point(
                code, self.rows[half], apply("min", left + 2 * MEMBER + column, count - 1)
            )
            terms.append(
                self.work.evaluate(point, [value], {self.chain.first.value: score} | self.known[half])[value]
            )
        if filler is not None:
            code.assign(variables := code.variables([filler] * len(terms)), terms)
            with code.when(left + self.tile > count):
                terms, rest = variables, (count - left - 2 * MEMBER).cast(I32)
                code.assign(
                    terms, [select(rest > at, x, filler) for x, (_, at) in zip(terms, places, strict=True)]
                )
        return [[x for x, (own, _) in zip(terms, places, strict=True) if own == half] for half in (0, 1)]

    def _reduce(self, reductions: Sequence[Node]) -> None:
        code = self.code
        totals = {v: code.variables([primitives.Reduction.of(v).identity(v)] * 2) for v in reductions}

        def use(stage: Stage, terms: _Terms) -> None:
            for value, pair in totals.items():
                own, (operand,) = primitives.Reduction.of(value), value.operands
                filler = None if own.operation in ("max", "min") else own.identity(value)
                rows = _addends(terms, value) if own.operation == "sum" else terms(operand, filler)
                code.assign(
                    pair, [functools.reduce(own.combine, row, x) for row, x in zip(rows, pair, strict=True)]
                )

        self._along(use)
        for value, pair in totals.items():
            self._conclude(value, pair)

    def _reduce_online(self, peak: Node, total: Node) -> None:
        """Both in one pass: whenever the greatest so far grows, the sum so far is scaled down."""
        code, (score,) = self.code, peak.operands
        peaks, totals = (code.variables([primitives.Reduction.of(v).identity(v)] * 2) for v in (peak, total))

        def use(stage: Stage, terms: _Terms) -> None:
            before, larger = code.variables(peaks), primitives.Reduction.of(peak).combine
            rows = zip(terms(score, None), peaks, strict=True)
            code.assign(peaks, [functools.reduce(larger, row, old) for row, old in rows])
            # Until a score counts, -inf less itself must not spoil the sum.
            shifts = code.variables(select(x.equal(-math.inf), 0, x) for x in peaks)
            for known, shift in zip(self.known, shifts, strict=True):
                known[peak] = shift
            scaled = map(_rescaled, totals, before, shifts)
            rows = zip(_addends(terms, total), scaled, strict=True)
            code.assign(totals, [functools.reduce(operator.add, row, old) for row, old in rows])

        self._along(use)
        own = code.variables(peaks)
        self._conclude(peak, peaks)
        code.assign(totals, list(map(_rescaled, totals, own, peaks)))
        self._conclude(total, totals)

    def _conclude(self, value: Node, pair: Sequence[Node]) -> None:
        """Four threads share each row."""
        combine = primitives.Reduction.of(value).combine
        for exchange in map(instructions.Exchange, (1, 2)):
            self.code.assign(pair, [combine(total, node(exchange, total.dtype, (), total)) for total in pair])
        for known, total in zip(self.known, pair, strict=True):
            known[value] = total

    def _multiply(self, sums: Sequence[Node], stage: Stage, terms: _Terms) -> None:
        factor = self.chain.second.value.operands[0]
        # One instruction rounds a pair.
        wide = (
            factor.operands[0] if factor.is_a(primitives.Cast) and factor.operands[0].dtype is F32 else factor
        )
        rows = terms(wide, constant(0, wide.dtype))
        words = self.code.variables(
            node(instructions.Word(), I32, (), vectors.pack(row[k : k + 2]).cast(F16))
            for k in range(0, len(rows[0]), 2)
            for row in rows
        )
        self._add_products(sums, stage, self.values, [words[k : k + 4] for k in range(0, len(words), 4)])

    def _finish(self, sums: Sequence[Node]) -> None:
        """The sums go through shared memory, so that what follows the product is written once."""
        code, product, width = self.code, self.chain.second, min(self.width, _FINISHED_AT_ONCE)
        totals, pitch, across = replace(self.halves, dtype=F32), width + 8, _FINISHED_AT_ONCE // 4
        (first, x), start = (
            divided_in_32_bits(THREAD, code.size(across)),
            (WARP_NUMBER * 16 + GROUP) * pitch + 2 * MEMBER,
        )
        with code.loop(0, self.width, width, unroll=1) as left:
            for k in range(0, len(sums), 2):
                part, column = divmod(k // 4 * 8, width)
                place, pair = start + (k // 2 % 2 * 8 * pitch + column), vectors.pack(sums[k : k + 2])
                code.store(Store(totals, place, (pair,), 2, aligned=True, when=left.equal(part * width)))
            code.barrier()
            with code.loop(
                first, apply("min", code.size(product.sheet) - self.top, _HEIGHT), THREADS // across
            ) as y:
                work = Finish(product.storage, product, totals, y * pitch - left)
                right = apply("min", left + width, code.size(product.columns))
                self.emitter.side_by_side(
                    code, work, self.first_row + self.top + y, left, right, x, code.size(across)
                )
            code.barrier()


def _narrow(total: Node) -> Node:
    """What a sum adds up, before it is widened."""
    (term,) = total.operands
    return term.operands[0] if term.primitive == primitives.Cast(for_a_sum=True) else term


def _addends(terms: _Terms, total: Node) -> list[list[Node]]:
    """Up to eight terms are added before they are widened."""
    term = _narrow(total)
    rows = terms(term, constant(0, term.dtype))
    if term is total.operands[0]:
        return rows
    runs = ([[x.cast(F32) for x in row[k : k + 8]] for k in range(0, len(row), 8)] for row in rows)
    return [[functools.reduce(operator.add, run).cast(total.dtype) for run in row] for row in runs]


def _sums_exponentials(totals: Sequence[Node], peaks: Sequence[Node]) -> bool:
    """Whether they are `sum(exp(x - max(x)))` and that `max(x)`."""
    if [primitives.Reduction.of(value).operation for value in (*totals, *peaks)] != ["sum", "max"]:
        return False
    return peaks[0].dtype is F32 and _narrow(totals[0]) is apply("exp", peaks[0].operands[0] - peaks[0])


def _rescaled(total: Node, old_peak: Node, new_peak: Node) -> Node:
    return total * apply("exp", old_peak - new_peak).cast(total.dtype)
