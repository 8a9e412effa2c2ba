"""Stores constant arrays in the precision in which they are used."""

from dataclasses import replace

import numpy as np

from kairo_tool.api import Builder, Node, primitives

_WITH_TABLES = ("table", "polyphase", "overlap_add")


def narrow_tables(program: primitives.Program) -> primitives.Program:
    """Convert tables at build time, and drop those that nothing reads."""
    builder = Builder()
    builder.tables.update(program.tables)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if old.op != "cast" or operands[0].op != "table":
            return primitives.with_operands(old, operands)
        with np.errstate(over="ignore"):
            return builder.table(primitives.table_values(operands[0], builder.tables), old.dtype)

    program = program.rewrite(rule)
    used = sorted({value.attributes[0] for value in program.nodes() if value.op in _WITH_TABLES})
    return replace(program, tables={name: builder.tables[name] for name in used})
