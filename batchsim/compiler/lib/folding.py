"""Letting Python itself work out a call whose arguments do not depend on the lane."""

import enum
import functools
import warnings
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from itertools import islice
from types import ModuleType, UnionType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.freezing import has_fixed_order
from batchsim.compiler.frontend.inspection import is_library, package_of
from batchsim.compiler.lib.python.complex_numbers import ComplexArray
from batchsim.compiler.values import visiting
from batchsim.compiler.values.base import AbstractValue, Varies, is_constant, parts_of, with_parts
from batchsim.compiler.values.lists import ListRef

_PURE_MODULES = {"builtins", "math", "cmath", "numpy", "operator", "itertools", "functools"}
_PURE_MODULES |= {"collections", "copy", "statistics", "bisect", "string", "fractions"}
_IMPURE = {"open", "input", "exec", "eval", "compile", "id", "hash", "globals", "locals", "vars"}
_IMPURE |= {"dir", "delattr", "load", "loadtxt", "genfromtxt", "fromfile", "save", "savetxt"}
_IMPURE |= {"fromregex", "memmap", "open_memmap", "savez", "savez_compressed", "__hash__"}
_IMPURE |= {"geterr", "get_printoptions", "getbufsize"}
_CHANGING = {"append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "update"}
_CHANGING |= {"add", "discard", "popitem", "setdefault", "__setitem__", "__delitem__"}
_DATA: tuple[type, ...] = (int, float, complex, str, bytes, range, set, frozenset, enum.Enum)
_DATA += (np.ndarray, np.generic, np.dtype, np.finfo, np.iinfo, type(None), type(...), UnionType)
_LONGEST = 100_000


def is_pure(function: object) -> bool:
    """Whether a library function may be called while compiling, in place of in each lane.

    Raises Forbidden for a method that would change a constant, such as a global list's `append`.
    """
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(owner, list | dict | set) and name in _CHANGING:
        kind = type(owner).__name__
        message = f"{name} would change a {kind} that all lanes share: keep what changes in State"
        raise Forbidden(message)
    if name in _IMPURE:
        return False
    if isinstance(owner, type):  # A class method, such as `dict.fromkeys` or `datetime.now`.
        return is_plain(owner) and is_pure(owner)
    if owner is not None and not isinstance(owner, ModuleType):
        return isinstance(owner, np.ufunc) or is_plain(owner)
    module = package_of(function).lstrip("_") or "builtins"
    return isinstance(function, np.ufunc | enum.EnumType) or module in _PURE_MODULES


def is_plain(value: object) -> bool:
    """Whether it is a constant that Python can work on without running any of the user's code."""
    if isinstance(value, _DATA):
        return True
    if isinstance(value, tuple | list | slice | dict):
        parts = parts_of(dict(value) if isinstance(value, dict) else value)
        return parts is not None and all(map(is_plain, parts))
    if not (is_constant(value) and callable(value)):
        return False
    return isinstance(value, np.ufunc) or is_library(value)


def settled(value: object) -> Any:
    """`value` with real lists and arrays for the rule's own. Raises Varies if an item varies."""
    if is_plain(value):
        return value
    if isinstance(value, AbstractValue):
        return value.as_constant(settled)
    if (parts := parts_of(value)) is not None:
        return with_parts(value, [settled(part) for part in parts])
    raise Varies


def fold(function: Callable[..., object], /, *args: object, **keywords: object) -> object:
    """Make the call now, without warnings, and give its result as the lane's own."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = function(*args, **keywords)
        trace().scope.is_keyed &= _is_repeatable(function, args, keywords, result)
        return adopted(result)


def _is_repeatable(
    function: object, args: tuple[object, ...], keywords: dict[str, object], result: object
) -> bool:
    """Whether this call of a pure function would give the same result in another process."""
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "M":
        return False  # NumPy reads the clock for the dates "now" and "today".
    ignores_order = isinstance(result, bool | set | frozenset)
    ignores_order |= function in (len, sorted, min, max) and "key" not in keywords
    for value in _leaves((getattr(function, "__self__", None), args, keywords)):
        if isinstance(value, set | frozenset) and not (ignores_order or has_fixed_order(value)):
            return False
        if callable(value) and not isinstance(value, type) and not is_pure(value):
            return False  # It may have been called, as in `operator.call(os.getpid)`.
    return True


def _leaves(value: object) -> Iterator[object]:
    """All that nested tuples, lists and dicts hold."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


@functools.singledispatch
def adopted(value: object) -> object:
    """Turn a result that Python has just made into the lane's own, so that a rule can change it.

    A subclass of list, dict or set stays a constant, since the library lacks its methods.
    """
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return tuple(value)
    if isinstance(value, Iterator):
        if len(items := tuple(islice(value, _LONGEST + 1))) > _LONGEST:
            raise Unsupported(f"an iterator of constants may have at most {_LONGEST:,} items")
        return trace().call(iter, items)
    return value


@adopted.register
def _array(value: np.ndarray) -> object:
    if not value.flags.writeable:  # Such as a view of a constant.
        return value
    if value.dtype == complex:
        parts = (visiting.fresh_copy(part.copy()) for part in (value.real, value.imag))
        return trace().call(ComplexArray, *parts)
    return visiting.fresh_copy(value) if value.dtype.kind in "biuf" else value


@adopted.register
def _tuple(value: tuple) -> object:
    return with_parts(value, map(adopted, value))


@adopted.register
def _list(value: list) -> object:
    return ListRef.of(map(adopted, value)) if type(value) is list else value


@adopted.register
def _dict(value: dict) -> object:
    if type(value) is not dict:
        return value
    return trace().call(dict, tuple((key, adopted(item)) for key, item in value.items()))


@adopted.register
def _set(value: set) -> object:
    return trace().call(set, tuple(value)) if type(value) is set else value
