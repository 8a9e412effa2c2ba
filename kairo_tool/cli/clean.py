"""`kairo clean`"""

import os

from kairo_tool.cli import options
from kairo_tool.cli.report import count, tell
from kairo_tool.engine.bundle import remove_bundle
from kairo_tool.project.layout import bundle_folder, require_root


def command(
    out: options.Out = None,
    profile: options.Profile = None,
    _directory: options.Directory = None,
) -> None:
    """Remove the files that a build wrote, and no others."""
    folder = out or bundle_folder(require_root(), profile)
    shown = out or os.path.relpath(folder)
    tell(f"Removed {count(len(remove_bundle(folder)), 'file')} from {shown}")
