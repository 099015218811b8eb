"""The `rng` of a task with `numpy_streams = True`, which equals NumPy's draw for draw."""

import math
from collections.abc import Callable

import numpy as np

from batchsim.compiler.lib.random import reals, ziggurat
from batchsim.compiler.lib.random.bits import multiply_high, next_word
from batchsim.compiler.lib.random.choosing import UpTo
from batchsim.compiler.lib.random.methods import Generator

_HALF = 2**32 - 1


class NumPyGenerator(Generator):
    """NumPy splits a 64-bit word between two 32-bit draws, so a fifth word keeps the unused half.

    It holds that half plus 2³², or zero if there is none.
    """

    WORDS = 5

    def _half_word(self) -> int:
        kept = int(self.words[4])
        if kept:
            self.words[4] = 0
            return kept & _HALF
        word = next_word(self.words)
        self.words[4] = word >> np.uint64(32) | np.uint64(2**32)
        return int(word & np.uint64(_HALF))

    def _up_to(self, top: int) -> int:
        if np.uint64(top) <= np.uint64(_HALF):
            return _lemire(self._half_word, 32, top)
        return _wide_lemire(self.words, np.uint64(top))

    def _up_to_in(self, bits: int) -> UpTo:
        if bits >= 32:
            return self._up_to
        # NumPy cuts narrow draws from a half word, and drops what is left when the call ends.
        # This holds the bits that are left, below a leading 1 that marks how many there are.
        unused = np.ones(1, np.int64)

        def piece() -> int:
            held = int(unused[0]) if unused[0] > 1 else self._half_word() | 2**32
            unused[0] = held >> bits
            return held & (2**bits - 1)

        return lambda top: _lemire(piece, bits, top)

    def _swap_index(self, top: int) -> int:
        """Shuffles mask a draw to the width of `top`, and reject what is still too large."""
        mask = top
        for shift in (1, 2, 4, 8, 16):
            mask |= mask >> shift
        while True:
            index = self._half_word() & mask
            if index <= top:
                return index

    def _normal(self, loc: float, scale: float) -> float:
        return loc + scale * reals.standard_normal(self.words)

    def _standard_normal_32(self) -> float:
        """The ziggurat of `reals.standard_normal`, on half words and in single precision."""
        accepted, widths, densities = ziggurat.NORMAL_32
        while True:
            bits = self._half_word()
            layer, size = bits & 0xFF, bits >> 9
            x = float(np.float32(size) * widths[layer])
            x = -x if bits >> 8 & 1 else x
            if size < int(accepted[layer]):
                return x
            if layer == 0:
                tail = self._normal_tail_32()
                return -tail if size >> 8 & 1 else tail
            rise = (densities[layer - 1] - densities[layer]) * np.float32(self._unit_32())
            if float(rise + densities[layer]) < math.exp(-0.5 * x * x):
                return x

    def _normal_tail_32(self) -> float:
        while True:
            x = np.float32(ziggurat.NORMAL_TAIL_INVERSE) * np.float32(-math.log1p(-self._unit_32()))
            y = np.float32(-math.log1p(-self._unit_32()))
            if y + y > x * x:
                return float(np.float32(ziggurat.NORMAL_TAIL) + x)


def _lemire(draw: Callable[[], int], bits: int, top: int) -> int:
    """Lemire's multiply and reject, from 0 to `top`, on draws of at most 32 bits."""
    if top == 0:
        return 0
    count, mask = np.uint64(top + 1), np.uint64(2**bits - 1)
    while True:
        product = np.uint64(draw()) * count
        low = product & mask
        if low >= count or low >= np.uint64(2**bits) % count:
            return int(product >> np.uint64(bits))


def _wide_lemire(words: np.ndarray, top: np.uint64) -> int:
    """`_lemire` on 64-bit draws, whose products have 128 bits."""
    if ~top == 0:
        return int(next_word(words))
    count = top + np.uint64(1)
    while True:
        word = next_word(words)
        low = np.multiply(word, count)  # Unlike `*`, this wraps without a warning.
        if low >= count or low >= ~top % count:
            return int(multiply_high(word, count))
