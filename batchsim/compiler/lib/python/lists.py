"""Overloads of the methods of lists and tuples, and of deques and heaps."""

import collections
import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.lib.operators import find
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import sequences
from batchsim.compiler.values.lists import ListRef

_T = TypeVar("_T")
_append = intrinsic(resolves=False)(ListRef.append)
_truncate = intrinsic()(ListRef.truncate)


class SequenceMethods:
    """The methods that change nothing. `self` is a tuple or a list, never one of this class."""

    def index(self: Any, value: object, start: int = 0) -> int:
        if (place := find(self[start:] if start else self, value)) < 0:
            raise ValueError(f"{value!r} is not in list")
        return place + start

    def count(self: Any, value: object) -> int:
        return sum(bool(item == value) for item in self)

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
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=False))

    def __lt__(self: Any, other: Any) -> Any:
        if not _are_alike(self, other):
            return NotImplemented
        for a, b in zip(self, other, strict=False):
            if a != b:
                return a < b
        return len(self) < len(other)

    def __le__(self: Any, other: object) -> object:
        return self < other or self == other if _are_alike(self, other) else NotImplemented

    __rmul__ = __mul__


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
        self[:] = sorted(self, key=key, reverse=reverse)

    def __iadd__(self: Any, items: Any) -> object:
        self.extend(items)
        return self

    def __imul__(self: Any, times: object) -> object:
        self[:] = self * times
        return self

    def __setitem__(self: Any, key: slice, items: Iterable[object]) -> None:
        """Only for slices: `subscripts` assigns to a single item."""
        items, places = list(items), range(len(self))[key]
        if key.step is not None:
            for place, item in zip(places, items, strict=True):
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


@overload(collections.deque, folds=False)
class _Deque:
    STANDS_FOR = collections.deque

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        self._items: list[object] = []
        self._first, self.maxlen = 0, maxlen  # Items before `_first` have been popped.
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __getitem__(self, index: int) -> object:
        return self._items[self._first + range(len(self))[index]]

    def __setitem__(self, index: int, item: object) -> None:
        self._items[self._first + range(len(self))[index]] = item

    def __iter__(self) -> Iterator[object]:
        return iter(self._items[self._first :])

    def append(self, item: object) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self._first += 1

    def appendleft(self, item: object) -> None:
        self._items.insert(self._first, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items.pop()

    def extend(self, items: Iterable[object]) -> None:
        for item in items:
            self.append(item)

    def pop(self) -> object:
        item = self[-1]
        self._items.pop()
        return item

    def popleft(self) -> object:
        item = self[0]
        self._first += 1
        return item

    def copy(self) -> "_Deque":
        return _Deque(self, self.maxlen)

    def rotate(self, n: int = 1) -> None:
        items, cut = list(self), -n % max(len(self), 1)
        self._items = [items[(place + cut) % len(items)] for place in range(len(items))]
        self._first = 0

    def clear(self) -> None:
        self._items, self._first = [], 0


def _sift_up(heap: list[Any], top: int, place: int, item: Any) -> None:
    """Put `item` at `place`, or as far up towards `top` as it belongs."""
    while place > top and item < heap[(place - 1) // 2]:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = item


def _sift_down(heap: list[Any], top: int, item: Any) -> None:
    """Put `item` at `top` or below. Like `heapq` it goes to a leaf and back, so ties end alike."""
    place = top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place], place = heap[child], child
    _sift_up(heap, top, place, item)


@overload(heapq.heappush, folds=False)
def _heappush(heap: list[_T], item: _T) -> None:
    heap.append(item)
    _sift_up(heap, 0, len(heap) - 1, item)


@overload(heapq.heappop, folds=False)
def _heappop(heap: list[_T]) -> _T:
    least, last = heap[0], heap.pop()
    if heap:
        _sift_down(heap, 0, last)
    return least


@overload(heapq.heapreplace, folds=False)
def _heapreplace(heap: list[_T], item: _T) -> _T:
    least = heap[0]
    _sift_down(heap, 0, item)
    return least


@overload(heapq.heappushpop, folds=False)
def _heappushpop(heap: list[Any], item: object) -> object:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@overload(heapq.heapify, folds=False)
def _heapify(heap: list[_T]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sift_down(heap, top, heap[top])


overload(heapq.nsmallest, folds=False)(lambda n, iterable, key=None: sorted(iterable, key=key)[:n])
overload(heapq.nlargest, folds=False)(
    lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[:n]
)
