"""The `spa` stage. It has no analysis yet: every tensor is taken to be dense, and the IR passes through."""

from collections.abc import Iterable

from kairo_tool.api import Artifact, Context, Options, Stage, hookimpl


class Spa(Stage):
    """Sparsity propagation; for now it passes the IR through."""

    name = "spa"
    routes = {"dialect": ("dialect",)}  # noqa: RUF012
    order = 20

    def run(self, context: Context, artifact: Artifact, options: Options) -> Iterable[Artifact]:
        return [artifact]


@hookimpl
def kairo_stages() -> Iterable[Stage]:
    return [Spa()]
