"""`interp1d`, and the splines of `scipy.interpolate` that are made outside the rules."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import overload

_STEPWISE = ("nearest", "nearest-up", "previous", "next")


def _piecewise(knots: np.ndarray, terms: np.ndarray, x: Any) -> Any:
    """`terms[:, n]` is the polynomial that starts at `knots[n]`, with its highest power first."""
    piece = min(max(np.searchsorted(knots, x, "right") - 1, 0), len(knots) - 2)
    total = terms[0, piece]
    for power in range(1, len(terms)):
        total = total * (x - knots[piece]) + terms[power, piece]
    return total


@overload(interpolate.interp1d, folds=False)
class _Interpolator:
    """One that the rules make is linear or stepwise. A constant may also be a spline."""

    STANDS_FOR = interpolate.interp1d

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: str = "linear",
        *,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
    ) -> None:
        if kind != "linear" and kind not in _STEPWISE:
            raise Unsupported("make this kind of interp1d beforehand, so that it is a constant")
        if np.ndim(x) != 1 or np.ndim(y) != 1:
            raise Unsupported("interp1d compiles only for x and y of one axis")
        if np.shape(x) != np.shape(y) or (bounds_error and isinstance(fill_value, str)):
            raise ValueError("x and y must be equally long, and only one of the options be given")
        order = np.argsort(x, kind="stable")
        self._x, self._y, self._kind = np.asarray(x)[order], np.asarray(y)[order] * 1.0, kind
        self._fill = _ends(fill_value)
        self._raises = self._fill is not None if bounds_error is None else bounds_error
        self._knots = self._terms = None

    x = property(lambda self: self._x)
    y = property(lambda self: self._y)

    def __call__(self, x: ArrayLike) -> np.ndarray:
        places = np.asarray(x) * 1.0
        result = np.empty(places.shape, self._at(self._x[0] * places.dtype.type(1)).dtype)
        for index in np.ndindex(places.shape):
            if not (places[index] < self._x[0] or places[index] > self._x[-1]):
                result[index] = self._at(places[index])
            elif self._raises:
                raise ValueError(f"{places[index]} is outside the range of the interpolation")
            elif self._fill is None:
                result[index] = self._at(places[index])
            else:
                result[index] = self._fill[0] if places[index] < self._x[0] else self._fill[1]
        return result

    def _at(self, at: Any) -> Any:
        x, y, kind = self._x, self._y, self._kind
        if self._knots is not None:
            return _piecewise(self._knots, self._terms, at)
        if kind == "linear":
            if self._fill is not None and y.dtype == float and x.dtype in (float, int):
                return np.interp(at, x, y)
            n = min(max(np.searchsorted(x, at), 1), len(x) - 1)
            return (y[n] - y[n - 1]) / (x[n] - x[n - 1]) * (at - x[n - 1]) + y[n - 1]
        if kind in ("previous", "next"):
            n = np.searchsorted(x, at, "right") - 1 if kind == "previous" else x.searchsorted(at)
            return y[n] if 0 <= n < len(x) else y.dtype.type(np.nan)
        middles = x[:-1] / 2 + x[1:] / 2
        return y[np.searchsorted(middles, at, "left" if kind == "nearest" else "right")]


def _ends(fill_value: Any) -> tuple[float, float] | None:
    """The values below and above the range. None where it is extrapolated."""
    if isinstance(fill_value, str):
        return None
    below, above = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
    return float(below), float(above)


def _attributes_of(real: Any) -> dict[str, Any]:
    if real.y.ndim != 1 or real.y.dtype.kind != "f":
        raise Unsupported("interp1d compiles only for real numbers along one axis")
    kind, knots, terms = real._kind, None, None
    if kind == "spline":
        pieces = interpolate.PPoly.from_spline(
            (real._spline.t, real._spline.c[:, 0], real._spline.k)
        )
        is_wide = np.diff(pieces.x) > 0
        knots, terms = np.unique(pieces.x), np.ascontiguousarray(pieces.c[:, is_wide])
        if (kind := real._spline.k) == 0:  # The last point has a piece of its own.
            knots, terms = np.append(real.x, np.inf), real.y[None, :].copy()
    attributes = {"_x": real.x.copy(), "_y": real.y.copy(), "_kind": kind}
    attributes |= {"_fill": _ends(real.fill_value), "_raises": bool(real.bounds_error)}
    return attributes | {"_knots": knots, "_terms": terms}


def _remade(own: dict[str, Any]) -> Any:
    options = {"bounds_error": own["_raises"], "fill_value": own["_fill"] or "extrapolate"}
    return interpolate.interp1d(own["_x"], own["_y"], own["_kind"], **options)


stand_ins.register(interpolate.interp1d, _Interpolator, _attributes_of, _remade)


class _Spline:
    _knots: np.ndarray
    _terms: np.ndarray
    _outside: bool | str
    """Whether it is extrapolated, or else "periodic"."""

    def __call__(self, x: ArrayLike) -> np.ndarray:
        places, first, last = np.asarray(x, float), self._knots[0], self._knots[-1]
        if self._outside == "periodic":
            places = np.asarray(first + (places - first) % (last - first))
        result = np.full(places.shape + self._terms.shape[2:], np.nan)
        for index in np.ndindex(places.shape):
            if self._outside is True or first <= places[index] <= last:
                result[index] = _piecewise(self._knots, self._terms, places[index])
        return result


def _register_spline(real: Any) -> None:
    def attributes_of(spline: Any) -> dict[str, Any]:
        if spline.axis or spline.c.dtype != float or spline.x[0] > spline.x[-1]:
            raise Unsupported("a spline compiles only for real numbers, with axis=0")
        return {
            "_knots": spline.x.copy(),
            "_terms": spline.c.copy(),
            "_outside": spline.extrapolate,
        }

    def remade(own: dict[str, Any]) -> Any:
        return real.construct_fast(own["_terms"], own["_knots"], own["_outside"])

    stand_in = type(f"_{real.__name__}", (_Spline,), {"STANDS_FOR": real})
    globals()[stand_in.__name__] = stand_in  # So that it can be pickled.
    stand_ins.register(real, stand_in, attributes_of, remade)


for _name in ("PPoly", "CubicSpline", "PchipInterpolator", "Akima1DInterpolator"):
    _register_spline(getattr(interpolate, _name))
