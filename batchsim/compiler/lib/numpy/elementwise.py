"""The functions that work item by item, apart from the ufuncs that `arithmetic` emits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.numpy import layout, ufuncs
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Number, Operand
from batchsim.compiler.lib.numpy.construction import as_array, into, is_array, rehearsed, writable
from batchsim.compiler.lib.numpy.ufuncs import cast, elementwise, itemwise, operands
from batchsim.compiler.lib.object_arrays import arrays as object_arrays
from batchsim.compiler.lib.object_arrays.inspecting import is_of_objects
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import arithmetic, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.composites import Method
from batchsim.compiler.values.numbers import BOOL, convert, pick

_NOT_GIVEN: Any = object()
_WHERE_CHECKS_INTEGERS = np.lib.NumpyVersion(np.__version__) >= "2.5.0"  # Or else they wrap.
# Older versions of NumPy give the array itself.
_ROUND_KEEPS_INTEGERS = np.round(_whole := np.arange(2)) is _whole


@intrinsic(np.where)
def _where(condition: object, /, *choices: object) -> Array | tuple[Array, ...]:
    if not choices:
        return trace().call(np.nonzero, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    if any(map(is_of_objects, choices)):
        return trace().call(object_arrays.chosen, condition, *choices)
    flags, *values = operands(condition, *choices)
    dtype = trace().call(np.result_type, *values)
    if _WHERE_CHECKS_INTEGERS:
        values = [x if isinstance(x, Array) else cast(x, dtype) for x in values]

    def chosen(flag: Number, x: Number, y: Number) -> Number:
        return pick(convert(flag, BOOL), convert(x, dtype), convert(y, dtype))

    result = elementwise(chosen, dtype, flags, *values)
    return result if isinstance(result, Array) else visiting.variable(result, dtype)


@intrinsic(np.clip)
def _clip(
    a: object,
    a_min: object = _NOT_GIVEN,
    a_max: object = _NOT_GIVEN,
    out: object = None,
    *,
    min: object = _NOT_GIVEN,
    max: object = _NOT_GIVEN,
) -> Operand:
    if (a_min is _NOT_GIVEN) != (a_max is _NOT_GIVEN):
        raise TypeError("clip needs both a_min and a_max, one of which may be None")
    if a_min is not _NOT_GIVEN and (min is not _NOT_GIVEN or max is not _NOT_GIVEN):
        raise ValueError("clip takes either a_min and a_max, or min and max")
    array, bounds = as_array(a), list[tuple[np.ufunc, Operand]]()
    given = (min, max) if a_min is _NOT_GIVEN else (a_min, a_max)
    for ufunc, bound in zip((np.maximum, np.minimum), given, strict=True):
        if bound is not None and bound is not _NOT_GIVEN:
            bounds.append((ufunc, _within_dtype(ufunc, operands(bound)[0], array.dtype)))
    if not bounds:
        return ufuncs.apply(np.positive, array, out=out)
    limits = [bound for _, bound in bounds]
    dtype = trace().call(np.result_type, array, *limits)
    limits = [x if isinstance(x, Array) else cast(x, dtype) for x in limits]

    def clipped(item: Number, *edges: Number) -> Number:
        for (ufunc, _), edge in zip(bounds, edges, strict=True):
            item = arithmetic.apply(ufunc, convert(item, dtype), convert(edge, dtype))
        return item

    if out is not None:
        ufuncs.require_castable(np.maximum, (array, dtype.type(0)), out := ufuncs.output(out))
    return elementwise(clipped, dtype, array, *limits, out=out)


def _within_dtype(ufunc: np.ufunc, bound: Any, dtype: np.dtype) -> Operand:
    """Python's int as a bound of integers need not fit them, on the side where it clips nothing."""
    if type_of(bound) is not int or dtype.kind not in "iu":
        return bound
    if ufunc is np.maximum:
        return bound if dtype == np.int64 else arithmetic.larger(bound, np.iinfo(dtype).min)
    is_wide = dtype.itemsize == 8 and not isinstance(bound, int)
    return bound if is_wide else arithmetic.smaller(bound, np.iinfo(dtype).max)


@overload(np.round, np.around)
def _round(a: ArrayLike, decimals: int = 0, out: np.ndarray | None = None) -> ArrayOrScalar:
    array = np.asarray(a)
    if array.dtype.kind == "b" or (array.dtype.kind != "f" and out is not None):
        raise Unsupported("compiled code cannot round booleans, or round integers into out")
    if array.dtype.kind != "f" and _ROUND_KEEPS_INTEGERS and decimals >= 0:
        return array if array.ndim else array[()]
    scale = float(np.float64(10) ** abs(decimals))
    if decimals < 0:
        result = (np.rint(array / scale) * scale).astype(array.dtype)
    elif array.dtype.kind != "f":
        result = +array
    else:
        result = np.rint(array * scale) / scale if decimals else np.rint(array)
    return into(out, layout.ordered_like(result, array))


def _number_or_array(x: Any) -> Any:
    """Python's numbers stay as they are, so that they take the type of what they meet."""
    return x if np.isscalar(x) else np.asarray(x)


@overload(np.isclose)
def _isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> ArrayOrScalar:
    x, y = _number_or_array(a), _number_or_array(b) * 1.0
    limit = _number_or_array(atol) + _number_or_array(rtol) * abs(y)
    close = np.less_equal(abs(x - y), limit) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@overload(np.allclose)
def _allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@overload(np.array_equal)
def _array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (a1 != a1) & (a2 != a2) if equal_nan else a1 == a2))


@overload(np.nan_to_num)
def _nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> ArrayOrScalar:
    x = np.array(x, copy=copy)
    if x.dtype.kind == "f":
        top, is_nan, is_high, is_low = np.finfo(x.dtype).max, x != x, x == np.inf, x == -np.inf
        np.copyto(x, nan, where=is_nan)
        np.copyto(x, top if posinf is None else posinf, where=is_high)
        np.copyto(x, -top if neginf is None else neginf, where=is_low)
    return x if x.ndim else x[()]


@overload(np.select)
def _select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ArrayLike:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many cases as conditions, and at least one")
    dtype = np.result_type(*[_number_or_array(x) for x in (*choicelist, default)])
    result = np.asarray(default).astype(dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if np.asarray(condition).dtype != bool:
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = np.where(condition, np.asarray(choice).astype(dtype), result)
    return layout.ordered_like(result)


@itemwise(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> np.floating:
    gap = np.where(a == b, 0, abs(a - b))
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


@itemwise(np.gcd)
def _gcd(a: Any, b: Any) -> np.integer:
    """Unsigned, since the lowest integer has no absolute value in its own type."""
    x, y = _magnitude(a), _magnitude(b)
    while y:
        x, y = y, x % y
    return x.astype(a.dtype)


@itemwise(np.lcm)
def _lcm(a: Any, b: Any) -> np.integer:
    return (_magnitude(a) // _magnitude(np.gcd(a, b)) * _magnitude(b)).astype(a.dtype)


def _magnitude(x: Any) -> Any:
    return abs(x).astype(f"u{x.dtype.itemsize}")


@overload(np.sinc)
def _sinc(x: ArrayLike) -> ArrayOrScalar:
    angle = np.pi * np.asarray(x)
    angle = np.where(angle == 0, np.finfo(angle.dtype).eps, angle)
    return np.sin(angle) / angle


@overload(np.modf)
def _modf(x: ArrayLike, /) -> tuple[ArrayOrScalar, ArrayOrScalar]:
    x = np.copysign(x, x)  # As floats.
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


overload(np.divmod)(lambda a, b, /: (np.floor_divide(a, b), np.remainder(a, b)))
overload(np.fix)(lambda x, out=None: np.trunc(x, out=out))
overload(np.isposinf)(lambda x, out=None: np.equal(x, np.inf, out=out))
overload(np.isneginf)(lambda x, out=None: np.equal(x, -np.inf, out=out))
overload(np.real)(lambda val: _number_or_array(val).real)
overload(np.imag)(lambda val: _number_or_array(val).imag)


@intrinsic(np.copyto, folds=False)
def _copyto(dst: object, src: object, casting: str = "same_kind", where: object = True) -> None:
    if not is_array(dst):
        raise TypeError(f"copyto() argument 1 must be a numpy.ndarray, not {type_of(dst).__name__}")
    target, (source,) = writable(dst), operands(src)
    rehearsed(np.copyto, target, source, casting)
    source = source if isinstance(source, Array) else cast(source, target.dtype)

    def chosen(flag: Number, new: Number, old: Number) -> Number:
        return pick(flag, convert(new, target.dtype), old)

    visiting.fill(target, chosen, ufuncs.mask(where), source, target)


@intrinsic(np.vectorize, folds=False)
def _vectorize(pyfunc: object, otypes: object = None) -> Method:
    return Method(_call_vectorised, (pyfunc, otypes))


def _call_vectorised(
    vectorised: tuple[Callable[..., Any], Sequence[DTypeLike] | None], *args: ArrayLike
) -> np.ndarray:
    """NumPy passes Python's numbers. Without `otypes`, one more call first finds the dtype."""
    (function, kinds), inputs = vectorised, [np.asarray(arg) for arg in args]
    if kinds is not None and len(kinds) != 1:
        raise Unsupported("a vectorised function must have one result")
    if kinds is None and any([x.size == 0 for x in inputs]):  # noqa: C419
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    first = function(*[x.flat[0] for x in inputs]) if kinds is None else 0
    if np.ndim(first):
        raise Unsupported("a vectorised function must give one number")
    stretched = np.broadcast_arrays(*inputs)
    result = np.empty(stretched[0].shape, np.asarray(first).dtype if kinds is None else kinds[0])
    for index in np.ndindex(result.shape):
        result[index] = function(*[x[index].item() for x in stretched])
    return layout.ordered_like(result, *inputs)
