"""Tools that are loaded once, and fork for each run. So runs share nothing, and a crash ends only its own.

A server's standard input is a socket. A request is one packet of words that each end in a zero byte: the
process group to join, the folder to run in, and the command. The run writes `.stdout` and `.stderr` there,
and the reply is its wait status. A server leaves when the socket closes.
"""

import os
import socket
import struct
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kairo_tool.tools import pins
from kairo_tool.tools.editor import START

_PRELOADED = Path(__file__).with_name("fork_server.so")
_STATUS = struct.Struct("i")
_OF_EACH_SCENE = ("mlir-opt", "mlir-opt", "mlir-translate", "mlir-translate", "opt", "llc", "ld.lld")
_SERVED = (*_OF_EACH_SCENE, "llvm-link")
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "TMPDIR")
"""What a tool may need in order to start. Others, such as CPATH, would change its result behind the cache."""
_FIXED = {"LC_ALL": "C", "TZ": "UTC0", "SOURCE_DATE_EPOCH": "0"}

Program = tuple[str, ...]


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | _FIXED


def editor(library: Path) -> Program:
    return sys.executable, "-I", "-S", "-c", START, str(library), str(Path(__file__).parents[2])


def program_of(command: Sequence[str]) -> Program | None:
    """What would serve it. A program that is not pinned may be a script, which cannot be made to fork."""
    if START in command:
        return (*command, "serve")
    path = Path(command[0])
    return (command[0],) if path.name in _SERVED and path.parent == pins.prefix() / "bin" else None


class Server:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # The loader would split a path at its spaces.
        with theirs, _PRELOADED.open("rb") as library:
            preload = {} if START in program else {"LD_PRELOAD": f"/proc/self/fd/{library.fileno()}"}
            self._process = subprocess.Popen(
                program,
                cwd="/",
                env=environment() | preload,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[library.fileno()],
                process_group=0,
            )

    @classmethod
    def take(cls, program: Program) -> "Server":
        with suppress(IndexError):
            return _idle[program].pop()
        return cls(program)

    def run(self, command: Sequence[str], folder: Path, group: int, seconds: float) -> int | None:
        """Its return code, or None if the server has gone. Then the server is free for others, or closed."""
        try:
            self._socket.settimeout(seconds)
            self._socket.send(
                b"".join(os.fsencode(word) + b"\0" for word in (str(group), str(folder), *command))
            )
            (status,) = _STATUS.unpack(self._socket.recv(_STATUS.size))
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectionError | struct.error):
                return None
            raise
        _idle[self._program].append(self)
        return os.waitstatus_to_exitcode(status)

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()


_idle: defaultdict[Program, list[Server]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def warming_up() -> Iterator[None]:
    """The pinned tools load while this process imports the compiler, unless it has that already."""
    folder = pins.prefix()
    programs: list[Program] = [(str(folder / "bin" / name),) for name in _OF_EACH_SCENE]
    programs += ((*editor(path), "serve") for path in folder.glob("lib/libLLVM.so.*"))
    try:
        for program in () if "kairo_tool.api" in sys.modules else programs:
            with suppress(OSError):  # they may not be downloaded yet
                _idle[program].append(Server(program))
        yield
    finally:
        close_idle()


def close_idle() -> None:
    for servers in list(_idle.values()):
        with suppress(IndexError):
            while True:
                servers.pop().close()
