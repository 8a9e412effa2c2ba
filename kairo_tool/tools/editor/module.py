"""A module of LLVM IR, as a pass gets it."""

import copy
import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from kairo_tool.tools.editor import capi
from kairo_tool.tools.editor.capi import Reference
from kairo_tool.tools.editor.values import (
    FIRST_PREDICATE,
    FUNCTION,
    KERNEL_CONVENTION,
    PREDICATES,
    RESULT,
    Function,
    Type,
    Value,
    attribute_kind,
    metadata_kind,
)

_AGGRESSIVE, _RETURN_STATUS, _INTERNAL = 3, 2, 8


class Refusal(Exception):  # noqa: N818 - the fault is the module's
    """`symbol` is what to point at in the source."""

    def __init__(self, message: str, symbol: str = "") -> None:
        super().__init__(message)
        self.symbol = symbol


class Module(Reference):
    """A module of LLVM IR, which a pass's script reads and edits in place."""

    options: Mapping[str, Any]
    """Those of the stage."""

    def __init__(self, file: str, triple: str, cpu: str, features: str) -> None:
        self.context, self.remarks = capi.reference("ContextCreate"), list[str]()
        buffer, module, target = (ctypes.c_void_p() for _ in range(3))
        message = ctypes.c_char_p()
        capi.do("CreateMemoryBufferWithContentsOfFile", file, ctypes.byref(buffer), ctypes.byref(message))
        if capi.number("ParseIRInContext", self.context, buffer, ctypes.byref(module), ctypes.byref(message)):
            raise Refusal((message.value or b"").decode(errors="replace"))
        super().__init__(module.value or 0)
        stated = capi.text("GetTarget", self)
        if stated and stated.partition("-")[0] != triple.partition("-")[0]:
            raise Refusal(f"the IR is for the target '{stated}', not '{triple}'", stated)
        capi.do("GetTargetFromTriple", triple, ctypes.byref(target), ctypes.byref(message))
        self._machine = capi.reference(
            "CreateTargetMachine", target, triple, cpu, features, _AGGRESSIVE, 0, 0
        )
        self._layout = capi.reference("CreateTargetDataLayout", self._machine)
        capi.do("SetTarget", self, triple)
        capi.do("SetModuleDataLayout", self, self._layout)

    def __str__(self) -> str:
        return capi.text("PrintModuleToString", self)

    def clone(self) -> "Module":
        """A module to try things on."""
        other = copy.copy(self)
        Reference.__init__(other, capi.pointer("CloneModule", self))
        return other

    def remark(self, text: str) -> None:
        """Say what was changed or left, and why. `kairo build --explain` shows it."""
        self.remarks.append(text)

    def refuse(self, message: str, symbol: str = "") -> NoReturn:
        raise Refusal(message, symbol)

    def fault(self) -> str:
        """What the verifier finds, if anything."""
        message = ctypes.c_char_p()
        is_broken = capi.number("VerifyModule", self, _RETURN_STATUS, ctypes.byref(message))
        return (message.value or b"").decode(errors="replace").strip() if is_broken else ""

    def optimise(self, pipeline: str) -> None:
        """As `opt -passes=` does."""
        options = capi.reference("CreatePassBuilderOptions")
        capi.do("PassBuilderOptionsSetSLPVectorization", options, 1)
        if error := capi.pointer("RunPasses", self, pipeline, self._machine, options):
            raise Refusal(capi.text("GetErrorMessage", Reference(error)))

    @property
    def functions(self) -> list[Function]:
        return list(map(Function, capi.chain("GetFirstFunction", "GetNextFunction", self)))

    @property
    def definitions(self) -> list[Function]:
        return [function for function in self.functions if not function.is_declaration]

    @property
    def variables(self) -> list[Value]:
        return list(map(Value, capi.chain("GetFirstGlobal", "GetNextGlobal", self)))

    def size_of(self, type_: Type) -> int:
        return capi.wide("ABISizeOfType", self._layout, type_)

    def alignment_of(self, type_: Type) -> int:
        return capi.number("ABIAlignmentOfType", self._layout, type_)

    def pieces(self, size: int, piece: int) -> Type:
        """An array of so many bytes, whose elements are integers or, if they have 16 bytes, vectors."""
        word = Type(capi.pointer("IntTypeInContext", self.context, 8 * piece if piece < 16 else 32))
        element = word if piece < 16 else word.vector(4)
        return Type(capi.pointer("ArrayType2", element, ctypes.c_uint64(size // piece)))

    def words_of(self, type_: Type) -> Type:
        """An array of integers that covers every byte of a type, its padding too."""
        return self.pieces(self.size_of(type_), min(self.alignment_of(type_), 8))

    def zero(self, type_: Type) -> Value:
        return Value(capi.pointer("ConstNull", type_))

    def by_value(self, type_: Type) -> Reference:
        """The attribute `byval`."""
        return capi.reference("CreateTypeAttribute", self.context, attribute_kind("byval"), type_)

    def integer(self, type_: Type, value: int) -> Value:
        return _integer(type_, value)

    def attribute(self, name: str, value: int = 0) -> Reference:
        return capi.reference(
            "CreateEnumAttribute", self.context, attribute_kind(name), ctypes.c_uint64(value)
        )

    def range(self, start: int, stop: int) -> Reference:
        """The attribute, for an `i32`."""
        bounds = (ctypes.byref(ctypes.c_uint64(bound)) for bound in (start, stop))
        return capi.reference(
            "CreateConstantRangeAttribute", self.context, attribute_kind("range"), 32, *bounds
        )

    def mark(self, instruction: Value, kind: str) -> None:
        """With empty metadata, such as "invariant.load"."""
        self._attach(instruction, kind, self._node())

    def set_loop_hint(self, branch: Value, name: str, number: int) -> None:
        """On the branch that closes a loop, in place of its other hints."""
        text = capi.reference("MDStringInContext2", self.context, name, ctypes.c_size_t(len(name)))
        value = _integer(capi.reference("Int32TypeInContext", self.context), number)
        hint = self._node(text, capi.reference("ValueAsMetadata", value))
        # A loop's node starts with itself.
        itself = capi.reference("TemporaryMDNode", self.context, None, ctypes.c_size_t(0))
        loop = self._node(itself, hint)
        capi.do("MetadataReplaceAllUsesWith", itself, loop)
        self._attach(branch, "llvm.loop", loop)

    def _attach(self, instruction: Value, kind: str, node: Reference) -> None:
        value = capi.reference("MetadataAsValue", self.context, node)
        capi.do("SetMetadata", instruction, metadata_kind(self.context, kind), value)

    def _node(self, *members: Reference) -> Reference:
        return capi.reference(
            "MDNodeInContext2", self.context, capi.array(members), ctypes.c_size_t(len(members))
        )

    def remove(self, variable: Value) -> None:
        capi.do("DeleteGlobal", variable)

    def internalise(self, function: Function) -> None:
        capi.do("SetComdat", function, None)
        capi.do("SetLinkage", function, _INTERNAL)

    def set_setting(self, function: Value, key: str, value: str) -> None:
        """An attribute such as "nvvm.maxnreg"."""
        attribute = capi.reference("CreateStringAttribute", self.context, key, len(key), value, len(value))
        function.add_attribute(FUNCTION, attribute)

    def declare(self, name: str, like: Function) -> Function:
        """The function of that name, which is declared with the other's type if it is new."""
        known = capi.pointer("GetNamedFunction", self, name)
        return Function(known or capi.pointer("AddFunction", self, name, like.stored_type))

    def move(self, variable: Value, address_space: int) -> None:
        """Replace a defined variable, all of whose users cast it to a generic pointer."""
        name = variable.name
        new = Value(capi.pointer("AddGlobalInAddressSpace", self, variable.stored_type, "", address_space))
        capi.do("SetInitializer", new, variable.initializer)
        capi.do("SetGlobalConstant", new, capi.number("IsGlobalConstant", variable))
        capi.do("SetExternallyInitialized", new, capi.number("IsExternallyInitialized", variable))
        for fact in ("Linkage", "Alignment", "UnnamedAddress"):
            capi.do(f"Set{fact}", new, capi.number(f"Get{fact}", variable))
        variable.replace_with(Value(capi.pointer("ConstAddrSpaceCast", new, variable.type)))
        self.remove(variable)
        capi.do("SetValueName2", new, name, ctypes.c_size_t(len(name.encode())))

    def has_intrinsic(self, name: str) -> bool:
        return bool(_intrinsic_number(name))

    def intrinsic(self, name: str) -> Function:
        number = _intrinsic_number(name)
        return Function(capi.pointer("GetIntrinsicDeclaration", self, number, None, ctypes.c_size_t(0)))

    def new_kernel(self, name: str) -> "Builder":
        """One of no parameters. The builder stands before its return."""
        kernel = self._new_function(name, Type(capi.pointer("VoidTypeInContext", self.context)), [])
        capi.do("SetFunctionCallConv", kernel, KERNEL_CONVENTION)
        builder = capi.reference("CreateBuilderInContext", self.context)
        capi.do(
            "PositionBuilderAtEnd",
            builder,
            capi.reference("AppendBasicBlockInContext", self.context, kernel, ""),
        )
        return self.before(Value(capi.pointer("BuildRetVoid", builder)))

    def retyped(self, function: Function, parameters: Sequence[Type], result: Type | None = None) -> Function:
        """A function that takes over the other's body, and its attributes apart from the parameters'."""
        new = self._new_function("", result or function.stored_type.result, parameters)
        capi.do("SetLinkage", new, capi.number("GetLinkage", function))
        capi.do("SetFunctionCallConv", new, capi.number("GetFunctionCallConv", function))
        for place in (FUNCTION, RESULT):
            for attribute in function.attributes(place):
                new.add_attribute(place, attribute)
        for block in list(map(Reference, capi.chain("GetFirstBasicBlock", "GetNextBasicBlock", function))):
            capi.do("RemoveBasicBlockFromParent", block)
            capi.do("AppendExistingBasicBlock", new, block)
        if subprogram := capi.pointer("GetSubprogram", function):
            capi.do("SetSubprogram", function, None)
            capi.do("SetSubprogram", new, Reference(subprogram))
        return new

    def supersede(self, old: Function, new: Function) -> None:
        """Once nothing calls the old one."""
        name = old.name
        capi.do("DeleteFunction", old)
        capi.do("SetValueName2", new, name, ctypes.c_size_t(len(name.encode())))

    def before(self, instruction: Value) -> "Builder":
        builder = Builder(capi.pointer("CreateBuilderInContext", self.context))
        capi.do("PositionBuilderBefore", builder, instruction)
        return builder

    def _new_function(self, name: str, result: Type, parameters: Sequence[Type]) -> Function:
        type_ = capi.reference("FunctionType", result, capi.array(parameters), len(parameters), 0)
        return Function(capi.pointer("AddFunction", self, name, type_))


def _integer(type_: Reference, value: int) -> Value:
    return Value(capi.pointer("ConstInt", type_, ctypes.c_int64(value), 1))


def _index(beside: Value, value: int) -> Value:
    return _integer(
        capi.reference("Int64TypeInContext", capi.reference("GetTypeContext", beside.type)), value
    )


def _intrinsic_number(name: str) -> int:
    return capi.number("LookupIntrinsicID", name, ctypes.c_size_t(len(name)))


class Builder(Reference):
    """Inserts instructions at one place."""

    def call(self, function: Value, arguments: Sequence[Value] = (), type_: Type | None = None) -> Value:
        """A pointer to a function needs the `type_` stated."""
        call = self._build(
            "Call2", type_ or function.stored_type, function, capi.array(arguments), len(arguments)
        )
        if function.is_a("Function"):
            capi.do("SetInstructionCallConv", call, capi.number("GetFunctionCallConv", function))
        return call

    def give(self, result: Value) -> Value:
        """A `ret`."""
        return Value(capi.pointer("BuildRet", self, result))

    def assembly(self, type_: Type, text: str, constraints: str, arguments: Sequence[Value]) -> Value:
        """A call of inline assembly with side effects. `type_` is that of a function."""
        sized = (part for each in (text, constraints) for part in (each, ctypes.c_size_t(len(each))))
        code = capi.reference("GetInlineAsm", type_, *sized, 1, 0, 0, 0)
        return self._build("Call2", type_, code, capi.array(arguments), len(arguments))

    def alloca(self, type_: Type, alignment: int) -> Value:
        return self._aligned(self._build("Alloca", type_), alignment)

    def load(self, type_: Type, pointer: Value, alignment: int) -> Value:
        return self._aligned(self._build("Load2", type_, pointer), alignment)

    def store(self, value: Value, pointer: Value, alignment: int) -> Value:
        return self._aligned(Value(capi.pointer("BuildStore", self, value, pointer)), alignment)

    def add(self, value: Value, number: int) -> Value:
        return self._build("Add", value, _integer(value.type, number))

    def shift_right(self, value: Value, places: int) -> Value:
        """Filling with zeros."""
        return self._build("LShr", value, _integer(value.type, places))

    def compare(self, predicate: str, value: Value, number: int) -> Value:
        code = FIRST_PREDICATE + PREDICATES.index(predicate)
        return self._build("ICmp", code, value, _integer(value.type, number))

    def lane(self, vector: Value, index: int) -> Value:
        return self._build("ExtractElement", vector, _index(vector, index))

    def vector(self, lanes: Sequence[Value]) -> Value:
        whole = Value(capi.pointer("GetPoison", lanes[0].type.vector(len(lanes))))
        for index, lane in enumerate(lanes):
            whole = self._build("InsertElement", whole, lane, _index(lane, index))
        return whole

    def bits_as(self, value: Value, type_: Type) -> Value:
        """An integer is cut or filled with zeros to become another. Other types must have the same size."""
        if value.type.kind == type_.kind == "integer":
            return self._build("IntCast2", value, type_, 0)
        return self._build("BitCast", value, type_)

    def extract(self, aggregate: Value, index: int) -> Value:
        return self._build("ExtractValue", aggregate, index)

    def aggregate(self, type_: Type, members: Sequence[Value]) -> Value:
        whole = Value(capi.pointer("GetPoison", type_))
        for index, member in enumerate(members):
            whole = self._build("InsertValue", whole, member, index)
        return whole

    def copy(self, to: Value, source: Value, size: int, alignment: int) -> Value:
        return Value(capi.pointer("BuildMemCpy", self, to, alignment, source, alignment, _index(to, size)))

    def _build(self, what: str, *arguments: object) -> Value:
        return Value(capi.pointer(f"Build{what}", self, *arguments, ""))

    @staticmethod
    def _aligned(instruction: Value, alignment: int) -> Value:
        instruction.alignment = alignment
        return instruction
