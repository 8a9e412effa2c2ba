"""What the simulator's counters mean on some GPUs, by their makers' published figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

_WARP, _REGISTERS, _REGISTER_STEP, _SHARED_RESERVE = 32, 65536, 256, 1024
_FLOPS_AN_MMA = 2 * 16 * 8 * 16


class GpuName(StrEnum):
    H100 = "h100"
    A100 = "a100"
    RTX4090 = "rtx4090"


@dataclass(frozen=True)
class Gpu:
    title: str
    multiprocessors: int
    gigahertz: float
    gigabytes_a_second: int
    most_warps: int
    most_blocks: int
    shared_bytes: int
    """These three are for one multiprocessor, as are the rest, which count in a cycle."""
    f32_lanes: int
    f64_lanes: int
    tensor_flops: int
    special_lanes: int = 16

    def occupancy(self, threads: int, registers: int, shared: int) -> tuple[float, str]:
        """The share of a multiprocessor's warps that a kernel can fill, and what keeps it from more."""
        warps, registers_a_warp = (
            -(-threads // _WARP),
            -(-registers * _WARP // _REGISTER_STEP) * _REGISTER_STEP,
        )
        limits = {
            "warps": self.most_warps // warps,
            "blocks": self.most_blocks,
            # Each quarter of it has its own registers.
            "registers": _REGISTERS // 4 // registers_a_warp * 4 // warps,
            "shared": self.shared_bytes // (shared + _SHARED_RESERVE),
        }
        limit = min(limits, key=limits.__getitem__)
        return limits[limit] * warps / self.most_warps, limit

    def least_time(self, counters: Mapping[str, int]) -> tuple[float, str]:
        """In nanoseconds, with the unit that needs it. Integer work is left out, as `ptxas` folds much."""
        cycles = {
            "f32": counters["issued_f32"] * _WARP / self.f32_lanes,
            "f64": counters["issued_f64"] * _WARP / self.f64_lanes,
            "tensor": counters["issued_tensor"] * _FLOPS_AN_MMA / self.tensor_flops,
            "special": counters["issued_special"] * _WARP / self.special_lanes,
        }
        times = {unit: count / self.multiprocessors / self.gigahertz for unit, count in cycles.items()}
        times["memory"] = counters["dram_bytes"] / self.gigabytes_a_second
        unit = max(times, key=times.__getitem__)
        return times[unit], unit


GPUS = {
    GpuName.H100: Gpu("an H100 SXM", 132, 1.98, 3350, 64, 32, 228 << 10, 128, 64, 4096),
    GpuName.A100: Gpu("an A100 SXM 80GB", 108, 1.41, 2039, 64, 32, 164 << 10, 64, 32, 2048),
    GpuName.RTX4090: Gpu("an RTX 4090", 128, 2.52, 1008, 48, 24, 100 << 10, 128, 2, 512),
}
