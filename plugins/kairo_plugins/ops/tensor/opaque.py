"""Stands for an op of another dialect, so that the rest of its function can still be analysed."""

from typing import Any, NoReturn

from kairo_tool.api import Attribute, Mismatch, Op, Operand, Site, Spread, Type, Value, scenes


class Opaque(Op):
    """An op that Kairo does not know, named `op`. Its result is dense, and it cannot be built."""

    name = None
    qualified_name = scenes.OPAQUE
    signature = (Attribute("op", str), Operand("operands", default=None, variadic=True))
    spread = Spread.NONE

    def __init__(self, written: Type | None = None) -> None:
        self.written = written

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return Opaque(written), given | {"operands": given.get("operands") or None}

    def infer(self, site: Site, op: str, operands: tuple[Value, ...] | None) -> Type:
        if self.written is None:
            raise Mismatch("kairo.opaque needs the type of its result")
        return self.written

    def expand(self, context: Any, site: Site, op: str, operands: Any) -> NoReturn:
        raise Mismatch(f"'{op}' cannot be built", "docs/dialects.md lists the ops of other dialects that can")

    reference = expand
