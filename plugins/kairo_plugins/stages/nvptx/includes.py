"""From what clang says that it read, the user's files on which its result depends, present or absent.

Paths are spelled as clang has them. No `..` is folded, as a symbolic link may stand before it.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

DEPFILE = "read.d"
FLAGS = (
    "-MD", "-MF", DEPFILE, "-MT", "read", "-Xclang", "--show-includes", "-fshow-skipped-includes",
)  # fmt: skip
"""Clang then writes a depfile, and prints the tree of inclusions on standard output."""

_SYSTEM_FOLDER = re.compile(
    r"(?:headers/(?:cuda/include|c\+\+(?:/x86_64-[^/]+)?|c)|kairo|/.*/clang/[\d.]+/include(?:/cuda_wrappers)?)/"
)
_INCLUSION = re.compile(r"^Note: including file:( +)(.*)", re.MULTILINE)
_HEADER_NAME = r'"([^"\n]+)"|<([^<>\n]+)>'
_LITERAL_PROBE = re.compile(rf"__has_(?:include(?:_next)?|embed)\s*\(\s*(?:{_HEADER_NAME})")
_COMPUTED_PROBE = re.compile(r'__has_(?:include(?:_next)?|embed)\s*\(\s*[^\s"<]')
_DIRECTIVE = re.compile(r"^\s*#\s*(?:define|if|elif)\b(?:.*\\\r?\n)*.*", re.MULTILINE)
_POSSIBLE_NAME = re.compile(rf"{_HEADER_NAME}|([\w./+-]+\.[A-Za-z]\w*)")


def is_system_header(path: str) -> bool:
    """Whether it comes with the tools, and so needs no record."""
    return bool(_SYSTEM_FOLDER.match(path))


def files_read(depfile: str) -> list[str]:
    words = re.findall(r"(?:\\[ #]|\S)+", depfile.removeprefix("read:").replace("\\\n", " "))
    paths = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words)
    return [path for path in paths if not is_system_header(path)]


def places_passed_over(tree: str, source: str, folders: Sequence[str]) -> Iterator[str]:
    """Where a new file could take the place of one that was included."""
    includers = [source]
    for indent, path in _INCLUSION.findall(tree):
        del includers[len(indent) :]
        searched = list(folders)
        if not is_system_header(includers[-1]):
            searched.insert(0, posixpath.dirname(includers[-1]))
        if system := _SYSTEM_FOLDER.match(path):
            yield from _joined(searched, [path[system.end() :]])
        for position, folder in enumerate(searched):
            if path.startswith(prefix := posixpath.join(folder, "")):
                yield from _joined(searched[:position], [path.removeprefix(prefix)])
        includers.append(path)


def places_probed(texts: Mapping[str, str], folders: Sequence[str]) -> Iterator[str]:
    """Where `__has_include` may have looked in vain, of which clang says nothing. Too many do no harm."""
    for path, text in texts.items():
        yield from _joined([posixpath.dirname(path), *folders], map("".join, _LITERAL_PROBE.findall(text)))
    if any(map(_COMPUTED_PROBE.search, texts.values())):
        directives = "\n".join(line for text in texts.values() for line in _DIRECTIVE.findall(text))
        names = set(map("".join, _POSSIBLE_NAME.findall(directives)))
        yield from _joined({*map(posixpath.dirname, texts), *folders}, names)


def _joined(folders: Iterable[str], names: Iterable[str]) -> Iterator[str]:
    return (posixpath.join(folder, name) for name in names for folder in folders)
