"""Puts loops around work, and makes launches of kernels. Each kind of processor has an emitter of its own."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from kairo_tool.codegen.costs import SUMMED_AT_ONCE, Footprint
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.code import Code
from kairo_tool.codegen.loops.instructions import Load, LoadEither, Variable
from kairo_tool.codegen.loops.statements import Block, Function, Statement, Update, statements_in, values_in
from kairo_tool.codegen.loops.verifier import verify_function
from kairo_tool.codegen.plan import Launch, Step
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.work import Work
from kairo_tool.ir import size
from kairo_tool.ir.dtype import BOOL
from kairo_tool.ir.node import Node, apply
from kairo_tool.ir.size import Size

ROW, COLUMN = vectors.variable("row"), vectors.variable("column")
"""Variables for code that is written before the loops around it are."""
_COSTLY_INSTRUCTIONS = 25


@dataclass
class Module:
    """The kernels of one scene."""

    has_lines: bool = False
    """Whether the code tells which line of the source it is for."""
    names: dict[Function, str] = field(default_factory=dict)
    place: int = 0
    """The id of the op that new kernels count for."""
    subject: str = ""
    """What the source calls their work. Their names begin with it."""


class Emitter:
    """Writes a kernel's loops, and gives the plan's steps that launch it."""

    def __init__(self, storage: Storage, module: Module) -> None:
        self.storage, self.module = storage, module

    def map(self, work: Work) -> Sequence[Step]:
        """Work whose points are independent."""
        raise NotImplementedError

    def sequential(self, work: Work) -> Sequence[Step]:
        """Work that goes through each row in order."""
        raise NotImplementedError

    def window(self, work: Work, width: int) -> Sequence[Step]:
        """Work whose points depend only on those at least `width` columns before."""
        raise NotImplementedError

    def map_like(self, value: Node, work: Work) -> list[Step]:
        """Outside a group's own steps: a map for the segments and the instances that compute a value."""
        return self.storage.over(self.storage.fusion.domain(value), lambda: self.map(work))

    def code(self) -> Code:
        """For a kernel with loops of its own."""
        return Code(self.module.has_lines)

    def launch(
        self, code: Code, name: str, tasks: Size, threads: int = 1, like: Work | None = None
    ) -> Launch:
        """Finishes a kernel. On a GPU, tasks are blocks. `like` says when it is due and how it is
        compiled."""
        like = like or Work(self.storage)
        function = Function(
            self.finished(code),
            tuple(code.arrays.items()),
            threads,
            like.versions,
            like.decays,
            like.in_place,
            self.module.place,
            code.places,
        )
        if function not in self.module.names:
            verify_function(function)
            self.module.names[function] = f"{self.module.subject}{name}{len(self.module.names)}"
        arguments = tuple(
            argument for argument, number in code.arguments.items() if number in function.parameters
        )
        return Launch(self.module.names[function], size.select(like.is_due, tasks, 0), arguments, threads)

    def finished(self, code: Code) -> Block:
        return tuple(code.statements)

    def footprint(self, work: Work) -> Footprint:
        code = self.code()
        work.emit(work.point(code, ROW, COLUMN))
        return footprint_of(code.statements)

    @contextmanager
    def stretches(self, code: Code, start: Node, stop: Node) -> Iterator[tuple[Node, Node]]:
        """Cuts a range that may take long, where a call can be stopped."""
        yield start, stop

    def along_row(self, code: Code, work: Work, row: Node) -> None:
        """One row in order, with the work's states in variables."""
        point = work.point(code, row, COLUMN)
        start, stop = work.first_column(point), code.size(work.last)

        def advance(states: list[Node], left: Node, right: Node) -> None:
            with code.loop(left, right, counter=COLUMN):
                stores, following = work.advance(point, states)
                code.assign(states, following, stores)

        states = code.variables(work.begin(point))
        if work.sums:
            with code.loop(start, stop, SUMMED_AT_ONCE) as left:
                advance(
                    sums := code.variables(work.begin(point)),
                    left,
                    apply("min", left + SUMMED_AT_ONCE, stop),
                )
                code.assign(states, [total + part for total, part in zip(states, sums, strict=True)])
        else:
            with self.stretches(code, code.variable(start), stop) as (left, right):
                advance(states, left, right)
        code.store(*work.end(point, states))


def written_aside(work: Work, point: Point) -> list[Statement]:
    """The work's statements at a point, which then knows its interior."""
    with point.code.aside() as statements:
        work.emit(point)
    return statements


def footprint_of(statements: Iterable[Statement]) -> Footprint:
    statements = list(statements)
    values, varying, of_data = list(values_in(statements)), set[Node](), set[Node]()
    for value in values:
        if (value.is_a(Variable) and value is not ROW) or not varying.isdisjoint(value.operands):
            varying.add(value)
            if value.is_a(Load, LoadEither) or not of_data.isdisjoint(value.operands):
                of_data.add(value)
    updates = (statement for statement in statements_in(statements) if isinstance(statement, Update))
    stored = sum(len(store.parts) for update in updates for store in update.stores)
    joins = any(
        v.dtype is BOOL and [x.dtype for x in v.operands if x in of_data] == [BOOL, BOOL] for v in of_data
    )
    return Footprint(
        len(values),
        stored + sum(value.is_a(Load, LoadEither) for value in values),
        instructions_for(varying),
        joins,
    )


def instructions_for(values: Iterable[Node]) -> int:
    return sum(_COSTLY_INSTRUCTIONS if value.primitive.is_costly else 1 for value in values)
