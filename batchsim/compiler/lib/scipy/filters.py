"""The common filters of `scipy.ndimage`. Each computes in float64, and keeps its input's dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import overload
from batchsim.compiler.lib.scipy.windows import each_window, padded_as, weighted_sums

# What `np.pad` calls each mode.
_PADDINGS = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect"}
_PADDINGS |= {"constant": "constant", "wrap": "wrap"}


def _padded(
    array: np.ndarray, shape: tuple[int, ...], mode: str, cval: float, leans_right: bool = False
) -> np.ndarray:
    """With room for a window at each item. An even one reaches further back, unless it leans."""
    if not isinstance(mode, str) or mode not in _PADDINGS:
        raise Unsupported("this filter's mode cannot be compiled")
    if len(shape) != array.ndim:
        raise RuntimeError("the filter must have as many axes as the input")
    widths = [((n - leans_right) // 2, (n - 1 + leans_right) // 2) for n in shape]
    return padded_as(array, widths, _PADDINGS[mode], cval)


def _correlated(
    input: ArrayLike, weights: ArrayLike, mode: str, cval: float, leans_right: bool = False
) -> np.ndarray:
    array, weights = np.asarray(input), np.asarray(weights, float)
    if array.dtype.kind == "b":
        raise Unsupported("a filter of booleans cannot be compiled: use astype(int)")
    padded = _padded(array.astype(float), weights.shape, mode, cval, leans_right)
    return weighted_sums(padded, weights, True).astype(array.dtype)


def _along(input: ArrayLike, weights: ArrayLike, axis: int, mode: str, cval: float) -> np.ndarray:
    shape = [-1 if n == axis else 1 for n in range(np.ndim(input))]
    return _correlated(input, np.reshape(weights, tuple(shape)), mode, cval)


overload(ndimage.correlate)(
    lambda input, weights, *, mode="reflect", cval=0.0: _correlated(input, weights, mode, cval)
)
overload(ndimage.convolve)(
    lambda input, weights, *, mode="reflect", cval=0.0: _correlated(
        input, np.flip(weights), mode, cval, True
    )
)


@overload(ndimage.laplace)
def _laplace(input: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> np.ndarray:
    total = _along(input, (1, -2, 1), 0, mode, cval)
    for axis in range(1, np.ndim(input)):
        total += _along(input, (1, -2, 1), axis, mode, cval)
    return total


def _for_each_axis(value: Any, ndim: int) -> tuple[Any, ...]:
    return tuple(value) if np.ndim(value) else (value,) * ndim


def _smoothed(
    input: ArrayLike, widths: Any, weights_for: Callable[[Any], np.ndarray], mode: str, cval: float
) -> np.ndarray:
    result = np.array(input)
    if result.dtype.kind != "f":  # The last bit of a sum would decide how it is rounded down.
        raise Unsupported("this filter compiles only for floats: use astype(float)")
    for axis, width in zip(range(result.ndim), _for_each_axis(widths, result.ndim), strict=True):
        result = _along(result, weights_for(width), axis, mode, cval)
    return result


@overload(ndimage.uniform_filter)
def _uniform_filter(
    input: ArrayLike, size: Any = 3, *, mode: str = "reflect", cval: float = 0.0
) -> np.ndarray:
    return _smoothed(input, size, lambda n: np.full(max(n, 1), 1 / max(n, 1)), mode, cval)


@overload(ndimage.gaussian_filter)
def _gaussian_filter(
    input: ArrayLike, sigma: Any, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> np.ndarray:
    def bell(deviation: float) -> np.ndarray:
        radius = int(truncate * deviation + 0.5)
        heights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(deviation, 1e-15)) ** 2)
        return heights / heights.sum()

    return _smoothed(input, sigma, bell, mode, cval)


def _extremes(ufunc: np.ufunc, input: ArrayLike, size: Any, mode: str, cval: float) -> np.ndarray:
    result = np.array(input)
    shape = _for_each_axis(size, result.ndim)
    for _, items in each_window(_padded(result, shape, mode, cval), shape):
        ufunc(result, items, out=result)
    return result


for _function, _ufunc in (
    (ndimage.maximum_filter, np.maximum),
    (ndimage.minimum_filter, np.minimum),
):
    overload(_function)(
        lambda input, size, *, mode="reflect", cval=0.0, _by=_ufunc: _extremes(
            _by, input, size, mode, cval
        )
    )


def _neighbours(structure: Any, ndim: int) -> np.ndarray:
    """By default, those that share a side."""
    if structure is None:
        return abs(np.indices((3,) * ndim) - 1).sum(0) <= 1
    return np.asarray(structure) != 0


def _morphed(input: ArrayLike, structure: Any, iterations: int, grows: bool) -> np.ndarray:
    result = np.asarray(input) != 0
    mask = _neighbours(structure, result.ndim)
    mask = np.flip(mask) if grows else mask
    while True:
        padded = _padded(result.astype(np.int32), mask.shape, "constant", 0, grows)
        counts = weighted_sums(padded, mask, True)
        following = counts > 0 if grows else counts == mask.sum()
        iterations -= 1  # From 0 or less, it goes on until nothing changes.
        if iterations == 0 or (following == result).all():
            return following
        result[...] = following


for _function, _grows in ((ndimage.binary_dilation, True), (ndimage.binary_erosion, False)):
    overload(_function)(
        lambda input, structure=None, iterations=1, *, _grows=_grows: _morphed(
            input, structure, iterations, _grows
        )
    )


@overload(ndimage.label)
def _label(input: ArrayLike, structure: Any = None) -> tuple[np.ndarray, int]:
    """Each region is filled from its first item."""
    is_set = np.asarray(input) != 0
    mask = _neighbours(structure, is_set.ndim)
    if mask.shape != (3,) * is_set.ndim or (mask != np.flip(mask)).any():
        raise ValueError("the structure must be symmetric, with three items along each axis")
    bordered = np.pad(is_set, 1)
    places = np.arange(bordered.size).reshape(bordered.shape)
    corner = places[(slice(3),) * is_set.ndim]
    moves = corner.flatten() - corner[(1,) * is_set.ndim]
    is_move, is_open, count = mask.flatten(), bordered.flatten(), 0
    labels, waiting = np.zeros(bordered.size, np.int32), np.zeros(bordered.size, int)
    for first in range(len(is_open)):
        if is_open[first]:
            count, depth, waiting[0], is_open[first] = count + 1, 1, first, False
            while depth:
                depth -= 1
                labels[place := waiting[depth]] = count
                for n in range(len(moves)):
                    if is_move[n] and is_open[other := place + moves[n]]:
                        waiting[depth], is_open[other], depth = other, False, depth + 1
    return labels.reshape(bordered.shape)[(slice(1, -1),) * is_set.ndim].copy(), count
