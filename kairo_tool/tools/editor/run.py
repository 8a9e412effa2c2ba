"""The child process. It reads `job.json` and `in.ll`, and writes `out.ll` and `report.json`."""

import ctypes
import json
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from kairo_tool.tools.editor import capi
from kairo_tool.tools.editor.module import Module, Refusal

STEP_MARK = "kairo is running the step "
"""On standard error, before all that the step prints. If LLVM ends the process, it says during what."""
_LONGEST_REQUEST = 1 << 16
_BACKENDS = {"nvptx64": "NVPTX", "x86_64": "X86", "aarch64": "AArch64", "amdgcn": "AMDGPU"}


def main() -> None:
    capi.load(sys.argv[1])
    if sys.argv[2:]:
        _serve()
    job = json.loads(Path("job.json").read_text())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    for part in ("TargetInfo", "Target", "TargetMC"):
        capi.do(f"Initialize{_BACKENDS[job['triple'].partition('-')[0]]}{part}")
    words = [word.encode() for word in ("kairo", *job["flags"])]
    capi.do("ParseCommandLineOptions", len(words), (ctypes.c_char_p * len(words))(*words), "")
    report: dict[str, Any] = {"remarks": [], "step": None}
    try:
        Path("out.ll").write_text(_edited(job, report), "utf-8")
    except Refusal as refusal:
        report |= {"error": str(refusal), "symbol": refusal.symbol}
    except Exception:
        import traceback  # slow to import

        report |= {"error": f"it failed: {traceback.format_exc(-1).strip()}", "symbol": ""}
    Path("out.ll").touch()
    Path("report.json").write_text(json.dumps(report))
    sys.stderr.flush()
    os._exit(0)  # taking Python and LLVM down in order is slow


def _serve() -> None:
    """As `tools.servers` describes. It returns in each fork."""
    while request := os.read(0, _LONGEST_REQUEST):
        group, folder, *_ = request.split(b"\0")
        if not (child := os.fork()):
            os.setpgid(0, int(group))
            os.chdir(folder)
            for number, name in enumerate((os.devnull, ".stdout", ".stderr")):
                os.dup2(os.open(name, os.O_RDWR | os.O_CREAT), number)
            return
        os.write(0, os.waitpid(child, 0)[1].to_bytes(4, sys.byteorder))
    os._exit(0)


def _edited(job: dict[str, Any], report: dict[str, Any]) -> str:
    module = Module("in.ll", job["triple"], job["cpu"], job["features"])
    module.options = job["options"]
    if fault := module.fault():
        module.refuse(f"the IR is not valid: {fault}")
    for step in job["steps"]:
        report["step"] = step["name"]
        print(STEP_MARK + step["name"], flush=True)
        if "script" in step:
            _loaded(step["script"], step["is_own"]).run(module)
        elif step["name"]:
            before = str(module)
            module.optimise(step["pipeline"])
            module.remark("changed nothing" if str(module) == before else "changed the IR")
        else:
            module.optimise(step["pipeline"])
        if fault := module.fault():
            Path("out.ll").write_text(str(module), "utf-8")
            module.refuse(fault)
        report["remarks"] += [(step["name"], text) for text in module.remarks]
        module.remarks.clear()
    return str(module)


def _loaded(path: str, is_own: bool) -> ModuleType:
    """Bytecode goes by a file's time, so only Kairo's own scripts use it."""
    script = sys.modules["script"] = ModuleType("script")
    script.__file__, loader = path, SourceFileLoader("script", path)
    code = loader.get_code("script") if is_own else loader.source_to_code(loader.get_data(path), path)
    exec(code or "", vars(script))
    return script
