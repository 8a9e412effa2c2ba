"""`cuda` against what `sim` gave, as scripts/prepare_hardware_run.py recorded it.

This needs only NumPy, so it must import nothing of the compiler's or the simulator's.
"""

import itertools
import pickle
from dataclasses import replace

import numpy as np

from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.verify.compare import compare


def on_gpu_in_fortran_order(array):
    """So that the copy between layouts runs too."""
    transposed = DeviceArray.from_host(array.T)
    return replace(transposed, shape=array.shape, strides=transposed.strides[::-1])


def replay(scene, steps, place):
    """Each output's blocks: those of the GPU, and those of the recording."""
    blocks = {}
    for method, keywords, recorded in steps:
        given = {name: place(value) if name in scene.inputs else value for name, value in keywords.items()}
        if method == "open":
            stream = scene.open(**given)
            continue
        outputs = scene(**given) if method == "call" else getattr(stream, method)(**given)
        for name in given.keys() & scene.inputs.keys():
            assert np.array_equal(given[name], keywords[name]), f"the input '{name}' was changed"
        assert outputs.keys() == recorded.keys()
        for name, expected in recorded.items():
            assert (outputs[name].shape, outputs[name].dtype) == (expected.shape, expected.dtype), name
            blocks.setdefault(name, []).append((np.asarray(outputs[name]), expected))
    return blocks


def differences(scene, recording):
    has_f32 = any(port.dtype == np.float32 for port in scene.inputs.values())
    runs = pickle.loads(recording.read_bytes())
    for (label, steps), place in itertools.product(runs, (np.asarray, on_gpu_in_fortran_order)):
        for name, pairs in replay(scene, steps, place).items():
            got, expected = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
            wide = expected.astype(np.result_type(expected, float))
            # A GPU's approximate instructions differ in the last bit of f32, even if the result is widened.
            rounded = wide.astype("F" if wide.dtype.kind == "c" else "f") if has_f32 else wide
            comparison = compare(got, wide, rounded)
            if not comparison.passed:
                yield f"error {comparison.error:.1e} in '{name}' {comparison.detail} ({label})"
