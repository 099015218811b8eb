"""NumPy's functions for arrays of objects or strings, and their conversion."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.object_arrays.arrays import (
    FUNCTIONS,
    ObjectArray,
    array_of,
    chosen,
    counting,
    fitted,
    joined,
)
from batchsim.compiler.lib.object_arrays.inspecting import repeated, width_of
from batchsim.compiler.lib.registry import converts


def _flags(a: ObjectArray) -> np.ndarray:
    return a.astype(bool)


def _is_in(element: Any, test_elements: Any, *, invert: bool = False) -> np.ndarray:
    wanted = array_of(test_elements, object)._items
    return array_of(element, object)._numbers(lambda item: (item in wanted) != invert, bool)


def _like(a: ObjectArray, value: object, dtype: DTypeLike | None) -> Any:
    if dtype is not None:
        return np.full(a.shape, value, dtype)
    places = counting(a.shape)
    return ObjectArray(repeated(fitted(value, a._width), places.size), places, a._width)


def _zeros_like(a: ObjectArray, dtype: DTypeLike | None = None) -> Any:
    if dtype is not None:
        return np.zeros(a.shape, dtype)
    return _like(a, 0 if a._width is None else "", None)


def _padded(
    array: ObjectArray, pad_width: Any, mode: Any = "constant", constant_values: object = 0
) -> ObjectArray:
    if mode != "constant":
        return array._gathered(np.pad(array._places, pad_width, mode))
    own = array.copy()
    own._items.append(fitted(constant_values, own._width))
    return own._gathered(np.pad(own._places, pad_width, constant_values=own.size))


def _enumerated(arr: ObjectArray) -> Iterator[tuple[tuple[int, ...], object]]:
    for index in np.ndindex(arr.shape):
        yield index, arr[index]


FUNCTIONS |= {
    np.array: lambda object, dtype=None: object.copy() if dtype is None else object.astype(dtype),
    np.asarray: lambda a, dtype=None: a if dtype is None or a.dtype == dtype else a.astype(dtype),
    np.reshape: lambda a, shape: a.reshape(shape),
    np.ravel: lambda a: a.ravel(),
    np.isin: _is_in,
    np.where: lambda a, *choices: chosen(a, *choices) if choices else np.nonzero(_flags(a)),
    np.array_equal: lambda a, b: np.shape(a) == np.shape(b) and bool((a == b).all()),
    np.nonzero: lambda a: np.nonzero(_flags(a)),
    np.argwhere: lambda a: np.argwhere(_flags(a)),
    np.count_nonzero: lambda a, axis=None: np.count_nonzero(_flags(a), axis),
    np.zeros_like: _zeros_like,
    np.ones_like: lambda a, dtype=None: _like(a, 1, dtype),
    np.full_like: lambda a, fill_value, dtype=None: _like(a, fill_value, dtype),
    np.pad: _padded,
    np.concatenate: joined,
    np.append: lambda arr, values, axis=None: joined((arr, values), axis),
    np.atleast_1d: lambda a: a._view(np.atleast_1d(a._places)),
    np.atleast_2d: lambda a: a._view(np.atleast_2d(a._places)),
    np.hstack: lambda tup: np.hstack(list(tup)),
    np.vstack: lambda tup: np.vstack(list(tup)),
    np.ndenumerate: _enumerated,
    np.isscalar: lambda element: False,
    np.equal: lambda a, b: a == b if isinstance(a, ObjectArray) else b == a,
    np.not_equal: lambda a, b: a != b if isinstance(a, ObjectArray) else b != a,
}


def _through_places(function: Any, finish: Callable[[ObjectArray, Any], object]) -> None:
    def call(a: object, /, *args: object, **keywords: object) -> object:
        if not isinstance(a, ObjectArray):
            raise Unsupported("here only the first argument can be an array of objects")
        return finish(a, function(a._places, *args, **keywords))

    FUNCTIONS[function] = call


_VIEWS = "transpose swapaxes moveaxis squeeze expand_dims rot90 flip fliplr flipud diagonal"
for _names, _finish in (
    (_VIEWS, ObjectArray._view),
    ("copy roll tile repeat take delete", ObjectArray._gathered),
    ("shape ndim size", lambda a, result: result),
):
    for _name in _names.split():
        _through_places(getattr(np, _name), _finish)


def _attributes_of(real: np.ndarray) -> dict[str, Any]:
    is_part = isinstance(real.base, np.ndarray) and real.base.size != real.size
    if real.dtype.kind not in "OU" or is_part:  # Nothing fits these, so they cannot be stored.
        return {"_items": iter(())}
    places = np.arange(real.size, dtype=np.int32).reshape(real.shape).copy()
    return {"_items": real.ravel().tolist(), "_places": places, "_width": width_of(real.dtype)}


def _remade(own: dict[str, Any]) -> np.ndarray:
    items = np.empty(len(own["_items"]), object if own["_width"] is None else f"U{own['_width']}")
    for place, item in enumerate(own["_items"]):
        items[place] = item
    return items[own["_places"].ravel()].reshape(own["_places"].shape).copy()


converts(np.ndarray, ObjectArray, _attributes_of, _remade)
