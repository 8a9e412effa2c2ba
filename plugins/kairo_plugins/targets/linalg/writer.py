"""Writes ops on tensors."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from kairo_plugins.targets.linalg.values import Array, Coordinate, Named, Read, ScalarPrinter
from kairo_tool.api import (
    I32,
    I64,
    DType,
    Function,
    Node,
    Scope,
    Scopes,
    Size,
    constant,
    node,
    region,
    size,
    walk,
)

Coordinates = Sequence[Node]
Carried = Node | Array
C = TypeVar("C", bound=Carried)
_SIZE_OPS = {"+": "addi", "-": "subi", "*": "muli", "min": "minsi", "max": "maxsi", "//": "floordivsi"}
_COMPARISONS = {"<": "slt", "==": "eq"}


class Writer:
    def __init__(self) -> None:
        self.scopes = Scopes()
        self.emit = self.scopes.value
        self.sizes: dict[Size, str] = {}
        """The name of each as an index. All are computed in the function's own block."""
        self._printer = ScalarPrinter(Function(()), self.scopes)
        self._legaliser = ScalarPrinter.legaliser({})

    # Scalars.

    def index(self, value: Size) -> str:
        if isinstance(value, int):
            return self.emit(f"arith.constant {value} : index", 0)
        if not isinstance(value, str) and value not in self.sizes:
            self.sizes[value] = self._formula(value.op, *map(self.index, value.operands))
        return self.sizes[value]

    def _formula(self, op: str, a: str, b: str, *rest: str) -> str:
        if op == "select":
            return self.emit(f"arith.select {self._is_true(a)}, {b}, {rest[0]} : index", 0)
        if op in _COMPARISONS:
            holds = self.emit(f"arith.cmpi {_COMPARISONS[op]}, {a}, {b} : index", 0)
            return self.emit(f"arith.select {holds}, {self.index(1)}, {self.index(0)} : index", 0)
        if op == "%":
            return self._formula("-", a, self._formula("*", self._formula("//", a, b), b))
        # A divisor is positive wherever the quotient is used.
        b = self._formula("max", b, self.index(1)) if op == "//" else b
        return self.emit(f"arith.{_SIZE_OPS[op]} {a}, {b} : index", 0)

    def _is_true(self, index: str) -> str:
        return self.emit(f"arith.cmpi ne, {index}, {self.index(0)} : index", 0)

    def number(self, value: Size) -> Node:
        return (
            constant(value, I64) if isinstance(value, int) else node(Named(self.index(value), True), I64, ())
        )

    def scalars(self, values: Iterable[Node], given: Mapping[Node, str] = {}) -> list[str]:
        roots, names = [self._legaliser.legal(value) for value in values], dict(given)
        for value in walk(roots, lambda v: () if v in names else v.operands):
            if value not in names:
                names[value] = self._printer.value(value, [names[operand] for operand in value.operands])
        return [names[root] for root in roots]

    def require(self, condition: Size | Node, message: str) -> None:
        (holds,) = (
            self.scalars([condition])
            if isinstance(condition, Node)
            else [self._is_true(self.index(condition))]
        )
        text = re.sub("%(ld|g|%)", lambda found: "%" if found[1] == "%" else "?", message)
        escaped = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
            for byte in text.encode()
        )
        self.scopes.line(f'cf.assert {holds}, "{escaped}"')

    # Tensors.

    def define(self, op: str, element: str, shape: Sequence[Size]) -> Array:
        """`op` ends where its result's type is to follow."""
        array = Array("", element, tuple(shape))
        return replace(array, name=self.scopes.effect(op + array.type))

    def empty(self, element: str, shape: Sequence[Size]) -> Array:
        return self.define(
            f"tensor.empty({', '.join(self.index(n) for n in shape if not isinstance(n, int))}) : ",
            element,
            shape,
        )

    def filled(self, value: Node, shape: Sequence[Size]) -> Array:
        (name,), empty = self.scalars([value]), self.empty(value.dtype, shape)
        return self.define(
            f"linalg.fill ins({name} : {value.dtype}) outs({listed(empty)}) -> ", value.dtype, shape
        )

    def table(self, values: np.ndarray, dtype: DType) -> Array:
        if not values.size:
            return self.empty(dtype, values.shape)
        data = np.ascontiguousarray(values, dtype.numpy).tobytes().hex().upper()
        return self.define(f'arith.constant dense<"0x{data}"> : ', dtype, values.shape)

    def map(
        self, shape: Sequence[Size], at: Callable[[Coordinates], Sequence[Node]], is_complex: bool = False
    ) -> list[Array]:
        """A tensor for each value that `at` gives of a point; or one that has them as its elements' parts."""
        values = at(_coordinates(len(shape)))
        elements = [f"complex<{values[0].dtype}>"] if is_complex else [value.dtype for value in values]
        return self._generic(
            shape, (), [self.empty(element, shape) for element in elements], lambda _: values
        )

    def sum(self, shape: Sequence[Size], depth: Size, term: Callable[[Coordinates, Node], Node]) -> Array:
        """At each point, that of so many terms."""
        *point, inner = _coordinates(len(shape) + 1)
        value = term(point, inner)
        return self._generic(
            shape, [depth], [self.filled(constant(0, value.dtype), shape)], lambda sums: [sums[0] + value]
        )[0]

    def never_empty(self, array: Array) -> Array:
        """With a zero at the end of each axis that may have no length, so that a clamped index can be
        read."""
        widths = [int(size.less(0, n) != 1) for n in array.shape]
        if not any(widths):
            return array
        (zero,), indices = (
            self.scalars([constant(0, array.dtype)]),
            (f"{self.scopes.fresh_name()}: index" for _ in widths),
        )
        body = region([f"^padding({', '.join(indices)}):", f"tensor.yield {zero} : {array.element}"])
        pad = f"tensor.pad {array.name} low{[0] * len(widths)} high{widths} {body} : {array.type} to "
        return self.define(pad, array.element, list(map(size.add, array.shape, widths)))

    def reduce(
        self, array: Array, axes: Sequence[int], start: Node, combine: Callable[[Node, Node], Node]
    ) -> Array:
        result = self.filled(start, [n for k, n in enumerate(array.shape) if k not in axes])
        value, total = (self.scopes.fresh_name() for _ in range(2))
        with self.region() as lines:
            (combined,) = self.scalars(
                [combine(*(node(Named(name), start.dtype, ()) for name in (total, value)))]
            )
            self.scopes.line(f"linalg.yield {combined} : {start.dtype}")
        head = f"linalg.reduce ins({listed(array)}) outs({listed(result)}) dimensions = {list(axes)}"
        return replace(
            result,
            name=self.scopes.effect(
                f"{head} ({value}: {start.dtype}, {total}: {start.dtype}) {region(lines)}"
            ),
        )

    def inserted(self, value: Node, array: Array, *indices: Node) -> Array:
        name, *places = self.scalars([value, *indices])
        place = ", ".join(map(self._printer.index, places))
        return self.define(f"tensor.insert {name} into {array.name}[{place}] : ", array.element, array.shape)

    def with_slice(self, part: Array, array: Array, *position: Node) -> Array:
        """With `part` at that position of its first axes."""
        offsets = [*map(self._printer.index, self.scalars(position)), *["0"] * len(part.shape)]
        sizes = ["1"] * len(position) + [str(n) if isinstance(n, int) else self.index(n) for n in part.shape]
        where = " ".join(f"[{', '.join(each)}]" for each in (offsets, sizes, ["1"] * len(sizes)))
        insert = f"tensor.insert_slice {part.name} into {array.name}{where} : {part.type} into "
        return self.define(insert, array.element, array.shape)

    def _generic(
        self,
        shape: Sequence[Size],
        depth: Sequence[Size],
        outputs: Sequence[Array],
        body: Callable[[list[Node]], Sequence[Node]],
    ) -> list[Array]:
        """An element that is read along whole axes becomes an operand, with an indexing map."""
        loops, names = (*shape, *depth), [self.scopes.fresh_name() for _ in outputs]
        values = body([node(Named(name), out.dtype, ()) for name, out in zip(names, outputs, strict=True)])
        reads = {
            read: (Read.of(read).array, own)
            for read in walk(values)
            if (own := _indexing(read, loops)) is not None
        }
        operands = list(dict.fromkeys(reads.values()))
        if depth and not any(f"d{len(shape)}" in own for _, own in operands):
            operands.append(
                (self.empty(I32, depth), (f"d{len(shape)}",))
            )  # it only gives the loop its length
        arguments = {operand: self.scopes.fresh_name() for operand in operands}
        with self.region() as lines:
            given = {r: self._printer.part(arguments[x], x[0], Read.of(r).part) for r, x in reads.items()}
            results = self.scalars(values, given)
            if len(results) > len(outputs):
                results = [self.emit(f"complex.create {', '.join(results)} : {outputs[0].element}")]
            self.scopes.line(
                f"linalg.yield {', '.join(results)} : {', '.join(out.element for out in outputs)}"
            )
        dimensions = [f"d{k}" for k in range(len(loops))]
        indexings = [*(own for _, own in operands), *[dimensions[: len(shape)]] * len(outputs)]
        maps = ", ".join(f"affine_map<({', '.join(dimensions)}) -> ({', '.join(own)})>" for own in indexings)
        kinds = json.dumps(["parallel"] * len(shape) + ["reduction"] * len(depth))
        arrays = [array for array, _ in operands]
        block = ", ".join(
            f"{name}: {a.element}"
            for name, a in zip((*arguments.values(), *names), (*arrays, *outputs), strict=True)
        )
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}}\n    "
        head += f"ins({listed(*arrays)}) " * bool(arrays) + f"outs({listed(*outputs)})"
        return self._results(
            f"{head} {region([f'^point({block}):', *lines])} -> ({', '.join(out.type for out in outputs)})",
            outputs,
        )

    # Control.

    @contextmanager
    def region(self) -> Iterator[list[str]]:
        scopes = self.scopes
        scopes.open.append(scope := Scope(0))
        scopes.level += 1
        yield scope.lines
        scopes.open.pop()
        scopes.level -= 1

    def loop(
        self, count: Size, initial: Sequence[C], body: Callable[[Node, list[C]], Sequence[C]]
    ) -> list[C]:
        first, counter = self._names(initial), self.scopes.fresh_name()
        inner = [self.scopes.fresh_name() for _ in initial]
        with self.region() as lines:
            self._yield(
                body(
                    node(Named(counter, True), I64, ()),
                    list(map(_renamed, initial, inner)),
                )
            )
        carried = ", ".join(f"{name} = {value}" for name, value in zip(inner, first, strict=True))
        head = f"scf.for {counter} = {self.index(0)} to {self.index(count)} step {self.index(1)}"
        return self._results(f"{head} iter_args({carried}) -> ({_types(initial)}) {region(lines)}", initial)

    def changed_if(self, condition: Node, array: Array, change: Callable[[], Array]) -> Array:
        (holds,) = self.scalars([condition])
        with self.region() as then:
            self._yield([change()])
        with self.region() as otherwise:
            self._yield([array])
        branch = f"scf.if {holds} -> {array.type} {region(then)} else {region(otherwise)}"
        return self._results(branch, [array])[0]

    def _names(self, values: Sequence[Carried]) -> list[str]:
        scalars = iter(self.scalars(value for value in values if isinstance(value, Node)))
        return [value.name if isinstance(value, Array) else next(scalars) for value in values]

    def _yield(self, values: Sequence[Carried]) -> None:
        self.scopes.line(f"scf.yield {', '.join(self._names(values))} : {_types(values)}")

    def _results(self, op: str, like: Sequence[C]) -> list[C]:
        name = self.scopes.fresh_name()
        self.scopes.line(f"{name}:{len(like)} = {op}" if len(like) > 1 else f"{name} = {op}")
        return [_renamed(value, f"{name}#{k}" if len(like) > 1 else name) for k, value in enumerate(like)]


def listed(*arrays: Array) -> str:
    return f"{', '.join(array.name for array in arrays)} : {_types(arrays)}"


def _coordinates(count: int) -> list[Node]:
    return [node(Coordinate(k), I64, ()) for k in range(count)]


def _indexing(value: Node, loops: Sequence[Size]) -> tuple[str, ...] | None:
    if not isinstance(read := value.primitive, Read):
        return None
    results = []
    for index, length in zip(value.operands, read.array.shape, strict=True):
        if index.is_a(Coordinate) and loops[loop := Coordinate.of(index).loop] == length:
            results.append(f"d{loop}")
        elif index.value == 0 and length == 1:
            results.append("0")
        else:
            return None
    return tuple(results)


def _renamed(value: C, name: str) -> C:
    return cast(
        C, replace(value, name=name) if isinstance(value, Array) else node(Named(name), value.dtype, ())
    )


def _types(values: Iterable[Carried]) -> str:
    return ", ".join(value.type if isinstance(value, Array) else value.dtype for value in values)
