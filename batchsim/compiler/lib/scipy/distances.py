"""The common distances of `scipy.spatial`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial
from scipy.spatial import distance

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import overload


def _between(u: np.ndarray, v: np.ndarray, metric: str, p: float = 2) -> Any:
    if metric == "euclidean" or (metric == "minkowski" and p == 2):
        return np.sqrt(np.sum(np.square(u - v)))
    if metric == "sqeuclidean":
        return np.sum(np.square(u - v))
    if metric == "cityblock" or (metric == "minkowski" and p == 1):
        return np.sum(abs(u - v))
    if metric == "chebyshev" or (metric == "minkowski" and p == np.inf):
        return np.max(abs(u - v))
    if metric == "minkowski":
        return np.sum(abs(u - v) ** p) ** (1 / p)
    if metric == "cosine":
        return np.clip(1 - u @ v / np.sqrt((u @ u) * (v @ v)), 0, 2)
    if metric == "hamming":
        return np.mean(u != v)
    raise Unsupported("this metric cannot be compiled")


def _vector(u: ArrayLike) -> np.ndarray:
    if np.ndim(u) != 1:
        raise ValueError("a distance is between arrays of one axis")
    return np.asarray(u)


def _floats(u: ArrayLike) -> np.ndarray:
    return _vector(u) * 1.0


def _points(x: ArrayLike) -> np.ndarray:
    if np.ndim(x) != 2:
        raise ValueError("the points must be the rows of an array of two axes")
    return np.asarray(x, float)


@overload(distance.euclidean)
def _euclidean(u: ArrayLike, v: ArrayLike) -> Any:
    gap = _vector(u) - _vector(v)
    if not np.isfinite(gap).all():
        raise ValueError("array must not contain infs or NaNs")
    length = np.sqrt(np.sum(np.square(gap.astype(float))))
    return float(length.astype(gap.dtype)) if gap.dtype.kind == "f" else length


overload(distance.cityblock)(lambda u, v: _between(_vector(u), _vector(v), "cityblock"))
overload(distance.chebyshev)(lambda u, v: _between(_vector(u), _vector(v), "chebyshev"))
overload(distance.hamming)(lambda u, v: _between(_vector(u), _vector(v), "hamming"))
overload(distance.sqeuclidean)(lambda u, v: _between(_floats(u), _floats(v), "sqeuclidean"))
overload(distance.cosine)(lambda u, v: _between(_floats(u), _floats(v), "cosine"))


@overload(distance.cdist)
def _cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", *, p: float = 2) -> np.ndarray:
    first, second = _points(XA), _points(XB)
    if first.shape[1] != second.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    result = np.empty((len(first), len(second)))
    for row in range(len(first)):
        for column in range(len(second)):
            result[row, column] = _between(first[row], second[column], metric, p)
    return result


@overload(distance.pdist)
def _pdist(X: ArrayLike, metric: str = "euclidean", *, p: float = 2) -> np.ndarray:
    points = _points(X)
    result, place = np.empty(len(points) * (len(points) - 1) // 2), 0
    for row in range(len(points)):
        for column in range(row + 1, len(points)):
            result[place] = _between(points[row], points[column], metric, p)
            place += 1
    return result


@overload(distance.squareform)
def _squareform(X: ArrayLike) -> np.ndarray:
    if (pairs := np.asarray(X)).ndim != 1:
        raise Unsupported("squareform compiles only for the result of pdist")
    size = int((8 * len(pairs) + 1) ** 0.5 + 1) // 2
    if size * (size - 1) != 2 * len(pairs):
        raise ValueError("the array does not have one distance for each pair")
    result, place = np.zeros((size, size), pairs.dtype), 0
    for row in range(size):
        for column in range(row + 1, size):
            result[row, column] = result[column, row] = pairs[place]
            place += 1
    return result


overload(spatial.distance_matrix)(lambda x, y, p=2: _cdist(x, y, "minkowski", p=p))
