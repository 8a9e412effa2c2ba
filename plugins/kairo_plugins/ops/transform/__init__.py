"""`kairo.transform`: Fourier transforms and their kin."""

from collections.abc import Iterable

from kairo_plugins.ops.transform.cosine import Dct, Idct
from kairo_plugins.ops.transform.fourier import Fft, Fft2d, Fftn, Ifft, Ifft2d, Ifftn
from kairo_plugins.ops.transform.framing import Frames, OverlapAdd
from kairo_plugins.ops.transform.real import Irfft, Rfft
from kairo_plugins.ops.transform.short_time import Istft, Stft
from kairo_plugins.ops.transform.spare_frame import RepeatLastFrame
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        Fft(), Ifft(), Rfft(), Irfft(), Fftn(), Ifftn(), Fft2d(), Ifft2d(), Dct(), Idct(),
        Stft(), Istft(), RepeatLastFrame(), Frames(), OverlapAdd(),
    )  # fmt: skip
