"""What `kairo export pycuda` writes, under the real PyCUDA."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.export.pycuda import launcher_files
from kairo_tool.verify.cases import cases

CORPUS = Path(__file__).parent.parent / "corpus"
COMPARE = """
    import pickle, runpy, pycuda.autoinit
    from pycuda import driver, gpuarray
    for name, runs in pickle.loads(open("runs.pickle", "rb").read()).items():
        run = runpy.run_path(f"{name}.py")["run"]
        for inputs, others, expected in runs:
            given = {key: gpuarray.to_gpu(np.ascontiguousarray(array)) for key, array in inputs.items()}
            outputs = run(**given, **others, stream=driver.Stream())
            assert outputs.keys() == expected.keys()
            for key, array in outputs.items():
                np.testing.assert_array_equal(array.get(), expected[key], f"{name}.{key}", strict=True)
        print(name)
    del given, outputs, array, run
"""


def runs_of(scene):
    for case in cases(scene, seed=0):
        inputs = {name: value for name, value in case.arguments.items() if name in scene.inputs}
        batches = {array.shape[: array.ndim - scene.inputs[name].own_axes] for name, array in inputs.items()}
        if "events" in case.arguments or len(batches) > 1:
            continue
        try:
            expected = scene(**case.arguments)
        except KairoError:  # not every scene takes every size and value
            continue
        yield (
            inputs,
            {name: value for name, value in case.arguments.items() if name not in (*inputs, "options")},
            expected,
        )


def compared(bundle, folder, in_new_process):
    runs = {name: list(runs_of(bundle[name]))[-2:] for name in bundle.scenes}
    for name in bundle.scenes:
        for path, content in launcher_files(bundle.files_of(name), folder).items():
            path.write_bytes(content)
    (folder / "runs.pickle").write_bytes(pickle.dumps(runs))
    assert all(runs.values())
    return in_new_process(COMPARE).split()


def test_the_modules_give_the_bits_of_sim(sim, tmp_path, in_new_process):
    assert compared(sim, tmp_path, in_new_process) == sim.scenes


@pytest.mark.slow
def test_so_do_those_of_the_corpus(tmp_path, in_new_process):
    bundle = load_scenes(Request(CORPUS), "sim")
    assert compared(bundle, tmp_path, in_new_process) == bundle.scenes


def test_names_that_python_has_and_bad_arguments(tmp_path, in_new_process):
    source = "scene S { in lambda: tensor<f32>[3]; param np: i32 = 2; param batch: f32 = 1\n"
    (tmp_path / "s.kairo").write_text(source + "out class = lambda * np + batch }")
    command = [sys.executable, "-m", "kairo_tool", "export", "pycuda", "s.kairo", "-o", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = in_new_process("""
        import pycuda.autoinit, S
        from pycuda import gpuarray
        ones = lambda n, dtype="f": gpuarray.to_gpu(np.ones(n, dtype))
        print(S.run(lambda_=ones(3), batch=[1, 2])["class"].get().tolist())
        for length, dtype, factor in (4, "f", 1), (3, "d", 1), (3, "f", 0.5):
            try:
                S.run(lambda_=ones(length, dtype), np_=factor)
            except (TypeError, ValueError) as error:
                print(error)
    """)
    assert printed.splitlines() == [
        "[[3.0, 3.0, 3.0], [4.0, 4.0, 4.0]]",
        "axis 0 of 'lambda' must be 3 long, not 4",
        "'lambda' must be a GPUArray of float32 in C order",
        "'np' must be one whole number that fits in int32",
    ]

    (tmp_path / "S.py").write_text("mine")
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "is not Kairo's" in refused.stderr and (tmp_path / "S.py").read_text() == "mine"
