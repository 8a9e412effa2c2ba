"""Batcher's bitonic networks, on the lanes of vectors."""

from kairo_tool.api import Node, apply, vectors


def _exchanged(x: Node, mask: int) -> Node:
    """Each lane is compared with the one whose number differs in those bits. The lower gets the lesser."""
    lanes = vectors.lanes_of(x)
    other = vectors.shuffle(x, x, [k ^ mask for k in range(lanes)])
    order = [k if k < k ^ mask else lanes + k for k in range(lanes)]
    return vectors.shuffle(apply("min", x, other), apply("max", x, other), order)


def _halved(x: Node, width: int) -> Node:
    """Sorts runs of that width, each of which rises and then falls."""
    while width := width // 2:
        x = _exchanged(x, width)
    return x


def sorted_lanes(x: Node) -> Node:
    for bits in range(1, vectors.lanes_of(x).bit_length()):
        x = _halved(_exchanged(x, 2**bits - 1), 2 ** (bits - 1))
    return x


def merged_lanes(a: Node, b: Node) -> tuple[Node, Node]:
    """Of two sorted vectors, the lesser half and the greater, each sorted."""
    lanes, falling = vectors.lanes_of(a), vectors.reverse(b)
    return _halved(apply("min", a, falling), lanes), _halved(apply("max", a, falling), lanes)
