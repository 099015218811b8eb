"""Marks for functions that compiled code calls, instead of repeating them at each place.

Such a function takes numbers and flat contiguous arrays. It returns a number or nothing, and must
never raise. It is interpreted once in a process. `emitting` has the compiled side.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])


def call_outlined(function: Callable[..., Any], *args: Any) -> Any:
    """This keeps the caller from being vectorised."""
    return function(*args)


def call_seldom(function: Callable[..., float], words: Any, word: Any) -> float:
    """For a rare path that draws whole words from PCG64. Vectorised code calls it lane by lane."""
    return function(words, word)


def outlined(function: _F) -> _F:
    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return call_outlined(function, *args)

    return cast(_F, call)


def sampler(function: _F) -> _F:
    """Like `outlined`, but a task's default stream has it inlined, so that it can be vectorised."""

    @functools.wraps(function)
    def call(words: Any, *args: Any) -> Any:
        return function(words, *args) if len(words) == 4 else call_outlined(function, words, *args)

    return cast(_F, call)
