import numpy as np
import pytest
import pywt

import kairo_tool
from kairo_tool.api import assert_matches_reference


def source(wavelet):
    return f"""scene Bands {{
      in x: stream<f32>
      let bands = dwt(x, "{wavelet}")
      out bands = bands
      out back = idwt(vec(bands[0], 2 * bands[1]), "{wavelet}")
    }}"""


@pytest.mark.parametrize("wavelet", ["haar", "db2", "db3", "db4"])
def test_against_pywavelets(wavelet):
    scene = kairo_tool.compile(source(wavelet))["Bands"]
    for length in (8, 1001):
        x = np.random.default_rng(0).standard_normal((2, length))
        got, (low, high) = scene(x=x), pywt.dwt(x, wavelet, mode="zero")
        np.testing.assert_allclose(got["bands"], np.stack([low, high], axis=-1), atol=1e-5)
        np.testing.assert_allclose(got["back"], pywt.idwt(low, 2 * high, wavelet, mode="zero"), atol=1e-5)


def test_on_every_device():
    assert_matches_reference(source("db3"))
