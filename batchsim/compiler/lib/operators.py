"""Python's operators and tests, for values of every kind."""

import enum
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.lib import folding, messages, vectors
from batchsim.compiler.lib.numpy import complex_functions, indexing, ufuncs
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import OPERATORS, both, equal, negate, operate
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    is_constant,
    misuse,
    type_of,
)
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import ONLY_A_MESSAGE, Text
from batchsim.compiler.values.numbers import (
    NUMBERS,
    Num,
    address_number,
    pick,
    weak,
)
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.sequences import Range
from batchsim.compiler.values.types import Opaque

_ORDERINGS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def on_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Call `function` for each option of a Choice, and not at all for POISON."""

    def run(*args: Any) -> Any:
        if any(arg is POISON for arg in args):
            return POISON
        return control.resolved(function, *args)

    return run


def special(value: Any, name: str) -> Any:
    """The method for an operator, where the value's class has one in Python."""
    return trace().special_method(value, f"__{name}__")


@on_options
def binary(function: Any, a: Any, b: Any) -> Any:
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and function in OPERATORS:
        return operate(function, a, b)
    name = function.__name__.strip("_")
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return vectors.operate(function, a, b)
    if folding.is_plain((a, b)):
        return folding.fold(function, a, b)
    if any(type_of(x) not in (list, tuple) and complex_functions.is_complex(x) for x in (a, b)):
        a, b = map(complex_functions.lifted, (a, b))
    elif (is_array(a) or is_array(b)) and not any(x is None or isinstance(x, str) for x in (a, b)):
        return trace().call(np.matmul, a, b) if name == "matmul" else ufuncs.operate(function, a, b)
    elif name in ("eq", "ne"):
        return equals(a, b) if name == "eq" else negate(equals(a, b))
    for owner, other, spelt in ((a, b, name), (b, a, _ORDERINGS.get(name, f"r{name}"))):
        if (method := special(owner, spelt)) and (
            got := trace().call(method, other)
        ) is not NotImplemented:
            return got
    if isinstance(a, str | Text) and name == "add":
        return messages.joined((a, b))
    if isinstance(a, str) and name == "mod":
        return messages.with_percent(a, b)
    if any(type_of(x) in (list, tuple) for x in (a, b)) and any(
        issubclass(type_of(x), np.generic) for x in (a, b)
    ):
        return ufuncs.operate(function, a, b)
    kinds = f"{type_of(a).__name__!r} and {type_of(b).__name__!r}"
    raise misuse(f"unsupported operand types for {name}: {kinds}", a, b)


@on_options
def in_place(function: Any, a: Any, b: Any) -> Any:
    if isinstance(a, indexing.Masked):
        return a.update(function, b)
    if is_array(a):
        if function is operator.matmul:
            return visiting.assign(indexing.writable(a), binary(function, a, b))
        return ufuncs.operate(function, a, b, out=a)
    if isinstance(a, list | set | dict):
        raise Forbidden("this would change a constant that all lanes share: copy it first")
    method = not isinstance(a, NUMBERS) and special(a, "i" + function.__name__.strip("_"))
    return trace().call(method, b) if method else binary(function, a, b)


@on_options
def unary(function: Any, value: Any) -> Any:
    if isinstance(value, NUMBERS):
        return operate(function, value)
    if folding.is_plain(value):
        return folding.fold(function, value)
    if is_array(value):
        return ufuncs.apply(OPERATORS[function], value)
    if method := special(value, function.__name__):
        return trace().call(method)
    raise misuse(f"bad operand type for {function.__name__}: {type_of(value).__name__!r}", value)


@on_options
def truth(value: Any) -> Any:
    if isinstance(value, AbstractValue) and (flag := value.truth()) is not None:
        return flag
    if method := special(value, "bool") or special(value, "len"):
        return truth(trace().call(method))
    return bool(value)


@on_options
def is_(a: Any, b: Any) -> Any:
    if type_of(a) is not type_of(b):
        return False
    if isinstance(a, Num) or isinstance(b, Num):
        return weak(equal(a, b))
    if is_array(a) and not is_constant((a, b)):
        a, b = as_array(a), as_array(b)
        trace().note(Use.COMPARE, a.memory, b.memory)
        if a.ndim != b.ndim or a.dtype != b.dtype or not visiting.overlaps(a, b):
            return False
        layouts = [(address_number(arrays.address(x)), *x.shape, *x.strides) for x in (a, b)]
        return visiting.is_same_view(a, b) or equals(*layouts)
    return a.is_identical(b) if isinstance(a, Ref) and isinstance(b, Ref) else a is b


@on_options
def equals(a: Any, b: Any) -> Any:
    """`bool(a == b)`."""
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        return weak(operate(operator.eq, a, b))
    if isinstance(a, Text) or isinstance(b, Text):
        raise Unsupported(ONLY_A_MESSAGE)
    if any(x is None or isinstance(x, str | enum.Enum) for x in (a, b)):
        return is_constant((a, b)) and not is_array(a) and not is_array(b) and a == b
    kinds = type_of(a), type_of(b)
    if is_array(a) or is_array(b):
        return truth(binary(operator.eq, a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        same = len(a) == len(b)
        for x, y in zip(a, b, strict=False):
            same = (
                same
                if same is False
                else both(same, (x is y and not isinstance(x, Num)) or equals(x, y))
            )
        return same
    for owner, other in ((a, b), (b, a)):
        if (method := special(owner, "eq")) and (
            got := trace().call(method, other)
        ) is not NotImplemented:
            return truth(got)
    if any(issubclass(kind, np.generic) for kind in kinds) and any(
        issubclass(kind, tuple | list) for kind in kinds
    ):
        return truth(ufuncs.operate(operator.eq, a, b))
    if any(
        isinstance(x, Ref) and x.kind is not x.python_type and not special(x, "eq") for x in (a, b)
    ):
        raise Unsupported(f"rules cannot compare a {kinds[0].__name__} with a {kinds[1].__name__}")
    return bool(a == b) if is_constant((a, b)) else is_(a, b)


@intrinsic(resolves=False)
def find(items: Any, wanted: Any) -> Any:
    """The first index of `wanted` in a sequence, or -1."""
    if isinstance(items, Choice):
        return control.for_options(items, lambda option: find(option, wanted))
    if not is_static(sequences.length(items)):
        return trace().call(_search, items, wanted)
    if isinstance(wanted, Choice):
        return control.for_options(wanted, lambda option: find(items, option))
    found: Any = -1
    for index, item in reversed(list(enumerate(sequences.known_items(items) or ()))):
        found = pick(equals(item, wanted), index, found)
    return found


def _search(items: Any, wanted: Any) -> int:
    for index in range(len(items)):
        if items[index] == wanted:
            return index
    return -1


@on_options
def contains(container: Any, item: Any) -> Any:
    if folding.is_plain((container, item)):
        return item in container
    if isinstance(container, range | Range) and isinstance(item, NUMBERS):
        steps = (item - container.start) // container.step
        is_inside = both(steps >= 0, steps < sequences.length(container))
        return weak(both(is_inside, equal((item - container.start) % container.step, 0)))
    if is_array(container):
        return weak(trace().call(np.any, binary(operator.eq, container, item)))
    if isinstance(container, set | frozenset | dict):
        container = tuple(container)
    elif method := special(container, "contains"):
        return truth(trace().call(method, item))
    elif isinstance(container, str | Text):
        raise misuse(f"rules cannot look for this {type_of(item).__name__} in a string", item)
    return (
        find(
            container if sequences.is_sequence(container) else sequences.collected(container), item
        )
        >= 0
    )


def known_mapping(mapping: Any) -> dict[str, Any]:
    """For `**mapping`."""
    if isinstance(mapping, dict):
        return mapping
    pairs = sequences.known_items(trace().call(trace().call(getattr, mapping, "items")))
    if pairs is None or not all(isinstance(name, str) for name, _ in pairs):
        raise Unsupported("the names of keyword arguments must be constants")
    return dict(pairs)


for _function in (*OPERATORS, operator.matmul):
    _is_unary = _function in (operator.neg, operator.pos, operator.abs, operator.invert)
    intrinsic(_function)(lambda *xs, f=_function, run=unary if _is_unary else binary: run(f, *xs))
intrinsic(abs)(lambda value: unary(operator.abs, value))
intrinsic(bool, operator.truth)(lambda value: truth(value))
