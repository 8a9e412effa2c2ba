"""The instruction set. Importing a family's module enters its forms in the table."""

from kairo_tool.sim.isa import (  # noqa: F401
    bits,
    compare,
    control,
    convert,
    floating,
    images,
    integer,
    matrix,
    memory,
    moves,
    synchronisation,
    wmma,
)
from kairo_tool.sim.isa.control import possible_callees
from kairo_tool.sim.isa.table import look_up

__all__ = ["look_up", "possible_callees"]
