"""Branches and calls."""

from kairo_tool.runtime.ptx_declarations import Variable
from kairo_tool.sim.isa.datatypes import TYPES
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form
from kairo_tool.sim.jit.records import Array, integers
from kairo_tool.sim.machine import calls, control
from kairo_tool.sim.machine.state import Fault, Values
from kairo_tool.sim.syntax import (
    BranchTargets,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    PtxError,
)


def _jump_table(site: Site, labels: tuple[str, ...]) -> Array[int]:
    positions = []
    for name in labels:
        label = site.instruction.scope.find(name)
        if not isinstance(label, Label):
            raise PtxError(f"there is no label '{name}'")
        positions.append(label.position)
    site.frame.jumps.append(integers(positions))
    return site.frame.jumps[-1]


def _name(operand: Operand) -> str:
    if not isinstance(operand, Name) or operand.offset:
        raise PtxError("expected a label")
    return operand.text


@form("bra", "uni?")
def _branch(site: Site) -> None:
    site.act(control.branch, table=_jump_table(site, (_name(site.operands(1)[0]),)))


@form("brx", "idx uni?")
def _branch_indexed(site: Site) -> None:
    index, name = site.operands(2)
    targets = site.instruction.scope.find(_name(name))
    if not isinstance(targets, BranchTargets):
        raise PtxError(f"'{_name(name)}' is not a list of .branchtargets")
    table = _jump_table(site, targets.labels)
    site.act(
        control.branch_indexed, [site.source(index, TYPES["u32"])], table=table, count=len(targets.labels)
    )


@form("ret", "uni?")
@form("exit", "")
def _leave(site: Site) -> None:
    site.operands(0)
    exits = site.instruction.opcode == "exit" or site.frame.function.is_kernel
    site.act(control.exit_threads if exits else calls.return_to_caller)


@form("trap|brkpt", "")
def _trap(site: Site) -> None:
    site.operands(0)
    site.act(control.trap, mode=Fault.TRAP)


@form("nanosleep", "u32")
def _sleep(site: Site) -> None:
    site.operands(1)
    site.act(control.do_nothing)


def _callee(call: Instruction) -> Operand | None:
    return next((operand for operand in call.operands if not isinstance(operand, Group)), None)


def _named_callee(module: Module, call: Instruction) -> Function | None:
    callee = _callee(call)
    return module.functions.get(callee.text) if isinstance(callee, Name) else None


def possible_callees(module: Module, call: Instruction) -> list[Function]:
    function = _named_callee(module, call)
    if function is None:
        return module.address_taken
    return [function] if function.body and not function.is_kernel else []


@form("call", "uni?")
def _call(site: Site) -> None:
    operands, callee = site.operands(1, optional=3), _callee(site.instruction)
    if callee is None:
        raise PtxError("the call names no function")
    position = operands.index(callee)
    results, arguments = _values(site, operands[:position]), _values(site, operands[position + 1 :])

    function = _named_callee(site.program.module, site.instruction)
    if function is None:
        site.act(calls.call, [site.source(callee, TYPES["u64"])], arguments=arguments, results=results)
    elif function.body and not function.is_kernel:
        site.act(calls.call, [site.function_address(function.name)], arguments=arguments, results=results)
    elif function.name == "__assertfail":
        site.act(control.trap, mode=Fault.ASSERTION)
    elif function.name == "vprintf" and arguments.sizes.words.tolist() == [8, 8]:
        site.act(calls.request_print, arguments=arguments, results=results)
    else:
        raise PtxError(f"unsupported call: the module defines no device function '{function.name}'")


def _values(site: Site, operands: tuple[Operand, ...]) -> Values:
    """The list in parentheses that `operands` start with, if they do."""
    variables: list[Variable] = []
    for item in operands[0].items if operands and isinstance(operands[0], Group) else ():
        variable = site.variable(item)
        if variable is None or (variable.storage.space != "reg" and variable not in site.frame.offsets):
            raise PtxError("a call's arguments and results must be registers or .param variables")
        variables.append(variable)
    return site.program.values(site.frame, variables)
