"""The `lower` stage: from Kairo's ops to a graph of primitives that every target shares."""

from collections.abc import Iterable, Iterator, Sequence

from kairo_plugins.stages.lower.expand import expand_scene
from kairo_plugins.stages.lower.sizes import unify_sizes
from kairo_tool.api import (
    Artifact,
    CompileError,
    Context,
    InvalidProgramError,
    Options,
    Primitive,
    Program,
    Rewrite,
    Stage,
    encode_program,
    hookimpl,
    print_program,
    read_scenes,
    scenes,
    verify_program,
)


class Lower(Stage):
    """Verifies dialect IR, expands its ops into primitives, and rewrites those."""

    name = "lower"
    routes = {"dialect": ("primitives",)}  # noqa: RUF012
    order = 30

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        for scene in read_scenes(artifact.text, context.ops, context.settings.rates, blobs=artifact.files):
            *_, (_, program) = lowered(scene, context.rewrites, context.primitives)
            tables = sorted({table for value in program.nodes for table in value.primitive.tables})
            files = {name: program.tables[name] for name in tables}
            yield Artifact(
                "primitives", artifact.unit, print_program(program), files, encode_program(program)
            )


def lowered(
    scene: scenes.Scene, rewrites: Sequence[Rewrite], primitives: Sequence[type[Primitive]]
) -> Iterator[tuple[str, Program]]:
    """The program after each pass, which is verified, with that pass's name."""
    # Values that differ only in the names of their sizes become one, before any pass counts their uses.
    program, registered = unify_sizes(expand_scene(scene)), set(primitives)
    for rewrite in (Rewrite("expand", 0, lambda expanded: expanded), *rewrites):
        program = rewrite.run(program)
        try:
            verify_program(program, registered)
        except InvalidProgramError as error:
            raise CompileError.at(error.place, f"after the pass '{rewrite.name}', {error}") from None
        yield rewrite.name, program


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Lower()]
