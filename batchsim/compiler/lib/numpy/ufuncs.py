"""Functions that work item by item, with broadcasting."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Number, Operand
from batchsim.compiler.lib.numpy.construction import as_array, writable
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arithmetic, arrays, control, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import BOOL, NUMBERS, convert, pick


def _operands(*values: object) -> list[Operand]:
    """Each as a number or an Array."""
    return [x if isinstance(x, NUMBERS) else as_array(x) for x in map(control.promoted, values)]


def _elementwise(
    function: Callable[..., Number], dtype: np.dtype, *values: Operand, out: Array | None = None
) -> Operand:
    """`function` of the broadcast values' items. Without `out` or any axis, it gives a number."""
    if out is not None:
        return visiting.fill(out, function, *values)
    models = [x for x in values if isinstance(x, Array)]
    shapes = [x.shape for x in models]
    if not any(shapes):
        return convert(function(*(x.get() if isinstance(x, Array) else x for x in values)), dtype)
    result = arrays.allocate_like(models, visiting.broadcast_shape(*shapes), dtype)
    return visiting.fill(result, function, *values)


def _result_type(ufunc: np.ufunc, values: Sequence[Operand]) -> np.dtype:
    keys = (x.dtype if isinstance(x, Array) else arithmetic.type_key(x) for x in values)
    return arithmetic.loop_types(ufunc, *keys)[-1]


def require_castable(ufunc: np.ufunc, values: Sequence[Operand], out: Array) -> None:
    """Raise unless NumPy would store the ufunc's result in `out`."""
    if not np.can_cast(dtype := _result_type(ufunc, values), out.dtype, "same_kind"):
        name = out.memory.label or "this"
        kind = "integers" if out.dtype.kind in "iu" else out.dtype
        raise TypeError(f"{name} is an array of {kind}, and cannot take {dtype} in place")


def apply(
    ufunc: np.ufunc,
    *args: object,
    out: Any = None,
    where: object = True,
    dtype: DTypeLike | None = None,
) -> Operand:
    """The intrinsic for every ufunc that `arithmetic` can emit."""
    values = _operands(*args[: ufunc.nin])
    if len(args) > ufunc.nin:
        out = args[ufunc.nin]
    elif isinstance(out, tuple):
        out = out[0]
    if len(values) < ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} arguments")
    if dtype is not None:
        values = [as_array(x, dtype) for x in values]
    if out is not None:
        require_castable(ufunc, values, out := writable(out))
    kind = _result_type(ufunc, values)
    if where is True:
        may_fold = out is None and not trace().options.exact
        if may_fold and (known := _folded(ufunc, values)) is not None:
            return known
        return _elementwise(lambda *xs: arithmetic.apply(ufunc, *xs), kind, *values, out=out)
    if out is None:
        raise Unsupported("where= needs out=, or the other items would have no value")

    def chosen(flag: Number, old: Number, *xs: Number) -> Number:
        return pick(flag, convert(arithmetic.apply(ufunc, *xs), out.dtype), old)

    return _elementwise(chosen, kind, *_operands(where), out, *values, out=out)


def _folded(ufunc: np.ufunc, values: Sequence[Operand]) -> Array | None:
    """The result as NumPy computes it now, if an operand is large and every item is a constant.

    A large array is otherwise visited in a loop, after which its items are no longer constants.
    """
    sizes = [x.size for x in values if isinstance(x, Array)]
    if not any(arrays.is_static(size) and size > arrays.UNROLLED for size in sizes):
        return None
    known = [arrays.known_contents(x) if isinstance(x, Array) else x for x in values]
    if any(x is None or not arrays.is_static(x) for x in known):
        return None
    with np.errstate(all="ignore"):
        return visiting.fresh_copy(ufunc(*known))


def operate(function: Callable[..., object], a: object, b: object, out: object = None) -> Operand:
    """A binary function of the `operator` module, where an operand is an array."""
    if function is operator.pow and is_same(b, 2):
        return apply(np.square, a, out=out)
    return apply(arithmetic.OPERATORS[function], a, b, out=out)


@intrinsic(np.where)
def _where(condition: object, *choices: object) -> Operand | tuple[Array, ...]:
    if not choices:
        return trace().call(np.nonzero, condition)
    flags, *values = _operands(condition, *choices)
    dtype = trace().call(np.result_type, *values)

    def chosen(flag: Number, x: Number, y: Number) -> Number:
        return pick(convert(flag, BOOL), convert(x, dtype), convert(y, dtype))

    return _elementwise(chosen, dtype, flags, *values)


@intrinsic(np.clip)
def _clip(
    a: object,
    a_min: object = None,
    a_max: object = None,
    out: object = None,
    *,
    min: object = None,
    max: object = None,
) -> Operand:
    array = as_array(a)
    bounds: list[tuple[np.ufunc, Operand]] = []
    for ufunc, bound in (
        (np.maximum, min if a_min is None else a_min),
        (np.minimum, max if a_max is None else a_max),
    ):
        if type(bound) is int and array.dtype.kind in "iu":  # It need not fit the dtype.
            bound = sorted([np.iinfo(array.dtype).min, bound, np.iinfo(array.dtype).max])[1]
        if bound is not None:
            bounds.append((ufunc, _operands(bound)[0]))
    limits = [bound for _, bound in bounds]
    dtype = trace().call(np.result_type, array, *limits)

    def clipped(item: Number, *edges: Number) -> Number:
        for (ufunc, _), edge in zip(bounds, edges, strict=True):
            item = arithmetic.apply(ufunc, convert(item, dtype), convert(edge, dtype))
        return item

    if out is not None:
        require_castable(np.maximum, (array, dtype.type(0)), out := writable(out))
    return _elementwise(clipped, dtype, array, *limits, out=out)


@overload(np.round, np.around)
def _round(a: ArrayLike, decimals: int = 0) -> ArrayOrScalar:
    array = np.asarray(a)
    if array.dtype.kind != "f" and decimals >= 0:
        return +array
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (np.rint(array / scale) * scale).astype(array.dtype)
    return np.rint(array * scale) / scale if decimals else np.rint(array)


@overload(np.isclose)
def _isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> ArrayOrScalar:
    b = np.multiply(b, 1.0)
    close = (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@overload(np.allclose)
def _allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@overload(np.array_equal)
def _array_equal(a1: ArrayLike, a2: ArrayLike) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    return a1.shape == a2.shape and bool(np.all(a1 == a2))


@overload(np.nan_to_num)
def _nan_to_num(
    x: ArrayLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ArrayOrScalar:
    x = np.array(x)
    if x.dtype.kind != "f":
        return x[()]
    top, real = np.finfo(x.dtype).max, x.dtype.type
    x = np.where(x == np.inf, top if posinf is None else real(posinf), x)
    x = np.where(x == -np.inf, -top if neginf is None else real(neginf), x)
    return np.where(np.isnan(x), real(nan), x)


@overload(np.select)
def _select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ArrayLike:
    result = default
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result


@overload(np.logaddexp)
def _logaddexp(a: ArrayLike, b: ArrayLike) -> ArrayOrScalar:
    gap = np.where(np.equal(a, b), 0, np.abs(np.subtract(a, b)))
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


@overload(np.sinc)
def _sinc(x: ArrayLike) -> ArrayOrScalar:
    angle = np.pi * np.where(np.equal(x, 0), 1e-20, x)
    return np.sin(angle) / angle


overload(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
overload(np.gcd)(lambda a, b: item_by_item((math.gcd, [np.result_type(a, b)]), a, b))
overload(np.lcm)(lambda a, b: item_by_item((math.lcm, [np.result_type(a, b)]), a, b))
overload(np.modf)(
    lambda x: (np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x))
)
overload(np.fix)(lambda x: np.trunc(x))
overload(np.isposinf)(lambda x: np.equal(x, np.inf))
overload(np.isneginf)(lambda x: np.equal(x, -np.inf))
overload(np.real)(lambda val: val.real)
overload(np.imag)(lambda val: val.imag)


@overload(np.copyto, folds=False)
def _copyto(dst: np.ndarray, src: ArrayLike, where: bool | np.ndarray = True) -> None:
    """Copies through a ufunc that changes nothing. `np.positive` does not take booleans."""
    if dst.dtype != bool:
        np.positive(src, out=dst, where=where)
    else:
        np.logical_or(src, False, out=dst, where=where)


def outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike) -> ArrayOrScalar:
    """The overload of `ufunc.outer`."""
    return ufunc(np.asarray(a)[(..., *[None] * np.ndim(b))], b)


def at(ufunc: np.ufunc, a: np.ndarray, indices: int | slice | np.ndarray, *b: ArrayLike) -> None:
    """The overload of `ufunc.at`."""
    places = np.arange(a.size).reshape(a.shape)[indices]
    others = [np.broadcast_to(values, np.shape(places)).ravel() for values in b]
    for count, place in enumerate(np.ravel(places)):
        index = np.unravel_index(place, a.shape)
        a[index] = ufunc(a[index], *[values[count] for values in others]).astype(a.dtype)


def item_by_item(
    vectorised: tuple[Callable[..., object], Sequence[DTypeLike] | None], *args: ArrayLike
) -> ArrayOrScalar:
    """The overload of a vectorised function, given as the scalar function and its `otypes`."""
    function, kinds = vectorised
    stretched = np.broadcast_arrays(*args)
    results = [
        function(*[array[index] for array in stretched]) for index in np.ndindex(stretched[0].shape)
    ]
    result = np.array(results, kinds[0] if kinds else None).reshape(stretched[0].shape)
    return result if result.ndim else result[()]
