"""Products of vectors and matrices."""

from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import convert
from batchsim.compiler.values.visiting import indices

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


@intrinsic(np.matmul)
def _matmul(x1: Any, x2: Any, out: Any = None) -> Any:
    if out is not None:
        return trace().call(np.positive, _matmul(x1, x2), out=out)
    a, b = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    stack = visiting.broadcast_shape(a.shape[:-2], b.shape[:-2])
    lead = list(range(len(stack)))
    a, b = (visiting.broadcast_to(x, (*stack, *x.shape[-2:])) if x.ndim > 1 else x for x in (a, b))
    left, right = [*lead, "i", "k"][-a.ndim :], [*lead, "k", "j"] if b.ndim > 1 else ["k"]
    return contract([a, b], [left, right], [*lead, *(n for n in "ij" if n in left + right)])


@intrinsic(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = as_array(a), as_array(b), folding.settled(axes)
    own, other = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for first, second in zip(own, other, strict=True):
        right[second] = left[first]
    return contract(
        [a, b], [left, right], [n for n in left + right if (left + right).count(n) == 1]
    )


@intrinsic(np.einsum)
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


@overload(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return np.tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))


@overload(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if a.shape[-1] == 2 and b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise Unsupported("incompatible dimensions for cross product: both must be 2, or both 3")
    result = np.stack(
        [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1
    )
    return np.moveaxis(result, -1, axis)


@overload(np.kron)
def _kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, ndmin=ndim), np.array(b, ndmin=ndim)
    product = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return product.reshape([a.shape[n] * b.shape[n] for n in range(ndim)])


@overload(np.convolve)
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


@overload(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)[()]
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


overload(np.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))
overload(np.inner)(
    lambda a, b: np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)
)
overload(np.vdot)(lambda a, b: np.ravel(a) @ np.ravel(b))
overload(np.vecdot)(lambda a, b: np.sum(np.multiply(a, b), -1))
overload(np.trace)(
    lambda a, offset=0, axis1=0, axis2=1: np.sum(np.diagonal(a, offset, axis1, axis2), -1)
)
