"""Python's operators, tests and subscripts, for values of every kind."""

import enum
import operator
from typing import Any

import numpy as np

from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib import folding, messages, vectors
from batchsim.compiler.lib.numpy import complex_functions, indexing, ufuncs
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.arithmetic import OPERATORS, both, equal, negate, operate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    Choice,
    Handle,
    Opaque,
    Range,
    Ref,
    Text,
    is_constant,
    misuse,
    type_of,
)
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import BOOL, INT, NUMBERS, Num, convert, pick, weak

_ONLY_A_MESSAGE = "a string with a lane's values in it can only be a message"
_ORDERINGS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _lifted(function: Any) -> Any:
    """Passes POISON on, and resolves each Choice."""

    def run(*args: Any) -> Any:
        if any(arg is POISON for arg in args):
            return POISON
        return control.resolved(function, *args)

    return run


def _special(value: Any, name: str) -> Any:
    """The method for an operator, where the value's class has one in Python."""
    return trace().special_method(value, f"__{name}__")


@_lifted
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
    for owner, other, method in ((a, b, name), (b, a, _ORDERINGS.get(name, f"r{name}"))):
        if (special := _special(owner, method)) and (
            got := trace().call(special, other)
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


@_lifted
def in_place(function: Any, a: Any, b: Any) -> Any:
    if isinstance(a, indexing.Masked):
        return a.update(function, b)
    if is_array(a):
        if function is operator.matmul:
            return visiting.assign(indexing.writable(a), binary(function, a, b))
        return ufuncs.operate(function, a, b, out=a)
    if isinstance(a, list | set | dict):
        raise Forbidden("this would change a constant that all lanes share: copy it first")
    special = not isinstance(a, NUMBERS) and _special(a, "i" + function.__name__.strip("_"))
    return trace().call(special, b) if special else binary(function, a, b)


@_lifted
def unary(function: Any, value: Any) -> Any:
    if isinstance(value, NUMBERS):
        return operate(function, value)
    if folding.is_plain(value):
        return folding.fold(function, value)
    if is_array(value):
        return ufuncs.apply(OPERATORS[function], value)
    if special := _special(value, function.__name__):
        return trace().call(special)
    raise misuse(f"bad operand type for {function.__name__}: {type_of(value).__name__!r}", value)


@_lifted
def truth(value: Any) -> Any:
    if isinstance(value, Num):
        return weak(convert(value, BOOL))
    if isinstance(value, Array):
        message = "The truth value of this array is ambiguous. Use a.any() or a.all()"
        trace().require(equal(value.size, 1), ValueError, message)
        return truth(value.get())
    if sequences.is_list(value) or isinstance(value, Range):
        return sequences.length(value) > 0
    if isinstance(value, Text):
        raise Unsupported(_ONLY_A_MESSAGE)
    if special := _special(value, "bool") or _special(value, "len"):
        return truth(trace().call(special))
    return bool(value)


@_lifted
def is_(a: Any, b: Any) -> Any:
    if type_of(a) is not type_of(b):
        return False
    if isinstance(a, Num) or isinstance(b, Num):
        return weak(equal(a, b))
    now = trace()
    if is_array(a) and not is_constant((a, b)):
        a, b = as_array(a), as_array(b)
        now.events.append(("compare", a.memory, b.memory))
        if a.ndim != b.ndim or a.dtype != b.dtype or not visiting.overlaps(a, b):
            return False
        layouts = [(_number(arrays.address(x)), *x.shape, *x.strides) for x in (a, b)]
        return visiting.is_same_view(a, b) or equals(*layouts)
    if isinstance(a, Ref) and a is not b:
        if a.home and b.home:
            return weak(equal(*(_number(now.heap[ref].node) for ref in (a, b))))
        for ref in (a, b) if not (a.home or b.home) else ():
            now.unseal(ref)
        now.events.append(("compare", a, b))
    return a is b


def _number(address: Node) -> Num:
    return Num(trace().cast("ptrtoint", address, "i64"), INT, True)


@_lifted
def equals(a: Any, b: Any) -> Any:
    """`bool(a == b)`."""
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        return weak(operate(operator.eq, a, b))
    if isinstance(a, Text) or isinstance(b, Text):
        raise Unsupported(_ONLY_A_MESSAGE)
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
        if (special := _special(owner, "eq")) and (
            got := trace().call(special, other)
        ) is not NotImplemented:
            return truth(got)
    if any(issubclass(kind, np.generic) for kind in kinds) and any(
        issubclass(kind, tuple | list) for kind in kinds
    ):
        return truth(ufuncs.operate(operator.eq, a, b))
    if any(
        isinstance(x, Ref) and x.kind is not x.python_type and not _special(x, "eq") for x in (a, b)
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


@_lifted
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
    elif special := _special(container, "contains"):
        return truth(trace().call(special, item))
    elif isinstance(container, str | Text):
        raise misuse(f"rules cannot look for this {type_of(item).__name__} in a string", item)
    return (
        find(
            container if sequences.is_sequence(container) else sequences.collected(container), item
        )
        >= 0
    )


@_lifted
def get_item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return _look_up(container, key)
    if isinstance(container, Handle):
        raise container.subscript_error(key)
    is_fixed = not isinstance(container, AbstractValue | Num)
    if is_fixed and folding.is_plain(key) and not (special := _special(container, "getitem")):
        result = container[key]
        is_new = not isinstance(container, tuple | list) or isinstance(key, slice)
        return (
            sequences.new_list(result)
            if is_new and type(result) is list
            else folding.adopted(result)
            if is_new and isinstance(result, np.ndarray)
            else result
        )
    container = complex_functions.lifted(container)
    if is_array(container) and (isinstance(container, Array) or container.dtype.kind in "biuf"):
        return indexing.get(as_array(container), key)
    if isinstance(container, np.ndarray) and isinstance(key, tuple):  # Of strings, say.
        for index in key:
            container = get_item(container, index)
        return container
    if sequences.is_sequence(container) and not isinstance(key, slice):
        index = as_array(key).get() if is_array(key) and not as_array(key).ndim else key
        name = type_of(container).__name__
        return sequences.item_at(
            container,
            sequences.position(index, sequences.length(container), f"{name} index out of range"),
        )
    if sequences.is_sequence(container):
        start, step, size = indexing.sliced(key, sequences.length(container))
        items = sequences.new_list()
        sequences.counted(
            lambda: size,
            lambda n: sequences.append(items, sequences.item_at(container, start + n * step)),
            is_static(start, step, size),
        )
        if issubclass(type_of(container), str):
            return trace().call(str.join, "", items)
        return items if type_of(container) is list else sequences.as_tuple(items)
    if special := _special(container, "getitem"):
        return trace().call(special, key)
    if issubclass(type_of(container), np.generic):
        return indexing.get(as_array(container), key)
    raise misuse(f"{type_of(container).__name__!r} cannot be indexed", container)


def _look_up(mapping: dict[Any, Any], key: Any) -> Any:
    if is_constant(key) and key in mapping:
        return mapping[key]
    index = find(tuple(mapping), key)
    if default := getattr(mapping, "default_factory", None) or (
        int if hasattr(mapping, "most_common") else None
    ):
        return control.branch(
            index >= 0,
            lambda: control.select(tuple(mapping.values()), index),
            lambda: trace().call(default),
        )
    trace().require(index >= 0, KeyError, key)
    return control.select(tuple(mapping.values()), index)


def set_item(container: Any, key: Any, value: Any) -> None:
    if any(x is POISON for x in (container, key, value)) or value is indexing.STORED:
        return
    if isinstance(container, Choice) or isinstance(key, Choice):
        control.resolved(lambda container, key: set_item(container, key, value), container, key)
    elif is_array(container):
        control.resolved(
            lambda value: indexing.put(indexing.writable(container), key, value), value
        )
    elif isinstance(container, Ref) and container.kind is list and not isinstance(key, slice):
        size = sequences.length(container)
        sequences.set_item(
            container, sequences.position(key, size, "list assignment index out of range"), value
        )
    elif isinstance(container, list | dict):
        raise Forbidden(
            "this would change a constant that all lanes share: keep what changes in State"
        )
    elif isinstance(container, Handle):
        raise container.subscript_error(key)
    elif special := _special(container, "setitem"):
        trace().call(special, key, value)
    else:
        raise TypeError(f"{type_of(container).__name__!r} does not support item assignment")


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
intrinsic(operator.getitem)(lambda container, key: get_item(container, key))
