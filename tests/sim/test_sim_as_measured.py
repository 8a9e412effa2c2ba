"""Where the ISA is silent or a GPU departs from it: the bits that an H100 gave."""

import numpy as np
import pytest

from sim.ptx_kernels import apply

u16, u32, u64 = np.uint16, np.uint32, np.uint64
MEASURED = [
    ("bfe.u32", u32(0xF), u32(0xF), u32(0x100), u32(0x3F)),
    ("bfe.u64", u64(0), u64(0x10), u32(0x100), u32(0x21)),
    ("bfe.u64", u64(0xC), u64(0x18), u32(1), u32(0x100)),
    ("bfi.b64", u64(1), u64(0x80), u64(1), u32(0x100), u32(7)),
    ("cvt.rp.ftz.f16.f32", u16(1), u32(1)),
    ("div.rp.ftz.f32", u32(0), u32(0x00800000), u32(0x3F800001)),
    ("div.approx.f32", u32(0), u32(0x7F7FFFFF), u32(0x7F7FFFFF)),
    ("rcp.approx.ftz.f64", u64(0x3FF00000_00000000), u64(0x3FF00000_00000001)),
    ("rcp.approx.ftz.f64", u64(0x3FE55555_00000000), u64(0x3FF80000_00000000)),
]


@pytest.mark.parametrize("case", MEASURED, ids=lambda case: case[0])
def test_the_bits_are_those_of_a_gpu(case):
    mnemonic, result, *operands = case
    assert apply(mnemonic, result.dtype, *map(np.atleast_1d, operands)).tolist() == [result]
