"""Builds a random program for each device, and holds it to the reference."""

import re
import warnings

from corpus_scenes import after_each_pass
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.messages import BuildError
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.ir import reference
from kairo_tool.ir.interpreter import interpret
from kairo_tool.verify.blocks import can_run_in_blocks, run_in_blocks
from kairo_tool.verify.cases import Case
from kairo_tool.verify.compare import compare
from kairo_tool.verify.definitions import read_definitions
from kairo_tool.verify.gradients import check_gradients
from random_programs.program import Program
from support import write_project


def _is_of_an_empty_array(error):
    """A slice may leave nothing, which some ops refuse."""
    return re.search(r"empty|at least one value|values, not 0|an axis of 0\b|has 0 values", str(error))


def _check_each_pass(programs, definition, arguments):
    """Through the interpreter, so that a fault in `lower` is known by its pass. Events hold for all
    instances."""
    arguments = arguments | {"events": [event[:3] for event in arguments.get("events", ())]}
    exact, rounded = (reference.evaluate(definition, arguments, flag) for flag in (False, True))
    changed = {id(program): name for name, program in reversed(programs.items())}
    for name in (name for name in programs if name in changed.values()):
        for output, got in interpret(programs[name], arguments).items():
            comparison = compare(got, exact[output], rounded[output], level=0.1)
            assert comparison.passed, f"{output} after the pass '{name}', {comparison.detail}"


def check_program(seed, root, devices=("cpu", "sim")):
    """Gives the number of outputs that were compared. A difference, or any other fault, raises."""
    program = Program(seed)
    write_project(root, program.source, files=program.files)
    request, compared = Request(root), 0
    try:
        scenes = [load_scenes(request, device, sanitize=device == "sim")["S"] for device in devices]
    except BuildError as error:
        if _is_of_an_empty_array(error):
            return 0
        raise
    definition = read_definitions(request)["S"]
    programs = after_each_pass(request)
    for is_large in (False, True):
        arguments, blocks = program.arguments(is_large), program.block_sizes()
        if scenes[0]._signature.reduces_batch:
            arguments["k"] = 0.6
        if "samples" in arguments and not scenes[0]._signature.generates:
            del arguments["samples"], arguments["events"]
        # A batch of params may happen to be as long as a block.
        with warnings.catch_warnings(action="ignore"):
            try:
                runs = [(scene.device, scene(**arguments, options={"channels": "first"})) for scene in scenes]
            except KairoError as error:
                if _is_of_an_empty_array(error):
                    continue
                raise
            for scene in scenes:
                if can_run_in_blocks(scene, arguments):
                    runs.append(
                        (f"{scene.device} in blocks of {blocks}", run_in_blocks(scene, arguments, blocks))
                    )
            exact, rounded = (reference.evaluate(definition, arguments, flag) for flag in (False, True))
        _check_each_pass(programs, definition, arguments)
        for label, outputs in runs:
            for name, got in outputs.items():
                comparison = compare(got, exact[name], rounded[name], level=0.1)
                assert comparison.passed, f"{name} on {label}, {comparison.detail} (large: {is_large})"
                compared += 1
    return compared


def check_gradients_of(seed, root, devices=("cpu", "sim")):
    """The same for its `vjp`, against differences."""
    program = Program(seed)
    write_project(root, program.source, files=program.files)
    request = Request(root, gradients=True)
    try:
        scenes = [load_scenes(request, device, sanitize=device == "sim")["S"] for device in devices]
    except BuildError as error:
        if _is_of_an_empty_array(error):
            return 0
        raise
    if not scenes[0].has_gradients:
        return 0
    arguments = program.arguments(False) | {"options": {"channels": "first"}}
    if scenes[0]._signature.reduces_batch:
        arguments["k"] = 0.6
    if not scenes[0]._signature.generates:
        arguments.pop("samples", None)
    verdicts = check_gradients(read_definitions(request)["S"], scenes, [Case("its own", arguments)])
    assert not any(verdict.faults for verdict in verdicts), verdicts
    return verdicts[0].runs
