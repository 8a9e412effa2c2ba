"""LLVM's types and values, as far as passes need them."""

import ctypes
from collections.abc import Iterator
from functools import cached_property

from kairo_tool.tools.editor import capi
from kairo_tool.tools.editor.capi import Reference

_OPCODES = {
    8: "add", 12: "mul", 20: "shl", 21: "lshr", 23: "and", 24: "or", 26: "alloca", 27: "load", 28: "store",
    29: "getelementptr", 30: "trunc", 31: "zext", 32: "sext", 41: "bitcast", 42: "icmp", 44: "phi",
    45: "call", 46: "select", 55: "fence", 56: "cmpxchg", 57: "atomicrmw", 60: "addrspacecast",
}  # fmt: skip
_TYPE_KINDS = {0: "void", 8: "integer", 10: "struct", 11: "array", 12: "pointer", 13: "vector"}
_LINKAGES = {0: "external", 8: "internal", 9: "private"}
KERNEL_CONVENTION, _MUST_TAIL = 71, 2
PREDICATES, FIRST_PREDICATE = ("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32
SAME_OBJECT = ("getelementptr", "bitcast", "addrspacecast")
"""Their result points into what their first operand does."""
FUNCTION, RESULT = -1, 0
"""Where an attribute stands. Parameters count from 1."""


class Type(Reference):
    """A type of LLVM IR."""

    def __str__(self) -> str:
        return capi.text("PrintTypeToString", self)

    @property
    def kind(self) -> str:
        return _TYPE_KINDS.get(capi.number("GetTypeKind", self), "other")

    @property
    def members(self) -> list["Type"]:
        """Of a struct or an array."""
        if self.kind == "array":
            return [Type(capi.pointer("GetElementType", self))] * capi.wide("GetArrayLength2", self)
        count = capi.number("CountStructElementTypes", self)
        return list(map(Type, capi.filled(count, "GetStructElementTypes", self)))

    @property
    def holds_array(self) -> bool:
        return self.kind == "array" or (self.kind == "struct" and any(m.holds_array for m in self.members))

    def vector(self, lanes: int) -> "Type":
        return Type(capi.pointer("VectorType", self, lanes))

    @property
    def result(self) -> "Type":
        """Of a function's type."""
        return Type(capi.pointer("GetReturnType", self))

    def returning(self, result: "Type") -> "Type":
        """A function's type, with another result."""
        parameters = list(map(Type, capi.filled(capi.number("CountParamTypes", self), "GetParamTypes", self)))
        is_variadic = capi.number("IsFunctionVarArg", self)
        return Type(
            capi.pointer("FunctionType", result, capi.array(parameters), len(parameters), is_variadic)
        )

    @property
    def address_space(self) -> int:
        return capi.number("GetPointerAddressSpace", self)


class Value(Reference):
    """An instruction, a constant, an argument, a variable or a function."""

    def __str__(self) -> str:
        return capi.text("PrintValueToString", self).strip()

    def is_a(self, kind: str) -> bool:
        """By LLVM's name of the class, such as "Argument" or "MemIntrinsic"."""
        return bool(capi.pointer(f"IsA{kind}", self))

    @property
    def name(self) -> str:
        return capi.counted_text("GetValueName2", self)

    @property
    def type(self) -> Type:
        return Type(capi.pointer("TypeOf", self))

    @property
    def stored_type(self) -> Type:
        """Of a variable, an `alloca` or a function."""
        return Type(
            capi.pointer("GetAllocatedType" if self.opcode == "alloca" else "GlobalGetValueType", self)
        )

    @cached_property
    def opcode(self) -> str:
        """That of an instruction or a constant expression, if passes have a use for it; else ""."""
        if self.is_a("Instruction"):
            return _OPCODES.get(capi.number("GetInstructionOpcode", self), "")
        return _OPCODES.get(capi.number("GetConstOpcode", self), "") if self.is_a("ConstantExpr") else ""

    @property
    def operands(self) -> list["Value"]:
        """A call's last is what it calls."""
        return [
            Value(capi.pointer("GetOperand", self, k)) for k in range(capi.number("GetNumOperands", self))
        ]

    @property
    def users(self) -> list["Value"]:
        uses = capi.chain("GetFirstUse", "GetNextUse", self)
        return list(dict.fromkeys(Value(capi.pointer("GetUser", Reference(use))) for use in uses))

    @property
    def integer(self) -> int | None:
        return capi.wide("ConstIntGetSExtValue", self) if self.is_a("ConstantInt") else None

    @property
    def string(self) -> str:
        """Of a constant array of characters, without its final zero."""
        return capi.counted_text("GetAsString", self).removesuffix("\0")

    @property
    def alignment(self) -> int:
        return capi.number("GetAlignment", self)

    @alignment.setter
    def alignment(self, value: int) -> None:
        capi.do("SetAlignment", self, value)

    def replace_with(self, other: "Value") -> None:
        capi.do("ReplaceAllUsesWith", self, other)

    def objects(self) -> set["Value"]:
        """What a pointer may point into."""
        found, seen, pending = set(), set(), [self]
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                if value.opcode in SAME_OBJECT:
                    pending.append(value.operands[0])
                elif value.opcode in ("phi", "select"):
                    pending += value.operands[value.opcode == "select" :]
                else:
                    found.add(value)
        return found

    # Instructions

    @property
    def callee(self) -> str:
        """The name of the function that it calls directly, else ""."""
        if self.opcode != "call":
            return ""
        called = Value(capi.pointer("GetCalledValue", self))
        return called.name if called.is_a("Function") else ""

    @property
    def called_definition(self) -> "Function | None":
        """The function that it calls directly, if the module has its body."""
        called = Function(capi.pointer("GetCalledValue", self)) if self.callee else None
        return called if called and not called.is_declaration else None

    @property
    def assembly(self) -> str:
        """The text of the inline assembly that it calls, else ""."""
        called = Value(capi.pointer("GetCalledValue", self)) if self.opcode == "call" else self
        return capi.counted_text("GetInlineAsmAsmString", called) if called.is_a("InlineAsm") else ""

    @property
    def is_plain_access(self) -> bool:
        """Whether a load or store is neither volatile nor atomic."""
        return not capi.number("GetVolatile", self) and not capi.number("GetOrdering", self)

    @property
    def is_sum(self) -> bool:
        return self.opcode == "add" or (self.opcode == "or" and bool(capi.number("GetIsDisjoint", self)))

    @property
    def predicate(self) -> str:
        """Of an `icmp`, such as "ult"."""
        return PREDICATES[capi.number("GetICmpPredicate", self) - FIRST_PREDICATE]

    @property
    def block(self) -> Reference:
        return capi.reference("GetInstructionParent", self)

    @property
    def function(self) -> "Function":
        return Function(capi.pointer("GetBasicBlockParent", self.block))

    @property
    def incoming(self) -> list[tuple["Value", Reference]]:
        """Of a `phi`: each value, with the block from which it comes."""
        return [(value, capi.reference("GetIncomingBlock", self, k)) for k, value in enumerate(self.operands)]

    @property
    def loop_hints(self) -> list[str]:
        """Of the branch that closes a loop, as LLVM prints them."""
        kind = metadata_kind(capi.reference("GetTypeContext", self.type), "llvm.loop")
        loop = capi.pointer("GetMetadata", self, kind)
        return list(map(str, Value(loop).operands[1:])) if loop else []

    @property
    def called_type(self) -> Type:
        return Type(capi.pointer("GetCalledFunctionType", self))

    @property
    def is_bound_to_signature(self) -> bool:
        """Whether it is a `musttail` call."""
        return self.opcode == "call" and capi.number("GetTailCallKind", self) == _MUST_TAIL

    def erase(self) -> None:
        capi.do("InstructionEraseFromParent", self)

    # Variables and functions

    @property
    def is_declaration(self) -> bool:
        return bool(capi.number("IsDeclaration", self))

    @property
    def linkage(self) -> str:
        """ "external", "internal", "private", or "replaceable" for all that the linker may choose among."""
        return _LINKAGES.get(capi.number("GetLinkage", self), "replaceable")

    @property
    def section(self) -> str:
        return capi.text("GetSection", self)

    @property
    def initializer(self) -> "Value":
        return Value(capi.pointer("GetInitializer", self))

    # Functions and calls

    def attributes(self, place: int) -> list[Reference]:
        count, fill = (
            ("GetAttributeCountAtIndex", "GetAttributesAtIndex")
            if self.is_a("Function")
            else ("GetCallSiteAttributeCount", "GetCallSiteAttributes")
        )
        return list(map(Reference, capi.filled(capi.number(count, self, place), fill, self, place)))

    def add_attribute(self, place: int, attribute: Reference) -> None:
        capi.do(
            "AddAttributeAtIndex" if self.is_a("Function") else "AddCallSiteAttribute", self, place, attribute
        )

    def remove_attribute(self, place: int, name: str) -> None:
        remove = "RemoveEnumAttributeAtIndex" if self.is_a("Function") else "RemoveCallSiteEnumAttribute"
        capi.do(remove, self, place, attribute_kind(name))

    def attribute(self, place: int, name: str) -> Reference | None:
        """One of LLVM's own, such as "noalias"."""
        getter = "GetEnumAttributeAtIndex" if self.is_a("Function") else "GetCallSiteEnumAttribute"
        found = capi.pointer(getter, self, place, attribute_kind(name))
        return Reference(found) if found else None

    def by_value_type(self, place: int) -> Type | None:
        """What a `byval` parameter points to."""
        found = self.attribute(place, "byval")
        return Type(capi.pointer("GetTypeAttributeValue", found)) if found else None

    def attribute_number(self, place: int, name: str) -> int | None:
        found = self.attribute(place, name)
        return capi.wide("GetEnumAttributeValue", found) if found else None


class Function(Value):
    """A function of an LLVM module, defined or only declared."""

    @property
    def is_kernel(self) -> bool:
        return capi.number("GetFunctionCallConv", self) == KERNEL_CONVENTION

    def make_kernel(self) -> None:
        capi.do("SetFunctionCallConv", self, KERNEL_CONVENTION)

    @property
    def is_intrinsic(self) -> bool:
        return bool(capi.number("GetIntrinsicID", self))

    @property
    def is_variadic(self) -> bool:
        return bool(capi.number("IsFunctionVarArg", self.stored_type))

    @property
    def parameters(self) -> list[Value]:
        return list(map(Value, capi.filled(capi.number("CountParams", self), "GetParams", self)))

    @property
    def blocks(self) -> list[list[Value]]:
        blocks = map(Reference, capi.chain("GetFirstBasicBlock", "GetNextBasicBlock", self))
        return [list(map(Value, capi.chain("GetFirstInstruction", "GetNextInstruction", b))) for b in blocks]

    def instructions(self, *opcodes: str) -> Iterator[Value]:
        """All of them, or only those with these opcodes, which is several times as fast as a test of each."""
        blocks = map(Reference, capi.chain("GetFirstBasicBlock", "GetNextBasicBlock", self))
        found = [
            at for block in blocks for at in capi.chain("GetFirstInstruction", "GetNextInstruction", block)
        ]
        opcode_of = capi.of_address(ctypes.c_int, "GetInstructionOpcode")
        return iter([Value(at) for at in found if not opcodes or _OPCODES.get(opcode_of(at)) in opcodes])

    def setting(self, key: str, place: int = FUNCTION) -> str | None:
        """An attribute such as "nvvm.maxntid"."""
        found = capi.pointer("GetStringAttributeAtIndex", self, place, key, len(key))
        return capi.counted_text("GetStringAttributeValue", Reference(found)) if found else None


def attribute_kind(name: str) -> int:
    return capi.number("GetEnumAttributeKindForName", name, ctypes.c_size_t(len(name)))


def metadata_kind(context: Reference, name: str) -> int:
    return capi.number("GetMDKindIDInContext", context, name, len(name))
