"""What the C runtime is told about a scene. The structs of `native/scene.h` have the same fields."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kairo_plugins.targets.cpu.constants import Address
from kairo_plugins.targets.cpu.plan_compiler import PlanCompiler
from kairo_plugins.targets.cpu.rehearsal import run_time_sizes
from kairo_plugins.targets.cpu.slots import NO_SLOT, Buffer, Slots
from kairo_tool.api import Planned, plan, variables

_LEADING_WORDS = 7
"""Those of `Arguments`, which come before the first input."""
_TYPES = ("float64", "float32", "int32")


class Port(NamedTuple):
    name: str
    word: int
    element_bytes: int
    is_reduced: bool
    data: int
    stride: int
    shape: list[int]
    copy: Buffer
    is_stream: bool


class Param(NamedTuple):
    name: str
    word: int
    type: int
    is_steady: bool
    has_default: bool
    initial: float
    integer: int


class Scene(NamedTuple):
    identity: Address
    whole: str | Address
    slots: int
    argument_words: int
    open: Address
    measure: Address
    prepare: Address
    segment: Address
    finish: Address
    vet: Address
    imagine: Address
    stretch: Address
    counts_workers: bool
    has_only_streams: bool
    inputs: list[Port]
    outputs: list[Port]
    params: list[Param]
    fences: list[tuple[int, int, int, float]]
    kernels: list[tuple[object, ...]]
    modules: list[Address]
    tables: list[tuple[int, Address, int]]
    buffers: list[Buffer]
    state: list[Buffer]
    growing: list[Buffer]
    counters: list[int]
    caches: list[int]
    sizes: list[tuple[int, int]]


def describe(
    planned: Planned,
    kernels: list[tuple[object, ...]],
    compiled: PlanCompiler,
    modules: Sequence[str],
    prefix: str,
) -> Scene:
    """The symbols of tables and modules have the `prefix`."""
    signature, steps, slots = planned.signature, planned.plan, compiled.slots
    arguments = _Arguments(slots)
    inputs = [arguments.port(each, is_input=True) for each in signature["inputs"]]
    params = [arguments.param(each) for each in signature["params"]]
    outputs = [arguments.port(each, is_input=False) for each in signature["outputs"]]
    numbers = {param.name: number for number, param in enumerate(params)}
    sections = ("open", "measure", "prepare", "segment", "finish", "vet", "imagine", "stretch")
    scene = Scene(
        identity=Address("kairo.identity"),
        whole=signature["whole"] or Address(None),
        slots=0,
        argument_words=arguments.words + 1,
        **{name: Address(f"plan.{name}" if name in compiled.sections else None) for name in sections},
        counts_workers=compiled.counts_workers,
        has_only_streams=all(each["kind"] == "stream" for each in signature["inputs"]),
        inputs=inputs,
        outputs=outputs,
        params=params,
        fences=[(sample, numbers[name], -1, float(value)) for sample, name, value in planned.fences],
        kernels=kernels,
        modules=[Address(f"{prefix}.{name}") for name in modules],
        tables=[
            (slots[f"${name}"], Address(f"{prefix}.{name}"), len(data))
            for name, data in planned.tables.items()
        ],
        buffers=[*map(slots.buffer, compiled.buffers), *(port.copy for port in (*inputs, *outputs))],
        state=[slots.buffer(allocation.variable) for allocation in steps.state],
        growing=[slots.buffer(variable, is_growing=True) for variable in steps.growing],
        counters=[slots[variable] for variable in steps.counters],
        caches=[slots[variable] for variable in steps.caches],
        sizes=[(slots[name], slots[f"{name}.largest"]) for name in run_time_sizes(signature)],
    )
    return scene._replace(slots=slots.count)  # only now has every variable got its slot


class _Arguments:
    """Goes through the fields of the struct that the header declares."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self.words = slots, _LEADING_WORDS

    def port(self, about: Mapping[str, Any], is_input: bool) -> Port:
        name, word = about["name"], self.words
        own = name if is_input else f"out.{name}"
        parts = ("data", "stride", *range(len(about["shape"])))
        data, stride, *shape = (self._slots[plan.port_variable(own, part)] for part in parts)
        self.words += 2 + len(shape)
        element_bytes = np.dtype(about["dtype"]).itemsize * (about["components"] or 1)
        copy, is_reduced = (
            self._slots.buffer(plan.port_variable(own, "copy")),
            about["last_batch_axis"] != "whole",
        )
        return Port(
            name, word, element_bytes, is_reduced, data, stride, shape, copy, about["kind"] == "stream"
        )

    def param(self, about: Mapping[str, Any]) -> Param:
        name, word, default, is_integer = (
            about["name"],
            self.words,
            about["default"],
            about["dtype"] == "int32",
        )
        self.words += 2
        return Param(
            name,
            word,
            type=_TYPES.index(about["dtype"]),
            is_steady=bool((is_integer and about.get("sets_size")) or about.get("is_steady")),
            has_default=default is not None,
            initial=math.nan if default is None else float(default),
            integer=self._slots[variables.param_variable(name)] if is_integer else NO_SLOT,
        )
