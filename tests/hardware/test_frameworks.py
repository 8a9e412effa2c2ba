"""The arrays and streams of PyTorch, CuPy and JAX, and the real driver's errors."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from kairo_tool import interop, runtime

KERNELS = Path(__file__).parent.parent / "cuda/kernels.ptx"
X = np.random.default_rng(0).standard_normal((300, 500), np.float32)
BUSY_CYCLES = 200_000_000
"""A tenth of a second: work that is not ordered after it gets ahead."""

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def bundle(prepared):
    return runtime.load(prepared / "benchmarks", device="cuda")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["torch", "cupy", "jax.numpy"])
def test_arrays_go_in_and_come_back(bundle, name):
    library = pytest.importorskip(name)
    x = library.asarray(X, **({"device": "cuda"} if name == "torch" else {}))
    for view, expected in ((x, X), (x.T, X.T), (x[::2, 1:], X[::2, 1:])):
        y = bundle["Transpose"](x=view)["y"]
        assert np.array_equal(y.to_host(), expected.T)
        assert (library.from_dlpack(y) == view.T).all()


def test_out_is_filled_in_place(bundle, torch):
    x, wide = torch.tensor(X).cuda(), torch.zeros(500, 600, device="cuda")
    for out in (torch.zeros(500, 300, device="cuda"), wide[:, ::2]):
        assert bundle["Transpose"](x=x, out={"y": out})["y"] is out
        assert torch.equal(out, x.T)
    assert not wide[:, 1::2].any()


def test_other_tensors_are_converted_or_refused(bundle, torch):
    x, transpose = torch.tensor(X).cuda(), bundle["Transpose"]
    assert np.array_equal(transpose(x=x.double())["y"].to_host(), X.T)
    assert np.array_equal(transpose(x=x.cpu().pin_memory())["y"], X.T)
    for tensor in (x.bfloat16(), x.clone().requires_grad_()):
        with pytest.raises(runtime.KairoError, match="'x'"):
            transpose(x=tensor)


def test_lazy_conjugates_and_negatives_are_not_misread(bundle, torch):
    z = torch.randn(2, 4096, dtype=torch.complex64, device="cuda")
    for scene, lazy in ((bundle["Fft"], z.conj()), (bundle["Transpose"], z.conj().imag)):
        with pytest.raises(runtime.KairoError, match=r"'x'.*(conjugate|resolve_neg)"):
            scene(x=lazy)


@pytest.mark.parametrize("names_stream", [False, True])
def test_work_follows_a_busy_stream_of_pytorchs(bundle, torch, names_stream):
    x, stream = torch.zeros(300, 500, device="cuda"), torch.cuda.Stream()
    y = torch.zeros(500, 300, device="cuda")
    bundle["Transpose"](x=x, out={"y": y})
    x.fill_(0), y.sum(), torch.cuda._sleep(1)  # loading a kernel would wait for the GPU
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(1)
        bundle["Transpose"](x=x, out={"y": y}, options={"stream": stream} if names_stream else {})
        assert not (names_stream and stream.query()), "the host has waited"
        assert y.sum().item() == y.numel()


def test_work_follows_a_busy_stream_of_cupys(bundle, torch):
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros((300, 500), np.float32)
    x.fill(2), bundle["Transpose"](x=x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(BUSY_CYCLES)
        x.fill(1)
        assert (bundle["Transpose"](x=x)["y"].to_host() == 1).all()


def test_threads_share_a_scene_and_a_stream_pickles(bundle):
    scene = bundle["Biquads"]
    whole = scene(x=X)["y"]
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(y, whole) for y in pool.map(lambda _: scene(x=X)["y"], range(32)))
    (stream := scene.open()).process(x=X[:, :200])
    rest = pickle.loads(pickle.dumps(stream)).process(x=X[:, 200:])["y"]
    np.testing.assert_allclose(rest, whole[:, 200:], atol=1e-5)


def test_offsets_past_32_bits(bundle, torch):
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("needs 40 GiB of GPU memory")
    x = torch.randn(70_001, 32_771, device="cuda")
    assert torch.equal(torch.from_dlpack(bundle["Transpose"](x=x)["y"]), x.T)
    torch.testing.assert_close(torch.from_dlpack(bundle["Softmax"](x=x)["y"])[-9:], x[-9:].softmax(-1))
    tail = torch.from_dlpack(bundle["Chain"](x=x.ravel())["y"])[-999:]
    assert torch.equal(tail, torch.from_dlpack(bundle["Chain"](x=x.ravel()[-999:])["y"]))


def test_refusals_of_the_driver_do_no_harm(bundle, tmp_path):
    module, words = runtime.load_ptx(KERNELS, device="cuda"), np.zeros(1, np.int32)
    for launch in ({"block": 2048}, {"shared": 1 << 20}, {"grid": (1, 1 << 16)}):
        with pytest.raises(runtime.KairoError, match=r"cannot launch kernel 'increment'.*1024 threads"):
            module["increment"](words, **launch)
    with pytest.raises(runtime.KairoError, match="out of memory on the GPU"):
        bundle["Product"](a=np.ones((1 << 20, 1), np.float32), b=np.ones((1, 1 << 20), np.float32))
    (tmp_path / "bad.ptx").write_text(KERNELS.read_text().replace("[constructed], 7;", "[constructed], , 7;"))
    with pytest.raises(runtime.KairoError, match=r"(?s)does not compile it.*line 10"):
        runtime.load_ptx(tmp_path / "bad.ptx", device="cuda")
    module["through_shared"](words, (60 << 10) - 4, shared=60 << 10)
    assert words[0] == (60 << 10) - 4


def test_a_kernels_fault_is_named_and_the_process_ends_cleanly():
    script = f"""
from kairo_tool import runtime
try:
    runtime.load_ptx({str(KERNELS)!r}, device="cuda")["increment"](0)
except runtime.KairoError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    assert "kernel 'increment', or one before it, failed on the GPU" in done.stdout


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autograd_goes_through_a_scene_on_a_side_stream(bundle, torch, is_compiled):
    softmax = interop.torch_function(bundle["Softmax"])

    def loss(x):
        return softmax(x=x)["y"].square().sum()

    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.tensor(X, device="cuda", requires_grad=True)
        (found,) = torch.autograd.grad((torch.compile(loss) if is_compiled else loss)(x), x)
        torch.testing.assert_close(found, torch.autograd.grad(x.softmax(-1).square().sum(), x)[0])


def test_a_filters_gradient_is_the_filter_backwards(bundle, torch):
    x, dy = torch.randn(2, 3, 100_000, device="cuda")
    found = torch.from_dlpack(bundle["Biquads"].vjp({"y": dy}, x=x)["x"])
    backwards = torch.from_dlpack(bundle["Biquads"](x=dy.flip(-1))["y"]).flip(-1)
    torch.testing.assert_close(found, backwards, atol=1e-4, rtol=0)


def test_jax_differentiates_a_scene(bundle):
    jax = pytest.importorskip("jax")
    softmax = interop.jax_function(bundle["Softmax"])
    found = jax.jit(jax.grad(lambda x: (softmax(x=x)["y"] ** 2).sum()))(X)
    np.testing.assert_allclose(found, jax.grad(lambda x: (jax.nn.softmax(x) ** 2).sum())(X), atol=1e-6)
