"""Compiles a plan to LLVM IR. Each variable is a slot of the handle, `%self`."""

import itertools
import re
from collections.abc import Iterable

from kairo_plugins.targets.cpu.constants import Constants
from kairo_plugins.targets.cpu.slots import Slots
from kairo_tool.api import Size, plan, size

_INSTRUCTIONS = {"+": "add", "-": "sub", "*": "mul"}
_COMPARISONS = {"<": "slt", "==": "eq"}
_INTRINSICS = {"min": "llvm.smin.i64", "max": "llvm.smax.i64"}
_CONVERSION = re.compile("%(?:ld|g|%)?")
_C_CONVERSIONS = {"%ld": "%ld", "%g": "%.15g", "%%": "%%", "%": "%%"}


class PlanCompiler:
    def __init__(
        self, steps: plan.Plan, imagined: Iterable[plan.Step], kernels: list[str], constants: Constants
    ) -> None:
        self._kernels, self._constants = kernels, constants
        self._serial, self._lines = itertools.count(), list[str]()
        self._known: dict[Size, str] = {}
        """What this block has computed, since its last call."""
        self.slots, self.counts_workers = Slots(), False
        self.buffers: dict[str, None] = {}
        """The variables that it allocates."""
        self.sections: dict[str, str] = {}
        """The bodies of functions that return a status."""
        self._section("open", steps.state)
        self._section("imagine", imagined)
        for name in ("measure", "prepare", "segment", "finish", "stretch", *["vet"] * bool(steps.vet)):
            self._section(name, getattr(steps, name))

    def _section(self, name: str, steps: Iterable[plan.Step]) -> None:
        outer, self._lines, self._known = self._lines, [], {}
        for step in steps:
            self._step(step)
        self.sections[name] = "\n".join(line if line.endswith(":") else f"  {line}" for line in self._lines)
        self._lines, self._known = outer, {}

    def _emit(self, text: str) -> str:
        name = f"%v{next(self._serial)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _address(self, variable: str) -> str:
        return self._emit(f"getelementptr i64, ptr %self, i64 {self.slots[variable]} ; {variable}")

    def _set(self, variable: str, value: str) -> None:
        self._lines.append(f"store i64 {value}, ptr {self._address(variable)}")
        self._known = {x: name for x, name in self._known.items() if variable not in size.variables(x)}
        self._known[variable] = value

    def _label(self, label: str, falls_through: bool = False) -> None:
        self._lines += [f"br label %{label}"] * falls_through + [f"{label}:"]
        self._known = {}

    def _value(self, value: Size) -> str:
        if isinstance(value, int):
            return str(value)
        if value not in self._known:
            self._known[value] = self._computed(value)
        return self._known[value]

    def _computed(self, value: str | size.Formula) -> str:
        if isinstance(value, str):
            self.counts_workers |= value == plan.WORKERS
            return self._emit(f"load i64, ptr {self._address(value)}")
        a, b, *rest = map(self._value, value.operands)
        if value.op == "select":
            return self._emit(f"select i1 {self._emit(f'icmp ne i64 {a}, 0')}, i64 {b}, i64 {rest[0]}")
        if value.op in _COMPARISONS:
            return self._emit(f"zext i1 {self._emit(f'icmp {_COMPARISONS[value.op]} i64 {a}, {b}')} to i64")
        if value.op in _INTRINSICS:
            return self._emit(f"call i64 @{_INTRINSICS[value.op]}(i64 {a}, i64 {b})")
        if (
            value.op in ("//", "%")
            and isinstance(divisor := value.operands[1], int)
            and divisor > 0
            and divisor.bit_count() == 1
        ):
            return self._emit(
                f"ashr i64 {a}, {divisor.bit_length() - 1}"
                if value.op == "//"
                else f"and i64 {a}, {divisor - 1}"
            )
        if value.op == "//":
            return self._floor_divide(a, b)
        if value.op == "%":
            return self._emit(f"sub i64 {a}, {self._emit(f'mul i64 {self._floor_divide(a, b)}, {b}')}")
        return self._emit(f"{_INSTRUCTIONS[value.op]} i64 {a}, {b}")

    def _floor_divide(self, a: str, b: str) -> str:
        """Divisors in a plan are positive wherever the quotient is used. A negative `a` is complemented."""
        divisor, sign = (
            self._emit(f"call i64 @llvm.smax.i64(i64 {b}, i64 1)"),
            self._emit(f"ashr i64 {a}, 63"),
        )
        quotient = self._emit(f"udiv i64 {self._emit(f'xor i64 {a}, {sign}')}, {divisor}")
        return self._emit(f"xor i64 {quotient}, {sign}")

    def _if(self, condition: str) -> str:
        """Starts a block that runs if the condition holds, and returns the label to go on at."""
        label = f"step{next(self._serial)}"
        holds = self._emit(condition)
        self._lines += [f"br i1 {holds}, label %{label}, label %{label}.done", f"{label}:"]
        return f"{label}.done"

    def _attempt(self, call: str) -> None:
        """Goes on only if the call returns 0."""
        status = self._emit(f"call i32 {call}")
        done = self._if(f"icmp ne i32 {status}, 0")
        self._lines.append(f"ret i32 {status}")
        self._label(done)

    def _refuse(self, step: plan.Require) -> None:
        message = _CONVERSION.sub(lambda found: _C_CONVERSIONS[found[0]], step.message)
        arguments = ["ptr %self", f"ptr {self._constants.string(message)}"]
        conversions = [found for found in _CONVERSION.findall(step.message) if found in ("%ld", "%g")]
        for conversion, value in zip(conversions, step.values, strict=True):
            argument = f"i64 {self._value(value)}"
            if conversion == "%g":
                argument = f"double {self._emit(f'call double @runtime_printable({argument})')}"
            arguments.append(argument)
        status = self._emit(f"call i32 (ptr, ptr, ...) @runtime_refuse({', '.join(arguments)})")
        self._lines.append(f"ret i32 {status}")

    def _step(self, step: plan.Step) -> None:
        match step:
            case plan.Set():
                self._set(step.variable, self._value(step.value))
            case plan.Require():
                done = self._if(f"icmp eq i64 {self._value(step.condition)}, 0")
                known = dict(self._known)
                self._refuse(step)
                self._label(done)
                self._known = known
            case plan.Search():
                found = f"ptr {self._address(step.variable)}, ptr {self._address(step.position)}"
                values = f"i64 {self._value(step.address)}, i64 {self._value(step.count)}"
                self._attempt(f"@runtime_search(ptr %self, {found}, {values})")
            case plan.Allocate():
                self.buffers[step.variable] = None
                address, capacity, _ = self.slots.buffer(step.variable)
                size = self._value(step.bytes)
                self._attempt(f"@runtime_reserve(ptr %self, i64 {address}, i64 {capacity}, i64 {size})")
            case plan.Launch():
                tasks = self._value(step.tasks)
                done = self._if(f"icmp sgt i64 {tasks}, 0")
                for k, argument in enumerate(step.arguments):
                    value = self._value(argument)
                    self._lines.append(
                        f"store i64 {value}, ptr {self._emit(f'getelementptr i64, ptr %arguments, i64 {k}')}"
                    )
                kernel = self._kernels.index(step.kernel)
                self._attempt(f"@runtime_launch(ptr %self, i64 {kernel}, ptr %arguments, i64 {tasks})")
                self._label(done, falls_through=True)
            case plan.Team():
                tasks = self._value(step.tasks)
                done = self._if(f"icmp sgt i64 {tasks}, 0")
                team, self.counts_workers = f"team{next(self._serial)}", True
                self._section(team, step.body)
                self._attempt(f"@runtime_run_team(ptr %self, ptr @plan.{team}, i64 {tasks})")
                self._label(done, falls_through=True)
            case plan.While():
                top = f"loop{next(self._serial)}"
                self._label(top, falls_through=True)
                done = self._if(f"icmp ne i64 {self._value(step.condition)}, 0")
                for inner in step.body:
                    self._step(inner)
                self._lines.append(f"br label %{top}")
                self._label(done)
            case plan.Loop(plan.ONCE):
                done = self._if(f"icmp sgt i64 {self._value(step.count)}, 0")
                for inner in step.body:
                    self._step(inner)
                self._label(done, falls_through=True)
            case plan.Loop():
                top = f"loop{next(self._serial)}"
                self._set(step.variable, "0")
                self._label(top, falls_through=True)
                counter = self._value(step.variable)
                done = self._if(f"icmp slt i64 {counter}, {self._value(step.count)}")
                for inner in step.body:
                    self._step(inner)
                self._set(step.variable, self._emit(f"add i64 {counter}, 1"))
                self._lines.append(f"br label %{top}")
                self._label(done)
