"""`function(*args)`, where the length of `args` depends on the lane."""

import dis
import inspect
import itertools
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes, decorators, silence
from batchsim.compiler.frontend.inspection import is_fixed
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.composites import Closure, Method


def call(function: object, args: object, keywords: dict[str, object]) -> object:
    now = trace()
    if function is silence.say_nothing:
        return now.call(function)
    if function is zip and _is_unpacked():
        return now.call(_unzipped, args, **keywords)
    for original, of_sequence in _OF_SEQUENCES:
        if function is original:
            return now.call(of_sequence, args, **keywords)
    if (counts := _counts(function, keywords)) is None:
        raise Unsupported("the number of arguments after * must not depend on the lane")
    size = sequences.length(args)
    fits = (size >= counts.start) & (size < counts.stop)
    now.require(fits, TypeError, "this function cannot take ", size, " arguments")

    def call_with(counts: range) -> object:
        def take_first() -> object:
            given = [sequences.item_at(args, place) for place in range(counts[0])]
            return now.call(function, *given, **keywords)

        if len(counts) == 1:
            return take_first()
        return control.branch(equal(size, counts[0]), take_first, lambda: call_with(counts[1:]))

    return call_with(counts)


def _is_unpacked() -> bool:
    """Whether the result of the present instruction goes straight to several names."""
    frame = trace().frames[-1]
    following = frame.program.code.co_code[frame.offset + 2 :: 2].lstrip(b"\0")  # Past its caches.
    return dis.opname[following[0]] == "UNPACK_SEQUENCE"


def _counts(function: Any, keywords: dict[str, object]) -> range | None:
    """How many arguments it takes by position. None if there is no limit, or none is known."""
    scope, bound = trace().scope, 0
    if isinstance(function, np.ufunc):
        return range(function.nin, function.nin + 1)
    if isinstance(function, type) and classes.is_users(function):
        name = "__new__" if issubclass(function, tuple) else "__init__"
        function, bound = trace().call(getattr, function, name), 1
    elif isinstance(function, Method):
        function, bound = function.function, 1
    elif isinstance(wrapper := scope.wrapper(function), decorators.Partial):
        function, bound = wrapper.function, len(wrapper.args)
    if isinstance(function, FunctionType) and not is_fixed(function):
        function = scope.closure(function)
    if not isinstance(function, Closure) or function.code.co_flags & inspect.CO_VARARGS:
        return None
    names = function.code.co_varnames[: function.code.co_argcount]
    most = next((place for place, name in enumerate(names) if name in keywords), len(names))
    least = min(most, len(names) - len(function.defaults))
    return range(max(least - bound, 0), most - bound + 1) or None


def _zip(rows: Sequence[Any], strict: bool = False) -> Iterator[tuple[Any, ...]]:
    rows = list(rows)
    for row in rows:
        if not hasattr(row, "__len__") or isinstance(row, dict | set | frozenset):
            raise Unsupported("after *, zip takes a varying number only of lists, tuples or arrays")
    return _columns(rows, strict) if rows else iter(())


def _unzipped(rows: Sequence[Any], strict: bool = False) -> object:
    """As in `a, b = zip(*rows)`, where each name should get a type of its own."""
    rows = list(rows)
    if not rows:
        return ()
    return _columns_of_tuples(rows) or _zip(rows, strict)


@intrinsic()
def _columns_of_tuples(rows: object) -> Any:
    """None unless the rows' type says that they are tuples of one length."""
    first = sequences.item_at(rows, 0)
    if not isinstance(first, tuple) or sequences.known_items(rows) is not None:
        return None
    return tuple(trace().call(_column, rows, place) for place in range(len(first)))


def _column(rows: Sequence[Any], place: int) -> tuple[Any, ...]:
    return tuple([row[place] for row in rows])


def _columns(rows: Sequence[Any], strict: bool) -> Iterator[tuple[Any, ...]]:
    place = 0
    while all(place < len(row) for row in rows):
        yield _column(rows, place)
        place += 1
    if strict and any(len(row) > place for row in rows):
        raise ValueError("zip() has arguments of unlike lengths")


_OF_SEQUENCES = (
    (min, min),
    (max, max),
    (zip, _zip),
    (itertools.chain, itertools.chain.from_iterable),
)
