"""Overloads of `itertools`. Each takes an item from its input only when the original would."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from batchsim.compiler.lib.numpy.rearranging import is_known
from batchsim.compiler.lib.python import standard  # noqa: F401
from batchsim.compiler.lib.python.iterators import (
    begun,
    called_with_each,
    filtered,
    integer,
    iterator_of,
    pulled,
    stateless,
)
from batchsim.compiler.lib.registry import overload

_T = TypeVar("_T")


@overload(itertools.repeat, folds=False)
def _repeat(object: _T, times: int | None = None) -> Iterator[_T]:
    return (object for _ in (itertools.count() if times is None else range(times)))


@overload(itertools.accumulate)
def _accumulate(
    iterable: Iterable[Any], func: Callable[..., object] | None = None, *, initial: object = None
) -> Iterator[object]:
    return _totals(begun(iterable), func, initial)


def _totals(
    items: Iterable[Any], func: Callable[..., object] | None, total: Any
) -> Iterator[object]:
    if has_total := total is not None:
        yield total
    for item in items:
        total = item if not has_total else total + item if func is None else func(total, item)
        has_total = True
        yield total


overload(itertools.chain, folds=False)(lambda *parts: (item for part in parts for item in part))
overload(itertools.chain.from_iterable, folds=False)(
    lambda parts, /: (item for part in parts for item in part)
)
overload(itertools.starmap, folds=False)(
    lambda function, rows, /: stateless(called_with_each(function, iterator_of(rows)))
)
overload(itertools.filterfalse, folds=False)(
    lambda test, iterable, /: stateless(filtered(test, iterator_of(iterable), False))
)
overload(itertools.compress, folds=False)(
    lambda data, selectors: (item for item, keeps in zip(data, selectors, strict=False) if keeps)
)
overload(itertools.takewhile, folds=False)(lambda test, items, /: _leading(test, begun(items)))
overload(itertools.dropwhile, folds=False)(lambda test, items, /: _trailing(test, begun(items)))


def _leading(test: Callable[[_T], object], items: Iterable[_T]) -> Iterator[_T]:
    for item in items:
        if not test(item):
            return
        yield item


def _trailing(test: Callable[[_T], object], items: Iterable[_T]) -> Iterator[_T]:
    has_started = False
    for item in items:
        if has_started or not test(item):
            has_started = True
            yield item


@overload(itertools.islice, folds=False)
def _islice(iterable: Iterable[_T], first: int | None, /, *more: int | None) -> Iterator[_T]:
    start, stop, step = (first, *more, None)[:3] if more else (None, first, None)
    start, step = 0 if start is None else integer(start), 1 if step is None else integer(step)
    if start < 0 or step < 1 or (stop is not None and integer(stop) < 0):
        raise ValueError("islice() takes indices that are not negative, and a positive step")
    return _sliced(begun(iterable), start, None if stop is None else max(start, stop), step)


def _sliced(items: Iterable[_T], start: int, stop: int | None, step: int) -> Iterator[_T]:
    if stop == 0:
        return
    index = 0
    for item in items:
        if (not start or index >= start) and (step == 1 or (index - start) % step == 0):
            yield item
        index += 1  # noqa: SIM113
        if index == stop:
            return


overload(itertools.pairwise)(lambda iterable, /: _pairs(begun(iterable)))


def _pairs(items: Iterable[_T]) -> Iterator[tuple[_T, _T]]:
    last = None
    for item in items:
        if last is not None:
            yield last[0], item
        last = (item,)


@overload(itertools.zip_longest, folds=False)
def _zip_longest(*iterables: Iterable[object], fillvalue: object = None) -> Iterator[object]:
    return _filled(tuple([pulled(iterable) for iterable in iterables]), fillvalue)


def _filled(sources: tuple[Iterator[object], ...], fill: object) -> Iterator[tuple[object, ...]]:
    is_open = [True] * len(sources)
    while sources:
        row: tuple[object, ...] = ()
        for place, source in enumerate(sources):
            item = fill
            if is_open[place]:
                for item in source:  # noqa: B007
                    break
                else:
                    is_open[place] = False
            row = (*row, item)
        if not any(is_open):
            return
        yield row


def _batched(iterable: Iterable[_T], n: int, *, strict: bool = False) -> Iterator[tuple[_T, ...]]:
    if n < 1:
        raise ValueError("n must be at least one")
    return stateless(_batches(pulled(iterable), n, strict))


def _batches(items: Iterator[_T], n: int, strict: bool) -> Iterator[tuple[_T, ...]]:
    while batch := tuple(itertools.islice(items, n)):
        if strict and len(batch) < n:
            raise ValueError("batched(): incomplete batch")
        yield batch


if hasattr(itertools, "batched"):
    overload(itertools.batched, folds=False)(_batched)


@overload(itertools.tee, folds=False)
def _tee(iterable: Iterable[_T], n: int = 2, /) -> tuple[Iterator[_T], ...]:
    if n < 0:
        raise ValueError("n must be >= 0")
    source = pulled(iterable)
    seen: list[_T] = []
    return tuple([_shared(source, seen) for _ in range(n)])


def _shared(source: Iterator[_T], seen: list[_T]) -> Iterator[_T]:
    for index in itertools.count():
        if index == len(seen):
            for item in source:
                seen.append(item)
                break
            else:
                return
        yield seen[index]


@overload(itertools.groupby, folds=False)
def _groupby(iterable: Iterable[Any], key: Callable[..., Any] | None = None) -> Iterator[object]:
    return stateless(_Groups(pulled(iterable), key).groups())


class _Groups:
    """What `groupby` shares with the groups that it gives."""

    def __init__(self, source: Iterator[Any], key: Callable[..., Any] | None) -> None:
        self.source, self.key, self.count = source, key, 0
        self.waiting: Any = None  # The (key, item) that has been read and not yet given.
        self.current: Any = None  # The latest group's key, in a tuple.

    def read(self) -> bool:
        for item in self.source:
            self.waiting = item if self.key is None else self.key(item), item
            return True
        return False

    def groups(self) -> Iterator[tuple[object, Iterator[object]]]:
        while True:
            self.count += 1
            while (waiting := self.waiting) is None or self.current == waiting[:1]:
                if not self.read():
                    return
            self.current = waiting[:1]
            yield waiting[0], stateless(self.members(self.count))

    def members(self, number: int) -> Iterator[object]:
        while number == self.count and (self.waiting is not None or self.read()):
            if (waiting := self.waiting) is None or self.current != waiting[:1]:
                return
            self.waiting = None
            yield waiting[1]


@overload(itertools.product, folds=False)
def _product(*iterables: Iterable[object], repeat: int = 1) -> Iterator[tuple[object, ...]]:
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    pools = tuple([_pool(iterable) for iterable in (iterables if repeat else ())])
    return _product_after((), pools * repeat)


def _pool(iterable: Any, r: int = 0) -> Any:
    """The items to choose `r` from, which are all taken at once."""
    if r < 0:
        raise ValueError("r must be non-negative")
    return iterable if isinstance(iterable, range | tuple) else list(iterable)


def _product_after(
    first: tuple[_T, ...], pools: tuple[Iterable[_T], ...]
) -> Iterator[tuple[_T, ...]]:
    """The tuples that start with `first`, and go on with one item from each pool."""
    if not pools:
        yield first
        return
    for item in pools[0]:
        yield from _product_after((*first, item), pools[1:])


overload(itertools.combinations)(lambda iterable, r: _ascending((), _pool(iterable, r), 0, r, 1))
overload(itertools.combinations_with_replacement)(
    lambda iterable, r: _ascending((), _pool(iterable, r), 0, r, 0)
)


def _ascending(
    first: tuple[_T, ...], pool: list[_T], start: int, left: int, gap: int
) -> Iterator[tuple[_T, ...]]:
    """The tuples that start with `first`, and go on with `left` items of `pool[start:]`.

    Each of those lies at least `gap` places after the one before.
    """
    if not left:
        yield first
        return
    for index in range(start, len(pool)):
        yield from _ascending((*first, pool[index]), pool, index + gap, left - 1, gap)


@overload(itertools.permutations)
def _permutations(iterable: Iterable[_T], r: int | None = None) -> Iterator[tuple[_T, ...]]:
    pool = _pool(iterable, r or 0)
    orders = _orders(len(pool), len(pool) if r is None else r)
    return (tuple([pool[place] for place in places]) for places in orders)


def _orders(size: int, r: int) -> Iterator[tuple[int, ...]]:
    """`permutations(range(size), r)`."""
    if is_known(size):
        return itertools.permutations(range(size), r)
    candidates = itertools.product(range(size), repeat=r)
    return (x for x in candidates if all(a != b for a, b in itertools.combinations(x, 2)))
