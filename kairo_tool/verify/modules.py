"""What `kairo test` can say of a project's modules: only that they build."""

from dataclasses import replace

from kairo_tool.engine.driver import check
from kairo_tool.engine.messages import Listener, rendering_errors
from kairo_tool.engine.request import Request
from kairo_tool.engine.sources import find_sources
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError

NO_REFERENCE = "a module of kernels has no reference to compare with"


def build_modules(request: Request, listener: Listener) -> tuple[list[str], Request]:
    """The names of the modules that a request covers, and the request for its scenes alone."""
    workspace = Workspace(request, listener)
    with rendering_errors(workspace.files):
        sources = find_sources(workspace, workspace.pipeline.to_targets())
    modules = [module for module in sources.modules if not request.scenes or module.name in request.scenes]
    if not (names := [module.name for module in modules]):
        return [], request
    check(Workspace(replace(request, scenes=tuple(names)), listener))
    scenes = tuple(name for name in request.scenes if name not in names)
    if not sources.paths or (request.scenes and not scenes):
        paths = ", ".join(path for module in modules for path in module.paths)
        raise KairoError(
            f"there is no scene to test. {paths} can be built, but {NO_REFERENCE}\n"
            "launch its kernels in your own tests, with runtime.load(folder, device='sim', sanitize=True)"
        )
    return names, replace(request, scenes=scenes)
