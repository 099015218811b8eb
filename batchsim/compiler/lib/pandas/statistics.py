"""What pandas computes from one column of numbers. It passes over NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.lib.pandas.columns import IS_PANDAS_3, insist


def _floats(x: np.ndarray) -> np.ndarray:
    return x if x.dtype.kind == "f" else x.astype(float)


def _count(x: np.ndarray) -> Any:
    return np.sum(x == x)


def _mean(x: np.ndarray) -> Any:
    return np.nansum(x := _floats(x)) / x.dtype.type(_count(x))


def _var(x: np.ndarray, ddof: int = 1) -> Any:
    wide, count = x.astype(float), _count(x)
    squares = np.where(x == x, np.square(np.nansum(wide) / count - wide), 0)
    return _floats(x).dtype.type(squares.sum() / (count - ddof) if count > ddof else np.nan)


def _std(x: np.ndarray, ddof: int = 1) -> Any:
    return np.sqrt(_var(x, ddof))


def _extreme(ufunc: np.ufunc, x: np.ndarray) -> Any:
    if x.dtype.kind == "f":
        return ufunc.reduce(x, initial=np.nan)
    insist(len(x) > 0, "compiled code cannot give NaN for the extreme of no integers")
    return ufunc.reduce(x)


def _median(x: np.ndarray) -> Any:
    present = _floats(x[x == x])
    return np.median(present) if len(present) else present.dtype.type(np.nan)


REDUCTIONS: dict[str, Callable[..., object]] = {
    "sum": lambda x: np.nansum(x),
    "prod": lambda x: np.nanprod(x),
    "count": _count,
    "mean": _mean,
    "median": _median,
    "var": _var,
    "std": _std,
    "min": lambda x: _extreme(np.fmin, x),
    "max": lambda x: _extreme(np.fmax, x),
    "any": lambda x: np.any((x != 0) & (x == x)),
    "all": lambda x: np.all(x),
}
"""Each gives one number."""


def _shifted(x: np.ndarray, periods: int = 1) -> np.ndarray:
    insist(x.dtype.kind != "b" and periods != 0, "compiled code cannot shift flags, or by 0")
    result, kept = np.full(len(x), np.nan, _floats(x).dtype), max(len(x) - abs(periods), 0)
    start = max(periods, 0)
    result[start:][:kept] = x[max(-periods, 0) :][:kept]
    return result


def _difference(x: np.ndarray, periods: int = 1) -> np.ndarray:
    insist(x.dtype.kind == "f" or x.dtype == np.int64, "compiled code cannot diff small integers")
    return x - _shifted(x, periods)


def _filled_forwards(x: np.ndarray) -> np.ndarray:
    result = x.copy()
    for place in range(1, len(x)):
        if result[place] != result[place]:
            result[place] = result[place - 1]
    return result


def _change(x: np.ndarray, periods: int = 1) -> np.ndarray:
    x = x if IS_PANDAS_3 else _filled_forwards(x)
    return x / _shifted(x, periods) - 1


def _accumulated(ufunc: np.ufunc, x: np.ndarray) -> np.ndarray:
    if x.dtype.kind != "f":
        return ufunc.accumulate(x)
    start = np.nan if ufunc.identity is None else ufunc.identity
    return np.where(x == x, ufunc.accumulate(np.where(x == x, x, start)), np.nan)


def _clipped(x: np.ndarray, lower: Any = None, upper: Any = None) -> np.ndarray:
    return np.clip(x, lower, upper)


TRANSFORMS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: abs(x),
    "round": lambda x, decimals=0: np.round(x, decimals),
    "clip": _clipped,
    "astype": lambda x, dtype: x.astype(dtype),
    "isna": lambda x: x != x,
    "isnull": lambda x: x != x,
    "notna": lambda x: x == x,
    "fillna": lambda x, value: np.where(x == x, x, value) if x.dtype.kind == "f" else x,
    "ffill": _filled_forwards,
    "shift": _shifted,
    "diff": _difference,
    "pct_change": _change,
    "cumsum": lambda x: _accumulated(np.add, x),
    "cumprod": lambda x: _accumulated(np.multiply, x),
    "cummin": lambda x: _accumulated(np.fmin, x),
    "cummax": lambda x: _accumulated(np.fmax, x),
}
"""Each gives a column of the same length."""


def rolled(x: np.ndarray, name: str, window: int, least: int, keywords: Any) -> np.ndarray:
    """A reduction of the `window` items up to each, if at least so many of them are finite."""
    x = np.where(np.isfinite(x), x.astype(float), np.nan)
    result = np.full(len(x), np.nan)
    for end in range(1, len(x) + 1):
        if _count(items := x[max(end - window, 0) : end]) >= least:
            result[end - 1] = REDUCTIONS[name](items, **keywords)
    return result


def weighted_means(
    x: np.ndarray,
    com: Any = None,
    span: Any = None,
    alpha: Any = None,
    min_periods: int = 0,
    adjust: bool = True,
) -> np.ndarray:
    """`ewm(...).mean()`."""
    if (com is None) + (span is None) + (alpha is None) != 2:
        raise ValueError("ewm needs one of com, span and alpha")
    share = alpha if alpha is not None else 2 / (span + 1) if com is None else 1 / (com + 1)
    if not 0 < share <= 1:
        raise ValueError("the weights of ewm must decay")
    result, mean, weight, count = np.full(len(x), np.nan), 0.0, 0.0, 0
    for place, item in enumerate(x.astype(float)):
        weight *= 1 - share
        if np.isfinite(item):
            own = 1.0 if adjust else share
            mean = (weight * mean + own * item) / (weight + own)
            weight, count = weight + own if adjust else 1.0, count + 1
        else:
            insist(adjust or not count, "compiled code can pass over gaps in ewm only with adjust")
        if count >= max(min_periods, 1):
            result[place] = mean
    return result
