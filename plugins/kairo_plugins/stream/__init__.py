"""`kairo.stream`: generators and filters."""

from collections.abc import Iterable

from kairo_plugins.stream.envelope import Adsr
from kairo_plugins.stream.oscillators import Sine
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (Sine(), Adsr())
