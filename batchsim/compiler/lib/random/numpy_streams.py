"""The stand-in for `np.random.Generator`, and the `rng` of a task with `numpy_streams = True`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.random import seeding
from batchsim.compiler.lib.random.bits import (
    half_word,
    masked_index,
    multiply_high,
    next_word,
    pieces,
    wrapped,
)
from batchsim.compiler.lib.random.methods import Generator
from batchsim.compiler.lib.random.outlining import call_outlined
from batchsim.compiler.lib.random.samplers import choosing, reals, ziggurat
from batchsim.compiler.lib.random.twister.state import HALF


class NumPyGenerator(Generator):
    """It equals NumPy's draw for draw."""

    WORDS = 5
    STANDS_FOR = np.random.Generator

    def __init__(self, words: np.ndarray, lineage: Any = None, is_unseeded: bool = False) -> None:
        """`seeding` explains a lineage. A task's `rng` has none."""
        self.words, self.lineage, self.is_unseeded = words, lineage, is_unseeded

    def spawn(self, n_children: int) -> list["NumPyGenerator"]:
        if self.lineage is None:
            raise Unsupported("a task's rng cannot spawn")
        seeding.note_spawner("Generator")
        children = [seeding.next_child(self.lineage) for _ in range(n_children)]
        return [NumPyGenerator(seeding.stream_of(x), x, self.is_unseeded) for x in children]

    def _up_to(self, top: np.uint64) -> np.uint64:
        return bounded(self.words, top)

    def _up_to_in(self, bits: int) -> Callable[[np.uint64], np.uint64]:
        if bits >= 32:
            return self._up_to
        piece = pieces(self.words, bits)
        return lambda top: _lemire(piece, bits, top)

    def _floyd(self, population: int, shuffle: bool, table: np.ndarray, out: np.ndarray) -> None:
        call_outlined(_floyd, self.words, population, bool(shuffle), table, out)

    def _swap_index(self, top: int) -> int:
        return masked_index(self.words, top)

    def _normal(self, loc: float, scale: float) -> float:
        return loc + scale * reals.standard_normal(self.words)

    def _standard_normal_32(self) -> np.float32:
        """The ziggurat of `reals.standard_normal`, on half words and in single precision."""
        accepted, widths, densities = ziggurat.NORMAL_32
        while True:
            bits = half_word(self.words)
            layer, size = bits & 0xFF, bits >> 9
            x = np.float32(size) * widths[layer]
            x = -x if bits >> 8 & 1 else x
            if size < int(accepted[layer]):
                return x
            if layer == 0:
                tail = self._normal_tail_32()
                return -tail if size >> 8 & 1 else tail
            if float(self._height_32(densities, layer)) < math.exp(-0.5 * float(x) * float(x)):
                return x

    def _standard_exponential_32(self) -> np.float32:
        accepted, widths, densities = ziggurat.EXPONENTIAL_32
        while True:
            bits = half_word(self.words) >> 1
            layer, size = bits & 0xFF, bits >> 8
            x = np.float32(size) * widths[layer]
            if size < int(accepted[layer]):
                return x
            if layer == 0:
                return ziggurat.EXPONENTIAL_TAIL - np.float32(math.log1p(-self._unit_32()))
            if self._height_32(densities, layer) < np.float32(math.exp(-x)):
                return x

    def _height_32(self, densities: np.ndarray, layer: int) -> np.float32:
        """A random height within a layer of a ziggurat."""
        return (densities[layer - 1] - densities[layer]) * self._unit_32() + densities[layer]

    def _normal_tail_32(self) -> np.float32:
        while True:
            x = np.float32(ziggurat.NORMAL_TAIL_INVERSE) * np.float32(-math.log1p(-self._unit_32()))
            y = np.float32(-math.log1p(-self._unit_32()))
            if y + y > x * x:
                return np.float32(ziggurat.NORMAL_TAIL) + x


def _floyd(words: np.ndarray, population: int, *rest: Any) -> None:
    choosing.floyd(
        lambda top: int(bounded(words, wrapped(top)).astype(np.int64)), population, *rest
    )


def bounded(words: np.ndarray, top: np.uint64) -> np.uint64:
    """From 0 to `top`. Compiled code has the usual case in place, and calls `by_lemire` if not."""
    return by_lemire(words, top)


def by_lemire(words: np.ndarray, top: np.uint64) -> np.uint64:
    return _lemire(lambda: half_word(words), 32, top) if top <= HALF else _wide_lemire(words, top)


def _lemire(draw: Callable[[], int], bits: int, top: np.uint64) -> np.uint64:
    """Lemire's multiply and reject, from 0 to `top`, on draws of at most 32 bits."""
    if top == 0:
        return top
    count, mask = top + np.uint64(1), np.uint64(2**bits - 1)
    while True:
        product = np.uint64(draw()) * count
        low = product & mask
        if low >= count or low >= np.uint64(2**bits) % count:
            return product >> np.uint64(bits)


def _wide_lemire(words: np.ndarray, top: np.uint64) -> np.uint64:
    """`_lemire` on 64-bit draws, whose products have 128 bits."""
    if ~top == 0:
        return next_word(words)
    count = top + np.uint64(1)
    while True:
        word = next_word(words)
        low = np.multiply(word, count)  # Unlike `*`, this wraps without a warning.
        if low >= count or low >= ~top % count:
            return multiply_high(word, count)
