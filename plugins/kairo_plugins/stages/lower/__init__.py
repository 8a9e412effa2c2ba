"""The `lower` stage: from Kairo's ops to a graph of primitives that every target shares."""

from collections.abc import Iterable

from kairo_plugins.stages.lower.compact import compact
from kairo_plugins.stages.lower.contract import contract_products
from kairo_plugins.stages.lower.expand import expand_scene
from kairo_plugins.stages.lower.sizes import unify_sizes
from kairo_plugins.stages.lower.tables import narrow_tables
from kairo_tool.api import Artifact, Context, Options, Stage, hookimpl, read_scenes


class Lower(Stage):
    """Verifies dialect IR and expands its ops into primitives."""

    name = "lower"
    routes = {"dialect": ("primitives",)}  # noqa: RUF012
    suffixes = {"primitives": ".json"}  # noqa: RUF012
    order = 30

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        for scene in read_scenes(artifact.text, context.ops, context.settings.rates, blobs=artifact.files):
            program = expand_scene(scene)
            # Values that differ only in the names of their sizes become one, before uses are counted.
            program = unify_sizes(program)
            program = narrow_tables(compact(narrow_tables(program)))
            program = contract_products(program)
            yield Artifact("primitives", artifact.unit, program.to_text(), program.tables)


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Lower()]
