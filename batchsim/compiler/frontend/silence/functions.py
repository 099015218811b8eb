"""The functions that do nothing in an env."""

import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.inspection import module_of
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.composites import Method

_LEVELS = "debug info warning warn error exception critical fatal log"
# By module, the names of functions and methods.
_SILENT = {
    module: set(names.split())
    for module, names in {
        "builtins": "print",
        "logging": f"{_LEVELS} basicConfig",
        "loguru._logger": f"{_LEVELS} trace success",
        "gymnasium.logger": f"{_LEVELS} deprecation",
        "_warnings": "warn",
        "warnings": "warn",
        "_py_warnings": "warn",
        "pprint": "pprint pp",
        "rich": "print",
        "traceback": "print_exc",
        "time": "sleep",
        "gc": "collect",
        "numpy": "set_printoptions",
    }.items()
}
MESSAGE_NAMES = {"write"}.union(*_SILENT.values()) - {"log", "collect", "trace"}
"""A function of one of these names is taken to be silent. NumPy has some of the others too."""


def is_silent(value: Any) -> bool:
    if isinstance(value, Method):
        value = value.function
    if isinstance(value, AbstractValue) or not callable(value):
        return False
    names = _SILENT.get(module_of(value), ())
    return bool(names) and getattr(value, "__name__", None) in names


@intrinsic(resolves=False)
def say_nothing(*args: object, **keywords: object) -> None:
    """Stands for any function that `is_silent`."""
    if (now := trace()).line:
        now.scope.silenced.add(now.line)


class Stream:
    """Stands for `sys.stdout` and `sys.stderr`."""

    write = flush = staticmethod(say_nothing)


def stream_of(owner: object, name: str) -> object | None:
    """A stand-in, if this attribute is one of the process's streams."""
    is_stream = owner is sys and name in ("stdout", "stderr")
    return Stream if is_stream and trace().options.process is not None else None


@intrinsic(warnings.filterwarnings, warnings.simplefilter, folds=False)
def _filter_warnings(action: str, *args: object, **keywords: object) -> None:
    if action == "error" or trace().options.process is None:
        raise Unsupported("compiled code cannot change what becomes of warnings in this way")


def _only_in_an_env(function: Callable[..., object]) -> Callable[..., object]:
    def call(*args: Any) -> object:
        if trace().options.process is None:
            raise Forbidden(f"compiled code cannot call {function.__name__}")
        return function(*args)

    return call


intrinsic(logging.getLogger, folds=False)(_only_in_an_env(logging.getLogger))


@intrinsic(logging.Logger.isEnabledFor, folds=False)
def _is_enabled(logger: logging.Logger, level: int) -> bool:
    """What it guards may have effects, so it follows the logger's level while compiling."""
    is_enabled = bool(_only_in_an_env(logging.Logger.isEnabledFor)(logger, level))
    trace().scope.is_keyed &= trace().scope.has_visited(logger)
    return is_enabled
