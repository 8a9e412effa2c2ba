"""The child process. It reads `job.json` and `in.ll`, and writes `out.ll` and `report.json`."""

import ctypes
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from kairo_tool.tools.editor import capi
from kairo_tool.tools.editor.module import Module, Refusal

STEP_MARK = "kairo is running the step "
"""On standard error, before all that the step prints. If LLVM ends the process, it says during what."""
_BACKENDS = {"nvptx64": "NVPTX", "x86_64": "X86", "aarch64": "AArch64", "amdgcn": "AMDGPU"}


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    capi.load(sys.argv[1])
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
        report |= {"error": f"it failed: {traceback.format_exc(-1).strip()}", "symbol": ""}
    Path("out.ll").touch()
    Path("report.json").write_text(json.dumps(report))


def _edited(job: dict[str, Any], report: dict[str, Any]) -> str:
    module = Module("in.ll", job["triple"], job["cpu"], job["features"])
    module.options = job["options"]
    if fault := module.fault():
        module.refuse(f"the IR is not valid: {fault}")
    for step in job["steps"]:
        report["step"] = step["name"]
        print(STEP_MARK + step["name"], flush=True)
        if "script" in step:
            runpy.run_path(step["script"])["run"](module)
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
