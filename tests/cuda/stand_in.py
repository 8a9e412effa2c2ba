"""An NVIDIA driver for tests: `libcuda.c` forwards its calls here, and kernels run on the simulator."""

import ctypes
import itertools
import re
import struct
import threading
import traceback
from collections import Counter
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cuda.driver_api import CALLS, HANDLER, STATUS_TEXTS, Status, call, compile_library, host_bytes, put
from cuda.streams import GraphNode, Streams, in_a_late_order
from kairo_tool.errors import KairoError
from kairo_tool.runtime.images import Sampling
from kairo_tool.runtime.ptx_declarations import kernel_signatures, lay_out
from kairo_tool.runtime.sim import SimDriver
from kairo_tool.sim.isa.special import Geometry
from kairo_tool.sim.limits import check_limits

PRIMARY_CONTEXT = 0xC0DE
DEFAULT_SHARED, MOST_SHARED = 48 << 10, 99 << 10

# By their numbers in cuda.h: threads a block, shared memory, warp size, registers, alignment of textures,
# multiprocessors, opt-in.
DEVICE_ATTRIBUTES = {1: 1024, 8: DEFAULT_SHARED, 10: 32, 12: 65536, 14: 512, 16: 1, 97: MOST_SHARED}
ARRAY_FORMATS = {
    0x01: "u1",
    0x02: "u2",
    0x03: "u4",
    0x08: "i1",
    0x09: "i2",
    0x0A: "i4",
    0x10: "f2",
    0x20: "f4",
}
HOST_MEMORY, LINEAR_RESOURCE = 1, 2


@dataclass
class _Function:
    module: object
    name: str
    parameters: list
    shared_allowed: int = DEFAULT_SHARED


class StandIn:
    """Loading it before PyCUDA makes it the process's driver."""

    compile = staticmethod(compile_library)

    def __init__(self, library, version=13000, newest_ptx=(9, 0), capability=(8, 6), init_status=0):
        self.version, self.newest_ptx, self.capability = version, newest_ptx, capability
        self.init_status = init_status
        self.total_memory = 1 << 28
        self.sim = SimDriver()
        self.calls = Counter()
        self.uploaded = self.downloaded = 0
        self.launches = []
        """Each kernel's name and packed parameters."""
        self.waits = []
        """Each stream that was made to wait, and the stream that it waits for."""
        self.queued = Streams()
        self._page_locked, self._graphs, self._nodes, self._captures = [], {}, {}, {}
        self.allocations, self.modules, self.other_gpu = {}, {}, set()
        self.arrays, self.images = {}, {}
        self._functions, self._events, self._surfaces = {}, {}, {}
        self._handles = itertools.count(0x1000)
        self._owners, self._thread = {}, threading.local()
        """The context of each allocation and function, and that of the call in progress."""
        self._fault = 0
        self._handler = HANDLER(self._dispatch)
        self.library = ctypes.CDLL(str(library))
        self.library.stand_in_forward_to(self._handler)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # a driver stays until the very end

    def allocate(self, size, context=PRIMARY_CONTEXT):
        memory = self.sim.allocate(size)
        self._owners[memory.address] = context
        self.allocations[memory.address] = memory, size
        return memory.address

    @property
    def free_memory(self):
        return self.total_memory - sum(size for _, size in self.allocations.values())

    def _dispatch(self, name, words, context):
        self._thread.context = context
        self.calls[name.decode()] += 1
        try:
            body, types, needs_context = CALLS[name.decode()]
            if needs_context and (self._fault or not context):
                return self._fault or Status.INVALID_CONTEXT
            return body(self, *(kind(words[k]).value for k, kind in enumerate(types))) or 0
        except KairoError:
            return Status.INVALID_VALUE
        except BaseException:
            traceback.print_exc()
            return Status.UNKNOWN

    @call("cuInit", needs_context=False)
    def _init(self):
        return self.init_status

    @call("cuGetErrorString", c_int, c_void_p, needs_context=False)
    def _error_string(self, status, result):
        put(result, STATUS_TEXTS[status], c_char_p)

    @call("cuDriverGetVersion", c_void_p, needs_context=False)
    def _driver_version(self, result):
        put(result, self.version, c_int)

    @call("cuDeviceGetCount", c_void_p, needs_context=False)
    def _device_count(self, result):
        put(result, 1, c_int)

    @call("cuDeviceGet", c_void_p, needs_context=False)
    @call("cuCtxGetDevice", c_void_p)
    def _device(self, result):
        put(result, 0, c_int)

    @call("cuDeviceGetName", c_void_p, needs_context=False)
    def _device_name(self, result):
        put(result, b"Stand-in", ctypes.c_char * 9)

    @call("cuDeviceComputeCapability", c_void_p, c_void_p, needs_context=False)
    def _compute_capability(self, major, minor):
        put(major, self.capability[0], c_int)
        put(minor, self.capability[1], c_int)

    @call("cuDeviceGetAttribute", c_void_p, c_int, needs_context=False)
    def _device_attribute(self, result, attribute):
        put(result, (DEVICE_ATTRIBUTES | dict(enumerate(self.capability, 75)))[attribute], c_int)

    @call("cuDeviceTotalMem_v2", c_void_p, needs_context=False)
    def _total_memory(self, result):
        put(result, self.total_memory)

    @call("cuMemGetInfo_v2", c_void_p, c_void_p)
    def _memory_info(self, free, total):
        put(free, self.free_memory)
        put(total, self.total_memory)

    @call("cuMemAlloc_v2", c_void_p, c_uint64)
    def _allocate(self, result, size):
        if not 0 < size <= self.free_memory:
            return Status.OUT_OF_MEMORY if size else Status.INVALID_VALUE
        return put(result, self.allocate(size, self._thread.context))

    @call("cuMemFree_v2", c_uint64)
    def _free(self, address):
        self.queued.finish()
        del self.allocations[address]

    @call("cuMemsetD8Async", c_uint64, ctypes.c_uint8, c_uint64, c_uint64)
    def _set(self, address, value, size, stream):
        self._queue(stream, lambda: self.sim.upload(address, np.full(size, value, np.uint8)))

    def _queue(self, stream, work):
        def run():
            try:
                if not self._fault:
                    work()
            except KairoError as error:
                # As on a GPU, the call has succeeded, and every later one fails.
                print(error)
                self._fault = Status.ILLEGAL_ADDRESS

        self.queued[stream].append(run)

    @call("cuMemHostAlloc", c_void_p, c_uint64)
    def _allocate_on_host(self, result, size):
        self._page_locked.append(np.empty(size, np.uint8))
        put(result, self._page_locked[-1].ctypes.data)

    @call("cuMemcpyHtoDAsync_v2", c_uint64, c_void_p, c_uint64, c_uint64)
    def _queue_upload(self, address, source, size, stream):
        """Page-locked memory is read only when the copy's turn comes."""
        is_locked, data = (
            any(source == each.ctypes.data for each in self._page_locked),
            host_bytes(source, size),
        )
        self.uploaded += size
        self._queue(stream, partial(self.sim.upload, address, data if is_locked else data.copy()))

    @call("cuMemcpyDtoHAsync_v2", c_void_p, c_uint64, c_uint64, c_uint64)
    def _queue_download(self, destination, address, size, stream):
        self.downloaded += size
        self._queue(stream, partial(self.sim.download, host_bytes(destination, size), address))

    @call("cuMemcpyDtoDAsync_v2", c_uint64, c_uint64, c_uint64, c_uint64)
    def _queue_copy(self, destination, source, size, stream):
        self._queue(stream, partial(self.sim.download, data := np.empty(size, np.uint8), source))
        self._queue(stream, partial(self.sim.upload, destination, data))

    @call("cuMemcpyAsync", c_uint64, c_uint64, c_uint64, c_uint64)
    def _queue_any_copy(self, destination, source, size, stream):
        copies = {(1, 1): self._queue_copy, (1, 0): self._queue_upload, (0, 1): self._queue_download}
        if size:
            copies[self._start_of(destination) > 0, self._start_of(source) > 0](
                destination, source, size, stream
            )

    def _start_of(self, address):
        allocations = list(self.allocations.items())
        return next((start for start, (_, size) in allocations if start <= address < start + size), 0)

    @call("cuMemcpyHtoD_v2", c_uint64, c_void_p, c_uint64)
    def _upload(self, *copy):
        self._queue_upload(*copy, 0)
        return self._synchronize(0)

    @call("cuMemcpyDtoH_v2", c_void_p, c_uint64, c_uint64)
    def _download(self, *copy):
        self._queue_download(*copy, 0)
        return self._synchronize(0)

    @call("cuCtxSynchronize")
    @call("cuStreamSynchronize", c_uint64)
    def _synchronize(self, *stream):
        self.queued.finish(*stream)
        return self._fault

    @call("cuEventQuery", c_uint64)
    def _query(self, event):
        return (
            Status.NOT_READY if event in self._events and self.queued.is_pending(*self._events[event]) else 0
        )

    @call("cuPointerGetAttribute", c_void_p, c_int, c_uint64)
    def _pointer_attribute(self, result, attribute, address):
        assert attribute in (1, 9), "only the context and the device's ordinal are known"
        if not (start := self._start_of(address)):
            return Status.INVALID_VALUE
        return (
            put(result, self._owners[start])
            if attribute == 1
            else put(result, start in self.other_gpu, c_int)
        )

    @call("cuModuleLoadData", c_void_p, c_char_p)
    def _load_plainly(self, result, image):
        return self._compile(result, image.decode())[0]

    @call("cuModuleLoadDataEx", c_void_p, c_char_p, c_uint32, c_void_p, c_void_p)
    def _load(self, result, image, count, options, values):
        status, log = self._compile(result, image.decode())
        slots = dict(zip((c_int * count).from_address(options), itertools.count(values, 8), strict=False))
        info_size, error_buffer, error_size = 4, 5, 6
        ctypes.memmove(c_uint64.from_address(slots[error_buffer]).value, log.encode(), len(log))
        put(slots[error_size], len(log))
        if info_size in slots:
            put(slots[info_size], 0)
        return status

    @call("cuModuleLoad", c_void_p, c_char_p)
    def _load_file(self, result, path):
        return self._compile(result, Path(path.decode()).read_text())[0]

    def _compile(self, result, ptx):
        version, target = re.search(r"\.version (\d+)\.(\d+)", ptx), re.search(r"\.target sm_(\d+)", ptx)
        if version and tuple(map(int, version.groups())) > self.newest_ptx:
            return Status.UNSUPPORTED_PTX_VERSION, "fatal : Unsupported .version"
        if target and divmod(int(target[1]), 10) > self.capability:
            return Status.INVALID_PTX, "fatal : the .target is higher than the device's"
        try:
            module = self.sim.load(ptx, "input")
        except KairoError as error:
            return Status.INVALID_PTX, f"ptxas application ptx {error}"
        put(result, handle := next(self._handles))
        self.modules[handle] = module, kernel_signatures(ptx, "input")
        return 0, ""

    @call("cuModuleUnload", c_uint64)
    def _unload(self, handle):
        self.queued.finish()
        self.modules.pop(handle)[0].unload()

    @call("cuModuleGetFunction", c_void_p, c_uint64, c_char_p)
    def _function(self, result, handle, name):
        (module, signatures), name = self.modules[handle], name.decode()
        if name not in signatures:
            return Status.NOT_FOUND
        self._functions[handle := next(self._handles)] = _Function(module, name, signatures[name])
        self._owners[handle] = self._thread.context
        return put(result, handle)

    @call("cuModuleGetGlobal_v2", c_void_p, c_void_p, c_uint64, c_char_p)
    def _variable(self, address, size, handle, name):
        for result, value in zip(
            (address, size), self.modules[handle][0].variable(name.decode()), strict=True
        ):
            put(result, value)

    @call("cuFuncGetAttribute", c_void_p, c_int)
    def _function_attribute(self, result, attribute):
        max_threads_per_block, static_shared_bytes = 0, 1
        put(result, {max_threads_per_block: 1024, static_shared_bytes: 0}[attribute], c_int)

    @call("cuFuncSetAttribute", c_uint64, c_int, c_int)
    def _allow_shared(self, handle, attribute, size):
        assert attribute == 8, "only the most dynamic shared memory can be set"
        if size > MOST_SHARED:
            return Status.INVALID_VALUE
        self._functions[handle].shared_allowed = size
        return 0

    @call("cuFuncSetBlockShape")
    @call("cuStreamDestroy_v2")
    @call("cuEventDestroy_v2")
    @call("cuDevicePrimaryCtxRelease_v2", needs_context=False)
    def _nothing_to_do(self):
        pass

    @call("cuLaunchKernel", c_uint64, *[c_uint32] * 7, c_uint64, c_void_p, c_void_p)
    def _launch(self, handle, *launch):
        *sizes, stream, pointers, extra = launch
        node = self._node(handle, sizes, pointers, extra)
        if stream in self._captures:
            self._captures[stream].append(node)
        else:
            self._start(node, stream)

    def _start(self, node, stream):
        self.launches.append(node.work.args[:2])
        self._queue(stream, node.work)

    def _node(self, handle, sizes, pointers, extra):
        function, grid, block, shared = self._functions[handle], tuple(sizes[:3]), tuple(sizes[3:6]), sizes[6]
        if pointers:
            placed, total = lay_out(function.parameters)
            packed = bytearray(total)
            for k, (parameter, offset) in enumerate(placed.items()):
                value = ctypes.string_at(c_uint64.from_address(pointers + 8 * k).value, parameter.size)
                packed[offset : offset + parameter.size] = value
            packed = bytes(packed)
        elif not extra:
            packed = b""
        else:
            _, buffer, _, size = (c_uint64 * 4).from_address(extra)
            packed = ctypes.string_at(buffer, c_uint64.from_address(size).value)
        is_whole = len(packed) == lay_out(function.parameters)[1]
        if self._owners[handle] != self._thread.context or shared > function.shared_allowed or not is_whole:
            raise KairoError("cannot launch")
        check_limits(function.module._program(function.name), Geometry(grid, block, shared), len(packed))
        return GraphNode(handle, partial(function.module.launch, function.name, packed, grid, block, shared))

    def _described_node(self, description):
        handle, *launch = struct.unpack("Q7I2Q", ctypes.string_at(description, 56))
        return self._node(handle, launch[:7], *launch[7:])

    def _new_graph(self, result, nodes):
        self._graphs[handle := next(self._handles)] = nodes
        put(result, handle)

    def _name_node(self, result, node):
        self._nodes[handle := next(self._handles)] = node
        put(result, handle)

    @call("cuStreamBeginCapture_v2", c_uint64)
    def _begin_capture(self, stream):
        assert stream > 2, "a default stream cannot be captured"
        self._captures[stream] = []

    @call("cuStreamEndCapture", c_uint64, c_void_p)
    def _end_capture(self, stream, result):
        self._new_graph(result, self._captures.pop(stream))

    @call("cuGraphGetNodes", c_uint64, c_void_p)
    def _only_node(self, graph, result):
        self._name_node(result, *self._graphs[graph])

    @call("cuGraphKernelNodeGetParams", c_uint64, c_void_p)
    def _function_of_node(self, node, description):
        put(description, self._nodes[node].function)

    @call("cuGraphCreate", c_void_p)
    def _create_graph(self, result):
        self._new_graph(result, [])

    @call("cuGraphAddKernelNode", c_void_p, c_uint64, c_void_p, c_uint64, c_void_p)
    def _add_node(self, result, graph, earlier, count, description):
        self._graphs[graph].append(node := self._described_node(description))
        node.after = [self._nodes[c_uint64.from_address(earlier + 8 * k).value] for k in range(count)]
        self._name_node(result, node)

    @call("cuGraphInstantiate_v2", c_void_p, c_uint64)
    def _instantiate(self, result, graph):
        self._new_graph(result, {node: node for node in in_a_late_order(self._graphs[graph])})

    @call("cuGraphExecKernelNodeSetParams", c_uint64, c_uint64, c_void_p)
    def _change_node(self, runnable, node, description):
        assert self._nodes[node] in self._graphs[runnable]
        self._graphs[runnable][self._nodes[node]] = self._described_node(description)

    @call("cuGraphLaunch", c_uint64, c_uint64)
    def _launch_graph(self, runnable, stream):
        for node in self._graphs[runnable].values():
            self._start(node, stream)

    @call("cuGraphDestroy", c_uint64)
    @call("cuGraphExecDestroy", c_uint64)
    def _destroy_graph(self, handle):
        del self._graphs[handle]

    @call("cuArray3DCreate_v2", c_void_p, c_void_p)
    def _create_array(self, result, descriptor):
        width, height, depth, format_, channels, _ = struct.unpack("3Q3I", ctypes.string_at(descriptor, 36))
        shape = [length for length in (depth, height, width, channels) if length]
        self.arrays[handle := next(self._handles)] = np.zeros(shape, ARRAY_FORMATS[format_])
        put(result, handle)

    @call("cuMemcpy3D_v2", c_void_p)
    def _copy_array(self, copy):
        self.queued.finish(0)
        words = (c_uint64 * 25).from_address(copy)
        is_upload = words[4] == HOST_MEMORY
        host, array = (words[5], words[18]) if is_upload else (words[16], words[7])
        texels, data = self.arrays[array], host_bytes(host, words[22] * words[23] * words[24])
        surface = self._surfaces.get(array)
        if is_upload:
            texels.reshape(-1).view(np.uint8)[:] = data
        if surface:
            (surface.upload if is_upload else surface.download)(texels)
        if not is_upload:
            data[:] = texels.reshape(-1).view(np.uint8)

    @call("cuTexObjectCreate", c_void_p, c_void_p, c_void_p)
    def _create_texture(self, result, resource, descriptor):
        address, _, _, filter_, flags = struct.unpack("5i", ctypes.string_at(descriptor, 20))
        modes = ("wrap", "clamp", "mirror", "border")
        kind, start, format_, channels, size = struct.unpack("iQiIQ", ctypes.string_at(resource, 32))
        if kind == LINEAR_RESOURCE:
            assert start % DEVICE_ATTRIBUTES[14] == 0
            self.queued.finish(0)
            self.sim.download(data := np.empty(size, np.uint8), start)
            texels, memory = data.view(ARRAY_FORMATS[format_]).reshape(-1, channels), "linear"
        else:
            texels, memory = self.arrays[start], "array"
        sampling = Sampling(("point", "linear")[filter_], modes[address], bool(flags & 2), memory)
        image = self.sim.image(texels, sampling)
        self.images[image.handle] = image
        put(result, image.handle)

    @call("cuSurfObjectCreate", c_void_p, c_void_p)
    def _create_surface(self, result, resource):
        array = c_uint64.from_address(resource + 8).value
        image = self._surfaces[array] = self.sim.image(self.arrays[array], None)
        self.images[image.handle] = image
        put(result, image.handle)

    @call("cuTexObjectDestroy", c_uint64)
    @call("cuSurfObjectDestroy", c_uint64)
    def _destroy_image(self, handle):
        del self.images[handle]

    @call("cuArrayDestroy", c_uint64)
    def _destroy_array(self, handle):
        del self.arrays[handle]

    @call("cuStreamCreate", c_void_p)
    @call("cuEventCreate", c_void_p)
    def _new_handle(self, result):
        put(result, next(self._handles))

    @call("cuEventRecord", c_uint64, c_uint64)
    def _record(self, event, stream):
        self._events[event] = self.queued.mark(stream)

    @call("cuStreamWaitEvent", c_uint64, c_uint64)
    def _wait(self, stream, event):
        if event in self._events:
            self.waits.append((stream, self._events[event][0]))
            self.queued[stream].append(partial(self.queued.reach, *self._events[event]))
