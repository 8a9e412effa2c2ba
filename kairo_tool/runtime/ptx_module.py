"""Call the kernels of any PTX module, on any device."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cpp_names import find_symbol
from kairo_tool.runtime.driver import Dim3
from kairo_tool.runtime.images import Image, checked_sampling, checked_texels
from kairo_tool.runtime.ptx_arguments import Arguments, device_form
from kairo_tool.runtime.ptx_declarations import Variable, kernel_signatures, variable_names
from kairo_tool.runtime.ptx_driver import Module, PtxDriver

CONSTRUCTORS = "nvptx$device$init"
DESTRUCTORS = "nvptx$device$fini"


class PtxModule:
    """A loaded module: `module["name"]` is a kernel. Loading runs its constructors."""

    def __init__(self, driver: PtxDriver, ptx: str, name: str) -> None:
        self.name = name
        self.driver = driver
        signatures = kernel_signatures(ptx, name)
        self._kernels = {kernel: Kernel(self, kernel, signatures[kernel]) for kernel in signatures}
        self._variables = variable_names(ptx)
        self._loaded: Module | None = driver.load(ptx, name)
        try:
            self._run_if_present(CONSTRUCTORS)
        except BaseException:
            self._unload()
            raise

    @property
    def loaded(self) -> Module:
        if self._loaded is None:
            raise KairoError(f"the module {self.name} is closed")
        return self._loaded

    def __getitem__(self, kernel: str) -> "Kernel":
        """By its symbol, or by its name in C++, such as "reduce<float, 128>"."""
        return self._kernels[find_symbol(kernel, self._kernels, self.name, "kernel")]

    def write(self, variable: str, values: np.ndarray | np.generic | bytes) -> None:
        """Fill a `__device__` or `__constant__` variable, or its start, with these bytes."""
        address, size = self._variable(variable)
        if isinstance(values, bytes):
            values = np.frombuffer(values, np.uint8)
        if not isinstance(values, np.ndarray | np.generic) or values.dtype.hasobject:
            raise KairoError(
                f"'{variable}' takes a NumPy array, a NumPy scalar or bytes, not {type(values).__name__}, "
                "since PTX does not say its type"
            )
        if values.nbytes > size:
            raise KairoError(
                f"'{variable}' has {size} bytes, and {values.size} of {values.dtype} are {values.nbytes}"
            )
        self.driver.upload(address, device_form(np.asarray(values)))

    def read(self, variable: str, dtype: DTypeLike) -> np.ndarray:
        """All of a variable, as a flat array."""
        address, size = self._variable(variable)
        try:
            element = np.dtype(dtype)
        except (TypeError, ValueError):
            raise KairoError(f"'dtype' must be a NumPy type, not {dtype!r}") from None
        if element.hasobject or not element.itemsize or size % element.itemsize:
            raise KairoError(f"'{variable}' has {size} bytes, which cannot be read as {element}")
        result = np.empty(size // element.itemsize, element.newbyteorder("="))
        self.driver.download(result, address)
        return result

    def _variable(self, name: str) -> tuple[int, int]:
        return self.loaded.variable(find_symbol(name, self._variables, self.name, "variable"))

    @property
    def is_closed(self) -> bool:
        return self._loaded is None

    def texture(
        self,
        array: np.ndarray,
        *,
        filter: str = "point",
        address: str | None = None,
        normalized: bool | None = None,
        channels: int = 1,
        memory: str = "array",
    ) -> Image:
        """The last axis before any channels is x. Coordinates are normalized by default if they wrap or
        mirror. `tex1Dfetch` needs memory="linear", and the other fetches an array."""
        kind = "texture over linear memory" if memory == "linear" else "texture"
        texels = checked_texels(kind, array, channels)
        sampling = checked_sampling(texels, filter, address, normalized, memory)
        return Image(self.driver.image(texels, sampling), self.driver, texels.shape)

    def surface(self, array: np.ndarray, *, channels: int = 1) -> Image:
        """Each launch that is given it reads the array, and writes it back."""
        texels = checked_texels("surface", array, channels)
        return Image(self.driver.image(texels, None), self.driver, texels.shape, array)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def close(self) -> None:
        """Run the destructors and unload. Closing again does nothing."""
        if self._loaded is not None:
            try:
                self._run_if_present(DESTRUCTORS)
            finally:
                self._unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run_if_present(self, kernel: str) -> None:
        if kernel in self._kernels:
            self._kernels[kernel](grid=1, block=1)

    def _unload(self) -> None:
        loaded, self._loaded = self.loaded, None
        loaded.unload()


class Kernel:
    """One kernel. After a call, `counters` holds what the device counted."""

    def __init__(self, module: PtxModule, name: str, parameters: list[Variable]) -> None:
        self.name = name
        self.counters: dict[str, int] = {}
        self._module = module
        self._parameters = parameters

    def __call__(
        self, *values: object, grid: int | Sequence[int] = 1, block: int | Sequence[int] = 1, shared: int = 0
    ) -> None:
        """Run to the end. Arrays are copied to the device and back; `shared` is in bytes."""
        loaded, driver = self._module.loaded, self._module.driver
        grid_size, block_size = self._dimensions("grid", grid), self._dimensions("block", block)
        if not _is_count(shared, least=0):
            raise KairoError(f"'shared' of kernel '{self.name}' must be a number of bytes, not {shared!r}")
        arguments = Arguments(driver, self.name, self._parameters, values)
        self.counters = {}
        counters = loaded.launch(self.name, arguments.packed, grid_size, block_size, int(shared))
        driver.synchronize()
        arguments.copy_back()
        self.counters = dict(counters)

    def _dimensions(self, keyword: str, value: int | Sequence[int]) -> Dim3:
        sizes = list(value) if isinstance(value, Sequence) else [value]
        if not 1 <= len(sizes) <= 3 or not all(_is_count(size, least=1) for size in sizes):
            raise KairoError(
                f"'{keyword}' of kernel '{self.name}' must be one to three positive integers, not {value!r}"
            )
        x, y, z = [*sizes, 1, 1][:3]
        return int(x), int(y), int(z)


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= least
