"""PTX text to a `syntax.Module`.

It is recursive descent over the tokens that the runtime reads signatures with. Opcodes mean
nothing here, so a module loads even if some kernel of it cannot be simulated.
"""

import re
from dataclasses import replace

from kairo_tool.runtime.ptx_declarations import (
    SPACES,
    Storage,
    Variable,
    parse_parameters,
    parse_storage,
    parse_variable,
)
from kairo_tool.runtime.ptx_tokens import END, Tokens, integer_value, is_name
from kairo_tool.sim.syntax import (
    Address,
    BranchTargets,
    FloatBits,
    Function,
    Group,
    Instruction,
    Label,
    Literal,
    Module,
    Name,
    Negated,
    Operand,
    Pointer,
    Scope,
    Symbol,
)

_LINKAGES = (".visible", ".extern", ".weak", ".common")
_BOUNDS = (".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg")
_CLUSTER_BOUNDS = (".reqnctapercluster", ".maxclusterrank")
_ELEMENTS = dict(zip("xyzwrgba", "xyzwxyzw", strict=True))
_FLOAT_BITS = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")
_DECIMAL = re.compile(r"(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", re.ASCII)
_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d{2,3})[a-z]?")


def parse(ptx: str, name: str) -> Module:
    tokens = Tokens(ptx, name)
    try:
        return _Parser(tokens, Module(name, ptx.split("\n"))).parse_module()
    except RecursionError:
        raise tokens.error("brackets are nested too deeply") from None


class _Parser:
    def __init__(self, tokens: Tokens, module: Module) -> None:
        self.tokens = tokens
        self.module = module
        self._has_vector_registers = False

    def parse_module(self) -> Module:
        tokens = self.tokens
        self._header()
        while tokens.current != END:
            if self._skip_annotation():
                continue
            if tokens.current in _LINKAGES:
                tokens.take()
            if tokens.current in (".entry", ".func"):
                self._function()
            elif tokens.current in (".global", ".const", ".shared"):
                self._declaration(self.module.scope)
            elif tokens.accept(".alias"):
                self._alias()
            else:
                raise tokens.unexpected("a kernel, a function or a variable")
        return self.module

    def _header(self) -> None:
        tokens = self.tokens
        tokens.expect(".version")
        if not _DECIMAL.fullmatch(tokens.current):
            raise tokens.unexpected("a version, such as 8.1")
        self.module.version = float(tokens.take())
        tokens.expect(".target")
        for target in tokens.separated(tokens.name):
            if match := _ARCHITECTURE.fullmatch(target):
                self.module.architecture = int(match[1])
        if not self.module.architecture:
            raise tokens.error(".target names no architecture, such as sm_80")
        if not tokens.accept(".address_size") or not tokens.accept("64"):
            raise tokens.unexpected("'.address_size 64'")

    def _skip_annotation(self) -> bool:
        """Skip debug information or a hint, if one is next."""
        tokens = self.tokens
        if tokens.current in (".file", ".loc"):
            tokens.skip_line()
        elif tokens.current == ".pragma":
            tokens.skip_past(";")
        elif tokens.current == ".section":
            tokens.skip_past("}")
        else:
            return False
        return True

    def _alias(self) -> None:
        alias = self.tokens.name()
        self.tokens.expect(",")
        if self.tokens.current not in self.module.functions:
            raise self.tokens.unexpected("a function")
        self.module.functions[alias] = self.module.functions[self.tokens.take()]
        self.tokens.expect(";")

    def _function(self) -> None:
        tokens, line = self.tokens, self.tokens.line
        is_kernel = tokens.take() == ".entry"
        results = [] if is_kernel else parse_parameters(tokens)
        function = Function(tokens.name(), is_kernel, results, parse_parameters(tokens), line)
        while True:
            if tokens.current in _BOUNDS + _CLUSTER_BOUNDS:
                directive = tokens.take()
                function.bounds[directive] = tokens.separated(tokens.integer)
            elif not (
                tokens.accept(".noreturn") or tokens.accept(".explicitcluster") or self._skip_annotation()
            ):
                break

        earlier = self.module.functions.setdefault(function.name, function)
        if tokens.accept(";"):
            return
        if earlier.body:
            raise tokens.error(f"'{function.name}' is defined twice")
        self.module.functions[function.name] = function
        scope = Scope(self.module.scope)
        for parameter in function.results + function.parameters:
            if parameter.storage.space != "param" and (is_kernel or parameter.storage.space != "reg"):
                raise tokens.error(f"the parameter '{parameter.name}' must be in .param")
            self._define(scope, parameter.name, parameter)
        tokens.expect("{")
        last_line = self._block(function, scope)
        function.body.append(Instruction("ret", (), None, scope, last_line))

    def _block(self, function: Function, scope: Scope) -> int:
        """The statements up to a closing brace, whose line is returned."""
        tokens = self.tokens
        while tokens.current != "}":
            if tokens.accept("{"):
                self._block(function, Scope(scope))
            elif tokens.current in SPACES:
                function.variables += self._declaration(scope)
            elif not self._skip_annotation():
                self._statement(function, scope)
        line = tokens.line
        tokens.take()
        return line

    def _define(self, scope: Scope, name: str, symbol: Symbol) -> None:
        if name in scope.symbols:
            raise self.tokens.error(f"'{name}' is defined twice")
        scope.symbols[name] = symbol

    def _declaration(self, scope: Scope) -> list[Variable]:
        """Define the names of one declaration, and return those that are in memory."""
        storage = parse_storage(self.tokens)
        self._has_vector_registers |= storage.space == "reg" and storage.vector > 1
        variables = self.tokens.separated(lambda: self._declarator(scope, storage))
        self.tokens.expect(";")
        return [] if storage.space == "reg" else variables

    def _declarator(self, scope: Scope, storage: Storage) -> Variable:
        tokens = self.tokens
        variable = parse_variable(tokens, storage)
        if storage.space == "reg" and tokens.accept("<"):
            scope.families[variable.name] = variable, tokens.integer()
            tokens.expect(">")
            return variable
        if storage.space in ("global", "const"):
            values: dict[int, Literal | Pointer] = {}
            if tokens.accept("="):
                shape = variable.shape + ((storage.vector,) if storage.vector > 1 else ())
                length = self._initialiser(values, shape)
                if variable.shape[:1] == (0,):
                    variable = replace(variable, shape=(length, *variable.shape[1:]))
            self.module.data[variable] = values
        self._define(scope, variable.name, variable)
        return variable

    def _initialiser(self, values: dict[int, Literal | Pointer], shape: tuple[int, ...]) -> int:
        """Add an array's elements to `values`; return its outermost length.

        The ISA pads a row that is too short with zeros, but `ptxas` goes straight on with the next.
        """
        tokens = self.tokens
        if not shape:
            values[len(values)] = self._initial_value()
            return 1
        tokens.expect("{")
        length = 0
        while tokens.current != "}" and (length == 0 or tokens.accept(",")):
            self._initialiser(values, shape[1:])
            length += 1
        if length > shape[0] > 0:
            raise tokens.error(f"{length} initial values for {shape[0]} elements")
        tokens.expect("}")
        return length

    def _initial_value(self) -> Literal | Pointer:
        tokens = self.tokens
        if is_name(tokens.current):
            return self._pointer()
        value = self._literal()
        if isinstance(value, int) and tokens.accept("("):
            if value not in [0xFF << shift for shift in range(0, 64, 8)]:
                raise tokens.error(f"{value:#x} is not the mask of one byte")
            pointer = self._pointer(shift=value.bit_length() - 8)
            tokens.expect(")")
            return pointer
        return value

    def _pointer(self, shift: int | None = None) -> Pointer:
        name = self.tokens.name()
        if is_generic := name == "generic" and bool(self.tokens.accept("(")):
            name = self.tokens.name()
            self.tokens.expect(")")
        return Pointer(Name(name, self._offset()), is_generic, shift)

    def _statement(self, function: Function, scope: Scope) -> None:
        tokens, line = self.tokens, self.tokens.line
        guard: Name | Negated | None = None
        if tokens.accept("@"):
            guard = Negated(Name(tokens.name())) if tokens.accept("!") else Name(tokens.name())
        if not is_name(tokens.current):
            raise tokens.unexpected("an instruction")
        word = tokens.take()
        if guard is None and tokens.accept(":"):
            self._labelled(word, function, scope)
            return
        while tokens.current.startswith("."):
            word += tokens.take()
        operands = tuple(tokens.until(";", self._operand))
        if self._has_vector_registers:
            operands = tuple(_in_elements(operand, scope) for operand in operands)
        function.body.append(Instruction(word, operands, guard, scope, line))

    def _labelled(self, label: str, function: Function, scope: Scope) -> None:
        tokens = self.tokens
        if tokens.current in (".callprototype", ".calltargets"):
            tokens.skip_past(";")  # a call is checked against the function that it reaches
        elif tokens.accept(".branchtargets"):
            self._define(scope, label, BranchTargets(tuple(tokens.until(";", tokens.name))))
        else:
            self._define(scope, label, Label(len(function.body)))

    def _operand(self) -> Operand:
        first = self._single_operand()
        return Group((first, self._single_operand())) if self.tokens.accept("|") else first

    def _single_operand(self) -> Operand:
        tokens = self.tokens
        if is_name(tokens.current):
            return Name(tokens.take(), self._offset())
        if tokens.accept("["):
            return self._address()
        if tokens.accept("{"):
            return Group(tuple(tokens.until("}", self._operand)))
        if tokens.accept("("):
            return Group(tuple(tokens.until(")", self._operand)))
        if tokens.accept("!"):
            return Negated(Name(tokens.name()))
        return self._literal()

    def _address(self) -> Address | Group:
        tokens = self.tokens
        if is_name(tokens.current):
            address = Address(tokens.take(), self._offset())
        else:
            address = Address(None, tokens.integer() + self._offset())
        if tokens.accept(","):  # the coordinates of a texture or surface
            return Group((address, *tokens.until("]", self._operand)))
        tokens.expect("]")
        return address

    def _offset(self) -> int:
        offset = 0
        while self.tokens.current in ("+", "-"):
            self.tokens.accept("+")
            offset += -self.tokens.integer() if self.tokens.accept("-") else self.tokens.integer()
        return offset

    def _literal(self) -> Literal:
        tokens = self.tokens
        negative = tokens.accept("-")
        if _FLOAT_BITS.fullmatch(tokens.current):
            digits = tokens.take()[2:]
            width = 4 * len(digits)
            return FloatBits(int(digits, 16) ^ (negative << (width - 1)), width)
        value: int | float | None = integer_value(tokens.current)
        if value is None and _DECIMAL.fullmatch(tokens.current):
            value = float(tokens.current)
        if value is None:
            raise tokens.unexpected("an operand")
        tokens.take()
        return -value if negative else value


def _in_elements(operand: Operand, scope: Scope) -> Operand:
    """A vector register becomes a group of scalar ones, which are defined as they are needed."""
    if isinstance(operand, Group):
        parts = [_in_elements(item, scope) for item in operand.items]
        return parts[0] if len(parts) == 1 and isinstance(parts[0], Group) else Group(tuple(parts))
    if not isinstance(operand, Name):
        return operand
    name, _, letter = operand.text.partition(".")
    whole = scope.find(name)
    if not (isinstance(whole, Variable) and whole.storage.space == "reg" and whole.storage.vector > 1):
        return operand
    home, names = scope, tuple(Name(f"{name}.{own}") for own in "xyzw"[: whole.storage.vector])
    while name not in home.symbols and home.parent:
        home = home.parent
    for each in names:
        home.symbols.setdefault(
            each.text, Variable(each.text, replace(whole.storage, vector=1), (), whole.line)
        )
    return Name(f"{name}.{_ELEMENTS.get(letter, letter)}") if letter else Group(names)
