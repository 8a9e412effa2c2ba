"""A few of the programs of which `scripts/check_random_programs.py` runs thousands."""

import pytest

from corpus_scenes import mostly_slow
from random_programs.check import check_gradients_of, check_program


@pytest.mark.parametrize("seed", mostly_slow(range(1, 25), every=2))
def test_random_program(tmp_path, seed):
    assert check_program(seed, tmp_path) > 0


@pytest.mark.parametrize("seed", range(4))
def test_its_gradients(tmp_path, seed):
    assert check_gradients_of(seed, tmp_path) > 0
