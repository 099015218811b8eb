"""Letting Python itself work out a call whose arguments do not depend on the lane."""

import enum
import warnings
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from itertools import islice
from types import ModuleType, UnionType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.lib.python.complex_numbers import ComplexArray
from batchsim.compiler.values import visiting
from batchsim.compiler.values.base import AbstractValue, Varies, is_constant, parts_of, with_parts
from batchsim.compiler.values.lists import ListRef

_PURE_MODULES = {"builtins", "math", "cmath", "numpy", "operator", "itertools", "functools"}
_PURE_MODULES |= {"collections", "copy", "statistics", "bisect", "string", "fractions"}
_IMPURE = {"open", "input", "exec", "eval", "compile", "id", "hash", "globals", "locals", "vars"}
_IMPURE |= {"dir", "delattr", "load", "loadtxt", "genfromtxt", "fromfile", "save", "savetxt"}
_CHANGING = {"append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "update"}
_CHANGING |= {"add", "discard", "popitem", "setdefault", "__setitem__", "__delitem__"}
_DATA = (int, float, complex, str, bytes, range, np.ndarray, np.generic, np.dtype, enum.Enum)
_DATA += (set, frozenset, type(None), type(...), np.finfo, np.iinfo, UnionType)  # type: ignore[assignment]
_LONGEST = 100_000


def is_pure(function: Any) -> bool:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(owner, list | dict | set) and name in _CHANGING:
        kind = type(owner).__name__
        raise Forbidden(
            f"{name} would change a {kind} that all lanes share: keep what changes in State"
        )
    if owner is not None and not isinstance(owner, ModuleType):
        return isinstance(owner, np.ufunc) or is_plain(owner)
    module = (getattr(function, "__module__", None) or "builtins").lstrip("_").partition(".")[0]
    is_known = isinstance(function, np.ufunc | enum.EnumType) or module in _PURE_MODULES
    return is_known and name not in _IMPURE


def is_plain(value: object) -> bool:
    """Whether it is a constant, and runs none of the user's code."""
    if isinstance(value, _DATA):
        return True
    if isinstance(value, tuple | list | slice | dict):
        parts = parts_of(dict(value) if isinstance(value, dict) else value)
        return parts is not None and all(map(is_plain, parts))
    return (
        is_constant(value)
        and callable(value)
        and (isinstance(value, np.ufunc) or is_library(value))
    )


def settled(value: object) -> Any:
    """The real list or array, if its items are all known. Otherwise this raises Varies."""
    if is_plain(value):
        return value
    if isinstance(value, AbstractValue):
        return value.as_constant(settled)
    if (parts := parts_of(value)) is not None:
        return with_parts(value, [settled(part) for part in parts])
    raise Varies


def fold(function: Any, /, *args: Any, **keywords: Any) -> Any:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return adopted(function(*args, **keywords))


def adopted(value: Any) -> Any:
    """A new result, as the lane's own, so that a rule can change it."""
    if isinstance(value, np.ndarray):
        if value.flags.writeable and value.dtype == complex:
            parts = (visiting.fresh_copy(part.copy()) for part in (value.real, value.imag))
            return trace().call(ComplexArray, *parts)
        is_own = value.flags.writeable and value.dtype.kind in "biuf"
        return visiting.fresh_copy(value) if is_own else value
    if type(value) is list:
        return ListRef.of(map(adopted, value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(adopted, value))
    if type(value) is dict:
        return trace().call(dict, tuple((key, adopted(item)) for key, item in value.items()))
    if type(value) is set:
        return trace().call(set, tuple(value))
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return tuple(value)
    if isinstance(value, Iterator):
        if len(items := tuple(islice(value, _LONGEST + 1))) > _LONGEST:
            raise Unsupported(f"an iterator of constants may have at most {_LONGEST:,} items")
        return trace().call(iter, items)
    return value
