"""Functions that work item by item, with broadcasting."""

import math
import operator
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy.construction import as_array, writable
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arithmetic, arrays, control, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import BOOL, NUMBERS, convert, pick


def operands(*values: Any) -> list[Any]:
    """Each as a number or an Array."""
    return [x if isinstance(x, NUMBERS) else as_array(x) for x in map(control.promoted, values)]


def elementwise(function: Any, dtype: np.dtype, *values: Any, out: Any = None) -> Any:
    models = [x for x in values if isinstance(x, Array)]
    shapes = [x.shape for x in models]
    if out is not None:
        return visiting.fill(out, function, *values)
    if not any(shapes):
        return convert(function(*(x.get() if isinstance(x, Array) else x for x in values)), dtype)
    return visiting.fill(
        arrays.allocate_like(models, visiting.broadcast_shape(*shapes), dtype), function, *values
    )


def result_type(ufunc: np.ufunc, values: Any) -> np.dtype:
    keys = (x.dtype if isinstance(x, Array) else arithmetic.type_key(x) for x in values)
    return arithmetic.loop_types(ufunc, *keys)[-1]


def require_castable(ufunc: np.ufunc, values: Any, out: Array) -> None:
    if not np.can_cast(dtype := result_type(ufunc, values), out.dtype, "same_kind"):
        name = out.memory.label or "this"
        kind = "integers" if out.dtype.kind in "iu" else out.dtype
        raise TypeError(f"{name} is an array of {kind}, and cannot take {dtype} in place")


def apply(
    ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    values = operands(*args[: ufunc.nin])
    out = args[ufunc.nin] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
    if len(values) < ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} arguments")
    if dtype is not None:
        values = [as_array(x, dtype) for x in values]
    if out is not None:
        require_castable(ufunc, values, out := writable(out))
    kind = result_type(ufunc, values)
    if where is True:
        if (
            out is None
            and not trace().options.exact
            and (known := _folded(ufunc, values)) is not None
        ):
            return known
        return elementwise(lambda *xs: arithmetic.apply(ufunc, *xs), kind, *values, out=out)
    if out is None:
        raise Unsupported("where= needs out=, or the other items would have no value")

    def chosen(flag: Any, old: Any, *xs: Any) -> Any:
        return pick(flag, convert(arithmetic.apply(ufunc, *xs), out.dtype), old)

    return elementwise(chosen, kind, *operands(where), out, *values, out=out)


def _folded(ufunc: np.ufunc, values: list[Any]) -> Array | None:
    """Large arrays are visited in loops, which would lose what is known of their items."""
    if not any(
        isinstance(x, Array) and arrays.is_static(x.size) and x.size > arrays.UNROLLED
        for x in values
    ):
        return None
    known = [arrays.known_contents(x) if isinstance(x, Array) else x for x in values]
    if any(x is None or not arrays.is_static(x) for x in known):
        return None
    with np.errstate(all="ignore"):
        return visiting.fresh_copy(ufunc(*known))


def operate(function: Any, a: Any, b: Any, out: Any = None) -> Any:
    """An operator, where an operand is an array."""
    if function is operator.pow and is_same(b, 2):
        return apply(np.square, a, out=out)
    return apply(arithmetic.OPERATORS[function], a, b, out=out)


@intrinsic(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return trace().call(np.nonzero, condition)
    flags, *values = operands(condition, *choices)
    dtype = trace().call(np.result_type, *values)
    return elementwise(
        lambda flag, x, y: pick(convert(flag, BOOL), convert(x, dtype), convert(y, dtype)),
        dtype,
        flags,
        *values,
    )


@intrinsic(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    array = as_array(a)
    bounds = []
    for ufunc, bound in (
        (np.maximum, min if a_min is None else a_min),
        (np.minimum, max if a_max is None else a_max),
    ):
        if type(bound) is int and array.dtype.kind in "iu":  # NumPy lets these lie out of range.
            bound = sorted([np.iinfo(array.dtype).min, bound, np.iinfo(array.dtype).max])[1]
        if bound is not None:
            bounds.append((ufunc, *operands(bound)))
    limits = [bound for _, bound in bounds]
    dtype = trace().call(np.result_type, array, *limits)

    def clipped(item: Any, *edges: Any) -> Any:
        for (ufunc, _), edge in zip(bounds, edges, strict=True):
            item = arithmetic.apply(ufunc, convert(item, dtype), convert(edge, dtype))
        return item

    if out is not None:
        require_castable(np.maximum, (array, dtype.type(0)), out := writable(out))
    return elementwise(clipped, dtype, array, *limits, out=out)


@overload(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    array = np.asarray(a)
    if array.dtype.kind != "f" and decimals >= 0:
        return +array
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (np.rint(array / scale) * scale).astype(array.dtype)
    return np.rint(array * scale) / scale if decimals else np.rint(array)


@overload(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = np.multiply(b, 1.0)
    close = (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@overload(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@overload(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    return a1.shape == a2.shape and bool(np.all(a1 == a2))


@overload(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.array(x)
    if x.dtype.kind != "f":
        return x[()]
    top, real = np.finfo(x.dtype).max, x.dtype.type
    x = np.where(x == np.inf, top if posinf is None else real(posinf), x)
    x = np.where(x == -np.inf, -top if neginf is None else real(neginf), x)
    return np.where(np.isnan(x), real(nan), x)


@overload(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = default
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result


@overload(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    gap = np.where(np.equal(a, b), 0, np.abs(np.subtract(a, b)))
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


@overload(np.sinc)
def _sinc(x: Any) -> Any:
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
def _copyto(dst: Any, src: Any, where: Any = True) -> None:
    np.positive(src, out=dst, where=where) if dst.dtype != bool else np.logical_or(
        src, False, out=dst, where=where
    )


def outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return ufunc(np.asarray(a)[(..., *[None] * np.ndim(b))], b)


def at(ufunc: np.ufunc, a: Any, indices: Any, *b: Any) -> None:
    places = np.arange(a.size).reshape(a.shape)[indices]
    others = [np.broadcast_to(values, np.shape(places)).ravel() for values in b]
    for count, place in enumerate(np.ravel(places)):
        index = np.unravel_index(place, a.shape)
        a[index] = ufunc(a[index], *[values[count] for values in others]).astype(a.dtype)


def item_by_item(vectorised: Any, *args: Any) -> Any:
    """A function of numbers that `np.vectorize` or Numba's has made one of arrays."""
    function, kinds = vectorised
    stretched = np.broadcast_arrays(*args)
    results = [
        function(*[array[index] for array in stretched]) for index in np.ndindex(stretched[0].shape)
    ]
    result = np.array(results, kinds[0] if kinds else None).reshape(stretched[0].shape)
    return result if result.ndim else result[()]
