"""The real PyCUDA, on a stand-in for the NVIDIA driver."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def library(request, tmp_path_factory):
    give_up = pytest.fail if os.environ.get("KAIRO_REQUIRE_PYCUDA") == "1" else pytest.skip
    if importlib.util.find_spec("pycuda") is None:
        give_up("PyCUDA is not installed; run: ./test.sh -e cuda")
    # A driver cannot be unloaded, and other tests would take the stand-in for a GPU.
    if not all(item.path.is_relative_to(HERE) for item in request.session.items):
        give_up("tests/cuda needs a process of its own; run: ./test.sh -e cuda")
    from cuda.stand_in import StandIn

    return StandIn.compile(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def _loaded(library):
    from cuda.stand_in import StandIn

    return StandIn(library)


@pytest.fixture
def gpu(_loaded):
    """The stand-in, as this process's driver, with empty logs."""
    for log in (_loaded.calls, _loaded.launches, _loaded.waits):
        log.clear()
    _loaded.uploaded = _loaded.downloaded = 0
    yield _loaded
    _loaded.queued.finish()
    assert _loaded.library.stand_in_pushed() == 0


@pytest.fixture(scope="session")
def folder(library, tmp_path_factory):
    """The bundle of scenes.kairo."""
    root = tmp_path_factory.mktemp("project")
    (root / "scenes.kairo").write_text((HERE / "scenes.kairo").read_text())
    (root / "toolchain.toml").write_text('[project]\nname = "t"\nsources = ["scenes.kairo"]\n')
    subprocess.run([sys.executable, "-m", "kairo_tool", "build"], cwd=root, check=True, timeout=600)
    return root / "build"


@pytest.fixture(scope="session")
def libraries(folder):
    """The same scenes, built only as libraries for the GPU."""
    command = [sys.executable, "-m", "kairo_tool", "build", "--target", "cuda", "--out", "libraries"]
    subprocess.run(command, cwd=folder.parent, check=True, timeout=600)
    return folder.with_name("libraries")


@pytest.fixture(params=["folder", "libraries"], ids=["ptx", "library"])
def cuda(gpu, request):
    from kairo_tool import runtime

    return runtime.load(request.getfixturevalue(request.param), device="cuda")


@pytest.fixture(scope="session")
def sim(folder):
    from kairo_tool import runtime

    return runtime.load(folder, device="sim")


@pytest.fixture
def in_new_process(library, folder, tmp_path):
    """Run a script that must end cleanly, and give what it prints. `driver` has the stand-in's settings."""

    def run(script, driver="", **environment):
        prelude = textwrap.dedent(f"""
            import ctypes, os, sys
            import numpy as np
            from kairo_tool import runtime
            sys.path.append({str(HERE.parent)!r})
            FOLDER = {str(folder)!r}
            def report(function, *arguments, **keywords):
                try:
                    function(*arguments, **keywords)
                except runtime.KairoError as error:
                    print(error)
        """)
        if driver is not None:
            prelude += (
                f"from cuda.stand_in import StandIn, Status\ngpu = StandIn({str(library)!r}, {driver})\n"
            )
        result = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(script)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            errors="replace",
            timeout=300,
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
        return result.stdout

    return run
