"""Twins of the methods of lists, tuples and arrays, and of dicts, sets, deques and heaps.

A dict or a set is searched from end to end, which is quick at the sizes that rules have, and
folds away where the keys are constants.
"""

import collections
import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.engine.rules.library import folding
from batchsim.engine.rules.library.operators import find
from batchsim.engine.rules.library.registry import native, twin
from batchsim.engine.rules.model import sequences
from batchsim.engine.rules.model.values import type_of
from batchsim.jit.ir.numbers import Unsupported

_append = native(resolves=False)(sequences.append)
_truncate = native()(sequences.truncate)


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
        for a, b in zip(self, other, strict=False):
            if a != b:
                return a < b
        return len(self) < len(other)

    def __le__(self: Any, other: Any) -> Any:
        return self < other or self == other

    __rmul__ = __mul__


def _are_alike(a: Any, b: Any) -> bool:
    return isinstance(b, list) if isinstance(a, list) else isinstance(b, tuple)


@native()
def _repeated(items: Any, times: Any) -> Any:
    if isinstance(times, int | np.integer) and (known := sequences.known_items(items)) is not None:
        return sequences.new_list(known * int(times))
    result = sequences.new_list()
    sequences.counted(
        lambda: times, lambda _: sequences.for_each(items, lambda x: sequences.append(result, x))
    )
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

    def __imul__(self: Any, times: int) -> Any:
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


class ArrayMethods:
    """Those that NumPy has no like function for."""

    def reshape(self: Any, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any) -> Any:
        return np.ravel(self).copy()

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis)

    def item(self: Any, *index: Any) -> Any:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return (self[index] if len(index) > 1 else np.ravel(self)[index or 0]).item()

    def tolist(self: Any) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()


class Flat:
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Any:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        items = self._array.reshape(-1)
        items[key] = value
        self._array[...] = items.reshape(self._array.shape)  # Nothing, unless that was a copy.

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array.reshape(-1))


@twin(np.put, folds=False)
def _put(a: Any, ind: Any, v: Any) -> None:
    a.flat[ind] = v


@native()
def _hashable(key: Any) -> Any:
    if type_of(key) in (list, dict, set, np.ndarray):
        raise TypeError(f"unhashable type: {type_of(key).__name__!r}")
    return key


class MappingMethods:
    """Also of dicts that are constants."""

    def get(self: Any, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@twin(dict, collections.OrderedDict, folds=False)
class Dict(MappingMethods):
    STANDS_FOR: Any = dict

    def __init__(self, items: Any = (), /, **keywords: Any) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self.update(items)
        self.update(keywords)

    def __getitem__(self, key: Any) -> Any:
        place = find(self._keys, key)
        return self.__missing__(key) if place < 0 else self._values[place]

    def __missing__(self, key: Any) -> Any:
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (place := find(self._keys, _hashable(key))) < 0:
            self._keys.append(key)
            self._values.append(value)
        else:
            self._values[place] = value

    def __contains__(self, key: Any) -> bool:
        return key in self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __or__(self, other: Any) -> Any:
        return {**self, **other}  # type: ignore[dict-item]

    def __eq__(self, other: Any) -> bool:
        return (
            isinstance(other, dict)
            and len(self) == len(other)
            and all(key in other and other[key] == self[key] for key in self)
        )

    def keys(self) -> Any:
        return tuple(self._keys)

    def values(self) -> Any:
        return tuple(self._values)

    def items(self) -> Any:
        return tuple(zip(self._keys, self._values, strict=True))

    def update(self, items: Any = (), /, **keywords: Any) -> None:
        for key, value in items.items() if isinstance(items, dict) else items:
            self[key] = value
        for key in keywords:
            self[key] = keywords[key]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self[key] = value = self.get(key, default)
        return value

    def pop(self, key: Any, *default: Any) -> Any:
        if (place := find(self._keys, key)) < 0:
            return default[0] if default else Dict.__missing__(self, key)
        self._keys.pop(place)
        return self._values.pop(place)

    def clear(self) -> None:
        self._keys, self._values = [], []

    def copy(self) -> "Dict":
        return Dict(self)

    __delitem__ = pop


twin(dict.fromkeys, folds=False)(lambda iterable, value=None: {key: value for key in iterable})  # noqa: C420


@twin(collections.defaultdict, folds=False)
class _DefaultDict(Dict):
    def __init__(self, factory: Any, items: Any = ()) -> None:
        self._factory = factory
        super().__init__(items)

    def __missing__(self, key: Any) -> Any:
        self[key] = value = self._factory()
        return value


@twin(collections.Counter, folds=False)
class _Counter(Dict):
    def __missing__(self, key: Any) -> int:
        return 0

    def update(self, items: Any = (), /) -> None:  # type: ignore[override]
        for key in items:
            self[key] += items[key] if isinstance(items, dict) else 1

    def most_common(self, n: Any = None) -> list[Any]:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]


@twin(set, folds=False)
class Set:
    STANDS_FOR = set

    def __init__(self, items: Any = ()) -> None:
        self.members: list[Any] = []
        self.update(items)

    def __contains__(self, item: Any) -> bool:
        return item in self.members

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(_in_hash_order(self.members))

    def __le__(self, other: Any) -> bool:
        return all(item in other for item in self.members)

    def __ge__(self, other: Any) -> bool:
        return Set(other) <= self

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, set | frozenset) and len(self) == len(other) and self <= other

    def __rsub__(self, other: Any) -> "Set":
        return Set(other) - self

    def __ior__(self, other: Any) -> "Set":
        self.update(other)
        return self

    def __isub__(self, other: Any) -> "Set":
        self.members = self.difference(other).members
        return self

    def __iand__(self, other: Any) -> "Set":
        self.members = self.intersection(other).members
        return self

    def add(self, item: Any) -> None:
        if _hashable(item) not in self.members:
            self.members.append(item)

    def update(self, items: Any) -> None:
        for item in in_any_order(items):
            self.add(item)

    def remove(self, item: Any) -> None:
        if item not in self.members:
            raise KeyError(item)
        self.members.remove(item)

    def discard(self, item: Any) -> None:
        if item in self.members:
            self.members.remove(item)

    def clear(self) -> None:
        self.members = []

    def union(self, other: Any = ()) -> "Set":
        return Set([*self.members, *in_any_order(other)])

    def intersection(self, other: Any) -> "Set":
        return Set([item for item in self.members if item in other])

    def difference(self, other: Any) -> "Set":
        return Set([item for item in self.members if item not in other])

    def isdisjoint(self, other: Any) -> bool:
        return not self.intersection(other)

    __or__ = __ror__ = copy = union
    __and__ = __rand__ = intersection
    __sub__, issubset, issuperset = difference, __le__, __ge__


def in_any_order(iterable: Any) -> Any:
    return iterable.members if isinstance(iterable, Set) else iterable


@native()
def _in_hash_order(members: Any) -> tuple[Any, ...]:
    try:
        return tuple(set(folding.settled(members)))
    except folding.Varies:
        raise Unsupported("rules cannot go through a set in Python's order: use sorted()") from None


@twin(collections.deque, folds=False)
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


@twin(heapq.heappush, folds=False)
def _heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@twin(heapq.heappop, folds=False)
def _heappop(heap: list[Any]) -> Any:
    least, last = heap[0], heap.pop()
    if heap:
        _sink(heap, 0, last)
    return least


@twin(heapq.heapify, folds=False)
def _heapify(heap: list[Any]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


twin(heapq.nsmallest, folds=False)(lambda n, iterable, key=None: sorted(iterable, key=key)[:n])
twin(heapq.nlargest, folds=False)(
    lambda n, iterable, key=None: sorted(iterable, key=key, reverse=True)[:n]
)
