"""Functions of complex values, as graphs over their parts.

Branch cuts and signed zeros are NumPy's. Errors are small next to the magnitude of a result: a part
far smaller than the other need not be accurate on its own.
"""

import functools
import math
from collections.abc import Callable, Sequence

from kairo_tool.api import F32, F64, I32, Complex, DType, Node, apply, constant, mul_add, select, with_slopes

# Magnitudes within this many binades of 1 can be squared. Any other is a scale, or its inverse, away.
_MODERATE_BINADES = {F32: 50, F64: 400}
_SCALE = {F32: 2.0**90, F64: 2.0**700}

# e^x is finite up to here, with a little room.
_LARGE_EXPONENT = {F32: 88.0, F64: 708.0}
# Taking this from a larger x leaves one whose e^-x is still negligible. Its exponential rounds very little.
_EXPONENT_STEP = {F32: 69.0, F64: 688.0}

# NumPy finds integer powers below this by multiplication, which keeps `1j ** 2` real.
_MULTIPLIED_POWERS = 100


Function = Callable[..., Complex]


def _holomorphic(derivatives: Callable[..., Sequence[Complex]]) -> Callable[[Function], Function]:
    """States the derivative by each argument. The special cases of a function's graph would lose it."""

    def slopes(part: int, *parts: Node) -> list[Node]:
        found = derivatives(*map(Complex, parts[::2], parts[1::2]))
        return [slope for d in found for slope in ((d.imag, d.real) if part else (d.real, -d.imag))]

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def stated(*arguments: Complex) -> Complex:
            parts, result = [part for z in arguments for part in z], function(*arguments)
            return Complex(
                *(with_slopes(x, parts, functools.partial(slopes, k)) for k, x in enumerate(result))
            )

        return stated

    return decorate


def _inverse(z: Complex) -> Complex:
    return divide(_constant(1, z.real.dtype), z)


def _power_derivatives(base: Complex, exponent: Complex) -> list[Complex]:
    zero = _constant(0, base.real.dtype)
    by_base = multiply(exponent, power(base, Complex(exponent.real - 1, exponent.imag)))
    by_exponent = multiply(power(base, exponent), log(base))
    return [_select(_is_zero(exponent), zero, by_base), _select(_is_zero(base), zero, by_exponent)]


def _tanh_derivative(z: Complex) -> list[Complex]:
    square = multiply(tanh(z), tanh(z))
    return [Complex(1 - square.real, -square.imag)]


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(mul_add(a.real, b.real, -(a.imag * b.imag)), mul_add(a.real, b.imag, a.imag * b.real))


def divide(a: Complex, b: Complex) -> Complex:
    if a.real.dtype is F32:
        return _cast(_divide_moderate(_cast(a, F64), _cast(b, F64)), F32)
    # Twice by the root, since the whole ratio of the two scales may be out of range.
    root = _of_scale(a, math.sqrt) * _of_scale(b, lambda scale: scale**-0.5)
    return _times(_times(_divide_moderate(_moderate(a), _moderate(b)), root), root)


@_holomorphic(_power_derivatives)
def power(base: Complex, exponent: Complex) -> Complex:
    """In f64, as in NumPy, the error grows in proportion to `|exponent * log(base)|`."""
    dtype = base.real.dtype
    base, exponent = _cast(base, F64), _cast(exponent, F64)
    count = abs(exponent.real)
    is_multiplied = exponent.imag.equal(0) & apply("floor", count).equal(count) & (count < _MULTIPLIED_POWERS)
    product = _repeated_product(base, select(is_multiplied, count, 0).cast(I32))
    one = _constant(1, F64)
    product = _select(exponent.real < 0, divide(one, product), product)
    result = _select(is_multiplied, product, exp(multiply(exponent, log(base))))

    of_zero = _select(exponent.real > 0, _constant(0, F64), _constant(complex(math.nan, math.nan), F64))
    return _cast(_select(_is_zero(exponent), one, _select(_is_zero(base), of_zero, result)), dtype)


def absolute(z: Complex) -> Node:
    return with_slopes(_moderate_absolute(_moderate(z)) * _of_scale(z, float), z, _direction)


def _direction(*parts: Node) -> list[Node]:
    magnitude = absolute(Complex(*parts))
    return [select(magnitude.equal(0), 0, part / magnitude) for part in parts]


def angle(z: Complex) -> Node:
    return apply("atan2", z.imag, z.real)


@_holomorphic(lambda z: [_times(_inverse(sqrt(z)), constant(0.5, z.real.dtype))])
def sqrt(z: Complex) -> Complex:
    moderate = _moderate(z)
    # The larger part of the root comes without cancellation, and the smaller follows from it.
    larger = apply("sqrt", (abs(moderate.real) + _moderate_absolute(moderate)) * 0.5) * _of_scale(
        z, math.sqrt
    )
    smaller = select(_is_zero(z), 0, abs(z.imag) / (2 * larger))
    real, imag = select(z.real < 0, smaller, larger), select(z.real < 0, larger, smaller)
    return _select(_is_infinite(z.imag), Complex(abs(z.imag), z.imag), Complex(real, _copysign(imag, z.imag)))


@_holomorphic(lambda z: [exp(z)])
def exp(z: Complex) -> Complex:
    exponent, excess = _split_exponent(z.real)
    radius = apply("exp", exponent)
    real = apply("cos", z.imag) * radius * excess
    imag = select(z.imag.equal(0), z.imag, apply("sin", z.imag) * radius * excess)
    # A radius of zero or infinity holds even where the angle is undefined.
    is_limit = _is_infinite(z.real) & ~z.imag.is_finite()
    return _select(is_limit, Complex(radius, radius * 0), Complex(real, imag))


@_holomorphic(lambda z: [_inverse(z)])
def log(z: Complex) -> Complex:
    far = mul_add(apply("log", _norm(_moderate(z))), 0.5, _of_scale(z, math.log))

    # Around 1, the rounding of |z|^2 would swamp its logarithm.
    larger, smaller = _sorted_sizes(z)
    norm_less_one = mul_add(larger - 1, 2, _norm(Complex(larger - 1, smaller)))
    near = 0.5 * apply("log1p", norm_less_one)
    real = select((norm_less_one > -0.5) & (norm_less_one < 3), near, far)
    return Complex(select(_has_infinity(z), math.inf, real), angle(z))


def log10(z: Complex) -> Complex:
    return _cast(_times(log(_cast(z, F64)), constant(math.log10(math.e), F64)), z.real.dtype)


@_holomorphic(lambda z: [cos(z)])
def sin(z: Complex) -> Complex:
    return _weigh_hyperbolic(apply("sin", z.real), apply("cos", z.real), z.imag)


@_holomorphic(lambda z: [Complex(*(-part for part in sin(z)))])
def cos(z: Complex) -> Complex:
    return _weigh_hyperbolic(apply("cos", z.real), -apply("sin", z.real), z.imag)


def tan(z: Complex) -> Complex:
    # tan(z) = -i tanh(i z), and the symmetries of tanh cancel the signs.
    imag, real = tanh(Complex(z.imag, z.real))
    return Complex(real, imag)


@_holomorphic(_tanh_derivative)
def tanh(z: Complex) -> Complex:
    """By the addition formula: `(tanh x + i tan y) / (1 + i tanh x tan y)`."""
    x, y = _cast(z, F64)
    hyperbolic, circular = apply("tanh", x), apply("tan", y)
    # 1 - tanh(x)^2, without its cancellation for a large x.
    decay = apply("exp", -2 * abs(x))
    far = 4 * decay / mul_add(decay, decay + 2, 1)
    sech_squared = select(abs(x) < 0.75, mul_add(-hyperbolic, hyperbolic, 1), far)
    product = hyperbolic * circular
    denominator = mul_add(product, product, 1)
    real = mul_add(product, circular, hyperbolic) / denominator
    imag = circular * sech_squared / denominator

    # On the axes, and at the ends of the real one, a part is known whatever the other coordinate is.
    real = select(x.equal(0) | _is_infinite(x), hyperbolic, real)
    imag = select(y.equal(0) | (_is_infinite(x) & ~y.is_finite()), _copysign(0, y), imag)
    return _cast(Complex(real, imag), z.real.dtype)


def _divide_moderate(a: Complex, b: Complex) -> Complex:
    """Smith's method, whose results for infinities and signed zeros are NumPy's."""
    is_wide = abs(b.real) >= abs(b.imag)
    # Multiplying both by -i leaves the quotient alone, and makes the divisor's real part the larger.
    a, b = (_select(is_wide, z, Complex(z.imag, -z.real)) for z in (a, b))
    is_by_zero = _is_zero(b)
    slope = b.imag / b.real
    denominator = select(is_by_zero, 0, mul_add(b.imag, slope, b.real))
    numerator = _select(is_by_zero, a, Complex(a.real + a.imag * slope, a.imag - a.real * slope))
    return Complex(numerator.real / denominator, numerator.imag / denominator)


def _repeated_product(z: Complex, count: Node) -> Complex:
    """`z ** count` by squaring. With a constant count, only the products that it needs remain."""
    product = z
    for bit in range(1, _MULTIPLIED_POWERS.bit_length()):
        z = multiply(z, z)
        is_first = (count & ((1 << bit) - 1)).equal(0)
        product = _select((count & (1 << bit)).equal(0), product, _select(is_first, z, multiply(product, z)))
    return product


def _weigh_hyperbolic(a: Node, b: Node, y: Node) -> Complex:
    """`a cosh(y) + i b sinh(y)`, where a and b are a sine and a cosine."""
    exponent, excess = _split_exponent(abs(y))
    grown = apply("expm1", exponent)
    half_grown = 0.5 * grown
    share = select(_is_infinite(grown), 1, grown / (grown + 1))
    sinh = _copysign(mul_add(share, 0.5, half_grown), y)
    cosh = mul_add(half_grown, share, 1)
    # An exact zero stays one, even times infinity or NaN.
    real = select(a.equal(0), a, a * cosh * excess)
    imag = select(b.equal(0), b * _copysign(1, y), b * sinh * excess)
    is_undefined = a.differs(a)
    return Complex(real, select(is_undefined & (y.equal(0) | _is_infinite(y)), y, imag))


def _split_exponent(x: Node) -> tuple[Node, Node]:
    """An exponent and a factor that make up `e^x`, so that a sine can shrink it before it overflows."""
    is_large, step = x > _LARGE_EXPONENT[x.dtype], _EXPONENT_STEP[x.dtype]
    return select(is_large, x - step, x), select(is_large, constant(math.exp(step), x.dtype), 1)


def _moderate(z: Complex) -> Complex:
    """`z` divided by its scale, which makes its parts safe to square."""
    return _times(z, _of_scale(z, lambda scale: 1 / scale))


def _of_scale(z: Complex, function: Callable[[float], float]) -> Node:
    """A function of the scale of `z`. That is one of three powers of two, so this is only a select."""
    dtype = z.real.dtype
    limit, scale = 2.0 ** _MODERATE_BINADES[dtype], _SCALE[dtype]
    small, moderate, large = (constant(function(value), dtype) for value in (1 / scale, 1, scale))
    size = abs(z.real) + abs(z.imag)
    return select(size > limit, large, select(size < 1 / limit, small, moderate))


def _moderate_absolute(z: Complex) -> Node:
    return select(_has_infinity(z), math.inf, apply("sqrt", _norm(z)))


def _norm(z: Complex) -> Node:
    return mul_add(z.real, z.real, z.imag * z.imag)


def _sorted_sizes(z: Complex) -> tuple[Node, Node]:
    width, height = abs(z.real), abs(z.imag)
    return select(width < height, height, width), select(width < height, width, height)


def _times(z: Complex, factor: Node) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _select(condition: Node, if_true: Complex, if_false: Complex) -> Complex:
    return Complex(*(select(condition, a, b) for a, b in zip(if_true, if_false, strict=True)))


def _cast(z: Complex, dtype: DType) -> Complex:
    return Complex(z.real.cast(dtype), z.imag.cast(dtype))


def _constant(value: complex, dtype: DType) -> Complex:
    return Complex(constant(value.real, dtype), constant(value.imag, dtype))


def _copysign(magnitude: Node | float, sign: Node) -> Node:
    return apply("copysign", magnitude, sign)


def _is_zero(z: Complex) -> Node:
    return z.real.equal(0) & z.imag.equal(0)


def _has_infinity(z: Complex) -> Node:
    return _is_infinite(z.real) | _is_infinite(z.imag)


def _is_infinite(x: Node) -> Node:
    return abs(x).equal(math.inf)
