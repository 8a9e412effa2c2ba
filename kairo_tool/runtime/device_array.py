"""Arrays in GPU memory: what scenes give back on `cuda`, and the form that foreign arrays take."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_tool.runtime import cuda, dlpack
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM
from kairo_tool.runtime.strided_copy import Axis, copy_strided

Shape = tuple[int, ...]
_NO_SYNCHRONIZATION = -1


@functools.lru_cache(256)
def dense_strides(shape: Shape, item_size: int) -> Shape:
    return tuple(item_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """Other libraries take it through DLPack or the CUDA array interface; `to_host()` copies it."""

    driver: cuda.CudaDriver = field(repr=False)
    address: int = field(repr=False)
    shape: Shape
    dtype: np.dtype
    strides: Shape = field(repr=False)
    """In bytes."""
    owner: object = field(repr=False)
    """What keeps the memory alive."""
    writeable: bool = field(default=True, repr=False)

    @classmethod
    def empty(cls, shape: Shape, dtype: np.dtype, driver: cuda.CudaDriver) -> "DeviceArray":
        memory = driver.allocate(math.prod(shape) * dtype.itemsize)
        return cls(driver, memory.address, shape, dtype, dense_strides(shape, dtype.itemsize), memory)

    @classmethod
    def from_host(cls, array: np.ndarray, driver: cuda.CudaDriver | None = None) -> "DeviceArray":
        """By default in this thread's context."""
        result = cls.empty(array.shape, array.dtype, driver or cuda.driver())
        result.driver.upload(result.address, np.asarray(array, order="C"))
        return result

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it is in C order, without gaps, and aligned for its elements."""
        return self._is_dense_from(0)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def to_host(self) -> np.ndarray:
        """A NumPy copy, once the GPU has finished with it."""
        dense = self if self.is_dense else self.copy()
        result = np.empty(self.shape, self.dtype)
        self.driver.download(result, dense.address)
        return result

    def copy(self) -> "DeviceArray":
        """A dense copy on the GPU."""
        result = self.empty(self.shape, self.dtype, self.driver)
        result.assign(self)
        return result

    def assign(self, source: "DeviceArray") -> None:
        """Take the elements of an array of the same shape and type, which does not overlap this one."""
        axes = map(Axis, self.shape, self.strides, source.strides)
        copy_strided(self.driver, self.address, source.address, axes, self.itemsize)

    def may_overlap(self, other: "DeviceArray") -> bool:
        mine, theirs = self._span(), other._span()
        return max(mine.start, theirs.start) < min(mine.stop, theirs.stop)

    def rows(self, own: int, components: int | None) -> "DeviceArray | None":
        """A view with one axis for all but the last `own`, if the kernels' batch stride can express it."""
        split = self.ndim - own
        batch = [(n, stride) for n, stride in zip(self.shape[:split], self.strides, strict=False) if n != 1]
        lengths = tuple(n for n, _ in batch)
        step = batch[-1][1] if batch else 0
        even = tuple(stride for _, stride in batch) == dense_strides(lengths, step)
        whole_elements = step >= 0 and step % (self.itemsize * (components or 1)) == 0
        if self.size and not (even and whole_elements and self._is_dense_from(split)):
            return None
        return replace(
            self, shape=(math.prod(lengths), *self.shape[split:]), strides=(step, *self.strides[split:])
        )

    def as_rows(self, own: int, batch: Shape, components: int | None) -> "DeviceArray":
        """With one batch axis, as `Block` wants it. It is copied only if it has to be."""
        split = self.ndim - own
        spread = self if math.prod(self.shape[:split]) == 1 else self._broadcast(batch + self.shape[split:])
        rows = spread.rows(own, components)
        return spread.copy().as_rows(own, batch, components) if rows is None else rows

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array in GPU memory reaches NumPy only as a copy")
        return np.asarray(self.to_host(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_host, (self.to_host(),)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self.driver.hand_over(DEFAULT_STREAM)
        return {
            "version": 3,
            "data": (self.address if self.size else 0, not self.writeable),
            "shape": self.shape,
            "strides": None if self.is_dense else self.strides,
            "typestr": self.dtype.str,
            "stream": DEFAULT_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self.driver.context.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(
                f"the array is on GPU {self.driver.context.ordinal}; to_host() copies it from there"
            )
        array = self.copy() if copy else self
        if stream != _NO_SYNCHRONIZATION:
            self.driver.hand_over(stream or DEFAULT_STREAM)
        description = dlpack.Description(
            array.address, array.shape, array.dtype, array.strides, array.writeable
        )
        return dlpack.write(description, self.driver.context.ordinal, array, max_version)

    def _is_dense_from(self, first: int) -> bool:
        shape = self.shape[first:]
        axes = zip(shape, self.strides[first:], dense_strides(shape, self.itemsize), strict=True)
        in_order = all(length == 1 or stride == dense for length, stride, dense in axes)
        return not self.size or (in_order and self.address % self.itemsize == 0)

    def _broadcast(self, shape: Shape) -> "DeviceArray":
        strides = [
            0 if length == 1 else stride for length, stride in zip(self.shape, self.strides, strict=True)
        ]
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - self.ndim), *strides))

    def _span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        if not self.size:
            return range(0)
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return range(self.address + low, self.address + high + self.itemsize)
