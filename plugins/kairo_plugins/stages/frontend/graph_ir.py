"""Graph IR: a scene as JSON nodes and edges."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kairo_plugins.stages.frontend import located_json
from kairo_plugins.stages.frontend.calls import Calls, Term, located, rate_of, real_constant, variadic_of
from kairo_plugins.stages.frontend.declarations import event
from kairo_plugins.stages.frontend.environment import AlreadyReported
from kairo_plugins.stages.frontend.feedback import tie
from kairo_plugins.stages.frontend.graph_values import check_type, constant, input_node, param_node
from kairo_plugins.stages.frontend.located_json import Object, letters
from kairo_plugins.stages.frontend.outline import MOST_OPS, too_large
from kairo_tool.api import (
    Attribute,
    CompileError,
    Mismatch,
    Op,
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
_DECLARATIONS = {"input": input_node, "param": param_node}


def read_graph(text: str, file: str, calls: Calls) -> list[scenes.Scene]:
    _check_size(text, file)
    document = located_json.parse(text, file)
    if not isinstance(document, Object):
        raise CompileError.at(Span(file), 'a graph is a JSON object with "nodes" and "edges"')
    _check_version(document)
    known = ("version", "metadata", "sample_rate", "nodes", "edges", "outputs", "events")
    document.check_keys(known, calls.report)
    try:
        return [_Graph(document, calls).scene()]
    except AlreadyReported:
        return []


def _check_version(document: Object) -> None:
    version = document.get("version")
    if version is not None and not re.fullmatch(r"v?1(\.\w+)*", str(version).strip(), re.IGNORECASE):
        message = f"the graph's version is {json.dumps(version)}, but Kairo reads only version 1 and 1.x"
        raise CompileError.at(document.spans["version"], message)


def _check_size(text: str, file: str) -> None:
    """With the plain parser, which is many times as quick as the one that remembers places."""
    if text.count('"op"') > MOST_OPS:
        with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):  # reported later
            size = sum(node.get("op") not in _DECLARATIONS for node in json.loads(text)["nodes"])
            if size > MOST_OPS:
                raise too_large(Span(file), "the graph", size)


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
    stated_types: list[tuple[_Port, Object]] = field(default_factory=list)
    """Its output ports whose type an edge or its `outputs` give, each with the object that has the key."""
    lacks_an_edge: bool = False
    """Whether one that ends here was refused."""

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
            stated = constant(document, "sample_rate")
            with located(stated.span):
                calls.rates["audio"] = declared.checked_rate(
                    real_constant(stated, "sample_rate", Unit.HERTZ), "sample_rate"
                )
        for entry in document.objects("nodes"):
            with self._recovering():
                self._add_node(entry)
        for entry in document.objects("edges", []):
            with self._recovering():
                self._add_edge(entry)

        declared_terms = [node.term for node in self.nodes.values() if node.term]
        calls.scene_rate = int(next(filter(None, map(rate_of, declared_terms)), calls.rates["audio"]))
        for group in graph.components(self.nodes.values(), _Node.sources):
            with self._recovering():
                self._evaluate(group)
        for node in self.nodes.values():
            for port, entry in node.stated_types:
                with self._recovering():
                    if entry.get("type") is not None:
                        check_type(entry, self._read(port), f"{node.id}:{port.name or 'out'}", calls)
        self._check_metadata()
        outputs, fences = self._outputs(), self._events()
        if calls.errors:
            raise AlreadyReported
        if not outputs:
            hint = 'name one, as in "outputs": {"y": ["node:out"]}'
            raise CompileError.at(document.span, "the graph has no output", hint)

        values = graph.walk(
            (t.value for t in declared_terms if isinstance(t.value, Value)), lambda v: v.operands
        )
        arguments = [value for value in values if isinstance(value, scenes.Input | scenes.Param)]
        with located(document.span):
            return construct.scene(self._name(), calls.scene_rate, arguments, outputs, fences, document.span)

    def _check_metadata(self) -> None:
        """Its keys are free, but a rate among them is meant to be played at."""
        metadata, rate = self.document.take("metadata", dict, Object()), self.calls.scene_rate
        metadata.check_keys(("scene_name",), self.calls.report, free=True)
        for key in (key for key in metadata if letters(key) == "samplerate"):
            with self._recovering():
                if (stated := real_constant(constant(metadata, key), key, Unit.HERTZ)) != rate:
                    message = f"the metadata gives a rate of {stated:g} Hz, but the graph runs at {rate} Hz"
                    raise CompileError.at(metadata.spans[key], message, 'put "sample_rate" beside "nodes"')

    def _name(self) -> str:
        metadata, span = self.document.take("metadata", dict, Object()), self.document.span
        name: str = metadata.take("scene_name", str, posixpath.basename(span.file).partition(".")[0])
        try:
            construct.check_name(name)
        except Mismatch as error:
            if "scene_name" in metadata:
                raise CompileError.at(metadata.spans["scene_name"], str(error), error.hint) from None
            hint = 'rename the file, or add "metadata": {"scene_name": "Name"}'
            raise CompileError.at(span, f"the file's name, '{name}', cannot name a scene", hint) from None
        return name

    def _add_node(self, entry: Object) -> None:
        entry.check_keys(("id", "op", "params", "rate", "outputs"), self.calls.report)
        name = entry.take("id", str)
        if name in self.nodes:
            raise CompileError.at(entry.spans["id"], f"two nodes have the id '{name}'")
        node = self.nodes[name] = _Node(name, entry)
        op = entry.take("op", str)
        if op in _DECLARATIONS:
            node.term = _DECLARATIONS[op](entry, self.calls)
        outputs = entry.get("outputs")
        for output in outputs if isinstance(outputs, list) else ():
            # An editor may have names of its own for ports, and no edge can use those.
            if isinstance(output, Object) and (port := output.get("name", "out")) in ("out", *_STEREO_PORTS):
                node.stated_types.append((_Port(node, port, output.span), output))

    def _add_edge(self, entry: Object) -> None:
        entry.check_keys(("from", "to", "type"), self.calls.report)
        target = self._port(entry.take("to", str), entry.spans["to"])
        try:
            source = self._port(entry.take("from", str), entry.spans["from"])
        except CompileError:
            target.node.lacks_an_edge = True
            raise
        target.node.edges.append((source, target))
        source.node.stated_types.append((source, entry))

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
            message = f"'{port.node.id}' has no output '{port.name}'"
            error = CompileError.at(port.span, message, suggest(port.name, ports))
            if port.name not in _STEREO_PORTS:
                raise error
            if not self.calls.may_hold_vectors(term, otherwise=error):
                raise error
            return term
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
        members = set(group)
        order = list(graph.walk(group[:1], lambda node: filter(members.__contains__, node.sources())))
        position = {node: k for k, node in enumerate(order)}
        read_early = {
            source
            for node in order
            for source in node.sources()
            if position.get(source, -1) >= position[node]
        }
        fed_back = [node for node in order if node in read_early]
        spans = [node.entry.spans["id"] for node in fed_back]

        def evaluate(terms: Sequence[Term], nodes: Sequence[_Node]) -> list[Term]:
            for node, term in zip(fed_back, terms, strict=True):
                node.term = term
            results = {}
            for node in nodes:
                results[node] = node.term = self._apply(node)
            return [results[node] for node in fed_back if node in results]

        try:
            tied = tie(self.calls, spans, lambda terms: evaluate(terms, order))
        finally:
            for node in group:
                node.term = None
        evaluate(tied, [node for node in order if node not in fed_back])

    def _apply(self, node: _Node) -> Term:
        entry, calls = node.entry, self.calls
        name, params = entry.take("op", str), entry.take("params", dict, Object())
        if name not in self.ops:
            if name in _DECLARATIONS:
                raise CompileError.at(node.edges[0][1].span, f"'{node.id}' takes no edges")
            hint = did_you_mean(name, [*self.ops, "input", "param"])
            raise CompileError.at(entry.spans["op"], f"unknown op '{name}'", hint)
        op, rate = self.ops[name], entry.take("rate", str, "")
        if rate and rate not in calls.rates:
            raise CompileError.at(entry.spans["rate"], f"unknown rate '{rate}'", suggest(rate, calls.rates))

        if node.lacks_an_edge:
            raise AlreadyReported
        texts = {p.name for p in op.signature if isinstance(p, Attribute) and p.type in (str, list)}
        arguments = self._edge_arguments(node, op)
        arguments += [(key, params.spans[key], constant(params, key, key in texts)) for key in params]
        # In a graph, "audio" is the scene's own rate, whatever its input sets that to.
        calls.rates["audio"], project_rate = calls.scene_rate, calls.rates["audio"]
        calls.block_rate = rate or None
        try:
            term = calls.apply(op, arguments, entry.spans["op"])
            if not rate or not rate_of(term) or "to" in params:
                return term
            if rate_of(term) > calls.rates[rate]:
                message = f"'{node.id}' cannot run at the {rate} rate: its input is at {rate_of(term)} Hz"
                raise CompileError.at(
                    entry.spans["rate"], message, 'resample that first, or leave "rate" out'
                )
            return calls.at_rate(term, calls.rates[rate])
        finally:
            calls.rates["audio"], calls.block_rate = project_rate, None

    def _edge_arguments(self, node: _Node, op: Op) -> list[tuple[str | None, Span, Term]]:
        numbered: dict[int, tuple[Span, Term]] = {}
        named: list[tuple[str | None, Span, Term]] = []
        for source, target in node.edges:
            index = _position(target)
            if index is None:
                named.append((target.name, target.span, self._read(source)))
            elif index >= len(op.signature) and not variadic_of(op):
                raise CompileError.at(target.span, f"{op.label} has no input '{target.name}'")
            elif index in numbered:
                message = f"two edges end at input {index + 1} of '{node.id}'"
                raise CompileError.at(target.span, message, "give each its own port: in1, in2, ...")
            else:
                numbered[index] = target.span, self._read(source)
        if variadic_of(op):
            return [(None, *numbered[index]) for index in sorted(numbered)] + named
        return [(op.signature[index].name, *numbered[index]) for index in numbered] + named

    def _outputs(self) -> dict[str, Value]:
        stated = self.document.take("outputs", dict, Object())
        places = stated.spans if stated else {node.id: node.entry.spans["id"] for node in self._unread()}
        outputs = {}
        for name, span in places.items():
            with self._recovering(), located(span):
                term = self._output(stated[name], span) if stated else self.nodes[name].term
                construct.check_name(name)
                if term and isinstance(term.value, Value):
                    outputs[name] = term.value
        return outputs

    def _unread(self) -> list[_Node]:
        read = {source for node in self.nodes.values() for source in node.sources()}
        return [node for node in self.nodes.values() if node not in read and node.entry.get("op") != "param"]

    def _output(self, references: Any, span: Span) -> Term:
        references = references if isinstance(references, list) else [references]
        if not references:
            raise CompileError.at(span, "an output needs at least one port")
        ports = [self._read(self._port(reference, span)) for reference in references]
        return ports[0] if len(ports) == 1 else self.calls.syntax("kairo.vec", "vec", span, *ports)

    def _events(self) -> list[scenes.Fence]:
        fences = []
        for entry in self.document.objects("events", []):
            with self._recovering():
                entry.check_keys(("id", "data"), self.calls.report)
                target = self._read(self._port(entry.take("id", str), entry.spans["id"])).value
                if not isinstance(target, scenes.Param):
                    raise CompileError.at(entry.spans["id"], f"'{entry['id']}' is not a param")
                for change in entry.objects("data"):
                    change.check_keys(("time", "value"), self.calls.report)
                    time, value = constant(change, "time"), constant(change, "value")
                    fences.append(event(time, target, value, self.calls.scene_rate))
        return fences


def _position(port: _Port) -> int | None:
    """Of `in`, `in1`, `in2`, ..., counted from 0; None for an argument's name."""
    numbered = re.fullmatch(r"(?:in([1-9]\d{0,5})?)?", port.name)
    return int(numbered[1] or 1) - 1 if numbered else None
