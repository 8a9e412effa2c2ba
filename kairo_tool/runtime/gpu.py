"""Runs a scene's plan on any device that has a `Driver`."""

import struct
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, SizeError
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.driver import Driver, Memory
from kairo_tool.runtime.executor import MOST_KEPT_BYTES, Array, Block, Event, SceneFiles, row_stride
from kairo_tool.runtime.ptx_driver import PtxDriver
from kairo_tool.runtime.sections import Batch, Runner, Section
from kairo_tool.runtime.signature import Signature

PLAN_VERSION = 3


class GpuExecutor:
    def __init__(
        self, files: SceneFiles, signature: Signature, driver: Driver, longest_segment: int | None
    ) -> None:
        self.driver, self.signature, self.plan = driver, signature, files.target["plan"]
        if self.plan["version"] > PLAN_VERSION:
            raise KairoError(
                f"'{files.name}' was built by a newer Kairo; upgrade this one, or build it again"
            )
        self.module, self.longest_segment = driver.load_scene(files), longest_segment
        built = driver.module_for(files) if isinstance(driver, PtxDriver) else {}
        self.usage: Mapping[str, Mapping[str, int]] = built.get("kernels", {})
        """What ptxas reported of each kernel."""
        self.tables = {
            variable: self.upload(np.frombuffer(files.files[file], np.uint8))
            for variable, file in files.target["tables"].items()
        }
        numbers = {name: number for number, name in enumerate(signature.params)}
        self.fences = [(sample, numbers[name], -1, value) for sample, name, value in self.plan["fences"]]
        # Plans of version 1 have no `vet`.
        names = ("state", "measure", "prepare", "vet", "segment")
        self.sections = {name: Section(self.plan[name]) for name in names if self.plan.get(name)}
        self.sections["closing"] = Section([*self.plan["segment"], *self.plan["finish"]])
        self._spare: list[GpuInstance] = []

    def upload(self, array: np.ndarray) -> Memory:
        memory = self.driver.allocate(array.nbytes)
        self.driver.upload(memory.address, array)
        return memory

    def open(self, batch: int) -> "GpuInstance":
        with suppress(IndexError):
            if (instance := self._spare.pop()).batch == batch:
                instance.reset()
                return instance
        return GpuInstance(self, batch)

    def retire(self, instance: "GpuInstance") -> None:
        """A small one serves again, which saves making its buffers and its tables, and resolving its plan."""
        if instance.reserved_bytes < MOST_KEPT_BYTES:
            self._spare.append(instance)


class GpuInstance:
    def __init__(self, executor: GpuExecutor, batch: int) -> None:
        # A spare instance must not keep its executor alive.
        self._executor: GpuExecutor = weakref.proxy(executor)
        self._driver, self._plan = executor.driver, executor.plan
        self.counters: Counter[str] = Counter()
        self._buffers: dict[str, tuple[Memory, int]] = {}
        self._variables = dict.fromkeys(self._plan["caches"], 0)
        self._variables["$batch"] = self.batch = batch
        self._variables["$shared"] = getattr(executor.module, "most_shared_bytes", 0)
        self._variables |= {name: memory.address for name, memory in executor.tables.items()}
        self._runner = Runner(self._variables)
        defaults = [param.default for param in executor.signature.params.values()]
        self._defaults = np.repeat(np.array(defaults, float)[:, None], max(batch, 1), axis=1)
        self._uploaded: bytes | None = None
        self._passed: bytes | None = None
        """The params' values that are on the device, and those that `vet` passed last."""
        self._reserve("$params", self._defaults.nbytes)
        self._execute("state")
        self.reset()

    def reset(self) -> None:
        self._variables |= dict.fromkeys((*self._plan["counters"], "$fired"), 0)
        self._params = self._defaults.copy()
        self._holds_inputs = self.has_changed = False
        for _, name, _ in self._plan["state"]:
            self._driver.clear(self._variables[name], self._buffers[name][1])

    @property
    def reserved_bytes(self) -> int:
        return sum(size for _, size in self._buffers.values())

    def measure(self, block: Block) -> list[tuple[int, ...]]:
        signature, variables = self._executor.signature, self._variables
        variables |= {"$count": block.samples, "$final": int(block.final), "$group": max(block.group, 1)}
        # A plan that stopped early may have been in the midst of work on another number of instances.
        variables |= {"$checked": int(block.checked), "$batch": self.batch}
        self.has_changed = False
        for (name, port), array in zip(signature.inputs.items(), block.inputs, strict=True):
            variables |= {f"{name}.extent{axis}": array.shape[1 + axis] for axis in range(len(port.shape))}
        self._read_integers(self._params, block.params)
        try:
            self._execute("measure")
        except KairoError as error:
            raise SizeError(*error.args) from None
        return [
            tuple(int(variables[f"out.{name}.extent{axis}"]) for axis in range(len(port.shape)))
            for name, port in signature.outputs.items()
        ]

    def run(self, block: Block, outputs: Sequence[Array]) -> None:
        signature = self._executor.signature
        self.counters = Counter()
        # A block that fails may leave inputs that the stream does not keep.
        holds_inputs, self._holds_inputs = self._holds_inputs, False
        for (name, port), array in zip(signature.inputs.items(), block.inputs, strict=True):
            if isinstance(array, DeviceArray):
                self._bind(name, array, port.components)
            elif name in block.given or not holds_inputs:
                dense = np.ascontiguousarray(array)
                self._driver.upload(self._bind(name, dense, port.components), dense)
        addresses = [
            self._bind(f"out.{name}", array, port.components)
            for (name, port), array in zip(signature.outputs.items(), outputs, strict=True)
        ]
        self._execute("prepare")
        if not holds_inputs or any(name in block.given for name in signature.lasting_inputs):
            self._passed = None
        end = self._variables["samples"]
        fences = [fence for fence in self._executor.fences[self._variables["$fired"] :] if fence[0] < end]
        # At the same sample, the scene's own come first.
        events = sorted([*fences, *block.events], key=lambda event: event[0])
        if "vet" in self._executor.sections:
            self._vet(block, events)

        self.has_changed = True
        self._variables["$fired"] += len(fences)
        for start, stop in self._segments(block, events, self._params):
            self._run_segment(start, stop, closing=stop == end)
        for array, address in zip(outputs, addresses, strict=True):
            if not isinstance(array, DeviceArray):
                self._driver.download(array, address)
        self._holds_inputs = True

    def save(self) -> dict[str, Any]:
        state = {name: np.empty(self._buffers[name][1], np.uint8) for _, name, _ in self._plan["state"]}
        state |= {
            n: np.empty(used, np.uint8)
            for n in self._plan["growing"]
            if (used := self._variables[f"{n}.bytes"])
        }
        for name, data in state.items():
            self._driver.download(data, self._variables[name])
        counters = {name: int(self._variables[name]) for name in (*self._plan["counters"], "$fired")}
        return {"state": state, "counters": counters, "params": self._params}

    def restore(self, state: dict[str, Any]) -> None:
        for name, data in state["state"].items():
            self._driver.upload(self._reserve(name, data.nbytes), data)
        self._variables |= state["counters"]
        self._params = state["params"].copy()

    def _bind(self, port: str, array: Array, components: int | None) -> int:
        """Where the kernels find an array: a device array's own memory, or else a buffer."""
        self._variables[f"{port}.stride"] = row_stride(array, components)
        if isinstance(array, DeviceArray):
            self._variables[f"{port}.data"] = array.address
            return array.address
        return self._reserve(f"{port}.data", array.nbytes)

    def _reserve(self, name: str, size: int) -> int:
        if name not in self._buffers or self._buffers[name][1] < size:
            self._buffers.pop(name, None)
            self._buffers[name] = (self._driver.allocate(int(size)), int(size))
        self._variables[name] = self._buffers[name][0].address
        return self._variables[name]

    def _read_integers(self, params: np.ndarray, given: Sequence[np.ndarray | None] = ()) -> None:
        for number, (name, param) in enumerate(self._executor.signature.params.items()):
            if param.dtype.kind == "i":
                values = given[number] if given else None
                self._variables[f"{name}.value"] = int((params[number] if values is None else values)[0])

    def _segments(
        self, block: Block, events: Sequence[Event], params: np.ndarray
    ) -> Iterator[tuple[int, int]]:
        """From each event to the next. During each, `params` and the device hold its values."""
        for row, values in zip(params, block.params, strict=True):
            if values is not None and values.size:
                row[:] = values
        position = self._variables["$seen"]
        for sample, param, instance, value in events:
            if sample > position:
                self._use(params)
                yield position, (position := sample)
            params[param, slice(None) if instance < 0 else instance] = value
        self._use(params)
        yield position, self._variables["samples"]

    def _use(self, params: np.ndarray) -> None:
        if (values := params.tobytes()) != self._uploaded:
            self._uploaded = None
            self._driver.upload(self._variables["$params"], params)
            self._uploaded = values
        self._read_integers(params)

    def _vet(self, block: Block, events: Sequence[Event]) -> None:
        """A rehearsal of the block on a copy of the params."""
        for _ in self._segments(block, events, self._params.copy()):
            if self._uploaded != self._passed:
                self._execute("vet")
                self._passed = self._uploaded

    def _run_segment(self, start: int, stop: int, closing: bool) -> None:
        longest = self._executor.longest_segment
        for pause in (*(range(start + longest, stop, longest) if longest else ()), stop):
            self._variables |= {"$stop": pause, "$closing": int(closing and pause == stop)}
            self._execute("closing" if self._variables["$closing"] else "segment")

    def _execute(self, name: str) -> None:
        if section := self._executor.sections.get(name):
            self._runner.run(section, self._submit, self._reserve, self._search)

    def _submit(self, batch: Batch) -> None:
        module = self._executor.module
        if launch_all := getattr(module, "launch_all", None):
            launch_all(batch)
            return
        for kernel, blocks, threads, shared, *arguments in batch.launches:
            packed = struct.pack(f"<{len(arguments)}q", *arguments)
            self.counters.update(module.launch(kernel, packed, (int(blocks), 1, 1), (threads, 1, 1), shared))

    def _search(self, address: int, count: int) -> tuple[int, int]:
        self._driver.download(values := np.empty(int(count), np.int64), address)
        position = int(np.argmax(values != -1)) if count else 0
        return int(values[position]) if count else -1, position
