"""The NVPTX pass `no-printf`. A release build turns it on with `extra_passes = ["no-printf"]`."""

from pathlib import Path

from kairo_tool.api import Pass, hookimpl

KAIRO_API = 1


@hookimpl
def kairo_passes():
    # Early, so that the optimiser then removes what only the calls needed.
    return [Pass("no-printf", "nvptx-early", Path(__file__).with_name("no_printf.py"))]
