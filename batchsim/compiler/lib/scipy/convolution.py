"""The convolutions of `scipy.signal`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import signal

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import overload
from batchsim.compiler.lib.scipy.windows import padded_as, weighted_sums

_PADDINGS = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _slid(
    array: ArrayLike, weights: ArrayLike, mode: str, boundary: str, fill: Any, leans_right: bool
) -> np.ndarray:
    """A correlation. With `leans_right`, "same" pads the end more, and otherwise the start."""
    dtype = np.result_type(np.asarray(array), np.asarray(weights))
    array, weights = np.asarray(array, dtype), np.asarray(weights, dtype)
    if dtype.kind == "b" or boundary not in _PADDINGS:
        raise Unsupported("this convolution cannot be compiled: it needs numbers, and a boundary")
    if array.ndim != weights.ndim or mode not in ("full", "same", "valid"):
        raise ValueError("the arrays must have as many axes, and the mode be full, same or valid")
    if mode == "valid":
        gaps = tuple([n - width for n, width in zip(array.shape, weights.shape, strict=True)])
        if min(gaps) >= 0:
            return weighted_sums(array, weights, dtype.kind != "f")
        if max(gaps) > 0:
            raise ValueError("in the mode 'valid', one array must fit inside the other")
        return np.flip(weighted_sums(weights, array, dtype.kind != "f")).copy()
    widths = [(n - 1, n - 1) for n in weights.shape]
    if mode == "same":
        widths = [((n - leans_right) // 2, (n - 1 + leans_right) // 2) for n in weights.shape]
    padded = padded_as(array, widths, _PADDINGS[boundary], fill)
    return weighted_sums(padded, weights, dtype.kind != "f")


def _plane(x: ArrayLike) -> np.ndarray:
    if np.ndim(x) != 2:
        raise ValueError("both arrays must have two axes")
    return np.asarray(x)


@overload(signal.convolve2d)
def _convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    return _slid(_plane(in1), _plane(in2)[::-1, ::-1], mode, boundary, fillvalue, False)


@overload(signal.correlate2d)
def _correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    return _slid(_plane(in1), _plane(in2), mode, boundary, fillvalue, True)


overload(signal.convolve)(
    lambda in1, in2, mode="full": _slid(in1, np.flip(in2), mode, "fill", 0, False)
)
overload(signal.correlate)(lambda in1, in2, mode="full": _slid(in1, in2, mode, "fill", 0, False))
