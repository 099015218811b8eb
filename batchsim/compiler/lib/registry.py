"""For each library function, the intrinsic or overload that implements it in rules."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from batchsim.compiler.lib import extensions

_F = TypeVar("_F", bound=Callable[..., object])


class Implementation(NamedTuple):
    function: Callable[..., object]
    is_intrinsic: bool
    folds: bool
    """Whether the original may simply be called, when all its arguments are constants."""
    resolves: bool = True
    """Of an intrinsic: whether it is called for each option of a Choice, or given the Choice."""

    def takes(self, args: tuple[object, ...], keywords: dict[str, object]) -> bool:
        """Whether its signature accepts these arguments."""
        return _binds(self.function, len(args), tuple(keywords))


_IMPLEMENTATIONS: dict[object, Implementation] = {}


def intrinsic(*originals: object, folds: bool = True, resolves: bool = True) -> Callable[[_F], _F]:
    """Register a function that emits code for calls of `originals`.

    Without `originals` it is registered for itself, so that overloads can call it by name.
    """

    def register(function: _F) -> _F:
        implementation = Implementation(function, True, folds and bool(originals), resolves)
        _IMPLEMENTATIONS.update(dict.fromkeys(originals or [function], implementation))
        return function

    return register


def overload(*originals: object, folds: bool = True) -> Callable[[_F], _F]:
    """Register plain Python, which the interpreter runs in place of `originals`."""

    def register(function: _F) -> _F:
        _IMPLEMENTATIONS.update(dict.fromkeys(originals, Implementation(function, False, folds)))
        return function

    return register


class Conversion(NamedTuple):
    """Between one of a library's objects and the stand-in that compiled code has for it."""

    stand_in: type
    attributes_of: Callable[[Any], dict[str, Any]]
    """Gives the stand-in's attributes: numbers, strings, tuples, and new lists and arrays. These
    may hold the real object's own items, which are converted in their turn."""
    remade: Callable[[dict[str, Any]], Any]
    """Gives a real object, from such attributes."""


_CONVERSIONS: dict[type, Conversion] = {}
_FINDERS: list[Callable[[type], Conversion | None]] = []


def converts(
    real: type,
    stand_in: type,
    attributes_of: Callable[[Any], dict[str, Any]],
    remade: Callable[[dict[str, Any]], Any],
) -> None:
    """Let objects of exactly the class `real` last from one step to the next."""
    _CONVERSIONS[real] = _CONVERSIONS[stand_in] = Conversion(stand_in, attributes_of, remade)


def converts_any(finder: Callable[[type], Conversion | None]) -> None:
    """As `converts`, for each of the users' classes for which `finder` has a conversion."""
    _FINDERS.append(finder)


def conversion_of(kind: type) -> Conversion | None:
    """For the real class, or for its stand-in."""
    if kind not in _CONVERSIONS:
        extensions.load()
    return _CONVERSIONS.get(kind) or next(filter(None, (find(kind) for find in _FINDERS)), None)


def conversion_for(value: object) -> Conversion | None:
    """That of its class. A complex array has its own, under the class of its dtype."""
    is_complex = type(value) is np.ndarray and value.dtype.kind == "c"
    return conversion_of(type(value.dtype if is_complex else value))  # type: ignore[attr-defined]


def converted_classes() -> list[type]:
    """The real classes that `converts` has been given."""
    extensions.load()
    return [kind for kind, conversion in _CONVERSIONS.items() if kind is not conversion.stand_in]


def implementation_of(function: object) -> Implementation | None:
    try:
        if function not in _IMPLEMENTATIONS:
            extensions.load()
        return _IMPLEMENTATIONS.get(function)
    except TypeError:  # It cannot be hashed.
        return None


@functools.cache
def _binds(function: Callable[..., object], count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True
