"""Python's operators and tests, for values of every kind."""

import collections
import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import ChangesConstant, Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import folding, hooks, stand_ins, vectors
from batchsim.compiler.lib.numpy import complex_functions, indexing, ufuncs
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.python.operations import beside_array, operate
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.tables import items as table_items
from batchsim.compiler.lib.tables import members, searching
from batchsim.compiler.lib.text import comparing, formatting, methods
from batchsim.compiler.lib.text.binary import Packed, are_equal
from batchsim.compiler.lib.text.strings import built, is_text, is_varying
from batchsim.compiler.values import control, sequences, visiting
from batchsim.compiler.values.arithmetic import OPERATORS, both, equal, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import POISON, AbstractValue, is_constant, misuse, type_of
from batchsim.compiler.values.choices import Choice, as_choice, options_of
from batchsim.compiler.values.composites import Closure, Method, Raised, Text
from batchsim.compiler.values.numbers import NUMBERS, Flag, Num, Size, pick, weak
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.sequences import Range
from batchsim.compiler.values.tables.families import OneOf
from batchsim.compiler.values.types import Opaque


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


def binary(function: Callable[..., Any], a: object, b: object) -> Any:
    """`function(a, b)`, for one of the `operator` module's."""
    is_equality = function is operator.eq or function is operator.ne
    if is_equality and (same := searching.equal_members(a, b, gives_bool=True)) is not None:
        return same if function is operator.eq else control.negated(same)
    if (isinstance(a, AbstractValue) or isinstance(b, AbstractValue)) and is_text(a) and is_text(b):
        if function is operator.add and not (hooks.has_any(a) or hooks.has_any(b)):
            return formatting.joined((a, b))
        if function in comparing.ORDERS and (is_varying(a) or is_varying(b)):
            return comparing.compared(function, a, b)
    a, b = _with_complex_merged(a), _with_complex_merged(b)
    if not is_equality and members.has_family(a):
        return members.for_families(a, lambda option: binary(function, option, b))
    if not is_equality and members.has_family(b):
        return members.for_families(b, lambda option: binary(function, a, option))
    if function is not operator.mod and _has_one_answer(a) and _has_one_answer(b):
        function(*(options_of(x)[0] for x in (a, b)))  # A TypeError is not sought in each pair.
    return _binary_of_options(function, a, b)


def _with_complex_merged(value: object) -> object:
    """Were each complex constant of a Choice folded, a loop would add options without end."""
    kinds = complex | np.complexfloating
    if not isinstance(value, Choice) or not any(isinstance(x, kinds) for x in options_of(value)):
        return value
    return control.resolved(
        lambda x: complex_functions.lifted(x) if isinstance(x, kinds) else x, value
    )


def _has_one_answer(value: object) -> bool:
    """Whether it is a family whose members all take, or all refuse, the same operators."""
    return isinstance(value, OneOf) and value.python_type in (str, bytes, np.datetime64)


@on_options
def _binary_of_options(function: Callable[..., Any], a: object, b: object) -> object:
    """Either operand may decide what is done, so the order of the tests matters.

    Constants are folded before anything is emitted for them, and a real array leaves the work to a
    complex operand.
    """
    if hooks.has_any(a) or hooks.has_any(b):
        return hooks.binary(function, a, b)
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS) and function in OPERATORS:
        is_flags = (isinstance(a, enum.Flag) or isinstance(b, enum.Flag)) and is_constant((a, b))
        return folding.fold(function, a, b) if is_flags else operate(function, a, b)
    if isinstance(a, Opaque) or isinstance(b, Opaque):
        return vectors.operate(function, a, b)
    if folding.is_plain((a, b)):
        return folding.fold(function, a, b)
    if stand_ins.compares_items(a) or stand_ins.compares_items(b):  # Such as a Series.
        return _binary_of_objects(function, a, b)
    if any(type_of(x) not in (list, tuple) and complex_functions.is_complex(x) for x in (a, b)):
        return _binary_of_objects(function, *map(complex_functions.lifted, (a, b)))
    if (is_array(a) or is_array(b)) and not any(x is None or isinstance(x, str) for x in (a, b)):
        return binary_of_arrays(function, a, b)
    if function in (operator.eq, operator.ne) and _are_number_and_sequence(a, b):
        return ufuncs.operate(function, a, b)
    if function is operator.eq:
        return _equal_built_ins(a, b)
    if function is operator.ne:
        return negate(_equal_built_ins(a, b))
    return _binary_of_objects(function, a, b)


def _are_number_and_sequence(a: object, b: object) -> bool:
    """Whether one is NumPy's number, which takes the other for an array."""
    kinds = type_of(a), type_of(b)
    has_sequence = any(issubclass(kind, list | tuple) for kind in kinds)
    return has_sequence and any(issubclass(kind, np.number | np.bool_) for kind in kinds)


def binary_of_arrays(function: Callable[..., Any], a: object, b: object) -> object:
    if function is operator.matmul:
        return trace().call(np.matmul, a, b)
    a, b = (beside_array(x, y.dtype) if is_array(y) else x for x, y in ((a, b), (b, a)))
    return control.resolved(ufuncs.operate, function, a, b)


def _binary_of_objects(function: Callable[..., object], a: object, b: object) -> object:
    """The overloads' methods come first. Then come those of strings and of NumPy's numbers."""
    name = function.__name__.strip("_")
    if (result := _call_either_method(name, a, b)) is not NotImplemented:
        return result
    if isinstance(a, str) and name == "mod":
        return formatting.with_percent(a, b)
    if is_text(a) and is_text(b) and (function is operator.add or function in comparing.ORDERS):
        return binary(function, a, b)
    if name == "mul" and (is_text(a) or is_text(b)):
        return methods.repeated(*((a, b) if is_text(a) else (b, a)))
    if name == "or" and all(x is None or folding.is_annotation(x) for x in (a, b)):
        return function(a, b)
    if isinstance(a, set | frozenset) and isinstance(b, set | frozenset):
        return folding.fold(function, a, b)
    if name != "mul" and _are_number_and_sequence(a, b):  # Only an integer can repeat one.
        return ufuncs.operate(function, a, b)
    raise unsupported_operands(name, a, b)


def unsupported_operands(name: str, a: object, b: object) -> TypeError:
    shown = f"{type_of(a).__name__!r} and {type_of(b).__name__!r}"
    if (isinstance(a, NUMBERS) and is_text(b)) or (is_text(a) and isinstance(b, NUMBERS)):
        return TypeError(f"unsupported operand types for {name}: {shown}")
    # Nor has NumPy such operators for its dates.
    operands = (
        x for x in (a, b) if type_of(x) is not np.datetime64 or name not in ("mul", "truediv")
    )
    return misuse(f"unsupported operand types for {name}: {shown}", *operands)


def _call_either_method(name: str, a: object, b: object) -> object:
    """Try `a`'s method for the operator, then `b`'s reflected one. NotImplemented if both fail."""
    for owner, other, spelt in ((a, b, name), (b, a, hooks.REFLECTED.get(name, f"r{name}"))):
        method = operator_method(owner, spelt)
        if method and (result := trace().call(method, other)) is not NotImplemented:
            return result
    return NotImplemented


def in_place(function: Callable[..., object], a: object, b: object) -> object:
    """`a += b` and its like, where `function` is the plain operator."""
    if is_text(a):
        return binary(function, a, b)
    a, b = _with_complex_merged(a), _with_complex_merged(b)
    if members.has_family(a):
        return members.for_families(a, lambda option: in_place(function, option, b))
    for option in options_of(a):
        if isinstance(option, indexing.Masked):
            option.require_unchanged()
    return _options_in_place(function, a, b)


@on_options
def _options_in_place(function: Callable[..., object], a: object, b: object) -> object:
    if isinstance(a, indexing.Masked):
        return a.update(function, b)
    if is_array(a):
        if hooks.has_any(b) and hooks.takes_over_from_numpy(b, a):
            raise Unsupported(f"compiled code cannot update an array with a {type_of(b).__name__}")
        if function is operator.matmul:
            return visiting.assign(indexing.writable(a), binary(function, a, b))
        return ufuncs.operate(function, a, b, out=a)
    if isinstance(a, list | set | dict | collections.deque):
        raise ChangesConstant("this would change a constant that all lanes share: copy it first", a)
    method = not isinstance(a, Num) and operator_method(a, "i" + function.__name__.strip("_"))
    result = trace().call(method, b) if method else NotImplemented
    return hooks.unless_not_implemented(result, lambda: binary(function, a, b))


@on_options
def unary(function: Callable[..., object], value: object) -> object:
    if hooks.has_any(value) and (method := operator_method(value, function.__name__)):
        return trace().call(method)
    if isinstance(value, NUMBERS) and not isinstance(value, enum.Flag):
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
    if method := operator_method(value, "bool"):
        result = trace().call(method)
        return control.resolved(_as_bool, result) if hooks.has_any(value) else truth(result)
    is_inherited = classes.home_of(type_of(value), "__bool__") is not object
    if not (is_inherited and is_constant(value)) and operator_method(value, "len"):
        return truth(trace().call(len, value))
    folding.note_keys_read(value)
    return bool(value)


def _as_bool(result: object) -> object:
    if result is not POISON and type_of(result) is not bool:
        raise TypeError("__bool__ must return Python's own bool: use bool(...)")
    return result


def is_(a: object, b: object) -> Flag:
    """`a is b`. Numbers have no identity here, so two of one type are compared by value."""
    if isinstance(a, OneOf) and isinstance(b, OneOf):
        return weak(equal(a.place_among(b.options), b.tag))
    return False if isinstance(a, OneOf) and b is None else _options_are_one(a, b)


@on_options
def _options_are_one(a: object, b: object) -> Flag:
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        a, b = as_choice(a), as_choice(b)
        if isinstance(a, Choice) or isinstance(b, Choice):
            return is_(a, b)
    if type_of(a) is not type_of(b):
        return False
    if isinstance(a, Num) or isinstance(b, Num):
        return weak(equal(a, b))
    if is_array(a) and not is_constant((a, b)):
        return visiting.is_identical(as_array(a), as_array(b))
    if isinstance(a, Raised) and isinstance(b, Raised) and a.state and b.state:
        return is_(a.state, b.state)
    if isinstance(a, Ref) and isinstance(b, Ref):
        return a.is_identical(b)
    if a is not b and _may_be_rebuilt(a, b):
        raise Unsupported(
            f"compiled code cannot tell whether these {type_of(a).__name__}s are one: use =="
        )
    return a is b


def _may_be_rebuilt(a: object, b: object) -> bool:
    """Where paths meet, values that cannot change are built anew. Could these two be one such?"""
    if isinstance(a, Closure) and isinstance(b, Closure):
        return a.code is b.code
    if isinstance(a, tuple) and isinstance(b, tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and not any(folding.is_plain(x) and _differ(*x) for x in pairs)
    return any(isinstance(x, Raised | Range | Packed | tuple) or is_varying(x) for x in (a, b))


def _differ(a: object, b: object) -> bool:
    return isinstance(a, int | float | str) and isinstance(b, int | float | str) and a != b


@on_options
def equals(a: object, b: object) -> Flag:
    """`bool(a == b)`."""
    if hooks.has_any(a) or hooks.has_any(b):
        return truth(hooks.binary(operator.eq, a, b))
    return _equal_built_ins(a, b)


def _is_or_equals(item: object, wanted: object) -> Flag:
    """How a collection compares its items: one equals itself unasked.

    But a number has no identity here, and may be NaN.
    """
    if (same := searching.equal_members(item, wanted)) is not None:
        return same
    if (is_varying(item) or is_varying(wanted)) and is_text(item) and is_text(wanted):
        return comparing.compared(operator.eq, item, wanted)
    if isinstance(item, Choice) or isinstance(wanted, Choice):
        return control.resolved(_is_or_equals, item, wanted)
    if item is wanted and not isinstance(item, Num):
        return True
    if (is_array(item) and is_array(wanted)) or (hooks.has_any(item) and isinstance(item, Ref)):
        return control.branch(is_(item, wanted), lambda: True, lambda: equals(item, wanted))
    return equals(item, wanted)


def _equal_built_ins(a: object, b: object) -> Flag:
    """None, strings and enum members come before arrays: they are not compared item by item."""
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        return weak(operate(operator.eq, a, b))
    if isinstance(a, Packed) or isinstance(b, Packed):
        return are_equal(a, b)
    if is_varying(a) or is_varying(b):
        return is_text(a) and is_text(b) and comparing.compared(operator.eq, a, b)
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
        if _runs_code(x) or _runs_code(y):  # Python stops at the first items that differ.
            same = control.branch(same, functools.partial(_is_or_equals, x, y), lambda: False)
        else:
            same = both(same, _is_or_equals(x, y))
    return same


def _runs_code(item: object) -> bool:
    """Whether comparing it may raise or run a user's code."""
    if isinstance(item, Num | float) or type(item) is int or item is POISON:
        return False
    if isinstance(item, OneOf) and item.has_strings:
        return False
    if isinstance(item, Choice | tuple):
        parts = item.options if isinstance(item, Choice) else item
        return (isinstance(item, tuple) and hooks.has_any(item)) or any(map(_runs_code, parts))
    return isinstance(item, Ref) or is_array(item) or hooks.has_any(item)


def _equal_objects(a: object, b: object) -> Flag:
    """By `__eq__` where either has one, and in the end by identity."""
    if (result := _call_either_method("eq", a, b)) is not NotImplemented:
        return truth(result)
    if isinstance(a, Method) and isinstance(b, Method):
        return both(is_(a.function, b.function), is_(a.owner, b.owner))
    if isinstance(a, Range) or isinstance(b, Range):
        raise Unsupported("compiled code cannot compare a range whose ends depend on the lane")
    kinds = type_of(a), type_of(b)
    if _are_number_and_sequence(a, b):
        return truth(ufuncs.operate(operator.eq, a, b))
    for x in (a, b):  # Python may compare a deque, say, by its items, though our overload cannot.
        if isinstance(x, Ref) and x.kind is not x.python_type and not operator_method(x, "eq"):
            names = [kind.__name__ for kind in kinds]
            raise Unsupported(f"compiled code cannot compare a {names[0]} with a {names[1]}")
    return bool(a == b) if is_constant((a, b)) else is_(a, b)


@intrinsic(resolves=False)
def find(items: object, wanted: object) -> Any:
    """The first index of `wanted` in a sequence, or -1. It is a Size, and to overloads an int."""
    if isinstance(items, Choice):
        return control.for_options(items, lambda option: find(option, wanted))
    wanted = built(wanted) if isinstance(wanted, Text) else wanted
    if not is_static(sequences.length(items)):
        return trace().call(_search, items, wanted)
    known = sequences.known_items(items) or ()
    search = comparing.place_of if is_varying(wanted) else searching.place_among
    if (place := search(known, wanted)) is not None:
        return place
    if isinstance(wanted, Choice) and not isinstance(wanted, OneOf):
        return control.for_options(wanted, lambda option: find(items, option))
    if _runs_code(wanted) or any(map(_runs_code, known)):  # Python stops at the first match.
        label = object()
        with suppress(Ended):
            for index, item in enumerate(known):
                control.leave_if(_is_or_equals(item, wanted), label, index)
            trace().leave(label, -1)
        return control.arrive(label)
    found: Size = -1
    for index, item in reversed(list(enumerate(known))):
        found = pick(_is_or_equals(item, wanted), index, found)
    return found


_matches = intrinsic()(lambda item, wanted: _is_or_equals(item, wanted))


def _search(items: Sequence[object], wanted: object) -> int:
    """The interpreter runs this for `find`, where the sequence's length varies."""
    for index in range(len(items)):
        if _matches(items[index], wanted):
            return index
    return -1


def contains(container: Any, item: object) -> Flag:
    """`item in container`."""
    if isinstance(container, OneOf) and (is_held := table_items.has(container, item)) is not None:
        return is_held
    if (is_varying(container) or is_varying(item)) and is_text(container) and is_text(item):
        return comparing.has_part(container, item)
    if isinstance(item, OneOf) and isinstance(container, Ref):
        return _contains(container, item)
    return _options_contain(container, item)


@on_options
def _options_contain(container: Any, item: object) -> Flag:
    folding.note_keys_read(container)
    return item in container if folding.is_plain((container, item)) else _contains(container, item)


@functools.singledispatch
def _contains(container: object, item: object) -> Flag:
    if method := operator_method(container, "contains"):
        return truth(trace().call(method, item))
    if is_text(container):
        return comparing.has_part(container, item)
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
    if not isinstance(item, NUMBERS) or hooks.has_any(item):
        return _contains.dispatch(object)(container, item)
    steps: Any = (item - container.start) // container.step
    is_inside = both(steps >= 0, steps < sequences.length(container))
    return weak(both(is_inside, equal((item - container.start) % container.step, 0)))


@_contains.register(enum.EnumType)
def _in_enum(container: Any, item: object) -> Flag:
    if operator_method(container, "contains"):
        return _contains.dispatch(object)(container, item)
    if folding.is_plain(item) or isinstance(item, enum.Enum):
        return item in container
    if issubclass(container, enum.Flag):
        raise Unsupported(f"compiled code cannot look for a lane's value in {container.__name__}")
    0 in container  # noqa: B015  Until Python 3.12, this raises for all but members.
    return find(tuple(trace().scope.member(x, "_value_") for x in container), item) >= 0


@_contains.register
def _in_array(container: Array | np.ndarray, item: object) -> Flag:
    return weak(trace().call(np.any, binary(operator.eq, container, item)))


@_contains.register
def _in_hashed_constant(container: set | frozenset | dict, item: object) -> Flag:
    return find(tuple(container), as_key(item)) >= 0


def as_key(key: object) -> object:
    """Dicts and sets find a key by `==`, which is right only if equal keys have equal hashes."""
    for part in key.options if isinstance(key, Choice) else key if isinstance(key, tuple) else ():
        as_key(part)
    if key is not POISON and classes.hashes_by_identity(kind := type_of(key)):
        raise Unsupported(f"a {kind.__name__} cannot be a key: its __hash__ ignores its __eq__")
    return key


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
intrinsic(operator.not_)(lambda value: negate(truth(value)))
intrinsic(operator.is_, folds=False)(lambda a, b: is_(a, b))
intrinsic(operator.is_not, folds=False)(lambda a, b: negate(is_(a, b)))
intrinsic(abs)(lambda value: unary(operator.abs, value))
intrinsic(bool, operator.truth)(lambda value: truth(value))
