"""A kernel and operands for each form in the simulator's table that computes a value."""

import itertools
import math
import random
import re
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.sim.isa import table
from kairo_tool.sim.isa.datatypes import TYPES
from kairo_tool.sim.syntax import PtxError

THREADS = 1024
MOST_OF_A_PATTERN = 200
HEADER = ".version 8.5\n.target sm_90\n.address_size 64\n"
EXPONENT_BITS = {"f16": 5, "bf16": 8, "e4m3": 4, "e5m2": 5, "f32": 8, "tf32": 8, "f64": 11}
WHOLE_WARP = "0xffffffff"


class Case(NamedTuple):
    """In `code`, %v0, %v1 and so on are the results and then the operands, and %p1 points to %v1's word."""

    mnemonic: str
    code: str
    results: list
    operands: list

    def run(self, driver):
        """The bits of each result, and of each operand as it is afterwards."""
        arrays = [np.zeros(THREADS, self._storage(kind)) for kind in self.results] + self.values()
        with PtxModule(driver, self.ptx(), self.mnemonic) as module:
            module["k"](*arrays, grid=THREADS // 128, block=128)
        return arrays

    def values(self):
        generator = np.random.default_rng(0)
        if not self.mnemonic.startswith("mma"):
            return [_samples(kind, position, generator) for position, kind in enumerate(self.operands)]
        # A 2:4 group names two places in rising order; those of tf32 name one, in two spellings.
        places = [0x4, 0xE] if "tf32" in self.mnemonic else [0x4, 0x8, 0x9, 0xC, 0xD, 0xE]
        return [
            _packed(generator.choice(places, (THREADS, 8)), 4, 32)
            if kind.name == "b32"
            else _small_numbers(kind, generator)
            for kind in self.operands
        ]

    def ptx(self):
        kinds, before, after = [*self.results, *self.operands], [], []
        for n, kind in enumerate(kinds):
            bits = 8 * self._storage(kind).itemsize
            before.append(f".reg .b64 %p{n}; ld.param.u64 %p{n}, [a{n}]; cvta.to.global.u64 %p{n}, %p{n};")
            before.append(f"mad.wide.u32 %p{n}, %t, {bits // 8}, %p{n};")
            if kind.name == "pred":
                before.append(f".reg .pred %v{n}; ld.global.b8 %h, [%p{n}]; setp.ne.b16 %v{n}, %h, 0;")
                after.append(f"selp.b16 %h, 1, 0, %v{n}; st.global.b8 [%p{n}], %h;")
            else:
                before.append(f".reg .b{max(bits, 16)} %v{n}; ld.global.b{bits} %v{n}, [%p{n}];")
                after.append(f"st.global.b{bits} [%p{n}], %v{n};")
        parameters = ", ".join(f".param .u64 a{n}" for n in range(len(kinds)))
        start = ".reg .b32 %t, %b; .reg .b16 %h; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;"
        lines = [start, "mad.lo.u32 %t, %b, 128, %t;", *before, self.code, *after[: len(self.results)]]
        return f"{HEADER}.visible .entry k({parameters}) {{\n" + "\n".join(lines) + "\n}\n"

    def _storage(self, kind):
        least = 32 if self.mnemonic.startswith("mma") else 8
        return np.dtype(f"u{max(kind.scalar.bits, least) // 8}")


def element_of(kind):
    """The name and the width of one of the numbers in a value."""
    return kind.name.removesuffix("x2"), kind.scalar.bits // kind.count


def as_floats(bits, kind):
    """A column for each number in the values."""
    name, width = element_of(kind)
    codes = bits.view(f"u{width // 8}").reshape(len(bits), -1)
    if name == "e4m3":
        exponent, fraction = (codes >> 3 & 15).astype(int), codes & 7
        size = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 10)
        return np.where(codes & 127 == 127, np.nan, np.where(codes & 128, -size, size))
    wide = {"e5m2": 16, "bf16": 32}.get(name, width)
    with np.errstate(invalid="ignore"):
        return (codes.astype(f"u{wide // 8}") << wide - width).view(f"f{wide // 8}").astype(float)


def _packed(codes, width, total):
    shifts = np.arange(total // width, dtype="u8") * np.uint64(width)
    return ((codes.astype("u8") & np.uint64(2**width - 1)) << shifts).sum(axis=1).astype(f"u{total // 8}")


def _edges(name, width):
    if name not in EXPONENT_BITS:
        top = 1 << width - 1
        small = [0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 127, 128, 255, 256]
        return [code % (2 * top) for code in (*small, top - 1, top, top + 1, -3, -2, -1)]
    step = 1 << width - 1 - EXPONENT_BITS[name]
    one, infinity = (2 ** (EXPONENT_BITS[name] - 1) - 1) * step, (2 ** EXPONENT_BITS[name] - 1) * step
    sizes = [0, 1, step - 1, step, one - step, one, one + 1, one + step // 2, one + step + step // 4]
    sizes += [infinity - 1, infinity, infinity + step // 2]
    return [sign << width - 1 | size for size in sizes for sign in (0, 1)]


def _samples(kind, position, generator):
    """The first two operands meet in every pair of edge values. Then come any bits, and everyday numbers."""
    if kind.name == "pred":
        return generator.integers(0, 2, THREADS, np.uint8) | (np.arange(THREADS) // 32 % 4 == 0)
    name, width = element_of(kind)
    edges = np.array(_edges(name, width), "u8")
    codes = generator.integers(0, 2**width, (THREADS, kind.count), "u8")
    pairs = np.arange(len(edges) ** 2)
    codes[pairs] = generator.choice(edges, (len(pairs), kind.count))
    if position < 2:
        codes[pairs, 0] = edges[pairs // len(edges) ** position % len(edges)]
    everyday = codes[-THREADS // 4 :]
    if name in EXPONENT_BITS:
        fraction, bias = width - 1 - EXPONENT_BITS[name], 2 ** (EXPONENT_BITS[name] - 1) - 1
        exponents = generator.integers(bias - 6, bias + 7, everyday.shape, "u8")
        everyday &= np.uint64(1 << width - 1 | (1 << fraction) - 1)
        everyday |= exponents << np.uint64(fraction)
    else:
        everyday >>= generator.integers(0, width, everyday.shape, "u8")
    return _packed(codes, width, kind.scalar.bits)


def _small_numbers(kind, generator):
    """A register of 0, 1, 2 and their negatives, whose products add up exactly in every type."""
    name, width = element_of(kind)
    total = max(width, 32)
    numbers = generator.integers(-2, 3, (THREADS, total // width))
    if name not in EXPONENT_BITS:
        return _packed(numbers, width, total)
    exponents = np.where(numbers, 2 ** (EXPONENT_BITS[name] - 1) - 2 + abs(numbers), 0).astype("u8")
    signs = (numbers < 0).astype("u8") << np.uint64(width - 1)
    return _packed(signs | exponents << np.uint64(width - 1 - EXPONENT_BITS[name]), width, total)


def _registers(start, count):
    return ", ".join(f"%v{n}" for n in range(start, start + count))


def _plain(mnemonic, results, operands, last=""):
    targets = _registers(0, len(results)).replace(", ", "|")
    return Case(
        mnemonic, f"{mnemonic} {targets}, {_registers(len(results), len(operands))}{last};", results, operands
    )


def _product(mnemonic, modifiers):
    rows, depth = map(int, re.search(r"m(\d+)n8k(\d+)", mnemonic).groups())
    is_sparse = ".sp" in mnemonic
    sizes = (rows * 8, rows * depth // (1 + is_sparse), depth * 8, rows * 8)
    kinds, vectors = [], []
    for kind, size in zip(modifiers.types, sizes, strict=True):
        count = size // 32 // max(1, 32 // kind.scalar.bits)
        vectors.append(f"{{{_registers(len(kinds), count)}}}")
        kinds += [TYPES["f16x2"] if kind.name == "f16" else kind] * count
    results = vectors[0].count("%")
    if is_sparse:
        vectors += [f"%v{len(kinds)}", "0"]
        kinds.append(TYPES["b32"])
    return Case(mnemonic, f"{mnemonic} {', '.join(vectors)};", kinds[:results], kinds[results:])


def _lanewise(mnemonic, opcode, translate, modifiers):
    """The form's own translation tells its operands' types, if it is of this kind."""
    told = []
    site = SimpleNamespace(
        modifiers=modifiers,
        instruction=SimpleNamespace(opcode=opcode),
        operands=lambda count, optional=0: [None] * count,
        unsupported=PtxError,
        compute_operands=lambda types, *_, **__: told.extend(types),
    )
    with suppress(AttributeError, PtxError):
        translate(site)
    return _plain(mnemonic, told[:1], told[1:]) if told else None


def _case(mnemonic):
    translate, modifiers = table.look_up(mnemonic)
    opcode, pred, word = mnemonic.partition(".")[0], TYPES["pred"], TYPES["b32"]
    kind = modifiers.types[-1] if modifiers.types else None
    match opcode:
        case "setp":
            results = [pred] * (1 if kind.name in ("f16", "bf16") else 2)
            return _plain(mnemonic, results, [kind, kind] + [pred] * bool(modifiers.among("and|or|xor")))
        case "lop3":
            return _plain(mnemonic, [word], [word] * 3, ", 0x1b")
        case "shfl":
            return _plain(mnemonic, [word, pred], [word] * 3, f", {WHOLE_WARP}")
        case "vote":
            return _plain(mnemonic, [kind], [pred], f", {WHOLE_WARP}")
        case "match" | "redux":
            return _plain(mnemonic, [word], [kind], f", {WHOLE_WARP}")
        case "atom" if not modifiers.among("shared|shared::cta"):
            count = 2 if "cas" in modifiers else 1
            return Case(
                mnemonic, f"{mnemonic} %v0, [%p1], {_registers(2, count)};", [kind], [kind] * (1 + count)
            )
        case "mma":
            return _product(mnemonic, modifiers)
        case _ if "cc" in modifiers or opcode in ("addc", "subc", "madc"):
            count = 3 if opcode.startswith("mad") else 2
            code = (
                f"add.cc.{kind.name} %v0, %v2, %v2; {mnemonic} %v0, {_registers(2, count)};"
                f"addc.{kind.name} %v1, 0, 0;"
            )
            return Case(mnemonic, code, [kind] * 2, [kind] * count)
        case "cvta" | "isspacep":  # each device has its own addresses
            return None
    return _lanewise(mnemonic, opcode, translate, modifiers)


def _mnemonics(opcode, pattern):
    groups = [group.removesuffix("?").split("|") + [""] * group.endswith("?") for group in pattern.split()]
    if math.prod(map(len, groups)) <= MOST_OF_A_PATTERN:
        chosen = itertools.product(*groups)
    else:
        chooser = random.Random(pattern)
        chosen = ([chooser.choice(group) for group in groups] for _ in range(MOST_OF_A_PATTERN))
    return [".".join(filter(None, [opcode, *words])) for words in chosen]


def cases(opcode):
    names = {name for form in table.forms() if form[0] == opcode for name in _mnemonics(*form)}
    return filter(None, map(_case, sorted(names)))


def opcodes():
    return [opcode for opcode in sorted(dict(table.forms())) if any(cases(opcode))]
