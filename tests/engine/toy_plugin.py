"""A tiny compiler for the engine's tests. Each line of a `.toy` source is a scene: `Name = words`.

`parse` expands `@file` and `$NAME`; `vet` objects to certain words; `fork` makes two targets' input.
"""

from dataclasses import replace

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.hooks import hookimpl
from kairo_tool.engine.stage import Options, Stage


class Parse(Stage):
    name = "parse"
    routes = {".toy": ("words",)}  # noqa: RUF012
    order = 1

    def run(self, context, artifact, options):
        for number, line in enumerate(artifact.text.split("\n"), 1):
            if not line or line.startswith("#"):
                continue
            name, equals, body = line.partition(" = ")
            spans = [Span(artifact.unit, number, 1, len(name))]
            if not equals:
                context.report(Diagnostic("expected ' = '", spans[0], "write Name = words"))
            words = body.split()
            spans += [Span(artifact.unit, number, line.rindex(word) + 1, len(word)) for word in words]
            text = " ".join(expand(context, word) for word in words)
            defines = [word[1:] for word in words if word.startswith("$")]
            yield Artifact("words", name, text, info={"defines": defines}, spans=tuple(spans))


def expand(context, word):
    if word.startswith("@"):
        return context.read_text(word[1:]).strip()
    if word.startswith("$"):
        return context.settings.defines.get(word[1:], "unset")
    return word


class VetOptions(Options):
    suffix: str = ""
    banned: tuple[str, ...] = ("bad",)


class Vet(Stage):
    name = "vet"
    routes = {"words": ("words",)}  # noqa: RUF012
    order = 2
    options = VetOptions

    def run(self, context, artifact, options):
        for op, word in enumerate(artifact.text.split(), 1):
            if word in options.banned:
                raise CompileError.at(op, f"'{word}' is banned")
            if word == "odd":
                context.report(Diagnostic("that is odd", op, severity="warning"))
            if word == "quaint":
                context.report(Diagnostic("that is quaint", artifact.spans[op], severity="warning"))
            if word == "crash":
                raise ZeroDivisionError("the toy broke")
        yield replace(artifact, text=artifact.text + options.suffix)


class Fork(Stage):
    name = "fork"
    routes = {"words": ("loud-words", "soft-words")}  # noqa: RUF012
    order = 3

    def run(self, context, artifact, options):
        yield Artifact(context.goal, artifact.unit, f"{context.goal[:4]}: {artifact.text}")


class Loud(Stage):
    name = target = "loud"
    routes = {"loud-words": ("loud",)}  # noqa: RUF012
    order = 4

    def run(self, context, artifact, options):
        yield packed(self.target, artifact, artifact.text.upper())


class Soft(Stage):
    name = target = "soft"
    routes = {"soft-words": ("soft",)}  # noqa: RUF012
    order = 5
    uses_tools = True

    def run(self, context, artifact, options):
        done = context.tool("opt", "in.txt", "out.txt", inputs={"in.txt": artifact.text}, outputs=["out.txt"])
        yield packed(self.target, artifact, done.outputs["out.txt"].decode())


def packed(target, artifact, text):
    files = {f"{target}/{artifact.unit}.txt": text.encode()}
    return Artifact(target, artifact.unit, text, files, {"signature": {}, "target": {"length": len(text)}})


@hookimpl
def kairo_stages():
    return [Parse(), Vet(), Fork(), Loud(), Soft()]
