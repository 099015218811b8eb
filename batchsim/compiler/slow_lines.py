"""Telling users which of their lines are slow: why, about how much, and what to write instead."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from batchsim.compiler.errors import Line
from batchsim.compiler.ir import costs
from batchsim.compiler.ir.code import Function
from batchsim.compiler.ir.obstacles import (
    LARGEST_ARRAY,
    LARGEST_ROW,
    Cause,
    Obstacle,
    library_calls,
    obstacles,
)

_LEAST_GAIN = 1.5  # The estimate is too rough to promise less.
_MOST_LINES = 8


class _Words(NamedTuple):
    cause: str
    instead: str
    own_cost: str = ""
    """Apart from the loss of vectors."""


_WORDS = {
    Cause.RECURSION: _Words("it calls a recursive function", "write a loop"),
    Cause.FOREIGN_CALL: _Words(
        "it calls LAPACK (svd, eig, eigh), or a C function by ctypes",
        "use np.linalg.solve, cholesky or eigvalsh, or write the function in Python",
        "LAPACK takes about a microsecond for the smallest matrix.",
    ),
    Cause.CONTAINER: _Words(
        "it makes a list, dict, set or string whose length varies, or an object that one holds",
        "keep an array of fixed size, with a mask of the items that are in use",
    ),
    Cause.VARYING_ARRAY: _Words(
        "it makes an array whose length varies",
        "keep the whole array, as in np.where(mask, a, 0).sum() for a[mask].sum()",
    ),
    Cause.SIZES_VARY: _Words(
        "sizes_vary keeps the size of its array from being a constant",
        "leave sizes_vary out, so that each size is compiled on its own",
    ),
    Cause.LARGE_FIELD: _Words(
        "it works on a field or an observation of {} items",
        f"keep each within {LARGEST_ROW} items; a table that never changes may have any size",
    ),
    Cause.LARGE_ARRAY: _Words(
        "it makes an array of {} items",
        f"work in a loop, on at most {LARGEST_ARRAY} items at a time",
    ),
    Cause.SORT: _Words(
        "it sorts an array, or selects from a long one",
        "take min or argmin if one item will do, and use np.where for a selection",
    ),
    Cause.DRAW: _Words(
        "it shuffles, makes a costly draw, or draws from a Mersenne Twister",
        "draw with rng.random, integers or normal, from a np.random.Generator",
    ),
    Cause.CHANNEL: _Words("it fills a channel of an image", "put the channels' axis first"),
    Cause.ROUTINE: _Words("it calls code that takes one lane", "move it to reset, if it can go"),
    Cause.MANY_ARRAYS: _Words(
        "by here the rule has made too many arrays",
        "write a step that is repeated as a loop, and update arrays in place",
    ),
    Cause.POINTER: _Words(
        "it reaches an array that differs with the path taken, or that an object holds",
        "copy the array where it is chosen, or keep one array and index it",
    ),
    Cause.LIBRARY_CALL: _Words(
        "it calls the C library's {}",
        "use exp, log, sin and cos, which need no call unless exact=True: x**y is exp(y * log(x))",
        "Each call takes about 10 ns.",
    ),
}


class Slowness(NamedTuple):
    obstacle: Obstacle
    gain: float
    """What vectors would bring its function, were nothing in their way."""


def slowness_in(function: Function) -> list[Slowness]:
    """For a pruned function: the first cause on each of its users' lines."""
    found = sorted((each for each in obstacles(function) if each.line), key=lambda x: x.cause)
    if found and found[0].cause < Cause.POINTER:  # The others are then mostly its uses.
        found = [each for each in found if each.cause < Cause.POINTER]
    gain, first = costs.gain_of(function) if found else 1.0, dict[Line | None, Obstacle]()
    for each in found:
        first.setdefault(each.line, each)
    calls = (Slowness(each, 1.0) for each in library_calls(function) if each.line)
    return [*(Slowness(each, gain) for each in first.values()), *calls]


def messages(found: Iterable[Slowness]) -> list[str]:
    """One for each cause, the costliest first."""
    causes: dict[Cause, list[Slowness]] = {}
    for each in sorted(found, key=lambda x: (-x.gain, x.obstacle.line)):
        causes.setdefault(each.obstacle.cause, []).append(each)
    return [" ".join(_sentences(cause, cases)) for cause, cases in causes.items()]


def _sentences(cause: Cause, cases: list[Slowness]) -> Iterator[str]:
    words, gain = _WORDS[cause], cases[0].gain
    first, *others = sorted({case.obstacle.line for case in cases if case.obstacle.line})
    details = sorted({x for case in cases if (x := case.obstacle.detail) is not None})
    named = _listed([f"{x:,}" if isinstance(x, int) else x for x in details], "or")
    yield f"{first} runs a lane at a time: {words.cause.format(named)}."
    if others:
        places = [f"line {x.number}" if x.file == first.file else str(x) for x in others]
        if len(places) > _MOST_LINES:
            places[_MOST_LINES - 1 :] = [f"{len(places) - _MOST_LINES + 1} more"]
        yield f"So {'do' if others[1:] else 'does'} {_listed(places, 'and')}."
    if words.own_cost:
        yield words.own_cost
    if gain >= _LEAST_GAIN:
        yield f"Its whole rule takes roughly {gain:.0f} times as long as in vectors, or more."
    elif not words.own_cost:
        yield "That costs little here, since its rule would gain little from vectors."
    yield f"Instead, {words.instead}."


def _listed(items: list[str], last_word: str) -> str:
    return f" {last_word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
