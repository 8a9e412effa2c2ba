"""Memory and launches on a Vulkan device. Launches are gathered, and sent when something else must follow."""

import functools
import gc
import os
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from kairo_plugins.devices.vulkan.heap import Heap
from kairo_tool.api import KairoError, Kernels, Memory, SceneFiles

FEATURES = {"i64": "shader-int64", "f64": "shader-f64", "f16": "shader-f16"}
_VIEWS = 5
"""Of the heap: one for each type."""
_FAULTS = {
    1: "sin, cos or tan met an angle above 1e5 (in f64, 1.6e9), which 'vulkan' cannot reduce exactly",
    2: "'%' met a quotient above 2^21 (in f64, 2^50), which 'vulkan' cannot take exactly",
    3: "the Vulkan driver cut a kernel's loop short, as llvmpipe does after 65,535 turns; use shorter arrays",
}
_FIRST_BYTES, _MOST_BYTES = 1 << 20, 1 << 31
_ARGUMENT_BYTES, _MOST_PENDING = 4096, 256
_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_opening = threading.Lock()


def shared_driver() -> "VulkanDriver":
    with _opening:
        return _opened()


@functools.cache
def _opened() -> "VulkanDriver":
    # With no desktop, Mesa's layer that orders devices by display prints errors, as does trying OpenGL.
    if not {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"} & os.environ.keys():
        os.environ.setdefault("NODEVICE_SELECT", "1")
    with suppress(RuntimeError):  # the program has started wgpu itself
        set_instance_extras(backends=["Vulkan"])
    adapters = [a for a in wgpu.gpu.enumerate_adapters_sync() if a.info["backend_type"] == "Vulkan"]
    if not adapters:
        raise KairoError(
            "no Vulkan driver was found; on Debian, mesa-vulkan-drivers has one that needs no GPU"
        )
    order = ("DiscreteGPU", "IntegratedGPU")
    return VulkanDriver(
        min(adapters, key=lambda a: (*order, a.info["adapter_type"]).index(a.info["adapter_type"]))
    )


class VulkanDriver:
    def __init__(self, adapter: Any) -> None:
        self.name, self.limits = adapter.info["device"], adapter.limits
        self.features = set(FEATURES.values()) & adapter.features
        self._most = min(
            self.limits["max-storage-buffer-binding-size"], self.limits["max-buffer-size"], _MOST_BYTES
        )
        self._heap, self._lock = Heap(self._most & -256), threading.RLock()
        self._pending: list[tuple[Any, int, bytes]] = []
        self._has_launched = False
        with self._working():
            self._device = device = adapter.request_device_sync(required_features=sorted(self.features))
            self._views = self._layout(_VIEWS, type="storage")
            own = self._layout(1, type="storage", has_dynamic_offset=True)
            self._pipeline_layout = device.create_pipeline_layout(bind_group_layouts=[self._views, own])
            self._arguments = device.create_buffer(size=_ARGUMENT_BYTES * _MOST_PENDING, usage=_USAGE)
            self._argument_group = self._group(own, 1, self._arguments, _ARGUMENT_BYTES)
            self._buffer = self._new_buffer(_FIRST_BYTES)

    def __str__(self) -> str:
        return (
            f"{self.name}, with {', '.join(sorted(self.features)) or 'none of the features that Kairo uses'}"
        )

    def allocate(self, size: int) -> Memory:
        with self._working():
            if not (block := self._heap.allocate(size)):
                gc.collect()
                block = self._heap.allocate(size)
            if not block:
                raise KairoError(
                    f"out of memory on {self.name}: {size:,} more bytes do not fit in the {self._most:,} "
                    "that a shader can reach; use a smaller batch or blocks"
                )
            if (end := block.address + size + 4) > self._buffer.size:
                self.synchronize()
                old, self._buffer = self._buffer, self._new_buffer(min(1 << end.bit_length(), self._most))
                with self._commands() as commands:
                    commands.copy_buffer_to_buffer(old, 0, self._buffer, 0, old.size)
            return block

    def clear(self, address: int, size: int) -> None:
        with self._working():
            self._send()
            with self._commands() as commands:
                commands.clear_buffer(self._buffer, address, _whole_words(max(size, 1)))

    def upload(self, address: int, source: np.ndarray) -> None:
        data = source.reshape(-1).view(np.uint8)
        with self._working():
            self._send()
            if data.size:
                self._device.queue.write_buffer(self._buffer, address, np.pad(data, (0, -data.size % 4)))

    def download(self, destination: np.ndarray, address: int) -> None:
        with self._working():
            self.synchronize()
            if data := destination.nbytes and self._read(address, _whole_words(destination.nbytes)):
                destination.reshape(-1).view(np.uint8)[:] = data[: destination.nbytes]

    def synchronize(self) -> None:
        with self._working():
            self._send()
            has_launched, self._has_launched = self._has_launched, False
            if has_launched and (fault := struct.unpack("<i", self._read(0, 4))[0]):
                self.clear(0, 4)
                raise KairoError(_FAULTS[fault])

    def load_scene(self, files: SceneFiles) -> Kernels:
        self._check(files)
        with self._working():
            return _Shaders(self, self._device.create_shader_module(code=files.files[files.target["path"]]))

    def pipeline(self, module: Any, kernel: str) -> Any:
        with self._working():
            stage = {"module": module, "entry_point": kernel}
            return self._device.create_compute_pipeline(layout=self._pipeline_layout, compute=stage)

    def launch(self, pipeline: Any, arguments: bytes, blocks: int) -> None:
        most = self.limits["max-compute-workgroups-per-dimension"]
        if len(arguments) + 16 > _ARGUMENT_BYTES:
            raise KairoError(f"a kernel has {len(arguments) // 8} arguments, more than 'vulkan' can pass")
        with self._working():
            for first in range(0, blocks, most):
                self._pending.append(
                    (pipeline, min(most, blocks - first), struct.pack("<2q", first, 0) + arguments)
                )
                if len(self._pending) == _MOST_PENDING:
                    self._send()

    def _check(self, files: SceneFiles) -> None:
        def refuse(problem: str) -> KairoError:
            return KairoError(f"'{files.name}' cannot run on {self.name}: {problem}")

        for type_ in (type_ for type_ in files.target["types"] if type_ in FEATURES):
            if FEATURES[type_] not in self.features:
                user = "every kernel" if type_ == "i64" else files.signature["types"].get(type_, "a kernel")
                raise refuse(f"{user} needs {type_}, and the device lacks the feature {FEATURES[type_]}")
        limits = {
            "threads": ("threads", "max-compute-invocations-per-workgroup"),
            "shared": ("bytes of shared memory", "max-compute-workgroup-storage-size"),
        }
        for kernel, needs in files.target["kernels"].items():
            for need, (unit, limit) in limits.items():
                if needs[need] > self.limits[limit]:
                    allowed = f"the device's {limit} is {self.limits[limit]}"
                    raise refuse(f"the kernel {kernel} needs {needs[need]} {unit}, and {allowed}")

    def _send(self) -> None:
        pending, self._pending = self._pending, []
        if not pending:
            return
        arguments = b"".join(packed.ljust(_ARGUMENT_BYTES, b"\0") for _, _, packed in pending)
        self._device.queue.write_buffer(self._arguments, 0, arguments)
        with self._commands() as commands:
            launches = commands.begin_compute_pass()
            launches.set_bind_group(0, self._heap_group)
            for k, (pipeline, blocks, _) in enumerate(pending):
                launches.set_pipeline(pipeline)
                launches.set_bind_group(1, self._argument_group, [k * _ARGUMENT_BYTES])
                launches.dispatch_workgroups(blocks)
            launches.end()
        self._has_launched = True

    def _read(self, address: int, size: int) -> memoryview:
        data: memoryview = self._device.queue.read_buffer(self._buffer, address, size)
        return data

    def _new_buffer(self, size: int) -> Any:
        buffer = self._device.create_buffer(size=size & -4, usage=_USAGE)
        self._heap_group = self._group(self._views, _VIEWS, buffer, buffer.size)
        return buffer

    def _layout(self, count: int, **buffer: Any) -> Any:
        entry = {"visibility": wgpu.ShaderStage.COMPUTE, "buffer": buffer}
        return self._device.create_bind_group_layout(entries=[{"binding": k, **entry} for k in range(count)])

    def _group(self, layout: Any, count: int, buffer: Any, size: int) -> Any:
        entries = [
            {"binding": k, "resource": {"buffer": buffer, "offset": 0, "size": size}} for k in range(count)
        ]
        return self._device.create_bind_group(layout=layout, entries=entries)

    @contextmanager
    def _commands(self) -> Iterator[Any]:
        yield (commands := self._device.create_command_encoder())
        self._device.queue.submit([commands.finish()])

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except wgpu.GPUError as error:
                raise KairoError(f"Vulkan failed on {self.name}: {error.message}") from None


class _Shaders:
    """The driver compiles a kernel when it is first launched."""

    def __init__(self, driver: VulkanDriver, module: Any) -> None:
        self._driver, self._pipeline = driver, functools.cache(functools.partial(driver.pipeline, module))

    def launch(
        self,
        kernel: str,
        arguments: bytes,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared: int,
    ) -> Mapping[str, int]:
        self._driver.launch(self._pipeline(kernel), arguments, grid[0])
        return {}


def _whole_words(size: int) -> int:
    return size + -size % 4
