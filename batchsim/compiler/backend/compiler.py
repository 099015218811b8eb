"""Compile options, in one place.

There is no fast-math: it would let a vector loop round differently from its scalar remainder, and
hide NaN from the checks. Division by zero gives inf or NaN, since raising keeps a loop scalar.
"""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from batchsim.compiler.backend.cache import CodeCache
from batchsim.compiler.backend.inline_library import InlineCompiler

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that Python calls: lazily, without the GIL, and cached on disk."""
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher = numba.njit(**{**_OPTIONS, "nogil": True, **options})(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT hands the function back.
        dispatcher._cache = CodeCache(dispatcher)
        dispatcher.compile = compiling()(dispatcher.compile)
    return dispatcher


@contextmanager
def compiling() -> Iterator[None]:
    """Held around every use of Numba's compiler or of LLVM.

    Ctrl-C waits until the end, since it would leave Numba's registries half loaded, or abort the
    process from inside one of LLVM's callbacks. A second one is let through. The collector pauses
    too: compiling makes many objects, and each collection would walk all of Numba again.
    """
    handler, presses = signal.getsignal(signal.SIGINT), []

    def postpone(*arguments: Any) -> None:
        presses.append(arguments)
        if len(presses) > 1:
            handler(*presses.pop())  # type: ignore[misc,operator]

    waits = callable(handler) and threading.current_thread() is threading.main_thread()
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        try:
            if waits:
                signal.signal(signal.SIGINT, postpone)
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()
            if waits:
                signal.signal(signal.SIGINT, handler)
            if presses:
                handler(*presses[0])  # type: ignore[misc,operator]


class _Inlined(CPUDispatcher):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into each kernel that calls it. From Python it runs as plain Python."""
    inner = {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
    return _Inlined(function, targetoptions=_OPTIONS | inner, pipeline_class=InlineCompiler)


def direct_call(dispatcher: Any) -> Callable[..., int]:
    """A kernel of integer arguments, compiled now, and called without a dispatch on their types."""
    return dispatcher.compile((numba.int64,) * dispatcher.py_func.__code__.co_argcount)
