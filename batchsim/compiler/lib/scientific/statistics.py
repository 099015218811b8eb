"""Covariances, and reductions that pass over NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis
from batchsim.compiler.lib.numpy.layout import in_open_order, ordered_like
from batchsim.compiler.lib.registry import overload

_KEEPS_A_LONE_ROW = np.lib.NumpyVersion(np.__version__) < "2.2.0"  # Of `m`, despite `rowvar`.


def _variables(m: ArrayLike, rowvar: bool, keeps_a_lone_row: bool) -> np.ndarray:
    """A row of float64 for each variable."""
    if np.ndim(m) > 2:
        raise ValueError("m has more than 2 dimensions")
    rows = np.array(m, np.float64, ndmin=2)
    is_one_variable = np.ndim(m) == 1 or (keeps_a_lone_row and len(rows) == 1)
    return rows if rowvar or is_one_variable else rows.T


def _covariances(m: ArrayLike, y: ArrayLike | None, rowvar: bool, ddof: int) -> np.ndarray:
    rows = _variables(m, rowvar, _KEEPS_A_LONE_ROW)
    if y is not None and len(rows):
        rows = np.concatenate((rows, _variables(y, rowvar, True)))
    gaps = rows - np.mean(rows, 1)[:, None]
    return (gaps @ gaps.T) * (1 / np.float64(max(rows.shape[1] - ddof, 0)))


@overload(np.cov)
def _cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> np.ndarray:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    result = _covariances(m, y, rowvar, int(not bias) if ddof is None else int(ddof))
    return result.reshape(()) if len(result) == 1 else result


@overload(np.corrcoef)
def _corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True) -> ArrayOrScalar:
    covariances = _covariances(x, y, rowvar, 1)
    if len(covariances) == 1:
        return covariances[0, 0] / covariances[0, 0]
    spreads = np.sqrt(np.diagonal(covariances))
    return np.clip(covariances / spreads[:, None] / spreads, -1, 1)


def _filled(a: ArrayLike, value: float) -> np.ndarray:
    """With this value in the place of each NaN."""
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a


@overload(np.nanprod)
def _nanprod(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> ArrayOrScalar:
    return np.prod(_filled(a, 1), axis, dtype, keepdims=keepdims)


overload(np.nancumsum)(lambda a, axis=None, dtype=None: np.cumsum(_filled(a, 0), axis, dtype))
overload(np.nancumprod)(lambda a, axis=None, dtype=None: np.cumprod(_filled(a, 1), axis, dtype))


def _searchable(a: ArrayLike, axis: int | None, worst: float) -> np.ndarray:
    if np.asarray(a).dtype.kind == "f" and np.size(a) and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return _filled(a, worst)


@overload(np.nanargmin)
def _nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ArrayOrScalar:
    return np.argmin(_searchable(a, axis, np.inf), axis, keepdims=keepdims)


@overload(np.nanargmax)
def _nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ArrayOrScalar:
    return np.argmax(_searchable(a, axis, -np.inf), axis, keepdims=keepdims)


@overload(np.nanvar)
def _nanvar(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> ArrayOrScalar:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    is_there = ~np.isnan(a)
    mean = np.sum(_filled(a, 0), axis, keepdims=True) / np.sum(is_there, axis, keepdims=True)
    gaps = np.where(is_there, a - mean.astype(a.dtype), 0)
    freedom = np.sum(is_there, axis, keepdims=keepdims) - ddof
    variance = np.sum(gaps * gaps, axis, keepdims=keepdims) / freedom
    return ordered_like(np.where(freedom > 0, variance, np.nan).astype(a.dtype), a)[()]


@overload(np.nanstd)
def _nanstd(
    a: ArrayLike, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False
) -> ArrayOrScalar:
    return np.sqrt(_nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _without_nan(function: Callable[[np.ndarray], Any], a: ArrayLike, axis: int | None) -> Any:
    """`function` of what is not NaN in each line. Its own axes come first, as a quantile's do."""
    a = np.asarray(a)
    if axis is not None and not isinstance(axis, int | np.integer):
        raise Unsupported("compiled code can take this along one axis, or over all of them")

    def one(line: np.ndarray) -> Any:
        if line.dtype.kind != "f":
            return function(line)
        is_kept = np.append(~np.isnan(line), np.all(np.isnan(line)))  # One NaN, if nothing else.
        return function(np.append(line, line.dtype.type(np.nan))[is_kept])

    if axis is None or a.ndim == 1:
        return one(a.ravel() if axis is None else np.moveaxis(a, axis, 0))
    if a.size == 0:
        raise ValueError(
            "compiled code cannot take a median or a quantile along an axis of an empty array"
        )
    lines = np.moveaxis(a, axis, -1)
    results = np.array([one(line) for line in lines.reshape(-1, lines.shape[-1])])
    results = np.moveaxis(results, 0, -1)
    return in_open_order(results.reshape(results.shape[:-1] + lines.shape[:-1]).copy())


overload(np.nanmedian)(lambda a, axis=None: _without_nan(np.median, a, axis))
overload(np.nanquantile)(
    lambda a, q, axis=None: _without_nan(lambda line: np.quantile(line, q), a, axis)
)
overload(np.nanpercentile)(
    lambda a, q, axis=None: _without_nan(lambda line: np.percentile(line, q), a, axis)
)
