"""Fixtures that stop after the frontend, so that a test takes milliseconds."""

import numpy as np
import pytest

from kairo_tool.engine.driver import run_until
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.ir.reference import evaluate
from support import write_project


@pytest.fixture
def read(tmp_path):
    """The one scene of a source, as the next stage reads it."""

    def read(source, defines=None, **options):
        write_project(tmp_path, source, **options)
        workspace = Workspace(Request(tmp_path, defines=defines or {}), Listener())
        (artifact,) = run_until(workspace, "frontend")
        ops, rates = workspace.plugins.ops, workspace.settings.rates
        (scene,) = read_scenes(artifact.text, ops, rates, blobs=artifact.files)
        return scene

    return read


@pytest.fixture
def value(read):
    """What the output `y` of a scene with this body comes to."""

    def value(body, arguments=None, top="", **options):
        scene = read(f"{top}\nscene S {{\n{body}\n}}\n", **options)
        return np.asarray(evaluate(scene, arguments or {})["y"])

    return value


@pytest.fixture
def refused(diagnose):
    """Checks that a source gives one error, and no more. In the source, `$` stands before the caret."""

    def refused(marked, *phrases, **options):
        before = marked[: marked.index("$")]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        (message,) = diagnose(marked.replace("$", ""), **options)
        assert f":{line}:{column}: error: " in message
        said = "\n".join(text for text in message.split("\n") if text[4:6] != " |")
        for phrase in phrases:
            assert phrase in said

    return refused
