"""Drawing the arguments of one call, as source text and as inputs that differ from lane to lane.

A *generator* takes a `Draw` and gives an argument: a constant, a `Code`, or a tuple or list of
those. Its `repr` is its source.
"""

import math
import random

import numpy as np

FLOATS = ("float64", "float32")
INTEGERS = ("int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8")
# Each of the three kinds is about as likely as its share of real code.
DTYPES = (*FLOATS * 4, *INTEGERS, "int64", "bool", "bool")
_PYTHONS = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


class Code:
    """An expression. That of an array has its `shape`, whose lengths are ints or `Length`s."""

    def __init__(self, text, shape=(), dtype=None):
        self.text, self.shape, self.dtype = text, tuple(shape), dtype and np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __repr__(self):
        return self.text


class Length(int):
    """A length that varies by lane. As a number it is the most that it can be."""

    def __repr__(self):
        return self.name


def anything(rng, dtype, count):
    """Ordinary numbers, or ties, or some special values among either."""
    style = rng.integers(4)
    if dtype.kind == "b":
        return rng.random(count) < (0.5, 0.5, 0.1, 0.9)[style]
    items = moderate(rng, dtype, count)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        special = [np.nan, np.nan, np.inf, -np.inf, -0.0, 0.0, info.max, info.min, info.tiny, 1e9]
    else:
        info = np.iinfo(dtype)
        special = [info.min, info.max, info.max - 1, info.max // 2 + 1, 0, 64]
    is_special = rng.random(count) < (0, 0, 0.2, 0.6)[style]
    return np.where(is_special, rng.choice(np.array(special, dtype), count), items)


def moderate(rng, dtype, count):
    """Small numbers, often with ties, halves and tenths, which fall on the edges of bins."""
    if dtype.kind != "f":
        low, high = {"b": (0, 2), "u": (0, 8), "i": (-4, 8)}[dtype.kind]
        return rng.integers(low, high, count).astype(dtype)
    steps = rng.integers(-4, 11, count)
    return (rng.uniform(-4, 4, count), steps / 2, steps / 10)[rng.integers(3)].astype(dtype)


def tame(rng, dtype, count):
    """With NaN and infinities, but no extremes, whose sum would depend on its order."""
    items = moderate(rng, dtype, count)
    if dtype.kind != "f":
        return items * dtype.type(rng.choice([1, 1, 17]))
    special = rng.choice(np.array([np.nan, np.nan, np.inf, -np.inf, -0.0], dtype), count)
    return np.where(rng.random(count) < rng.choice([0, 0, 0.2, 0.6]), special, items)


def between(low, high):
    """Integers from `low` to `high`, both included."""
    return lambda rng, dtype, count: rng.integers(
        max(low, 0) if dtype.kind == "u" else low, max(low, high, 0) + 1, count
    ).astype(dtype)


def ascending(values):
    return lambda rng, dtype, count: np.sort(values(rng, dtype, count))


class Draw(random.Random):
    """The choices for one call. An *ordinary* one has plain float64 arrays of a fixed shape."""

    def start(self, is_ordinary, values):
        self.is_ordinary, self.values = is_ordinary, values
        self.inputs = {}
        """By name: the shape, the dtype and the function that gives a lane's items."""
        self.lines, self.has_fixed_shapes = [], True
        self.args, self.keywords = [], {}
        """Those drawn so far."""
        return self

    @property
    def first(self):
        """The first argument, or the first item of that."""
        found = self.args[0]
        while isinstance(found, tuple | list):
            found = found[0]
        return found

    def chance(self, share):
        return not self.is_ordinary and self.random() < share

    def one_of(self, *options):
        """An ordinary call takes the first. An option that is a lambda is called."""
        chosen = options[0] if self.is_ordinary else self.choice(options)
        return chosen() if getattr(chosen, "__name__", "") == "<lambda>" else chosen

    def dtype(self, among=DTYPES):
        return Code("np." + self.one_of(*among))

    def length(self, least=0):
        if self.is_ordinary:
            return self.choice((2, 3))
        length = max(self.choice((0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 5)), least)
        if length > least and self.chance(0.15):
            name = repr(self.integer(least, length, varies=1))
            length, self.has_fixed_shapes = Length(length), False
            length.name = name
        return length

    def shape(self, ndim=(2, 0, 1, 1, 1, 2, 2, 3), least=0):
        """`ndim` is a number of axes, or some to choose from."""
        ndim = ndim if isinstance(ndim, int) else self.one_of(*ndim)
        if ndim == 1 and self.chance(0.15):  # Long enough to be visited in a loop.
            return (self.choice((9, 26, 33)),)
        return tuple(self.length(least) for _ in range(ndim))

    def broadcastable(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.randint(0, len(shape)) :] if self.chance(0.5) else shape
        return tuple(1 if self.chance(0.2) else length for length in kept)

    def integer(self, low, high, varies=0.4):
        """Python's int from `low` to `high`. `varies` is the chance that it depends on the lane."""
        if varies < 1 and not self.chance(varies):
            return self.randint(low, max(low, high))
        return self._named(f"{self._input((), 'int64', between(low, high))}.item()", (), "int64")

    def number(self, dtypes=DTYPES, values=None):
        return self.array((), dtypes, values)

    def array(self, shape=None, dtypes=DTYPES, values=None, only_array=False):
        """Something like an array: unless `only_array`, also a number, a list or a constant."""
        shape = self.shape() if shape is None else tuple(shape)
        dtype, values = np.dtype(self.one_of(*dtypes)), values or self.values
        is_fixed = not any(isinstance(length, Length) for length in shape)
        is_pythons = not only_array and is_fixed and self.chance(0.1 if shape else 0.5)
        if is_pythons:
            dtype = np.dtype(_PYTHONS[dtype.kind])
        if self.args and is_fixed and not only_array and self.chance(0.15):
            items = values(np.random.default_rng(self.getrandbits(32)), dtype, math.prod(shape))
            text = repr(items.reshape(shape).tolist())
            if not is_pythons:
                text = f"np.array({text}, np.{dtype})" + (f".reshape({shape})" if shape else "[()]")
            return Code(text, shape, dtype)
        if is_pythons:
            return self._named(f"{self._input(shape, dtype, values)}.tolist()", shape, dtype)
        if not shape:
            suffix = "" if only_array or self.chance(0.3) else "[()]"
            return self._named(self._input((), dtype, values) + suffix, (), dtype)
        return self._view(shape, dtype, values)

    def _view(self, shape, dtype, values):
        """Of an input whose axes may be in another order, and longer."""
        axes = list(range(len(shape)))
        if values.__qualname__.startswith("ascending"):
            steps = [1] * len(shape)
        else:
            steps = [self.choice((2, -1)) if self.chance(0.12) else 1 for _ in shape]
        if self.chance(0.4):
            self.shuffle(axes)
        stored = [int(shape[axis]) * abs(steps[axis]) for axis in axes]
        text = self._input(tuple(stored), dtype, values)
        if axes != sorted(axes):
            text += f".transpose{tuple(np.argsort(axes).tolist())}"
        if any(step != 1 for step in steps):
            text += "[" + ", ".join(f"::{step}" for step in steps) + "]"
        if any(isinstance(length, Length) for length in shape):
            text += "[" + ", ".join(f":{length!r}" for length in shape) + "]"
            text += self.choice(("", ".copy()"))
        return self._named(text, shape, dtype)

    def _input(self, shape, dtype, values):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = shape, np.dtype(dtype), values
        return name

    def _named(self, text, shape, dtype):
        name = f"a{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Code(name, shape, dtype)

    def axis(self, ndim=None):
        """One of the first argument's, and now and then one that it lacks."""
        ndim = self.first.ndim if ndim is None else ndim
        return ndim if self.chance(0.03) else self.randint(-ndim, max(ndim - 1, 0))

    def axes(self, ndim=None):
        """A tuple of different axes, in any order."""
        ndim = self.first.ndim if ndim is None else ndim
        chosen = self.sample(range(ndim), self.randint(0, ndim))
        return tuple(axis - self.choice((0, ndim)) for axis in chosen)

    def lane(self, rng):
        """The items of each input, for one lane."""
        return [
            np.asarray(values(rng, dtype, math.prod(shape)), dtype)
            for shape, dtype, values in self.inputs.values()
        ]
