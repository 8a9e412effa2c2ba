"""Tells which ops are applied, even those that fold away at once and so leave nothing in the IR."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_applied: ContextVar[set[str] | None] = ContextVar("applied", default=None)


@contextmanager
def noting_ops() -> Iterator[set[str]]:
    """Gathers the qualified names of those that this thread applies."""
    token = _applied.set(names := set[str]())
    try:
        yield names
    finally:
        _applied.reset(token)


def note_op(qualified_name: str) -> None:
    if (names := _applied.get()) is not None:
        names.add(qualified_name)
