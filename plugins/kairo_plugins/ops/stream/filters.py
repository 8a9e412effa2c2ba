"""Filters from their coefficients."""

from typing import Any

import numpy as np

from kairo_plugins.ops.stream import sections
from kairo_plugins.ops.stream.direct_form import DirectForm
from kairo_plugins.ops.stream.factoring import has_poles_outside, pole_sections
from kairo_plugins.ops.stream.runtime_filters import RuntimeFilter, RuntimeSections, lfilter
from kairo_plugins.ops.stream.sections import Section
from kairo_tool.api import Attribute, Builder, Mismatch, Node, Op, Operand, Run, Site, Stream, Type, Value

MOST_FEEDBACK_TAPS = 4096
UNSTABLE = (
    "this filter is unstable: it has a pole outside the unit circle, so its output will grow without bound"
)


def _comes_at_run_time(*arguments: Any) -> bool:
    return any(isinstance(argument, Value) and argument.constant is None for argument in arguments)


def _check(array: np.ndarray, name: str, op: str) -> None:
    if not array.size or not np.isfinite(array).all():
        raise Mismatch(f"'{name}' of {op} must hold finite numbers, and at least one", argument=name)


class Filter(Op):
    """`scipy.signal.lfilter(b, a, x)`. `b` may be of any length, and adds no latency. Above 256 taps it
    goes through the Fourier transform, so a NaN or an infinity also spoils the samples shortly before it."""

    name = "filter"
    qualified_name = "kairo.stream.filter"
    signature = (
        Operand("x", (Stream,)),
        Attribute("b", np.ndarray),
        Attribute("a", np.ndarray, default=1),
        Attribute("type", str, default=None, internal=True),
        Attribute("order", int, default=None, internal=True),
    )

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """In dialect IR it may also take buffers of coefficients and of state."""
        buffers = _comes_at_run_time(given.get("b"), given.get("a"))
        if "type" not in given and "order" not in given and not (written and buffers):
            return RuntimeFilter() if buffers else self, given
        names = {"b": "coefficients", "a": "state"}
        return DirectForm().resolve({names.get(name, name): value for name, value in given.items()}, written)

    def infer(self, site: Site, x: Value, b: np.ndarray, a: np.ndarray, *unused: None) -> Type:
        for name, array in (("b", b), ("a", a)):
            _check(array, name, "filter")
            if array.ndim > 1:
                hint = "second-order sections go to sosfilt" if array.shape[1:] == (6,) else ""
                raise Mismatch(f"'{name}' of filter must be a list, not of shape {array.shape}", hint, name)
        if a.flat[0] == 0:
            raise Mismatch("the first of 'a' cannot be 0", argument="a")
        if np.count_nonzero(a) > MOST_FEEDBACK_TAPS:
            raise Mismatch(f"'a' has more than the limit of {MOST_FEEDBACK_TAPS} coefficients", argument="a")
        _, a = _trimmed(b, a)
        factors = pole_sections(tuple(a.tolist())) if len(a) > 3 else (Section.of([1], a.tolist()),)
        if (
            any(sections.is_unstable(section.radius) for section in factors)
            if factors
            else has_poles_outside(a)
        ):
            site.warnings.append(UNSTABLE)
        return x.type

    def reference(
        self, run: Run, site: Site, x: np.ndarray, b: np.ndarray, a: np.ndarray, *unused: None
    ) -> np.ndarray:
        return lfilter(run, site, np.atleast_1d(b), np.atleast_1d(a), x)

    def expand(
        self, builder: Builder, site: Site, x: Node, b: np.ndarray, a: np.ndarray, *unused: None
    ) -> Node:
        b, a = _trimmed(b, a)
        if len(a) == 1:
            return sections.fir(builder, x, b / a[0])
        if len(a) <= 3 and len(b) <= 3:
            return sections.cascade(builder, x, [Section.of(b.tolist(), a.tolist())]).cast(x.dtype)
        zeros_applied = sections.fir(builder, x, b / a[0], wide=True)
        is_comb = 4 * np.count_nonzero(a) <= len(a)
        if not is_comb and (factors := pole_sections(tuple(a.tolist()))):
            return sections.cascade(builder, zeros_applied, factors).cast(x.dtype)
        return sections.all_pole(builder, zeros_applied, a / a[0]).cast(x.dtype)


def _trimmed(b: np.ndarray, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    b, a = (np.trim_zeros(np.atleast_1d(array), "b") for array in (b, a))
    return b if b.size else np.zeros(1), a


class Sosfilt(Op):
    """`scipy.signal.sosfilt(sos, x)`: a row `b0 b1 b2 a0 a1 a2` for each section. The cascade is one pass."""

    name = "sosfilt"
    qualified_name = "kairo.stream.sosfilt"
    signature = (Operand("x", (Stream,)), Attribute("sos", np.ndarray))

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return RuntimeSections() if _comes_at_run_time(given.get("sos")) else self, given

    def infer(self, site: Site, x: Value, sos: np.ndarray) -> Type:
        _check(sos, "sos", "sosfilt")
        if sos.ndim > 2 or sos.shape[-1:] != (6,):
            raise Mismatch(
                f"'sos' must have rows of 6 coefficients, not the shape {sos.shape}", argument="sos"
            )
        if not sos[..., 3].all():
            raise Mismatch("a0, the fourth coefficient of a section, cannot be 0", argument="sos")
        if any(sections.is_unstable(section.radius) for section in _sections(sos)):
            site.warnings.append(UNSTABLE)
        return x.type

    def reference(self, run: Run, site: Site, x: np.ndarray, sos: np.ndarray) -> np.ndarray:
        for index, row in enumerate(np.atleast_2d(sos)):
            x = lfilter(run, (site, index), row[:3], row[3:], x)
        return x

    def expand(self, builder: Builder, site: Site, x: Node, sos: np.ndarray) -> Node:
        return sections.cascade(builder, x, _sections(sos)).cast(x.dtype)


def _sections(sos: np.ndarray) -> list[Section]:
    return [Section.of(row[:3], row[3:]) for row in np.atleast_2d(sos).tolist()]
