"""Overloads of `np.linalg` for small matrices: norms, and what comes from elimination."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis
from batchsim.compiler.lib.numpy.elimination import eliminated, lower_root, solved
from batchsim.compiler.lib.numpy.layout import ordered_like
from batchsim.compiler.lib.registry import intrinsic, overload


@intrinsic()
def result_of(function: Callable[..., Any], *fields: object) -> Any:
    """The named tuple that this function gives. NumPy does not export their classes."""
    return type(function([[1]]))(*fields)


def floats(a: ArrayLike) -> np.ndarray:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(np.float64)


def matrices(a: ArrayLike) -> np.ndarray:
    """`a` as floats. It must be a matrix, or a stack of them."""
    if np.ndim(a) < 2:
        raise LinAlgError("Array must be at least two-dimensional")
    return floats(a)


def square(a: ArrayLike) -> np.ndarray:
    a = matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def each_matrix(
    function: Callable[[np.ndarray], Sequence[ArrayLike]], a: np.ndarray, *shapes: Any
) -> tuple[np.ndarray, ...]:
    """The stacked results, of these shapes and of `a`'s dtype. `function` gets float64 copies."""
    results = tuple([np.empty((*a.shape[:-2], *shape), a.dtype) for shape in shapes])
    for index in np.ndindex(a.shape[:-2]):
        parts = function(a[index].astype(np.float64))
        for n in range(len(shapes)):
            results[n][index] = parts[n]
    return results if a.ndim < 4 else tuple([ordered_like(result, a) for result in results])


@overload(np.linalg.norm)
def _norm(
    x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False
) -> ArrayOrScalar:
    x, axis = floats(x), axis if axis is None or isinstance(axis, tuple) else (axis,)
    count = x.ndim if axis is None else len(axis)
    if count not in (1, 2) and (axis is not None or ord is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or (ord in ("fro", "f") if count == 2 else ord == 2):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if count == 2:
        axes: Any = (0, 1) if axis is None else axis
        norms = _matrix_norms(np.moveaxis(x, axes, (-2, -1)), ord)
        return ordered_like(np.expand_dims(norms, axes) if keepdims else norms, x)
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axis, keepdims=keepdims)
    power = x.dtype.type(ord)
    return np.sum(np.abs(x) ** power, axis, keepdims=keepdims) ** (1 / power)


def _matrix_norms(x: np.ndarray, ord: Any) -> ArrayOrScalar:
    if ord == "nuc":
        return np.sum(np.linalg.svdvals(x), -1)
    if ord not in (1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = (
        np.linalg.svdvals(x) if abs(ord) == 2 else np.sum(np.abs(x), -2 if abs(ord) == 1 else -1)
    )
    return np.max(sizes, -1, initial=0) if ord > 0 else np.min(sizes, -1)


@overload(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    a, b = square(a), floats(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    if b.ndim == 0:
        raise ValueError("solve: b does not have enough dimensions")
    size, stack = a.shape[-1], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
    if b.shape[-2] != size:
        raise ValueError("solve: the rows of a and b do not match")
    result = np.empty((*stack, size, b.shape[-1]), np.result_type(a, b))
    for index in np.ndindex(stack):
        result[index] = solved(a[index], b[index])
    return result if result.ndim < 4 else ordered_like(result, a, b)


@overload(np.linalg.inv)
def _inv(a: ArrayLike) -> np.ndarray:
    a = square(a)
    return _solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@overload(np.linalg.det)
def _det(a: ArrayLike) -> ArrayOrScalar:
    def one(m: np.ndarray) -> Any:
        sign, pivots = eliminated(m)
        return (sign * np.prod(pivots),)

    return each_matrix(one, square(a), ())[0][()]


@overload(np.linalg.slogdet)
def _slogdet(a: ArrayLike) -> Any:
    def one(m: np.ndarray) -> Any:
        sign, pivots = eliminated(m)
        if np.any(pivots == 0):
            return np.float64(0), np.float64(-np.inf)
        return sign * np.prod(np.where(pivots < 0, -1.0, 1.0)), np.sum(np.log(np.abs(pivots)))

    signs, logarithms = each_matrix(one, square(a), (), ())
    return result_of(np.linalg.slogdet, signs[()], logarithms[()])


@overload(np.linalg.cholesky)
def _cholesky(a: ArrayLike, /, *, upper: bool = False) -> np.ndarray:
    def one(m: np.ndarray) -> Any:
        return (np.transpose(lower_root(m.T)) if upper else lower_root(m),)

    a = square(a)
    return each_matrix(one, a, a.shape[-2:])[0]


@overload(np.linalg.matrix_power)
def _matrix_power(a: ArrayLike, n: int) -> np.ndarray:
    a = np.asarray(a)
    square(a)
    if not isinstance(n, int | np.integer):
        raise TypeError("exponent must be an integer")
    if n == 0:
        identity = np.empty_like(a)
        identity[...] = np.eye(a.shape[-1], dtype=a.dtype)
        return identity
    return _power(np.linalg.inv(a), -int(n)) if n < 0 else _power(a, int(n))


def _power(a: np.ndarray, n: int) -> np.ndarray:
    """By squaring, for `n` above 0. The first power is `a` itself, as in NumPy."""
    if n == 1:
        return a
    result = a.copy()
    for bit in range(n.bit_length() - 2, -1, -1):
        result[...] = result @ result @ a if n >> bit & 1 else result @ result
    return result if a.ndim < 4 else ordered_like(result, a)


@overload(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[np.ndarray]) -> np.ndarray:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    result = np.dot(arrays[0], arrays[1])
    for n in range(len(arrays) if len(arrays) > 2 else 0):
        if np.ndim(arrays[n]) != 2 and (np.ndim(arrays[n]) != 1 or 0 < n < len(arrays) - 1):
            raise LinAlgError("Array must be two-dimensional")
    for n in range(2, len(arrays)):
        result = np.dot(result, arrays[n])
    return result
