"""The stand-in's streams and graphs. Work runs as late as CUDA allows, so a missing dependency shows."""

from collections import defaultdict
from dataclasses import dataclass, field

DEFAULT_STREAM = 1


class Streams(defaultdict):
    """The work that each has yet to do. None waits for another by itself, not even for the default one."""

    def __init__(self):
        super().__init__(list)

    def __getitem__(self, stream):
        return super().__getitem__(stream or DEFAULT_STREAM)

    def mark(self, stream):
        """What an event records."""
        self[stream].append(marker := lambda: None)
        return stream or DEFAULT_STREAM, marker

    def is_pending(self, stream, marker):
        return marker in self[stream]

    def reach(self, stream, marker):
        while self.is_pending(stream, marker):
            self[stream].pop(0)()

    def finish(self, *streams):
        """By default all, the newest first."""
        for stream in streams or reversed(list(self)):
            self.reach(*self.mark(stream))


@dataclass(eq=False)
class GraphNode:
    function: int
    work: object
    after: list = field(default_factory=list)


def in_a_late_order(nodes):
    """Of the nodes that are ready, the one that was added last goes first."""
    done, waiting = {}, list(nodes)
    while waiting:
        node = next(node for node in reversed(waiting) if all(each in done for each in node.after))
        waiting.remove(node)
        done[node] = None
    return list(done)
