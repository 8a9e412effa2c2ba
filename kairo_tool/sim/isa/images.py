"""Texture fetches and surface accesses, made of ordinary loads and stores. `sim/images.py` has the layout."""

from collections.abc import Sequence

from kairo_tool.runtime.images import ADDRESS_MODES
from kairo_tool.sim.images import DESCRIPTOR, MARGIN, TEXEL_BYTES
from kairo_tool.sim.isa.datatypes import TYPES
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form
from kairo_tool.sim.jit.vectors import F32, S32, S64, U32, Scalar, Vector, where
from kairo_tool.sim.machine import control, memory
from kairo_tool.sim.machine.state import Access, Fault, Space
from kairo_tool.sim.syntax import Address, Group, Name, Operand, PtxError

_WRAP, _CLAMP, _MIRROR, _BORDER = map(ADDRESS_MODES.index, ("wrap", "clamp", "mirror", "border"))
_EXTENTS = ("width", "height", "depth")
_FRACTION_STEPS = 256
"""A GPU's filter weights have 8 bits."""
_FAR = 1 << 30
_SURFACE_ELEMENTS = "1d|2d|3d ca|cg|cs|cv|wb|wt? v2|v4? b8|b16|b32|b64 trap|clamp|zero"


def _access(slot: int, size: int, offset: int = 0, **fields: object) -> Access:
    return Access(register=slot, offset=offset, mask=-1, window=0, space=Space.GENERIC, size=size, **fields)


def _describe(site: Site, handle: Operand, *names: str) -> list[tuple[int, Scalar]]:
    if not isinstance(handle, Address) or not handle.base:
        raise PtxError("expected a register that holds a texture or surface object")
    slot, words = site.source(Name(handle.base), TYPES["u64"]), []
    for name in names:
        words.append((word := site.temporary(), S64))
        site.act(
            memory.load, [word], access=_access(slot, 8, 8 * DESCRIPTOR.index(name), reads=True), count=1
        )
    return words


def _place(site: Site, operand: Operand) -> tuple[Operand, Sequence[Operand]]:
    """The handle and the coordinates of `[a, {x, y}]`."""
    if not isinstance(operand, Group) or len(operand.items) != 2:
        raise PtxError("expected a texture or surface object and coordinates, as in [a, {x, y}]")
    (handle, coordinates), rank = operand.items, int(site.modifiers.among("1d|2d|3d")[0])
    given = coordinates.items if isinstance(coordinates, Group) else (coordinates,)
    if len(given) not in (rank, 4):
        raise PtxError(f"expected {rank} coordinate(s), not {len(given)}")
    return handle, given[:rank]


def _neighbours(
    x: Vector, extent: Vector, address: Vector, is_linear: Vector, is_normalized: Vector
) -> list[Vector]:
    """Along one axis: the two texels round x, each -1 if it is the border, and the second's weight."""
    if x.type.kind != "f":
        index = x.to(S64)
        inside = where((index >= 0) & (index < extent), index, -1)
        index = where(address.equals(_BORDER), inside, index.at_least(0).at_most(extent - 1))
        return [index, index, (index & 0).to(F32)]
    scaled = where(is_normalized.differs(0), x * extent.to(F32), x)
    start = where(is_linear.differs(0), scaled - 0.5, scaled).at_least(-_FAR).at_most(_FAR)
    first = start.intrinsic("floor")
    weight = ((start - first) * _FRACTION_STEPS).intrinsic("roundeven") / _FRACTION_STEPS
    indices = []
    for index in (first.to(S64), first.to(S64) + 1):
        period = where(address.equals(_MIRROR), extent * 2, extent).at_least(1)
        shifted = index + period * _FAR
        turned = shifted - shifted / period * period
        repeated = where(turned < extent, turned, period - 1 - turned)
        bordered = where((index >= 0) & (index < extent), index, -1)
        plain = where(address.equals(_CLAMP), index.at_least(0).at_most(extent - 1), bordered)
        indices.append(where(address.equals(_WRAP) | address.equals(_MIRROR), repeated, plain))
    return [*indices, where(is_linear.differs(0), weight, 0.0)]


def _texel_address(texels: Vector, width: Vector, height: Vector, *indices: Vector) -> Vector:
    number, is_border = indices[-1], indices[-1] < 0
    for index, extent in reversed(list(zip(indices[:-1], (width, height), strict=False))):
        number, is_border = number * extent + index, is_border | (index < 0)
    return texels + where(is_border, -MARGIN, number * TEXEL_BYTES)


def _blend(weight: Vector, *channels: Vector) -> list[Vector]:
    """A texel with no weight has no effect, even if it is not finite."""
    pairs = zip(channels[:4], channels[4:], strict=True)
    return [where(weight > 0.0, a * (weight.like(1.0) - weight) + b * weight, a) for a, b in pairs]


def _beside_border(address: Vector, is_linear: Vector, *channels: Vector) -> list[Vector]:
    """A GPU samples one axis as a picture of one row at y = 0, which is halfway to the border above it."""
    return [
        where(address.equals(_BORDER) & is_linear.differs(0), channel * 0.5, channel) for channel in channels
    ]


@form("tex", "1d|2d|3d v4 f32|s32|u32 f32|s32")
def _fetch(site: Site) -> None:
    (results, operand), (kind, coordinate_type) = site.operands(2), site.modifiers.types
    handle, coordinates = _place(site, operand)
    by_index = len(coordinates) == 1 and not coordinate_type.is_float
    [(is_linear_memory, _)] = _describe(site, handle, "is_linear_memory")
    fault = Fault.NOT_LINEAR_MEMORY if by_index else Fault.NOT_AN_ARRAY
    site.act(control.require, [is_linear_memory], count=by_index, mode=fault)
    layout = _describe(site, handle, "texels", "width", "height")
    modes = _describe(site, handle, "address", "is_linear", "is_normalized")
    axes = []
    for coordinate, extent in zip(coordinates, _describe(site, handle, *_EXTENTS), strict=False):
        axes.append([site.temporary() for _ in range(3)])
        x = (site.source(coordinate, coordinate_type), coordinate_type.scalar)
        site.compute([x, extent, *modes], axes[-1], _neighbours, "neighbours")

    def filtered(chosen: list[int]) -> list[int]:
        """Over the axes for which no texel has been chosen."""
        channels = [site.temporary() for _ in range(4)]
        if len(chosen) == len(axes):
            address = site.derive("address", [*layout, *((index, S64) for index in chosen)], _texel_address)
            site.act(memory.load, channels, access=_access(address, TEXEL_BYTES, reads=True), count=4)
            return channels
        first, second, weight = axes[len(chosen)]
        if not (kind.is_float and coordinate_type.is_float):
            return filtered([*chosen, first])
        both = [*filtered([*chosen, first]), *filtered([*chosen, second])]
        site.compute([(slot, F32) for slot in (weight, *both)], channels, _blend, "blend")
        return channels

    targets = [site.target(result, kind) for result in site.elements(results, 4)]
    channels = filtered([])
    if len(axes) == 1 and kind.is_float and coordinate_type.is_float:
        site.compute([*modes[:2], *((slot, F32) for slot in channels)], channels, _beside_border, "row")
    site.compute([(slot, U32) for slot in channels], targets, lambda *channels: channels, "result")


@form("suld|sust", f"b {_SURFACE_ELEMENTS}")
def _surface(site: Site) -> None:
    modifiers, is_store = site.modifiers, site.instruction.opcode == "sust"
    operand, values = site.operands(2)[:: 1 if is_store else -1]
    handle, coordinates = _place(site, operand)
    count, mode = int(modifiers.among("v2|v4")[1:] or 1), modifiers.among("trap|clamp|zero")
    size = count * modifiers.type.scalar.bits // 8

    def locate(
        start: Vector,
        pitch: Vector,
        element: Vector,
        width: Vector,
        height: Vector,
        depth: Vector,
        *given: Vector,
    ) -> Vector:
        """x counts bytes. An access that traps goes past the end, where it faults."""
        lasts = ((width * element - size) & -size, height - 1, depth - 1)
        offset, is_inside = start & 0, start.equals(start)
        for index, last, stride in zip(given, lasts, (pitch.like(1), pitch, pitch * height), strict=False):
            offset += index.to(S64).at_most(last).at_least(0) * stride
            is_inside &= (index >= 0) & (index.to(S64) <= last)
        outside = {"trap": pitch * height * depth, "zero": offset.like(-MARGIN + TEXEL_BYTES * is_store)}
        return start + (offset if mode == "clamp" else where(is_inside, offset, outside[mode]))

    layout = _describe(site, handle, "bytes", "pitch", "element", *_EXTENTS)
    indices = [(site.source(coordinate, TYPES["s32"]), S32) for coordinate in coordinates]
    address, elements = site.derive("address", [*layout, *indices], locate), site.elements(values, count)
    if is_store:
        # Stores that miss share one place, where they must not be taken for a race.
        access = _access(address, size, writes=True, is_strong=mode == "zero")
        site.act(
            memory.store,
            [site.source(value, modifiers.type) for value in elements],
            access=access,
            count=count,
        )
    else:
        targets = [site.target(value, modifiers.type) for value in elements]
        site.act(memory.load, targets, access=_access(address, size, reads=True), count=count)


@form("txq|suq", f"{'|'.join(_EXTENTS)} b32")
def _query(site: Site) -> None:
    result, handle = site.operands(2)
    extent = _describe(site, handle, site.modifiers.among("|".join(_EXTENTS)))
    site.compute(extent, [site.target(result, TYPES["b32"])], lambda length: length.to(U32))
