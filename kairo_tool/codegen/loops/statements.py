"""A kernel's statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.costs import Level
from kairo_tool.codegen.loops.instructions import Argument, Instruction
from kairo_tool.ir.node import Node, walk


@dataclass(frozen=True)
class Store:
    """Of `lanes` consecutive elements, each of which has these real `parts`."""

    buffer: Buffer
    offset: Node
    parts: tuple[Node, ...]
    lanes: int = 1
    aligned: bool = False
    when: Node | None = None
    """A scalar condition."""
    waits: bool = False
    """Whether nothing is computed for it, or for those after it, until the stores before it are done."""

    @property
    def values(self) -> tuple[Node, ...]:
        return (*self.parts, self.offset) if self.when is None else (*self.parts, self.offset, self.when)


@dataclass(frozen=True)
class Prefetch(Store):
    """Asks for its place to be brought into the cache. No place is a fault."""

    parts: tuple[Node, ...] = ()


@dataclass(frozen=True)
class AsyncCopy(Store):
    """Of one aligned load of 16 bytes, to shared memory. It is done by the next `AwaitCopies`."""


@dataclass(frozen=True)
class Statement:
    @property
    def values(self) -> tuple[Node, ...]:
        """Those that it computes itself, and not in its blocks."""
        return tuple(member for member in vars(self).values() if isinstance(member, Node))

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()

    def with_blocks(self, blocks: Sequence[Block]) -> Statement:
        return self

    def with_values(self, new: Callable[[Node], Node]) -> Statement:
        return replace(self, **{key: new(x) for key, x in vars(self).items() if isinstance(x, Node)})


Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Define(Statement):
    """A new variable, which lasts to the end of the block."""

    variable: Node
    value: Node

    @property
    def values(self) -> tuple[Node, ...]:
        return (self.value,)


@dataclass(frozen=True)
class Update(Statement):
    """All of its values are computed first, and then stored and assigned."""

    stores: tuple[Store, ...]
    assignments: tuple[tuple[Node, Node], ...]
    follows_loads: bool = False
    """Whether all that a load makes possible is computed before the next, which frees its register early."""

    @property
    def values(self) -> tuple[Node, ...]:
        stored = (value for store in self.stores for value in store.values)
        return (*(value for _, value in self.assignments), *stored)

    def with_values(self, new: Callable[[Node], Node]) -> Statement:
        stores = (
            replace(
                s,
                offset=new(s.offset),
                parts=tuple(map(new, s.parts)),
                when=s.when if s.when is None else new(s.when),
            )
            for s in self.stores
        )
        assignments = tuple((variable, new(value)) for variable, value in self.assignments)
        return replace(self, stores=tuple(stores), assignments=assignments)


@dataclass(frozen=True)
class Choose(Statement):
    """A new pointer, which is one of two others."""

    pointer: str
    condition: Node
    if_true: str
    if_false: str


@dataclass(frozen=True)
class Barrier(Statement):
    """The threads of a GPU's block wait for each other."""


@dataclass(frozen=True)
class AwaitCopies(Statement):
    """A thread waits for its own."""


@dataclass(frozen=True)
class For(Statement):
    counter: Node
    start: Node
    stop: Node
    step: Node
    body: Block
    unroll: int | None = None

    @property
    def values(self) -> tuple[Node, ...]:
        return self.start, self.stop, self.step

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def with_blocks(self, blocks: Sequence[Block]) -> Statement:
        return replace(self, body=blocks[0])


@dataclass(frozen=True)
class While(Statement):
    condition: Node
    body: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def with_blocks(self, blocks: Sequence[Block]) -> Statement:
        return replace(self, body=blocks[0])


@dataclass(frozen=True)
class If(Statement):
    """What does not change in a loop is computed before the loop, but never before an `If` that `guards`
    it."""

    condition: Node
    then: Block
    otherwise: Block = ()
    guards: bool = True

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise

    def with_blocks(self, blocks: Sequence[Block]) -> Statement:
        return replace(self, then=blocks[0], otherwise=blocks[1])


@dataclass(frozen=True)
class Function:
    """A whole kernel. Launches of equal ones share their code."""

    body: Block
    arrays: tuple[tuple[str, int], ...] = ()
    """The pointer and the bytes of each of its own: on a CPU's stack, or in a GPU's shared memory."""
    threads: int = 1
    """In a GPU's block."""
    versions: tuple[Level, ...] = (Level.BASELINE, Level.AVX2)
    decays: bool = False
    """Whether a CPU takes subnormals as 0 in it."""
    in_place: bool = False
    """Whether two of its buffers may be the same."""
    place: int = field(default=0, compare=False)
    places: Mapping[Node, int] = field(default_factory=dict, compare=False)
    """The ids of the ops that it, and each of its values, are for."""

    @cached_property
    def written(self) -> set[str]:
        updates = (statement for statement in statements_in(self.body) if isinstance(statement, Update))
        return {store.buffer.address for update in updates for store in update.stores if store.parts}

    @cached_property
    def parameters(self) -> dict[int, bool]:
        """The numbers of the arguments that it uses, each with whether it is a pointer."""
        numbers, pointers = set[int](), set[str]()
        for primitive in (value.primitive for value in values_in(self.body)):
            if isinstance(primitive, Argument):
                numbers.add(primitive.number)
            elif isinstance(primitive, Instruction):
                pointers.update(primitive.pointers)
        for statement in statements_in(self.body):
            if isinstance(statement, Update):
                pointers.update(store.buffer.address for store in statement.stores)
            elif isinstance(statement, Choose):
                pointers |= {statement.if_true, statement.if_false}
        addresses = {int(pointer[2:]) for pointer in pointers if is_argument(pointer)}
        return {number: number in addresses for number in sorted(numbers | addresses)}


def argument_pointer(number: int) -> str:
    return f"%p{number}"


def is_argument(pointer: str) -> bool:
    return pointer.startswith("%p") and pointer[2:].isdecimal()


def statements_in(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from statements_in(inner)


def values_in(block: Iterable[Statement]) -> Iterator[Node]:
    return walk(value for statement in statements_in(block) for value in statement.values)


def substituted(block: Block, replacements: Mapping[Node, Node]) -> Block:
    new = dict(replacements)

    def value_for(root: Node) -> Node:
        for value in walk([root], lambda v: () if v in new else v.operands):
            if value not in new:
                operands = tuple(new[operand] for operand in value.operands)
                new[value] = value if operands == value.operands else value.with_operands(operands)
        return new[root]

    def rewritten(statements: Block) -> Block:
        return tuple(s.with_values(value_for).with_blocks(list(map(rewritten, s.blocks))) for s in statements)

    return rewritten(block)


def assigned_in(*blocks: Block) -> list[Node]:
    """The variables from outside that they change."""
    assigned: list[Node] = []
    for block in blocks:
        own: set[Node] = set()
        for statement in block:
            if isinstance(statement, Define):
                own.add(statement.variable)
            changed = [v for v, _ in statement.assignments] if isinstance(statement, Update) else []
            assigned += (v for v in (*changed, *assigned_in(*statement.blocks)) if v not in own)
    return list(dict.fromkeys(assigned))
