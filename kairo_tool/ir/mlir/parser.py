"""xDSL's parser, made to remember where each op stood and to fail with diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from xdsl.dialects import builtin
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from kairo_tool.diagnostics import CompileError, Span
from kairo_tool.errors import did_you_mean
from kairo_tool.ir.mlir import dialect
from kairo_tool.ir.op import Op
from kairo_tool.ir.scenes import Place
from kairo_tool.ir.types import Mismatch

_STANDARD_OPS = ("arith.constant", "func.func", "func.return")


@dataclass
class Module:
    text: str
    file: str | None
    operations: list[Operation] = field(default_factory=list)
    offsets: dict[Operation, int] = field(default_factory=dict)

    def place(self, operation: Operation) -> Place:
        if self.file:
            return self.span(self.offsets.get(operation, 0))
        identifier = operation.attributes.get("kairo.id")
        return identifier.value.data if isinstance(identifier, builtin.IntegerAttr) else 0

    def span(self, offset: int, length: int = 1) -> Place:
        if not self.file:
            return 0
        line_start = self.text.rfind("\n", 0, offset) + 1
        return Span(self.file, self.text.count("\n", 0, offset) + 1, offset - line_start + 1, max(length, 1))


class _LocatingParser(Parser):
    def __init__(self, module: Module, ops: Sequence[Op], planned: Sequence[str]) -> None:
        super().__init__(dialect.context(ops), module.text)
        self.module = module
        self.planned = planned
        self.names = [op.qualified_name for op in ops] + [op.name for op in dialect.STRUCTURE]

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            operation = super().parse_operation()
        except Mismatch as error:
            raise CompileError.at(self.module.span(start), str(error), error.hint) from None
        self.module.offsets[operation] = start
        return operation

    def _get_op_by_name(self, name: str) -> type[Operation]:
        found = super()._get_op_by_name(name)
        is_unknown = issubclass(found, builtin.UnregisteredOp)
        if is_unknown or (name.startswith(("arith.", "func.")) and name not in _STANDARD_OPS):
            start = self.module.text.rfind(name, 0, self.pos)
            place = self.module.span(max(start, 0), len(name))
            if any(fnmatchcase(name, pattern) for pattern in self.planned):
                raise CompileError.at(place, f"'{name}' is not available yet")
            if is_unknown:
                raise CompileError.at(place, f"unknown op '{name}'", did_you_mean(name, self.names))
        return found


def parse_module(text: str, ops: Sequence[Op], file: str | None, planned: Sequence[str]) -> Module:
    module = Module(text, file)
    parser = None
    try:
        parser = _LocatingParser(module, ops, planned)
        module.operations = list(parser.parse_module().ops)
    except CompileError:
        raise
    except ParseError as error:
        raise CompileError.at(module.span(error.span.start, error.span.len), error.msg) from None
    except RecursionError:
        raise CompileError.at(module.span(0), "the IR is nested beyond the limit") from None
    except Exception as error:  # xDSL checks some of its input by assertions and conversions
        place = module.span(parser.pos if parser else 0)
        raise CompileError.at(place, f"malformed IR: {str(error) or type(error).__name__}") from None
    return module
