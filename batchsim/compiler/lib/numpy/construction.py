"""Making arrays: from nested sequences, or filled with one value."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.aliases import Operand, Shape
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_same, misuse, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import (
    FLOAT,
    NUMBERS,
    as_index,
    assigned,
    convert,
    dtype_of,
    pick,
)
from batchsim.compiler.values.refs import Ref

_REAL = "an array in a rule must hold real numbers, not {}"
_RAGGED = "setting an array element with a sequence: the items do not all have one shape"


def is_array(value: object) -> TypeGuard[Array | np.ndarray]:
    return isinstance(value, Array | np.ndarray)


def as_array(value: Any, dtype: DTypeLike | None = None) -> Array:
    """`np.asarray`. For a constant, the result may be read-only."""
    dtype = None if dtype is None else np.dtype(dtype)
    if isinstance(value, Ref) and (special := trace().special_method(value, "__array__")):
        value = trace().call(special)
    if not isinstance(value, (Array, *NUMBERS)) and folding.is_plain(value):
        value = np.asarray(value, dtype)
        if value.dtype.kind not in "biuf":
            raise Unsupported(_REAL.format(value.dtype))
        value = arrays.constant_array(value)
    if isinstance(value, Array):
        return value if dtype is None or dtype == value.dtype else _converted(value, dtype)
    shape, dtypes = _survey(value)
    result = arrays.allocate(shape, dtype or (np.result_type(*dtypes) if dtypes else FLOAT))
    _write(result, value, is_checked=dtype is not None)
    return result


def _converted(array: Array, dtype: np.dtype) -> Array:
    return visiting.copy_into(arrays.allocate_like([array], array.shape, dtype), array)


def writable(value: object) -> Array:
    array = as_array(value)
    if array.read_only:
        raise Forbidden(array.read_only)
    return array


def shape_from(shape: object) -> tuple[Any, ...]:
    """A `shape` argument, which is one length or a sequence of them, as a tuple of sizes."""
    shape = control.promoted(shape)
    lengths = (shape,) if isinstance(shape, NUMBERS) else sequences.known_items(shape)
    if lengths is None:
        raise Unsupported("the number of an array's axes must not depend on the lane")
    return tuple(as_index(control.promoted(length)) for length in lengths)


def _survey(value: object) -> tuple[Shape, set[np.dtype]]:
    """The shape of nested sequences, going by their first items, and their numbers' dtypes."""
    if isinstance(value, NUMBERS):
        return (), {dtype_of(value)}
    if is_array(value):
        return value.shape, {value.dtype}
    if isinstance(value, Choice):
        dtypes: set[np.dtype] = set()

        def shape_of(option: object) -> Shape:
            shape, found = _survey(option)
            dtypes.update(found)
            return shape

        return control.for_options(value, shape_of), dtypes
    if not sequences.is_sequence(value) or isinstance(value, str):
        raise misuse(_REAL.format(type_of(value).__name__), value)
    length = sequences.length(value)
    if is_same(length, 0) or (isinstance(value, ListRef) and value.is_always_empty()):
        return (0,), set()
    if _is_listed(value):
        surveys = [_survey(item) for item in sequences.known_items(value) or ()]
        return (length, *surveys[0][0]), set().union(*(found for _, found in surveys))
    # A list whose length varies has storage for item 0 even while it is empty.
    inner, dtypes = _survey(sequences.item_at(value, 0))
    return (length, *(n if is_static(n) else pick(length > 0, n, 0) for n in inner)), dtypes


def _is_listed(value: object) -> bool:
    """Whether it is a tuple or list whose items are separate values, which may differ in type."""
    return sequences.listed_items(value) is not None


def _write(target: Array, value: object, is_checked: bool) -> None:
    """Copy nested sequences into `target`. With `is_checked`, a number must fit its dtype."""
    now = trace()
    if isinstance(value, Choice):
        control.for_options(value, lambda option: _write(target, option, is_checked))
    elif isinstance(value, NUMBERS):
        now.require(not target.ndim, ValueError, _RAGGED)
        target.put((), assigned(value, target.dtype) if is_checked else value)
    elif is_array(value):
        now.require(value.ndim == target.ndim, ValueError, _RAGGED)
        for wanted, given in zip(target.shape, value.shape, strict=True):
            now.require(equal(wanted, given), ValueError, _RAGGED)
        visiting.assign(target, as_array(value))
    else:
        now.require(
            target.ndim and equal(target.shape[0], sequences.length(value)), ValueError, _RAGGED
        )
        length = sequences.length(value) if _is_listed(value) else target.shape[0]
        for index in visiting.count(length, length if _is_listed(value) else arrays.UNROLLED):
            row = Array(target.memory, target.shape[1:], target.strides[1:], target.place([index]))
            _write(row, sequences.item_at(value, index), is_checked)


@intrinsic(np.array)
def array(
    object: object,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    order: object = None,
) -> Array:
    result = as_array(object, dtype)
    if is_array(object):
        needs_copy = copy and result.memory is as_array(object).memory
    else:  # A sequence of constants has become a constant array, which the rule could not change.
        needs_copy = bool(result.read_only)
    if needs_copy:
        result = _converted(result, result.dtype)
    if (extra := ndmin - result.ndim) <= 0:
        return result
    return replace(result, shape=(1,) * extra + result.shape, strides=(0,) * extra + result.strides)


@intrinsic(np.asarray, np.asanyarray)
def _asarray(a: object, dtype: DTypeLike | None = None) -> Array:
    return array(a, dtype, copy=False)


@intrinsic(np.copy)
def _copy(a: object, order: str = "K") -> Array:
    return visiting.copy(as_array(a)) if order == "C" else array(a)


@intrinsic(np.ascontiguousarray)
def contiguous(a: object, dtype: DTypeLike | None = None) -> Array:
    result = array(a, dtype, copy=False, ndmin=1)
    arrays.note(Use.RESHAPE, result.memory)
    strides = visiting.simplified(result)[0].strides
    return result if all(is_same(stride, 1) for stride in strides) else visiting.copy(result)


@intrinsic(np.astype)
def _astype(a: object, dtype: DTypeLike, copy: bool = True) -> Operand:
    if isinstance(a, NUMBERS):
        return convert(a, np.dtype(dtype))
    return array(as_array(a), dtype, copy=copy)


@intrinsic(np.full, folds=False)
def _full(shape: object, fill_value: object, dtype: DTypeLike | None = None) -> Array:
    lengths, value = shape_from(shape), as_array(fill_value)
    for length in lengths:
        trace().require(length >= 0, ValueError, "negative dimensions are not allowed")
    result = arrays.allocate(lengths, value.dtype if dtype is None else np.dtype(dtype))
    return visiting.assign(result, value if value.ndim else value.get())


@intrinsic(np.full_like, folds=False)
def _full_like(
    a: object, fill_value: object, dtype: DTypeLike | None = None, *, shape: object = None
) -> Array:
    model = as_array(a)
    shape = model.shape if shape is None else shape
    return _full(shape, fill_value, model.dtype if dtype is None else dtype)


# `empty` gives zeros too: uninitialised memory could hold another lane's data.
for _value, _plain, _like in (
    (0, (np.zeros, np.empty), (np.zeros_like, np.empty_like)),
    (1, [np.ones], [np.ones_like]),
):
    intrinsic(*_plain, folds=False)(
        lambda shape, dtype=None, *, _x=_value: _full(shape, _x, dtype or FLOAT)
    )
    intrinsic(*_like, folds=False)(
        lambda a, dtype=None, *, shape=None, _x=_value: _full_like(a, _x, dtype, shape=shape)
    )


@intrinsic(np.shape)
def _shape(a: object) -> Shape:
    return _survey(a)[0] if sequences.is_sequence(a) and not isinstance(a, str) else ()


intrinsic(np.ndim)(lambda a: len(_shape(a)))
intrinsic(np.isscalar)(lambda element: isinstance(element, (str, *NUMBERS)))
intrinsic(np.broadcast_shapes)(lambda *shapes: visiting.broadcast_shape(*map(shape_from, shapes)))


@intrinsic(np.result_type)
def _result_type(*values: object) -> np.dtype:
    def model(x: object) -> Any:
        """A real object that NumPy promotes as it would `x`."""
        if isinstance(x, Array):
            return x.dtype
        return type_of(x)(0) if isinstance(x, NUMBERS) else x

    return np.result_type(*map(model, values))


def array_and_axis(a: ArrayLike, axis: int | None) -> tuple[np.ndarray, int]:
    """For overloads in which `axis=None` means that the array is flattened first."""
    return (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)


@overload(np.size)
def _size(a: ArrayLike, axis: int | None = None) -> int:
    return np.asarray(a).size if axis is None else np.shape(a)[axis]


@overload(np.arange)
def _arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> np.ndarray:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ZeroDivisionError("division by zero")
    kind = np.result_type(np.int64, np.asarray(start), np.asarray(stop), np.asarray(step))
    start, stop, step = kind.type(start), kind.type(stop), kind.type(step)
    length = np.ceil((stop - start) / step) if kind.kind == "f" else -((start - stop) // step)
    result = np.empty(max(int(length), 0), kind if dtype is None else dtype)
    # NumPy converts the first two items, and goes on by their difference, in the result's type.
    first, second = np.array([start, start + step]).astype(result.dtype)
    for index in range(len(result)):
        result[index] = (
            second
            if index == 1
            else first + np.int64(index).astype(result.dtype) * (second - first)
        )
    return result


@overload(np.linspace)
def _linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    start, stop = np.asarray(start) * 1.0, np.asarray(stop) * 1.0
    span, parts = stop - start, num - 1 if endpoint else num
    counts = np.arange(num).astype(span.dtype).reshape((-1,) + (1,) * np.ndim(span))
    result = counts * (span / max(parts, 1)) + start
    if endpoint and num > 1:
        result[-1] = stop
    if dtype is None:
        return result
    return (np.floor(result) if np.dtype(dtype).kind in "iu" else result).astype(dtype)


@overload(np.eye)
def _eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> np.ndarray:
    return (np.arange(N)[:, None] + k == np.arange(N if M is None else M)).astype(dtype)


@overload(np.identity)
def _identity(n: int, dtype: DTypeLike = float) -> np.ndarray:
    return np.eye(n, dtype=dtype)


@overload(np.fromiter, folds=False)
def _fromiter(iter: Iterable[object], dtype: DTypeLike) -> np.ndarray:
    return np.array(list(iter), dtype)


@overload(np.meshgrid)
def _meshgrid(*xi: ArrayLike, indexing: str = "xy") -> tuple[np.ndarray, ...]:
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    stretched = [
        np.reshape(x, [-1 if axis == own else 1 for axis in range(len(xi))])
        for x, own in zip(xi, axes, strict=True)
    ]
    return tuple([grid.copy() for grid in np.broadcast_arrays(*stretched)])
