"""Gives each variable of the plan a word of the handle."""

from typing import NamedTuple

from kairo_tool.api import plan, variables

_HANDLE_FIELDS = (
    plan.BATCH, variables.GROUP, plan.GROUPS, plan.COUNT, plan.FINAL, plan.CHECKED, plan.SEEN,
    variables.SAMPLES, plan.STOP, plan.CLOSING, plan.LEVEL, plan.WORKERS, plan.TASK, plan.WORKER,
    plan.SHARED, plan.PARAMS,
)  # fmt: skip
"""The first of `struct Handle` in `native/scene.h`."""
_RESERVED_SLOTS = 32
NO_SLOT = -1


class Buffer(NamedTuple):
    address: int = NO_SLOT
    capacity: int = NO_SLOT
    used: int = NO_SLOT


class Slots:
    def __init__(self) -> None:
        self._numbers = {name: number for number, name in enumerate(_HANDLE_FIELDS)}
        self.count = _RESERVED_SLOTS

    def __getitem__(self, variable: str) -> int:
        if variable not in self._numbers:
            self._numbers[variable] = self.count
            self.count += 1
        return self._numbers[variable]

    def buffer(self, variable: str, is_growing: bool = False) -> Buffer:
        used = self[f"{variable}.bytes"] if is_growing else NO_SLOT
        return Buffer(self[variable], self[f"{variable}.capacity"], used)
