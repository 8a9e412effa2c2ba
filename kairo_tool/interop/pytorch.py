"""A scene and its vector-Jacobian product as two custom ops of PyTorch."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from kairo_tool.interop.calling import Calling
from kairo_tool.runtime import Scene

Tensors = list[torch.Tensor]
_serial = itertools.count()


def function(scene: Scene) -> Callable[..., dict[str, Any]]:
    calling, name = Calling(scene), f"kairo::{scene.name}_{next(_serial)}"

    def keywords(arrays: Tensors, integers: Sequence[int]) -> dict[str, Any]:
        stream = {"stream": torch.cuda.current_stream()} if any(x.is_cuda for x in arrays) else {}
        return calling.keywords(list(map(_plain, arrays)), integers) | {
            "options": {"channels": "first", **stream}
        }

    def device_of(arrays: Tensors) -> torch.device:
        return next((x.device for x in arrays if x.is_cuda), torch.device("cpu"))

    @torch.library.custom_op(name, mutates_args=())
    def forward(arrays: list[torch.Tensor], integers: list[int]) -> list[torch.Tensor]:
        return [torch.from_dlpack(y) for y in scene(**keywords(arrays, integers)).values()]

    @forward.register_fake
    def _(arrays: Tensors, integers: list[int]) -> Tensors:
        shapes = calling.shapes([list(map(int, x.shape)) for x in arrays], list(map(int, integers)))
        dtypes = (getattr(torch, np.dtype(port.dtype).name) for port in scene.outputs.values())
        pairs = zip(shapes.values(), dtypes, strict=True)
        return [torch.empty(shape, dtype=dtype, device=device_of(arrays)) for shape, dtype in pairs]

    @torch.library.custom_op(f"{name}_vjp", mutates_args=())
    def backward(
        cotangents: list[torch.Tensor], arrays: list[torch.Tensor], integers: list[int], wanted: list[int]
    ) -> list[torch.Tensor]:
        given = dict(zip(calling.floats, map(_plain, cotangents), strict=True))
        found = scene.vjp(given, [calling.arrays[k] for k in wanted], **keywords(arrays, integers))
        return [torch.from_dlpack(found[calling.arrays[k]]).to(arrays[k]) for k in wanted]

    @backward.register_fake
    def _(cotangents: Tensors, arrays: Tensors, integers: list[int], wanted: list[int]) -> Tensors:
        return [arrays[k].new_empty(arrays[k].shape) for k in wanted]

    def remember(ctx: Any, inputs: tuple[Tensors, list[int]], output: Tensors) -> None:
        arrays, ctx.integers = inputs
        ctx.wanted = [
            k for k, x in enumerate(arrays) if x.requires_grad and calling.arrays[k] in calling.varied
        ]
        ctx.save_for_backward(*arrays)

    def gradients(ctx: Any, cotangents: Tensors) -> tuple[list[torch.Tensor | None], Any]:
        arrays, by_name = list(ctx.saved_tensors), dict(zip(scene.outputs, cotangents, strict=True))
        found = backward([by_name[name] for name in calling.floats], arrays, ctx.integers, ctx.wanted)
        by_position = dict(zip(ctx.wanted, found, strict=True))
        # PyTorch takes an empty list for one of tensors.
        return [by_position.get(k) for k in range(len(arrays))], None if ctx.integers else []

    forward.register_autograd(gradients, setup_context=remember)

    def call(**given: Any) -> dict[str, torch.Tensor]:
        arrays, integers = calling.split(given)
        tensors = [torch.as_tensor(x, dtype=torch.float64 if isinstance(x, float) else None) for x in arrays]
        return dict(zip(scene.outputs, forward(tensors, integers), strict=True))

    call.op = forward  # type: ignore[attr-defined]
    return call


def _plain(x: torch.Tensor) -> torch.Tensor:
    """As DLPack can hand it over."""
    return x.detach().resolve_conj().resolve_neg()
