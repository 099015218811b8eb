"""Calls of ufuncs and of their methods `outer` and `at`, with broadcasting."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, Number, Operand
from batchsim.compiler.lib.numpy.construction import as_array, is_array, rehearsed, writable
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arithmetic, arrays, control, maths, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import (
    BOOL,
    NUMBERS,
    assigned,
    convert,
    dtype_of,
    is_weak,
    pick,
)

_F = TypeVar("_F", bound=Callable[..., object])
_MOST_UNROLLED_FORMULAS = 7
_ITEMWISE: dict[np.ufunc, Callable[..., object]] = {}


def itemwise(ufunc: np.ufunc) -> Callable[[_F], _F]:
    """Register plain Python for one item of a ufunc with one result, which `arithmetic` lacks.

    It gets NumPy's numbers, of the types that NumPy computes in.
    """

    def register(function: _F) -> _F:
        _ITEMWISE[ufunc] = function
        intrinsic(ufunc)(functools.partial(apply, ufunc))
        return function

    return register


def on_numbers(ufunc: np.ufunc, *xs: Number) -> Number:
    """`ufunc(*xs)`."""
    if arithmetic.is_compiled(ufunc) or arrays.is_static(*xs):
        return arithmetic.apply(ufunc, *xs)
    if ufunc not in _ITEMWISE:
        raise Unsupported(f"compiled code cannot use {ufunc.__name__} like this")
    *kinds, result = arithmetic.loop_types(ufunc, *map(arithmetic.type_key, xs))
    found = trace().call(_ITEMWISE[ufunc], *map(cast, xs, kinds))
    return convert(control.promoted(found), result)


def cast(x: Number, dtype: np.dtype) -> Number:
    """As a ufunc converts an operand: only Python's integers must fit."""
    return assigned(x, dtype) if is_weak(x) and dtype_of(x).kind == "i" else convert(x, dtype)


def operands(*values: object) -> list[Operand]:
    """Each as a number or an Array."""
    return [x if isinstance(x, NUMBERS) else as_array(x) for x in map(control.promoted, values)]


def elementwise(
    function: Callable[..., Number],
    dtype: np.dtype,
    *values: Operand,
    out: Array | None = None,
    order: str | None = "K",
    unrolled: int = arrays.UNROLLED,
) -> Operand:
    """`function` of the broadcast values' items. Without `out` or any axis, it gives a number."""
    models = [x for x in values if isinstance(x, Array)]
    shapes = [x.shape for x in models]
    if out is not None:
        if any(len(shape) > out.ndim for shape in shapes):
            raise ValueError("non-broadcastable output operand: it has too few dimensions")
        return visiting.fill(out, function, *values)
    if not any(shapes):
        return convert(function(*(x.get() if isinstance(x, Array) else x for x in values)), dtype)
    shape = visiting.broadcast_shape(*shapes)
    result = layout.allocate(shape, dtype, layout.named_order(order, models, len(shape)))
    return visiting.fill(result, function, *values, unrolled=unrolled)


def _type_keys(values: Sequence[Operand]) -> list[np.dtype | type]:
    return [x.dtype if isinstance(x, Array) else arithmetic.type_key(x) for x in values]


def require_castable(ufunc: np.ufunc, values: Sequence[Operand], out: Array) -> None:
    """Raise unless NumPy would store the ufunc's result in `out`."""
    dtype = arithmetic.loop_types(ufunc, *_type_keys(values))[-1]
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        name = out.memory.label or "this"
        kind = "integers" if out.dtype.kind in "iu" else out.dtype
        raise TypeError(f"{name} is an array of {kind}, and cannot take {dtype} in place")


def output(out: object) -> Array:
    """The argument `out` of a ufunc."""
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is ...:
        raise Unsupported("out must be an array")
    if not is_array(out):
        raise TypeError("return arrays must be of ArrayType")
    return writable(out)


def mask(where: object) -> Operand:
    """The argument `where` of a ufunc."""
    if is_array(where) and where.dtype != BOOL:
        raise TypeError(f"where must hold booleans, not {where.dtype}")
    return where if isinstance(where, NUMBERS) else as_array(where, BOOL)


def apply(
    ufunc: np.ufunc,
    *args: object,
    out: Any = None,
    where: object = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    signature: object = None,
) -> Operand:
    """The intrinsic for every ufunc that `on_numbers` can emit."""
    values = operands(*args[: ufunc.nin])
    if len(args) not in (ufunc.nin, ufunc.nin + (out is None)):
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} arguments")
    if signature is not None:
        raise Unsupported("compiled code cannot give a ufunc a signature: use dtype=")
    out = args[ufunc.nin] if len(args) > ufunc.nin else out
    out = None if out is None else output(out)
    item = functools.partial(on_numbers, ufunc)
    if dtype is not None or casting != "same_kind":
        rehearsed(ufunc, *values, out=out, dtype=dtype, casting=casting)
    elif out is not None:
        require_castable(ufunc, values, out)
    if dtype is None or (np.dtype(dtype) == BOOL and _gives_flags(ufunc)):
        *kinds, kind = arithmetic.loop_types(ufunc, *_type_keys(values))
        may_fold = out is None and where is True and order == "K" and not trace().options.exact
        if may_fold and (known := _folded(ufunc, values)) is not None:
            return known
    else:
        wanted = (None,) * ufunc.nin + (np.dtype(dtype),)
        keys = *_type_keys(values), None
        *kinds, kind = ufunc.resolve_dtypes(keys, signature=wanted, casting="unsafe")

        def item(*xs: Number) -> Number:  # type: ignore[misc]
            return on_numbers(ufunc, *map(cast, xs, kinds))

    sizes = [x.size for x in values if isinstance(x, Array)]
    if not (arrays.is_static(*sizes) and all(sizes)) and not _gives_flags(ufunc):
        for x, wanted_type in zip(values, kinds, strict=True):  # Also if there are no items.
            if not isinstance(x, Array):
                cast(x, wanted_type)
    if where is True:
        unrolled = _most_unrolled(ufunc, kind, values)
        return elementwise(item, kind, *values, out=out, order=order, unrolled=unrolled)
    if out is None:
        raise Unsupported("where= needs out=, or the other items would have no value")

    def chosen(flag: Number, old: Number, *xs: Number) -> Number:
        if ufunc is np.power and kind.kind == "i":  # An exponent that is left out may be negative.
            xs = xs[0], pick(flag, xs[1], xs[1] * 0)
        return pick(flag, convert(item(*xs), out.dtype), old)

    return elementwise(chosen, kind, mask(where), out, *values, out=out)


def _most_unrolled(ufunc: np.ufunc, dtype: np.dtype, values: Sequence[Operand]) -> int:
    """Sines and the like are vectorised only in a loop. But a constant item needs no code."""
    if ufunc.__name__ not in maths.FUNCTIONS or ufunc is np.power or dtype.kind != "f":
        return arrays.UNROLLED
    known = (trace().known.get(x.memory, {}) for x in values if isinstance(x, Array))
    has_constants = any(isinstance(item, np.generic) for each in known for item in each.values())
    is_table = any(isinstance(x, Array) and x.memory.contents is not None for x in values)
    return arrays.UNROLLED if has_constants or is_table else _MOST_UNROLLED_FORMULAS


def _gives_flags(ufunc: np.ufunc) -> bool:
    """Whether it gives booleans for any numbers, as a comparison does."""
    return all(kinds.endswith(("?", "O")) for kinds in ufunc.types)


def _folded(ufunc: np.ufunc, values: Sequence[Operand]) -> Array | None:
    """The result as NumPy computes it now, if an operand is large and every item is a constant.

    A large array is otherwise visited in a loop, after which its items are no longer constants.
    """
    sizes = [x.size for x in values if isinstance(x, Array)]
    if not any(arrays.is_static(size) and size > arrays.UNROLLED for size in sizes):
        return None
    if not layout.are_in_c_order(*values):
        return None
    known = [arrays.known_contents(x) if isinstance(x, Array) else x for x in values]
    if any(x is None or not arrays.is_static(x) for x in known):
        return None
    with np.errstate(all="ignore"):
        return visiting.fresh_copy(ufunc(*known))


def operate(function: Callable[..., object], a: object, b: object, out: object = None) -> Operand:
    """A binary function of the `operator` module, where an operand is an array."""
    if out is None and (method := stand_ins.numpy_hook((a, b))):
        return trace().call(method, arithmetic.OPERATORS[function], (a, b), {})
    if function is operator.pow and is_same(b, 2):
        return apply(np.square, a, out=out)
    return apply(arithmetic.OPERATORS[function], a, b, out=out)


def outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, /, **options: Any) -> ArrayOrScalar:
    """The overload of `ufunc.outer`."""
    a, b = np.asarray(a), np.asarray(b)
    result = ufunc(a[(..., *[None] * b.ndim)], b, **options)
    return result if "out" in options or "order" in options else layout.ordered_like(result, a, b)


def at(ufunc: np.ufunc, a: np.ndarray, indices: Any, *b: ArrayLike) -> None:
    """The overload of `ufunc.at`. For real numbers, `indexing` has the loop."""
    if len(b) != ufunc.nin - 1:
        raise ValueError(f"{ufunc.__name__}.at takes {ufunc.nin + 1} arguments")
    if a.dtype.kind != "c":
        np.ufunc.at(ufunc, a, indices, *b)
        return
    places = np.arange(a.size).reshape(a.shape)[indices]
    others = [np.broadcast_to(values, np.shape(places)).flatten() for values in b]
    for count, place in enumerate(np.ravel(places)):
        index = np.unravel_index(place, a.shape)
        a[index] = ufunc(a[index], *[values[count] for values in others])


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
