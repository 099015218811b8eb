"""Less common functions, each a few lines in terms of others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.layout import in_open_order
from batchsim.compiler.lib.registry import overload


@overload(np.fromfunction, folds=False)
def _fromfunction(function: Callable[..., Any], shape: Any, *, dtype: DTypeLike = float) -> Any:
    grids = np.meshgrid(*[np.arange(length).astype(dtype) for length in shape], indexing="ij")
    return function(*grids)


@overload(np.indices)
def _indices(dimensions: Any, dtype: DTypeLike = int) -> np.ndarray:
    if min(dimensions) < 0:
        raise ValueError("negative dimensions are not allowed")
    lines = [np.arange(length) for length in dimensions]
    return np.array(np.meshgrid(*lines, indexing="ij"), dtype)


@overload(np.piecewise, folds=False)
def _piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: object) -> np.ndarray:
    items = np.asarray(x)
    if not isinstance(condlist, list) or np.ndim(condlist[0]) != items.ndim:
        raise Unsupported(
            "in compiled code, piecewise takes a list of conditions, each shaped as x"
        )
    masks = [np.ravel(condition) != 0 for condition in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks, 0))
    flat, result = items.flatten(), np.zeros(items.size, items.dtype)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif mask.any():
            result[mask] = piece(flat[mask], *args)
    return in_open_order(result.reshape(items.shape))


overload(np.linalg.matmul)(lambda x1, x2, /: np.matmul(x1, x2))


@overload(np.place, folds=False)
def _place(arr: np.ndarray, mask: ArrayLike, vals: ArrayLike) -> None:
    places, values = np.flatnonzero(mask), np.ravel(vals)
    if np.size(mask) != arr.size or (len(places) and not len(values)):
        raise ValueError("the mask must have the array's size, and there must be a value")
    for count in range(len(places)):
        arr.flat[places[count]] = values[count % len(values)]


@overload(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if np.ndim(filt) != 1 or trim not in ("f", "b", "fb"):
        raise Unsupported("in compiled code, trim_zeros takes one axis, and 'f', 'b' or 'fb'")
    start, stop = 0, len(filt)
    while "f" in trim and start < stop and filt[start] == 0:
        start += 1
    while "b" in trim and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]


@overload(np.packbits)
def _packbits(a: ArrayLike, /, *, bitorder: str = "big") -> np.ndarray:
    if np.asarray(a).dtype.kind == "f":
        raise TypeError("packbits takes integers or booleans")
    bits = np.ravel(a) != 0
    result = np.zeros((len(bits) + 7) // 8, np.uint8)
    for place in range(len(bits)):
        result[place // 8] += np.uint8(int(bits[place]) << _shift(place % 8, bitorder))
    return result


@overload(np.unpackbits)
def _unpackbits(a: ArrayLike, /, *, bitorder: str = "big") -> np.ndarray:
    if np.asarray(a).dtype != np.uint8:
        raise TypeError("unpackbits takes uint8")
    shifts = _shift(np.arange(8, dtype=np.uint8), bitorder)
    return (np.ravel(a)[:, None] >> shifts & 1).flatten()


def _shift(place: Any, bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError("bitorder must be 'big' or 'little'")
    return 7 - place if bitorder == "big" else place


@overload(np.polyfit)
def _polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> np.ndarray:
    """The powers are scaled to one length, which keeps the problem well conditioned."""
    places, heights = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if places.ndim != 1 or heights.ndim != 1:
        raise Unsupported("in compiled code, polyfit takes arrays of one axis")
    if len(places) != len(heights) or not len(places):
        raise TypeError("x and y must be equally long, and not empty")
    powers = np.vander(places, deg + 1)
    lengths = np.sqrt((powers * powers).sum(0))
    cutoff = len(places) * np.finfo(places.dtype).eps
    return np.linalg.lstsq(powers / lengths, heights, cutoff)[0] / lengths


@overload(np.histogram2d)
def _histogram2d(x: ArrayLike, y: ArrayLike, bins: Any = 10, range: Any = None) -> Any:
    counts: Any = (bins, bins) if np.isscalar(bins) else bins
    if range is None or len(counts) != 2 or np.ndim(counts[0]) or np.ndim(counts[1]):
        raise Unsupported("in compiled code, histogram2d needs a range, and numbers of bins")
    across, down = [
        np.linspace(low, high, n + 1) for (low, high), n in zip(range, counts, strict=True)
    ]
    result = np.zeros((counts[0], counts[1]))
    for a, b in zip(np.ravel(x), np.ravel(y), strict=True):
        if across[0] <= a <= across[-1] and down[0] <= b <= down[-1]:
            result[_bin(across, a), _bin(down, b)] += 1
    return in_open_order(result), across, down


def _bin(edges: np.ndarray, value: Any) -> int:
    """The last has both of its edges."""
    return min(int(np.searchsorted(edges, value, "right")), len(edges) - 1) - 1
