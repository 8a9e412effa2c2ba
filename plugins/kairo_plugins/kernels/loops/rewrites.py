"""The rewrites of element-wise work. They are made once, in `lower`, so that all targets agree."""

from collections import Counter
from dataclasses import replace

import numpy as np

from kairo_tool.api import F64, I32, I64, Builder, Node, Program, constant, mul_add, node, primitives

_SUM, _DIFFERENCE, _PRODUCT = map(primitives.Apply, ("add", "sub", "mul"))


def contract_products(program: Program) -> Program:
    """Turn `a * b + c` into `mul_add`, except where skipping the product's rounding would break an
    identity: where the product has another use, as in `p - floor(p)`, or in `a * b - c * d`."""
    uses = Counter(operand for value in program.nodes for operand in program.inputs_of(value))

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if old.primitive in (_SUM, _DIFFERENCE) and old.dtype.is_float:
            products = [k for k, operand in enumerate(old.operands) if operand.primitive == _PRODUCT]
            if old.primitive == _SUM or len(products) == 1:
                for k in products:
                    # A product of scalars is better computed once than fused at every point.
                    if uses[old.operands[k]] == 1 and old.operands[k].space == old.space:
                        (a, b), c = operands[k].operands, operands[1 - k]
                        if old.primitive == _SUM:
                            return mul_add(a, b, c)
                        return mul_add(a, b, -c) if k == 0 else mul_add(-a, b, c)
        return old.with_operands(operands)

    return program.rewrite(rule)


def compare_integers(program: Program) -> Program:
    """Integers that the language has made floats, only to compare them, stay as they are."""

    def as_integer(value: Node) -> Node | None:
        if value.is_a(primitives.Cast) and value.dtype is F64:
            (source,) = value.operands
            return source if source.dtype is I32 or (source.dtype is I64 and not source.space) else None
        is_whole = value.dtype is F64 and value.value is not None and value.value.is_integer()
        return constant(value.value, I32) if is_whole and abs(value.value) < 2**31 else None

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if old.primitive not in primitives.COMPARISONS:
            return old.with_operands(operands)
        own = [x for x in map(as_integer, operands) if x is not None]
        # An i64 may have been rounded, but not to the other side of an i32.
        if len(own) < 2 or all(x.dtype is I64 for x in own):
            return old.with_operands(operands)
        dtype = max((x.dtype for x in own), key=lambda each: each.bits)
        return node(old.primitive, old.dtype, old.space, *(x.cast(dtype) for x in own))

    return program.rewrite(rule)


def narrow_tables(program: Program) -> Program:
    """Store constant arrays in the precision in which they are used."""
    if not any(v.is_a(primitives.Cast) and v.operands[0].is_a(primitives.Table) for v in program.nodes):
        return program
    builder = Builder()
    builder.tables.update(program.tables)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if not old.is_a(primitives.Cast) or (values := builder.table_values(operands[0])) is None:
            return old.with_operands(operands)
        with np.errstate(over="ignore"):
            return builder.table(values, old.dtype)

    return replace(program.rewrite(rule), tables=builder.tables)
