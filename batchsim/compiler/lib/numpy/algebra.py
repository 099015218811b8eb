"""Products of vectors and matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Operand
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import Size, convert
from batchsim.compiler.values.visiting import indices

_MOST_UNROLLED = 160  # The most multiplications that are emitted without a loop.

_Label = str | int
"""The name of an axis in Einstein's notation."""


def _axis_lengths(
    operands: Sequence[Array], labels: Sequence[Sequence[_Label]]
) -> dict[_Label, Size]:
    """The length of each label's axes, which must agree. A constant is preferred."""
    sizes: dict[_Label, Size] = {}
    for array, names in zip(operands, labels, strict=True):
        for name, length in zip(names, array.shape, strict=True):
            other = sizes.setdefault(name, length)
            message = "the operands' shapes do not match: size ", length, " is different from "
            trace().require(equal(other, length), ValueError, *message, other)
            if is_static(length):
                sizes[name] = length
    return sizes


def _contract(
    operands: Sequence[Array], labels: Sequence[Sequence[_Label]], output: Sequence[_Label]
) -> Operand:
    """Einstein's summation. `labels` names the axes of each operand, and `output` those kept."""
    sizes = _axis_lengths(operands, labels)
    summed = [name for name in sizes if name not in output]
    inner: list[Any] = [sizes[name] for name in summed]
    dtype = np.result_type(*(array.dtype for array in operands))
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
def _matmul(x1: object, x2: object, out: object = None) -> Operand:
    if out is not None:
        return trace().call(np.positive, _matmul(x1, x2), out=out)
    a, b = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    stack = visiting.broadcast_shape(a.shape[:-2], b.shape[:-2])
    lead: list[_Label] = list(range(len(stack)))
    a, b = (visiting.broadcast_to(x, (*stack, *x.shape[-2:])) if x.ndim > 1 else x for x in (a, b))
    left: list[_Label] = [*lead, "i", "k"] if a.ndim > 1 else ["k"]
    right: list[_Label] = [*lead, "k", "j"] if b.ndim > 1 else ["k"]
    return _contract([a, b], [left, right], [*lead, *(n for n in "ij" if n in left + right)])


@intrinsic(np.tensordot)
def _tensordot(a: object, b: object, axes: object = 2) -> Operand:
    first, second, pairs = as_array(a), as_array(b), folding.settled(axes)
    own, other = (
        (range(-pairs, 0), range(pairs)) if isinstance(pairs, int) else map(np.ravel, pairs)
    )
    left, right = list(range(first.ndim)), list(range(first.ndim, first.ndim + second.ndim))
    for left_axis, right_axis in zip(own, other, strict=True):
        right[right_axis] = left[left_axis]
    unpaired = [label for label in left + right if (left + right).count(label) == 1]
    return _contract([first, second], [left, right], unpaired)


@intrinsic(np.einsum)
def _einsum(subscripts: str, *operands: object, optimize: object = False) -> Operand:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    values = [as_array(operand) for operand in operands]

    def names(text: str, ndim: int) -> list[_Label]:
        """The letters, with -n to -1 for the n axes that an ellipsis stands for."""
        before, dots, after = text.partition("...")
        return [*before, *(range(len(before + after) - ndim, 0) if dots else ()), *after]

    labels = [names(text, x.ndim) for text, x in zip(given.split(","), values, strict=True)]
    extra = len({name for row in labels for name in row if isinstance(name, int)})
    if not arrow:  # The output has each letter that occurs once, in alphabetical order.
        wanted = "..." + "".join(sorted(n for n in given if n.isalpha() and given.count(n) == 1))
    return _contract(values, labels, names(wanted, len(wanted.replace(".", "")) + extra))


@overload(np.dot)
def _dot(a: np.ndarray, b: np.ndarray) -> ArrayOrScalar:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return np.tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))


@overload(np.cross, np.linalg.cross)
def _cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> np.ndarray:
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
def _kron(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Broadcasts with the axes of `a` and `b` interleaved, then merges each pair of axes."""
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, ndmin=ndim), np.array(b, ndmin=ndim)
    product = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return product.reshape([a.shape[n] * b.shape[n] for n in range(ndim)])


@overload(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> np.ndarray:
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
def _polyval(p: ArrayLike, x: ArrayLike) -> ArrayOrScalar:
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
