"""Rewrites what nvcc takes and clang refuses, in a copy of the source. Every line stays where it was."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

Place = tuple[int, int]
Rewrite = Callable[[bytes, Iterable[Place]], bytes]

_ERROR = re.compile(r"^(.+?):(\d+):(\d+): error: (.*)((?:\n.+: note: expanded from .*)*)", re.MULTILINE)
_MACRO_FILE = re.compile(r"\n(.+?):\d+:\d+: note")
_DECLARATION = re.compile(rb"[^;{}\n]*\b__shared__\b[^;{}]*;")
_ASSEMBLY = re.compile(rb'\b(?:__)?asm(?:__)?\b[\w\s\\]*\((?:[\s\\]*(?:"(?:[^"\\]|\\.)*"|//.*))+(?=[\s\\]*:)')


def rewrites(log: str) -> Iterator[tuple[str, Rewrite, list[Place]]]:
    """For the errors in clang's log: each file, a rewrite that may mend it, and where the errors are."""
    found: defaultdict[tuple[str, Rewrite], list[Place]] = defaultdict(list)
    for file, line, column, message, notes in _ERROR.findall(log):
        if message.startswith("initialization is not supported for __shared__"):
            found[file, _without_constructors].append((int(line), int(column)))
        elif message.startswith(("invalid % escape", "invalid operand number in inline asm")):
            found.update(
                {(each, _with_escaped_registers): [] for each in (file, *_MACRO_FILE.findall(notes))}
            )
    # The first kind goes by columns, which the second may shift.
    return ((*key, places) for key, places in sorted(found.items(), key=lambda item: not item[1]))


def _with_escaped_registers(source: bytes, _: Iterable[Place]) -> bytes:
    """In assembly with operands, nvcc takes `%laneid` for `%%laneid`."""
    return _ASSEMBLY.sub(lambda text: re.sub(rb"%%|%(?=[A-Za-z_])", b"%%", text[0]), source)


def _without_constructors(source: bytes, places: Iterable[Place]) -> bytes:
    """nvcc runs no constructor or destructor of a `__shared__` variable. So each declaration with a name at
    one of the places becomes bare bytes and a reference to them."""
    line_starts = [0, *(end.end() for end in re.finditer(rb"\n", source))]
    names: defaultdict[tuple[int, int], list[bytes]] = defaultdict(list)
    for offset in sorted({line_starts[line - 1] + column - 1 for line, column in places}):
        around = (found for found in _DECLARATION.finditer(source) if found.start() <= offset < found.end())
        for found in around:
            names[found.span()] += re.findall(rb"\A\w+", source[offset : found.end()])
    for (start, end), declared in reversed(names.items()):
        members, own = re.sub(rb"\b(__shared__|static)\b", b"", source[start:end]), b"__shared%d" % start
        parts = [b"struct %b_t { %b };" % (own, members)]
        parts.append(b"alignas(%b_t) __shared__ char %b[sizeof(%b_t)];" % (own, own, own))
        parts += (b"auto& %b = reinterpret_cast<%b_t&>(%b).%b;" % (name, own, own, name) for name in declared)
        source = source[:start] + b" ".join(parts) + source[end:]
    return source
