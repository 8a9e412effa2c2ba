"""How an op is defined: its signature, type rule, reference and expansion, in one class."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MappingProxyType
from typing import Any

import numpy as np

from kairo_tool.ir.ranges import Range
from kairo_tool.ir.sparsity import Cost, Known, Sparsity
from kairo_tool.ir.types import Field, Mismatch, Scalar, Stream, Tensor, Type
from kairo_tool.units import Unit

REQUIRED: Any = object()
UNIQUE: Any = object()
"""As an attribute's default: a number that no other use of the op in the scene has."""
PLACE: Any = object()
"""As an attribute's default: the source's file and line, for an error of the call. Moving that line then
rebuilds the scene."""
STEPS: Any = object()
"""As a variadic operand's default: the `step` of each flow around the op, outermost first."""


@dataclass(frozen=True)
class Operand:
    """An argument that is a value of the scene."""

    name: str
    kinds: tuple[type[Type], ...] = (Scalar, Stream, Field, Tensor)
    default: Any = REQUIRED
    """A number; or None, if the op can do without."""
    unit: Unit | None = None
    real: bool = False
    """Whether complex and vector elements are refused."""
    variadic: bool = False
    """Whether it takes all further positional arguments, as a tuple."""
    internal: bool = False
    """Whether only dialect IR, or `resolve`, can give it."""
    precise: bool = False
    """Whether what comes of `index` stays in f64, and does not take the precision of the other operands."""
    own_rate: bool = False
    """Whether a generator takes a faster stream as it is. `reference` then gets a scalar that events change
    with an entry for each stretch between them."""
    integers: bool = False
    """Whether it takes a stream or a field of i32 as that, and not as floats. One that takes tensors does."""
    meets: bool = True
    """Whether a stream is brought to the rate and the length of the op's other streams. A table is not."""


@dataclass(frozen=True)
class Attribute:
    """An argument that must be known at build time."""

    name: str
    type: type[int | float | str | bool | np.ndarray | list[Any]]
    """An array is of real numbers, in f64. A `list` takes numbers or strings: one, or lists of any depth."""
    default: Any = REQUIRED
    unit: Unit | None = None
    choices: tuple[Any, ...] = ()
    internal: bool = False
    """Whether only dialect IR can give it."""


class Spread(Enum):
    """How an op that is written for real numbers applies to other elements."""

    NONE = auto()
    """It takes them whole: a `Complex`, or a tuple of components."""
    COMPONENTS = auto()
    """It is applied to each component of a vector."""
    PARTS = auto()
    """It is linear, so it is also applied to the real and imaginary parts."""


@dataclass(eq=False)
class Site:
    """One use of an op."""

    types: Mapping[str, Any]
    """Each operand's type by name; a tuple of them for a variadic one."""
    sample_rate: int
    """For a generator, the rate that it runs at here; for other ops, the scene's."""
    result: Any = None
    """The result's type, once `infer` has given it."""
    warnings: list[str] = field(default_factory=list)
    least_delay: int = 0
    """1 if a cycle of feedback depends on this op's delay alone."""
    needs_symmetry: bool = False
    """For a transform: whether an inverse checks that the spectrum is still a real signal's."""
    known: Known = field(init=False)
    """For `expand`, `liveness` and `cost`."""


class Op:
    """An op. Its docstring's first paragraph is its entry in the op reference.

    `infer`, `reference` and `expand` all take the arguments in the signature's order, after their
    leading parameters. Attributes are plain Python values in all three.
    """

    name: str | None
    """What sources call it; None if they reach it only through syntax."""
    qualified_name: str
    """Its name in dialect IR, such as "kairo.stream.sine"."""
    signature: tuple[Operand | Attribute, ...]
    aliases: tuple[str, ...] = ()
    """Other names in Graph IR."""
    custom_form: tuple[str, ...] = ()
    """The order of the arguments in the dialect's custom form, if not that of the signature."""
    dialect_names: Mapping[str, str] = MappingProxyType({})
    """Other names of its attributes in dialect IR, each with the signature's."""
    spread = Spread.PARTS
    takes_frames = False
    """Whether it takes a tensor of frames as that, even if its result is none. Other ops get it whole."""
    meets = True
    """Whether its streams meet sample by sample, and so are brought to one length."""
    generates: str | None = None
    """For a generator, the rate that it runs at outside a `rate` block; "audio" is the scene's own."""
    samples = False
    """Whether dialect IR may write its stream as a scalar: the value at the current time."""
    foldable = False
    """Whether `reference` gives its value at build time when all operands are constants."""
    pointwise = False
    """Whether each value of the result depends only on the operands' values at that place. Its sparsity rule
    is then what `reference` makes of zeros, for which it gets no `run`."""

    states_batch = False
    """Whether `infer` says what has become of the last batch axis, which else follows from the operands."""
    takes_planes = False
    """Whether its sparsity rules read and give `Sparsity.planes`, as those of a pointwise op do."""
    looks_up = False
    """Whether it is pointwise in the operands that meet, and reads the others as tables. Such an op, like a
    pointwise one, may stand in index notation."""

    infer: Callable[..., Type]
    """`infer(site, *arguments)`: the result's type, or a `Mismatch`. Operands are `Value`s."""

    reference: Callable[..., Any]
    """`reference(run, site, *arguments)`: the right answer. Operands are NumPy arrays of full
    precision with one leading batch axis, which may be 1 long; so is the result. A scalar that
    events change comes as a stream, if the result is one."""

    expand: Callable[..., Any]
    """`expand(builder, site, *arguments)`: the result in primitives. Operands are `Node`s."""

    sparsity: Callable[..., Sparsity | None] | None = None
    """`sparsity(site, *arguments)`: where the result is zero, if all values are finite. Operands are
    `Sparsity`s. With no rule, or if it gives None, the result is dense unless the op is `pointwise`."""

    liveness: Callable[..., Sequence[Sparsity] | None] | None = None
    """`liveness(site, *arguments)`: for each operand, the rows and columns that `site.known.live` depends on.
    With no rule, that is all of them unless the op is `pointwise`."""

    @property
    def summary(self) -> str:
        return " ".join((inspect.getdoc(self) or "").split("\n\n")[0].split())

    @property
    def parameters(self) -> list[str]:
        """Those that a source can give, as the manual spells them."""
        return [_spelled(parameter) for parameter in self.signature if not parameter.internal]

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.name or self.qualified_name

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple["Op", dict[str, Any]]:
        """The op that a call comes to, and its arguments by name, before they are checked: the place for
        a default that depends on another argument. `written` is the result's type, as dialect IR has it."""
        return self, given

    def from_types(self, site: Site, *arguments: Any) -> Any:
        """The result, if the operands' types decide it: a number, or one of the operands as it is."""
        return None

    def ranges(self, site: Site, *arguments: Any) -> Mapping[str, Range]:
        """The values that real operands may have, by name. Any other is an error: at build time for a
        constant, else of the call. A stream is clamped instead, but for its NaNs."""
        return {}

    def delay(self, site: Site, *arguments: Any) -> tuple[float, float]:
        """The least and the most samples by which the result lags behind its first operand."""
        return 0, 0

    def lookahead(self, site: Site, *arguments: Any) -> float:
        """How many seconds past a sample's time `reference` may read its operands."""
        return 0.0

    def cost(self, site: Site) -> Cost | None:
        """For an op that skips work: how, and how much."""
        return None

    def unit(self, units: Sequence[Unit | None]) -> Unit | None:
        """The result's unit, from those of the operands. By default a first operand passes its own on."""
        return units[0] if units and not self.generates and self.signature[0].unit is None else None


def _spelled(parameter: Operand | Attribute) -> str:
    text = parameter.name + ("..." if isinstance(parameter, Operand) and parameter.variadic else "")
    text += f" [{parameter.unit}]" if parameter.unit else ""
    if parameter.default is None:
        return f"{text}?"
    if parameter.default in (REQUIRED, UNIQUE):
        return text
    default = parameter.default
    return f'{text}="{default}"' if isinstance(default, str) else f"{text}={default:.4g}"


def same_unit(units: Sequence[Unit | None]) -> Unit | None:
    """The one kind of unit among values that are added or compared."""
    stated = list(dict.fromkeys(unit for unit in units if unit))
    if len(stated) > 1:
        raise Mismatch(f"{stated[0].description} cannot be combined with {stated[1].description}")
    return stated[0] if stated else None
