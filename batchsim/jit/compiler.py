"""Compile options, in one place.

There is no fast-math: it would let a vector loop round differently from its scalar remainder, and
hide NaN from the checks. Division by zero gives inf or NaN, since raising keeps a loop scalar.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher

from batchsim.jit.cache import CodeCache
from batchsim.jit.inline_library import InlineCompiler

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
ENTRY_SIGNATURE = numba.int64(*[numba.int64] * 5)
_keep_alive: list[Any] = []


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that Python calls: lazily, without the GIL, and cached on disk."""
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher = numba.njit(**{**_OPTIONS, "nogil": True, **options})(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT hands the function back.
        dispatcher._cache = CodeCache(dispatcher)
    return dispatcher


def entry_point(function: Callable[..., int], key: str | None = None) -> int:
    """Compile `function(a, b, start, stop, phase) -> int` and give its address, for `call_entry`.

    Code that calls it by address is compiled once, whatever it calls. `key` replaces the digest of
    the function as its name in the cache.
    """
    options = {**_OPTIONS, "nopython": True, "no_cpython_wrapper": True}
    dispatcher = _Inlined(function, targetoptions=options)
    dispatcher._cache = CodeCache(dispatcher, key)
    with _collector_paused():
        dispatcher.compile(ENTRY_SIGNATURE)
    build = dispatcher.overloads[ENTRY_SIGNATURE.args]
    _keep_alive.append(dispatcher)
    return build.library.get_pointer_to_function(build.fndesc.llvm_func_name)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects, and each collection would walk all of Numba again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Inlined(CPUDispatcher):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


def inlined(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function into each kernel that calls it. From Python it runs as plain Python."""
    if function is None:
        return lambda function: inlined(function, **options)
    inner = {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
    pipeline = options.pop("pipeline_class", InlineCompiler)
    return _Inlined(function, targetoptions=_OPTIONS | inner | options, pipeline_class=pipeline)


class _Primitive(_Intrinsic):
    plain: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.plain(*args)


def primitive(plain: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Like Numba's `intrinsic`, with a `plain` twin that runs when Python calls it."""

    def register(definition: Callable[..., Any]) -> Any:
        made = _Primitive(definition.__name__, definition)
        made.plain = plain
        made._register()
        return made

    return register


def direct_call(dispatcher: Any) -> Callable[..., int]:
    """A kernel of integer arguments, compiled now, and called without a dispatch on their types."""
    with _collector_paused():
        return dispatcher.compile((numba.int64,) * dispatcher.py_func.__code__.co_argcount)
