"""The stand-in for an array of objects or strings. It is plain Python that the interpreter runs."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.object_arrays.inspecting import (
    holds_objects,
    is_always_empty,
    leaves_are_texts,
    on_known_items,
    repeated,
    require_contiguous,
    width_of,
)
from batchsim.compiler.lib.stand_ins import viewed

FUNCTIONS: dict[object, Callable[..., object]] = {}
"""The overloads of NumPy's functions for these arrays, which `functions` fills in."""


def _is_nested(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def shape_of(value: Any, most: int = 32) -> tuple[int, ...]:
    """Of nested sequences, going by their first items."""
    if isinstance(value, np.ndarray):
        return value.shape[:most]
    if not most or not _is_nested(value):
        return ()
    return (len(value), *shape_of(value[0], most - 1)) if not is_always_empty(value) else (0,)


def _collect(items: list[object], value: Any, shape: tuple[int, ...]) -> None:
    if not shape:
        items.append(value)
        return
    if not _is_nested(value) or len(value) != shape[0]:
        raise ValueError("in compiled code, the rows of an array must all have one length")
    is_array = isinstance(value, np.ndarray) and not isinstance(value, ObjectArray)
    for row in value.tolist() if is_array and not holds_objects(value.dtype) else value:
        _collect(items, row, shape[1:])


def counting(shape: tuple[int, ...]) -> np.ndarray:
    places = np.empty(shape, np.int32)
    places.reshape(-1)[:] = np.arange(places.size)
    return places


def array_of(value: Any, dtype: DTypeLike | None, most: int = 32) -> "ObjectArray":
    """`np.array`, with at most so many axes."""
    items: list[Any] = []
    shape = shape_of(value, most)
    _collect(items, value, shape)
    if dtype is None:
        dtype = str if leaves_are_texts(items) else object
    if (width := width_of(dtype)) is not None:
        items = [str(item)[:width] if width else str(item) for item in items]
        width = width or _longest(items)
    return ObjectArray(items, counting(shape), width)


def _longest(texts: list[Any]) -> int:
    width = 1
    for text in texts:
        width = max(width, len(text))
    return width


def filled(shape: tuple[int, ...], value: Any, dtype: DTypeLike | None) -> "ObjectArray":
    """`np.full`. As there, strings are cut to one character if the dtype names no width."""
    if _is_nested(value):
        raise Unsupported(
            "compiled code can fill an array of objects only with one that is no sequence"
        )
    if dtype is None:
        width = max(len(value), 1) if isinstance(value, str) else None
    else:
        width = None if width_of(dtype) is None else width_of(dtype) or 1
    places = counting(shape)
    return ObjectArray(repeated(fitted(value, width), places.size), places, width)


def chosen(condition: Any, x: object, y: object) -> "ObjectArray":
    """`np.where`."""
    first, second = _own(x), _own(y)
    if (first._width is None) != (second._width is None):
        raise Unsupported("np.where cannot choose between strings and other values")
    width = (
        None if first._width is None or second._width is None else max(first._width, second._width)
    )
    places = np.where(condition, first._places, second._places + len(first._items))
    return ObjectArray(first._items + second._items, places, width).copy()


def joined(parts: Any, axis: int | None = 0) -> "ObjectArray":
    """`np.concatenate`."""
    pieces = [viewed(np.asarray(part)) for part in parts]
    items: list[Any] = []
    places, width = [], _own(pieces[0])._width
    for piece in pieces:
        own = _own(piece)
        if (width is None) != (own._width is None):
            raise Unsupported(
                "compiled code cannot join strings with other values: use dtype=object"
            )
        width = None if width is None or own._width is None else max(width, own._width)
        places.append(own._places + len(items))
        items = items + own._items
    return ObjectArray(items, np.concatenate(places, axis), width).copy()


def _own(value: Any) -> "ObjectArray":
    return value if isinstance(value, ObjectArray) else array_of(value, None)


def fitted(value: object, width: int | None) -> object:
    return value if width is None else str(value)[:width]


class ObjectArray:
    STANDS_FOR, COMPARES_ITEMS = np.ndarray, True

    def __init__(self, items: list[Any], places: np.ndarray, width: int | None) -> None:
        self._items, self._places, self._width = items, places, width

    shape = property(lambda self: self._places.shape)
    ndim = property(lambda self: self._places.ndim)
    size = property(lambda self: self._places.size)
    dtype = property(lambda self: np.dtype(object if self._width is None else f"U{self._width}"))
    T = property(lambda self: self._view(self._places.T))
    flat = property(lambda self: self.ravel())

    def _view(self, places: np.ndarray) -> "ObjectArray":
        return ObjectArray(self._items, places, self._width)

    def _gathered(self, places: np.ndarray) -> "ObjectArray":
        items = [self._items[place] for place in places.flatten()]
        return ObjectArray(items, counting(places.shape), self._width)

    def _numbers(self, function: Callable[[Any], object], dtype: DTypeLike) -> np.ndarray:
        places, result = self._places.flatten(), np.empty(self.size, dtype)
        for index in range(len(places)):
            result[index] = function(self._items[places[index]])
        return result.reshape(self.shape)

    def __len__(self) -> int:
        return len(self._places)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            yield self[index]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(places := self._places[key], np.ndarray):
            return self._items[places]
        is_copy = any([_is_nested(x) for x in (key if isinstance(key, tuple) else (key,))])  # noqa: C419
        return self._gathered(places) if is_copy else self._view(places)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(places := self._places[key], np.ndarray):
            self._items[places] = fitted(value, self._width)
        elif _is_nested(value):
            given = array_of(value, object, places.ndim)
            sources = np.broadcast_to(given._places, places.shape).flatten()
            for index, place in enumerate(places.flatten()):
                self._items[place] = fitted(given._items[sources[index]], self._width)
        else:
            for place in places.flatten():
                self._items[place] = fitted(value, self._width)

    def __eq__(self, other: Any) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: Any) -> Any:
        return self._compared(operator.ne, other)

    def _compared(self, test: Callable[[Any, Any], Any], other: Any) -> np.ndarray:
        if not _is_nested(other):
            return self._numbers(lambda item: bool(test(item, other)), bool)
        given = array_of(other, object)
        ours, theirs = np.broadcast_arrays(self._places, given._places)
        result = np.empty(ours.shape, bool)
        for index in np.ndindex(ours.shape):
            result[index] = bool(test(self._items[ours[index]], given._items[theirs[index]]))
        return result

    def __contains__(self, item: object) -> bool:
        return bool((self == item).any())

    def copy(self) -> "ObjectArray":
        return self._gathered(self._places)

    def flatten(self) -> "ObjectArray":
        return self._gathered(self._places.flatten())

    def reshape(self, *shape: Any) -> "ObjectArray":
        """Of a contiguous array. Any other is refused, as this may be a view or a copy."""
        return self._view(require_contiguous(self._places).reshape(*shape))

    def ravel(self) -> "ObjectArray":
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> "ObjectArray":
        return self._view(self._places.transpose(*axes))

    def fill(self, value: object) -> None:
        for place in self._places.flatten():
            self._items[place] = fitted(value, self._width)

    def item(self, *index: Any) -> object:
        return self._items[self._places.item(*index)]

    def tolist(self) -> Any:
        if self.ndim < 2:
            return [self._items[place] for place in self._places] if self.ndim else self.item()
        return [row.tolist() for row in self]

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Any:
        if holds_objects(dtype):
            return array_of(self, dtype) if copy or self.dtype != dtype else self
        if (kind := np.dtype(dtype).kind) == "f":
            return self._numbers(lambda item: np.nan if item is None else float(item), dtype)
        return self._numbers(bool if kind == "b" else int, dtype)

    def __numpy_call__(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        """A call of a NumPy function that has this among its arguments."""
        if function in FUNCTIONS:
            return FUNCTIONS[function](*args, **keywords)
        return on_known_items(function, args, keywords)
