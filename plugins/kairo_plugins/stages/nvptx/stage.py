"""From a scene or a module to its files and its entry in the manifest."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from kairo_plugins.stages.nvptx.backend import Assembled, assembled, machine_for
from kairo_plugins.stages.nvptx.cuda_source import macro_names
from kairo_plugins.stages.nvptx.linking import Linked, Source
from kairo_plugins.stages.nvptx.options import NvptxOptions
from kairo_tool.api import (
    Artifact,
    CompileError,
    Context,
    Diagnostic,
    IrError,
    LlvmTarget,
    Pass,
    Size,
    Span,
    Stage,
    identifier,
    kernel_signatures,
    plan,
    run_on_llvm,
)

_LIBDEVICE = "libdevice.10.bc"
_SEAL = Pass("", "", Path(__file__).with_name("seal.py"))
_OPTIMISE = Pass("", "", "default<O3>")
_LAST = [
    Pass("", "", Path(__file__).parent / script)
    for script in ("repairs/image_handles.py", "checks/resolved.py")
]


class Nvptx(Stage):
    """Compiles scenes, LLVM IR and CUDA C++ to PTX, for one architecture or several."""

    name = "nvptx"
    links = (".cu", ".ll", ".bc")
    routes = dict.fromkeys(("gpu-llvm", *links), ("ptx",))
    target = "ptx"
    suffixes = {"ptx": ".ptx"}  # noqa: RUF012
    order = 50
    options = NvptxOptions
    uses_tools = True
    needs = {".cu": ("clang",)}  # noqa: RUF012

    def run(self, context: Context, artifact: Artifact, options: NvptxOptions) -> Iterable[Artifact]:
        return [(_scene if artifact.kind == "gpu-llvm" else _module)(context, artifact, options)]


def _scene(context: Context, artifact: Artifact, options: NvptxOptions) -> Artifact:
    name, options = artifact.unit, options.model_copy(update={"fast_math": False})
    names = _parameter_names(plan.Plan.from_json(artifact.info["plan"]).launches)
    try:
        built = {
            arch: _compiled(context, artifact.text, options, machine_for(arch), parameters=names)
            for arch in options.architectures
        }
    except IrError as error:
        raise CompileError.at(0, str(error)) from None
    text, files, modules = _packed(name, built, options)
    tables = {f"${table}": f"ptx/data/{name}/{table}.bin" for table in artifact.files}
    files |= dict(zip(tables.values(), artifact.files.values(), strict=True))
    target = {"modules": modules, "tables": tables, "plan": artifact.info["plan"]}
    return Artifact("ptx", name, text, files, {"signature": artifact.info["signature"], "target": target})


def _parameter_names(launches: Sequence[plan.Launch]) -> dict[str, str]:
    """Each is named after the plan's variable that it always gets, if there is one."""
    given: defaultdict[tuple[str, int], set[Size]] = defaultdict(set)
    for launch in launches:
        for number, argument in enumerate(launch.arguments):
            given[launch.kernel, number].add(argument)
    names = {}
    for (kernel, number), (first, *others) in given.items():
        name = identifier(first) if isinstance(first, str) and not others else "computed"
        names[f"{kernel}_param_{number}"] = f"{name}${number}"
    return names


def _module(context: Context, artifact: Artifact, options: NvptxOptions) -> Artifact:
    name = artifact.info.get("module") or PurePath(artifact.unit).stem
    place = artifact.spans[0] if artifact.spans else Span(artifact.unit)
    built, macros = {}, set()
    for arch in options.architectures:
        linked = Linked(context, Source.all_of(artifact), options, arch)
        context.keep_ir(f"{arch}.source.ll", linked.text)
        macros |= macro_names(context, linked.cuda_texts, options)
        with linked.placing_faults(place):
            built[arch] = _compiled(
                context, linked.text, options, linked.machine, linked.is_whole, linked.late_repairs
            )
    text, files, modules = _packed(name, built, options)
    if not any(each.kernels for each in built.values()):
        hint = 'mark it __global__, or in LLVM IR ptx_kernel or "kernel"; a template needs an instance'
        context.report(Diagnostic(f"the module '{name}' has no kernel", place, hint, "warning"))
    target = {"modules": modules, "kernels": _parameters(built[options.architectures[0]].ptx, name)}
    return Artifact("ptx", name, text, files, {"target": target, "defines": sorted(macros)}, (place,))


def _compiled(
    context: Context,
    text: str,
    options: NvptxOptions,
    machine: LlvmTarget,
    is_whole: bool = False,
    late_repairs: Sequence[Pass] = (),
    parameters: Mapping[str, str] | None = None,
) -> Assembled:
    if "@__nv_" in text:
        inputs: dict[str, str | bytes] = {"scene.ll": text, _LIBDEVICE: context.tool_file(_LIBDEVICE)}
        text = context.tool(
            "llvm-link", "-S", "--only-needed", "--internalize", *inputs, inputs=inputs
        ).stdout
    early, late = (options.chosen(context.passes, phase) for phase in ("nvptx-early", "nvptx-late"))
    steps = [_SEAL, *early, _OPTIMISE, *late, *late_repairs, *_LAST]
    text = run_on_llvm(context, text, steps, machine, options.model_dump() | {"is_whole": is_whole})
    context.keep_ir(f"{machine.cpu}.optimised.ll", text)
    if "@llvm.global_ctors =" in text or "@llvm.global_dtors =" in text:
        message = "its constructors and destructors will not run, as the pass 'ctor-dtor' is off"
        context.report(Diagnostic(message, 0, severity="warning"))
    return assembled(context, text, machine, parameters)


def _packed(
    name: str, built: Mapping[str, Assembled], options: NvptxOptions
) -> tuple[str, dict[str, bytes], dict[str, Any]]:
    """The text, the bundle's files, and the manifest's entry for each architecture."""
    files, modules = {}, {}
    for arch, each in built.items():
        files[path := f"ptx/{arch}/{name}.ptx"] = each.ptx.encode()
        modules[arch] = {"path": path, "kernels": each.kernels}
        if options.cubin:
            files[f"cubin/{arch}/{name}.cubin"] = each.cubin
    return "\n".join(each.ptx for each in built.values()), files, modules


def _parameters(ptx: str, name: str) -> dict[str, list[dict[str, Any]]]:
    return {
        kernel: [
            {
                "type": p.storage.type,
                "size": p.size,
                "alignment": p.storage.alignment,
                "pointer": p.storage.is_pointer,
            }
            for p in parameters
        ]
        for kernel, parameters in kernel_signatures(ptx, name).items()
    }
