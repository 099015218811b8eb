"""Overloads of the methods of lists and tuples, and of deques and heaps."""

import collections
import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import sequences
from batchsim.compiler.values.lists import ListRef

_append = intrinsic(resolves=False)(ListRef.append)
_truncate = intrinsic()(ListRef.truncate)


class SequenceMethods:
    """Of tuples, and of lists that are constants."""

    def index(self: Any, value: Any, start: int = 0) -> int:
        if (place := find(self[start:] if start else self, value)) < 0:
            raise ValueError(f"{value!r} is not in list")
        return place + start

    def count(self: Any, value: Any) -> int:
        return sum(bool(item == value) for item in self)

    def copy(self: Any) -> list[Any]:
        return list(self)

    def __add__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        return [*self, *other] if isinstance(self, list) else tuple([*self, *other])  # noqa: C409

    def __mul__(self: Any, times: Any) -> Any:
        if not isinstance(times, int | np.integer):
            return NotImplemented
        items = _repeated(self, times)
        return items if isinstance(self, list) else tuple(items)

    def __eq__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=False))

    def __lt__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        for a, b in zip(self, other, strict=False):
            if a != b:
                return a < b
        return len(self) < len(other)

    def __le__(self: Any, other: Any) -> Any:
        return self < other or self == other if _are_alike(self, other) else NotImplemented

    __rmul__ = __mul__


def _are_alike(a: Any, b: Any) -> bool:
    return isinstance(b, list) if isinstance(a, list) else isinstance(b, tuple)


@intrinsic()
def _repeated(items: Any, times: Any) -> Any:
    if isinstance(times, int | np.integer) and (known := sequences.known_items(items)) is not None:
        return ListRef.of(known * int(times))
    result = ListRef.of()
    sequences.counted(lambda: times, lambda _: sequences.for_each(items, result.append))
    return result


class ListMethods(SequenceMethods):
    append = _append

    def extend(self: Any, items: Any) -> None:
        for item in list(items) if isinstance(items, list) else items:
            self.append(item)

    def insert(self: Any, index: int, item: Any) -> None:
        index = max(index + len(self), 0) if index < 0 else min(index, len(self))
        self.append(item)
        for place in range(len(self) - 1, index, -1):
            self[place] = self[place - 1]
        self[index] = item

    def pop(self: Any, index: Any = None) -> Any:
        if not self:
            raise IndexError("pop from empty list")
        item = self[-1 if index is None else index]
        if index is not None:
            for place in range(index + len(self) if index < 0 else index, len(self) - 1):
                self[place] = self[place + 1]
        _truncate(self, len(self) - 1)
        return item

    def remove(self: Any, value: Any) -> None:
        self.pop(self.index(value))

    def clear(self: Any) -> None:
        _truncate(self, 0)

    def reverse(self: Any) -> None:
        self[:] = self[::-1]

    def sort(self: Any, *, key: Any = None, reverse: bool = False) -> None:
        self[:] = sorted(self, key=key, reverse=reverse)

    def __iadd__(self: Any, items: Any) -> Any:
        self.extend(items)
        return self

    def __imul__(self: Any, times: Any) -> Any:
        self[:] = self * times
        return self

    def __setitem__(self: Any, key: slice, items: Any) -> None:
        items, places = list(items), range(len(self))[key]
        if key.step is not None:
            for place, item in zip(places, items, strict=True):
                self[place] = item
            return
        kept = len(self[: key.start or 0])
        rest = self[kept + len(places) :]
        _truncate(self, kept)
        self.extend(items + rest)

    def __delitem__(self: Any, key: Any) -> None:
        if isinstance(key, slice):
            self[:] = [
                item for place, item in enumerate(self) if place not in range(len(self))[key]
            ]
        else:
            self.pop(key)


@overload(collections.deque, folds=False)
class _Deque:
    STANDS_FOR = collections.deque

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self._items: list[Any] = []
        self._first, self.maxlen = 0, maxlen  # Those before the first have been popped.
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __getitem__(self, index: int) -> Any:
        return self._items[self._first + range(len(self))[index]]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._first + range(len(self))[index]] = item

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items[self._first :])

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self._first += 1

    def appendleft(self, item: Any) -> None:
        self._items.insert(self._first, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items.pop()

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def pop(self) -> Any:
        item = self[-1]
        self._items.pop()
        return item

    def popleft(self) -> Any:
        item = self[0]
        self._first += 1
        return item

    def copy(self) -> "_Deque":
        return _Deque(self, self.maxlen)

    def rotate(self, n: int = 1) -> None:
        items, cut = list(self), -n % max(len(self), 1)
        self._items, self._first = (
            [items[(place + cut) % len(items)] for place in range(len(items))],
            0,
        )

    def clear(self) -> None:
        self._items, self._first = [], 0


def _rise(heap: list[Any], top: int, place: int, item: Any) -> None:
    while place > top and item < heap[(place - 1) // 2]:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = item


def _sink(heap: list[Any], top: int, item: Any) -> None:
    """To a leaf and back up, so that equal items end where `heapq` would put them."""
    place = top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place], place = heap[child], child
    _rise(heap, top, place, item)


@overload(heapq.heappush, folds=False)
def _heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@overload(heapq.heappop, folds=False)
def _heappop(heap: list[Any]) -> Any:
    least, last = heap[0], heap.pop()
    if heap:
        _sink(heap, 0, last)
    return least


@overload(heapq.heapreplace, folds=False)
def _heapreplace(heap: list[Any], item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@overload(heapq.heappushpop, folds=False)
def _heappushpop(heap: list[Any], item: Any) -> Any:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@overload(heapq.heapify, folds=False)
def _heapify(heap: list[Any]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


overload(heapq.nsmallest, folds=False)(lambda n, iterable, key=None: sorted(iterable, key=key)[:n])
overload(heapq.nlargest, folds=False)(
    lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[:n]
)
