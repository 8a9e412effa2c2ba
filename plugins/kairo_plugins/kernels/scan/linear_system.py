"""A scan kernel, seen as `states[n + 1] = A states[n] + b[n]`.

Its nodes fall into three parts. The *core* is linear in the states, and has to go through time in
order. What feeds it and what is made of its results have independent points, and meet it in tiles.
"""

from collections.abc import Mapping, Sequence

from kairo_plugins.kernels.scan.linearity import Linearity, linearity
from kairo_plugins.kernels.scan.recurrences import Method, Recurrence
from kairo_tool.api import BOOL, F64, I32, DType, Node, constant, graph, select, vectors, walk
from kairo_tool.api import primitives as p

Vector = Sequence[Node | None]
"""An entry for each state; None is a zero."""
Matrix = Mapping[tuple[int, int], Node]


class LinearSystem:
    def __init__(self, recurrence: Recurrence) -> None:
        self.recurrence, self.states = recurrence, recurrence.body.states
        self.varying = recurrence.method is Method.VARYING_SCAN
        self.joinable = self.varying or recurrence.method is Method.SCAN
        self._kinds = dict.fromkeys(self.states, Linearity.INVARIANT)
        for value in recurrence.nodes:
            if value not in self._kinds and not recurrence.storage.fusion.is_loaded(value, recurrence.body):
                self._kinds[value] = linearity(value, self._kinds)

        self.core = self._find_core()
        """Operands first, with the states and the inputs."""
        self.inputs = [
            value for value in self.core if not value.is_a(p.State) and not self._core_operands(value)
        ]
        inside = set(self.core)
        around = recurrence.storage.fusion.computed(recurrence.body, recurrence.body.stored, inside)
        self.outputs = [value for value in around if value in inside and self._is_stateful(value)]
        operands = (operand for value in self.core if value not in self.inputs for operand in value.operands)
        self.scalars = [
            scalar for scalar in dict.fromkeys(operands) if not scalar.space and scalar.value is None
        ]
        self.entries = self._find_entries() if self.joinable else []

    def _is_stateful(self, value: Node) -> bool:
        return self._kinds.get(value, Linearity.FREE) is not Linearity.FREE

    def _core_operands(self, value: Node) -> list[Node]:
        # A cast to a wider type is made in the core, which keeps the tile small.
        widens = (
            value in self._kinds and value.is_a(p.Cast) and value.operands[0].dtype.bits < value.dtype.bits
        )
        return (
            [operand for operand in value.operands if operand.space]
            if widens or self._is_stateful(value)
            else []
        )

    def _find_core(self) -> list[Node]:
        core = dict.fromkeys(walk([*self.recurrence.updates, *self.states], self._core_operands))
        for value in self.recurrence.nodes:
            # Sums of what is there already join it, so that fewer values have to leave it.
            linear = self._is_stateful(value) and self._kinds[value] is not Linearity.NONLINEAR
            if linear and all(operand in core for operand in self._core_operands(value)):
                core[value] = None
        return list(core)

    def _find_entries(self) -> list[tuple[int, int]]:
        """Where a power of A may not be zero."""
        unknown = {value: vectors.variable("any", value.dtype) for value in (*self.inputs, *self.scalars)}
        values = self.step([vectors.variable("any", state.dtype) for state in self.states], unknown)

        def fed_by(j: int) -> list[int]:
            return [i for i, entry in enumerate(self.propagate(self.unit(j), values)) if entry is not None]

        feeds = list(map(fed_by, range(len(self.states))))
        return [(i, j) for j in range(len(self.states)) for i in sorted(graph.walk([j], feeds.__getitem__))]

    def unit(self, position: int) -> Vector:
        return [constant(1, self.number_type(k)) if k == position else None for k in range(len(self.states))]

    def number_type(self, position: int) -> DType:
        """What stretches are joined in."""
        dtype = self.states[position].dtype
        return F64 if dtype.is_float else dtype

    def step(self, states: Sequence[Node], given: Mapping[Node, Node]) -> dict[Node, Node]:
        """The core's code at one sample, from that of its inputs and scalars."""
        values = dict(given) | {
            state: value.cast(state.dtype) for state, value in zip(self.states, states, strict=True)
        }
        for value in self.core:
            if value not in values:
                values[value] = vectors.mapped(
                    value, [values.get(operand, operand) for operand in value.operands]
                )
        return values

    def following(self, values: Mapping[Node, Node]) -> list[Node]:
        return [values[update].cast(self.number_type(k)) for k, update in enumerate(self.recurrence.updates)]

    def propagate(self, vector: Vector, values: Mapping[Node, Node]) -> Vector:
        """A times `vector`: the core with its inputs left out. `values` has the weights, from `step`."""
        parts = dict(zip(self.states, vector, strict=True))
        for value in self.core:
            if value not in parts and self._is_stateful(value):
                weights = [values.get(operand, operand) for operand in value.operands]
                parts[value] = _linear_part(
                    value, [parts.get(operand) for operand in value.operands], weights
                )
        return [parts.get(update) for update in self.recurrence.updates]

    def apply(self, matrix: Matrix, vector: Vector, plus: Vector | None = None) -> list[Node]:
        totals = list(plus or [None] * len(vector))
        for (i, j), entry in matrix.items():
            if (term := vector[j]) is not None:
                totals[i] = vectors.multiply_add(entry, term, totals[i])
        return self.filled(totals)

    def filled(self, vector: Vector) -> list[Node]:
        return [
            constant(0, self.number_type(k)) if entry is None else entry for k, entry in enumerate(vector)
        ]

    def column(self, matrix: Matrix, j: int) -> Vector:
        return [matrix.get((i, j)) for i in range(len(self.states))]

    # A *summary* is what a stretch of time does to the states: where it takes zero, and then, if A
    # varies, the entries of the product of its As.

    def empty_summary(self, states: Vector | None = None) -> list[Node]:
        identity = [constant(i == j, self.number_type(i)) for i, j in self.entries if self.varying]
        return [*self.filled(states or [None] * len(self.states)), *identity]

    def split(self, summary: Sequence[Node]) -> tuple[Sequence[Node], Matrix]:
        count = len(self.states)
        return summary[:count], dict(zip(self.entries, summary[count:], strict=False))

    def extend(
        self, summary: Sequence[Node], given: Mapping[Node, Node]
    ) -> tuple[list[Node], dict[Node, Node]]:
        """The summary after one more sample, and the core's values at it. It may be the states alone."""
        states, matrix = self.split(summary)
        values = self.step(states, given)
        columns = [self.filled(self.propagate(self.column(matrix, j), values)) for j in range(len(states))]
        return [*self.following(values), *(columns[j][i] for i, j in matrix)], values

    def combine(self, earlier: Sequence[Node], later: Sequence[Node], matrix: Matrix) -> list[Node]:
        """The summary of two stretches, where `matrix` is the later one's."""
        (states, product), (response, _) = self.split(earlier), self.split(later)
        columns = [self.apply(matrix, self.column(product, j)) for j in range(len(states))]
        return [*self.apply(matrix, states, response), *(columns[j][i] for i, j in product)]


def tile_type(value: Node) -> DType:
    return I32 if value.dtype is BOOL else value.dtype


def _linear_part(value: Node, parts: Vector, weights: Sequence[Node]) -> Node | None:
    """Of `value`, from the linear parts of its operands. Floats are all f64 here."""
    dtype = F64 if value.dtype.is_float else value.dtype
    if all(part is None for part in parts):
        return None
    a, b, c = [*parts, None, None][:3]
    match value.primitive:
        case p.Apply("add"):
            return a + b if a is not None and b is not None else b if a is None else a
        case p.Apply("sub"):
            return a if b is None else -b if a is None else a - b
        case p.Apply("neg") if a is not None:
            return -a
        case p.Apply("mul" | "mul_add") if a is not None or b is not None:
            factor, weight = (a, weights[1]) if a is not None else (b, weights[0])
            assert factor is not None
            return vectors.multiply_add(factor, weight.cast(dtype), c)
        case p.Apply("mul_add"):
            return c
        case p.Apply("div") if a is not None:
            return a / weights[1].cast(dtype)
        case p.Select():
            return select(weights[0], *(constant(0, dtype) if part is None else part for part in (b, c)))
    return a
