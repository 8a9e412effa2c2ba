"""These tests need a real GPU, and the folder that scripts/prepare_hardware_run.py wrote."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def prepared():
    if not (folder := os.environ.get("KAIRO_RECORDINGS")):
        pytest.skip("KAIRO_RECORDINGS is not set; see docs/gpu.md")
    return Path(folder)
