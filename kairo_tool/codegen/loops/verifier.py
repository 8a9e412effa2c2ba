"""Checks a kernel, so that a fault is reported in its author's terms and not in those of MLIR."""

from kairo_tool.codegen.loops.instructions import Load, Variable
from kairo_tool.codegen.loops.statements import Block, Define, For, Function, If, Store, Update, While
from kairo_tool.codegen.loops.vectors import lanes_of
from kairo_tool.ir.dtype import BOOL, I64, DType
from kairo_tool.ir.node import Node, walk


class InvalidKernelError(TypeError):
    """Its statements break the rules of the loop IR."""


def verify_function(function: Function) -> None:
    _verify_block(function.body, set(), set())


def _verify_block(block: Block, defined: set[Node], checked: set[Node]) -> None:
    defined, checked = set(defined), set(checked)
    for statement in block:
        for value in walk(statement.values, lambda v: () if v in checked else v.operands):
            if value not in checked:
                _verify_value(value, defined)
                checked.add(value)
        counters: set[Node] = set()
        match statement:
            case Define(variable, value):
                _require_alike(variable, value)
                defined.add(variable)
            case Update(stores, assignments):
                for variable, value in assignments:
                    _require(variable in defined, f"{variable} is assigned, but is no variable here")
                    _require_alike(variable, value)
                for store in stores:
                    _verify_store(store)
            case For():
                _require(all(_is_scalar(v, I64) for v in statement.values), "a loop's bounds are i64 scalars")
                counters.add(statement.counter)
            case If() | While():
                _require(_is_scalar(statement.condition, BOOL), "a condition is one truth value")
        for inner in statement.blocks:
            _verify_block(inner, defined | counters, checked)


def _verify_value(value: Node, defined: set[Node]) -> None:
    _require(not value.is_a(Variable) or value in defined, f"{value} is used outside its block")
    _require(not value.is_a(Load) or value.operands[0].dtype is I64, "an offset is an i64")
    _require(len(value.space) <= 1 and all(isinstance(n, int) for n in value.space), f"{value} is no vector")
    if value.primitive.is_map:
        _require(
            {lanes_of(x) for x in value.operands} <= {1, lanes_of(value)}, f"the lanes of {value} differ"
        )


def _verify_store(store: Store) -> None:
    _require(_is_scalar(store.offset, I64), "a store's offset is an i64 scalar")
    _require(store.when is None or _is_scalar(store.when, BOOL), "a condition is one truth value")
    for part in store.parts:
        _require(part.dtype is store.buffer.dtype, f"{part} is stored in a buffer of {store.buffer.dtype}")
        _require(lanes_of(part) in (1, store.lanes), f"{part} is stored as {store.lanes} lanes")


def _is_scalar(value: Node, dtype: DType) -> bool:
    return value.dtype is dtype and not value.space


def _require_alike(variable: Node, value: Node) -> None:
    _require(
        (variable.dtype, variable.space) == (value.dtype, value.space), f"{variable} cannot hold {value}"
    )


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise InvalidKernelError(rule)
