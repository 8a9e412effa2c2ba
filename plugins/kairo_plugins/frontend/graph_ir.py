"""Graph IR: a scene as JSON nodes and edges."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_plugins.frontend import located_json, syntax
from kairo_plugins.frontend.calls import Calls, Term, located, number, rate_of, real_constant
from kairo_plugins.frontend.declarations import declare_input, declare_param, event
from kairo_plugins.frontend.environment import AlreadyReported
from kairo_plugins.frontend.feedback import tie
from kairo_plugins.frontend.located_json import Object
from kairo_plugins.frontend.parser import parse_part
from kairo_tool.api import (
    Attribute,
    CompileError,
    Mismatch,
    Op,
    Operand,
    Span,
    Unit,
    Value,
    construct,
    declared,
    did_you_mean,
    graph,
    scenes,
    suggest,
)

_STEREO_PORTS = ("left", "right")


def read_graph(text: str, file: str, calls: Calls) -> list[scenes.Scene]:
    document = located_json.parse(text, file)
    if not isinstance(document, Object):
        raise CompileError.at(Span(file), 'a graph is a JSON object with "nodes" and "edges"')
    known = ("version", "metadata", "sample_rate", "nodes", "edges", "outputs", "events")
    document.warn_of_others(known, calls.report)
    try:
        return [_Graph(document, calls).scene()]
    except AlreadyReported:
        return []


@dataclass(frozen=True)
class _Port:
    node: "_Node"
    name: str
    span: Span


@dataclass(eq=False)
class _Node:
    id: str
    entry: Object
    edges: list[tuple[_Port, _Port]] = field(default_factory=list)
    """Those that end here: from, to."""
    term: Term | None = None

    def sources(self) -> list["_Node"]:
        return [source.node for source, _ in self.edges]


class _Graph:
    def __init__(self, document: Object, calls: Calls) -> None:
        self.document, self.calls = document, calls
        self.ops = calls.by_name | {alias: op for op in calls.by_name.values() for alias in op.aliases}
        self.nodes: dict[str, _Node] = {}

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except AlreadyReported:
            pass
        except CompileError as error:
            for diagnostic in error.diagnostics:
                self.calls.report(diagnostic)

    def scene(self) -> scenes.Scene:
        document, calls = self.document, self.calls
        if document.get("sample_rate") is not None:
            stated = _term(document, "sample_rate")
            with located(stated.span):
                calls.rates["audio"] = declared.checked_rate(
                    real_constant(stated, "sample_rate", Unit.HERTZ), "sample_rate"
                )
        for entry in document.objects("nodes"):
            with self._recovering():
                self._add_node(entry)
        for entry in document.objects("edges", []):
            with self._recovering():
                entry.warn_of_others(("from", "to", "type"), calls.report)
                source, target = (
                    self._port(entry.take(key, str), entry.spans[key]) for key in ("from", "to")
                )
                target.node.edges.append((source, target))

        declared_terms = [node.term for node in self.nodes.values() if node.term]
        calls.scene_rate = next(filter(None, map(rate_of, declared_terms)), calls.rates["audio"])
        for group in graph.components(self.nodes.values(), _Node.sources):
            with self._recovering():
                self._evaluate(group)
        outputs, fences = self._outputs(), self._events()
        if calls.errors:
            raise AlreadyReported

        file_stem = posixpath.basename(document.span.file).partition(".")[0]
        name = document.take("metadata", dict, Object()).take("scene_name", str, file_stem)
        arguments = [t.value for t in declared_terms if isinstance(t.value, scenes.Input | scenes.Param)]
        with located(document.span):
            return construct.scene(name, calls.scene_rate, arguments, outputs, fences, document.span)

    def _add_node(self, entry: Object) -> None:
        entry.warn_of_others(("id", "op", "params", "rate", "outputs"), self.calls.report)
        name = entry.take("id", str)
        if name in self.nodes:
            raise CompileError.at(entry.spans["id"], f"two nodes have the id '{name}'")
        node = self.nodes[name] = _Node(name, entry)
        op, params, span = entry.take("op", str), entry.take("params", dict, Object()), entry.spans["id"]
        if op not in ("input", "param"):
            return
        type_text = params.take("type", str, "stream<f32>" if op == "input" else "f32")
        type_: syntax.Type = parse_part(type_text, "type", params.spans["type"] if "type" in params else span)
        if op == "param":
            params.warn_of_others(("type", "default"), self.calls.report)
            if "default" not in params:
                raise CompileError.at(
                    span, f"the param '{name}' needs a default", 'add "params": {"default": 1}'
                )
            default = _term(params, "default")
            node.term = Term(declare_param(name, type_, default, span), span, default.unit)
            return
        attributes = {a.name.text if a.name else "": _written(a.value) for a in type_.attributes}
        attributes |= {key: _term(params, key, text=key != "sample_rate") for key in params if key != "type"}
        if entry.get("rate") not in (None, "audio"):
            attributes.setdefault("rate", _term(entry, "rate", text=True))
        node.term = Term(declare_input(name, type_, attributes, _size, self.calls, span), span)

    def _port(self, reference: Any, span: Span) -> _Port:
        if not isinstance(reference, str):
            raise CompileError.at(span, 'a port is a string such as "osc:out"')
        name, colon, port = (part.strip() for part in reference.rpartition(":"))
        name, port = (name, port) if colon else (port, "")
        if name not in self.nodes:
            raise CompileError.at(span, f"there is no node '{name}'", did_you_mean(name, self.nodes))
        return _Port(self.nodes[name], port, span)

    def _read(self, port: _Port) -> Term:
        term = port.node.term
        if term is None:
            raise AlreadyReported
        stereo = isinstance(term.value, Value) and term.value.type.element.components == 2
        ports = ("out", *_STEREO_PORTS) if stereo else ("out",)
        if port.name and port.name not in ports:
            raise CompileError.at(
                port.span, f"'{port.node.id}' has no output '{port.name}'", suggest(port.name, ports)
            )
        if port.name in _STEREO_PORTS:
            side = Term(construct.literal(_STEREO_PORTS.index(port.name)), port.span)
            return self.calls.syntax("kairo.component", port.name, port.span, term, side)
        return replace(term, span=port.span)

    def _evaluate(self, group: list[_Node]) -> None:
        node = group[0]
        if len(group) > 1 or node in node.sources():
            self._tie(group)
        elif node.entry.get("op") not in ("input", "param"):
            node.term = self._apply(node)
        elif node.edges:
            raise CompileError.at(node.edges[0][1].span, f"'{node.id}' takes no edges")

    def _tie(self, group: list[_Node]) -> None:
        """Each edge that leads back to an earlier node of a cycle reads a placeholder."""
        order = list(
            graph.walk(group[:1], lambda node: [source for source in node.sources() if source in group])
        )
        fed_back = [
            node for k, node in enumerate(order) if any(node in other.sources() for other in order[: k + 1])
        ]

        def evaluate(terms: Sequence[Term], nodes: Sequence[_Node]) -> list[Term]:
            for node, term in zip(fed_back, terms, strict=True):
                node.term = term
            results = {}
            for node in nodes:
                results[node] = node.term = self._apply(node)
            return [results[node] for node in fed_back if node in results]

        try:
            tied = tie(
                self.calls,
                [node.entry.spans["id"] for node in fed_back],
                lambda terms: evaluate(terms, order),
            )
        finally:
            for node in group:
                node.term = None
        evaluate(tied, [node for node in order if node not in fed_back])

    def _apply(self, node: _Node) -> Term:
        entry, calls = node.entry, self.calls
        name, params = entry.take("op", str), entry.take("params", dict, Object())
        if name not in self.ops:
            hint = did_you_mean(name, [*self.ops, "input", "param"])
            raise CompileError.at(entry.spans["op"], f"unknown op '{name}'", hint)
        op, rate = self.ops[name], entry.take("rate", str, "")
        if rate and rate not in calls.rates:
            raise CompileError.at(entry.spans["rate"], f"unknown rate '{rate}'", suggest(rate, calls.rates))

        texts = {p.name for p in op.signature if isinstance(p, Attribute) and p.type is str}
        arguments = self._edge_arguments(node, op)
        arguments += [(key, params.spans[key], _term(params, key, key in texts)) for key in params]
        # In a graph, "audio" is the scene's own rate, whatever its input sets that to.
        calls.rates["audio"], project_rate = calls.scene_rate, calls.rates["audio"]
        calls.block_rate = rate or None
        try:
            term = calls.apply(op, arguments, entry.spans["op"])
            slower = rate and 0 < rate_of(term) < calls.rates[rate] and "to" not in params
            return calls.at_rate(term, calls.rates[rate]) if slower else term
        finally:
            calls.rates["audio"], calls.block_rate = project_rate, None

    def _edge_arguments(self, node: _Node, op: Op) -> list[tuple[str | None, Span, Term]]:
        def position(port: _Port) -> int | None:
            numbered = re.fullmatch(r"(?:in([1-9]\d{0,5})?)?", port.name)
            return int(numbered[1] or 1) - 1 if numbered else None

        variadic = any(isinstance(parameter, Operand) and parameter.variadic for parameter in op.signature)
        arguments: list[tuple[str | None, Span, Term]] = []
        for source, target in sorted(
            node.edges, key=lambda edge: (position(edge[1]) is None, position(edge[1]))
        ):
            index = position(target)
            if index is not None and index >= len(op.signature) and not variadic:
                raise CompileError.at(target.span, f"{op.label} has no input '{target.name}'")
            name = target.name if index is None else None if variadic else op.signature[index].name
            arguments.append((name, target.span, self._read(source)))
        return arguments

    def _outputs(self) -> dict[str, Value]:
        stated = self.document.take("outputs", dict, Object())
        read = {source for node in self.nodes.values() for source in node.sources()}
        terms = (
            {}
            if stated
            else {n.id: n.term for n in self.nodes.values() if n not in read and n.entry.get("op") != "param"}
        )
        for name, references in stated.items():
            with self._recovering():
                span = stated.spans[name]
                ports = [
                    self._read(self._port(r, span))
                    for r in (references if isinstance(references, list) else [references])
                ]
                terms[name] = (
                    ports[0] if len(ports) == 1 else self.calls.syntax("kairo.vec", "vec", span, *ports)
                )
        return {name: term.value for name, term in terms.items() if term and isinstance(term.value, Value)}

    def _events(self) -> list[scenes.Fence]:
        fences = []
        for entry in self.document.objects("events", []):
            with self._recovering():
                entry.warn_of_others(("id", "data"), self.calls.report)
                target = self._read(self._port(entry.take("id", str), entry.spans["id"])).value
                if not isinstance(target, scenes.Param):
                    raise CompileError.at(entry.spans["id"], f"'{entry['id']}' is not a param")
                for change in entry.objects("data"):
                    change.warn_of_others(("time", "value"), self.calls.report)
                    fences.append(
                        event(_term(change, "time"), target, _term(change, "value"), self.calls.scene_rate)
                    )
        return fences


def _term(entry: Object, key: str, text: bool = False) -> Term:
    """A string is a number with a unit, unless `text`."""
    value, span = entry.take(key, object), entry.spans[key]
    if isinstance(value, str):
        return Term(value, span) if text else number(value, span)
    try:
        return Term(
            construct.literal(
                np.array(value, float if isinstance(value, int) and abs(value) > 2**62 else None)
            ),
            span,
        )
    except (ValueError, OverflowError, Mismatch):
        raise CompileError.at(
            span, f'"{key}" must be a number, a string or a regular list of numbers'
        ) from None


def _written(expression: syntax.Expression) -> Term:
    """A literal inside a type's string."""
    if isinstance(expression, syntax.String):
        return Term(expression.text, expression.span)
    if isinstance(expression, syntax.Number):
        return number(expression.text, expression.span)
    raise CompileError.at(expression.span, "in a graph, a type holds only plain numbers and strings")


def _size(expression: syntax.Expression) -> int | str:
    if isinstance(expression, syntax.Name):
        return expression.text
    return int(real_constant(_written(expression), "a size"))
