"""Python's built-in functions that need to know what a value is while compiling."""

import builtins
import collections
import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import sequences
from batchsim.compiler.values.arithmetic import equal, negate
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import AbstractValue, Handle, type_of
from batchsim.compiler.values.numbers import Size, as_index
from batchsim.compiler.values.refs import Instance, Ref
from batchsim.compiler.values.sequences import Range


@intrinsic(len, folds=False)
def _len(value: object) -> Size:
    special = not sequences.is_sequence(value) and trace().special_method(value, "__len__")
    return trace().call(special) if special else sequences.length(value)


intrinsic(type, folds=False)(lambda value: type_of(value))
intrinsic(callable, folds=False)(lambda value: hasattr(type_of(value), "__call__"))  # noqa: B004
intrinsic(slice, folds=False)(lambda *parts: slice(*parts))
intrinsic(list, folds=False)(lambda iterable=(): sequences.collected(iterable))


@intrinsic(tuple, folds=False)
def _tuple(iterable: object = ()) -> object:
    return iterable if type(iterable) is tuple else sequences.collected(iterable).as_tuple()


@intrinsic(isinstance, folds=False)
def _isinstance(value: object, kinds: type | tuple[type, ...]) -> bool:
    if issubclass(type_of(value), kinds):
        return True
    # Overloads also ask about their own classes, such as Set, which rules see as `set`.
    return isinstance(value, Ref) and issubclass(value.kind, kinds)


@intrinsic(range, numba.prange, folds=False)
def _range(*args: object) -> range | Range:
    numbers = [as_index(arg) for arg in args]
    if is_static(*numbers):
        return range(*numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    trace().require(negate(equal(step, 0)), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


@intrinsic(str.join)
def _join(separator: str, iterable: object) -> str:
    if (items := sequences.known_items(iterable)) is None or not folding.is_plain(items):
        raise Unsupported("rules cannot build a string from a lane's values: use numbers")
    return separator.join(items)


@intrinsic()
@intrinsic(builtins.print, builtins.breakpoint, builtins.input, folds=False, resolves=False)
def unavailable(*args: object, **keywords: object) -> None:
    raise Unsupported("print and breakpoint cannot be compiled")


@overload(copy.copy, folds=False)
def _copy(x: object) -> object:
    if isinstance(x, list | dict | set | np.ndarray | collections.deque):
        return x.copy()
    return copy_object(x)


@overload(copy.deepcopy, folds=False)
def _deepcopy(x: Any) -> Any:
    if isinstance(x, dict):
        result = x.copy()
        for key in x:
            result[key] = _deepcopy(x[key])
        return result
    if hasattr(x, "_fields"):
        return type(x)(*[_deepcopy(item) for item in x])
    if type(x) in (list, tuple):
        return type(x)([_deepcopy(item) for item in x])
    return x.copy() if isinstance(x, set | np.ndarray) else copy_object(x, _deepcopy)


@intrinsic()
def copy_object(x: object, copy_field: Callable[..., object] | None = None) -> Any:
    """A new object with the same attributes, or with `copy_field` of each.

    A value that cannot change is its own copy.
    """
    if isinstance(x, Instance):
        attributes = x.attributes()
        if copy_field:
            attributes = {name: trace().call(copy_field, got) for name, got in attributes.items()}
        return Instance.of(x.kind, attributes).boxed_if_needed()
    is_immutable = isinstance(x, AbstractValue | tuple) or callable(x) or folding.is_plain(x)
    if isinstance(x, Handle) or not is_immutable:
        raise Unsupported("rules cannot copy this: copy its fields")
    return x


class _PartialCall:
    def __init__(
        self, function: Callable[..., object], /, *args: object, **keywords: object
    ) -> None:
        self.func, self.args, self.keywords = function, args, keywords

    def __call__(self, *args: object, **keywords: object) -> object:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


overload(functools.partial, folds=False)(_PartialCall)
overload(operator.itemgetter, folds=False)(
    lambda *keys: lambda x: x[keys[0]] if len(keys) == 1 else tuple([x[k] for k in keys])
)
overload(operator.attrgetter, folds=False)(lambda name: lambda x: getattr(x, name))
