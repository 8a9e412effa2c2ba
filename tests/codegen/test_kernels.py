"""What the generated code looks like, and how much work it does."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import signal

from support import X, noise

CHAIN = (
    "scene S {\nin x: stream<f32>\nparam k: f32 = 2\nout y = tanh(x * k + 1) * exp(x) / tanh(k) - sin(x)\n}"
)


def file_of(scene, suffix):
    return next(content for path, content in scene._recipe[0].files.items() if path.endswith(suffix))


def counters(scene, **arguments):
    scene(**arguments)
    return scene.counters


def test_an_element_wise_chain_is_one_bounded_kernel_with_16_byte_accesses(build):
    scene, x = build(CHAIN, "sim"), noise(1 << 15)
    ptx = file_of(scene, ".ptx").decode()
    assert ptx.count(".entry") == 1
    for expected in ".maxntid 256", "ld.global.nc.v4", "st.global.v4", "fma.rn.f32", ".version 7.0":
        assert expected in ptx
    counted = counters(scene, x=x)
    assert counted["launches"] == 1
    assert counted["dram_bytes"] <= 2 * x.nbytes + 32


@pytest.mark.parametrize("shape", [(4, 4096), (5, 4099)])
def test_accesses_coalesce_whether_or_not_rows_are_aligned(build, shape):
    x = noise(*shape)
    counted = counters(build("scene S {\nin x: stream<f32>\nout y = 2 * x\n}", "sim"), x=x)
    assert counted["sectors"] <= 1.25 * 2 * x.nbytes / 32


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_cpu_math_is_vectorised_for_both_levels_of_processor(build, tmp_path):
    (tmp_path / "s.so").write_bytes(file_of(build(CHAIN), ".so"))
    listing = subprocess.run(
        ["objdump", "-d", tmp_path / "s.so"], capture_output=True, text=True, check=True
    ).stdout
    baseline, tuned = (
        re.search(rf"<map0\.{level}>:\n(.*?)\n\n", listing, re.S)[1] for level in ("x86-64", "x86-64-v3")
    )
    assert "mulps" in baseline and "ymm" not in baseline
    assert re.search(r"vfmadd\d+ps .*ymm", tuned)
    # Only the sine of a huge argument leaves for the C library.
    assert set(re.findall(r"<(\w+)@plt>", tuned)) == {"sinf"}


def test_coupled_fields_take_one_launch_a_step(build):
    source = """scene S {
      in u0: field<f32, 2>
      var u = u0; var v = u0
      flow(steps=6) { v = v + 0.1 * laplacian(u); u = u + v }
      out u = u
    }"""
    assert counters(build(source, "sim"), u0=noise(16, 64))["launches"] == 6


def test_one_long_signal_fills_the_gpu_and_a_cascade_is_one_pass(build):
    sos = signal.butter(16, 0.2, output="sos")
    scene = build(f'scene S {{\n{X}\nout y = sosfilt(x, load("sos.npy"))\n}}', "sim", files={"sos.npy": sos})
    x = noise(600_000)
    np.testing.assert_allclose(scene(x=x)["y"], signal.sosfilt(sos, x.astype(float)), atol=1e-6)
    assert scene.counters["threads"] >= 10_000
    # The input is read twice, and 16 states for each 64 samples are written and read.
    assert scene.counters["dram_bytes"] <= 4.1 * x.nbytes
    assert scene.counters["flops"] <= 220 * x.size


def test_a_chain_of_filter_ops_fuses_like_a_cascade(build):
    scene = build(
        f"scene S {{\n{X}\nout y = tanh(x |> hpf(50Hz) |> amplify(2) |> notch(1kHz) |> lpf(5kHz))\n}}", "sim"
    )
    x = noise(1 << 16)
    assert counters(scene, x=x)["dram_bytes"] <= 3.5 * x.nbytes


def test_products_are_not_fused_where_that_breaks_an_identity(scene):
    s = scene(
        X, "in z: stream<f32>", "out difference = x * x - z * z", "out fraction = x * 10 - floor(x * 10)"
    )
    x = np.float32([0.1, 0.7, 0.9, 1e-3])
    got = s(x=x, z=x)
    assert not got["difference"].any()
    assert np.array_equal(got["fraction"], x * np.float32(10) % 1)


def test_a_gray_scott_step_is_one_pass_over_memory(build):
    source = """scene S {
      in u0: field<f32, 2>(boundary="periodic"); in v0: field<f32, 2>(boundary="periodic")
      var u = u0; var v = v0
      flow(steps=1) {
        let reaction = u * v * v
        u = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v = v + 0.08 * laplacian(v) + reaction - 0.095 * v
      }
      out u = u; out v = v
    }"""
    u = noise(128, 256)
    counted = counters(build(source, "sim"), u0=u, v0=u + 1)
    assert counted["launches"] == 1
    assert counted["dram_bytes"] <= 1.1 * 4 * u.nbytes


def test_a_batch_of_transforms_stays_in_shared_memory_and_clear_of_bank_conflicts(build):
    x = noise(16, 2048).view(np.complex64)
    counted = counters(build("scene S { in x: stream<complex<f32>>; out y = fft(x) }", "sim"), x=x)
    assert counted["launches"] == 1
    assert counted["dram_bytes"] <= 1.1 * 2 * x.nbytes
    assert counted["bank_conflicts"] <= 0.1 * counted["shared_accesses"]


def test_a_pruned_network_is_two_small_products_with_nothing_between(build):
    first, bias, second = noise(64, 512), noise(512), noise(512, 64)
    first[:, ::2], bias[::2], second[256:] = 0, 0, 0
    source = """scene S {
      in x: tensor<f32>[M, 64]
      out y = relu(x @ load("first.npy") + load("bias.npy")) @ load("second.npy")
    }"""
    scene = build(source, "sim", files={"first.npy": first, "bias.npy": bias, "second.npy": second})
    counted = counters(scene, x=noise(64, 64))
    assert counted["launches"] == 2
    assert counted["flops"] <= 1.02 * 2 * (2 * 64 * 64 * 512) / 4
    assert counted["bank_conflicts"] <= 0.1 * counted["shared_accesses"]
    weights = sum(len(data) for path, data in scene._recipe[0].files.items() if path.endswith(".bin"))
    assert weights == (first.nbytes + bias.nbytes + second.nbytes) / 4


def test_zero_tiles_cost_nothing(build):
    kept = noise(8, 8) > 0.5
    kept[np.diag_indices(8)] = True
    weights = noise(128, 128) * kept.repeat(16, 0).repeat(16, 1)
    scene = build(
        'scene S { in x: tensor<f32>[64, 128]; out y = x @ load("w.npy") }', "sim", files={"w.npy": weights}
    )
    assert counters(scene, x=noise(64, 128))["flops"] == 2 * 64 * 16 * 16 * kept.sum()
