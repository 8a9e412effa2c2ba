"""Helpers shared by the tests that build and run scenes."""

import ctypes
import mmap

import numpy as np

from kairo_tool.engine.driver import check
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.messages import BuildError, Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace

RATE = 48000
X = "in x: stream<f32>"


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def before_a_gap(array):
    """A copy that ends where the process's memory does, so that a read past it is fatal."""
    length = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + length), mmap.PAGESIZE, 0)
    copy = memory[length - array.nbytes : length].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def tone(freq, samples, rate=RATE):
    return np.sin(2 * np.pi * np.multiply.outer(freq, np.arange(samples)) / rate)


def assert_close(got, expected, tolerance=1e-5):
    """Every value is within `tolerance` of the largest expected one."""
    expected = np.asarray(expected)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


def write_project(root, source, main="main.kairo", files=None, config=""):
    contents = {main: source, "toolchain.toml": f'[project]\nname = "t"\nsources = ["{main}"]\n{config}\n'}
    for name, content in (contents | (files or {})).items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def build_scene(root, source, device, defines=None, **options):
    write_project(root, source, **options)
    (scene,) = load_scenes(Request(root, defines=defines or {}), device, sanitize=device == "sim").values()
    return scene


class _Warnings(Listener):
    def __init__(self):
        self.texts = []

    def warn(self, message):
        self.texts.append(message.rendered)


def diagnose_source(root, source, defines=None, **options):
    write_project(root, source, **options)
    listener = _Warnings()
    try:
        check(Workspace(Request(root, defines=defines or {}), listener))
    except BuildError as error:
        return [*listener.texts, *(message.rendered for message in error.messages)]
    return listener.texts


def assert_is_excerpt(sample, text):
    """Its lines come in that order. "..." stands for what is left out."""
    position = 0
    for line in filter(None, (line.removesuffix("...").strip() for line in sample.splitlines())):
        assert line in text[position:], text
        position = text.index(line, position) + 1
    assert position
