"""A random scene, with the files that it loads and the arguments of some calls."""

import itertools
import random

import numpy as np

from random_programs import array_steps  # noqa: F401
from random_programs.steps import STEPS
from random_programs.values import Value

_DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32}
_BOUNDARIES = ("clamp", "periodic", "reflect", "zero")


class Program:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.serial = itertools.count()
        self.files, self.inputs, self.lines, self.step_names = {}, {}, [], []
        self.declarations = ["param gain: f32 = 0.9", "param k: f32 = 0.6", "param n: i32 = 2"]
        self.steady = Value("k", "scalar")
        self.values = [self.steady, Value("gain", "scalar", has_events=True)]
        self.reduces_batch = False

        kinds = self.random.choices(["stream", "field", "tensor"], [3, 2, 3], k=self.pick(1, 2, 2))
        self.has_streams = "stream" in kinds
        if self.has_streams:
            self.lines.append("rate control { let lfo = 1 + gain * triangle(90Hz) }")
            self.lines += ["at 5samples { gain = 0.4 }"] * self.pick(0, 1)
        for kind in kinds:
            if (value := self.first_input(kind)) not in self.values:
                self.values.append(value)
        self.grow(self.random.randint(2, 6))
        results = dict.fromkeys([self.values[-1], self.pick(*self.values[2:])])
        self.lines += [f"out y{k} = {value}" for k, value in enumerate(results)]
        if self.pick(*[False] * 9, True) and not self.reduces_batch:
            self.lines.append(f'out mix = reduce({self.values[-1]}, "sum", axis="batch")')
        head = ['import "std/audio"', 'import "std/nn"', "scene S {"]
        self.source = "\n".join([*head, *self.declarations, *self.lines, "}", ""])

    def pick(self, *choices):
        return self.random.choice(choices)

    def fresh(self, prefix):
        return f"{prefix}{next(self.serial)}"

    def axis(self, value):
        return self.random.randrange(len(value.shape))

    def let(self, text, like, keyword="let", name=None):
        self.values.append(like.but(name=name or self.fresh("v")))
        self.lines.append(f"{keyword} {self.values[-1]} = {text}")
        return self.values[-1]

    def partner(self, value):
        """An earlier value that combines with this one; more often an array than a scalar."""
        fitting = [other for other in self.values if value.takes(other)]
        weights = [1 if other.kind == "scalar" else 3 for other in fitting]
        return self.random.choices(fitting, weights)[0] if fitting else value

    def declare(self, value, dtype, attributes="", scale=1.0):
        element = {"complex": f"complex<{dtype}>", "vec": f"vec<2x{dtype}>"}.get(value.element, dtype)
        types = {
            "stream": f"stream<{element}>",
            "field": f"field<{element}, {len(value.shape)}>",
            "tensor": f"tensor<{element}>[{', '.join(map(str, value.shape))}]",
        }
        self.declarations.append(f"in {value}: {types[value.kind]}{attributes}")
        self.inputs[value] = (_DTYPES[dtype], scale)
        return value

    def first_input(self, kind):
        element, dtype = self.pick("real", "real", "real", "complex", "vec"), self.pick("f32", "f32", "f64")
        value = Value(self.fresh("x"), kind, element=element)
        if kind == "stream" and self.pick(*[False] * 5, True):
            return self.let("saw(1100Hz * gain) + 0.2 * noise()", Value("", kind, ("T",), rate=48000))
        if kind == "stream":
            return self.declare(value.but(shape=("T",), rate=48000), dtype)
        if kind == "field":
            shape = self.pick(("H", "W"), ("H", "W"), ("D", "H", "W"))
            stated = self.pick("", "(spacing=0.5, origin=-2)", f'(boundary="{self.pick(*_BOUNDARIES)}")')
            return self.declare(value.but(shape=shape), dtype, stated)
        shape = tuple(self.pick(1, 3, 8, 37, "M", "N") for _ in range(self.pick(1, 2, 2, 3)))
        element, dtype = self.pick((element, dtype), (element, dtype), ("real", "f16"), ("int", "i32"))
        return self.declare(value.but(shape=shape, element=element), dtype)

    def indices(self, rank, width=None):
        return self.declare(
            Value(self.fresh("i"), "tensor", (self.pick(1, 6, "K"), width)[:rank], "int"), "i32"
        )

    def weights(self, *shape):
        """From a file or from the caller, who may be the one to give a filter's length."""
        name, scale = self.fresh("w"), 1 / np.sqrt(max(shape[0], 1) if len(shape) < 3 else np.prod(shape))
        if self.pick(True, False):
            return self.declare(Value(name, "tensor", shape), "f32", scale=scale)
        values = self.numbers.uniform(-scale, scale, shape) * (self.numbers.random(shape[-1]) < 0.8)
        self.files[f"{name}.npy"] = values.astype(self.pick(np.float32, np.float64))
        return f'load("{name}.npy")'

    def grow(self, count):
        while count:
            if len(self.step_names) < 2 and self.random.random() < 0.12:
                self.flow()
                count -= 1
                continue
            a = self.pick(*self.values[-2:], self.pick(*self.values))
            steps = [
                (function, weight)
                for function, kinds, elements, weight in STEPS
                if a.kind in kinds and a.element in elements
            ]
            (function,) = self.random.choices(*zip(*steps, strict=True))
            count -= function(self, a) is not None

    def flow(self):
        floats = [value for value in self.values if value.element != "int"]
        starts = dict.fromkeys(self.pick(*floats[-3:]) for _ in range(self.pick(1, 1, 2)))
        variables = [self.let(self.pick(start, start, 0), start, keyword="var") for start in starts]
        steps, records = (
            self.pick("0", "1", "3", "n", "n"),
            not self.step_names and self.pick(True, False, False),
        )
        outside = len(self.values)

        self.step_names.append(self.fresh("step"))
        self.lines += [f"flow(steps={steps}) {{", f"let {self.step_names[-1]} = 0.1 * step"]
        self.values.insert(outside, Value(self.step_names[-1], "scalar"))
        # The first line gives a variable that starts as a number its kind.
        self.lines += [f"{v} = 0.5 * {v} + {start}" for v, start in zip(variables, starts, strict=True)]
        self.values += variables
        self.grow(self.pick(0, 1, 2))
        for variable in variables:
            self.lines.append(f"{variable} = 0.5 * {variable} + 0.3 * {self.partner(variable)}")
        if not records and self.pick(True, False, False):
            # Of a param, since rounding could move a computed value across the threshold.
            self.lines.insert(len(self.lines) - self.pick(0, 1), "until step >= 3 * k - 1")
        if records:
            kept = self.pick(*variables, self.values[-1])
            self.lines.append(f"out {self.fresh('kept')} = record({kept}, every={self.pick(1, 2)})")
        self.lines.append("}")
        self.step_names.pop()
        del self.values[outside:]

    def arguments(self, is_large):
        """The keywords of a call."""
        lengths = (64, 301, 700) if is_large else (1, 2, 5, 19)
        sizes = {name: self.pick(*((9, 16, 35) if is_large else (1, 2, 5))) for name in "HWMNK"}
        sizes |= {"T": self.pick(*lengths), "D": self.pick(1, 4), "L": self.pick(1, 9, 256, 300)}
        batch = self.pick((), (2,), (3, 1, 2) if not is_large else (9,))
        is_mixed = "out mix" in self.source
        arguments = {"n": self.pick(0, 1, 2, 5), "k": self.numbers.uniform(0.3, 1, self.pick((), batch))}
        for position, (value, (dtype, scale)) in enumerate(self.inputs.items()):
            own = batch if position == 0 or self.pick(True, False) else ()
            shape = (*own, *(sizes.get(n, n) for n in value.shape), *[2] * (value.element == "vec"))
            real, imaginary = self.numbers.uniform(-scale, scale, (2, *shape))
            array = (6 * real if value.element == "int" else real).astype(dtype)
            arguments[value.name] = (
                array + 1j * imaginary.astype(dtype) if value.element == "complex" else array
            )
        if self.has_streams:
            if not any(value.kind == "stream" for value in self.inputs):
                arguments["samples"] = sizes["T"]
            times = sorted(self.random.randrange(sizes["T"]) for _ in range(self.pick(0, 1, 3)))
            instance = [0] * (bool(batch and self.inputs) and not is_mixed and self.pick(True, False))
            arguments["events"] = [(time, "gain", self.random.random(), *instance) for time in times]
        return arguments

    def block_sizes(self):
        return [self.pick(0, 1, 2, 3), self.random.randint(1, 9), self.random.randint(1, 300)]
