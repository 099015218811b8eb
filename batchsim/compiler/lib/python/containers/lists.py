"""Overloads of the methods of lists and tuples."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import sequences
from batchsim.compiler.values.lists import ListRef

_append = intrinsic(resolves=False)(ListRef.append)
_truncate = intrinsic()(ListRef.truncate)
_is_in_try = intrinsic()(lambda: trace().is_handled())


class SequenceMethods:
    """The methods that change nothing. `self` is a tuple or a list, never one of this class."""

    def index(self: Any, value: object, start: int = 0, stop: int | None = None, /) -> int:
        if (place := find(self[start:stop] if start or stop is not None else self, value)) < 0:
            raise ValueError("the item is not in the list")
        return place + (max(start + len(self), 0) if start < 0 else integer(start))

    def count(self: Any, value: object, /) -> int:
        found = 0
        for item in self:
            found += value in (item,)
        return found

    def copy(self: Any) -> list[object]:
        return list(self)

    def __add__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        return [*self, *other] if isinstance(self, list) else tuple([*self, *other])  # noqa: C409

    def __mul__(self: Any, times: object) -> object:
        if not isinstance(times, int | np.integer):
            return NotImplemented
        items = _repeated(self, times)
        return items if isinstance(self, list) else tuple(items)

    def __eq__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        if len(self) != len(other):
            return False
        return all(b in (a,) for a, b in zip(self, other, strict=False))

    def __lt__(self: Any, other: Any) -> Any:
        return compared(self, other, lambda a, b: a < b)

    def __le__(self: Any, other: Any) -> Any:
        return compared(self, other, lambda a, b: a <= b)

    def __gt__(self: Any, other: Any) -> Any:
        return compared(self, other, lambda a, b: a > b)

    def __ge__(self: Any, other: Any) -> Any:
        return compared(self, other, lambda a, b: a >= b)

    __rmul__ = __mul__


def compared(first: Any, second: Any, compare: Callable[[Any, Any], object]) -> object:
    """By the first items that differ. `in` asks, as Python does here, if they are one or equal."""
    if not _are_alike(first, second):
        return NotImplemented
    for a, b in zip(first, second, strict=False):
        # Comparing after the `if` would be after the loop, where pairs of all types have merged.
        result = (differs := b not in (a,)) and compare(a, b)
        if differs:
            return result
    return compare(len(first), len(second))


def _are_alike(a: object, b: object) -> bool:
    """Whether `b` is a list if `a` is one, and otherwise a tuple."""
    return isinstance(b, list) if isinstance(a, list) else isinstance(b, tuple)


@intrinsic()
def _repeated(items: object, times: Any) -> Any:
    """`list(items) * times`."""
    if isinstance(times, int | np.integer) and (known := sequences.known_items(items)) is not None:
        return ListRef.of(known * int(times))
    result = ListRef.of()
    sequences.counted(lambda: times, lambda _: sequences.for_each(items, result.append))
    return result


class ListMethods(SequenceMethods):
    """Those of a list that the rule has made, and so may change."""

    append = _append

    def extend(self: Any, items: Iterable[object]) -> None:
        for item in list(items) if isinstance(items, list) else items:
            self.append(item)

    def insert(self: Any, index: int, item: object) -> None:
        index = integer(index)
        index = max(index + len(self), 0) if index < 0 else min(index, len(self))
        self.append(item)
        for place in range(len(self) - 1, index, -1):
            self[place] = self[place - 1]
        self[index] = item

    def pop(self: Any, index: int | None = None) -> object:
        if not self:
            raise IndexError("pop from empty list")
        item = self[-1 if index is None else index]
        if index is not None:
            for place in range(index + len(self) if index < 0 else index, len(self) - 1):
                self[place] = self[place + 1]
        _truncate(self, len(self) - 1)
        return item

    def remove(self: Any, value: object) -> None:
        self.pop(self.index(value))

    def clear(self: Any) -> None:
        _truncate(self, 0)

    def reverse(self: Any) -> None:
        self[:] = self[::-1]

    def sort(self: Any, *, key: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        items = self[:]
        if key is not None:
            self.clear()  # That is how `key` sees it.
        if _is_in_try():
            try:
                items = sorted(items, key=key, reverse=reverse)
            except BaseException:
                self[:] = items
                raise
        else:
            items = sorted(items, key=key, reverse=reverse)
        was_changed = key is not None and len(self) > 0
        self[:] = items
        if was_changed:
            raise ValueError("list modified during sort")

    def __iadd__(self: Any, items: Any) -> object:
        if isinstance(items, np.ndarray | np.generic):  # Python asks NumPy first.
            return self + items
        self.extend(items)
        return self

    def __imul__(self: Any, times: object) -> object:
        if isinstance(times, np.ndarray):
            return self * times
        self[:] = self * times
        return self

    def __setitem__(self: Any, key: slice, items: Iterable[object]) -> None:
        """Only for slices: `subscripts` assigns to a single item."""
        items, places = list(items), range(len(self))[key]
        if key.step is not None and key.step != 1:
            if len(items) != len(places):
                raise ValueError("an extended slice takes only a sequence of its own size")
            for place, item in zip(places, items, strict=False):
                self[place] = item
            return
        kept = len(self[: key.start or 0])
        rest = self[kept + len(places) :]
        _truncate(self, kept)
        self.extend(items + rest)

    def __delitem__(self: Any, key: int | slice) -> None:
        if isinstance(key, slice):
            self[:] = [
                item for place, item in enumerate(self) if place not in range(len(self))[key]
            ]
        else:
            self.pop(key)
