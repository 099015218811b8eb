"""Polynomials. `np.polyval` and `np.roots` take the highest power first, the others the lowest."""

import operator
from typing import Any

import numpy as np
from numpy.polynomial import polynomial, polyutils
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar
from batchsim.compiler.lib.numpy.layout import ordered_like
from batchsim.compiler.lib.registry import overload


@overload(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> ArrayOrScalar:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@overload(np.roots)
def _roots(p: ArrayLike) -> np.ndarray:
    """The eigenvalues of the companion matrix, and a zero for each zero that `p` ends with."""
    p = np.atleast_1d(p)
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    if p.dtype == np.float32:
        raise Unsupported("compiled code can take the roots of float64 or integer coefficients")
    places = np.flatnonzero(p)
    if len(places) == 0:
        return np.zeros(0)
    kept = p[places[0] : places[-1] + 1].astype(np.float64)
    companion = np.eye(len(kept) - 1, k=-1)
    companion[:1] = -kept[1:] / kept[0]
    roots = np.linalg.eigvals(companion)
    if np.any(np.imag(roots) != 0):
        raise ValueError(
            "compiled code can find the roots of a polynomial only if they are all real"
        )
    return np.concatenate((np.real(roots), np.zeros(len(p) - places[-1] - 1)))


@overload(polyutils.trimseq)
def _trimmed(seq: np.ndarray) -> np.ndarray:
    """Without the zeros at its end, but for the first item."""
    if not isinstance(seq, np.ndarray) or seq.ndim != 1:
        raise Unsupported("compiled code can trim only a vector")
    length = len(seq)
    while length > 1 and seq[length - 1] == 0:
        length -= 1
    return seq[:length]


def _floats(c: ArrayLike) -> np.ndarray:
    c = np.array(c, ndmin=1)
    return c if c.dtype.kind == "f" else c.astype(np.float64)


def _series(c1: ArrayLike, c2: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Trimmed copies, of one dtype."""
    both = [np.atleast_1d(c1), np.atleast_1d(c2)]
    for c in both:
        if c.ndim != 1 or c.size == 0 or c.dtype == bool:
            raise ValueError("coefficients must be a vector of numbers, and at least one")
    dtype = np.result_type(*[_floats(c) for c in both])
    return _trimmed(both[0]).astype(dtype), _trimmed(both[1]).astype(dtype)


def _sum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    total = np.zeros(max(len(a), len(b)), a.dtype)
    total[: len(a)] = a
    total[: len(b)] += b
    return _trimmed(total)


@overload(polynomial.polysub)
def _polysub(c1: ArrayLike, c2: ArrayLike) -> np.ndarray:
    a, b = _series(c1, c2)
    return _sum(a, -b)


overload(polynomial.polyadd)(lambda c1, c2: _sum(*_series(c1, c2)))
overload(polynomial.polymul)(lambda c1, c2: _trimmed(np.convolve(*_series(c1, c2))))


@overload(polynomial.polydiv)
def _polydiv(c1: ArrayLike, c2: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a, b = _series(c1, c2)
    if b[-1] == 0:
        raise ZeroDivisionError
    if len(a) < len(b):
        return a[:1] * 0, a
    if len(b) == 1:
        return a / b[-1], a[:1] * 0
    degree, monic = len(b) - 1, b[:-1] / b[-1]
    for top in range(len(a) - 1, degree - 1, -1):
        a[top - degree : top] -= monic * a[top]
    return a[degree:] / b[-1], _trimmed(a[:degree])


@overload(polynomial.polyint)
def _polyint(c: ArrayLike, m: int = 1) -> np.ndarray:
    result = _floats(c)
    if operator.index(m) < 0:
        raise ValueError("The order of integration must be non-negative")
    for _ in range(m):
        if len(result) != 1 or np.any(result != 0):
            raised = np.empty((len(result) + 1, *result.shape[1:]), result.dtype)
            raised[0] = result[0] * 0
            for power in range(1, len(raised)):
                raised[power] = result[power - 1] / power
            raised[0] -= polynomial.polyval(0, raised)  # The constant, which is NaN if any item is.
            result = raised
    return ordered_like(result, c)


@overload(polynomial.polyval)
def _ascending_polyval(x: Any, c: ArrayLike, tensor: bool = True) -> ArrayOrScalar:
    c, x = _floats(c), np.asarray(x) if isinstance(x, tuple | list) else x
    if isinstance(x, np.ndarray) and tensor:
        c = c.reshape(c.shape + (1,) * x.ndim)
    total = c[-1] + x * 0
    for power in range(len(c) - 2, -1, -1):
        total = c[power] + total * x
    return total
