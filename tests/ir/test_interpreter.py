"""The interpreter, against the reference."""

import functools

import pytest

from corpus_scenes import SCENES, after_each_pass, assert_agrees, mostly_slow
from kairo_tool.engine.request import Request
from kairo_tool.ir.interpreter import interpret


@pytest.mark.parametrize("name", mostly_slow(SCENES, every=8))
def test_the_corpus_means_in_primitives_what_it_does_in_ops(name):
    request = Request(SCENES[name], scenes=(name,))
    *_, program = after_each_pass(request).values()
    assert_agrees(request, functools.partial(interpret, program), batches=True)
