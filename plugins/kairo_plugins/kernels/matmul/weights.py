"""Stores a large weight once, even if it is wanted in several layouts, as tied embeddings are.

A product packs a constant factor at build time. It gets a view of such a weight instead, and packs that as it
would an input.
"""

from collections import defaultdict

import numpy as np

from kairo_tool.api import Builder, Node, Program, node
from kairo_tool.api import primitives as p

_LEAST_BYTES = 1 << 18
"""A copy of a smaller one costs less than packing it in each call."""
_AS_IT_IS = None


def share_weights(program: Program) -> Program:
    layouts: defaultdict[Node, set[int | None]] = defaultdict(set)
    for value in program.nodes:
        for side, operand in enumerate(value.operands):
            if _is_large_matrix(program, operand):
                layouts[operand].add(side if _is_dense_product(value) else _AS_IT_IS)
    views, builder = {}, Builder()
    # One that is read as it is stays, and its transpose becomes the view.
    tables = sorted(layouts, key=lambda table: _AS_IT_IS not in layouts[table])
    for k, table in enumerate(tables):
        if table in views:
            continue
        twin = next((other for other in tables[k + 1 :] if _are_transposes(program, table, other)), None)
        if twin is not None:
            indices = (builder.index(twin.space, axis) for axis in (1, 0))
            views[twin] = node(p.Take("inside"), twin.dtype, twin.space, table, *indices)
        if twin is not None or len(layouts[table]) > 1:
            views[table] = node(p.Take("inside"), table.dtype, table.space, table)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        is_dense = _is_dense_product(old)
        return old.with_operands(
            views[x] if x in views and (is_dense or views[x].operands[0] is not x) else x for x in operands
        )

    return program.rewrite(rule) if views else program


def _is_dense_product(value: Node) -> bool:
    return value.is_a(p.Matmul) and not p.Matmul.of(value).scattered


def _is_large_matrix(program: Program, value: Node) -> bool:
    is_matrix = value.is_a(p.Table) and len(value.space) == 2
    return is_matrix and len(program.tables[p.Table.of(value).table]) >= _LEAST_BYTES


def _are_transposes(program: Program, first: Node, second: Node) -> bool:
    if first.space != second.space[::-1] or first.dtype is not second.dtype:
        return False
    a, b = (p.Table.of(x).values(x, program.tables).view(f"u{x.dtype.size}") for x in (first, second))
    return np.array_equal(a[0], b[:, 0]) and np.array_equal(a, b.T)
