"""The corpus through the C interface: in real time, and on aarch64. `replay.c` repeats Python's calls."""

import ctypes
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from corpus_scenes import ROOT, SCENES, mostly_slow
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.runtime import KairoError
from kairo_tool.runtime.cpu import EVENTS_WORD, THREADS_WORD, CpuInstance
from kairo_tool.runtime.stream import Stream
from kairo_tool.verify.blocks import can_run_in_blocks, run_in_blocks
from kairo_tool.verify.cases import cases
from kairo_tool.verify.compare import compare

CORPUS = [name for name, project in SCENES.items() if project != ROOT]
MAX_BLOCK = 1100
# The longest comes first, and then again where it meets more frames and partitions.
BLOCKS = (MAX_BLOCK, 1, 7, 0, 64, 333, 513, MAX_BLOCK, 4, 1024, MAX_BLOCK, 255, 257, 1099)
NO_SECCOMP = 77


@dataclass
class Call:
    batch: int
    is_final: bool
    args: np.ndarray
    given: dict[int, np.ndarray]
    outputs: dict[int, np.ndarray]
    """Both by the word of the arguments that points to each."""

    def words(self, is_trapped):
        yield np.array([self.is_final, is_trapped, len(self.given) + len(self.outputs)])
        yield self.args
        for word, array in (self.given | self.outputs).items():
            yield np.array([word, word in self.outputs, array.nbytes])
            data = bytes(array.nbytes) if word in self.outputs else array.tobytes()
            yield np.frombuffer(data + bytes(-array.nbytes % 8), np.int64)


@pytest.fixture
def recording(monkeypatch):
    """The calls that reach a library."""
    calls, run = [], CpuInstance.run

    def recorded(self, block, outputs):
        run(self, block, outputs)
        layout, args = self.executor.layout, np.array(self._args)
        fields = [*layout.inputs, *layout.params, *layout.outputs]
        arrays = {}
        for field, array in zip(fields, [*block.inputs, *block.params, *outputs], strict=True):
            if array is not None:
                arrays[field.data] = array.copy()
                args[field.stride] = array[0].size // (field.components or 1) if len(array) > 1 else 0
        given_params = [values for values in block.params if values is not None]
        results = {field.data: arrays.pop(field.data) for field in layout.outputs}
        arrays[EVENTS_WORD] = np.frombuffer(self._events, np.uint8)
        calls.append(
            Call(max(map(len, [*block.inputs, *outputs, *given_params])), block.final, args, arrays, results)
        )

    monkeypatch.setattr(CpuInstance, "run", recorded)
    monkeypatch.setattr(Stream, "_fast_path", lambda _: None)
    return calls


def compiled(folder, compiler, *runner):
    if missing := [tool for tool in (compiler, *runner[:1]) if not shutil.which(tool)]:
        pytest.skip(f"needs {missing[0]}")
    source = Path(__file__).with_name("replay.c")
    subprocess.run(
        [compiler, "-O1", "-Wall", "-Werror", "-rdynamic", source, "-o", folder / "replay"], check=True
    )
    return [*runner, folder / "replay"]


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("native"), "cc")


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    runner = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
    return compiled(tmp_path_factory.mktemp("emulated"), "aarch64-linux-gnu-gcc", *runner)


@pytest.fixture(scope="session")
def for_both_machines(tmp_path_factory):
    root = shutil.copytree(ROOT / "tests/corpus", tmp_path_factory.mktemp("arm") / "corpus")
    with (root / "toolchain.toml").open("a") as file:
        file.write('[options.cpu]\narch = ["x86_64", "aarch64"]\n')
    return root


def replayed(command, scene, machine, case, calls, folder, max_block=0, first_trapped=None):
    """Checks the outputs. Gives each call's allocations, locks and system calls."""
    files = scene._recipe[0]
    (library := folder / "scene.so").write_bytes(files.files[files.target["libraries"][machine]])
    trapped = range(len(calls) if first_trapped is None else first_trapped, len(calls))
    body = np.concatenate([words for k, call in enumerate(calls) for words in call.words(k in trapped)])
    head = np.array([calls[0].batch, len(calls), body.nbytes])
    done = subprocess.run(
        [*command, library, scene.name, str(max_block)],
        input=head.tobytes() + body.tobytes(),
        capture_output=True,
        timeout=200,
    )
    if done.returncode == NO_SECCOMP:
        pytest.skip("needs seccomp")
    assert (done.returncode, done.stderr) == (0, b"")
    counts, offset = [], 0
    for call in calls:
        counts.append(np.frombuffer(done.stdout, np.int64, 3, offset).tolist())
        offset += 3 * ctypes.sizeof(ctypes.c_int64)
        for expected in call.outputs.values():
            got = np.frombuffer(done.stdout, expected.dtype, expected.size, offset).reshape(expected.shape)
            comparison = compare(got, expected, expected)
            assert comparison.passed, f"{case.label}: {comparison.detail}"
            offset += expected.nbytes
    return counts


def recorded_runs(scene, calls, in_blocks):
    scene._fast_path = None
    for case in cases(scene, most_samples=9000):
        calls.clear()
        try:
            if not in_blocks:
                scene(**case.arguments)
            elif can_run_in_blocks(scene, case.arguments):
                run_in_blocks(scene, case.arguments, BLOCKS)
        except KairoError:  # not every scene takes every size and value
            continue
        if calls:
            yield case


def has_run_time_sizes(scene):
    axes = (n for port in scene.inputs.values() for n in port.shape[port.kind == "stream" :])
    return not all(isinstance(n, int) for n in axes) or any(p.sets_size for p in scene.params.values())


@pytest.mark.filterwarnings("ignore:the param")
@pytest.mark.parametrize("name", mostly_slow(SCENES, every=2))
def test_a_prepared_stream_neither_allocates_nor_locks_nor_calls_the_system(
    name, native, recording, tmp_path
):
    scene = load_scenes(Request(SCENES[name], scenes=(name,)), "cpu")[name]
    if scene._signature.whole or not any(port.is_timed for port in scene.outputs.values()):
        pytest.skip("it does not run in blocks")
    first, runs = int(has_run_time_sizes(scene)), 0
    for case in recorded_runs(scene, recording, in_blocks=True):
        blocks = recording[:-1]
        for call in blocks:
            call.args[THREADS_WORD] = 1
        counts = replayed(native, scene, "x86_64", case, blocks, tmp_path, MAX_BLOCK, first)
        assert counts[first:] == [[0, 0, 0]] * (len(blocks) - first), case.label
        runs += 1
    assert runs


def test_the_count_sees_a_stream_that_is_not_prepared(build, native, recording, tmp_path):
    scene = build("scene S { in x: stream<f32>; out y = delay(tanh(x), 9) }")
    *_, case = recorded_runs(scene, recording, in_blocks=True)
    assert replayed(native, scene, "x86_64", case, recording, tmp_path)[0][0] > 0


@pytest.mark.filterwarnings("ignore:the param")
@pytest.mark.parametrize("name", mostly_slow(CORPUS, every=8))
def test_aarch64_agrees_with_x86_64(name, emulated, for_both_machines, recording, tmp_path):
    scene = load_scenes(Request(for_both_machines, scenes=(name,)), "cpu")[name]
    runs = [
        replayed(emulated, scene, "aarch64", case, recording, tmp_path)
        for in_blocks in (False, True)
        for case in recorded_runs(scene, recording, in_blocks)
    ]
    assert len(runs) >= 2
