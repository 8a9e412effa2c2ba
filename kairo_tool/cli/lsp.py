"""`kairo lsp`"""

import os
import sys
from typing import Annotated

from typer import Option

from kairo_tool.lsp.server import server


def command(
    _stdio: Annotated[bool, Option("--stdio", hidden=True)] = False,
) -> None:
    """Serve an editor, through the Language Server Protocol on standard input and output."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a plugin prints must not reach the editor
        server.start_io(sys.stdin.buffer, replies)
