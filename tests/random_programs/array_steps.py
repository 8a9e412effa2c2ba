"""More steps: shapes, index notation, loops at build time and streams of tensors."""

from random_programs.steps import ANY, ARRAYS, step

ELEMENTS = "real complex int"


def _with_axis(a, axis, length):
    return a.but(shape=(*a.shape[:axis], length, *a.shape[axis + 1 :]))


def _as_tensor(a, shape):
    return a.but(kind="tensor", rate=0, shape=tuple(shape))


@step(ANY, "real vec")
def more_math(p, a):
    form = p.pick(
        "atan({a})", "atan2({a}, 2 + abs({b}))", "asin(0.5 * tanh({a}))", "acos(0.5 * tanh({a}))",
        "sinh(tanh({a}))", "cosh(tanh({a}))", "exp2(-abs({a}))", "log2(1 + abs({a}))", "expm1(-abs({a}))",
        "log1p(abs({a}))", "hypot({a}, {b})", "sign({a}) * {a}", "isfinite({a}) * {a} + isnan({a})",
    )  # fmt: skip
    return p.let(form.format(a=a, b=p.partner(a)), a)


@step("tensor scalar", "int", weight=2)
def bits(p, a):
    form = p.pick(
        "bit_and({a}, {b})", "bit_or({a}, 3)", "bit_xor({a}, {b})", "shift_left({a}, 2)",
        "shift_right({a}, 1)", "i32(0.75 * {a})",
    )  # fmt: skip
    return p.let(form.format(a=a, b=p.partner(a)), a)


@step("tensor field", ELEMENTS, weight=2)
def reshaped(p, a):
    if p.pick(True, False) or len(a.shape) == 1:
        return p.let(f"reshape({a}, [-1, 1])", _as_tensor(a, (p.fresh("all"), 1)))
    rest = [f"size({a}, {axis})" for axis in range(2, len(a.shape))]
    merged = ", ".join([f"size({a}, 0) * size({a}, 1)", *rest])
    return p.let(f"reshape({a}, [{merged}])", _as_tensor(a, (p.fresh("rows"), *a.shape[2:])))


@step("tensor", ELEMENTS)
def permuted(p, a):
    axes = p.random.sample(range(len(a.shape)), len(a.shape))
    return p.let(f"transpose({a}, {axes})", a.but(shape=tuple(a.shape[axis] for axis in axes)))


@step("tensor field", ELEMENTS, weight=2)
def joined(p, a):
    axis = p.axis(a)
    if len(a.shape) < 3 and p.pick(True, False):
        shape = (*a.shape[:axis], 2, *a.shape[axis:])
        return p.let(f"stack({a}, -{a}, axis={axis})", _as_tensor(a, shape))
    return p.let(f"concat({a}, 2 * {a}, axis={axis})", _with_axis(a, axis, p.fresh("both")))


@step("tensor field", ELEMENTS, weight=2)
def padded(p, a):
    widths = [[p.pick(0, 1, 4), p.pick(0, 2)] for _ in a.shape]
    mode = p.pick("zero", "edge", "reflect", "wrap")
    return p.let(f'pad({a}, {widths}, "{mode}")', a.but(shape=tuple(p.fresh("wide") for _ in a.shape)))


@step("tensor field", ELEMENTS)
def rolled(p, a):
    return p.let(f"roll({a}, {p.pick(1, -3, 'n')}, axis={p.axis(a)})", a)


@step(ARRAYS, "real complex")
def accumulated(p, a):
    return p.let(f"0.1 * cumsum({a}, axis={p.axis(a)})", a)


@step("tensor field", "real int")
def ordered(p, a):
    axis = p.axis(a)
    if a.element == "int" and a.kind == "tensor" and p.pick(True, False):
        return p.let(f"argsort({a}, axis={axis})", a)
    return p.let(f"sort({a}, axis={axis})", a)


@step("tensor field", ELEMENTS, weight=2)
def assigned_in_part(p, a):
    cuts = ", ".join(p.pick(":", "1:", "::2", "-1", "1:-1", "n:") for _ in a.shape)
    part = p.pick("1", f"2 * {a}[{cuts}]")
    changed = p.let(a, a, keyword="var")
    p.lines.append(f"{changed}[{cuts}] = {part}")
    return p.let(f"{changed} - {a}" if p.pick(True, False) else changed, a)


@step("tensor field", "real complex", weight=4)
def index_notation(p, a):
    name, indices = p.fresh("v"), "ijl"[: len(a.shape)]
    if len(a.shape) > 3:
        return None
    rest = "".join(f", {index}" for index in indices[1:])
    form = p.pick(
        "[i{r}] = if i > 0 then {a}[i - 1{r}] else {a}[i{r}]",
        "[i{r}] = {a}[i{r}] * mean[q](cos(abs({a}[q{r}] - {a}[i{r}])))",
        "[i < size({a}){r}] = sum[q < 3]({a}[(i + q) % size({a}){r}] / (1 + q))",
        "[i{r}] = {a}[i{r}] + sum[q < i]({a}[q{r}]) / size({a})",
        "[i{r}] = {a}[i{r}] / (1 + max[q](abs({a}[q{r}])))",
        "[i{r}] = sum[q]({a}[i{r}] * {a}[q{r}]) / size({a})",
    )
    p.lines.append(f"let {name}{form.format(a=a, r=rest)}")
    return p.let(name, _as_tensor(a, a.shape))


@step(ANY, "real complex")
def unrolled(p, a):
    total = p.let(a, a, keyword="var")
    rounds = p.pick("range(3)", "[2, 5]", "range(0)")
    p.lines.append(f"for c in {rounds} {{ {total} = 0.5 * {total} + {p.partner(a)} / (1 + c) }}")
    return p.let(total, a)


@step("tensor", "real")
def drawn(p, a):
    shape = ", ".join(f"size({a}, {axis})" for axis in range(len(a.shape)))
    return p.let(f"{a} + 0.3 * {p.pick('random', 'normal')}([{shape}], {p.pick(3, 'n')})", a)


@step("tensor", "real complex")
def transform_along(p, a):
    axis = p.axis(a)
    return p.let(f"ifft(fft({a}, axis={axis}) * {p.steady}, axis={axis})", a)


@step("stream", "real", weight=4)
def through_tensors(p, a):
    """A plain stream becomes one of tensors, which keeps some state, and then a plain one again."""
    width, rows, later = p.pick(1, 3, 8, 20), p.fresh("v"), p.fresh("v")
    p.lines.append(f"let {rows} = {a}[:, none] * {p.weights(width)}")
    form = p.pick(
        "let {y} = lpf({s}, {f} * (1 + arange({n}) / {n}))", "let {y} = delay({s}, 1 + 7 * arange({n}))",
        "let {y} = filter({s}, [0.5, gain], [1, -0.5])", "let {y} = roll({s}, 1, axis=1) * gain",
        "let rec {y} = max({s}, 0.9 * delay({y}, 2))", "let {y} = softmax({s})",
        "let rec {y}: stream<f32>[{n}] = tanh({s} + delay({y}, {lag}) @ {w})",
        "let {y}[t, c] = sum[q]({s}[t, q] * {w}[q, c])",
    )  # fmt: skip
    matrix = p.fresh("m")
    p.lines.append(f"let {matrix} = {p.weights(width, width)}")
    p.lines.append(form.format(y=later, s=rows, n=width, f=a.rate / 20, lag=p.pick(1, 30), w=matrix))
    return p.let(p.pick('reduce({}, "mean", axis=1)', "{}[:, -1]").format(later), a)


@step("frames", "real complex", weight=3)
def state_for_each_bin(p, a):
    name = p.fresh("v")
    if p.pick(True, False):
        return p.let(f"{a} - delay({a}, {p.pick(1, 3)})", a)
    return p.let(f"{a} + 0.5 * delay({name}, {p.pick(1, 2)})", a, keyword="let rec", name=name)


@step("stream", "real")
def framed(p, a):
    size, hop = p.pick((8, 4), (5, 5), (12, 3))
    text = f"overlap_add(frames({a}, {size}, {hop}) * {p.weights(size)}, {hop})"
    return p.let(text, a.but(shape=(p.fresh("length"),)))


@step("stream", "real")
def looked_up(p, a):
    mode, wraps = p.pick("linear", "cubic"), p.pick("true", "false")
    return p.let(f'lookup({p.weights(9)}, 4 + 6 * tanh({a}), "{mode}", wrap={wraps})', a)
