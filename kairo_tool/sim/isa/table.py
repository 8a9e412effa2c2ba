"""The table of instructions.

A *form* is an opcode and a pattern of modifiers, such as `"rn|rz? ftz? f32"`: one word of each
group, where `?` makes the group optional. An instruction that fits no form is an error.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

from kairo_tool.sim.isa.datatypes import TYPES, DataType, Modifiers
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.jit.formulas import Results
from kairo_tool.sim.syntax import PtxError

Translate = Callable[[Site], None]

_FORMS: dict[str, list[tuple[str, Translate]]] = defaultdict(list)


def form(opcodes: str, *patterns: str) -> Callable[[Translate], Translate]:
    """Enter a function that emits the ops for these forms. `opcodes` may be `a|b`."""

    def enter(translate: Translate) -> Translate:
        for opcode in opcodes.split("|"):
            _FORMS[opcode] += [(pattern, translate) for pattern in patterns]
        return translate

    return enter


def lanewise(opcode: str, pattern: str, signature: str, compute: Callable[..., Results]) -> None:
    """Enter a form whose result is `compute(modifiers, *operands)` in each lane.

    `signature` gives the operands' types, result first. T is the instruction's last type, D its
    first, and W is twice as wide as T.
    """

    @form(opcode, pattern)
    def translate(site: Site) -> None:
        types = [_operand_type(letter, site.modifiers) for letter in signature.split()]
        site.compute_operands(types, lambda *operands: compute(site.modifiers, *operands))


def _operand_type(word: str, modifiers: Modifiers) -> DataType:
    if word == "W":
        wide = modifiers.type.scalar.doubled
        return TYPES[f"{wide.kind}{wide.bits}"]
    return TYPES.get(word) or modifiers.types[{"D": 0, "T": -1}[word]]


def forms() -> list[tuple[str, str]]:
    """Each opcode with each of its patterns."""
    return [(opcode, pattern) for opcode, entries in _FORMS.items() for pattern, _ in entries]


@lru_cache(4096)
def look_up(mnemonic: str) -> tuple[Translate, Modifiers]:
    opcode, *words = mnemonic.split(".")
    forms = _FORMS.get(opcode, [])
    for pattern, translate in forms:
        if _fits(pattern, words):
            return translate, Modifiers(words)
    known = {word for pattern, _ in forms for group in pattern.split() for word in _choices(group)}
    unknown = [word for word in words if word not in known] if forms else []
    detail = f": unknown modifier '.{unknown[0]}'" if unknown else ""
    raise PtxError(f"unsupported instruction '{mnemonic}'{detail}")


def _choices(group: str) -> list[str]:
    return group.removesuffix("?").split("|")


def _fits(pattern: str, words: list[str]) -> bool:
    """Like ptxas, accept modifiers in any order, except that types keep theirs."""
    unused = list(words)
    for group in pattern.split():
        first_type = next((word for word in unused if word in TYPES), None)
        candidates = (word for word in unused if word not in TYPES or word == first_type)
        if word := next((word for word in candidates if word in _choices(group)), None):
            unused.remove(word)
        elif not group.endswith("?"):
            return False
    return not unused
