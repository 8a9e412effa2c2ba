"""`kairo plugins`"""

import typer

from kairo_tool.cli import options
from kairo_tool.cli.report import Reporter
from kairo_tool.engine.request import Request
from kairo_tool.engine.stage import Stage
from kairo_tool.engine.workspace import Workspace


def command(_directory: options.Directory = None) -> None:
    """List the plugins, with all that they add."""
    plugins = Workspace(Request.for_surroundings(), Reporter()).plugins
    for plugin in plugins.all:
        rows = [("stage", stage.name, _routes(plugins.stages[stage.name])) for stage in plugin.stages]
        rows += [("op", op.name or op.qualified_name, op.summary) for op in plugin.ops]
        rows += [("primitive", primitive.name, "") for primitive in plugin.primitives]
        rows += [("rewrite", each.name, "") for each in plugin.rewrites]
        rows += [("kernel", kernel.__name__, ", ".join(kernel.processors)) for kernel in plugin.kernels]
        rows += [("target", target.name, f"makes {target.makes}") for target in plugin.targets]
        rows += [("pass", each.name, each.phase + ", by default" * each.default) for each in plugin.passes]
        rows += [("device", device.name, f"runs {device.target}") for device in plugin.devices]
        rows += [("templates", "", str(folder)) for folder in plugin.template_folders]
        width = max((len(f"{kind} {name}") for kind, name, _ in rows), default=0)
        typer.echo(f"{plugin.name} ({plugin.origin})")
        for kind, name, detail in rows:
            typer.echo(f"  {f'{kind} {name}':{width}}  {detail}".rstrip())


def _routes(stage: Stage) -> str:
    goals = dict.fromkeys(goal for goals in stage.routes.values() for goal in goals)
    return f"{', '.join(stage.routes)} -> {', '.join(goals)}"
