"""Staged functions that Python, or other machine code, can call."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.lock import compiling
from batchsim.compiler.backend.machine import Source, address_of
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.staging.calls import define
from batchsim.compiler.staging.flow import word
from batchsim.compiler.staging.records import kinds_of
from batchsim.compiler.staging.values import Value


class Kernel:
    """A staged function, compiled when first needed. Calling it releases the GIL.

    Its parameters are annotated as a record's fields are, and it returns an integer or nothing.
    `constants` come before those parameters, and each set of them gives other machine code.
    """

    def __init__(self, function: Callable[..., Any], *constants: str) -> None:
        self._function, self._constants = function, constants
        self._kinds = list(kinds_of(function, len(constants)).values())

    @functools.cached_property
    def entry(self) -> int:
        """The address of a C function that takes a 64-bit word for each parameter and gives one."""
        module, name = self._function.__module__, self._function.__name__
        # Every key already covers batchsim's own source.
        code = module if module.startswith("batchsim.") else Scope(self._function).digest
        return address_of(name, build_key(code, name, self._constants), self.source, optimise=False)

    @functools.cached_property
    def _call(self) -> Callable[..., int]:
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(self._kinds)))(self.entry)

    def __call__(self, *arguments: Any) -> int:
        return self._call(*self.encode(*arguments))

    def encode(self, *arguments: Any) -> list[int]:
        """The words that `entry` takes."""
        return [kind.encode(each) for kind, each in zip(self._kinds, arguments, strict=True)]

    def inline(self, *arguments: Any) -> Any:
        """Emit the function's body in staged code."""
        return self._function(*self._constants, *arguments)

    def source(self, symbol: str) -> Source:
        @functools.wraps(self._function)
        def body(*words: Value) -> Value:
            pairs = zip(self._kinds, words, strict=True)
            result = self.inline(*(kind.decode(each) for kind, each in pairs))
            return word(0 if result is None else result)

        return source_of_words(body, len(self._kinds), symbol)


def source_of_words(body: Callable[..., Value], count: int, symbol: str) -> Source:
    """Of a C function that takes `count` words and gives one."""
    from batchsim.compiler.backend.llvm import source_of  # A warm start never needs it.

    with compiling():
        return source_of(define(body, *[word(0)] * count), symbol)
