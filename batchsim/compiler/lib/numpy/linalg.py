"""Overloads of `np.linalg`, for small matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Axis
from batchsim.compiler.lib.numpy.rearranging import is_known
from batchsim.compiler.lib.registry import overload


def _floats(a: ArrayLike) -> np.ndarray:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(np.float64)


@overload(np.linalg.norm)
def _norm(
    x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False
) -> ArrayOrScalar:
    x = _floats(x)
    is_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple)
    if ord is None or (ord == "fro" if is_matrix else ord == 2):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if is_matrix:
        if axis is not None or keepdims or ord not in (1, 2, np.inf):
            raise Unsupported("of a matrix, rules can take the Frobenius, 1, 2 and infinity norms")
        if ord == 2:
            return _singular_values(x)[0]
        return np.max(np.sum(np.abs(x), 0 if ord == 1 else 1))
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    total = np.sum(np.abs(x) ** ord if ord else (x != 0).astype(x.dtype), axis, keepdims=keepdims)
    return total ** (1 / ord) if ord else total


def _square(a: ArrayLike) -> np.ndarray:
    """`a` as an array, which must be a square matrix or a stack of them."""
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _single(a: np.ndarray) -> np.ndarray:
    """`a`, which must not be a stack of matrices."""
    if a.ndim > 2:
        raise Unsupported("rules can take this of one matrix at a time")
    return a


def _eliminate(rows: np.ndarray) -> np.float64 | np.ndarray:
    """Gaussian elimination of the leading square, in place. Returns the sign of the row swaps."""
    sign: np.float64 | np.ndarray = np.float64(1.0)
    for column in range(len(rows)):
        top = rows[column, column:]
        for other in range(column + 1, len(rows)):  # Swap the largest up, without a branch.
            row = rows[other, column:]
            swaps = abs(row[0]) > abs(top[0])
            top[:], row[:] = np.where(swaps, row, top), np.where(swaps, top, row)
            sign = np.where(swaps, -sign, sign)
        inverse = np.where(top[0] == 0, 0.0, 1.0 / top[0])
        for other in range(column + 1, len(rows)):
            rows[other, column + 1 :] -= rows[other, column] * inverse * top[1:]
    return sign


@overload(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    a, b = _floats(_square(a)), _floats(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    size, stack = a.shape[-1], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
    system = np.concatenate((a, b), -1, dtype=np.float64)
    for index in np.ndindex(stack):
        rows = system[index]
        _eliminate(rows)
        if np.any(np.diagonal(rows) == 0):
            raise np.linalg.LinAlgError("Singular matrix")
        for row in range(size - 1, -1, -1):
            rows[row, size:] *= 1.0 / rows[row, row]
            for above in range(row):
                rows[above, size:] -= rows[above, row] * rows[row, size:]
    return system[..., size:].astype(np.result_type(a, b))


@overload(np.linalg.inv)
def _inv(a: ArrayLike) -> np.ndarray:
    a = _floats(_square(a))
    return _solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@overload(np.linalg.det)
def _det(a: ArrayLike) -> ArrayOrScalar:
    a = _floats(_square(a))
    system, result = a.astype(np.float64), np.empty(a.shape[:-2], a.dtype)
    for index in np.ndindex(result.shape):
        result[index] = _eliminate(system[index]) * np.prod(np.diagonal(system[index]))
    return result if result.ndim else result[()]


@overload(np.linalg.cholesky)
def _cholesky(a: ArrayLike) -> np.ndarray:
    a = _floats(_square(a))
    size = len(_single(a))
    lower = np.zeros((size, size))
    for row in range(size):
        for column in range(row + 1):
            rest = a[row, column] - lower[row, :column] @ lower[column, :column]
            if row == column and not rest > 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            lower[row, column] = np.sqrt(rest) if row == column else rest / lower[column, column]
    return lower.astype(a.dtype)


@overload(np.linalg.matrix_power)
def _matrix_power(a: np.ndarray, n: int) -> np.ndarray:
    a = np.linalg.inv(a) if n < 0 else _square(a)
    result = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    for _ in range(abs(n)):
        result = result @ a
    return result


@overload(np.linalg.eigvalsh)
def _eigvalsh(a: ArrayLike) -> np.ndarray:
    """Jacobi's method: rotate pairs of rows and columns until only the diagonal is left."""
    given = _floats(_single(_square(a)))
    a = (np.tril(given) + np.tril(given, -1).T).astype(np.float64)
    for _ in range(30):
        if not np.sum(np.tril(a, -1) ** 2) > 1e-34 * np.sum(a**2):
            break
        for p in range(len(a)):
            for q in range(p):
                angle = 0.5 * np.arctan(2 * a[p, q] / (a[p, p] - a[q, q])) if a[p, q] else 0.0
                _rotate(a, p, q, angle)
                _rotate(a.T, p, q, angle)
    return np.sort(np.diagonal(a)).astype(given.dtype)


@overload(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.dot(_multi_dot(arrays[:-1]), arrays[-1])


def _orthogonalised(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(b, v) with a = v.T @ b, where v is orthogonal and so are the rows of b (Hestenes)."""
    count, width = _single(a).shape
    rows = np.concatenate((a, np.eye(count)), 1)
    for _ in range(30):
        is_done = True
        for p in range(count):
            for q in range(p):
                first, second = rows[p, :width], rows[q, :width]
                product, squares = first @ second, (first @ first, second @ second)
                if product**2 > 1e-31 * squares[0] * squares[1]:
                    angle, is_done = 0.5 * np.arctan(2 * product / (squares[0] - squares[1])), False
                    _rotate(rows, p, q, angle)
        if is_done:
            break
    return rows[:, :width], rows[:, width:]


def _rotate(m: np.ndarray, p: int, q: int, angle: float) -> None:
    """A Givens rotation of rows `p` and `q`, in place."""
    cos, sin = np.cos(angle), np.sin(angle)
    m[p], m[q] = cos * m[p] + sin * m[q], cos * m[q] - sin * m[p]


@overload(np.linalg.svdvals)
def _singular_values(x: ArrayLike) -> np.ndarray:
    x = _floats(x)
    rows, _ = _orthogonalised(x if x.shape[0] <= x.shape[1] else x.T)
    return np.sort(_norm(rows, axis=1))[::-1].astype(x.dtype)


@overload(np.linalg.pinv)
def _pinv(a: ArrayLike, rcond: float | np.floating = 1e-15) -> np.ndarray:
    a = _floats(a)
    is_tall = is_known(a.shape[0] > a.shape[1]) and a.shape[0] > a.shape[1]
    rows, turned = _orthogonalised(a.T if is_tall else a)
    squares = np.sum(rows * rows, 1)
    scale = np.where(squares > rcond**2 * squares.max(), 1 / squares, 0.0)
    result = ((rows.T * scale) @ turned).astype(a.dtype)
    return result.T if is_tall else result


@overload(np.linalg.matrix_rank)
def _matrix_rank(A: ArrayLike) -> np.integer:
    values = _singular_values(A)
    return np.sum(values > values[0] * max(np.shape(A)) * np.finfo(values.dtype).eps)


@overload(np.linalg.lstsq)
def _lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[np.ndarray, np.ndarray, np.int32, np.ndarray]:
    a, b, values = _floats(a), _floats(b), _singular_values(a)
    cut = np.finfo(np.float64).eps * max(a.shape) if rcond is None else rcond
    solution, rank = _pinv(a, cut) @ b, np.sum(values > values[0] * cut)
    residuals = np.atleast_1d(np.sum((a @ solution - b) ** 2, 0))
    # NumPy gives residuals only for an overdetermined system of full rank.
    kept = len(residuals) * int(rank == a.shape[1] < len(a))
    return solution, residuals[:kept], np.int32(rank), values


overload(np.linalg.cond)(lambda x: _singular_values(x)[0] / _singular_values(x)[-1])


@overload(np.linalg.svd)
def _svd(a: ArrayLike, *, compute_uv: bool) -> np.ndarray:
    """Only for `compute_uv=False`.

    A call without the keyword does not match this overload, and goes to LAPACK. That gives the
    singular vectors the same signs as in NumPy.
    """
    if compute_uv:
        raise Unsupported("leave out compute_uv=True, which is the default")
    return _singular_values(a)
