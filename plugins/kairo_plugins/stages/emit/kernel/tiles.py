"""The local arrays through which a scan's core takes its inputs and gives its outputs."""

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.linear_system import LinearSystem, tile_type
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_tool.api import Node


class Tiles:
    def __init__(self, system: LinearSystem, share: bool) -> None:
        """If `share`, an output overwrites an input of its type, sample by sample."""
        self.job = system.job
        self.inputs = {value: Buffer(f"%in{k}", 0, tile_type(value)) for k, value in enumerate(system.inputs)}
        self.outputs: dict[Node, Buffer] = {}
        for k, value in enumerate(system.outputs):
            free = (
                tile
                for tile in self.inputs.values()
                if share and tile.dtype is value.dtype and tile not in self.outputs.values()
            )
            self.outputs[value] = next(free, Buffer(f"%out{k}", 0, tile_type(value)))

    def sizes(self, samples: int, with_outputs: bool = True) -> dict[str, int]:
        """The bytes of each tile, by its name."""
        tiles = [*self.inputs.values(), *(self.outputs.values() if with_outputs else ())]
        return {tile.address: samples * tile.dtype.size for tile in tiles}

    def feed(self, point: Point, offset: Node) -> list[code.Store]:
        """Compute the core's inputs at a point."""
        values = self.job.evaluate(point, self.inputs)
        return [
            code.Store(tile, offset, (values[v].cast(tile.dtype),), point.lanes)
            for v, tile in self.inputs.items()
        ]

    def drain(self, point: Point, offset: Node) -> list[code.Store]:
        """Compute what the kernel stores, from the core's outputs."""
        given = {
            value: point.arguments.load(tile, offset, 0, point.lanes).cast(value.dtype)
            for value, tile in self.outputs.items()
        }
        return self.job.stores(point, given)
