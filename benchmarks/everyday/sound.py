"""Effects and instruments. Each size is channels by samples."""

import numba
import numpy as np
from scipy import signal
from torch.nn import functional

import faust
from everyday.program import noise, parallel, plain, program, pytorch
from harness import threaded

SIZES = ((1, 48000), (16, 480000))
INPUT = "in x: stream<f32>\n"
COMBS, ALLPASSES = [1116, 1188, 1277, 1356, 1422, 1491, 1557, 1617], [556, 441, 341, 225]


def in_faust(process):
    def peer(flags):
        def prepare(x):
            compiled = faust.compile_process(process, flags)

            def run():
                y = np.empty_like(x)
                threaded(lambda k: compiled(x[k], y[k]), len(x)) if len(x) > 1 else compiled(x[0], y[0])
                return y

            return run

        return prepare

    return {"Faust": peer([]), "Faust -vec": peer(["-vec"])}


@program(
    INPUT + f"var y = 0; for n in {COMBS} {{ y = y + comb(x, n, 0.84, 0.2) }}\n"
    f"for n in {ALLPASSES} {{ y = allpass(y, n) }}\nout y = y",
    sizes=SIZES,
)
def reverb(*shape):
    combs = ", ".join(f"((+ : @({n - 1})) ~ (*(0.8) : + ~ *(0.2) : *(0.84)) : mem)" for n in COMBS)
    passes = " : ".join(f"((+ ~ (@({n - 1}) : *(0.5))) <: @({n}), *(-0.5) :> _)" for n in ALLPASSES)
    return {"x": noise(*shape)}, in_faust(f"_ <: {combs} :> {passes}")


@program(
    INPUT + "let reduction = follow(0.75 * relu(decibels(x) + 24), 5ms, 120ms)\n"
    "out y = x * from_decibels(-reduction)",
    sizes=SIZES,
    tolerance=1e-3,
)
def compressor(*shape):
    attack, release = np.exp(-1 / (48000 * np.array([0.005, 0.12])))
    process = f"""\\(x).(x * exp(-0.115129255 * (step(0.75 * max(0, 20 * log10(abs(x)) + 24)) ~ _)))
      with {{ step(v, y) = v + select2(v > y, {release}, {attack}) * (y - v); }}"""
    return {"x": noise(*shape)}, in_faust(process)


@program(
    INPUT
    + """let rec a = delay(a, 1) + 0.2 * (tanh(x - 2 * delay(d, 1)) - tanh(delay(a, 1))),
      b = delay(b, 1) + 0.2 * (tanh(a) - tanh(delay(b, 1))),
      c = delay(c, 1) + 0.2 * (tanh(b) - tanh(delay(c, 1))),
      d = delay(d, 1) + 0.2 * (tanh(c) - tanh(delay(d, 1)))
    out y = d""",
    sizes=((1, 48000), (16, 96000)),
)
def ladder(*shape):
    process = """(\\(d, x).(x - 2 * d) : seq(k, 4, stage)) ~ _
      with { stage = \\(y, v).(y + 0.2 * (ma.tanh(v) - ma.tanh(y))) ~ _; }"""
    return {"x": noise(*shape)}, in_faust(process)


TAPS = signal.firwin(31, 0.2).astype(np.float32)


@program(INPUT + f"out y = filter(x, {TAPS.tolist()})", sizes=SIZES)
def short_fir(*shape):
    def in_torch(x):
        return functional.conv1d(functional.pad(x[:, None], [30, 0]), x.new_tensor(TAPS)[None, None])[:, 0]

    peers = in_faust(f"fi.fir(({', '.join(f'{tap:.9f}' for tap in TAPS)}))")
    return {"x": noise(*shape)}, peers | {"PyTorch": pytorch(in_torch)}


@parallel
def _flanged(x):
    y = np.empty_like(x)
    lags = np.empty(x.shape[1], np.float32)
    for n in numba.prange(len(lags)):
        lags[n] = 100 + 80 * np.sin(np.float32(np.pi / 48000 * (n % 96000)))
    for channel in numba.prange(len(x)):
        row = x[channel]
        for n in range(len(row)):
            whole = np.int64(lags[n])
            near = row[n - whole] if n >= whole else np.float32(0)
            far = row[n - whole - 1] if n > whole else np.float32(0)
            y[channel, n] = row[n] + near + (lags[n] - np.float32(whole)) * (far - near)
    return y


@program(INPUT + "out y = x + delay(x, 100 + 80 * sine(0.5Hz), max_delay=200)", sizes=SIZES)
def flanger(*shape):
    return {"x": noise(*shape)}, {"Numba": plain(_flanged)}


@program(INPUT + "out y = x |> hpf(80Hz) |> mul(4) |> tanh |> lpf(5kHz)", sizes=SIZES, tolerance=1e-2)
def overdrive(*shape):
    def section(kind, cutoff):
        b, a = signal.butter(2, cutoff, kind, fs=48000)
        return f"fi.tf22t({', '.join(map(str, [*b, *a[1:]]))})"

    return {"x": noise(*shape)}, in_faust(f"{section('high', 80)} : *(4) : ma.tanh : {section('low', 5000)}")
