"""The C interface, from a C program and with arrays that Python's own calls would never pass."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kairo_tool.runtime import KairoError
from kairo_tool.runtime.executor import Block
from support import X, noise

EXPECTED = """\
1: the handle is NULL
1: the handle is NULL
1 2 3, 10 20 30
1 2 3, 10 -2 -3
1: events[0] is at sample 5: out of order, or outside this block
1: events[0] names a param or an instance that does not exist
1: events[0] names an instance, but the i32 'offset' is the same for all
1: args is NULL
1: args.size is 8, not 144: the header is not this library's
1: args.samples is -1, which is not a length
1: args.events is NULL, but args.event_count is 1
1: the data of 'x' is NULL
1: axis 0 of 'x' is -3, which is not a length
1: the data of 'y' is NULL
1: axis 0 of the output 'y' is 3 long, not 2
1: the stride of the output 'y' is 0, but an instance has 3 elements
1: the stride of 'y' is -3, but cannot be negative
1: the stride of 'x' is -3, but cannot be negative
1: the shape and stride of 'x' reach beyond any memory
1: the output 'y' overlaps the input 'x'; to work in place, give both the same data and stride
1: the output 'y' overlaps the input 'x'; to work in place, give both the same data and stride
1: args.event_count is -1, which is not a length
1: args.group is -1, which is not a length
1: the stride of 'gain' is -1, but cannot be negative
1: 'gain' is 1e+39, which does not fit in float32
1: 'offset' is 0.5, but must be a whole number that fits in int32
1: the i32 'offset' is the same for all, but instance 1 has another value
1: 'gain' is -1e+39, which does not fit in float32
1: the state is that of 3 instances, but the handle has 2
1: the saved state is NULL
1 2 3, -1 -2 -3
1: the stream has been flushed; reset it to start again
2 4 6, 2 4 6
1 2 3, -1 -2 -3
1 2 3, 1 2 3
"""


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++"])
def test_a_program_streams_blocks_and_is_told_its_faults(folder, tmp_path, compiler):
    command = compiler.split()
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    source, program, libraries = Path(__file__).with_name("caller.c"), tmp_path / "caller", folder / "cpu"
    command += ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{folder / 'include'}", source, "-o", program]
    subprocess.run([*command, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lkairo_Gain"], check=True)
    assert subprocess.check_output([program], text=True, timeout=60) == EXPECTED


def run_block(instance, inputs, outputs, params=(None,), final=False):
    block = Block(inputs, params, 0, [], final, 0, 0, (), True)
    instance.measure(block)
    instance.run(block, outputs)


@pytest.mark.parametrize("name", ["y", "late"])
def test_a_stream_runs_in_place_within_longer_rows(cpu, name):
    scene, x = cpu["Filter"], noise(3, 4000)
    instance, expected = scene._executor.open(3), scene(x=x)
    for block in np.split(x, [5, 1000], axis=1):
        outputs = [block if output == name else np.empty_like(block) for output in scene.outputs]
        run_block(instance, [block], outputs)
    np.testing.assert_allclose(x, expected[name], atol=1e-4)


def test_a_field_and_a_shorter_stream_run_in_place(cpu):
    u, x = noise(2, 40, 50), noise(2, 600, 2)
    heated, halved = cpu["Heat"](start=u)["u"], cpu["Halve"](x=x)["y"]
    run_block(cpu["Heat"]._executor.open(2), [u], [u], final=True)
    run_block(cpu["Halve"]._executor.open(2), [x], [x[:, :300]], params=(), final=True)
    assert_array_equal(u, heated)
    assert_array_equal(x[:, :300], halved)


def test_exactly_the_layouts_that_overlap_are_refused(cpu):
    scene, random, memory, outcomes = cpu["Filter"], np.random.default_rng(0), noise(60), set()
    for _ in range(600):
        layouts = [(random.integers(20), random.integers(least, 16)) for least in (0, 2, 2)]
        if random.random() < 0.3:
            layouts[0] = layouts[2]
        places = [start + stride * np.arange(3)[:, None] + np.arange(2) for start, stride in layouts]
        x, y, late = (
            np.ndarray((3, 2), "f4", memory, 4 * start, (4 * stride, 4)) for start, stride in layouts
        )
        overlaps = any(
            np.intersect1d(places[a], places[b]).size and (a or layouts[a] != layouts[b])
            for a, b in ((0, 1), (0, 2), (1, 2))
        )
        memory[:] = before = noise(60)
        expected = scene(x=x)
        if overlaps:
            with pytest.raises(KairoError, match="overlaps"):
                run_block(scene._executor.open(3), [x], [y, late])
            assert_array_equal(memory, before)
        else:
            run_block(scene._executor.open(3), [x], [y, late])
            assert_array_equal([y, late], list(expected.values()))
        outcomes.add(bool(overlaps))
    assert outcomes == {False, True}


def test_a_param_without_a_default_must_be_given_once(build):
    source = """func.func @S(%g: f32) -> tensor<2xf32> {
      %y = tensor.splat %g : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    instance, y = build(source, main="main.mlir")._executor.open(1), noise(1, 2)
    with pytest.raises(KairoError, match="is NULL, and it has no default"):
        run_block(instance, [], [y])
    for values in (np.array([3.0]), None):
        run_block(instance, [], [y], [values])
        assert y.tolist() == [[3, 3]]


def test_the_state_of_a_library_that_differs_in_one_constant_is_refused(build):
    sources = (f"scene S {{ {X}; out y = {factor} * delay(x, 1) }}" for factor in (2, 3))
    old, new = (build(source)._executor.open(1) for source in sources)
    new.restore(new.save())
    with pytest.raises(KairoError, match="not saved by this build"):
        new.restore(old.save())
