"""Describes what a source can name, for editors."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise, takewhile

from kairo_plugins.stages.frontend import outline, syntax, tokens
from kairo_plugins.stages.frontend.build_time import BUILT_IN
from kairo_plugins.stages.frontend.calls import Term
from kairo_plugins.stages.frontend.modules import Definition, Module
from kairo_plugins.stages.frontend.parser import lex
from kairo_tool.api import Op, Span, Symbol, stream_of

_MOST_TYPES = 4
"""Of a value in a function, which has one for each call."""


def of_op(op: Op) -> Symbol:
    return _function(op.label, op.parameters, op.summary)


def built_in() -> Iterator[Symbol]:
    for name, function in BUILT_IN.items():
        head, _, summary = (function.__doc__ or "").partition("): ")
        yield _function(name, head.partition("(")[2].split(", "), summary)
    yield _function(
        "record", ["x", "every=1"], "In an outermost flow: `x` at each `every`-th step, on a new first axis."
    )
    yield Symbol("step", "variable", "step: i32", "The steps that the innermost flow has taken.")
    yield from (Symbol(name, "constant", name) for name in ("pi", "inf"))
    yield from (Symbol(word, "keyword") for word in (*tokens.KEYWORDS, "for", "until", "none"))


def _function(name: str, parameters: list[str], documentation: str, place: Span | None = None) -> Symbol:
    return Symbol(
        name, "function", f"{name}({', '.join(parameters)})", documentation, place, tuple(parameters)
    )


def of_definitions(module: Module) -> dict[str, Symbol]:
    """Its functions and constants. The text gives their places, which the library's statements lack."""
    symbols = {}
    for found in outline.outlines(module.text):
        *above, line = module.text[: found.offset].split("\n")
        place = Span(module.file, len(above) + 1, len(line) + 1, len(found.name))
        comments = takewhile(lambda text: text.lstrip().startswith(("#", "//")), reversed(above))
        documentation = "\n".join(reversed([text.strip().lstrip("#/").strip() for text in comments]))
        if found.keyword == "fn":
            parameters = _parameters(module.text[found.offset + len(found.name) :])
            symbols[found.name] = _function(found.name, parameters, documentation, place)
        elif found.keyword == "const" and found.name in module.own:
            label = f"const {found.name}{_of_constant(module.own[found.name])}"
            symbols[found.name] = Symbol(found.name, "constant", label, documentation, place)
    return symbols


def _parameters(text: str) -> list[str]:
    """From the text that follows a function's name."""
    words = lex(head := re.split(r"[{}]|\b(?:fn|scene|const)\b", text, maxsplit=1)[0])
    depths = accumulate(map(tokens.depth_change, words))
    cuts: list[int] = []
    for word, depth in zip(words, depths, strict=True):
        if not cuts or not depth or (word == "," and depth == 1):
            cuts.append(word.start_pos or 0)
        if not depth:
            break
    parts = (" ".join(head[start + 1 : stop].split()) for start, stop in pairwise(cuts))
    return list(filter(None, parts))


def _of_constant(definition: Definition) -> str:
    return f": {described(definition.term)}" if definition.term else ""


def described(term: Term) -> str:
    """Its type and shape, its rate, its unit, and its value if that is one known number."""
    if isinstance(term.value, str):
        return f'"{term.value}"'
    value, stream = term.value, stream_of(term.value.type)
    text = str(value.type)
    if value.constant is not None and not value.constant.ndim:
        text += f" = {value.constant.item():.9g}"
    remarks = [f"at {float(stream.sample_rate):.9g} Hz"] if stream else []
    remarks += [f"in {term.unit}"] if term.unit else []
    return f"{text}  # {', '.join(remarks)}" if remarks else text


def of_value(module: Module, keyword: str, name: syntax.Name) -> Symbol:
    terms = (
        own.term for text, own in module.values if (text, own.span) == (name.text, name.span) and own.term
    )
    types = list(dict.fromkeys(map(described, terms)))[:_MOST_TYPES]
    head = f"{keyword} {name.text}".strip()
    label = "\n".join(f"{head}: {each}" for each in types) or head
    is_input = keyword in ("in", "param")
    return Symbol(
        name.text,
        "input" if is_input else "output" if keyword == "out" else "variable",
        label,
        place=name.span,
    )
