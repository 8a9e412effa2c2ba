"""The names that a statement can see."""

from dataclasses import dataclass, field

from kairo_plugins.stages.frontend.calls import Term
from kairo_plugins.stages.frontend.modules import Module
from kairo_tool.api import CompileError, Diagnostic, Span, Value, scenes


class AlreadyReported(Exception):  # noqa: N818 - it is what stands in for an error
    """An expression used a name whose own definition failed."""


@dataclass
class Variable:
    keyword: str
    """How it was declared."""
    span: Span
    term: Term | None
    """None if its definition failed."""
    region: scenes.Region | None = None
    """The flow or the cycle that it was declared in."""

    @property
    def assignable(self) -> bool:
        return self.keyword == "var" and self.term is not None and isinstance(self.term.value, Value)


@dataclass
class Environment:
    module: Module
    parent: "Environment | None" = None
    variables: dict[str, Variable] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    """For names that the block mentions: why one cannot be used, if it is not found."""
    varied: frozenset[str] = frozenset()
    """The names that a `grad` of the scene or the fn differentiates by."""

    def inner(self) -> "Environment":
        return Environment(self.module, self, varied=self.varied)

    def find(self, name: str) -> Variable | None:
        return self.variables.get(name) or (self.parent.find(name) if self.parent else None)

    def names(self) -> list[str]:
        return [*self.variables, *(self.parent.names() if self.parent else self.module.names())]

    def hint(self, name: str) -> str:
        return self.hints.get(name) or (self.parent.hint(name) if self.parent else "")

    def declare(self, name: str, keyword: str, span: Span, region: scenes.Region | None = None) -> Variable:
        if name in self.variables:
            notes = (("first defined here", self.variables[name].span),)
            raise CompileError(Diagnostic(f"'{name}' is defined twice", span, notes=notes))
        self.variables[name] = Variable(keyword, span, None, region)
        self.module.values.append((name, self.variables[name]))
        return self.variables[name]
