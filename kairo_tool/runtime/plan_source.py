"""Writes the steps of a plan as Python. The GPU devices run that, and `kairo export pycuda` prints it.

The code calls `launch(kernel, blocks, threads, shared, *arguments)`, `allocate(name, bytes)`, which gives an
address, and `search(address, count)`, which gives a value and its position. It raises
`refusal(message, *values)`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_RANKS = {"select": 0, "<": 1, "==": 1, "+": 2, "-": 2, "*": 3, "//": 3, "%": 3}
_ATOM = 4


def identifier(variable: str) -> str:
    """A name that Python and PTX both take. Different variables may have the same."""
    name = re.sub(r"\W+", "_", variable, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"value_{name}"


def nested(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        if step[0] in ("loop", "while"):
            yield from nested(step[-1])


class PlanSource:
    """Truth values stay Python's, which count as 0 and 1."""

    def __init__(self, name: Callable[[str], str]) -> None:
        """`name` gives the Python for a variable."""
        self._name, self._assigned = name, set[str]()
        self.inputs: dict[str, None] = {}
        """The variables that the steps so far may read before they set them."""

    def lines(self, steps: Sequence[Any]) -> list[str]:
        return [line for step in steps for line in self._step(step)]

    def _step(self, step: Any) -> list[str]:
        value = self._value
        match step:
            case "set", name, expression:
                text = value(expression)
                return [f"{self._target(name)} = {text}"]
            case "allocate", name, size:
                text = value(size)
                return [f"{self._target(name)} = allocate({name!r}, {text})"]
            case "launch", kernel, tasks, arguments, threads, *shared:
                listed = "".join(f", {value(argument)}" for argument in arguments)
                call = f"launch({kernel!r}, blocks, {threads:d}, {sum(shared):d}{listed})"
                return [f"if (blocks := {value(tasks)}) > 0:", f"    {call}"]
            case "loop", "$once", condition, body:
                return [f"if {value(condition, _RANKS['+'])} > 0:", *self._body(body)]
            case "loop", name, count, body:
                return [f"for {self._name(name)} in range({value(count)}):", *self._body(body, name)]
            case "while", condition, body:
                return [f"while {value(condition)}:", *self._body(body)]
            case "search", name, position, address, count:
                call = f"search({value(address)}, {value(count)})"
                return [f"{self._target(name)}, {self._target(position)} = {call}"]
            case "require", condition, message, values:
                listed = "".join(f", {value(each)}" for each in values)
                return [f"if not {value(condition, _RANKS['<'])}:", f"    raise refusal({message!r}{listed})"]
        raise ValueError(f"a plan has no step {step[0]!r}")

    def _body(self, steps: Sequence[Any], *counters: str) -> list[str]:
        before = self._assigned
        self._assigned = before.union(counters)
        lines, self._assigned = self.lines(steps), before
        return [f"    {line}" for line in lines or ["pass"]]

    def _target(self, variable: str) -> str:
        self._assigned.add(variable)
        return self._name(variable)

    def _value(self, expression: Any, rank: int = 0) -> str:
        """In brackets, if it binds less than `rank`."""
        if isinstance(expression, int):
            return str(expression)
        if isinstance(expression, str):
            if expression not in self._assigned:
                self.inputs[expression] = None
            return self._name(expression)
        operation, *operands = expression
        own = _RANKS.get(operation, _ATOM)
        if operation == "select":
            condition, if_true, if_false = (
                self._value(x, k) for x, k in zip(operands, (1, 1, 0), strict=True)
            )
            text = f"{if_true} if {condition} else {if_false}"
        elif operation in ("min", "max"):
            text = f"{operation}({', '.join(map(self._value, operands))})"
        else:
            # Python would chain two comparisons.
            left, right = (
                self._value(operands[0], max(_RANKS[operation], 2)),
                self._value(operands[1], own + 1),
            )
            text = f"{left} {operation} {right}"
        return f"({text})" if own < rank else text
