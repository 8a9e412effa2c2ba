"""Ends a loop such as `for (s = n; s > 0; s >>= 1)` by a test of the new value.

LLVM tests the old one instead, which then stays live beside the new, at the cost of a copy in each turn.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue


def run(module: LlvmModule) -> None:
    has_changed = False
    for function in (function for function in module.definitions if " = lshr " in str(function)):
        if count := sum(_retest(module, counter) for counter in function.instructions("phi")):
            module.remark(f"moved {count} tests in {function.name} to after the shift")
            has_changed = True
    if has_changed:
        module.optimise("function(early-cse)")  # it makes one of the old shift and the new


def _retest(module: LlvmModule, counter: LlvmValue) -> int:
    moved = 0
    for following, latch in counter.incoming:
        if following.opcode != "lshr" or following.operands[0] != counter:
            continue
        places = following.operands[1].integer
        for test in (user for user in counter.users if user.opcode == "icmp" and user.block == latch):
            bound = test.operands[1].integer
            if not places or bound is None or bound < 0 or test.predicate not in ("ult", "ugt"):
                continue
            if (bound + (test.predicate == "ugt")) % (1 << places) == 0:
                builder = module.before(test)
                shifted = builder.shift_right(counter, places)
                test.replace_with(builder.compare(test.predicate, shifted, bound >> places))
                test.erase()
                moved += 1
    return moved
