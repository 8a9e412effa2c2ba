"""`kairo llvm-flags`"""

import shlex

import typer

from kairo_tool.cli import options
from kairo_tool.cli.report import tell
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.messages import rendering_errors
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import read_config
from kairo_tool.tools import llvm


def command(_directory: options.Directory = None) -> None:
    """Print a C++ compiler's flags for a native pass plugin. It fetches LLVM's headers if it must."""
    request = Request.for_surroundings()
    with rendering_errors(files := Files(request)):
        choice = llvm.effective_choice(read_config(request, files).tools.llvm, request.root)
    folders = llvm.include_folders(llvm.provide(choice, tell))
    typer.echo(shlex.join(["-std=c++17", "-fPIC", "-shared", *(f"-isystem{folder}" for folder in folders)]))
