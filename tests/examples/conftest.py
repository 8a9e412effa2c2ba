from pathlib import Path

import pytest

from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example():
    """On `cpu`. test_corpus.py holds every example to the reference on the simulator too."""
    return lambda name, **rates: load_scenes(Request(ROOT, scenes=(name,), input_rates=rates), "cpu")[name]
