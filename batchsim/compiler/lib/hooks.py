"""Binary operators where an operand has a user's class. `frontend.classes` lists the hooks."""

import enum
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import operators
from batchsim.compiler.lib.numpy.construction import is_array
from batchsim.compiler.lib.text import formatting
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import negate
from batchsim.compiler.values.base import POISON, Handle, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.numbers import NUMBERS

REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
"""What `b` is asked when `a` cannot answer `a < b`. Other operators just gain an "r"."""


class Operand(Handle):
    """A handle that works out every binary operator itself, on whichever side it stands."""

    def operate(self, function: Callable[..., Any], a: object, b: object) -> object:
        raise NotImplementedError


def has_any(value: object) -> bool:
    """Whether a user's class, or an Operand, may have a say in an operator."""
    if isinstance(value, Operand):
        return True
    kind = type_of(value)
    return classes.is_users(kind) and not trace().scope.acts_as_its_base(kind)


def binary(function: Callable[..., Any], a: object, b: object) -> object:
    """Ask the operands in Python's order, until one gives something other than NotImplemented."""
    for operand in (a, b):
        if isinstance(operand, Operand):
            return operand.operate(function, a, b)
    name, first, second = function.__name__.strip("_"), type_of(a), type_of(b)
    reflected = REFLECTED.get(name, f"r{name}")
    turns = [(a, name, b), (b, reflected, a)]
    if first is second and name not in REFLECTED:
        turns.pop()
    elif first is not second and first in second.__mro__:  # A subclass may come first.
        homes = [classes.home_of(kind, f"__{reflected}__") for kind in (first, second)]
        if name in REFLECTED or homes[0] is not homes[1]:
            turns.reverse()

    def ask(turns: list[tuple[object, str, object]]) -> object:
        if not turns:
            return _by_default(function, a, b)
        (owner, spelt, other), *later = turns
        result = _answer(function, owner, spelt, other, a, b)
        return unless_not_implemented(result, lambda: ask(later))

    return ask(turns)


def _answer(
    function: Callable[..., Any], owner: object, spelt: str, other: object, a: object, b: object
) -> object:
    """What one operand's method gives, where either has a user's class."""
    kind = type_of(owner)
    home = classes.home_of(kind, f"__{spelt}__")
    if isinstance(owner, NUMBERS) and isinstance(other, NUMBERS) and not classes.is_users(home):
        return operators.binary(function, _without_class(a), _without_class(b))
    if isinstance(owner, str) and spelt == "mod":
        return formatting.with_percent(owner, other)
    if issubclass(kind, np.ndarray | np.generic):
        if not takes_over_from_numpy(other, owner):
            return operators.binary_of_arrays(function, a, b)
    elif home is tuple:  # Its `+` and `*` come only after the other operand's.
        if spelt in REFLECTED and issubclass(type_of(other), tuple):
            return operators.binary(function, _without_class(a), _without_class(b))
    elif classes.is_users(kind) and (method := operators.operator_method(owner, spelt)):
        return trace().call(method, other)
    elif spelt == "ne" and home is object and (method := operators.operator_method(owner, "eq")):
        return control.resolved(_opposite, trace().call(method, other))
    return NotImplemented


def _opposite(result: object) -> object:
    """The `__ne__` that a class has by default, from the result of its `__eq__`."""
    return (
        result if result is NotImplemented or result is POISON else negate(operators.truth(result))
    )


def takes_over_from_numpy(value: object, numpys: object) -> bool:
    """Whether an operator of an array or NumPy's number is left to this object's own method."""
    kind, scope = type_of(value), trace().scope
    if hasattr(kind, "__array_ufunc__"):  # It is None.
        return True
    if hasattr(kind, "__array_priority__"):
        return not is_array(numpys) or scope.member(kind, "__array_priority__") > 0
    is_array_like = hasattr(kind, "__array__") or hasattr(kind, "__getitem__")
    return not is_array(numpys) and not is_array_like


def _without_class(value: object) -> object:
    if isinstance(value, enum.IntEnum):
        return value._value_
    return tuple(value) if isinstance(value, tuple) else value


def _by_default(function: Callable[..., Any], a: object, b: object) -> object:
    """What an operator does once the methods of users' classes have declined."""
    if function is operator.eq or function is operator.ne:
        if isinstance(a, dict) or isinstance(b, dict):
            raise Unsupported("compiled code cannot compare this subclass of dict")
        # The identity of a tuple does not matter here: with another tuple, it has answered.
        same = not isinstance(a, tuple) and operators.is_(a, b)
        return same if function is operator.eq else negate(same)
    name = function.__name__.strip("_")
    is_tuples = classes.home_of(type_of(a), f"__{name}__") is tuple
    repeats = name == "mul" and any(isinstance(x, enum.IntEnum) for x in (a, b))
    if is_tuples or repeats or classes.home_of(type_of(b), f"__r{name}__") is tuple:
        plain = _without_class(a), _without_class(b)
        if not any(map(has_any, plain)):
            return operators.binary(function, *plain)
    raise operators.unsupported_operands(name, a, b)


def unless_not_implemented(result: object, otherwise: Callable[[], object]) -> object:
    """`result`, or `otherwise()` in the lanes in which that is NotImplemented."""
    if isinstance(result, Choice) and any(x is NotImplemented for x in result.options):
        return control.for_options(result, lambda x: unless_not_implemented(x, otherwise))
    return otherwise() if result is NotImplemented else result
