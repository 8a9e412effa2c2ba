"""What takes a process of its own: drivers that are missing or unfit, fatal faults, and the exit."""

import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).with_name("kernels.ptx")
ASK_THEN_FALL_BACK = """
    report(runtime.load, FOLDER, device="cuda")
    bundle = runtime.load(FOLDER)
    print(bundle.device, bundle["Gain"](x=[1, 2])["y"], "pycuda.driver" in sys.modules)
"""


def test_without_pycuda_the_driver_loads_ptx_or_a_library_does(in_new_process, libraries):
    printed = in_new_process(
        f"""
        sys.modules["pycuda"] = None
        for folder in FOLDER, {str(libraries)!r}:
            bundle = runtime.load(folder)
            print(bundle.device, bundle["Echo"](x=[1, 2])["y"], gpu.calls["cuModuleLoadData"])
        runtime.load_ptx({str(KERNELS)!r})["increment"](words := np.zeros(1, np.int32))
        import kairo_tool
        scene = kairo_tool.compile("scene S {{ in x: stream<f32>; out y = -x }}")["S"]
        print(words, scene.device, scene(x=[3])["y"])
        del bundle
        __import__("gc").collect()
        """
    )
    assert printed == "cuda [1. 2.] 0\ncuda [1. 2.] 1\n[1] cuda [-3.]\n"


def test_with_a_pycuda_that_does_not_load(in_new_process):
    printed = in_new_process('\n    sys.modules["pycuda._driver"] = None' + ASK_THEN_FALL_BACK)
    assert printed.startswith("PyCUDA does not load")
    assert printed.endswith("cpu [2. 4.] False\n")


def test_without_a_driver(in_new_process, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # hides a real one
    printed = in_new_process(ASK_THEN_FALL_BACK, driver=None, LD_LIBRARY_PATH=str(tmp_path))
    assert printed.startswith("no NVIDIA driver was found")
    assert printed.endswith("cpu [2. 4.] False\n")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("NO_DEVICE", "finds no GPU; check CUDA_VISIBLE_DEVICES='7'"),
        ("STUB_LIBRARY", "only the CUDA toolkit's stub"),
        ("SYSTEM_DRIVER_MISMATCH", "does not start: system driver mismatch"),
    ],
)
def test_with_a_driver_that_does_not_start(in_new_process, status, message):
    printed = in_new_process(ASK_THEN_FALL_BACK, f"init_status=Status.{status}", CUDA_VISIBLE_DEVICES="7")
    assert message in printed
    assert printed.endswith("cpu [2. 4.] False\n")


def test_with_a_driver_too_old_for_the_ptx(in_new_process):
    script = 'report(runtime.load(FOLDER, device="cuda").get, "Gain")'
    printed = in_new_process(script, "version=10020, newest_ptx=(6, 5)")
    assert "too old: it supports CUDA 10.2, and PTX 7.0 needs CUDA 11.0; upgrade the driver" in printed


def test_of_several_archs_the_newest_that_the_driver_takes_is_loaded(in_new_process, tmp_path):
    (tmp_path / "k.ll").write_text("define ptx_kernel void @k() { ret void }")
    options = '[[stage]]\nname = "nvptx"\narch = ["sm_75", "sm_80", "sm_90", "sm_100"]'
    (tmp_path / "toolchain.toml").write_text(f'[project]\nname = "t"\nsources = ["k.ll"]\n{options}')
    subprocess.run([sys.executable, "-m", "kairo_tool", "build"], cwd=tmp_path, check=True)
    script = 'print(runtime.load("build", device="cuda")["k"].name)'
    assert "sm_80" in in_new_process(script, "version=11040, newest_ptx=(7, 4), capability=(9, 0)")


def test_with_a_gpu_older_than_the_arch(in_new_process):
    printed = in_new_process('report(runtime.load(FOLDER, device="cuda").get, "Gain")', "capability=(7, 5)")
    assert 'built for sm_80, and this GPU is the older sm_75; set arch = "sm_75"' in printed


def test_a_kernel_that_faults_is_named_then_and_later(in_new_process):
    printed = in_new_process(f"""
        scene = runtime.load(FOLDER, device="cuda")["Gain"]
        report(runtime.load_ptx({str(KERNELS)!r})["increment"], np.zeros(1, np.int32), block=1024)
        report(scene, x=[1])
    """)
    fault = "kernel 'increment', or one before it, failed on the GPU: illegal address"
    assert [line.startswith(fault) and "'sim'" in line for line in printed.splitlines()[-2:]] == [
        True,
        True,
    ], printed


def test_objects_die_in_any_thread_or_live_to_the_end(in_new_process):
    printed = in_new_process("""
        import atexit, threading
        atexit.register(lambda: print(streams[0].process(x=[3])["y"]))

        def in_thread(work):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()

        def start():
            streams.append(runtime.load(FOLDER, device="cuda")["Gain"].open())
            print(streams[-1].process(x=[len(streams)])["y"])

        streams = []
        in_thread(start)
        start()
        in_thread(streams.pop)
        capsule = runtime.device_array.DeviceArray.from_host(np.ones(3)).__dlpack__()
        streams.append(streams)
    """)
    assert printed == "[2.]\n[4.]\n[6.]\n"


def test_a_daemon_thread_is_busy_at_exit(in_new_process):
    printed = in_new_process("""
        import threading, time
        scene, started = runtime.load(FOLDER, device="cuda")["Gain"], threading.Event()
        print(scene(x=[1])["y"])

        def slow_upload(address, source):
            started.set()
            time.sleep(0.5)

        def forever():
            while True:
                scene(x=[1])

        gpu.sim.upload = slow_upload
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
    """)
    assert printed == "[2.]\n"


def test_the_callers_own_context_stays_current(in_new_process):
    printed = in_new_process("""
        import pycuda.driver
        pycuda.driver.init()
        own = pycuda.driver.Device(0).retain_primary_context()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(own))
        own.push()
        print(runtime.load(FOLDER, device="cuda")["Gain"](x=[1])["y"])
        print(pycuda.driver.Context.get_current() == own, gpu.library.stand_in_pushed())
        own.pop()
    """)
    assert printed == "[2.]\nTrue 1\n"


def test_a_forked_process_is_told_to_spawn(in_new_process):
    printed = in_new_process(
        """
        scene = runtime.load(FOLDER, device="cuda")["Gain"]
        if os.fork() == 0:
            report(scene, x=[1])
            print(runtime.load(FOLDER).device)
        else:
            print(os.wait()[1], scene(x=[1])["y"])
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert printed.endswith("get_context('spawn')\ncpu\n0 [2.]\n")
