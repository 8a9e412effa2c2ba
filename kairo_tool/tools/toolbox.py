"""The tools of one build."""

import os
import re
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kairo_tool.errors import KairoError, did_you_mean
from kairo_tool.tools import clang, llvm, nvidia, pins, servers
from kairo_tool.tools.identity import content_digest, version
from kairo_tool.tools.pins import Package
from kairo_tool.tools.process import Processes, ToolError
from kairo_tool.tools.storage import digest_json, disown, owner_mark, tools_folder

_LIBRARY = "libLLVM"
"""As a tool, it is run by `tools.editor`."""
_PROGRAM_OF = {_LIBRARY: "llc", "libdevice.10.bc": "ptxas"}
_SHARED_LIBRARIES = ("libLLVM.so.", "libMLIR.so.", "libclang-cpp.so.")


class Toolbox:
    """Looks for LLVM only when one of its tools is first asked for. Safe to share among threads."""

    def __init__(
        self, find_llvm: Callable[[], Path], may_download: bool = False, root: Path = Path()
    ) -> None:
        self._find_llvm, self._may_download, self._root = find_llvm, may_download, root
        self.programs: dict[str, Path] = {}
        """Those that have been asked for, and are not Kairo's own."""
        self._llvm: Path | KairoError | None = None
        self.identities: dict[str, str] = {}
        """Of the tools that have been asked for."""
        self._folders: set[Path] = set()
        self._folders_lock = threading.Lock()
        self._lock = threading.RLock()
        self._processes = Processes()

    def path(self, name: str) -> Path:
        if name in nvidia.FILES:
            return nvidia.find(name)
        if name in llvm.PROGRAMS or (name in llvm.ARCHIVERS and (self._llvm_folder() / name).exists()):
            return self._llvm_folder() / name
        if name == "clang":
            with self._lock:
                return clang.find(self._llvm_folder(), self._may_download)
        if name == _LIBRARY:
            return _shared_llvm(self._llvm_folder())
        return self.programs.get(name) or self.programs.setdefault(name, self._program(name))

    def _program(self, name: str) -> Path:
        if found := shutil.which(self._root / name if "/" in name else name):
            return Path(found).absolute()
        problem = "is not there, or is not executable" if "/" in name else "is not on PATH"
        hint = did_you_mean(name, [*llvm.PROGRAMS, "clang", *nvidia.FILES])
        raise KairoError(f"the program '{name}' {problem}" + f"; {hint}" * bool(hint))

    def provide(self, need: str | Package) -> Path:
        """A tool with all that it reads, or a package. What is missing is downloaded, if that is allowed."""
        if isinstance(need, Package):
            return self._in_package(need, "")
        path = self.path(need)
        if need == "clang":
            clang.headers(self._may_download)
        return path

    def changed(self) -> list[str]:
        """The programs that have been edited since they were hashed."""
        return [
            name
            for name, path in self.programs.copy().items()
            if name in self.identities
            and (not path.is_file() or self.identities[name] != digest_json([content_digest(path)]))
        ]

    def identity(self, name: str) -> str:
        """A digest of a tool's content, of the LLVM libraries that do its work, and of clang's headers."""
        with self._lock:
            if name not in self.identities:
                path = self.path(name)
                libraries = _llvm_libraries(path) if name in (*llvm.PROGRAMS, "clang") else []
                digests = [content_digest(file) for file in (path, *libraries)]
                self.identities[name] = digest_json(digests + [pins.digest("headers")] * (name == "clang"))
            return self.identities[name]

    def _in_package(self, package: Package, path: str) -> Path:
        prefix = tools_folder() / f"{package.name}-{package.version}-{package.sha256[:8]}"
        if not (prefix / path).exists():
            if not self._may_download:
                raise KairoError(f"{package.name} cannot be had: {pins.NOT_DOWNLOADED}")
            from kairo_tool.tools.install import install_packages  # slow to import, and needed once

            install_packages([package], prefix, f"{package.name} {package.version}", (prefix / path).exists)
        return prefix / path

    def package_file(self, package: Package, path: str) -> bytes:
        try:
            return self._in_package(package, path).read_bytes()
        except OSError as error:
            raise KairoError(f"cannot read {path} of {package.name}: {error.strerror}") from None

    def versions(self) -> dict[str, dict[str, str]]:
        """Of the tools that have been asked for, with their digests. A library has that of its program.

        A program that is not LLVM's or NVIDIA's is not asked for its version, since it might do anything.
        """
        return {
            Path(name).name if name.startswith("/") else name: {
                "version": "local"
                if name in self.programs
                else version(self.path(_PROGRAM_OF.get(name, name))),
                "sha256": digest,
            }
            for name, digest in sorted(self.identities.items())
        }

    def run(
        self,
        name: str,
        arguments: Sequence[str],
        inputs: Mapping[str, str | bytes | Path],
        outputs: Sequence[str],
    ) -> tuple[str, str, dict[str, bytes]]:
        """Run a tool in a fresh folder, for its standard output, standard error and output files.

        An input that is a `Path` becomes a link to it. Clang also gets its pinned headers, as `headers`.
        """
        command = servers.editor(self.path(name)) if name == _LIBRARY else (str(self.path(name)), *arguments)
        if name == "clang":
            inputs = {"headers": clang.headers(self._may_download), **inputs}
        with self._unless_cancelled():
            folder = Path(tempfile.mkdtemp(prefix=f"kairo-{Path(name).name}{owner_mark()}"))
            self._folders.add(folder)
        keep = False
        try:
            with self._unless_cancelled():
                for file, content in inputs.items():
                    _place(folder / file, content)
            stdout, stderr = self._processes.run(command, folder)
            if missing := [file for file in outputs if not (folder / file).is_file()]:
                raise ToolError(f"{name} did not write {', '.join(missing)}")
            return stdout, stderr, {file: (folder / file).read_bytes() for file in outputs}
        except ToolError as error:
            keep = not self._processes.cancelled
            repeat = f"cd {shlex.quote(str(disown(folder) if keep else folder))} && {shlex.join(command)}"
            raise ToolError(f"{error}\nto repeat it: {repeat}", error.log) from None
        except OSError as error:
            raise KairoError(
                f"cannot pass files to {name} through {folder.parent}: {error.strerror}"
            ) from None
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)
            self._folders.discard(folder)

    def cancel(self) -> None:
        """End the running tools and refuse to start more."""
        self._processes.cancel()
        servers.close_idle()
        with self._folders_lock:
            for folder in self._folders.copy():
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _unless_cancelled(self) -> Iterator[None]:
        """The process may end right after `cancel`, so what is written later would stay."""
        with self._folders_lock:
            if self._processes.cancelled:
                raise ToolError("the build was interrupted")
            yield

    def _llvm_folder(self) -> Path:
        with self._lock:
            if self._llvm is None:
                try:
                    self._llvm = self._find_llvm()
                except KairoError as error:
                    self._llvm = error  # so that each job does not try the download again
            if isinstance(self._llvm, KairoError):
                raise self._llvm
            return self._llvm


def _place(path: Path, content: str | bytes | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        path.symlink_to(content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def _llvm_libraries(program: Path) -> list[Path]:
    folder = program.resolve().parent.parent / "lib"
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 - far quicker, in so large a folder
    found = {(folder / name).resolve() for name in names if name.startswith(_SHARED_LIBRARIES)}
    if debian := re.fullmatch(r"llvm-(\d+)", folder.parent.name):
        # Debian keeps libLLVM with the system's libraries, and only its -dev package links it here.
        elsewhere = folder.parents[1].glob(f"{os.uname().machine}-linux-*/{_LIBRARY}.so.{debian[1]}.*")
        found.update(library.resolve() for library in elsewhere)
    return sorted(filter(Path.is_file, found))


def _shared_llvm(folder: Path) -> Path:
    for library in _llvm_libraries(folder / "llc"):
        if library.name.startswith(_LIBRARY):
            return library
    raise KairoError(
        f"passes need the shared library {_LIBRARY}.so, which the LLVM in {folder} lacks; use the pinned one"
    )
