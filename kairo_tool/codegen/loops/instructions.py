"""What a kernel's values are made of, besides the map primitives."""

from dataclasses import dataclass

from kairo_tool.ir.primitive import Primitive

WIDEST_ACCESS = 16
"""The bytes that an aligned load or store takes at once."""


@dataclass(frozen=True)
class Instruction(Primitive):
    @property
    def pointers(self) -> tuple[str, ...]:
        """Those that it reads through."""
        return ()


@dataclass(frozen=True)
class Argument(Instruction):
    """An i64 from the plan."""

    number: int


@dataclass(frozen=True)
class Variable(Instruction):
    """What a statement has last given it, or the counter of a loop."""

    variable: str


@dataclass(frozen=True)
class Builtin(Instruction):
    """On a CPU "task" or "worker"; on a GPU "thread", "block", or "architecture", which is 800 on sm_80."""

    builtin: str


@dataclass(frozen=True)
class Poll(Instruction):
    """On a CPU: whether the call has been stopped."""


@dataclass(frozen=True)
class Lane(Instruction):
    """0, 1, 2, ..."""


@dataclass(frozen=True)
class Splat(Instruction):
    """A scalar in every lane."""


@dataclass(frozen=True)
class Extract(Instruction):
    lane: int


@dataclass(frozen=True)
class Pack(Instruction):
    """A vector of scalars."""


@dataclass(frozen=True)
class Shuffle(Instruction):
    """These lanes of two vectors that lie end to end."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class Permute(Instruction):
    """The lanes of one vector that another numbers."""


@dataclass(frozen=True)
class Load(Instruction):
    """One real `part` of consecutive elements from a scalar offset, or of one at each offset of a vector."""

    pointer: str
    part: int = 0
    width: int = 1
    aligned: bool = False
    """Whether the address is a multiple of 16 bytes, or of as much of that as divides the vector's size."""
    again: bool = False
    """Sets it apart from an equal load, whose value is then not kept in a register."""

    @property
    def pointers(self) -> tuple[str, ...]:
        return (self.pointer,)


@dataclass(frozen=True)
class LoadEither(Instruction):
    """Of a condition and two offsets: a load through one pointer or the other."""

    first: str
    second: str

    @property
    def pointers(self) -> tuple[str, ...]:
        return self.first, self.second


@dataclass(frozen=True)
class Mma(Instruction):
    """A warp's step on the tensor cores: the PTX instruction, of its registers."""

    assembly: str


@dataclass(frozen=True)
class Word(Instruction):
    """A vector of two halves, as the i32 that `Mma` takes."""


@dataclass(frozen=True)
class LoadMatrices(Instruction):
    """A warp loads four squares of 8 by 8 halves from shared memory, as the fragments of `Mma`: a word of
    each for a thread. Each thread gives the offset of one row."""

    pointer: str
    transposes: bool

    @property
    def pointers(self) -> tuple[str, ...]:
        return (self.pointer,)


@dataclass(frozen=True)
class Exchange(Instruction):
    """A scalar as another thread of the warp has it: the one whose number differs in these bits. All threads
    of the warp must come here."""

    partner: int


@dataclass(frozen=True)
class RareCall(Instruction):
    """Of a condition, a usual value and arguments: C's function, called only if some lane's condition
    holds."""

    function: str


@dataclass(frozen=True)
class InexactQuotient(Instruction):
    """The target's own division, where that is not IEEE 754's."""
