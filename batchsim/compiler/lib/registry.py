"""Which code stands for which library function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


class StandIn(NamedTuple):
    function: Any
    is_intrinsic: bool
    folds: bool
    """Whether the original may simply be called, when all its arguments are constants."""
    resolves: bool = True
    """Whether it is run once for each option of a Choice."""

    def takes(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        return _binds(self.function, len(args), tuple(keywords))


_STAND_INS: dict[Any, StandIn] = {}


def intrinsic(*originals: Any, folds: bool = True, resolves: bool = True) -> Callable[[_F], _F]:
    """Without `originals` it is a primitive, which overloads call by its own name."""

    def register(function: _F) -> _F:
        stand_in = StandIn(function, True, folds and bool(originals), resolves)
        _STAND_INS.update(dict.fromkeys(originals or [function], stand_in))
        return function

    return register


def overload(*originals: Any, folds: bool = True) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        _STAND_INS.update(dict.fromkeys(originals, StandIn(function, False, folds)))
        return function

    return register


def stand_in_for(function: Any) -> StandIn | None:
    try:
        return _STAND_INS.get(function)
    except TypeError:  # It cannot be hashed.
        return None


@functools.cache
def _binds(function: Any, count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True
