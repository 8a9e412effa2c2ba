"""Threads, forks, the processor's modes, and loading."""

import ctypes
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from kairo_tool import runtime
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.runtime import KairoError, cuda
from kairo_tool.runtime.library import Library
from support import X, assert_close, noise, write_project


def test_threads_share_a_scene(bundle):
    scene, x = bundle["Filter"], noise(300_000 if bundle.device == "cpu" else 300)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gain: scene(x=x, gain=gain)["y"], range(12)))
    for gain, y in enumerate(results):
        assert_array_equal(y, scene(x=x, gain=gain)["y"])


def test_threads_that_share_a_stream_take_turns(cpu):
    stream = cpu["Filter"].open()
    blocks = [np.ones(1000 * n, np.float32) for n in range(1, 41)]
    with ThreadPoolExecutor(4) as pool:
        passed = list(pool.map(lambda x: stream.process(x=x)["late"].sum(), blocks))
    assert sum(passed) == sum(map(len, blocks)) - 3


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("Filter", {"x": noise(400_001)}),
        ("Filter", {"x": noise(19, 20_001)}),
        ("Halve", {"x": noise(100_001, 2)}),
        ("Heat", {"start": noise(515, 517), "steps": 3}),
    ],
)
def test_the_number_of_threads_changes_no_bit(cpu, name, keywords):
    expected = cpu[name](**keywords)
    for threads in (1, 2, 3, 70):
        for output, got in cpu[name](**keywords, options={"threads": threads}).items():
            assert_array_equal(got, expected[output])


def test_a_forked_child_has_its_own_workers(run_python):
    printed = run_python("""
        def total():
            return float(cpu["Gain"](x=np.ones(1 << 21), options={"threads": 3})["y"].sum())

        total()
        if os.fork() == 0:
            print(total(), len(os.listdir("/proc/self/task")) > 1, flush=True)
            os._exit(0)
        print(os.wait()[1], total())
    """)
    assert printed == "4194304.0 True\n0 4194304.0\n"


def test_a_child_forked_during_a_block_can_use_the_scene_and_reset_the_stream(run_python):
    printed = run_python("""
        import threading, time
        scene, x = cpu["Chaos"], np.zeros((2, 1 << 26), np.float32)
        stream, threads = scene.open(options={"threads": 2}), len(os.listdir("/proc/self/task"))
        threading.Thread(target=lambda: stream.process(x=x), daemon=True).start()
        while len(os.listdir("/proc/self/task")) < threads + 2:
            time.sleep(0.01)
        if os.fork() == 0:
            try:
                stream.process(x=x[:, :9])
            except runtime.KairoError as error:
                stream.reset()
                x = x[:, :100_000]
                print(error, (stream.process(x=x)["y"] == scene(x=x)["y"]).all(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """)
    assert printed == "an earlier block stopped before its end; reset() the stream to start again True\n0\n"


def test_a_library_and_its_workers_go_with_their_last_user(run_python):
    printed = run_python("""
        import gc

        def held():
            return "memfd:Gain" in open("/proc/self/maps").read()

        class Player:
            def __del__(self):
                print(self.scene(x=[1])["y"])

        for _ in range(20):
            scene = runtime.load(sys.argv[1], device="cpu")["Gain"]
            stream = scene.open(options={"threads": 3})
            stream.process(x=np.ones(1 << 20, np.float32))
            del scene
            assert held() and stream.process(x=[1])["y"] == 2
            del stream
            assert not held()
        player = Player()
        player.scene, player.itself = runtime.load(sys.argv[1], device="cpu")["Gain"], player
        del player
        gc.collect()
        print(held())
    """)
    assert printed == "[2.]\nFalse\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the bits of x86's MXCSR")
def test_the_callers_floating_point_mode_reaches_no_thread_and_is_restored(run_python):
    printed = run_python("""
        import ctypes
        libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 2)()
        tiny = np.full(1 << 21, 7, np.uint32).view(np.float32)
        libm.fegetmode(mode)
        for _ in range(2):
            mode[1] ^= 0x8040  # Subnormals count as zero, and then no more.
            libm.fesetmode(mode)
            y = cpu["Gain"](x=tiny, options={"threads": 3})["y"]
            print(np.unique(y.view(np.uint32)), (tiny[:1] * 2).view(np.uint32))
    """)
    assert printed == "[14] [0]\n[14] [14]\n"


def test_a_filter_leaves_the_callers_subnormals_alone(cpu):
    tiny = np.full(400_000, 7, np.uint32).view(np.float32)
    for threads in (1, 3):
        cpu["Filter"](x=noise(400_000), options={"threads": threads})
        assert ((tiny + tiny).view(np.uint32) == 14).all()
        assert (cpu["Gain"](x=tiny, options={"threads": threads})["y"].view(np.uint32) == 14).all()


@pytest.mark.parametrize("baseline", ["", "v3", "1"])
def test_each_level_of_native_code_is_right(run_python, monkeypatch, tmp_path, baseline):
    monkeypatch.delenv("KAIRO_CPU_BASELINE", raising=False)
    if baseline:
        monkeypatch.setenv("KAIRO_CPU_BASELINE", baseline)
    x, narrow = noise(3, 20_001), np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = narrow.astype(np.float32)
        ties = np.r_[(exact[:-1] + exact[1:]) / 2, np.float32([65520, 1e30, 1e-30])]
        wide = np.r_[exact, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
        narrowed = wide.astype(np.float16)
    np.savez(tmp_path / "given.npz", x=x, narrow=narrow, wide=wide)
    run_python(f"""
        os.chdir({str(tmp_path)!r})
        given = dict(np.load("given.npz"))
        np.savez("got.npz", **cpu["Filter"](x=given.pop("x")), **cpu["Half"](**given))
    """)
    with np.load(tmp_path / "got.npz") as got:
        assert_close(got["y"], lfilter([1], [1, -0.9], x))
        for name, expected in (("widened", exact), ("narrowed", narrowed)):
            numbers = ~np.isnan(expected)
            assert_array_equal(np.isnan(got[name]), ~numbers)
            assert got[name][numbers].tobytes() == expected[numbers].tobytes()


def test_the_runtime_needs_only_numpy(run_python):
    printed = run_python("""
        cpu["Gain"](x=[1])
        print(sorted({"jinja2", "llvmlite", "scipy", "xdsl", "kairo_tool.engine"} & sys.modules.keys()))
    """)
    assert printed == "[]\n"


def test_a_bundle_loaded_after_a_rebuild_is_the_new_one(tmp_path):
    bundles = []
    for factor in (2, 3):
        write_project(tmp_path, f"scene S {{ {X}; out y = {factor} * x }}")
        build(Request(tmp_path, targets=("cpu",)), tmp_path / "build", Listener())
        bundles.append(runtime.load(tmp_path / "build"))
    with pytest.raises(KairoError, match="run: kairo build --target ptx"):
        runtime.load(tmp_path / "build", device="sim")["S"]
    shutil.rmtree(tmp_path / "build")
    assert [bundle["S"](x=[1])["y"][0] for bundle in bundles] == [2, 3]


def test_many_libraries_of_one_name_stay_apart(folder):
    binary = (folder / "cpu/libkairo_Gain.so").read_bytes()
    libraries = [Library("Gain", binary + bytes(padding)) for padding in range(1, 101)]
    assert (
        len({ctypes.cast(library.function("create"), ctypes.c_void_p).value for library in libraries}) == 100
    )


@pytest.mark.parametrize(
    ("version", "capability", "device"), [((13, 0), 86, "cuda"), ((13, 0), 75, "cpu"), ((10, 2), 86, "cpu")]
)
def test_auto_passes_over_a_gpu_or_driver_that_is_too_old(folder, monkeypatch, version, capability, device):
    monkeypatch.setattr(cuda, "driver", lambda: SimpleNamespace(version=version, capability=capability))
    assert runtime.load(folder).device == device


def test_loading_names_its_faults(folder, cpu, tmp_path):
    for arguments, words in [
        ((tmp_path,), "there is no bundle"),
        ((None,), "'folder' must be"),
        ((folder, "cdua"), "did you mean 'cuda'"),
        ((folder, ["cpu"]), "unknown device"),
        ((folder, "cpu", True), "'sanitize' is for the device 'sim'"),
    ]:
        with pytest.raises(KairoError, match=words):
            runtime.load(*arguments)
    with pytest.raises(KairoError, match="no scene 'gain'; did you mean 'Gain'"):
        cpu["gain"]
    assert cpu.get("gain") is None


def test_a_python_without_memfd_create_loads_a_library(build, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert build("scene S { param g: f32 = 3; out y = 17.5 * g }", "cpu")()["y"] == 52.5
