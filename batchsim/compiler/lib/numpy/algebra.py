"""Products of vectors and matrices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Operand
from batchsim.compiler.lib.numpy.construction import as_array, into
from batchsim.compiler.lib.numpy.layout import in_open_order, is_contiguous, ordered_like
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import Size, convert
from batchsim.compiler.values.visiting import indices

_MOST_UNROLLED = 160  # The most multiplications that are emitted without a loop.
_CROSS_LENGTHS = (2, 3) if np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0" else (3,)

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
def _matmul(x1: object, x2: object, /, out: object = None) -> Operand:
    a, b = given = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    stack = visiting.broadcast_shape(a.shape[:-2], b.shape[:-2])
    lead: list[_Label] = list(range(len(stack)))
    a, b = (visiting.broadcast_to(x, (*stack, *x.shape[-2:])) if x.ndim > 1 else x for x in (a, b))
    left: list[_Label] = [*lead, "i", "k"] if a.ndim > 1 else ["k"]
    right: list[_Label] = [*lead, "k", "j"] if b.ndim > 1 else ["k"]
    result = _contract([a, b], [left, right], [*lead, *(n for n in "ij" if n in left + right)])
    if out is None:
        return ordered_like(result, *given) if len(stack) > 1 else result
    target, source = as_array(out := out[0] if isinstance(out, tuple) else out), as_array(result)
    if not np.can_cast(source.dtype, target.dtype, "same_kind"):
        raise TypeError(f"matmul cannot cast its result from {source.dtype} to {target.dtype}")
    return into(out, as_array(source, target.dtype))


def _paired(a: Array, b: Array, own: Sequence[int], other: Sequence[int]) -> Operand:
    """The sum of products over these axes of `a` and of `b`."""
    if len(own) != len(other):
        raise ValueError("shape-mismatch for sum")
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for left_axis, right_axis in zip(own, other, strict=True):
        right[right_axis] = left[left_axis]
    unpaired = [label for label in left + right if (left + right).count(label) == 1]
    if len(unpaired) != a.ndim + b.ndim - 2 * len(own):
        raise ValueError("duplicate axes are not allowed in tensordot")
    return _contract([a, b], [left, right], unpaired)


@intrinsic(np.tensordot)
def _tensordot(a: object, b: object, axes: object = 2) -> Array:
    if not isinstance(pairs := folding.settled(axes), tuple | list):
        pairs = range(-pairs, 0), range(pairs)
    own, other = (np.ravel(each).tolist() for each in pairs)
    return as_array(_paired(as_array(a), as_array(b), own, other))


@intrinsic(np.dot)
def _dot(a: object, b: object, out: object = None) -> Operand:
    first, second = as_array(a), as_array(b)
    if first.ndim and second.ndim:
        result = _paired(first, second, [-1], [max(second.ndim - 2, 0)])
    else:
        result = ordered_like(trace().call(np.multiply, first, second), first, second)
    if out is None:
        return result
    target, kind = as_array(out), as_array(result).dtype
    if not (first.ndim and second.ndim and target.ndim):
        raise Unsupported(
            "in compiled code, dot takes out only if no operand or result is a number"
        )
    is_acceptable = target.dtype == kind and is_contiguous(target)
    trace().require(is_acceptable, ValueError, "out must be contiguous, and of the result's dtype")
    return into(out, result)


@intrinsic(np.inner)
def _inner(a: object, b: object, /) -> Operand:
    first, second = as_array(a), as_array(b)
    return _paired(first, second, [-1], [-1]) if first.ndim and second.ndim else _dot(a, b)


@intrinsic(np.einsum)
def _einsum(
    subscripts: object,
    *operands: object,
    out: object = None,
    dtype: Any = None,
    optimize: object = False,
) -> Operand:
    if not isinstance(subscripts, str):
        raise Unsupported("in compiled code, einsum takes its subscripts as a string")
    values = [as_array(operand) for operand in operands]
    if dtype is not None and (
        out is not None or optimize or not all(np.can_cast(x.dtype, dtype) for x in values)
    ):
        raise Unsupported("in compiled code, einsum takes only a wider dtype, and no other option")
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in values))  # Raises for bad subscripts.
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")

    def names(text: str, ndim: int) -> list[_Label]:
        """The letters, with -n to -1 for the n axes that an ellipsis stands for."""
        before, dots, after = text.partition("...")
        return [*before, *(range(len(before + after) - ndim, 0) if dots else ()), *after]

    labels = [names(text, x.ndim) for text, x in zip(given.split(","), values, strict=True)]
    extra = len({name for row in labels for name in row if isinstance(name, int)})
    if not arrow:  # The output has each letter that occurs once, in alphabetical order.
        wanted = "..." + "".join(sorted(n for n in given if n.isalpha() and given.count(n) == 1))
    output = names(wanted, len(wanted.replace(".", "")) + extra)
    views = list(map(_diagonals, values, labels))
    labels = [list(dict.fromkeys(row)) for row in labels]
    if len(views) == 1 and len(output) == len(labels[0]) > 0 and out is None:  # Nothing is summed.
        return views[0].transposed([labels[0].index(name) for name in output])
    if dtype is not None:  # Only now: NumPy ignores it where the result is a view.
        values, views = ([as_array(x, dtype) for x in each] for each in (values, views))
    # NumPy works in the type of `out`, and its optimised order sums each operand in its own.
    dtypes = {x.dtype for x in values} | ({as_array(out).dtype} if out is not None else set())
    if len(dtypes) > 1 and (out is not None or (optimize and any(x.kind != "f" for x in dtypes))):
        raise Unsupported(
            "in compiled code, einsum takes out and optimize only for arrays of one dtype"
        )
    result = _contract(_stretched(views, labels), labels, output)
    is_plain = not optimize and all(_is_in_order(row, output) for row in labels)
    return into(out, ordered_like(result, *views) if is_plain else in_open_order(result))


def _is_in_order(names: Sequence[_Label], output: Sequence[_Label]) -> bool:
    """Whether an operand's axes come in the output's order, with the summed ones last."""
    ranks = [output.index(name) if name in output else len(output) for name in names]
    return ranks == sorted(ranks)


def _diagonals(array: Array, names: Sequence[_Label]) -> Array:
    """A view in which the axes that share a label are one."""
    lengths = _axis_lengths([array], [names])
    strides = [
        sum(step for name, step in zip(names, array.strides, strict=True) if name == label)
        for label in lengths
    ]
    return replace(array, shape=tuple(lengths.values()), strides=tuple(strides))


def _stretched(operands: Sequence[Array], labels: Sequence[Sequence[_Label]]) -> list[Array]:
    """The operands, with their axes of length 1 broadcast to the others of the same label."""
    lengths: dict[_Label, Size] = {}
    for array, names in zip(operands, labels, strict=True):
        for name, length in zip(names, array.shape, strict=True):
            (lengths[name],) = visiting.broadcast_shape([lengths.get(name, 1)], [length])
    shapes = ([lengths[name] for name in names] for names in labels)
    return list(map(visiting.broadcast_to, operands, shapes))


@overload(np.cross)
def _cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> np.ndarray:
    if axis is not None:
        axisa = axisb = axisc = axis
    dtype = np.result_type(np.asarray(a), np.asarray(b))
    a, b = (
        np.moveaxis(np.asarray(a, dtype), axisa, -1),
        np.moveaxis(np.asarray(b, dtype), axisb, -1),
    )
    if a.shape[-1] not in _CROSS_LENGTHS or b.shape[-1] not in _CROSS_LENGTHS:
        raise ValueError("incompatible dimensions for cross product")

    def minor(i: int, j: int) -> Any:
        """A vector of two items has no third, not even a zero that could meet an infinity."""
        if max(i, j) < min(a.shape[-1], b.shape[-1]):
            return a[..., i] * b[..., j] - a[..., j] * b[..., i]
        has_first = i < a.shape[-1] and j < b.shape[-1]
        return a[..., i] * b[..., j] if has_first else -(a[..., j] * b[..., i])

    if a.shape[-1] == b.shape[-1] == 2:
        return np.array(minor(0, 1), order="C")
    result = np.empty((*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), 3), dtype)
    result[..., 0], result[..., 1], result[..., 2] = minor(1, 2), minor(2, 0), minor(0, 1)
    return np.moveaxis(result, -1, axisc)


@overload(np.linalg.cross)
def _cross_in_space(x1: np.ndarray, x2: np.ndarray, /, *, axis: int = -1) -> np.ndarray:
    if any(len(np.moveaxis(np.asarray(x), axis, 0)) != 3 for x in (x1, x2)):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(x1, x2, axis=axis)


@overload(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Broadcasts with the axes of `a` and `b` interleaved, then merges each pair of axes."""
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(np.array(a, ndmin=np.ndim(b)), np.asarray(b))
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, ndmin=ndim), np.array(b, ndmin=ndim)
    product = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return ordered_like(product.reshape([a.shape[n] * b.shape[n] for n in range(ndim)]), a, b)


@overload(np.vecdot)
def _vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ArrayOrScalar:
    if np.ndim(x1) == 0 or np.ndim(x2) == 0:
        raise ValueError("vecdot: an operand does not have enough dimensions")
    a, b = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    return ordered_like((a[..., None, :] @ b[..., None])[..., 0, 0][()], a, b)


@overload(np.trace)
def _trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> ArrayOrScalar:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


overload(np.outer)(lambda a, b, out=None: np.multiply(np.ravel(a)[:, None], np.ravel(b), out=out))
overload(np.vdot)(lambda a, b, /: np.ravel(a) @ np.ravel(b))
