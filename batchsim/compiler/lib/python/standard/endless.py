"""The stand-ins for `itertools.count` and `cycle`, which an env may keep from step to step."""

import ast
import ctypes
import gc
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.python.iterators import begun, is_sequence, stateless
from batchsim.compiler.lib.registry import conversion_of, overload

KINDS = itertools.count | itertools.cycle


class _Endless:
    def __next__(self) -> Any:
        if not self._has_any():
            raise StopIteration
        return self._take()

    def __iter__(self) -> Iterator[Any]:
        return stateless(self._each())

    def _each(self) -> Iterator[Any]:
        while self._has_any():
            yield self._take()

    def _has_any(self) -> bool:
        return True

    def _take(self) -> Any:
        raise NotImplementedError


@overload(itertools.count, folds=False)
class _Count(_Endless):
    STANDS_FOR = itertools.count

    def __init__(self, start: float = 0, step: float = 1) -> None:
        self._next, self._step = start, step

    def _take(self) -> float:
        number = self._next
        self._next = number + self._step
        return number


class _Cycle(_Endless):
    """Over a sequence, which is read as it is reached. Later rounds repeat what that gave."""

    STANDS_FOR = itertools.cycle

    def __init__(self, source: Any) -> None:
        self._source, self._index, self._is_first_round = source, 0, True
        self._saved: list[object] = []

    def _has_any(self) -> bool:
        if not self._saved and not len(self._source):
            self._is_first_round = False
        return len(self._saved) > 0 or self._is_first_round

    def _take(self) -> object:
        if self._is_first_round and len(self._saved) < len(self._source):
            self._saved.append(item := self._source[len(self._saved)])
            return item
        self._is_first_round = False
        item = self._saved[self._index]
        self._index = (self._index + 1) % len(self._saved)
        return item


@overload(itertools.cycle, folds=False)
def _cycle(iterable: Iterable[object], /) -> Iterator[object]:
    return _Cycle(iterable) if is_sequence(iterable) else _cycled(begun(iterable))


def _cycled(items: Iterable[object]) -> Iterator[object]:
    saved = []
    for item in items:
        saved.append(item)
        yield item
    while saved:
        yield from saved


def _of_count(real: Any) -> dict[str, Any]:
    """It holds the next number as an object, unless that is an integer and the step is 1."""
    *start, step = (x for x in gc.get_referents(real) if not isinstance(x, type))
    return {"_next": start[0] if start else ast.literal_eval(repr(real)[5:]), "_step": step}


class _CycleObject(ctypes.Structure):
    """What follows the header that all objects have."""

    _fields_ = [(name, ctypes.c_ssize_t) for name in ("iterator", "saved", "index")]


def _of_cycle(real: Any) -> dict[str, Any]:
    fields = _CycleObject.from_address(id(real) + object.__basicsize__)
    held = {id(x): x for x in gc.get_referents(real)}
    saved, source = list(held[fields.saved]), ()
    if is_first_round := bool(fields.iterator):
        source = _whole_of(held[fields.iterator], saved)
    index = 0 if is_first_round else fields.index
    return {"_source": source, "_saved": saved, "_index": index, "_is_first_round": is_first_round}


def _whole_of(iterator: Any, taken: list[object]) -> Any:
    """The sequence over which an iterator goes, having given these items."""
    try:
        maker, (source, *_), *place = iterator.__reduce__()
    except (TypeError, ValueError):
        maker = None
    if maker is not iter:
        raise Unsupported("compiled code can keep a cycle only over a sequence: make it a list")
    start = (place[0] or 0) if place else 0
    return source if start == len(taken) else [*taken, *itertools.islice(source, start, None)]


def _cycle_from(held: dict[str, Any]) -> Iterator[object]:
    """In the first round, the sequence's items may have changed since they were saved."""
    is_first_round, saved = held["_is_first_round"], list(held["_saved"])
    if isinstance(held["_source"], Iterator) or not 0 <= held["_index"] <= len(saved):
        raise ValueError("no cycle has this place")
    real = itertools.cycle(held["_source"] if is_first_round else tuple(saved))
    for _ in range(len(saved) + (0 if is_first_round else held["_index"] or len(saved) or 1)):
        next(real, None)
    address = _CycleObject.from_address(id(real) + object.__basicsize__).saved
    next(x for x in gc.get_referents(real) if id(x) == address)[:] = saved
    return real


def attributes_of(real: Any) -> dict[str, Any] | None:
    """Those of its stand-in. None for a cycle that cannot have one."""
    try:
        return _of_count(real) if isinstance(real, itertools.count) else _of_cycle(real)
    except Unsupported:
        return None


def put_back(real: Any, attributes: dict[str, Any] | None) -> None:
    """Return an iterator to where it was."""
    if attributes is None:
        return
    conversion: Any = conversion_of(type(real))
    exchange(real, conversion.remade(attributes))


def exchange(real: object, other: object) -> None:
    """All that two of Python's iterators hold. They must be of one class."""
    assert type(other) is type(real)
    size = type(real).__basicsize__ - object.__basicsize__
    first, second = (id(each) + object.__basicsize__ for each in (real, other))
    views = [(ctypes.c_char * size).from_address(address) for address in (first, second)]
    views[0].raw, views[1].raw = views[1].raw, views[0].raw


stand_ins.register(
    itertools.count, _Count, _of_count, lambda held: itertools.count(held["_next"], held["_step"])
)
stand_ins.register(itertools.cycle, _Cycle, _of_cycle, _cycle_from)
