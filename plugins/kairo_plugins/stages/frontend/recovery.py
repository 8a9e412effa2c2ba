"""Going on after an error, to find more."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kairo_plugins.stages.frontend.calls import Calls
from kairo_plugins.stages.frontend.environment import AlreadyReported
from kairo_plugins.stages.frontend.expressions import Evaluator
from kairo_plugins.stages.frontend.outline import MOST_OPS
from kairo_tool.api import CompileError

Faults = list[AlreadyReported | CompileError]


class Recovery:
    def __init__(self, calls: Calls, evaluator: Evaluator) -> None:
        self.calls, self.evaluator = calls, evaluator
        self.held: Faults | None = None

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Report an error and go on. Inside a function, its caller does that."""
        try:
            yield
        except (AlreadyReported, CompileError) as fault:
            if self.held is not None and self.calls.spent <= MOST_OPS:
                self.held.append(fault)
            elif self.evaluator.active or self.held is not None:
                raise
            elif isinstance(fault, CompileError):
                for diagnostic in fault.diagnostics:
                    self.calls.report(diagnostic)
            else:
                self.calls.errors += 1

    @contextmanager
    def holding(self, faults: Faults | None) -> Iterator[None]:
        """Collect errors, and report none. Wider types in the next reading of a flow may mend them."""
        outer, self.held = self.held, faults
        try:
            yield
        finally:
            self.held = outer

    def raise_last(self, readings: Sequence[Faults]) -> None:
        """The errors of the last reading. A constant that fails is evaluated only once, in an earlier one."""
        if not readings[-1]:
            return
        for faults in readings[-1:] if self.calls.errors else reversed(readings):
            if errors := [fault for fault in faults if isinstance(fault, CompileError)]:
                raise CompileError(*(diagnostic for error in errors for diagnostic in error.diagnostics))
        raise AlreadyReported
