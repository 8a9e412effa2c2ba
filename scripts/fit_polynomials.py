"""Fit the polynomials of the vector math routines, and print them as a module. Needs mpmath.

python scripts/fit_polynomials.py > kairo_tool/codegen/vector_math/coefficients.py
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from mpmath import mp

mp.dps = 60
GRID_POINTS = 300
MOST_EXCHANGES = 100
REFITS = 3
TYPES = {"F32": np.float32, "F64": np.float64}


@dataclass(frozen=True)
class Fit:
    """A polynomial P for which `weight(v) * (P(v) - target(v))` is the routine's relative error."""

    name: str
    formula: str
    target: Callable[[float], float]
    weight: Callable[[float], float]
    shapes: dict[str, tuple[int, float, float]]
    """For each type: the number of coefficients, and the ends of the interval of v."""


def odd_series(
    name: str, formula: str, function: Callable[[float], float], radius: float, **terms: int
) -> Fit:
    """Fit `function(x) = a x + x^3 P(x^2)`, where a is the slope at zero, for |x| up to `radius`."""
    slope = mp.diff(function, 0)
    return Fit(
        name,
        formula,
        lambda v: (function(mp.sqrt(v)) / mp.sqrt(v) - slope) / v,
        lambda v: v * mp.sqrt(v) / function(mp.sqrt(v)),
        {dtype: (count, 0, radius**2) for dtype, count in terms.items()},
    )


def log_of_ratio(s: float) -> float:
    return 2 * mp.atanh(s)


# A multiple is chosen from a rounded quotient, so what remains may be a little over half a step.
EXP_RADIUS = 1.001 * mp.ln2 / 2
TRIG_RADIUS = 1.015 * mp.pi / 4
LOG_RADIUS = 3 - 2 * mp.sqrt(2)
LOG_FORMULA = "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)"

FITS = [
    Fit(
        "EXP",
        "exp(x) = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.exp(x),
        {"F32": (5, -EXP_RADIUS, EXP_RADIUS), "F64": (10, -EXP_RADIUS, EXP_RADIUS)},
    ),
    Fit(
        "EXPM1",
        "expm1(x) = x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        {"F32": (5, -EXP_RADIUS, EXP_RADIUS), "F64": (10, -EXP_RADIUS, EXP_RADIUS)},
    ),
    Fit(
        "ERF",
        "-log(1 - erf(x)) = x + x P(x)",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        # Where erf rounds to 1 the true weight would let P stray too far for the error to be linear in it.
        lambda x: x * mp.erfc(x) / mp.erf(x) * (1 + (x / 3.5) ** 8),
        {"F32": (8, 0, 4), "F64": (24, 0, 6)},
    ),
    odd_series("LOG", LOG_FORMULA, log_of_ratio, LOG_RADIUS, F32=3, F64=7),
    # The next two serve pow, which magnifies the error of a logarithm by up to the largest exponent.
    odd_series("WIDENED_LOG", f"{LOG_FORMULA}, to go with f32", log_of_ratio, LOG_RADIUS, F64=4),
    Fit(
        "EXTENDED_LOG",
        "log((1 + s) / (1 - s)) = 2 s + 171/256 s^3 + s^3 P(s^2)",
        lambda v: (log_of_ratio(mp.sqrt(v)) / mp.sqrt(v) - 2) / v - 171 / 256,
        lambda v: v / 2,
        {"F64": (8, 0, LOG_RADIUS**2)},
    ),
    odd_series("SIN", "sin(x) = x + x^3 P(x^2)", mp.sin, TRIG_RADIUS, F32=3, F64=6),
    Fit(
        "COS",
        "cos(x) = 1 + x^2 P(x^2)",
        lambda v: (mp.cos(mp.sqrt(v)) - 1) / v,
        lambda v: v / mp.cos(mp.sqrt(v)),
        {"F32": (4, 0, TRIG_RADIUS**2), "F64": (7, 0, TRIG_RADIUS**2)},
    ),
    odd_series("TAN", "tan(x) = x + x^3 P(x^2)", mp.tan, TRIG_RADIUS, F32=6, F64=14),
    odd_series("ATAN", "atan(x) = x + x^3 P(x^2)", mp.atan, 1, F32=8, F64=19),
]


def minimax(basis: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The c that minimises the largest entry of `|basis @ c - wanted|`, by Remez's exchange."""
    points, terms = basis.shape
    # The best error alternates in sign only if the first column does not.
    signs = np.where(basis[:, 0] < 0, -1, 1)
    basis, wanted = basis * signs[:, None], wanted * signs
    reference = list(np.linspace(0, points - 1, terms + 3, dtype=int)[1:-1])
    for _ in range(MOST_EXCHANGES):
        system = mp.matrix([[*basis[point], (-1) ** k] for k, point in enumerate(reference)])
        *solution, level = mp.lu_solve(system, list(wanted[reference]))
        error = (basis @ solution - wanted).astype(float)
        size = np.abs(error)
        runs = groupby(np.flatnonzero(size > 0.999 * float(abs(level))), key=(error > 0).__getitem__)
        reference = [max(run, key=size.__getitem__) for _, run in runs]
        if size.max() < 1.01 * abs(level):
            return np.array(solution)
        while len(reference) > terms + 1:
            reference.pop(0 if size[reference[0]] < size[reference[-1]] else -1)
    raise ArithmeticError("the exchange did not converge")


def coefficients(fit: Fit, dtype: str) -> tuple[list[np.floating], float]:
    """The coefficients from the lowest power up, and the largest relative error that they leave."""
    terms, low, high = fit.shapes[dtype]
    grid = [low + (high - low) * mp.sinpi((k + 0.5) / GRID_POINTS / 2) ** 2 for k in range(GRID_POINTS)]
    weights = np.array([fit.weight(v) for v in grid])
    basis = weights[:, None] * np.array([[v**power for power in range(terms)] for v in grid])
    residual = weights * np.array([fit.target(v) for v in grid])
    rounded = []
    for power in range(terms):
        # The first roundings matter most, so the higher powers are fitted again to make up for them.
        if power <= REFITS:
            remaining = iter(minimax(basis[:, power:], residual))
        rounded.append(TYPES[dtype](next(remaining)))
        residual = residual - basis[:, power] * float(rounded[-1])
    return rounded, float(max(abs(residual)))


def main() -> None:
    print('"""Minimax coefficients, lowest power first. Generated by scripts/fit_polynomials.py."""')
    print("\nfrom kairo_tool.ir.dtype import F32, F64")
    for fit in FITS:
        print(f"\n# {fit.formula}\n{fit.name} = {{")
        for dtype in fit.shapes:
            values, error = coefficients(fit, dtype)
            print(f"    {dtype}: (  # relative error {error:.1e}")
            print("".join(f"        {value!s},\n" for value in values), end="    ),\n")
        print("}")


if __name__ == "__main__":
    main()
