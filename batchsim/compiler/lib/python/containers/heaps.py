"""Overloads of `heapq` and `bisect`, which keep a list in order."""

import bisect
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from batchsim.compiler.lib.python.iterators import integer, pulled
from batchsim.compiler.lib.registry import overload

_T = TypeVar("_T")
_Key = Callable[[Any], Any] | None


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


@overload(heapq.nsmallest, folds=False)
def _nsmallest(n: int, iterable: Iterable[Any], key: _Key = None) -> list[object]:
    return sorted(iterable, key=key)[:n] if n > 0 else []


@overload(heapq.nlargest, folds=False)
def _nlargest(n: int, iterable: Iterable[Any], key: _Key = None) -> list[object]:
    return sorted(iterable, key=key, reverse=True)[:n] if n > 0 else []


@overload(heapq.merge, folds=False)
def _merge(*iterables: Iterable[Any], key: _Key = None, reverse: bool = False) -> Iterator[object]:
    sources = tuple([pulled(iterable) for iterable in iterables])
    heads = [_head(source, key) for source in sources]
    while True:
        best, chosen = None, 0
        for place, head in enumerate(heads):
            if head is not None and (
                best is None or (best[0] < head[0] if reverse else head[0] < best[0])
            ):
                best, chosen = head, place
        if best is None:
            return
        yield best[1]
        for place, source in enumerate(sources):
            if place == chosen:
                heads[place] = _head(source, key)


def _head(source: Iterator[Any], key: _Key) -> tuple[Any, object] | None:
    """The next item's key, and the item."""
    for item in source:
        return item if key is None else key(item), item
    return None


def _bisect(
    is_before: Callable[[Any], bool], a: Sequence[object], lo: int, hi: int | None, key: _Key
) -> int:
    """The first index from `lo` to `hi` whose item's key fails `is_before`."""
    if lo < 0:
        raise ValueError("lo must be non-negative")
    lo, hi = integer(lo), len(a) if hi is None or hi == -1 else integer(hi)
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        lo, hi = (middle + 1, hi) if is_before(item) else (lo, middle)
    return lo


@overload(bisect.bisect_left)
def _left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: _Key = None) -> int:
    return _bisect(lambda item: item < x, a, lo, hi, key)


@overload(bisect.bisect_right)
def _right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: _Key = None) -> int:
    return _bisect(lambda item: not x < item, a, lo, hi, key)


@overload(bisect.insort_left, folds=False)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: _Key = None) -> None:
    a.insert(_left(a, x if key is None else key(x), lo, hi, key=key), x)


@overload(bisect.insort_right, folds=False)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: _Key = None) -> None:
    a.insert(_right(a, x if key is None else key(x), lo, hi, key=key), x)
