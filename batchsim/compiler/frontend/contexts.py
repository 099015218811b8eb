"""The `with` statement, and the context managers of libraries that rules can use."""

import contextlib
import dis
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import control
from batchsim.compiler.values.base import POISON, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Unusable

_LOCKS = type(threading.Lock()), type(threading.RLock())


@intrinsic()
def do_nothing(*args: object) -> None:
    """Stands for a context manager that has no effect on rules, and for its two methods."""


@intrinsic(np.errstate, folds=False)
def _errstate(
    *,
    all: object = None,
    divide: object = None,
    over: object = None,
    under: object = None,
    invalid: object = None,
) -> object:
    for mode in (all, divide, over, under, invalid):
        if not (mode is None or (isinstance(mode, str) and mode in ("ignore", "warn"))):
            raise Unsupported(
                "compiled code can use np.errstate only to ignore: test with np.isfinite"
            )
    return do_nothing


@intrinsic(np.seterr, folds=False)
def _seterr(*modes: object, **named: object) -> object:
    if trace().options.process is None:
        raise Forbidden("compiled code cannot call seterr")
    _errstate(
        **dict(zip(("all", "divide", "over", "under", "invalid"), modes, strict=False)), **named
    )
    return Unusable("compiled code cannot use NumPy's earlier settings")


@intrinsic(warnings.catch_warnings, folds=False)
def _catch_warnings(*, action: object = None, category: object = None) -> object:
    """Compiled code gives no warnings."""
    if action == "error":
        raise Unsupported("compiled code cannot turn warnings into errors")
    return do_nothing


def method_of(manager: object, name: str) -> object:
    """Its `__enter__` or its `__exit__`."""
    if isinstance(manager, _LOCKS):  # A lane has no other threads.
        return do_nothing
    if manager is do_nothing or manager is POISON:
        return manager
    if isinstance(manager, Choice):
        return control.for_options(manager, lambda option: method_of(option, name))
    if (method := trace().special_method(manager, name)) is None:
        raise Unsupported(f"compiled code cannot use `with` for this {type_of(manager).__name__}")
    return method


def leave(exit_method: object, error: object) -> object:
    """Call `__exit__` for an exception."""
    traceback = Unusable("compiled code cannot use a traceback")
    return trace().call(exit_method, trace().call(type, error), error, traceback)


@overload(contextlib.suppress, folds=False)
class _Suppress:
    STANDS_FOR = contextlib.suppress

    def __init__(self, *exceptions: type[BaseException]) -> None:
        self._kinds = exceptions

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        return isinstance(error, self._kinds)


@overload(contextlib._GeneratorContextManager, folds=False)
class _FromGenerator:
    """What a function with `@contextmanager` gives."""

    STANDS_FOR = contextlib._GeneratorContextManager

    def __init__(
        self, function: Callable[..., Iterator[Any]], args: Any, keywords: dict[str, object]
    ) -> None:
        self._function, self._generator = function, function(*args, **keywords)

    def __enter__(self) -> Any:
        for item in self._generator:
            return item
        raise RuntimeError("generator didn't yield")

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is not None:
            _require_passing_through(self._function)
            return
        for _ in self._generator:
            raise RuntimeError("generator didn't stop")


def is_entering() -> bool:
    """Whether the generator that is being run is a @contextmanager's, which `__exit__` finishes."""
    callers = trace().frames[-2:-1]
    return any(frame.closure.code is _FromGenerator.__enter__.__code__ for frame in callers)


@intrinsic()
def _require_passing_through(function: Any) -> None:
    """An exception cannot be thrown into a generator, so nothing may depend on that."""
    code = function.code if isinstance(function, Closure) else function.__code__
    pairs = list(itertools.pairwise(step.opname for step in dis.get_instructions(code)))
    has_handler = any(first == "PUSH_EXC_INFO" for first, _ in pairs)
    catches = ("PUSH_EXC_INFO", "POP_TOP") in pairs or any("EXC_MATCH" in x for x, _ in pairs)
    if catches or (has_handler and trace().is_handled()):
        raise Unsupported(
            "compiled code cannot catch an exception that passes a @contextmanager's try"
        )


@overload(contextlib.nullcontext, folds=False)
class _NullContext:
    STANDS_FOR = contextlib.nullcontext

    def __init__(self, enter_result: Any = None) -> None:
        self._result = enter_result

    def __enter__(self) -> Any:
        return self._result

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass
