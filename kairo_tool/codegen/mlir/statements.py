"""Prints a kernel's statements as `scf`. Variables become the values that regions carry, and each value goes
to the outermost region in which its operands are known."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from kairo_tool.codegen.loops.instructions import Exchange, Instruction, Poll, Variable
from kairo_tool.codegen.loops.statements import (
    AsyncCopy,
    AwaitCopies,
    Barrier,
    Block,
    Choose,
    Define,
    For,
    Function,
    If,
    Statement,
    Update,
    While,
    assigned_in,
)
from kairo_tool.codegen.loops.vectors import runs_by_first_use
from kairo_tool.codegen.mlir.instructions import InstructionPrinter, type_of
from kairo_tool.codegen.mlir.scopes import Scope, Scopes, region
from kairo_tool.ir.node import Node, walk


class _Value(NamedTuple):
    name: str
    level: int


class FunctionPrinter:
    def __init__(
        self,
        function: Function,
        instructions: type[InstructionPrinter],
        location: Callable[[int], str] | None = None,
    ) -> None:
        """`location` gives what follows each op, from the id of the scene's op that it is for."""
        self.function, self._location, self._scopes = function, location or (lambda place: ""), Scopes()
        self.instructions = instructions(function, self._scopes)
        self._legaliser = instructions.legaliser(function.places)
        self._variables: dict[Node, _Value] = {}

    def body(self) -> str:
        for statement in self.function.body:
            self._statement(statement)
        return "\n".join(self._scopes.open[0].lines)

    def _statement(self, statement: Statement) -> None:
        scopes, instructions = self._scopes, self.instructions
        match statement:
            case Define(variable, value):
                self._set([variable], self._names([value]))
            case Update((AsyncCopy() as copy,)):
                scopes.line(instructions.copy(copy, *self._names([copy.offset, *copy.parts[0].operands])))
            case Update():
                self._update(statement)
            case Choose(pointer, condition, if_true, if_false):
                (holds,) = self._names([condition])
                a, b = (instructions.pointers.get(each, (each, 0))[0] for each in (if_true, if_false))
                instructions.pointers[pointer] = (
                    scopes.value(f"arith.select {holds}, {a}, {b} : !bytes"),
                    scopes.level,
                )
            case Barrier():
                self._names([])
                scopes.line(instructions.barrier)
            case AwaitCopies():
                self._names([])
                scopes.line(instructions.await_copies)
            case For():
                self._for(statement)
            case While():
                self._while(statement)
            case If():
                self._if(statement)

    def _update(self, update: Update) -> None:
        legaliser, known = self._legaliser, dict[Node, _Value]()
        following = self._names([value for _, value in update.assignments], known)
        starts = [0, *(k for k, store in enumerate(update.stores) if k and store.waits), len(update.stores)]
        for start, stop in itertools.pairwise(starts):
            batch = [legal for store in update.stores[start:stop] for legal in legaliser.legal_stores(store)]
            values = [
                *(part for store in batch for part in store.parts),
                *(x for store in batch for x in store.values),
            ]
            self._names(_in_order_of_loads(values) if update.follows_loads else [], known)
            names = dict(zip(values, self._names(values, known), strict=True))
            for store in batch:
                op = self.instructions.store(store, names)
                guarded = (
                    op
                    if store.when is None
                    else f"scf.if {names[store.when]} {region([op + self._scopes.location])}"
                )
                self._scopes.line(guarded)
        self._set([variable for variable, _ in update.assignments], following)

    def _for(self, loop: For) -> None:
        start, stop, step = self._names(loop.values)
        carried, counter = assigned_in(loop.body), self._scopes.fresh_name()
        inner = {variable: self._scopes.fresh_name() for variable in carried}
        head = f"scf.for {counter} = {start} to {stop} step {step}"
        head += f" iter_args({self._initial(inner)}) -> ({_types(carried)})" if carried else ""
        body = self._region(loop.body, {**inner, loop.counter: counter}, carried)
        hint = f" {{loop_annotation = #llvm.loop_annotation<unroll = <count = {loop.unroll} : i32>>}}"
        self._define(carried, f"{head} : i64 {body}{hint if loop.unroll else ''}")

    def _while(self, loop: While) -> None:
        carried = assigned_in(loop.body)
        before, inner = ({variable: self._scopes.fresh_name() for variable in carried} for _ in range(2))
        head = f"scf.while ({self._initial(before)}) : ({_types(carried)}) -> ({_types(carried)})"
        test = self._region((), before, carried, loop.condition)
        arguments = ", ".join(f"{name}: {type_of(variable)}" for variable, name in inner.items())
        body = self._region(loop.body, inner, carried).replace("{\n", f"{{\n^body({arguments}):\n", 1)
        self._define(carried, f"{head} {test} do {body}")

    def _if(self, branch: If) -> None:
        (condition,), changed = self._names(branch.values), assigned_in(*branch.blocks)
        arms = branch.blocks if changed or branch.otherwise else [branch.then]
        regions = [self._region(arm, {}, changed, guards=branch.guards) for arm in arms]
        self._define(
            changed,
            f"scf.if {condition}{f' -> ({_types(changed)})' if changed else ''} {' else '.join(regions)}",
        )

    def _region(
        self,
        block: Block,
        given: Mapping[Node, str],
        yielded: Sequence[Node],
        condition: Node | None = None,
        guards: bool = False,
    ) -> str:
        scopes, outer = self._scopes, dict(self._variables)
        scopes.open.append(Scope(len(scopes.open) if guards else scopes.open[-1].floor))
        self._set(given.keys(), given.values())
        for statement in block:
            self._statement(statement)
        end = "scf.yield" if condition is None else f"scf.condition({self._names([condition])[0]})"
        results = ", ".join(self._names(yielded))
        scopes.line(f"{end} {results} : {_types(yielded)}" if yielded else end)
        self._variables = outer
        return region(scopes.open.pop().lines)

    def _initial(self, names: Mapping[Node, str]) -> str:
        return ", ".join(f"{name} = {self._variables[variable].name}" for variable, name in names.items())

    def _define(self, variables: Sequence[Node], op: str) -> None:
        """An op with regions, whose results are what those variables have become."""
        self._names([])
        name = self._scopes.fresh_name()
        self._scopes.line(f"{name}:{len(variables)} = {op}" if variables else op)
        self._set(variables, (f"{name}#{k}" for k in range(len(variables))))

    def _set(self, variables: Iterable[Node], names: Iterable[str]) -> None:
        level = self._scopes.innermost
        self._variables |= {
            variable: _Value(name, level) for variable, name in zip(variables, names, strict=True)
        }

    def _names(self, values: Sequence[Node], known: dict[Node, _Value] | None = None) -> list[str]:
        """Prints what they need, and leaves the scopes ready for a statement's own line."""
        known, scopes = {} if known is None else known, self._scopes
        roots = [self._legaliser.legal(value) for value in values]
        for value in walk(roots, lambda v: () if v in known else v.operands):
            if value not in known:
                known[value] = self._variables[value] if value.is_a(Variable) else self._print(value, known)
        scopes.level, scopes.location = scopes.innermost, self._location(self.function.place)
        return [known[root].name for root in roots]

    def _print(self, value: Node, known: Mapping[Node, _Value]) -> _Value:
        scopes, instructions, primitive = self._scopes, self.instructions, value.primitive
        pointers = primitive.pointers if isinstance(primitive, Instruction) else ()
        instructions.is_volatile = value.is_a(Poll, Exchange) or not self.function.written.isdisjoint(
            pointers
        )
        levels = [known[operand].level for operand in value.operands]
        levels += [instructions.pointers[each][1] for each in pointers if each in instructions.pointers]
        floor = scopes.open[-1].floor if value.operands else 0
        scopes.level = scopes.innermost if instructions.is_volatile else max([floor, *levels])
        scopes.location = self._location(self._legaliser.places.get(value, self.function.place))
        return _Value(instructions.value(value, [known[x].name for x in value.operands]), scopes.level)


def _in_order_of_loads(roots: Sequence[Node]) -> list[Node]:
    loads, turns = {load: turn for turn, load in enumerate(runs_by_first_use(*roots))}, dict[Node, int]()
    for value in walk(roots):
        turns[value] = max([loads.get(value, -1), *(turns[operand] for operand in value.operands)])
    return sorted(turns, key=turns.__getitem__)


def _types(variables: Iterable[Node]) -> str:
    return ", ".join(map(type_of, variables))
