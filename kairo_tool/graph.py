"""Traversals of graphs. They keep their own stacks, since a chain of ops may be far longer than
Python's recursion limit."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def walk(roots: Iterable[T], inputs: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each vertex that `roots` reach, once, and after its inputs unless it is on a cycle with them."""
    seen: set[T] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        current, pending = stack[-1]
        for following in pending:
            if following not in seen:
                seen.add(following)
                stack.append((following, iter(inputs(following))))
                break
        else:
            stack.pop()
            if current is not None:
                yield current


def components(roots: Iterable[T], inputs: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The strongly connected components that `roots` reach, each after those that it reads.

    The last vertex of each is the one through which it was entered.
    """
    order = list(walk(roots, inputs))
    readers: dict[T, list[T]] = {vertex: [] for vertex in order}
    for vertex in order:
        for source in inputs(vertex):
            readers[source].append(vertex)

    # Kosaraju: walking the reversed edges, from the last vertex finished, stays within one component.
    found: list[list[T]] = []
    placed: set[T] = set()
    for vertex in reversed(order):
        if vertex not in placed:
            found.append(list(walk([vertex], lambda v: (r for r in readers[v] if r not in placed))))
            placed.update(found[-1])
    return found[::-1]
