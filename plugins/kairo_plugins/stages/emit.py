"""The `emit` stage: it hands a program of primitives to each target that the build needs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from kairo_tool.api import Artifact, Context, PassOptions, Stage, Target, decode_program, hookimpl


class Emit(Stage):
    """Fuses primitives into kernels, plans their launches, and lowers them through MLIR."""

    name = "emit"
    routes: ClassVar[Mapping[str, tuple[str, ...]]] = {"primitives": ()}
    order = 40
    options = PassOptions
    uses_tools = True

    def for_targets(self, targets: Sequence[Target]) -> Stage:
        class EmitForTargets(Emit):
            routes = {"primitives": tuple(target.makes for target in targets)}  # noqa: RUF012
            suffixes = {target.makes: target.suffix for target in targets}  # noqa: RUF012

        return EmitForTargets()

    def run(self, context: Context, artifact: Artifact, options: PassOptions) -> Iterable[Artifact]:
        program = decode_program(artifact.info, artifact.files, context.primitives)
        target = next(target for target in context.targets if target.makes == context.goal)
        return [target.emit(context, program, options.chosen(context.passes, "kernels"))]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Emit()]
