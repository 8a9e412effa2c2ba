"""Decides which LLVM a build uses."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kairo_tool.errors import KairoError
from kairo_tool.tools import identity, pins
from kairo_tool.tools.storage import tools_folder, write_whole

PROGRAMS = ("mlir-opt", "mlir-translate", "opt", "llc", "llvm-link", "ld.lld")
ARCHIVERS = ("llvm-ar", "llvm-objcopy")
"""Only static libraries need these, so an LLVM may lack them."""
SYSTEM_FOLDERS = tuple(Path(f"/usr/lib/llvm-{major}/bin") for major in (22, 21))
SYSTEM_REMEDY = "on Debian or Ubuntu: sudo apt install mlir-22-tools llvm-22 lld-22"
_OLDEST_MAJOR = 21
_RETRY_SECONDS = 3600


def effective_choice(configured: str, root: Path) -> str:
    """One of "pinned", "system" and an absolute path. The environment overrides the project."""
    override = os.environ.get("KAIRO_LLVM")
    choice, base = (override, Path.cwd()) if override else (configured, root)
    return choice if choice in ("pinned", "system") else str(base / os.path.expanduser(choice))  # noqa: PTH111


def find(choice: str) -> Path:
    """The bin folder for a choice, out of what is installed now."""
    if choice == "pinned":
        return pinned_folder() if pinned_is_installed() else find("system")
    if choice == "system":
        return _find_system()
    if problem := _problem_with(Path(choice)):
        raise KairoError(
            f'{problem}; set [tools] llvm or KAIRO_LLVM to "pinned", "system" or the bin folder of an LLVM'
        )
    return Path(choice)


def provide(choice: str, notify: Callable[[str], None], may_download: bool = True) -> Path:
    """Like `find`, but the pinned LLVM is downloaded if it is missing."""
    if choice != "pinned" or pinned_is_installed():
        return find(choice)
    try:
        fallback, no_fallback = _find_system(), ""
    except KairoError as error:
        fallback, no_fallback = None, str(error)
    # With a fallback at hand, a machine that is offline need not wait for the network in every build.
    problem = recent_failure() if fallback else ""
    problem = problem if may_download else "it is not downloaded yet, and the build is --offline"
    if not problem:
        try:
            return install_pinned()
        except KairoError as error:
            problem = str(error)
            with suppress(OSError):
                write_whole(_failure_note(), problem.encode())
    if fallback is None:
        raise KairoError(f"the pinned LLVM cannot be had: {problem}\nand {no_fallback}")
    notify(
        f"using the LLVM in {fallback}, as the pinned one cannot be had: {problem}\n"
        "`kairo doctor --install` tries again, and KAIRO_LLVM=system stops the attempts"
    )
    return fallback


def pinned_folder() -> Path:
    return pins.prefix() / "bin"


def pinned_is_installed() -> bool:
    return not _missing_programs(pinned_folder())


def pinned_works() -> bool:
    try:
        return pinned_is_installed() and all(
            identity.ask_version(pinned_folder() / name) for name in PROGRAMS
        )
    except KairoError:
        return False


def install_pinned() -> Path:
    if not pins.fits_this_machine():
        raise KairoError("the pinned LLVM is built only for x86-64 Linux")
    from kairo_tool.tools.install import install  # slow to import, and needed once

    install(pinned_works)
    return pinned_folder()


def include_folders(folder: Path) -> list[Path]:
    """Where the headers of the LLVM with this bin folder are. The pinned one's are fetched at first use."""
    own, pinned = folder.parent / "include", pins.prefix("include")
    if folder != pinned_folder():
        if not (own / "llvm").is_dir():
            raise KairoError(f"{own} lacks LLVM's headers; on Debian or Ubuntu: sudo apt install llvm-22-dev")
        return [own]
    if not pinned.is_dir():
        from kairo_tool.tools.install import install_packages  # slow to import, and needed once

        title = f"the headers of LLVM {pins.LLVM_VERSION}"
        install_packages(
            pins.packages("include"), pinned, title, pinned.is_dir, lambda whole: whole / "include"
        )
    return [pinned, own]


def _find_system() -> Path:
    on_path = [Path(found).resolve().parent for name in ("mlir-opt", "llc") if (found := shutil.which(name))]
    problems = []
    for folder in dict.fromkeys([*filter(Path.is_dir, SYSTEM_FOLDERS), *on_path]):
        problems.append(_problem_with(folder))
        if not problems[-1]:
            return folder
    seen = f" ({'; '.join(problems)})" if problems else ""
    raise KairoError(f"no system LLVM {_OLDEST_MAJOR} or newer was found{seen}; {SYSTEM_REMEDY}")


def _problem_with(folder: Path) -> str:
    if not folder.is_dir():
        return f"there is no folder {folder}"
    if missing := _missing_programs(folder):
        return f"{folder} lacks {', '.join(missing)}"
    try:
        version = identity.version(folder / "llc")
    except KairoError as error:
        return str(error)
    if int(version.partition(".")[0]) < _OLDEST_MAJOR:
        return f"{folder} holds LLVM {version}, which is older than {_OLDEST_MAJOR}"
    return ""


def _missing_programs(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not os.access(folder / name, os.X_OK)]


def _failure_note() -> Path:
    return tools_folder() / "download-failed"


def recent_failure() -> str:
    with suppress(OSError):
        if time.time() - _failure_note().stat().st_mtime < _RETRY_SECONDS:
            return _failure_note().read_text(errors="replace")
    return ""
