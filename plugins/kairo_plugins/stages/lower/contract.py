"""Fuses products into the sums that use them. It is done here, once, so that all targets agree."""

from collections import Counter

from kairo_tool.api import Node, mul_add, primitives


def contract_products(program: primitives.Program) -> primitives.Program:
    """Turn `a * b + c` into `mul_add`, except where skipping the product's rounding would break an
    identity: where the product has another use, as in `p - floor(p)`, or in `a * b - c * d`."""
    uses = Counter(operand for value in program.nodes() for operand in program.inputs_of(value))

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if old.op in ("add", "sub") and old.dtype.is_float:
            products = [k for k, operand in enumerate(old.operands) if operand.op == "mul"]
            if old.op == "add" or len(products) == 1:
                for k in products:
                    # A product of scalars is better computed once than fused at every point.
                    if uses[old.operands[k]] == 1 and old.operands[k].space == old.space:
                        (a, b), c = operands[k].operands, operands[1 - k]
                        if old.op == "add":
                            return mul_add(a, b, c)
                        return mul_add(a, b, -c) if k == 0 else mul_add(-a, b, c)
        return primitives.with_operands(old, operands)

    return program.rewrite(rule)
