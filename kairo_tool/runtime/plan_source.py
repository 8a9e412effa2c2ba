"""Writes the steps of a plan as Python. The GPU devices run that, and `kairo export pycuda` prints it.

The code calls `launch(kernel, blocks, threads, shared, *arguments)`, `allocate(name, bytes)`, which gives an
address, and `search(address, count)`, which gives a value and its position. It raises
`refusal(message, *values)`.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_RANKS = {"select": 0, "<": 1, "==": 1, "+": 2, "-": 2, "*": 3, "//": 3, "%": 3}
_ATOM = 4
_ONCE, PART = "$once", "$part"
_FIRST_FORMULA = {"set": 2, "allocate": 2, "launch": 2, "loop": 2, "search": 3, "require": 1}
_LONGEST_REPEATED = 32
Formula = tuple[Any, ...]


def identifier(variable: str) -> str:
    """A name that Python and PTX both take. Different variables may have the same."""
    name = re.sub(r"\W+", "_", variable, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"value_{name}"


def nested(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        if step[0] in ("loop", "while"):
            yield from nested(step[-1])


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list | tuple) else item


def _formulas(item: Any, seen: set[Formula] | None = None) -> Iterator[Formula]:
    """Each use of one. What a repeated one is made of counts only once."""
    seen = set() if seen is None else seen
    if isinstance(item, tuple):
        yield item
        if item not in seen:
            seen.add(item)
            for part in item:
                yield from _formulas(part, seen)


@functools.lru_cache(4096)
def _variables(formula: Any) -> frozenset[str]:
    if isinstance(formula, tuple):
        return frozenset().union(*map(_variables, formula[1:]))
    return frozenset([formula] if isinstance(formula, str) else [])


def _changed_by(step: Any) -> set[str]:
    counts = {"set": 1, "allocate": 1, "loop": 1, "search": 2}
    return {name for each in nested([step]) for name in each[1 : 1 + counts.get(each[0], 0)]}


class PlanSource:
    """Truth values stay Python's, which count as 0 and 1."""

    def __init__(self, name: Callable[[str], str]) -> None:
        """`name` gives the Python for a variable. Those that begin with `PART` are the code's own."""
        self._name, self._assigned, self._serial = name, set[str](), itertools.count()
        self._uses: Counter[Formula] = Counter()
        self._parts: dict[Formula, str] = {}
        """The formulas that come several times, and have a name that still holds."""
        self.inputs: dict[str, None] = {}
        """The variables that the steps so far may read before they set them."""

    def lines(self, steps: Sequence[Any]) -> list[str]:
        steps = _frozen(steps)
        self._uses.update(_formulas(steps))
        return self._lines(steps)

    def _lines(self, steps: Sequence[Any]) -> list[str]:
        lines = []
        for step in steps:
            if step[0] in ("loop", "while") and step[1] != _ONCE:
                self._forget(_changed_by(step))
            if step[0] != "while":
                lines += self._name_parts(step[_FIRST_FORMULA[step[0]]])
            lines += self._step(step)
            self._forget(_changed_by(step))
        return lines

    def _name_parts(self, formula: Any) -> list[str]:
        """Only those that are sure to be evaluated, as the others may divide by zero."""
        if not isinstance(formula, tuple) or formula in self._parts:
            return []
        sure = formula[1:2] if formula[0] == "select" else formula[1:]
        lines = [line for operand in sure for line in self._name_parts(operand)]
        if self._uses[formula] > 1 and len(text := self._value(formula)) > _LONGEST_REPEATED:
            self._parts[formula] = self._name(f"{PART}{next(self._serial)}")
            lines.append(f"{self._parts[formula]} = {text}")
        return lines

    def _forget(self, variables: set[str]) -> None:
        if variables:
            self._parts = {x: name for x, name in self._parts.items() if variables.isdisjoint(_variables(x))}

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
            case "loop", name, condition, body if name == _ONCE:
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
        assigned, parts = self._assigned, dict(self._parts)
        self._assigned = assigned.union(counters)
        lines = self._lines(steps)
        self._assigned, self._parts = assigned, parts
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
        if expression in self._parts:
            return self._parts[expression]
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
