"""Overloads of the methods of lists and tuples."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.python.containers import splices
from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import sequences
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import as_kind

_append = intrinsic(resolves=False)(ListRef.append)
_truncate = intrinsic()(ListRef.truncate)
_sliced = intrinsic()(lambda key, size: indexing.sliced(key, size))
_is_same = intrinsic()(lambda a, b: is_same(a, b))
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
    content = items.read() if isinstance(items, ListRef) else sequences.collected(items).read()
    return ListRef.new(list, content.fitting().repeated(as_kind(int, times)))


@intrinsic(folds=False)
def _extend_at_once(items: ListRef, more: object) -> bool:
    if not (isinstance(more, ListRef) or type(more) is tuple):
        return False
    items.extend(more)
    return True


class ListMethods(SequenceMethods):
    """Those of a list that the rule has made, and so may change."""

    append = _append

    def extend(self: Any, items: Iterable[object]) -> None:
        if not _extend_at_once(self, items):
            for item in list(items) if isinstance(items, list) else items:
                self.append(item)

    def insert(self: Any, index: int, item: object) -> None:
        index = integer(index)
        index = max(index + len(self), 0) if index < 0 else min(index, len(self))
        splices.insert(self, index, item)

    def pop(self: Any, index: int = -1) -> object:
        if not self:
            raise IndexError("pop from empty list")
        item = self[index := integer(index)]
        splices.delete(self, index + len(self) if index < 0 else index)
        return item

    def remove(self: Any, value: object) -> None:
        self.pop(self.index(value))

    def clear(self: Any) -> None:
        _truncate(self, 0)

    def reverse(self: Any) -> None:
        for place in range(len(self) // 2):
            self[place], self[-1 - place] = self[-1 - place], self[place]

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
        items = list(items)
        start, step, count = _sliced(key, len(self))
        if _is_same(count, len(items)) or (key.step is not None and key.step != 1):
            if len(items) != count:
                raise ValueError("an extended slice takes only a sequence of its own size")
            for number, item in enumerate(items):
                self[start + number * step] = item
            return
        start = _sliced(slice(key.start or 0), len(self))[2]  # An empty slice has a place too.
        if key.stop is not None:
            items += self[start + count :]
        _truncate(self, start)
        for item in items:
            self.append(item)

    def __delitem__(self: Any, key: int | slice) -> None:
        if not isinstance(key, slice):
            self.pop(key)
            return
        start, step, count = _sliced(key, len(self))
        if key.step is None:
            splices.delete(self, start, count)
        else:
            dropped = range(start, start + count * step, step)
            self[:] = [item for place, item in enumerate(self) if place not in dropped]
