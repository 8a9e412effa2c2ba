"""The statements that programs are made of. Each makes a new value of an earlier one, `a`.

They keep values near 1 and continuous in each other, so that rounding cannot explain a difference.
"""

from random_programs.values import Value

STEPS = []
MEAN = '"mean"'
MODES = ("hold", "linear", "cubic", "sinc")
NORMS = ("ortho", "forward", "backward")


def step(kinds, elements="real complex vec", weight=1):
    def register(function):
        STEPS.append((function, kinds.split(), elements.split(), weight))
        return function

    return register


ANY = "scalar stream field tensor frames"
ARRAYS = "stream field tensor frames"


@step(ANY, weight=5)
def arithmetic(p, a):
    form = p.pick("{a} * {b}", "{a} - 2 * {b}", "0.5 * {b} + {a}", "{b} - {a} * {c}", "{a} / (2 + abs({b}))")
    b, c = p.partner(a), p.partner(a)
    return p.let(form.format(a=a, b=b, c=c), a)


@step(ANY, "real vec", weight=2)
def function(p, a):
    form = p.pick(
        "tanh({a})", "sin(3 * {a}) + {b}", "max({a}, {b})", "clamp({a}, -0.5, 0.7)", "sqrt(1 + {a} ** 2)",
        "exp(-abs({a}))", "if {a} > 0 then {a} else 0.1 * {a}", "-{a}", "gelu({a})", "sigmoid({a})",
    )  # fmt: skip
    return p.let(form.format(a=a, b=p.partner(a)), a)


@step(ANY)
def cast(p, a):
    halves = ["f16"] * (a.kind == "tensor" and a.element == "real")
    return p.let(f"{p.pick('f32', 'f64', *halves)}({a})", a)


@step(ANY, "real")
def assemble(p, a):
    element = p.pick("complex", "vec")
    return p.let(f"{element}({a}, {p.partner(a)})", a.but(element=element))


@step(ANY, "complex vec", weight=3)
def take_apart(p, a):
    forms = ("{}[0]", "{}[1]") if a.element == "vec" else ("real({})", "imag({})", "abs({})", "abs({}) ** 2")
    return p.let(p.pick(*forms).format(a), a.but(element="real"))


@step("tensor scalar", "int", weight=4)
def integers(p, a):
    form = p.pick(
        "{a} * 3 - {b}", "floor_div({a} - 4, 3)", "floor_div(7, 2 * {a} + 1)", "{a} % 3", "0.25 * {a}"
    )
    return p.let(form.format(a=a, b=p.partner(a)), a.but(element="real") if "." in form else a)


@step(ARRAYS, "real")
def position(p, a):
    return p.let(f"{a} + 0.2 * (index({a}, {p.axis(a)}) % 5)", a)


@step("stream field tensor", "real complex vec int", weight=3)
def slices(p, a):
    cuts = [p.pick(":", ":", "1:", ":-1", "::2", "::-1", "-3:", "1::3", "0:1", "-1:", ":5") for _ in a.shape]
    if a.element == "vec" and cuts == [":"]:
        return None
    stride = abs(int((cuts[0].split(":")[2:] or [1])[0]))
    if a.rate % stride:
        return None
    shape = tuple(_cut(length, cut, a.kind) for length, cut in zip(a.shape, cuts, strict=True))
    return p.let(f"{a}[{', '.join(cuts)}]", a.but(shape=shape, rate=a.rate // stride))


def _cut(length, cut, kind):
    if isinstance(length, int):
        return len(range(length)[slice(*(int(n) if n else None for n in cut.split(":")))])
    return length if cut == ":" or (cut == "::-1" and kind != "field") else f"{length}[{cut}]"


@step("field tensor", weight=2)
def stretched_line(p, a):
    cuts = [":"] * len(a.shape)
    cuts[p.axis(a)] = p.pick("0:1", "-1:")
    line = p.pick("2 * {}", "{}", "f64({})", "-{} * {k}").format(f"{a}[{', '.join(cuts)}]", k=p.steady)
    return p.let(f"{a} - {line}", a)


@step("stream field tensor", "real complex int", weight=2)
def gather(p, a):
    axis, picks = p.axis(a), p.indices(1)
    mode, (count,) = p.pick("zero", "clamp", "wrap", "error"), picks.shape
    text = f'take({a}, {picks}, axis={axis}, mode="{mode}")'
    if mode == "error":
        text = f"{a}[{':, ' * axis}{picks} % size({a}, {axis})]"
    return p.let(text, a.but(kind="tensor", rate=0, shape=(*a.shape[:axis], count, *a.shape[axis + 1 :])))


@step("stream field tensor", "real complex int")
def entry(p, a):
    position = ", ".join(p.pick("0", "-1") for _ in a.shape)
    return p.let(f"{a}[{position}]", a.but(kind="scalar", shape=(), rate=0))


@step("stream field tensor", weight=2)
def scatter(p, a):
    if len(a.shape) > 3:
        return None
    places, value = p.indices(2, len(a.shape)), p.pick("0.5", str(p.steady), *p.step_names)
    base = p.pick(a.name, a.name, f"0 * {a}")
    return p.let(f'add_at({base}, {places}, {value}, mode="skip")', a)


@step(ARRAYS, "real complex vec int", weight=3)
def reduction(p, a):
    operation = (
        p.pick("sum", "max")
        if a.element == "int"
        else p.pick("mean", *["max", "min"] * (a.element != "complex"))
    )
    axis = p.pick(None, p.axis(a))
    if axis is None or len(a.shape) == 1:
        return p.let(f'reduce({a}, "{operation}")', a.but(kind="scalar", shape=(), rate=0))
    keeps = p.pick(True, False)
    text = f'reduce({a}, "{operation}", axis={axis}, keepdims={str(keeps).lower()})'
    if keeps:
        return p.let(f"{a} - {text}", a)
    return p.let(text, a.but(kind="tensor", rate=0, shape=(*a.shape[:axis], *a.shape[axis + 1 :])))


@step("tensor frames", "real complex", weight=3)
def product(p, a):
    if len(a.shape) == 2 and a.kind == "tensor" and p.pick(True, False):
        return p.let(f"{a} @ transpose({a}) / 8", a.but(shape=(a.shape[0],) * 2))
    depth, columns = a.shape[-1], p.pick(1, 3, 17)
    if not isinstance(depth, int):
        return None
    return p.let(f"{a} @ {p.weights(depth, columns)}", a.but(shape=(*a.shape[:-1], columns)))


@step("tensor", "real complex vec int")
def transposed(p, a):
    if len(a.shape) < 2:
        return None
    return p.let(f"transpose({a})", a.but(shape=(*a.shape[:-2], a.shape[-1], a.shape[-2])))


@step("tensor frames", "real")
def layer(p, a):
    return p.let(p.pick("softmax({})", "layer_norm({}, eps=0.1)").format(a), a)


@step("field", weight=4)
def neighbours(p, a):
    weights = p.weights(*(p.pick(1, 3, 5) for _ in a.shape))
    forms = ["0.1 * laplacian({})", "0.1 * laplacian({}, order=4)", f"stencil({{}}, {weights})"]
    if a.element == "real":
        forms += ["0.3 * divergence(gradient({}))", f"{{0}} + 0.01 * coords({{0}}, {p.axis(a)})"]
    boundary = p.pick(None, "zero", "periodic", "reflect")
    return p.let(p.pick(*forms).format(f'with_boundary({a}, "{boundary}")' if boundary else a), a)


@step("field")
def advection(p, a):
    speeds = (p.partner(a.but(element="real")) for _ in a.shape)
    velocity = ", ".join(f'tanh(reduce({s}, "mean"))' if s.kind == "tensor" else f"tanh({s})" for s in speeds)
    return p.let(f'advect({a}, vec({velocity}), 0.7, "{p.pick("semi_lagrangian", "maccormack")}")', a)


@step("stream", weight=5)
def filters(p, a):
    control, n = p.partner(a.but(element="real")), p.pick(1, 2, 7, 64, 150)
    taps = p.pick(3, 20, 65, 300)
    form = p.pick(
        "delay({a}, {n})", "delay({a}, {n}.25)", "delay({a}, 20 + 5 * tanh({c}), max_delay=30)",
        "lpf({a}, {f}, q=2)", "{a} |> hpf({f}) |> notch({f} * 1.5)", "bpf({a}, {f} * (2 + tanh({c})))",
        "moving_sum({a}, {n}) / {n}", "smooth({a}, 1ms)", "peaking({a}, {f} * (2 + tanh({c})), 3dB)",
        "taps", "taps",
    )  # fmt: skip
    if form == "taps":
        return p.let(f"filter({a}, {p.weights(taps)})", a)
    return p.let(form.format(a=a, c=control, n=n, f=a.rate / 20), a)


@step("stream")
def convolution(p, a):
    taps = p.weights(p.pick(2, 70, 300))
    return p.let(f"convolve({a}, {taps})", a.but(shape=(p.fresh("tail"),)))


@step("stream", "real vec", weight=2)
def feedback(p, a):
    name, n = p.fresh("v"), p.pick(8, 9, 40)
    form = p.pick(
        "{a} + 0.5 * tanh({c} * delay({y}, {n}) / (1 + abs({c})))", "0.3 * {a} + 0.7 * delay({y}, 1)",
        "{a} + 0.5 * lpf(delay({y}, {n} + 20), {f})", "max({a}, 0.9 * delay({y}, {n}))",
    )  # fmt: skip
    text = form.format(a=a, y=name, n=n, c=p.partner(a.but(element="real")), f=a.rate / 10)
    return p.let(text, a, keyword="let rec", name=name)


@step("stream", weight=2)
def rates(p, a):
    to = p.pick(16000, 44100, 48000, 96000)
    text = f'resample({a}, {to}Hz, "{p.pick(*MODES)}")'
    return p.let(text, a.but(rate=to, shape=a.shape if to == a.rate else (p.fresh("length"),)))


@step("stream", weight=2)
def generators(p, a):
    if a.rate != 48000:
        return None
    forms = ["noise()", "noise(5)", "sine(700Hz * gain)", "adsr(1ms, 2ms, 0.5, 1ms, gate=gain)", "lfo"]
    form = p.pick(*forms, f"sine(300Hz + 200Hz * tanh({p.partner(a.but(element='real'))}))")
    return p.let(p.pick("{} * {}", "{} + 0.3 * {}").format(a, form), a)


@step("stream tensor", "real complex", weight=2)
def whole_transform(p, a):
    norm = p.pick(*NORMS)
    if p.pick(True, False):
        return p.let(f'idct(dct({a}, norm="{norm}") * 0.5)', a)
    spectrum = p.fresh("s")
    p.lines.append(f'let {spectrum} = fft({a}, norm="{norm}")')
    bins = f"index({spectrum}, -1)"
    form = p.pick("ifft({s})", "ifft({s} * cos(2 * pi * {k} / size({s}, -1)) ** 2 + {s})", "one-sided")
    if form == "one-sided":
        return p.let(f"ifft({spectrum} * ({bins} < 4), real=false)", a.but(element="complex"))
    return p.let(form.format(s=spectrum, k=bins), a)


@step("field", "real complex")
def plane_transform(p, a):
    return (
        p.let(f'ifft2d(fft2d({a}, norm="{p.pick(*NORMS)}") * {p.steady})', a) if len(a.shape) == 2 else None
    )


@step("stream", "real", weight=2)
def short_time(p, a):
    n_fft, hop = p.pick((16, 4), (16, 8), (30, 15), (64, 40), (21, 7))
    settings = p.pick("", ', window="hamming"', ', norm="backward"', ', pad="reflect"')
    frames = a.but(kind="frames", shape=(p.fresh("frames"), n_fft // 2 + 1), element="complex")
    frames = p.let(f"stft({a}, {n_fft}, {hop}{settings})", frames)
    if p.pick(True, False, False):
        return frames
    mask = p.pick(f"1 / (1 + abs({frames}))", f"(index({frames}, 1) < 5)", "gain", p.weights(n_fft // 2 + 1))
    return p.let(f"istft({frames} * {mask}, {hop})".replace("* 1 /", "/"), a)


@step("stream", weight=2)
def filters_from_the_call(p, a):
    form = p.pick(
        "filter({a}, [gain, 0.5, k])", "filter({a}, [1], [1, -0.5 * gain])", "sections", "taps", "taps"
    )
    if form == "sections":
        form = "sosfilt({a}, [[0.5, k, 0, 1, -0.5 * k, 0.1], [1, 0, gain, 2, 0.3, 0.2]])"
    elif form == "taps":
        form = f"filter({{a}}, {p.declare(Value(p.fresh('w'), 'tensor', ('L',)), 'f32', scale=0.2)})"
    return p.let(form.format(a=a), a)


@step("stream", "real")
def coupled_feedback(p, a):
    left, right = p.fresh("v"), p.fresh("v")
    lag = p.pick("1", "3", "2 + 20 * gain, max_delay=30")
    p.lines.append(
        f"let rec {left} = {a} + 0.6 * delay({right}, {lag}), {right} = 0.5 * delay({left}, 2) - {a}"
    )
    return p.let(f"{left} - {right}", a)


@step("stream", "real")
def gated(p, a):
    """By an input, since rounding could move the edges of a computed gate."""
    streams = [value for value in p.inputs if value.kind == "stream" and value.element == "real"]
    if not streams or not a.takes(streams[0]):
        return None
    return p.let(f"{a} * adsr(1ms, 2ms, 0.5, 1ms, gate={streams[0]} - 0.3)", a)


@step("stream field tensor", "real complex int")
def moving_entry(p, a):
    position = ", ".join(
        f"{p.pick('n', *['step'] * bool(p.step_names))} % size({a}, {k})" for k in range(len(a.shape))
    )
    return p.let(f"{a}[{position}]", a.but(kind="scalar", shape=(), rate=0))


@step("field tensor", "real complex int")
def slice_by_a_param(p, a):
    return p.let(f"{a}[{p.pick('n:', ':n + 1', '-n - 1:')}]", a.but(shape=(p.fresh("rows"), *a.shape[1:])))


@step("stream field")
def about_the_batch(p, a):
    if p.step_names or p.reduces_batch:
        return None
    p.reduces_batch = True
    return p.let(f'{a} - 0.5 * reduce({a}, "mean", axis="batch", keepdims=true)', a)


@step("tensor", "real")
def lookup(p, a):
    picks, width = p.indices(1), p.pick(1, 5)
    rows = p.let(f'take({p.weights(7, width)}, {picks}, mode="wrap")', a.but(shape=(*picks.shape, width)))
    return p.let(f"{rows} * {p.partner(rows)}", rows)


@step("stream", weight=3)
def controlled(p, a):
    """By a scalar that events change, and that also comes of an array or a flow."""
    if a.rate != 48000:
        return None
    source = p.pick(*(value for value in p.values if value.element == "real" and not value.has_events))
    control = p.fresh("c")
    if p.pick(True, False, False):
        p.lines += [f"var {control} = gain", f"flow(steps=n) {{ {control} = 0.5 * {control} + 0.4 * gain }}"]
    else:
        inner = p.pick(
            "gain * reduce({}, {})", "reduce({} * gain, {})" if source.kind == "tensor" else "gain"
        )
        p.lines.append(f"let {control} = abs(tanh({inner.format(source, MEAN)}))")
    form = p.pick(
        "{a} * {c}", "{a} * sine(900Hz * {c})", "lpf({a}, 1kHz + 2kHz * {c})",
        "{a} * adsr(1ms, 1ms, {c}, 1ms, gain)",
        "delay({a}, 9 * {c}, max_delay=9)",
    )  # fmt: skip
    return p.let(form.format(a=a, c=control), a)


@step("stream", "real", weight=2)
def scalar_beside_a_stream(p, a):
    """A flow that carries a scalar which events change."""
    scalar, stream = p.fresh("c"), p.fresh("v")
    last = p.pick(stream, f'{stream} - reduce({stream}, "mean")')
    p.lines += [
        f"var {scalar} = gain; var {stream} = {a}",
        f"flow(steps=n) {{ {scalar} = 0.5 * {scalar} + 0.1; {stream} = {a} + {scalar} * ({last}) }}",
    ]
    return p.let(stream, a)
