"""Triangular and diagonal matrices, and other arrays that are cut or laid out from a given one.

`rearranging` takes some of these first, where the shape and the arguments are constants.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.lib.registry import overload

Indices = tuple[np.ndarray, ...]


@overload(np.tri)
def _tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> np.ndarray:
    return (np.arange(N)[:, None] + k >= np.arange(N if M is None else M)).astype(dtype)


def _below(m: np.ndarray, k: int) -> np.ndarray:
    """The mask of the lower triangle of each matrix. A vector stands for a square of its rows."""
    if m.ndim == 0:
        raise TypeError("a triangle needs an array with at least one axis")
    return _tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


@overload(np.tril)
def _tril(m: ArrayLike, k: int = 0) -> np.ndarray:
    m = np.asarray(m)
    return np.where(_below(m, k), m, m.dtype.type(0))


@overload(np.triu)
def _triu(m: ArrayLike, k: int = 0) -> np.ndarray:
    m = np.asarray(m)
    return np.where(_below(m, k - 1), m.dtype.type(0), m)


def _places(mask: np.ndarray) -> Indices:
    return tuple([each.copy() for each in np.nonzero(mask)])


@overload(np.tril_indices)
def _tril_indices(n: int, k: int = 0, m: int | None = None) -> Indices:
    return _places(_tri(n, m, k, bool))


@overload(np.triu_indices)
def _triu_indices(n: int, k: int = 0, m: int | None = None) -> Indices:
    return _places(~_tri(n, m, k - 1, bool))


def _sides(arr: np.ndarray, k: int) -> tuple[int, int, int]:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape[0], k, arr.shape[1]


overload(np.tril_indices_from)(lambda arr, k=0: np.tril_indices(*_sides(arr, k)))
overload(np.triu_indices_from)(lambda arr, k=0: np.triu_indices(*_sides(arr, k)))
overload(np.diagflat)(lambda v, k=0: np.diag(np.ravel(v), k))


@overload(np.resize)
def _resize(a: ArrayLike, new_shape: Any) -> np.ndarray:
    items = np.ravel(a)
    result = np.zeros(new_shape, items.dtype)
    flat = result.reshape(-1)
    for place in range(len(flat) if len(items) else 0):
        flat[place] = items[place % len(items)]
    return result


@overload(np.dsplit)
def _dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[np.ndarray]:
    if np.ndim(ary) < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return np.split(ary, indices_or_sections, 2)


@overload(np.vander)
def _vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> np.ndarray:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    powers = result if increasing else result[:, ::-1]
    for n in range(1, result.shape[1]):
        powers[:, n] = powers[:, n - 1] * x
    return result


@overload(np.asarray_chkfinite)
def _asarray_chkfinite(a: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


# The old names that this version of NumPy still has, with their new ones.
for _old, _new in (("row_stack", np.vstack), ("trapz", np.trapezoid)):
    if _old in vars(np):
        overload(vars(np)[_old])(lambda *args, _f=_new, **options: _f(*args, **options))
if "in1d" in vars(np):
    overload(vars(np)["in1d"])(
        lambda ar1, *args, **options: np.isin(np.ravel(ar1), *args, **options)
    )
