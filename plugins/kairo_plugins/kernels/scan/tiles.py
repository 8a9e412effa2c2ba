"""The local arrays through which a scan's core takes its inputs and gives its outputs."""

from kairo_plugins.kernels.scan.linear_system import LinearSystem, tile_type
from kairo_tool.api import Buffer, Code, Node, Point, Store


class Tiles:
    def __init__(self, code: Code, system: LinearSystem, samples: int, outputs: bool, share: bool) -> None:
        """If `share`, an output overwrites an input of its type, sample by sample."""
        self.recurrence = system.recurrence
        self.inputs = {value: code.array(tile_type(value), samples) for value in system.inputs}
        self.outputs: dict[Node, Buffer] = {}
        for value in system.outputs if outputs else ():
            free = (
                t
                for t in self.inputs.values()
                if share and t.dtype is value.dtype and t not in self.outputs.values()
            )
            self.outputs[value] = next(free, None) or code.array(tile_type(value), samples)

    def feed(self, point: Point, offset: Node) -> list[Store]:
        """Compute the core's inputs at a point."""
        values = self.recurrence.evaluate(point, self.inputs)
        return [
            Store(tile, offset, (values[v].cast(tile.dtype),), point.lanes) for v, tile in self.inputs.items()
        ]

    def drain(self, point: Point, offset: Node) -> list[Store]:
        """Compute what the kernel stores, from the core's outputs."""
        given = {
            value: point.code.load(tile, offset, 0, point.lanes).cast(value.dtype)
            for value, tile in self.outputs.items()
        }
        return self.recurrence.stores(point, given)
