"""`kairo doctor`"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kairo_tool.cli import options
from kairo_tool.cli.report import Reporter, count
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.needs import needs_of
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace, read_config
from kairo_tool.errors import KairoError
from kairo_tool.runtime import cuda, devices
from kairo_tool.tools import identity, llvm, nvidia, pins
from kairo_tool.tools.pins import Package
from kairo_tool.tools.storage import cache_folder
from kairo_tool.tools.toolbox import Toolbox


def command(
    install: Annotated[
        bool, Option("--install", help="First download, or mend, all that an offline build needs.")
    ] = False,
    targets: options.Targets = (),
    _directory: options.Directory = None,
) -> None:
    """Say what was found, what is missing and how to mend it."""
    request = replace(Request.for_surroundings(), targets=targets, is_offline=not install)
    if install and _choice(request) == "pinned":
        llvm.install_pinned()
    needs: list[tuple[str | Package, Toolbox]] = []
    healthy = [
        _show("kairo", lambda: f"{version('kairo-tool')} on Python {sys.version.split()[0]}"),
        _show("project", lambda: _project(request, needs)),
        _show("LLVM", lambda: _llvm(request)),
        _show("ptxas", lambda: f"{identity.ask_version(nvidia.find('ptxas'))} at {nvidia.find('ptxas')}"),
        _show("libdevice", lambda: str(nvidia.find("libdevice.10.bc"))),
        *(_show(getattr(need, "name", str(need)), partial(_need, need, toolbox)) for need, toolbox in needs),
        _show("cache", _cache),
    ]
    _show("cuda", cuda.describe, failure="absent")  # building PTX and running on cpu do without
    for name, device in devices.of_plugins().items() if all(healthy) else ():
        _show(name, lambda: str(device.open()), failure="absent")  # noqa: B023 - it is called at once
    if not all(healthy):
        raise typer.Exit(1)


def _show(subject: str, examine: Callable[[], str], failure: str = "PROBLEM") -> bool:
    try:
        verdict, finding = "ok", examine()
    except KairoError as error:
        verdict, finding = failure, str(error)
    label = f"{verdict:8}{subject:10} "
    typer.echo(label + finding.replace("\n", "\n" + " " * len(label)))
    return verdict == "ok"


def _project(request: Request, needs: list[tuple[str | Package, Toolbox]]) -> str:
    """It adds to `needs`."""
    workspace = Workspace(request, Reporter())
    needs += [(need, workspace.toolbox) for need in needs_of(workspace)]
    where = str(request.root) if request.in_project else "none here"
    stages = ", ".join(step.id for step in workspace.pipeline.steps)
    return f"{where}; {count(len(workspace.plugins.all), 'plugin')}; stages: {stages}"


def _need(need: str | Package, toolbox: Toolbox) -> str:
    path = toolbox.provide(need)
    is_ours = isinstance(need, str) and need not in toolbox.programs
    return f"{identity.ask_version(path)} at {path}" if is_ours else str(path)


def _choice(request: Request) -> str:
    try:
        configured = read_config(request, Files(request)).tools.llvm
    except KairoError:
        configured = "pinned"  # the project's line tells of this fault
    return llvm.effective_choice(configured, request.root)


def _llvm(request: Request) -> str:
    choice = _choice(request)
    if choice != "pinned" or not pins.fits_this_machine():
        return _working(llvm.find(choice), "reinstall that LLVM")
    if llvm.pinned_is_installed():
        return _working(llvm.pinned_folder(), "kairo doctor --install") + " (pinned)"
    waiting = (
        f"the pinned {pins.LLVM_VERSION} is not here yet: a build or `kairo doctor --install` downloads it"
    )
    try:
        return f"{waiting}\nthe fallback is {_working(llvm.find('system'), llvm.SYSTEM_REMEDY)}"
    except KairoError as error:
        if failure := llvm.recent_failure():
            raise KairoError(f"{waiting}\nthe last try failed: {failure}\n{error}") from None
        return waiting


def _working(folder: Path, remedy: str) -> str:
    try:
        versions = {identity.ask_version(folder / name) for name in llvm.PROGRAMS}
    except KairoError as error:
        raise KairoError(f"in {folder}: {error}\nto mend: {remedy}") from None
    return f"{', '.join(sorted(versions))} in {folder}"


def _cache() -> str:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise KairoError(f"cannot write to {folder} ({error.strerror}); set KAIRO_CACHE_DIR") from None
    return str(folder)
