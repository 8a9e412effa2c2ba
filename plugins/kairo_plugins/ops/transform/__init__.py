"""`kairo.transform`: Fourier transforms and their kin."""

from collections.abc import Iterable

from kairo_plugins.ops.transform.cosine import Dct, Idct
from kairo_plugins.ops.transform.fourier import Fft, Fft2d, Ifft, Ifft2d
from kairo_plugins.ops.transform.short_time import Istft, Stft
from kairo_plugins.ops.transform.spare_frame import RepeatLastFrame
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (Fft(), Ifft(), Fft2d(), Ifft2d(), Dct(), Idct(), Stft(), Istft(), RepeatLastFrame())
