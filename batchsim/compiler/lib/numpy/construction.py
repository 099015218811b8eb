"""Making arrays: from nested sequences, or filled with one value."""

import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Unsupported
from batchsim.compiler.lib import folding, stand_ins
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import Axis, Operand, Shape
from batchsim.compiler.lib.object_arrays import arrays as object_arrays
from batchsim.compiler.lib.object_arrays.inspecting import holds_objects, is_of_objects
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import Varies, is_same, misuse, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import (
    FLOAT,
    NUMBERS,
    Num,
    as_index,
    assigned,
    convert,
    dtype_of,
    is_weak,
    pick,
)
from batchsim.compiler.values.refs import Instance, Ref

_REAL = "a compiled array must hold real numbers, not {}"
_NO_COPY = "Unable to avoid copy while creating an array as requested."
_RAGGED = "setting an array element with a sequence: the items do not all have one shape"


def is_array(value: object) -> TypeGuard[Array | np.ndarray]:
    return isinstance(value, Array | np.ndarray)


def as_array(value: Any, dtype: DTypeLike | None = None) -> Array:
    """`np.asarray`. For a constant, the result may be read-only."""
    dtype = None if dtype is None else np.dtype(dtype)
    value = _unwrapped(value)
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


def _unwrapped(value: Any) -> Any:
    """The items of a deque or of a subclass of list, or of an object that has `__array__`."""
    value = stand_ins.lifted(value)
    if isinstance(value, Ref) and (special := trace().special_method(value, "__array__")):
        return trace().call(special)
    is_listed = isinstance(value, Instance) and issubclass(type_of(value), deque | list)
    return trace().call(list, value) if is_listed else value


def _converted(array: Array, dtype: np.dtype) -> Array:
    return layout.copy(array, layout.named_order("K", [array], array.ndim, is_copy=True), dtype)


def writable(value: object) -> Array:
    if isinstance(value, np.ndarray) and holds_objects(value.dtype):
        raise ChangesConstant(folding.CHANGES_CONSTANT.format("this"), value)
    array = as_array(value)
    if array.read_only:
        raise ChangesConstant(array.read_only, *arrays.constants_behind(array))
    return array


def known(value: object) -> Any:
    """An argument such as an axis, which must be a constant."""
    try:
        return folding.settled(value)
    except Varies:
        raise Unsupported("an axis, a mode or the like must not depend on the lane") from None


@intrinsic()
def is_known(number: object) -> bool:
    """Whether a number is a constant. With it an overload can choose its code while compiling."""
    return is_static(number)


@intrinsic()
def axes_of(axis: object, ndim: int, allows_repeats: bool = False) -> tuple[int, ...]:
    """The axes that an argument `axis` names, counted from the front. None stands for all."""
    axis = range(ndim) if axis is None else known(axis)
    return normalize_axis_tuple(axis, ndim, allow_duplicate=allows_repeats)


@intrinsic()
def rehearsed(function: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
    """Have NumPy itself check a call's options, and give the dtype of its result.

    Each array is replaced by one with a single 1 in it, and each number that varies by a 1.
    """

    def stand_in(value: object) -> object:
        if is_array(value):
            return np.ones((1,) * value.ndim, value.dtype)
        return value.python_type(1) if isinstance(value, Num) else known(value)

    options = {name: stand_in(value) for name, value in keywords.items()}
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.asarray(function(*map(stand_in, args), **options)).dtype


@intrinsic()
def into(out: object, result: Any) -> Any:
    """For the argument `out` of a function that is not a ufunc."""
    if out is None:
        return result
    if not is_array(out):
        raise TypeError("output must be an array")
    target, items = writable(out), as_array(result)
    if target.dtype != items.dtype:
        raise Unsupported(f"out must have the result's dtype, which is {items.dtype}")
    if target.ndim != items.ndim:
        raise Unsupported(f"out must have the result's number of axes, which is {items.ndim}")
    for wanted, given in zip(items.shape, target.shape, strict=True):
        trace().require(equal(wanted, given), ValueError, "out does not have the result's shape")
    return visiting.assign(target, items)


def shape_from(shape: object) -> tuple[Any, ...]:
    """A `shape` argument, which is one length or a sequence of them, as a tuple of sizes."""
    shape = control.promoted(shape)
    if is_array(shape) and not shape.ndim:
        shape = as_array(shape).get()
    lengths = (shape,) if isinstance(shape, NUMBERS) else sequences.known_items(shape)
    if lengths is None:
        raise Unsupported("the number of an array's axes must not depend on the lane")
    return tuple(as_index(control.promoted(length)) for length in lengths)


def _survey(value: object) -> tuple[Shape, set[np.dtype]]:
    """The shape of nested sequences, going by their first items, and their numbers' dtypes."""
    if isinstance(value := _unwrapped(value), NUMBERS):
        return (), {dtype_of(value)}
    if is_array(value):
        return value.shape, {value.dtype}
    if isinstance(value, Choice):
        dtypes: set[np.dtype] = set()

        def shape_of(option: object) -> Shape:
            shape, found = _survey(option)
            dtypes.update(found)
            return shape

        if isinstance(shape := control.for_options(value, shape_of), Choice):
            raise Unsupported("the number of this array's axes must not depend on the lane")
        return shape, dtypes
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
    now, value = trace(), _unwrapped(value)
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
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    if holds_objects(dtype) or (dtype is None and is_of_objects(object)):
        if isinstance(object, np.ndarray) and not copy and dtype in (None, object.dtype):
            return object  # type: ignore[return-value]
        if ndmin or copy is False or order == "F":
            raise Unsupported("compiled code cannot make an array of objects with these options")
        own = object.dtype if isinstance(object, np.ndarray) and dtype is None else dtype
        return trace().call(object_arrays.array_of, object, own)
    result = as_array(object, dtype)
    if is_array(object):
        is_new = result.memory is not as_array(object).memory
    else:  # A sequence of constants has become a constant array, which the rule could not change.
        trace().require(copy is not False, ValueError, _NO_COPY)
        is_new, copy = not result.read_only, True
    if order is not None and order != "K":
        order = layout.letter(order, as_array(object))
    if copy and not is_new:
        result = layout.copy(result, layout.named_order(order, [result], result.ndim, is_copy=True))
    elif order in ("C", "F"):
        result = _in_order(result, order, is_new, may_copy=copy is not False)
    trace().require(copy is not False or not is_new, ValueError, _NO_COPY)
    if (extra := ndmin - result.ndim) <= 0:
        return result
    return replace(result, shape=(1,) * extra + result.shape, strides=(0,) * extra + result.strides)


def _in_order(array: Array, order: str, is_new: bool, may_copy: bool) -> Array:
    """The array itself if it is contiguous in the order "C" or "F", and otherwise a copy."""
    rows = array if order == "C" else layout.turned(array)
    is_view = layout.is_contiguous(rows)
    if is_view is True and not layout.is_open(array):
        return array
    if not may_copy:
        raise Unsupported("with copy=False, the array must be known to have this order")
    if is_new:
        result = visiting.copy(rows)
    else:
        result = layout.view_or_copy(rows, rows.shape, is_view, lambda: rows)
    return result if order == "C" else layout.turned(result)


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    a: object, dtype: DTypeLike | None = None, order: str | None = None, *, copy: bool | None = None
) -> Array:
    return array(a, dtype, copy=copy, order=order)


@intrinsic(np.copy)
def _copy(a: object, order: str = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@intrinsic(np.ascontiguousarray)
def contiguous(a: object, dtype: DTypeLike | None = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@intrinsic(np.asfortranarray)
def _asfortranarray(a: object, dtype: DTypeLike | None = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@intrinsic(np.astype)
def _astype(x: object, dtype: DTypeLike, /, *, copy: bool = True) -> Operand:
    if isinstance(x, NUMBERS):
        return convert(x, np.dtype(dtype))
    return array(as_array(x), np.dtype(dtype), copy=True if copy else None)


def _filled(lengths: Shape, value: object, dtype: np.dtype, order: layout.Order) -> Array:
    for length in lengths:
        trace().require(length >= 0, ValueError, "negative dimensions are not allowed")
    result = layout.allocate(lengths, dtype, order)
    if isinstance(value, NUMBERS) and is_weak(value) and dtype_of(value).kind == "i":
        value = assigned(value, dtype)
    if is_array(value) or not isinstance(value, NUMBERS):
        return visiting.assign(result, as_array(value))
    visiting.assign(result.transposed(order or range(result.ndim)), value)
    return result


@intrinsic(np.full, folds=False)
def _full(
    shape: object, fill_value: object, dtype: DTypeLike | None = None, order: str = "C"
) -> Array:
    lengths = shape_from(shape)
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    if holds_objects(dtype) or (dtype is None and is_of_objects(fill_value)):
        return trace().call(object_arrays.filled, lengths, fill_value, dtype)
    if dtype is None:
        fill_value = fill_value if isinstance(fill_value, NUMBERS) else as_array(fill_value)
        dtype = as_array(fill_value).dtype
    axes = layout.named_order(order, [], len(lengths))
    return _filled(lengths, fill_value, np.dtype(dtype), axes)


@intrinsic(np.full_like, folds=False)
def _full_like(
    a: object,
    fill_value: object,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Array:
    if dtype is not None and (holds_objects(dtype) or is_of_objects(a)):
        return trace().call(np.full, _shape(a) if shape is None else shape, fill_value, dtype)
    model = as_array(a)
    lengths = model.shape if shape is None else shape_from(shape)
    if len(lengths) != model.ndim:
        axes = layout.named_order("C" if order == "K" else order, [model], len(lengths))
    elif shape is not None and order == "K" and layout.is_contiguous(model) is not True:
        axes = None  # It hangs on the strides of axes of one item.
    else:
        axes = layout.named_order(order, [model], model.ndim, is_copy=True)
    return _filled(lengths, fill_value, model.dtype if dtype is None else np.dtype(dtype), axes)


def _register_filler(value: int | None, plain: object, like: object) -> None:
    def item_for(dtype: np.dtype) -> object:
        """`empty` gives zeros too: uninitialised memory could hold another lane's data."""
        return value if dtype.kind == "O" else value or ("" if dtype.kind == "U" else 0)

    intrinsic(plain, folds=False)(
        lambda shape, dtype=None, order="C": _full(
            shape, item_for(np.dtype(dtype)), np.dtype(dtype), order
        )
    )
    intrinsic(like, folds=False)(
        lambda a, dtype=None, order="K", subok=True, shape=None: _full_like(
            a, item_for(np.dtype(dtype)), dtype, order, subok, shape
        )
    )


_register_filler(None, np.empty, np.empty_like)
_register_filler(0, np.zeros, np.zeros_like)
_register_filler(1, np.ones, np.ones_like)


@intrinsic(np.shape)
def _shape(a: object) -> Shape:
    a = _unwrapped(a)
    if isinstance(a, Ref) and not sequences.is_sequence(a) and trace().special_method(a, "__len__"):
        raise Unsupported(f"compiled code cannot take this {type_of(a).__name__} for an array")
    if sequences.is_sequence(a) and not isinstance(a, str) and is_of_objects(a):
        return trace().call(object_arrays.shape_of, a)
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


def to_store(values: ArrayLike, target: np.ndarray) -> np.ndarray:
    """For overloads: as an array that is not yet converted, so that a field can check its items."""
    if not isinstance(values, np.ndarray):
        np.array(values, target.dtype)  # Raises unless Python's numbers fit.
    return np.asarray(values)


def array_and_axis(a: ArrayLike, axis: int | None) -> tuple[np.ndarray, int]:
    """For overloads in which `axis=None` means that the array is flattened first."""
    if axis is None:
        return np.ravel(a), 0
    (place,) = axes_of((axis,), np.ndim(a))
    return np.asarray(a), place


@overload(np.size)
def _size(a: ArrayLike, axis: Axis = None) -> int:
    total = 1
    for place in axes_of(axis, np.ndim(a)):
        total *= np.shape(a)[place]
    return total


@overload(np.arange)
def _arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> np.ndarray:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        if isinstance(stop * step + start, np.generic):
            raise ValueError("arange: cannot compute length")
        raise ZeroDivisionError("division by zero")
    kind = np.result_type(np.int64, np.asarray(start), np.asarray(stop), np.asarray(step))
    try:  # In their own types, as in NumPy, so these may wrap or round.
        span = stop - start
        if kind.kind == "f":
            length = np.ceil(np.divide(span, step))
        else:
            length = -(-kind.type(span) // kind.type(step))
        following = kind.type(start + step) if length > 0 else kind.type(0)
    except OverflowError:
        raise ValueError("Maximum allowed size exceeded") from None
    if not length < 2**60:
        raise ValueError("Maximum allowed size exceeded")
    result = np.empty(max(int(length), 0), kind if dtype is None else dtype)
    # NumPy converts the first two items, and goes on by their difference, in the result's type.
    first, second = np.array([kind.type(start), following]).astype(result.dtype)
    for index in range(len(result)):
        result[index] = (
            second
            if index == 1
            else first + np.int64(index).astype(result.dtype) * (second - first)
        )
    return result


@overload(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> np.ndarray | tuple[np.ndarray, object]:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = [end if np.isscalar(end) else np.asarray(end) for end in (start, stop)]
    kind, parts = np.result_type(*ends, 1.0), num - 1 if endpoint else num
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    span, divisor = stop - start, kind.type(max(parts, 1))
    counts = np.arange(num).astype(kind).reshape((num,) + (1,) * np.ndim(span))
    step = span / divisor
    # If the step is too small for a float, the counts are divided first.
    result = np.where(np.any(step == 0), counts / divisor * span, counts * step) + start
    if endpoint and num > 1:
        result[-1] = stop
    if dtype is not None:
        result = (np.floor(result) if np.dtype(dtype).kind in "iu" else result).astype(dtype)
    result = np.moveaxis(layout.ordered_like(result, start, stop), 0, axis)
    return (result, step if parts > 0 else np.nan) if retstep else result


@overload(np.eye)
def _eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float, order: Any = "C"
) -> np.ndarray:
    result = np.zeros((N, N if M is None else M), dtype, order)
    result[...] = np.arange(N)[:, None] + k == np.arange(result.shape[1])
    return result


@overload(np.identity)
def _identity(n: int, dtype: DTypeLike = float) -> np.ndarray:
    return np.eye(n, dtype=dtype)


@overload(np.fromiter, folds=False)
def _fromiter(iter: Iterable[object], dtype: DTypeLike, count: int = -1) -> np.ndarray:
    if count < 0:
        result = np.array(list(iter), dtype)
    else:
        result = np.array(list(itertools.islice(iter, count)), dtype)
    if result.ndim != 1 or len(result) < count:
        raise ValueError("the iterator is too short, or does not give numbers")
    return result


@overload(np.meshgrid)
def _meshgrid(
    *xi: ArrayLike,
    copy: bool = True,
    sparse: bool = False,
    indexing: str = "xy",
) -> tuple[np.ndarray, ...]:
    if not copy:
        raise Unsupported("meshgrid cannot give views: use broadcast_arrays")
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [
        np.reshape(x, [-1 if axis == own else 1 for axis in range(len(xi))])
        for x, own in zip(xi, axes, strict=True)
    ]
    return tuple([grid.copy() for grid in (lines if sparse else np.broadcast_arrays(*lines))])
