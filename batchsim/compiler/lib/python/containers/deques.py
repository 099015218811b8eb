"""The overload of `deque`."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.registry import converts, overload


@overload(collections.deque, folds=False)
class _Deque:
    STANDS_FOR = collections.deque

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._items: list[Any] = []
        self._first = 0  # Items before it have been popped.
        self._changes = 0  # For an iterator to notice.
        self._maxlen = None if maxlen is None else integer(maxlen)
        self.extend(iterable)

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __getitem__(self, index: int) -> object:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, item: object) -> None:
        self._items[self._place(index)] = item

    def __delitem__(self, index: int) -> None:
        del self._items[self._place(index)]
        self._changes += 1

    def __iter__(self) -> Iterator[object]:
        return self._forwards(self._changes)

    def __reversed__(self) -> Iterator[object]:
        return self._backwards(self._changes, len(self))

    def __eq__(self, other: Any) -> Any:
        return self._kept() == other._kept() if isinstance(other, _Deque) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return self._kept() < other._kept() if isinstance(other, _Deque) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self._kept() <= other._kept() if isinstance(other, _Deque) else NotImplemented

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other) if isinstance(other, _Deque) else NotImplemented

    def __iadd__(self, items: Any) -> Any:
        if isinstance(items, np.ndarray | np.generic):  # Python asks NumPy first.
            return np.array(self._kept()) + items
        self.extend(items)
        return self

    def __mul__(self, times: int) -> "_Deque":
        return _Deque(self._kept() * times, self._maxlen)

    def __imul__(self, times: int) -> "_Deque":
        if times != 1:
            items = self._kept() * times
            self.clear()
            self.extend(items)
        return self

    __rmul__ = __mul__

    def append(self, item: object, /) -> None:
        self._items.append(item)
        self._changes += 1
        if self._maxlen is not None and len(self) > self._maxlen:
            self._first += 1

    def appendleft(self, item: object, /) -> None:
        self._items.insert(self._first, item)
        self._changes += 1
        if self._maxlen is not None and len(self) > self._maxlen:
            self._items.pop()

    def extend(self, items: Iterable[object], /) -> None:
        for item in list(items) if isinstance(items, _Deque) else items:
            self.append(item)

    def extendleft(self, items: Iterable[object], /) -> None:
        for item in list(items) if isinstance(items, _Deque) else items:
            self.appendleft(item)

    def insert(self, index: int, item: object, /) -> None:
        if len(self) == self._maxlen:
            raise IndexError("deque already at its maximum size")
        self._items.insert(self._first + len(range(len(self))[:index]), item)
        self._changes += 1

    def pop(self) -> object:
        item = self[-1]
        self._items.pop()
        self._changes += 1
        return item

    def popleft(self) -> object:
        item = self[0]
        self._first += 1
        self._changes += 1
        return item

    def remove(self, value: object, /) -> None:
        del self[self.index(value)]

    def index(self, value: object, /, *bounds: int) -> int:
        return self._kept().index(value, *bounds)

    def count(self, value: object, /) -> int:
        return self._kept().count(value)

    def copy(self) -> "_Deque":
        return _Deque(self._kept(), self._maxlen)

    def reverse(self) -> None:
        self._replace(self._kept()[::-1])

    def rotate(self, n: int = 1, /) -> None:
        if (size := len(self)) > 1:
            items, cut = self._kept(), -integer(n) % size
            self._replace([items[(place + cut) % size] for place in range(size)])

    def clear(self) -> None:
        if self:
            self._replace([])

    def _place(self, index: int) -> int:
        index, size = integer(index), len(self)
        if index >= size or index < -size:
            raise IndexError("deque index out of range")
        return self._first + (index + size if index < 0 else index)

    def _kept(self) -> list[Any]:
        return self._items[self._first :]

    def _replace(self, items: list[object]) -> None:
        self._items[:], self._first = items, 0
        self._changes += 1

    def _forwards(self, changes: int) -> Iterator[object]:
        self._require_unchanged(changes)
        for place, _ in enumerate(self._kept()):  # A loop over unlike items is then unrolled.
            yield self._items[self._first + place]
            self._require_unchanged(changes)

    def _backwards(self, changes: int, size: int) -> Iterator[object]:
        for place in range(size - 1, -1, -1):
            self._require_unchanged(changes)
            yield self._items[self._first + place]

    def _require_unchanged(self, changes: int) -> None:
        if self._changes != changes:
            raise RuntimeError("deque mutated during iteration")


converts(
    collections.deque,
    _Deque,
    lambda real: {"_items": list(real), "_first": 0, "_changes": 0, "_maxlen": real.maxlen},
    lambda held: collections.deque(held["_items"][held["_first"] :], held["_maxlen"]),
)
