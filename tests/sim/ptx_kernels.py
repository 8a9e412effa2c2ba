"""Builds small PTX modules for the simulator's tests."""

import numpy as np

from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.runtime.sim import SimDriver

HEADER = ".version 8.5\n.target sm_90\n.address_size 64\n"


def load(text, sanitize=True):
    return PtxModule(SimDriver(sanitize), HEADER + text, "test.ptx")


def kernel_text(body, arrays=1, before="", bounds=""):
    """A kernel `k`. Array N starts at %baseN, and %atN points to its 32-bit word number %t."""
    parameters = ", ".join(f".param .u64 array{n}" for n in range(arrays))
    pointers = "".join(
        f"ld.param.u64 %base{n}, [array{n}]; mad.wide.u32 %at{n}, %t, 4, %base{n};\n" for n in range(arrays)
    )
    return f"""{before}
    .visible .entry k({parameters}) {bounds} {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<32>; .reg .b64 %d<16>, %base<8>, %at<8>;
        mov.u32 %t, %tid.x;
        {pointers}{body}
    }}"""


def kernel(body, arrays=1, before="", bounds="", sanitize=True):
    return load(kernel_text(body, arrays, before, bounds), sanitize)["k"]


def words(body, block=32, grid=1, size=None, shared=0, **options):
    """Run a kernel on one array of zeros, and return that as a list."""
    result = np.zeros(size or block, np.int32)
    kernel(body, **options)(result, block=block, grid=grid, shared=shared)
    return result.tolist()


def apply(mnemonic, result_type, *operands):
    """One instruction on each element of some arrays. Predicates are arrays of bool."""
    arrays = [np.zeros(len(operands[0]), result_type), *operands]
    registers, loads = [], []
    for n, array in enumerate(arrays):
        register = {1: "%h", 2: "%h", 4: "%r", 8: "%d"}[array.itemsize] + str(n)
        loads.append(f"mad.wide.u32 %at{n}, %t, {array.itemsize}, %base{n};")
        loads.append(f"ld.global.b{8 * array.itemsize} {register}, [%at{n}];")
        if array.dtype == bool:
            loads.append(f"setp.ne.b16 %p{n}, {register}, 0;")
        registers.append(f"%p{n}" if array.dtype == bool else register)
    store = f"st.global.b{8 * arrays[0].itemsize} [%at0], {registers[0]};"
    if arrays[0].dtype == bool:
        store = "selp.b16 %h0, 1, 0, %p0; st.global.b8 [%at0], %h0;"
    body = "\n".join([*loads, f"{mnemonic} {', '.join(registers)};", store])
    kernel(body, len(arrays))(*arrays, block=len(arrays[0]))
    return arrays[0]
