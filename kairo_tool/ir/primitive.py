"""What a primitive is. The passes that all primitives share only ask it the questions below."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from kairo_tool.ir.access import SAME_POINT, Access

if TYPE_CHECKING:
    import numpy as np

    from kairo_tool.ir.gradients.tape import Tape
    from kairo_tool.ir.gradients.transposition import Term
    from kairo_tool.ir.node import Node
    from kairo_tool.ir.program import Loop
    from kairo_tool.ir.size import Size


class InvalidNodeError(TypeError):
    """A node breaks its primitive's rules."""


class NoDerivativeError(Exception):
    """Says why. The backward pass adds which op it is."""


class Port(NamedTuple):
    """Memory that the plan is given by name. An element of it has `width` real numbers."""

    name: str
    part: int = 0
    width: int = 1


class Call(Protocol):
    """What `evaluate` may ask about the call that is being interpreted."""

    instances: int
    group: int
    """The length of the last batch axis."""
    tables: Mapping[str, bytes]

    @property
    def arguments(self) -> Mapping[str, np.ndarray]:
        """Each has one batch axis first, and last an axis over the real numbers of an element."""

    @property
    def steps(self) -> Mapping[int, int]:
        """Of each flow, the one that is being taken."""

    def size(self, value: Size) -> int: ...

    def shape(self, value: Node) -> tuple[int, ...]:
        """Without the batch."""

    def indices(self, value: Node) -> tuple[np.ndarray, ...]:
        """The coordinates of the points that are wanted, as `numpy.ix_` gives them. In a cycle of feedback
        they are those of one sample."""


class Cycle(Protocol):
    """What `unroll` may use of the cycle of feedback that it is part of."""

    tables: Mapping[str, bytes]

    def present(self, value: Node) -> Node: ...

    def past(self, source: Node, samples: int) -> Node: ...

    def delay_line(self, source: Node) -> Node:
        """The stream as memory, which can be read at any delay of 1 or more."""


@dataclass(frozen=True)
class Primitive:
    """An operation on whole arrays. A subclass is a frozen dataclass whose fields are numbers, strings, sizes
    or tuples of those. It needs `evaluate`, and `reads` unless it reads all operands at the same point."""

    name: ClassVar[str]
    """For printed IR. By default it is that of the class, in lower case."""
    arity: ClassVar[int | None] = 1
    """None if it takes any number of operands."""
    is_map: ClassVar[bool] = False
    """Whether it is a function of its operands' values at one point, and of nothing else."""
    is_given: ClassVar[bool] = False
    """Whether its value lies in memory with no kernel's work."""
    is_sink: ClassVar[bool] = False
    """Whether it stands for storing its operands."""
    may_alias: ClassVar[bool] = False
    """For a sink: whether its operand's own memory will do."""
    is_view: ClassVar[bool] = False
    """Whether it is its operand's memory, seen on other axes."""
    follows_events: ClassVar[bool] = False
    """Whether an event may change it within a call."""
    varies_by_instance: ClassVar[bool] = False
    """Whether instances may differ in it even where they share its operands and the scene's inputs."""
    lag: ClassVar[int] = 0
    """The samples that pass before a change of a scalar operand shows."""
    can_run_early: ClassVar[bool] = True
    """Whether a check that goes before the call can compute it."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower()

    @classmethod
    def of(cls, value: Node) -> Self:
        """The primitive of a node that is known to be of this class."""
        assert isinstance(value.primitive, cls), value
        return value.primitive

    @property
    def label(self) -> str | None:
        """What printed IR shows in place of its name and its fields."""
        return None

    def verify(self, value: Node) -> None:
        """Call `require` for what must hold of the node's types and spaces."""

    def require(self, holds: object, rule: str) -> None:
        if not holds:
            raise InvalidNodeError(rule)

    def reads(self, value: Node) -> Sequence[Access]:
        """For each operand."""
        return [SAME_POINT] * len(value.operands)

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        """Its meaning in NumPy. Arrays have one batch axis first, which may be 1 long. Those that are read at
        the same point have the result's rank, and any axis of the result may be left 1 long."""
        raise NotImplementedError

    # For gradients.

    def sources(self, value: Node) -> Sequence[Node]:
        """What a small change can reach it from: not an index, or the operand of a step function."""
        return value.operands

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term | None:
        """What its cotangent adds to that of one of its `sources`; None for nothing. The tape sums it over
        the axes along which the source was stretched."""
        raise NoDerivativeError(f"the primitive {self.name} gives no adjoint")

    # For cost and memory.

    @property
    def is_costly(self) -> bool:
        """Whether storing its result is cheaper than computing it twice."""
        return False

    @property
    def argument(self) -> str | None:
        """The name of the input, param or output that it is."""
        return None

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the constant arrays that it reads."""
        return ()

    def port(self, value: Node) -> Port | None:
        """Where it lies, if that is not for the compiler to choose."""
        return None

    # For streams.

    def keeps_state(self, value: Node) -> bool:
        """Whether it carries values of its own from one sample to the next."""
        return False

    def needs_whole_signal(self, value: Node) -> bool:
        """Whether it must wait for the streams' end, even if its own space does not say so."""
        return False

    def partners(self, value: Node) -> Hashable | None:
        """Nodes that give the same key advance together."""
        return None

    def past_read(self, value: Node) -> tuple[int, int] | None:
        """How far back it reads its first operand, at least and at most, if `unroll` can take it apart."""
        return None

    def unroll(self, value: Node, cycle: Cycle) -> Node:
        """The same value from single samples of its first operand, which depends on it."""
        raise NotImplementedError

    def per_sample(self, value: Node) -> Node | None:
        """The same value in a form that a cycle of tensors can compute for one sample, if it has one."""
        return None

    # For batches and flows.

    def is_per_group(self, inherited: bool) -> bool:
        """Whether it has one value for each group of the batch. `inherited` says so of some operand."""
        return inherited

    def scope(self, inherited: int | None, loops: Sequence[Loop]) -> int | None:
        """The innermost flow in which it changes. `inherited` is that of its operands."""
        return inherited

    @property
    def awaited_loop(self) -> int | None:
        """The flow whose end it waits for."""
        return None

    @property
    def stops_flow(self) -> bool:
        """Whether it is a flow's variable that is -1 in the instances which have ended."""
        return False

    def twin(self, number: int) -> Self:
        """The primitive for a copy of the node, which must not share memory with the first."""
        return self
