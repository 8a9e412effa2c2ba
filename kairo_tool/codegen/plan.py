"""The plan: how a call's sizes become allocations and launches. Every variable is a 64-bit integer,
addresses included. For the GPU devices it is written as Python, and for a library it is compiled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, get_args

from kairo_tool.ir import size
from kairo_tool.ir.size import Size

VERSION = 3
ONCE = "$once"
"""The counter of a loop that only stands for a condition."""

# The runtime sets these, and a port's `data`, `stride` and `extent`s.
BATCH = "$batch"
"""The number of instances; or around work that follows a reduction over the batch, that of the groups."""
FINAL = "$final"
"""1 if the call flushes the streams."""
COUNT = "$count"
"""The caller's `samples`."""
STOP = "$stop"
"""The sample at which this segment ends: that of the next event, or the end of the block."""
CLOSING = "$closing"
"""1 in a call's last segment."""
PARAMS = "$params"
"""The address of the params' f64 values, a row of instances for each."""
SEEN = "$seen"
"""A counter: the samples of earlier calls."""
WORKERS = "$workers"
"""On `cpu`, the most threads that a launch or a `Team` has."""

INSTANCES, GROUPS = "$all", "$groups"
"""The two values that `BATCH` can have."""
TASK, WORKER = "$task", "$worker"
"""Within a `Team`: the number of the task, and one for its thread, which is less than that of the tasks."""
CHECKED = "$checked"
"""1 unless the caller has turned the checks of promises off."""
LEVEL = "$level"
"""On `cpu`, the processor's `Level`."""
SHARED = "$shared"
"""On an NVIDIA GPU, the most bytes of shared memory that a block can ask for."""


def port_variable(port: str, part: str | int) -> str:
    """`part` is "data", "stride" or an axis. Outputs are "out.NAME", since they may share an input's name."""
    return f"{port}.extent{part}" if isinstance(part, int) else f"{port}.{part}"


def step_variable(loop: int) -> str:
    return f"$flow{loop}.step"


@dataclass(frozen=True)
class Set:
    variable: str
    value: Size


@dataclass(frozen=True)
class Require:
    """Ends the call unless the condition holds. In `segment` and `finish` that leaves the stream's state
    undefined, so it takes no more blocks until it is reset."""

    condition: Size
    message: str
    """Up to 1,000 bytes. `%ld` prints the next value, `%g` its bits as an f64, and `%%` a percent sign."""
    values: tuple[Size, ...] = ()


@dataclass(frozen=True)
class Search:
    """Reads `count` i64 values that kernels have left, up to the first that is not -1. The variables
    become that one and its position; with none, the first is -1."""

    variable: str
    position: str
    address: Size
    count: Size


@dataclass(frozen=True)
class Allocate:
    variable: str
    bytes: Size


@dataclass(frozen=True)
class Launch:
    kernel: str
    tasks: Size
    """On a GPU, blocks. If it is 0 or less, nothing runs and the arguments are not evaluated."""
    arguments: tuple[Size, ...]
    threads: int = 1
    """In each block."""
    shared: int = 0
    """The bytes of shared memory that it asks for, where they are too many for the kernel to declare."""


@dataclass(frozen=True)
class Loop:
    variable: str
    count: Size
    body: tuple["Step", ...]


@dataclass(frozen=True)
class While:
    condition: Size
    body: tuple["Step", ...]


@dataclass(frozen=True)
class Team:
    """On `cpu`: the threads share out tasks, and run the body for each, launches and all, with
    variables of their own. So what one kernel leaves for the next stays in that thread's cache."""

    tasks: Size
    body: tuple["Step", ...]


Step = Set | Require | Search | Allocate | Launch | Loop | While | Team


def only_if(condition: Size, steps: Iterable[Step]) -> list[Step]:
    body = tuple(steps)
    if isinstance(condition, int) or not body:
        return list(body) if condition else []
    return [Loop(ONCE, condition, body)]


def either(condition: Size, steps: Callable[[bool], Iterable[Step]]) -> list[Step]:
    """The steps for where it fails, and for where it holds. None are made for a case that cannot be."""
    cases = ((size.negate(condition), False), (condition, True))
    return [step for when, holds in cases if when != 0 for step in only_if(when, steps(holds))]


def nested_steps(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Loop | While | Team):
            yield from nested_steps(step.body)


def variables_read(steps: Iterable[Step]) -> Iterator[str]:
    """By the steps that can use an address: launches, searches and assignments."""
    for step in nested_steps(steps):
        match step:
            case Launch(arguments=arguments):
                yield from (name for argument in arguments for name in size.variables(argument))
            case Set(value=value) | Search(address=value):
                yield from size.variables(value)


@dataclass
class Plan:
    counters: list[str] = field(default_factory=list)
    """Variables that start at 0 and last from call to call."""
    state: list[Allocate] = field(default_factory=list)
    """Buffers that do the same."""
    growing: list[str] = field(default_factory=list)
    """Lasting buffers that `prepare` allocates. The counter `NAME.bytes` says how much of one is in use."""
    caches: list[str] = field(default_factory=list)
    """Variables that start at 0 and last too, but are no part of the state: what a table was made for."""
    measure: list[Step] = field(default_factory=list)
    """Checks the call and sets the outputs' extents. It changes nothing that lasts."""
    prepare: list[Step] = field(default_factory=list)
    vet: list[Step] = field(default_factory=list)
    """Checks the params' values before the block changes anything: once for each segment, with `PARAMS` and
    the i32 params' variables as they will be there. Values that have just passed may be skipped, so it may
    depend only on them and on inputs that are not streams. It changes nothing that lasts."""
    segment: list[Step] = field(default_factory=list)
    """Runs once for each stretch between events."""
    finish: list[Step] = field(default_factory=list)
    stretch: list[Step] = field(default_factory=list)
    """After `measure`, it makes each stream's stretch the worst that any block of `COUNT` samples or fewer
    can have. `prepare` then allocates enough for them all. It allocates for the checks itself."""

    @property
    def launches(self) -> list[Launch]:
        steps = nested_steps([*self.prepare, *self.vet, *self.segment, *self.finish])
        return [step for step in steps if isinstance(step, Launch)]

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION} | {part.name: _to_json(getattr(self, part.name)) for part in fields(self)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Plan":
        def item(each: Any) -> Any:
            return each if isinstance(each, str) else _step_from_json(each)

        return cls(*(list(map(item, data[part.name])) for part in fields(cls)))


def _step_from_json(data: Sequence[Any]) -> Step:
    kind = next(each for each in get_args(Step) if each.__name__.lower() == data[0])
    readers = {"body": _step_from_json, "values": size.from_json, "arguments": size.from_json}
    members = zip((part.name for part in fields(kind)), data[1:], strict=True)
    step: Step = kind(
        *(tuple(map(readers[name], x)) if name in readers else size.from_json(x) for name, x in members)
    )
    return step


def _to_json(item: Any) -> Any:
    if isinstance(item, Step):
        return [type(item).__name__.lower(), *(_to_json(getattr(item, part.name)) for part in fields(item))]
    return list(map(_to_json, item)) if isinstance(item, list | tuple) else size.to_json(item)
