"""Launches as CUDA graphs, so that a whole batch of them costs the host one call."""

import ctypes
from collections.abc import Callable
from ctypes import c_int64, c_size_t, c_uint, c_void_p
from typing import Any

from kairo_tool.runtime.cuda_context import Context, Owned
from kairo_tool.runtime.sections import Batch

_MOST_GRAPHS = 32


class KernelNode(ctypes.Structure):
    """The first version of CUDA_KERNEL_NODE_PARAMS."""

    _fields_ = (
        ("function", c_void_p), ("blocks", c_uint), ("other_blocks", c_uint * 2), ("threads", c_uint),
        ("other_threads", c_uint * 2), ("shared", c_uint), ("arguments", c_void_p), ("extra", c_void_p),
    )  # fmt: skip


class _Node:
    def __init__(self, function: c_void_p, launch: tuple[Any, ...]) -> None:
        _, blocks, threads, shared, *arguments = self.launch = launch
        self.words = (c_int64 * len(arguments))(*arguments)
        start = ctypes.addressof(self.words)
        self._pointers = (c_void_p * len(arguments))(*range(start, start + ctypes.sizeof(self.words), 8))
        self.described = KernelNode(
            function, blocks, (1, 1), threads, (1, 1), shared, ctypes.addressof(self._pointers)
        )
        self.handle = c_void_p()


class _Graph:
    """A chain of kernels."""

    def __init__(self, context: Context, batch: Batch, function: Callable[[str, int], c_void_p]) -> None:
        self._library, self._batch, ends = context.library, batch, Owned.by(self, context)
        ends.append(("cuGraphDestroy", graph := self._library.handle("cuGraphCreate", 0)))
        self._nodes = [_Node(function(launch[0], launch[3]), launch) for launch in batch.launches]
        for before, node in zip([None, *self._nodes], self._nodes, strict=False):
            after = (ctypes.byref(before.handle), c_size_t(1)) if before else (None, c_size_t(0))
            node.handle = self._library.handle(
                "cuGraphAddKernelNode", graph, *after, ctypes.byref(node.described)
            )
        self._runnable = self._library.handle("cuGraphInstantiate_v2", graph, None, None, c_size_t(0))
        ends.insert(0, ("cuGraphExecDestroy", self._runnable))

    def launch(self, batch: Batch, stream: c_void_p) -> None:
        """Launches that are still on their way keep the arguments that they had."""
        call = self._library.call
        for node, launch in zip(self._nodes, batch.launches, strict=True) if batch is not self._batch else ():
            if node.launch != launch:
                node.launch, node.described.blocks, node.words[:] = launch, launch[1], list(launch[4:])
                call(
                    "cuGraphExecKernelNodeSetParams",
                    self._runnable,
                    node.handle,
                    ctypes.byref(node.described),
                )
        self._batch = batch
        call("cuGraphLaunch", self._runnable, stream)


class Graphs:
    """Those of one module, by their kernels. Making one takes longer than launching its kernels, so that
    waits until they come a second time."""

    def __init__(self, context: Context) -> None:
        self._context, self._graphs = context, dict[tuple[str, ...], _Graph | None]()

    def launch(self, batch: Batch, stream: c_void_p, function: Callable[[str, int], c_void_p]) -> bool:
        """Whether it has launched them."""
        graphs, graph = self._graphs, None
        if batch.kernels in graphs:
            graph = graphs.pop(batch.kernels) or _Graph(self._context, batch, function)
            graph.launch(batch, stream)
        elif len(graphs) == _MOST_GRAPHS:
            del graphs[next(iter(graphs))]
        graphs[batch.kernels] = graph
        return graph is not None
