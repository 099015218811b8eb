"""The overload of `deque`.

Its items are the end of a list. A short one of constant length simply shifts them. Otherwise there
is a gap before them, which is closed or made anew so seldom that both ends take constant time.
"""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.compiler.lib.python.containers import splices
from batchsim.compiler.lib.python.containers.watching import Watcher
from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.registry import converts, intrinsic, overload
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import Size

_LONGEST_SHIFTED = 32
_LEAST_GAP = 4


@dataclass(eq=False)
class _AtItem(Watcher):
    """Its `way` is whether it goes backwards."""

    COMPLAINT = "deque mutated during iteration"

    def stamp_now(self) -> tuple[Size, Size]:
        return self.stamp[0], self.owner.attribute("_changes")

    def looks_at_end(self) -> bool:
        return not self.way

    def item(self) -> object:
        index = self.stamp[0] - 1 - self.index if self.way else self.index
        place = self.owner.attribute("_first") + index
        return control.resolved(sequences.item_at, self.owner.attribute("_items"), place)

    def has_unlike_items(self) -> bool:
        return sequences.has_unlike_items(self.owner.attribute("_items"))


@intrinsic()
def _iterator(owner: Any, size: Size, is_reversed: bool) -> Any:
    return sequences.Lazy.at(_AtItem(is_reversed, owner, (size, owner.attribute("_changes"))))


@intrinsic()
def _shifts(items: Any, first: Size) -> bool:
    is_short = items.known_items() is not None and items.length() <= _LONGEST_SHIFTED
    return is_short and is_same(first, 0)


@overload(collections.deque, folds=False)
class _Deque:
    STANDS_FOR = collections.deque

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._items: list[Any] = []
        self._first = 0  # The items before it are the gap.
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
        return _iterator(self, len(self), False)

    def __reversed__(self) -> Iterator[object]:
        return _iterator(self, len(self), True)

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
            self._drop_first()

    def appendleft(self, item: object, /) -> None:
        if _shifts(self._items, self._first):
            splices.insert(self._items, 0, item)
        else:
            if not self._first:
                self._first = len(self._items) // 2 + _LEAST_GAP
                splices.insert(self._items, 0, item, self._first)
            self._first -= 1
            self._items[self._first] = item
        self._changes += 1
        if self._maxlen is not None and len(self) > self._maxlen:
            splices.delete(self._items, len(self._items) - 1)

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
        if not self:
            raise IndexError("pop from an empty deque")
        self._changes += 1
        return self._items.pop()

    def popleft(self) -> object:
        if not self:
            raise IndexError("pop from an empty deque")
        item = self._items[self._first]
        self._drop_first()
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
        self._replace(list(reversed(self)))

    def rotate(self, n: int = 1, /) -> None:
        if (size := len(self)) > 1:
            items, cut = self._kept(), -integer(n) % size
            self._replace([items[(place + cut) % size] for place in range(size)])

    def clear(self) -> None:
        self._changes += len(self)
        self._items.clear()
        self._first = 0

    def _drop_first(self) -> None:
        if _shifts(self._items, self._first):
            splices.delete(self._items, 0)
            return
        self._first += 1
        if 2 * self._first > len(self._items) + 2 * _LEAST_GAP:
            splices.delete(self._items, 0, self._first)
            self._first = 0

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


converts(
    collections.deque,
    _Deque,
    lambda real: {"_items": list(real), "_first": 0, "_changes": 0, "_maxlen": real.maxlen},
    lambda held: collections.deque(held["_items"][held["_first"] :], held["_maxlen"]),
)
