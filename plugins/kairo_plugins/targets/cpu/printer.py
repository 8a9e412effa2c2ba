"""What a CPU's kernels spell in their own way: math functions, and calls out of the kernel."""

from collections.abc import Sequence

from kairo_tool.api import (
    ROUTINES,
    InstructionPrinter,
    Legaliser,
    Node,
    instructions,
    region,
    type_of,
    vectors,
)


class _Legaliser(Legaliser):
    routines = ROUTINES


class CpuPrinter(InstructionPrinter):
    legaliser = _Legaliser

    def value(self, value: Node, names: Sequence[str]) -> str:
        if value.is_a(instructions.Poll):
            self.declarations["func.func private @runtime_poll() -> i32"] = None
            status = self.scopes.effect("func.call @runtime_poll() : () -> i32")
            return self.emit(f"arith.cmpi ne, {status}, {self.emit('arith.constant 0 : i32')} : i32")
        return (
            self._rare_call(value, names)
            if value.is_a(instructions.RareCall)
            else super().value(value, names)
        )

    def _rare_call(self, value: Node, names: Sequence[str]) -> str:
        """Calls the C library, lane by lane, only if some lane's condition holds."""
        (condition, usual, *arguments), lines = names, list[str]()
        dtype, lanes, result = value.dtype, vectors.lanes_of(value), type_of(value)
        function, flags = instructions.RareCall.of(value).function, type_of(value.operands[0])
        signature = f"({', '.join([dtype] * len(arguments))}) -> {dtype}"
        self.declarations[f"func.func private @{function}{signature}"] = None

        def inside(op: str) -> str:
            lines.append(f"{(name := self.scopes.fresh_name())} = {op}")
            return name

        def call(lane: int) -> str:
            scalars = (
                inside(f"vector.extract {x}[{lane}] : {dtype} from {result}") if value.space else x
                for x in arguments
            )
            return inside(f"func.call @{function}({', '.join(scalars)}) : {signature}")

        needed, exact = condition, ", ".join(map(call, range(lanes)))
        if value.space:
            needed = self.emit(f"vector.reduction <or>, {condition} : {flags} into i1")
            packed = inside(f"vector.from_elements {exact} : {result}")
            exact = inside(f"arith.select {condition}, {packed}, {usual} : {flags}, {result}")
        then, otherwise = (
            region([*lines, f"scf.yield {exact} : {result}"]),
            region([f"scf.yield {usual} : {result}"]),
        )
        return self.scopes.effect(f"scf.if {needed} -> {result} {then} else {otherwise}")
