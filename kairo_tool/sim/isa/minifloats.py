"""Floats narrower than f32, converted from and to f64 with integer arithmetic on any host."""

import math
from dataclasses import dataclass

from kairo_tool.sim.jit.vectors import F64, S32, U32, U64, Vector, where

TO_INTEGER = {"rn": "roundeven", "rna": "round", "rz": "trunc", "rm": "floor", "rp": "ceil"}

_F64_BIAS = 1023
_F64_FRACTION_BITS = 52


@dataclass(frozen=True)
class Minifloat:
    exponent_bits: int
    fraction_bits: int
    padding: int = 0  # unused low bits
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return self._sign_position + 1 + self.padding

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self._bias)

    @property
    def _bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def _sign_position(self) -> int:
        return self.exponent_bits + self.fraction_bits

    @property
    def _nan(self) -> int:
        return (1 << self._sign_position) - 1

    @property
    def _largest(self) -> int:
        """The code of the largest finite number. Infinity, if there is one, is next."""
        return self._nan - (1 << self.fraction_bits if self.has_infinity else 1)

    def decode(self, bits: Vector) -> Vector:
        """The f64 that the low bits stand for."""
        code = bits.to(U32) >> self.padding
        magnitude = (code & self._nan).to(S32)
        exponent = (magnitude >> self.fraction_bits).at_least(1)
        steps = magnitude - ((exponent - 1) << self.fraction_bits)
        value = steps.to(F64) * _power_of_two(exponent - (self._bias + self.fraction_bits))
        value = where(magnitude > self._largest, math.nan, value)
        if self.has_infinity:
            value = where(magnitude.equals(self._largest + 1), math.inf, value)
        return where((code >> self._sign_position & 1).equals(1), -value, value)

    def encode(self, value: Vector, rounding: str, saturate: bool = False) -> Vector:
        """The code of an f64, as a u32. With `saturate`, infinities become the largest number."""
        is_negative = (value.bits() >> 63).equals(1)
        magnitude = abs(value).at_most(2.0 ** (self._bias + 2))
        unbiased = (magnitude.bits() >> _F64_FRACTION_BITS).to(S32) - _F64_BIAS
        exponent = (unbiased + self._bias).at_least(1)
        scale = _power_of_two(-exponent + (self._bias + self.fraction_bits))
        steps = abs((magnitude.intrinsic("copysign", value) * scale).intrinsic(TO_INTEGER[rounding]))
        # Rounding up to the next power of two carries into the exponent, as it should.
        code = ((exponent - 1) << self.fraction_bits) + steps.to(S32)

        limit = code.like(self._largest)
        if not saturate:
            overflows = {"rz": is_negative.like(0), "rm": is_negative, "rp": ~is_negative}
            limit += overflows.get(rounding, is_negative.like(1)) | abs(value).equals(math.inf)
        code = code.at_most(limit).to(U32) | is_negative.to(U32) << self._sign_position
        return where(value.is_nan(), self._nan, code) << self.padding

    def flush(self, code: Vector) -> Vector:
        """A code with subnormals made zero."""
        return where((code & self._nan) < 1 << self.fraction_bits, code & ~self._nan, code)


def _power_of_two(exponent: Vector) -> Vector:
    return ((exponent + _F64_BIAS).to(U64) << _F64_FRACTION_BITS).view(F64)


F16 = Minifloat(5, 10)
BF16 = Minifloat(8, 7)
TF32 = Minifloat(8, 10, padding=13)
E4M3 = Minifloat(4, 3, has_infinity=False)
E5M2 = Minifloat(5, 2)
