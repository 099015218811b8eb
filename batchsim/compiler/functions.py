"""Compiling a plain Python function of arrays and numbers, just as a rule is compiled."""

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.machine import address_of
from batchsim.compiler.frontend.scope import Scope

if TYPE_CHECKING:
    from batchsim.compiler.pipeline import Translation

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class Parameter(NamedTuple):
    """The type of one argument. An array takes a word for its address, and one for each axis."""

    dtype: str
    ndim: int | None
    """None for a number, which takes one word."""
    is_weak: bool = False
    """Whether it is one of Python's own numbers."""


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` at its first call with each set of types, or find it in the cache.

    It takes numbers and C-contiguous arrays by position, returns nothing, and runs without the GIL.
    """

    @functools.cache
    def specialised(types: tuple[Parameter, ...]) -> _Specialised:
        return _Specialised(function, types)

    @functools.wraps(function)
    def call(*arguments: Any) -> None:
        if numba.config.DISABLE_JIT:
            with np.errstate(over="ignore"):  # Unsigned words wrap on purpose.
                return function(*arguments)
        types, words = zip(*map(_described, arguments), strict=True)
        return specialised(types).run(b"".join(words))

    return call


def _described(argument: Any) -> tuple[Parameter, bytes]:
    if not isinstance(argument, np.ndarray):
        number = np.asarray(argument)
        is_weak = not isinstance(argument, np.generic)
        return Parameter(number.dtype.name, None, is_weak), number.tobytes().ljust(8, b"\0")
    if not argument.flags.c_contiguous:
        raise TypeError("a compiled function takes only contiguous arrays")
    words = np.array([argument.ctypes.data, *argument.shape], np.uint64)
    return Parameter(argument.dtype.name, argument.ndim), words.tobytes()


class _Specialised:
    def __init__(self, function: Callable[..., None], types: tuple[Parameter, ...]) -> None:
        self._scope, self._types = Scope(function), types
        key = build_key(function.__module__, function.__qualname__, self._scope.digest, types)
        address = address_of(function.__name__, key, lambda name: self._translation.source(name))
        self._entry = _ENTRY(address)

    @functools.cached_property
    def _translation(self) -> "Translation":
        from batchsim.compiler.standalone import translate_call  # A warm start never needs it.

        return translate_call(self._scope, self._types)

    def run(self, words: bytes) -> None:
        if fault := self._entry(words):
            error, line = self._translation.fault([fault])
            error.add_note(f"Raised in compiled code ({line}).")
            raise error
