"""A float16 observation is stored as its bits, since kernels do not compute in that type."""

import numpy as np

from batchsim.compiler.marks import internal

BITS = "uint16"
_INFINITY, _NAN, _SIGN = 0x7C00, 0x7E00, 0x8000


@internal
def to_bits(numbers: np.ndarray) -> np.ndarray:
    """`numbers.astype(np.float16).view(np.uint16)`, in arithmetic that a rule may contain."""
    wide = numbers.astype(np.float64)
    size = np.where(np.abs(wide) < 2.0**16, np.abs(wide), 2.0**16)
    # Next to a power of two this may be out by one, which the carry below puts right.
    exponent = np.floor(np.log2(np.minimum(np.maximum(size, 2.0**-14), 2.0**15))).astype(np.int64)
    exponent = np.maximum(exponent, -14)
    steps = np.rint(size * (1 << (15 - exponent)) / 32).astype(np.int64)
    bits = np.where(np.isnan(wide), _NAN, np.minimum((exponent + 14) * 1024 + steps, _INFINITY))
    return np.asarray(bits + _SIGN * (np.copysign(1.0, wide) < 0)).astype(np.uint16)
