"""Writes Python's data as constants of LLVM IR, laid out as C structs of 64-bit fields."""

import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class Address:
    """Of a function or a global. With no name it is NULL."""

    name: str | None


class Constants:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._addresses: dict[str, str] = {}

    def define(self, name: str, value: object) -> None:
        self.lines.append(f"@{name} = private constant {' '.join(self._typed(value))}")

    def string(self, text: str) -> str:
        """The address of a C string."""
        data = text.encode() + b"\0"
        escaped = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in data
        )
        return self._address(f'[{len(data)} x i8] c"{escaped}"')

    def _address(self, constant: str) -> str:
        if constant not in self._addresses:
            name = self._addresses[constant] = f"@constant{len(self._addresses)}"
            self.lines.append(f"{name} = private constant {constant}")
        return self._addresses[constant]

    def _typed(self, value: object) -> tuple[str, str]:
        """A tuple is a struct, and a list is a count and a pointer."""
        match value:
            case int():
                return "i64", str(int(value))
            case float():
                return "double", "0x" + struct.pack(">d", value).hex().upper()
            case str():
                return "ptr", self.string(value)
            case Address(name):
                return "ptr", f"@{name}" if name else "null"
            case list():
                return (
                    "{i64, ptr}",
                    f"{{i64 {len(value)}, ptr {self._address(' '.join(self._typed(tuple(value))))}}}",
                )
            case tuple():
                members = list(map(self._typed, value))
                return (
                    f"{{{', '.join(type_ for type_, _ in members)}}}",
                    f"{{{', '.join(map(' '.join, members))}}}",
                )
        raise TypeError(value)
