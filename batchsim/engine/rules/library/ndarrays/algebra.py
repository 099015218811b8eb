"""Products of vectors and matrices, and small linear algebra."""

from typing import Any

import numpy as np

from batchsim.engine.rules.library import folding
from batchsim.engine.rules.library.ndarrays.construction import as_array
from batchsim.engine.rules.library.registry import native, twin
from batchsim.engine.rules.model import arrays, visiting
from batchsim.engine.rules.model.arrays import Array, is_static
from batchsim.engine.rules.model.trace import trace
from batchsim.engine.rules.model.visiting import indices
from batchsim.jit.ir.arithmetic import equal
from batchsim.jit.ir.numbers import convert

_MOST_UNROLLED = 160  # Multiplications.


def contract(operands: list[Array], labels: list[Any], output: Any) -> Any:
    """Einstein's summation. `labels` names the axes of each operand, and `output` those kept."""
    sizes: dict[Any, Any] = {}
    for array, names in zip(operands, labels, strict=True):
        for name, length in zip(names, array.shape, strict=True):
            message = (
                "the operands' shapes do not match: size ",
                length,
                " is different from ",
                sizes.setdefault(name, length),
            )
            trace().require(equal(sizes[name], length), ValueError, *message)
            sizes[name] = length if is_static(length) else sizes[name]
    summed = [name for name in sizes if name not in output]
    inner, dtype = (
        [sizes[name] for name in summed],
        np.result_type(*(array.dtype for array in operands)),
    )
    result = arrays.allocate([sizes[name] for name in output], dtype)
    terms = np.prod(inner) if is_static(*inner) else _MOST_UNROLLED
    for index in indices(result.shape, _MOST_UNROLLED // max(int(terms), 1)):
        total, is_first = visiting.variable(0, dtype), True
        for more in indices(inner):
            at = dict(zip((*output, *summed), (*index, *more), strict=True))
            items = [
                convert(x.get(*(at[name] for name in names)), dtype)
                for x, names in zip(operands, labels, strict=True)
            ]
            product = items[0]
            for item in items[1:]:
                product = product * item
            total.put((), product if is_first and is_static(*more) else total.get() + product)
            is_first = False
        result.put(index, total.get())
    return result if result.ndim else result.get()


@native(np.matmul)
def _matmul(x1: Any, x2: Any) -> Any:
    a, b = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    stack = visiting.broadcast_shape(a.shape[:-2], b.shape[:-2])
    lead = list(range(len(stack)))
    a, b = (visiting.broadcast_to(x, (*stack, *x.shape[-2:])) if x.ndim > 1 else x for x in (a, b))
    left, right = [*lead, "i", "k"][-a.ndim :], [*lead, "k", "j"] if b.ndim > 1 else ["k"]
    return contract([a, b], [left, right], [*lead, *(n for n in "ij" if n in left + right)])


@native(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = as_array(a), as_array(b), folding.settled(axes)
    own, other = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for first, second in zip(own, other, strict=True):
        right[second] = left[first]
    return contract(
        [a, b], [left, right], [n for n in left + right if (left + right).count(n) == 1]
    )


@native(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    values = [as_array(operand) for operand in operands]

    def names(text: str, ndim: int) -> list[Any]:
        before, dots, after = text.partition("...")
        return [*before, *(range(len(before + after) - ndim, 0) if dots else ()), *after]

    labels = [names(text, x.ndim) for text, x in zip(given.split(","), values, strict=True)]
    extra = len({name for row in labels for name in row if isinstance(name, int)})
    wanted = (
        wanted
        if arrow
        else "..." + "".join(sorted(n for n in given if n.isalpha() and given.count(n) == 1))
    )
    return contract(values, labels, names(wanted, len(wanted.replace(".", "")) + extra))


@twin(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return np.tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))


@twin(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if a.shape[-1] == 2 and b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("incompatible dimensions for cross product: both must be 2, or both 3")
    result = np.stack(
        [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1
    )
    return np.moveaxis(result, -1, axis)


@twin(np.kron)
def _kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, ndmin=ndim), np.array(b, ndmin=ndim)
    product = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return product.reshape([a.shape[n] * b.shape[n] for n in range(ndim)])


@twin(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if short == 0:
        raise ValueError("the arrays to convolve cannot be empty")
    start, size = {
        "full": (0, long + short - 1),
        "same": ((short - 1) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    result = np.zeros(long + short - 1, np.result_type(a, v))
    for shift in range(len(v)):
        result[shift : shift + len(a)] += a * v[shift]
    return result[start : start + size]


@twin(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)[()]
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


twin(np.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))
twin(np.inner)(
    lambda a, b: np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)
)
twin(np.vdot)(lambda a, b: np.ravel(a) @ np.ravel(b))
twin(np.vecdot)(lambda a, b: np.sum(np.multiply(a, b), -1))
twin(np.trace)(
    lambda a, offset=0, axis1=0, axis2=1: np.sum(np.diagonal(a, offset, axis1, axis2), -1)
)


def _floats(a: Any) -> np.ndarray:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(np.float64)


@twin(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _floats(x)
    is_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple)
    if ord is None or (ord == "fro" if is_matrix else ord == 2):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if is_matrix:
        if axis is not None or keepdims or ord not in (1, np.inf):
            raise TypeError("of a matrix, rules can take the Frobenius, 1 and infinity norms")
        return np.max(np.sum(np.abs(x), 0 if ord == 1 else 1))
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    total = np.sum(np.abs(x) ** ord if ord else (x != 0).astype(x.dtype), axis, keepdims=keepdims)
    return total ** (1 / ord) if ord else total


def _square(a: Any) -> np.ndarray:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _eliminate(rows: np.ndarray) -> Any:
    """Make the leading square upper triangular, in place, and give the sign of the swaps."""
    sign: Any = np.float64(1.0)
    for column in range(len(rows)):
        top = rows[column, column:]
        for other in range(column + 1, len(rows)):  # Pivots without a branch.
            row = rows[other, column:]
            swaps = abs(row[0]) > abs(top[0])
            top[:], row[:] = np.where(swaps, row, top), np.where(swaps, top, row)
            sign = np.where(swaps, -sign, sign)
        inverse = np.where(top[0] == 0, 0.0, 1.0 / top[0])
        for other in range(column + 1, len(rows)):
            rows[other, column + 1 :] -= rows[other, column] * inverse * top[1:]
    return sign


@twin(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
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


@twin(np.linalg.inv)
def _inv(a: Any) -> Any:
    a = _floats(_square(a))
    return _solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@twin(np.linalg.det)
def _det(a: Any) -> Any:
    a = _floats(_square(a))
    system, result = a.astype(np.float64), np.empty(a.shape[:-2], a.dtype)
    for index in np.ndindex(result.shape):
        result[index] = _eliminate(system[index]) * np.prod(np.diagonal(system[index]))
    return result if result.ndim else result[()]


@twin(np.linalg.cholesky)
def _cholesky(a: Any) -> Any:
    a = _floats(_square(a))
    size, _ = a.shape
    lower = np.zeros((size, size))
    for row in range(size):
        for column in range(row + 1):
            rest = a[row, column] - lower[row, :column] @ lower[column, :column]
            if row == column and not rest > 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            lower[row, column] = np.sqrt(rest) if row == column else rest / lower[column, column]
    return lower.astype(a.dtype)


@twin(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    a = np.linalg.inv(a) if n < 0 else _square(a)
    result = np.eye(a.shape[-1], dtype=a.dtype)
    for _ in range(abs(n)):
        result = result @ a
    return result


@twin(np.linalg.eigvalsh)
def _eigvalsh(a: Any) -> Any:
    """Jacobi's rotations."""
    given = _floats(_square(a))
    a = (np.tril(given) + np.tril(given, -1).T).astype(np.float64)
    for _ in range(30):
        if not np.sum(np.tril(a, -1) ** 2) > 1e-34 * np.sum(a**2):
            break
        for p in range(len(a)):
            for q in range(p):
                angle = 0.5 * np.arctan(2 * a[p, q] / (a[p, p] - a[q, q])) if a[p, q] else 0.0
                cos, sin = np.cos(angle), np.sin(angle)
                for m in (a, a.T):
                    m[p], m[q] = cos * m[p] + sin * m[q], cos * m[q] - sin * m[p]
    return np.sort(np.diagonal(a)).astype(given.dtype)


@twin(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else np.dot(_multi_dot(arrays[:-1]), arrays[-1])
