"""A program with its sizes and its peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numba
import numpy as np
import torch

Run = Callable[[], Any]
Peer = Callable[..., Run]
"""It gets the inputs, and prepares a run."""
Peers = Mapping[str, Peer]
Setup = Callable[..., tuple[Mapping[str, Any], Peers]]

PROGRAMS: list["Program"] = []
parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")
serial = numba.njit(fastmath=True, error_model="numpy")


@dataclass(frozen=True)
class Program:
    name: str
    spellings: Sequence[str]
    """The statements of a scene whose output is `y`. Any after the first say the same in another way."""
    sizes: Sequence[tuple[int, ...]]
    """One that fits the cache, and one that does not."""
    setup: Setup
    """For a size: the inputs, and the peers."""
    tolerance: float

    def source(self, spelling: int = 0) -> str:
        return f'import "std/audio"\nimport "std/nn"\nscene S {{\n{self.spellings[spelling]}\n}}\n'


def program(
    *spellings: str, sizes: Sequence[tuple[int, ...]], tolerance: float = 1e-4
) -> Callable[[Setup], None]:
    return lambda setup: PROGRAMS.append(Program(setup.__name__, spellings, sizes, setup, tolerance))


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def plain(function: Callable[..., Any]) -> Peer:
    return lambda *inputs: partial(function, *inputs)


def xla(function: Callable[..., Any]) -> Peer:
    def prepare(*inputs: Any) -> Run:
        compiled, arrays = jax.jit(function), [jax.numpy.asarray(x) for x in inputs]
        return lambda: compiled(*arrays).block_until_ready()

    return prepare


def pytorch(function: Callable[..., Any]) -> Peer:
    return lambda *inputs: partial(function, *(torch.from_numpy(np.asarray(x)) for x in inputs))


def frameworks(function: Callable[..., Any]) -> dict[str, Peer]:
    """For a function that takes a module like NumPy first. NumPy's products are OpenBLAS's, and PyTorch's
    products and transforms MKL's."""
    return {
        "NumPy": plain(partial(function, np)),
        "PyTorch": pytorch(partial(function, torch)),
        "XLA": xla(partial(function, jax.numpy)),
    }


def repeated(step: Callable[[Any], Any], steps: int, state: Any) -> Any:
    """A loop for XLA."""
    return jax.lax.fori_loop(0, steps, lambda _, present: step(present), state)
