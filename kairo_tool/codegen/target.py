"""What a plugin says about a target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from kairo_tool.engine.artifact import Artifact
    from kairo_tool.engine.passes import Pass
    from kairo_tool.engine.stage import Context
    from kairo_tool.ir.program import Program


class Target:
    """Makes an artifact of a program of primitives. The stage `emit` calls it."""

    name: ClassVar[str]
    """For `--target`. An artifact of this kind goes into the bundle."""
    makes: ClassVar[str]
    """The kind of its artifact. If that is not its name, a stage takes it from there."""
    suffix: ClassVar[str] = ".mlir"
    """That of the file in which `--keep-ir` leaves the artifact's text."""

    def emit(self, context: Context, program: Program, passes: Sequence[Pass]) -> Artifact:
        """`passes` are those that the project wants run on the MLIR."""
        raise NotImplementedError
