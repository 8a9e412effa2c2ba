"""Vector registers, the instructions that each unit is given, and what those mean on a GPU."""

import numpy as np

from kairo_tool import runtime
from kairo_tool.verify.gpus import GPUS


def kernel_of(tmp_path, body):
    head = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 p) {\n"
    (tmp_path / "k.ptx").write_text(f"{head}.reg .b64 %p; ld.param.u64 %p, [p];\n{body}\nret; }}")
    return runtime.load_ptx(tmp_path / "k.ptx", device="sim", sanitize=True)["k"]


def test_vector_registers_and_their_elements(tmp_path):
    kernel = kernel_of(
        tmp_path,
        """.reg .v4 .u32 %v, %w<2>;
        ld.v4.u32 %v, [%p];
        { mov.v4.u32 %w1, %v; add.u32 %w1.x, %v.g, %w1.w; }
        mov.v4.u32 %v, {%w1.y, %w1.x, %v.x, 9};
        mov.v4.u32 %v, {%v.y, %v.x, %v.z, %v.w};
        st.v4.u32 [%p], %v;""",
    )
    kernel(words := np.uint32([1, 20, 300, 4000]))
    assert words.tolist() == [4020, 20, 1, 9]


def test_matrices_are_loaded_into_a_vector_register(tmp_path):
    kernel = kernel_of(
        tmp_path,
        """.shared .align 16 .b8 tile[512]; .reg .v4 .b32 %v; .reg .b32 %t; .reg .b64 %own, %at;
        mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 16, %p; mov.u64 %at, tile; mad.wide.u32 %at, %t, 16, %at;
        ld.v4.b32 %v, [%own]; st.shared.v4.b32 [%at], %v; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 %v, [%at]; st.v4.b32 [%own], %v;""",
    )
    squares = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    kernel(result := squares.copy(), block=32)
    by_thread = squares.transpose(0, 2, 1).reshape(4, 32, 2).transpose(1, 0, 2)
    np.testing.assert_array_equal(result.ravel(), by_thread.ravel())


def test_warp_instructions_by_unit_with_divergence_and_local_traffic(tmp_path):
    kernel = kernel_of(
        tmp_path,
        """.local .align 8 .b8 stack[8]; .reg .b32 %t; .reg .f32 %x; .reg .f64 %d; .reg .pred %few;
        mov.u32 %t, %tid.x; cvt.rn.f32.u32 %x, %t; setp.lt.u32 %few, %t, 5; @!%few bra JOIN;
        ex2.approx.f32 %x, %x; fma.rn.f32 %x, %x, %x, %x;
        JOIN: cvt.f64.f32 %d, %x; add.f64 %d, %d, %d; st.local.f64 [stack], %d;""",
    )
    kernel(np.zeros(1), block=64)
    counted = {
        name: kernel.counters[f"issued_{name}"] for name in ("f32", "f64", "special", "memory", "tensor")
    }
    assert counted == {"f32": 1, "f64": 4, "special": 1, "memory": 2, "tensor": 0}
    assert (kernel.counters["issued_integer"], kernel.counters["divergent"]) == (12, 2)
    assert kernel.counters["local_bytes"] == 64 * 8


def test_occupancy_and_the_bound_on_time():
    h100, rtx = GPUS["h100"], GPUS["rtx4090"]
    assert h100.occupancy(256, 32, 0) == (1, "warps")
    assert h100.occupancy(256, 128, 0) == (0.25, "registers")
    assert h100.occupancy(32, 32, 0) == (0.5, "blocks")
    assert rtx.occupancy(256, 32, 48 << 10) == (1 / 3, "shared")
    counted = dict.fromkeys(("issued_f32", "issued_tensor", "issued_special"), 0)
    counted |= {"issued_f64": 200_000, "dram_bytes": 3_350_000}
    assert h100.least_time(counted) == (1000, "memory")
    assert rtx.least_time(counted)[1] == "f64"
