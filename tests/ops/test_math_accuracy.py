"""Element-wise functions are within 4 ulp over the whole range, and agree with NumPy at its ends."""

import numpy as np
import pytest
import scipy.special

TOLERANCE = 4
COUNT = 2000
REAL = {"f32": np.float32, "f64": np.float64}
COMPLEX = {"f32": np.complex64, "f64": np.complex128}

pytestmark = pytest.mark.parametrize("precision", ["f32", "f64"])


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def erf(x):
    """In long double, by a series of positive terms: SciPy's own error would use up half the tolerance."""
    term = total = size = np.clip(x, -7, 7)
    for k in range(3, 400, 2):
        term = term * 2 * size**2 / k
        total = total + term
    return total * np.exp(-(size**2)) / np.sqrt(np.arctan(np.longdouble(1)))


def edges(dtype):
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, info.smallest_normal]
    ordinary = [0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 2.5, 3]
    huge = [1 / info.eps - 0.5, 1 / info.eps + 1, 2 / info.eps + 2, info.max, np.inf, np.nan]
    sizes = np.array(tiny + ordinary + huge, dtype)
    return np.concatenate([sizes, -sizes])


def every_binade(rng, dtype):
    info = np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp + 1, COUNT)
    return np.ldexp(rng.uniform(0.5, 0.999, COUNT) * rng.choice([-1, 1], COUNT), exponents).astype(dtype)


def log_of_largest(dtype):
    return float(np.log(np.finfo(dtype).max))


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def from_parts(real, imag, dtype):
    z = np.empty(len(real), dtype)
    z.real, z.imag = real, imag
    return z


def complex_samples(rng, precision):
    """Moderate values, values around 1, and values of any size, with parts alike or unalike."""
    dtype = REAL[precision]
    size, offset = every_binade(rng, dtype), np.exp(rng.uniform(-15, 0, COUNT))
    real = [rng.uniform(-4, 4, COUNT), 1 + offset * rng.uniform(-1, 1, COUNT), size, size]
    imag = [rng.uniform(-4, 4, COUNT), offset, size * rng.uniform(-1, 1, COUNT), every_binade(rng, dtype)]
    return from_parts(np.concatenate(real), np.concatenate(imag), COMPLEX[precision])


def widened(x):
    return x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)


def assert_within_tolerance(name, actual, exact, *arguments):
    """Where the result is finite, and in units of the last place of its magnitude."""
    info = np.finfo(actual.dtype)
    _, exponent = np.frexp(np.clip(np.abs(exact), info.smallest_normal, info.max))
    error = np.abs(actual - exact) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    error = np.where(np.isfinite(exact.astype(actual.dtype)), error, 0)
    worst = np.argmax(error)  # or the first NaN
    at = ", ".join(repr(argument[worst]) for argument in arguments)
    assert error[worst] <= TOLERANCE, f"{name}({at}) = {actual[worst]!r}, not {exact[worst]!r}"


def assert_same_edges(name, actual, expected):
    """NaN and infinity match, and a zero has the right sign."""
    is_finite, is_zero = np.isfinite(expected), expected == 0
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite], err_msg=name)
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]), err_msg=name)


def assert_matches(name, actual, oracle, *arguments):
    exact = oracle(*map(widened, arguments))
    assert_within_tolerance(name, actual, exact, *arguments)
    if not np.iscomplexobj(actual):
        assert_same_edges(name, actual, exact.astype(actual.dtype))


def check_functions(scene, element, oracles, x):
    outputs = [f"out y_{name} = {name}(x)" for name in oracles]
    results = scene(f"in x: stream<{element}>", *outputs)(x=x)
    for name, oracle in oracles.items():
        assert_matches(name, results[f"y_{name}"], oracle, x)
    return {name: results[f"y_{name}"] for name in oracles}


def test_real_functions(scene, rng, precision):
    dtype = REAL[precision]
    widths = [1, 7, 1.1 * log_of_largest(dtype)]
    around_one = 1 + np.exp(rng.uniform(-30, 0, COUNT)) * rng.uniform(-1, 1, COUNT)
    spans = [rng.uniform(-width, width, COUNT) for width in widths]
    x = np.concatenate([edges(dtype), every_binade(rng, dtype), around_one, *spans]).astype(dtype)
    oracles = {name: getattr(np, name) for name in ["tanh", "exp", "log", "log10", "sqrt", "abs", "floor"]}

    results = check_functions(scene, precision, {**oracles, "erf": erf}, x)

    np.testing.assert_array_equal(results["floor"], np.floor(x))
    np.testing.assert_allclose(results["erf"], scipy.special.erf(x), atol=8 * np.finfo(dtype).eps, rtol=0)


def test_trigonometry_near_zeros_and_at_huge_angles(scene, rng, precision):
    dtype = REAL[precision]
    turns = np.concatenate([np.arange(COUNT), np.round(10 ** rng.uniform(3, 10, 2 * COUNT))])
    right_angles = turns * 2 * np.arctan(np.longdouble(1))
    # Unusually close to a multiple of pi/2: two in f32, then two in f64.
    closest = [252.89820861816406, 52516.43359375, 45.553093477052, 14461176.67027838]
    spans = [rng.uniform(-width, width, COUNT) for width in [7, 1e5, 2e9]]
    x = np.concatenate([edges(dtype), every_binade(rng, dtype), right_angles, closest, *spans]).astype(dtype)

    check_functions(scene, precision, {"sin": np.sin, "cos": np.cos, "tan": np.tan}, x)


def test_power(scene, rng, precision):
    dtype = REAL[precision]
    around_one = 1 + np.exp(rng.uniform(-15, 0, COUNT)) * rng.uniform(-1, 1, COUNT)
    bases = np.concatenate([abs(every_binade(rng, dtype)), rng.uniform(0.5, 2, COUNT), around_one])
    # Exponents that spread the results from underflow to overflow.
    exponents = rng.uniform(-1.2, 1.05, len(bases)) * log_of_largest(dtype) / np.log(bases)
    edge_x, edge_y = pairs(edges(dtype))
    x = np.concatenate([edge_x, bases, rng.uniform(-9, 9, COUNT)]).astype(dtype)
    y = np.concatenate([edge_y, exponents, rng.integers(-40, 40, COUNT)]).astype(dtype)

    s = scene(f"in x: stream<{precision}>", f"in y: stream<{precision}>", "out z = x ** y")

    assert_matches("power", s(x=x, y=y)["z"], np.power, x, y)


def test_modulo_is_exact(scene, rng, precision):
    dtype = REAL[precision]
    divisors = rng.uniform(-9, 9, COUNT).astype(dtype)
    quotients = 2 ** rng.uniform(-2, np.finfo(dtype).nmant + 2, COUNT)
    edge_x, edge_y = pairs(edges(dtype))
    x = [edge_x, every_binade(rng, dtype), abs(divisors) * quotients, divisors * np.round(quotients)]
    y = [edge_y, every_binade(rng, dtype), divisors, divisors]
    x, y = np.concatenate(x).astype(dtype), np.concatenate(y)

    s = scene(f"in x: stream<{precision}>", f"in y: stream<{precision}>", "out z = x % y")

    np.testing.assert_array_equal(s(x=x, y=y)["z"], x % y)


def test_complex_functions(scene, rng, precision):
    dtype = COMPLEX[precision]
    # Here an exponential overflows on its own, but not once a sine has shrunk it.
    large, turn = log_of_largest(dtype) + rng.uniform(-2, 2, COUNT), rng.uniform(-4, 4, COUNT)
    overflowing = [from_parts(large, turn, dtype), from_parts(turn, large, dtype)]
    on_cuts = from_parts(*pairs(np.array([0.0, -0.0, 1, -1, 2.5, -2.5])), dtype)
    x = np.concatenate([on_cuts, complex_samples(rng, precision), *overflowing])
    names = ["abs", "angle", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh"]

    results = check_functions(scene, f"complex<{precision}>", {name: getattr(np, name) for name in names}, x)

    for name in names:
        actual, expected = results[name][: len(on_cuts)], getattr(np, name)(on_cuts)
        assert_same_edges(name, actual.real, expected.real)
        assert_same_edges(name, actual.imag, expected.imag)


def test_complex_arithmetic(scene, rng, precision):
    x, y = complex_samples(rng, precision), rng.permutation(complex_samples(rng, precision))
    stream = f"stream<complex<{precision}>>"

    results = scene(f"in x: {stream}", f"in y: {stream}", "out p = x * y", "out q = x / y")(x=x, y=y)

    assert_matches("divide", results["q"], np.divide, x, y)
    # As in NumPy, a product may overflow as soon as its magnitude does.
    fits = np.abs(widened(x) * widened(y)) < np.finfo(x.dtype).max
    assert_matches("multiply", results["p"][fits], np.multiply, x[fits], y[fits])


def test_complex_power(scene, rng, precision):
    dtype = COMPLEX[precision]
    exact = np.array([[1j, 2], [1 + 1j, -2], [-2, 5], [1 + 1j, 20], [0, 0], [0, 2.5], [0, -1]], dtype)
    x, y = (from_parts(*rng.uniform(-2, 2, (2, COUNT)), dtype) for _ in range(2))
    x, y = np.concatenate([exact[:, 0], x]), np.concatenate([exact[:, 1], y])
    stream = f"stream<complex<{precision}>>"

    z = scene(f"in x: {stream}", f"in y: {stream}", "out z = x ** y")(x=x, y=y)["z"]

    np.testing.assert_array_equal(z[: len(exact)], exact[:, 0] ** exact[:, 1])
    # In f64 the error grows with |y log x|, here as in NumPy.
    tolerance = {"f32": TOLERANCE, "f64": 8 * TOLERANCE}[precision] * np.finfo(dtype).eps
    np.testing.assert_allclose(z, widened(x) ** widened(y), rtol=tolerance)
