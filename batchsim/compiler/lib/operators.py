"""Python's operators and tests, for values of every kind."""

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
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
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import POISON, AbstractValue, is_constant, misuse, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import ONLY_A_MESSAGE, Text
from batchsim.compiler.values.numbers import NUMBERS, Flag, Num, Size, address_number, pick, weak
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.sequences import Range
from batchsim.compiler.values.types import Opaque

# What `b` is asked when `a` cannot answer `a < b`. Other operators just gain an "r".
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def on_options(function: Callable[..., object]) -> Callable[..., Any]:
    """Decorate `function` to be called for each option of a Choice, and to pass POISON on."""

    def run(*args: object) -> object:
        if any(arg is POISON for arg in args):
            return POISON
        return control.resolved(function, *args)

    return run


def operator_method(value: object, name: str) -> object:
    """The bound method for an operator such as "add", if there is Python code to run for it."""
    return trace().special_method(value, f"__{name}__")


@on_options
def binary(function: Callable[..., Any], a: object, b: object) -> object:
    """`function(a, b)`, for one of the `operator` module's.

    Either operand may decide what is done, so the order of the tests matters: constants are folded
    before anything is emitted for them, and a real array leaves the work to a complex operand.
    """
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and function in OPERATORS:
        return operate(function, a, b)
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return vectors.operate(function, a, b)
    if folding.is_plain((a, b)):
        return folding.fold(function, a, b)
    if any(type_of(x) not in (list, tuple) and complex_functions.is_complex(x) for x in (a, b)):
        return _binary_of_objects(function, *map(complex_functions.lifted, (a, b)))
    if (is_array(a) or is_array(b)) and not any(x is None or isinstance(x, str) for x in (a, b)):
        if function is operator.matmul:
            return trace().call(np.matmul, a, b)
        return ufuncs.operate(function, a, b)
    if function is operator.eq:
        return equals(a, b)
    if function is operator.ne:
        return negate(equals(a, b))
    return _binary_of_objects(function, a, b)


def _binary_of_objects(function: Callable[..., object], a: object, b: object) -> object:
    """The operands' own methods come first. Then come those of strings and of NumPy's numbers."""
    name = function.__name__.strip("_")
    if (result := _call_either_method(name, a, b)) is not NotImplemented:
        return result
    if isinstance(a, str | Text) and name == "add":
        return messages.joined((a, b))
    if isinstance(a, str) and name == "mod":
        return messages.with_percent(a, b)
    kinds = type_of(a), type_of(b)
    if (list in kinds or tuple in kinds) and any(issubclass(kind, np.generic) for kind in kinds):
        return ufuncs.operate(function, a, b)  # NumPy's number takes the sequence for an array.
    shown = f"{kinds[0].__name__!r} and {kinds[1].__name__!r}"
    raise misuse(f"unsupported operand types for {name}: {shown}", a, b)


def _call_either_method(name: str, a: object, b: object) -> object:
    """Try `a`'s method for the operator, then `b`'s reflected one. NotImplemented if both fail."""
    for owner, other, spelt in ((a, b, name), (b, a, _REFLECTED.get(name, f"r{name}"))):
        method = operator_method(owner, spelt)
        if method and (result := trace().call(method, other)) is not NotImplemented:
            return result
    return NotImplemented


@on_options
def in_place(function: Callable[..., object], a: object, b: object) -> object:
    """`a += b` and its like, where `function` is the plain operator."""
    if isinstance(a, indexing.Masked):
        return a.update(function, b)
    if is_array(a):
        if function is operator.matmul:
            return visiting.assign(indexing.writable(a), binary(function, a, b))
        return ufuncs.operate(function, a, b, out=a)
    if isinstance(a, list | set | dict):
        raise Forbidden("this would change a constant that all lanes share: copy it first")
    method = not isinstance(a, NUMBERS) and operator_method(a, "i" + function.__name__.strip("_"))
    return trace().call(method, b) if method else binary(function, a, b)


@on_options
def unary(function: Callable[..., object], value: object) -> object:
    if isinstance(value, NUMBERS):
        return operate(function, value)
    if folding.is_plain(value):
        return folding.fold(function, value)
    if is_array(value):
        return ufuncs.apply(OPERATORS[function], value)
    if method := operator_method(value, function.__name__):
        return trace().call(method)
    raise misuse(f"bad operand type for {function.__name__}: {type_of(value).__name__!r}", value)


@on_options
def truth(value: object) -> Flag:
    """`bool(value)`."""
    if isinstance(value, AbstractValue) and (flag := value.truth()) is not None:
        return flag
    if method := operator_method(value, "bool") or operator_method(value, "len"):
        return truth(trace().call(method))
    return bool(value)


@on_options
def is_(a: object, b: object) -> Flag:
    """`a is b`. Numbers have no identity here, so two of one type are compared by value."""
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
def equals(a: object, b: object) -> Flag:
    """`bool(a == b)`.

    None, strings and enum members come before arrays, since they are not compared item by item.
    """
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        return weak(operate(operator.eq, a, b))
    if isinstance(a, Text) or isinstance(b, Text):
        raise Unsupported(ONLY_A_MESSAGE)
    if any(x is None or isinstance(x, str | enum.Enum) for x in (a, b)):
        return is_constant((a, b)) and not is_array(a) and not is_array(b) and a == b
    if is_array(a) or is_array(b):
        return truth(binary(operator.eq, a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return _equal_tuples(a, b)
    return _equal_objects(a, b)


def _equal_tuples(a: tuple[object, ...], b: tuple[object, ...]) -> Flag:
    same: Flag = len(a) == len(b)
    for x, y in zip(a, b, strict=False):
        if same is False:
            break
        # As in Python, an item equals itself unasked. But a Num has no identity, and may be NaN.
        same = both(same, (x is y and not isinstance(x, Num)) or equals(x, y))
    return same


def _equal_objects(a: object, b: object) -> Flag:
    """By `__eq__` where either has one, and in the end by identity."""
    if (result := _call_either_method("eq", a, b)) is not NotImplemented:
        return truth(result)
    kinds = type_of(a), type_of(b)
    has_numpys_number = any(issubclass(kind, np.generic) for kind in kinds)
    if has_numpys_number and any(issubclass(kind, tuple | list) for kind in kinds):
        return truth(ufuncs.operate(operator.eq, a, b))
    for x in (a, b):  # Python may compare a deque, say, by its items, though our overload cannot.
        if isinstance(x, Ref) and x.kind is not x.python_type and not operator_method(x, "eq"):
            names = [kind.__name__ for kind in kinds]
            raise Unsupported(f"rules cannot compare a {names[0]} with a {names[1]}")
    return bool(a == b) if is_constant((a, b)) else is_(a, b)


@intrinsic(resolves=False)
def find(items: object, wanted: object) -> Any:
    """The first index of `wanted` in a sequence, or -1. It is a Size, and to overloads an int."""
    if isinstance(items, Choice):
        return control.for_options(items, lambda option: find(option, wanted))
    if not is_static(sequences.length(items)):
        return trace().call(_search, items, wanted)
    if isinstance(wanted, Choice):
        return control.for_options(wanted, lambda option: find(items, option))
    found: Size = -1
    for index, item in reversed(list(enumerate(sequences.known_items(items) or ()))):
        found = pick(equals(item, wanted), index, found)
    return found


def _search(items: Sequence[object], wanted: object) -> int:
    """The interpreter runs this for `find`, where the sequence's length varies."""
    for index in range(len(items)):
        if items[index] == wanted:
            return index
    return -1


@on_options
def contains(container: Any, item: object) -> Flag:
    """`item in container`."""
    return item in container if folding.is_plain((container, item)) else _contains(container, item)


@functools.singledispatch
def _contains(container: object, item: object) -> Flag:
    if method := operator_method(container, "contains"):
        return truth(trace().call(method, item))
    if isinstance(container, str | Text):
        raise misuse(f"rules cannot look for this {type_of(item).__name__} in a string", item)
    if sequences.is_sequence(container):
        return find(container, item) >= 0
    return trace().call(_yields, container, item)


def _yields(iterable: Iterable[object], wanted: object) -> bool:
    """`wanted in iterable`, which takes nothing from an iterator after the first match."""
    for item in iterable:  # noqa: SIM110
        if wanted in (item,):
            return True
    return False


@_contains.register
def _in_range(container: range | Range, item: Any) -> Flag:
    if not isinstance(item, NUMBERS):
        return _contains.dispatch(object)(container, item)
    steps: Any = (item - container.start) // container.step
    is_inside = both(steps >= 0, steps < sequences.length(container))
    return weak(both(is_inside, equal((item - container.start) % container.step, 0)))


@_contains.register
def _in_array(container: Array | np.ndarray, item: object) -> Flag:
    return weak(trace().call(np.any, binary(operator.eq, container, item)))


@_contains.register
def _in_hashed_constant(container: set | frozenset | dict, item: object) -> Flag:
    return find(tuple(container), item) >= 0


def known_mapping(mapping: object) -> dict[str, object]:
    """A real dict with the items of `mapping`, for a call with `**mapping`."""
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
