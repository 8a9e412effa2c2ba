"""Each form of an instruction gives on the GPU what it gives on `sim`, which runs here and needs llvmlite."""

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from kairo_tool.runtime.devices import ptx_driver

pytest.importorskip("llvmlite")

from hardware.instructions import as_floats, cases, element_of, opcodes

APPROXIMATE = {"f16": 1e-3, "bf16": 8e-3, "f32": 1e-5, "f64": 1e-6}
"""Of the result, or of 1 if that is more."""
LARGEST_ANGLE = 100


def agreement(case, kind, got, expected):
    if not kind.is_float:
        return got == expected
    got, expected = as_floats(got, kind), as_floats(expected, kind)
    if "approx" not in case.mnemonic and "full" not in case.mnemonic:
        same = (got == expected) & (np.signbit(got) == np.signbit(expected))
        return same | np.isnan(got) & np.isnan(expected)
    tolerance = APPROXIMATE[element_of(kind)[0]]
    close = np.isclose(got, expected, tolerance, tolerance, equal_nan=True)
    if case.mnemonic.startswith(("sin", "cos")):
        return close | (abs(as_floats(case.values()[0], kind)) > LARGEST_ANGLE)
    return close


@pytest.mark.parametrize("opcode", opcodes())
def test_sim_computes_what_the_gpu_does(opcode, record_property):
    agrees = {}
    for case in cases(opcode):
        try:
            on_gpu = case.run(ptx_driver("cuda", False))
        except KairoError as error:  # the table's patterns also spell forms that do not exist
            assert "does not compile" in str(error)
            continue
        columns = zip(
            [*case.results, *case.operands], on_gpu, case.run(ptx_driver("sim", False)), strict=True
        )
        agrees[case.mnemonic] = all(agreement(case, *column).all() for column in columns)
    record_property("forms", len(agrees))
    assert agrees and not [mnemonic for mnemonic, holds in agrees.items() if not holds]
