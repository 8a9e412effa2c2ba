"""The regions of MLIR that are open while a kernel is printed. A line can go to any of them."""

import itertools
from dataclasses import dataclass, field


@dataclass
class Scope:
    floor: int
    """The outermost scope to which its values may be lifted."""
    lines: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """The name of each op's result, by the op's text."""


class Scopes:
    def __init__(self) -> None:
        self.open = [Scope(0)]
        self.level = 0
        """Of the scope that lines go to."""
        self.location = ""
        """What is written after each op."""
        self._serial = itertools.count()

    @property
    def innermost(self) -> int:
        return len(self.open) - 1

    def fresh_name(self) -> str:
        return f"%v{next(self._serial)}"

    def value(self, op: str, level: int | None = None) -> str:
        """The name of a pure op's result. It is printed only if no open scope has it yet."""
        level = self.level if level is None else level
        for scope in self.open[: level + 1]:
            if op in scope.names:
                return scope.names[op]
        name = self.open[level].names[op] = self.fresh_name()
        self.open[level].lines.append(f"{name} = {op}{self.location}")
        return name

    def effect(self, op: str) -> str:
        """The same for one whose result may differ from time to time."""
        self.line(f"{(name := self.fresh_name())} = {op}")
        return name

    def line(self, op: str) -> None:
        self.open[self.level].lines.append(op + self.location)


def region(lines: list[str]) -> str:
    return "{\n" + "".join(f"  {line}\n" for text in lines for line in text.split("\n")) + "}"
