"""Overloads of the functions that go through an iterable."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.frontend import versions
from batchsim.compiler.lib.numpy.sorting import order_of
from batchsim.compiler.lib.python.mappings import in_any_order
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.base import type_of

_T = TypeVar("_T")
_NO_DEFAULT = ...


@overload(sum)
def _sum(iterable: Iterable[Any], /, start: Any = 0) -> object:
    """Rounds exactly as CPython's `sum` does.

    That has a fast loop for a total that is an int, and then one for a float. It leaves each for
    good at the first item that does not suit it, such as one of NumPy's numbers. Only the loop for
    a float keeps what rounding loses, and adds that as it ends.
    """
    total, lost = start, 0.0
    is_fast = versions.SUM_COMPENSATES_FLOATS and _is_exactly(start, int, float)
    for item in in_any_order(iterable):
        if is_fast and _is_exactly(total, float) and _is_exactly(item, float):
            total, lost = _compensated(total, lost, item)
        elif is_fast and _is_exactly(total, float) and isinstance(item, int):
            if versions.SUM_COMPENSATES_INTS:
                total, lost = _compensated(total, lost, float(item))
            else:
                total += item
        else:
            was_int = is_fast and _is_exactly(total, int)
            total, lost = _corrected(total, lost) + item, 0.0
            is_fast = was_int and (_is_exactly(item, int, bool) or _is_exactly(total, float))
    return _corrected(total, lost)


@intrinsic()
def _is_exactly(value: object, *kinds: type) -> bool:
    """`type(value) in kinds`, as one test, so that a branch on it knows the type of `value`."""
    return type_of(value) in kinds


def _compensated(total: float, lost: float, item: float) -> tuple[float, float]:
    """One step of Neumaier's summation."""
    after = total + item
    larger, smaller = (total, item) if abs(total) >= abs(item) else (item, total)
    return after, lost + ((larger - after) + smaller)


def _corrected(total: Any, lost: float) -> Any:
    # Adding 0 would lose the sign of -0.0, and after an overflow `lost` means nothing.
    return total + lost if _is_exactly(total, float) and lost and math.isfinite(lost) else total


@overload(any)
def _any(iterable: Iterable[object]) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if item:
            return True
    return False


@overload(all)
def _all(iterable: Iterable[object]) -> bool:
    for item in in_any_order(iterable):  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(is_max: bool, args: Any, key: Callable[..., Any] | None, default: object) -> object:
    """`max` or `min`. The first of several equal items wins, as in Python."""
    items = args if len(args) > 1 else in_any_order(args[0]) if key is None else args[0]
    items = items if isinstance(items, tuple | np.ndarray) else list(items)
    if len(items) == 0:
        if default is _NO_DEFAULT:
            raise ValueError(f"{'max' if is_max else 'min'}() iterable argument is empty")
        return default
    best = items[0]
    score = best if key is None else key(best)
    for item in items[1:]:
        other = item if key is None else key(item)
        if other > score if is_max else other < score:
            best, score = item, other
    return best


@overload(min)
def _min(
    *args: Any, key: Callable[..., object] | None = None, default: object = _NO_DEFAULT
) -> object:
    if len(args) == 2 and key is None:
        return args[1] if args[1] < args[0] else args[0]
    return _extreme(False, args, key, default)


@overload(max)
def _max(
    *args: Any, key: Callable[..., object] | None = None, default: object = _NO_DEFAULT
) -> object:
    if len(args) == 2 and key is None:
        return args[1] if args[1] > args[0] else args[0]
    return _extreme(True, args, key, default)


@overload(sorted)
def _sorted(
    iterable: Iterable[Any], /, *, key: Callable[..., Any] | None = None, reverse: bool = False
) -> list[object]:
    items = list(in_any_order(iterable) if key is None else iterable)
    keys = items if key is None else [key(item) for item in items]
    if any(isinstance(each, float | np.floating) and each != each for each in keys):
        raise ValueError("NaN has no place in a sorted list")
    order = order_of(len(items), lambda i, j: keys[j] < keys[i] if reverse else keys[i] < keys[j])
    return [items[index] for index in order]


@overload(next, folds=False)
def _next(iterator: Iterable[object], default: object = _NO_DEFAULT) -> object:
    for item in iterator:
        return item
    if default is _NO_DEFAULT:
        raise StopIteration
    return default


@overload(enumerate, folds=False)
def _enumerate(iterable: Iterable[_T], start: int = 0) -> Iterator[tuple[int, _T]]:
    for item in iterable:
        yield start, item
        start += 1


@overload(reversed, folds=False)
def _reversed(sequence: Sequence[_T]) -> Iterator[_T]:
    if isinstance(sequence, tuple):
        yield from sequence[::-1]
    else:
        for index in range(len(sequence) - 1, -1, -1):
            yield sequence[index]


@overload(map, folds=False)
def _map(function: Callable[..., _T], *iterables: Iterable[object]) -> Iterator[_T]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables, strict=False))


@overload(filter, folds=False)
def _filter(function: Callable[[_T], object] | None, iterable: Iterable[_T]) -> Iterator[_T]:
    return (item for item in iterable if (item if function is None else function(item)))


@overload(functools.reduce)
def _reduce(function: Callable[[_T, _T], _T], iterable: Iterable[_T], *initial: _T) -> _T:
    items = list(iterable)
    total = initial[0] if initial else items[0]
    for item in items if initial else items[1:]:
        total = function(total, item)
    return total


@overload(itertools.product, folds=False)
def _product(*iterables: Iterable[object], repeat: int = 1) -> Iterator[tuple[object, ...]]:
    pools = tuple([x if isinstance(x, range | tuple) else list(x) for x in iterables])
    return _product_after((), pools * repeat)


def _product_after(
    first: tuple[_T, ...], pools: tuple[Iterable[_T], ...]
) -> Iterator[tuple[_T, ...]]:
    """The tuples that start with `first`, and go on with one item from each pool."""
    if not pools:
        yield first
        return
    for item in pools[0]:
        yield from _product_after((*first, item), pools[1:])


@overload(itertools.combinations)
def _combinations(iterable: Iterable[_T], r: int) -> Iterator[tuple[_T, ...]]:
    return _combinations_after((), list(iterable), 0, r)


def _combinations_after(
    first: tuple[_T, ...], pool: list[_T], start: int, left: int
) -> Iterator[tuple[_T, ...]]:
    """The tuples that start with `first`, and go on with `left` items of `pool[start:]`."""
    if not left:
        yield first
        return
    for index in range(start, len(pool)):
        yield from _combinations_after((*first, pool[index]), pool, index + 1, left - 1)


@overload(itertools.permutations)
def _permutations(iterable: Iterable[_T], r: int | None = None) -> Iterator[tuple[_T, ...]]:
    pool = list(iterable)
    for places in itertools.permutations(range(len(pool)), r):
        yield tuple([pool[place] for place in places])


@overload(itertools.accumulate)
def _accumulate(iterable: Any, func: Callable[..., object] | None = None) -> Iterator[object]:
    totals: list[object] = []
    for item in iterable:
        totals.append(item if not totals else func(totals[-1], item) if func else totals[-1] + item)
    return iter(totals)


@overload(itertools.count, folds=False)
def _count(start: float = 0, step: float = 1) -> Iterator[float]:
    while True:
        yield start
        start += step


@overload(itertools.islice, folds=False)
def _islice(iterable: Iterable[_T], *bounds: int | None) -> Iterator[_T]:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if stop is not None and stop <= 0:
        return
    for index, item in enumerate(iterable):
        if index >= (start or 0) and (index - (start or 0)) % (step or 1) == 0:
            yield item
        if stop is not None and index + 1 >= stop:
            return


@overload(itertools.takewhile, folds=False)
def _takewhile(predicate: Callable[[_T], object], iterable: Iterable[_T]) -> Iterator[_T]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@overload(itertools.pairwise)
def _pairwise(iterable: Iterable[_T]) -> Iterator[tuple[_T, _T]]:
    items = list(iterable)
    return zip(items, items[1:], strict=False)  # noqa: RUF007


overload(itertools.chain, folds=False)(lambda *parts: (item for part in parts for item in part))
overload(itertools.chain.from_iterable, folds=False)(
    lambda parts: (item for part in parts for item in part)
)
overload(itertools.repeat, folds=False)(lambda object, times: (object for _ in range(times)))
overload(itertools.starmap, folds=False)(lambda function, rows: (function(*row) for row in rows))
overload(np.ndenumerate, folds=False)(
    lambda arr: ((index, arr[index]) for index in np.ndindex(arr.shape))
)
