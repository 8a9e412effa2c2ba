"""The way out to C's library, for arguments too rare to be worth vector code."""

from kairo_tool.codegen.loops.instructions import RareCall
from kairo_tool.ir.dtype import F32
from kairo_tool.ir.node import Node, node


def rarely(condition: Node, function: str, *arguments: Node, usual: Node) -> Node:
    """C's `function(*arguments)` in the lanes where `condition` holds, and `usual` in the others.

    Unlike a select, this calls the function only if some lane needs it.
    """
    symbol = f"{function}f" if usual.dtype is F32 else function
    return node(RareCall(symbol), usual.dtype, usual.space, condition, usual, *arguments)
