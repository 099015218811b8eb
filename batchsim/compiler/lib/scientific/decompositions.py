"""Factors, eigenvalues and singular values of small matrices, and what follows from those.

As in NumPy, the work is in float64. Eigenvectors and singular vectors come from LAPACK, through
Numba, since only that gives them NumPy's signs and order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.delegation import by_numba, unless_known
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar
from batchsim.compiler.lib.numpy.construction import is_known
from batchsim.compiler.lib.numpy.linalg import each_matrix, floats, matrices, result_of, square
from batchsim.compiler.lib.python.complex_numbers import joined
from batchsim.compiler.lib.registry import overload

_SWEEPS = 30  # The most rounds of Jacobi's rotations.
_EIG_IS_COMPLEX = np.linalg.eigvals([[1]]).dtype.kind == "c"  # From NumPy 2.5, always.


@overload(np.linalg.qr)
def _qr(a: ArrayLike, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported("in compiled code, the mode of qr must be 'reduced', 'complete' or 'r'")
    a = matrices(a)
    height, width = a.shape[-2:]
    inner = height if mode == "complete" else min(height, width)
    q, r = each_matrix(lambda m: _reflected(m, inner), a, (height, inner), (inner, width))
    return r if mode == "r" else result_of(np.linalg.qr, q, r)


def _reflected(r: np.ndarray, inner: int) -> tuple[np.ndarray, np.ndarray]:
    """Householder's reflections, with LAPACK's choice of signs."""
    q = np.eye(len(r))
    for n in range(min(r.shape)):
        first, rest = r[n, n], np.hypot.reduce(r[n + 1 :, n], initial=0.0)
        if rest != 0:
            pivot = -np.copysign(np.hypot(first, rest), first)
            normal, weight = r[n:, n] / (first - pivot), (pivot - first) / pivot
            normal[0] = 1.0
            r[n:, n + 1 :] -= np.outer(normal, weight * (normal @ r[n:, n + 1 :]))
            q[:, n:] -= np.outer(weight * (q[:, n:] @ normal), normal)
            r[n, n], r[n + 1 :, n] = pivot, 0.0
    return q[:, :inner], r[:inner]


def _by_lapack(
    function: Callable[[np.ndarray], Sequence[np.ndarray]], a: np.ndarray, *shapes: tuple[int, ...]
) -> tuple[np.ndarray, ...]:
    """`each_matrix`, for a function that calls Numba, which takes no empty matrix."""

    def one(matrix: np.ndarray) -> Sequence[np.ndarray]:
        if matrix.size == 0:
            return tuple([np.eye(*shape) if len(shape) == 2 else np.zeros(0) for shape in shapes])
        return function(matrix)

    return each_matrix(one, a, *shapes)


def _symmetric(m: np.ndarray) -> np.ndarray:
    """`m`, mirrored from its lower half."""
    return np.where(np.tri(len(m), dtype=bool), m, m.T)


@unless_known(np.linalg.eigh)
def _eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    if UPLO not in ("L", "l"):
        raise Unsupported("in compiled code, eigh reads the lower half: pass the transpose")
    a = square(a)
    shapes = a.shape[-1:], a.shape[-2:]
    found = _by_lapack(lambda m: by_numba(np.linalg.eigh, _symmetric(m)), a, *shapes)
    return result_of(np.linalg.eigh, *found)


def _as_eig_gives(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """Where NumPy's dtype would depend on the values, Numba has raised unless they are real."""
    return joined(real, imag) if _EIG_IS_COMPLEX else real


@unless_known(np.linalg.eig)
def _eig(a: ArrayLike) -> Any:
    a = square(a)
    vector, matrix = a.shape[-1:], a.shape[-2:]
    parts = _by_lapack(lambda m: by_numba(np.linalg.eig, m), a, vector, vector, matrix, matrix)
    return result_of(np.linalg.eig, _as_eig_gives(*parts[:2]), _as_eig_gives(*parts[2:]))


@unless_known(np.linalg.eigvals)
def _eigvals(a: ArrayLike) -> np.ndarray:
    a = square(a)
    vector = a.shape[-1:]
    return _as_eig_gives(*_by_lapack(lambda m: by_numba(np.linalg.eigvals, m), a, vector, vector))


@unless_known(np.linalg.svd)
def _svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return _singular_values(a)
    a = matrices(a)
    (height, width), least = a.shape[-2:], min(a.shape[-2:])
    outer = (height, width) if full_matrices else (least, least)
    shapes, is_full = ((height, outer[0]), (least,), (outer[1], width)), bool(full_matrices)
    return result_of(
        np.linalg.svd, *_by_lapack(lambda m: by_numba(np.linalg.svd, m, is_full), a, *shapes)
    )


def _rotate(m: np.ndarray, p: int, q: int, angle: float) -> None:
    """A Givens rotation of rows `p` and `q`, in place."""
    cos, sin = np.cos(angle), np.sin(angle)
    m[p], m[q] = cos * m[p] + sin * m[q], cos * m[q] - sin * m[p]


def _scale(m: np.ndarray) -> np.float64:
    """What to divide a matrix by, so that no product of four items overflows or underflows."""
    largest = np.max(np.abs(m), initial=0.0)
    return largest if largest > 1e50 or 0 < largest < 1e-50 else np.float64(1.0)


@overload(np.linalg.eigvalsh)
def _eigvalsh(a: ArrayLike, UPLO: str = "L") -> np.ndarray:
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = square(a) if UPLO in "Ll" else square(a).mT
    return each_matrix(lambda m: (_diagonalised(_symmetric(m)),), a, a.shape[-1:])[0]


def _diagonalised(a: np.ndarray) -> np.ndarray:
    """Jacobi's method: rotate pairs of rows and columns until only the diagonal is left."""
    a /= (scale := _scale(a))
    for _ in range(_SWEEPS):
        if not np.sum(np.tril(a, -1) ** 2) > 1e-34 * np.sum(a**2):
            break
        for p in range(len(a)):
            for q in range(p):
                angle = 0.5 * np.arctan(2 * a[p, q] / (a[p, p] - a[q, q])) if a[p, q] else 0.0
                _rotate(a, p, q, angle)
                _rotate(a.T, p, q, angle)
    return np.sort(np.diagonal(a)) * scale + 0 * np.sum(a)  # Any NaN reaches every value.


def _orthogonalised(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.float64]:
    """(b, v, s) with a = s v.T @ b, where v is orthogonal and so are the rows of b (Hestenes)."""
    if np.any(np.isnan(a)):
        raise LinAlgError("SVD did not converge")
    (count, width), scale = a.shape, _scale(a)
    rows = np.concatenate((a / scale, np.eye(count)), 1)
    for _ in range(_SWEEPS):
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
    return rows[:, :width], rows[:, width:], scale


def _is_tall(m: np.ndarray) -> bool:
    """Where it is known to be, its transpose has fewer rows to rotate."""
    return is_known(m.shape[0] > m.shape[1]) and m.shape[0] > m.shape[1]


@overload(np.linalg.svdvals)
def _singular_values(x: ArrayLike, /) -> np.ndarray:
    def one(m: np.ndarray) -> tuple[np.ndarray]:
        rows, _, scale = _orthogonalised(m.T if _is_tall(m) else m)
        return (np.sort(np.sqrt(np.sum(rows * rows, 1)))[::-1][: min(m.shape)] * scale,)

    x = matrices(x)
    return each_matrix(one, x, (min(x.shape[-2:]),))[0]


def _inverted(m: np.ndarray, cut: float) -> np.ndarray:
    """The pseudo-inverse, without the singular values up to `cut` times the largest."""
    rows, turned, scale = _orthogonalised(m.T if _is_tall(m) else m)
    squares = np.sum(rows * rows, 1)
    values = np.sqrt(squares)
    weights = np.where(values > cut * np.max(values, initial=0.0), 1 / squares / scale, 0.0)
    result = (rows.T * weights) @ turned
    return result.T if _is_tall(m) else result


def _one_number(x: Any) -> float:
    if np.ndim(x):
        raise Unsupported("in compiled code, a tolerance must be one number")
    return float(x)


@overload(np.linalg.pinv)
def _pinv(a: ArrayLike, rcond: float | None = None, *, rtol: Any = ...) -> np.ndarray:
    a = matrices(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rtol is None:
        rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    cut = _one_number(rcond if rcond is not None else 1e-15 if rtol is ... else rtol)
    return each_matrix(lambda m: (_inverted(m, cut),), a, a.shape[:-3:-1])[0]


@overload(np.linalg.matrix_rank)
def _matrix_rank(A: ArrayLike, tol: Any = None, *, rtol: Any = None) -> ArrayOrScalar | int:
    if rtol is not None and tol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if np.ndim(A) < 2:
        return int(np.any(np.not_equal(A, 0)))
    values = _singular_values(A)
    if tol is not None:
        return np.sum(values > np.asarray(tol)[..., None], -1)
    share = max(np.shape(A)[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol
    return np.sum(values > values[..., :1] * np.asarray(share)[..., None], -1)


@overload(np.linalg.lstsq)
def _lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[np.ndarray, np.ndarray, np.int32, np.ndarray]:
    dtype, a, b = np.result_type(floats(a), floats(b)), np.asarray(a, float), np.asarray(b, float)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    cut = np.finfo(dtype).eps * max(a.shape) if rcond is None else rcond
    cut = float(cut) if 0 < cut < 1 else 2.0**-53  # As in LAPACK.
    values, solution = _singular_values(a), _inverted(a, cut) @ b
    rank = np.sum(values > values[:1] * cut)
    residuals = np.atleast_1d(np.sum((a @ solution - b) ** 2, 0)).astype(dtype)
    # NumPy gives residuals only for an overdetermined system of full rank.
    kept = len(residuals) * int(rank == a.shape[1] < len(a))
    return solution.astype(dtype), residuals[:kept], np.int32(rank), values.astype(dtype)


@overload(np.linalg.cond)
def _cond(x: ArrayLike, p: Any = None) -> ArrayOrScalar:
    x = matrices(x)
    if x.shape[-2] * x.shape[-1] == 0:
        raise LinAlgError("cond is not defined on empty arrays")
    if p is None or p in (2, -2):
        values = _singular_values(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        inverse = each_matrix(_inverse_or_nan, square(x), x.shape[-2:])[0]
        ratio = np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
    is_singular = np.isnan(ratio) & ~np.any(np.isnan(x), (-2, -1))
    return np.where(is_singular, np.inf, ratio)[()]


def _inverse_or_nan(m: np.ndarray) -> tuple[np.ndarray]:
    return (np.linalg.inv(m) if np.linalg.slogdet(m)[0] else np.full(m.shape, np.nan),)
