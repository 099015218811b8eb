"""Handing a call to Numba, for a function that the library lacks."""

import functools
from _ctypes import FUNCFLAG_PYTHONAPI, CFuncPtr
from collections.abc import Iterator
from ctypes import c_double, c_float
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numba
import numpy as np

from batchsim.compiler.backend import foreign, runtime
from batchsim.compiler.backend.foreign import Slot
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.ir.code import Buffer, Node, Space, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.construction import as_array, contiguous
from batchsim.compiler.staging import Pointer
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import misuse, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import BOOL, INT, Num, convert, operand, weak

# These give views, which would come back as copies, or make sense only inside a Numba function.
_REFUSED = {"frombuffer", "trim_zeros", "asfortranarray", "reshape", "ravel", "view"}
_REFUSED |= {"indices", "typeof", type(numba.objmode).__name__}
_MOST_WORDS = 64  # In a result.


class NumbaRaised(Exception):
    """Stands for an exception of Numba's, whose address is its argument."""


@dataclass
class _Arguments:
    """What is passed to the function `name`, gathered as `_describe` meets it."""

    name: str
    words: list[Node] = field(default_factory=list)
    """Each number, and the shape of each array."""
    lent: list[tuple[Array, Array]] = field(default_factory=list)
    """Each array, with the one that Numba gets: itself, or a contiguous and writable copy."""


def call(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Have Numba compile the function for these arguments, and emit a call of its code."""
    now = trace()
    name = getattr(function, "__name__", type(function).__name__)
    if name == "as_strided":
        raise Forbidden("as_strided could reach another lane: use sliding_window_view")
    if name in _REFUSED:
        raise Unsupported(f"rules cannot call {name} with these arguments")

    if is_from_ctypes := isinstance(function, CFuncPtr):
        _check_c_call(function, name, args)

    passed = _Arguments(name)
    positional = _describe_tuple(args, passed)
    named = {key: _describe(value, passed) for key, value in keywords.items()}
    shim, result = foreign.compiled_call(function, positional, named)
    now.scope.is_keyed &= is_library(function) and not shim.holds_addresses

    words = Buffer(Space.STACK, "i64", len(passed.words) + _MOST_WORDS)
    for place, word in enumerate(passed.words):
        now.store(words, constant("i64", place), word)
    pointers = [now.address(words), now.function.parameters["arena"]]
    pointers += [Node(Op.FUNCTION, "ptr", (), runtime.allocate())]
    pointers += [arrays.address(array) for _, array in passed.lent]
    exception = Num(shim.call(*(Pointer(each, np.uint8) for each in pointers)).node, INT, True)
    if now.is_handled():
        raise Unsupported(f"{name} cannot be called inside try")
    now.require(exception <= 0, NumbaRaised, exception)

    for original, array in passed.lent:  # The function may have written to any of them.
        arrays.forget(array.memory)
        if not original.read_only and original.ndim:
            visiting.assign(original, array)
    returned = _result(result, words, count())
    return weak(returned) if is_from_ctypes else returned  # ctypes gives Python's own numbers.


def _check_c_call(function: Any, name: str, args: tuple[object, ...]) -> None:
    """Numba calls a ctypes function by its address, and skips all that ctypes does around that."""
    if function.argtypes is None:
        raise Unsupported(f"set the argtypes and restype of {name}, so that rules can call it")
    if function.errcheck or function._flags_ & FUNCFLAG_PYTHONAPI:
        raise Unsupported(f"rules cannot call {name}, which has an errcheck or is from a PyDLL")
    for arg, kind in zip(args, function.argtypes, strict=False):
        if issubclass(type_of(arg), float | np.floating) and kind not in (c_float, c_double):
            raise TypeError(f"{name} takes a {kind.__name__}, not a float")


@functools.singledispatch
def _describe(value: object, passed: _Arguments) -> object:
    """An argument as `foreign.compiled_call` takes it. What varies in it is added to `passed`."""
    if not folding.is_plain(value):
        raise misuse(f"rules cannot call {passed.name} with a {type_of(value).__name__}", value)
    return value


@_describe.register
def _describe_choice(value: Choice, passed: _Arguments) -> object:
    number = control.promoted(value)
    return (_describe.dispatch(object) if number is value else _describe)(number, passed)


@_describe.register
def _describe_list(value: ListRef, passed: _Arguments) -> object:
    return _describe(sequences.known_items(value) or as_array(value), passed)


@_describe.register
def _describe_tuple(value: tuple, passed: _Arguments) -> tuple[object, ...]:
    return tuple(_describe(item, passed) for item in value)


@_describe.register
def _describe_number(value: Num, passed: _Arguments) -> Slot:
    passed.words.append(operand(value, np.dtype(np.uint8)) if value.dtype == BOOL else value.node)
    return Slot(value.dtype)


@_describe.register
def _describe_array(value: Array | np.ndarray, passed: _Arguments) -> Slot:
    original = as_array(value)
    needs_copy = original.read_only or not original.ndim
    array = visiting.copy(original) if needs_copy else contiguous(original)
    passed.words.extend(operand(length, INT) for length in array.shape)
    passed.lent.append((original, array))
    return Slot(array.dtype, array.ndim)


def _result(slot: Slot | tuple | None, words: Buffer, places: Iterator[int]) -> object:
    """Load the result that `slot` describes, from the next `places` in `words`."""

    def word(kind: str) -> Node:
        return trace().load(words, constant("i64", next(places)), kind)

    if not isinstance(slot, Slot):
        return slot and tuple(_result(part, words, places) for part in slot)
    if slot.ndim is None:
        stored = np.dtype(np.uint8) if slot.dtype == BOOL else slot.dtype
        return convert(Num(word(llvm_type(stored)), stored), slot.dtype)
    memory = arrays.new_memory(Space.POINTER, slot.dtype, None, word("ptr"))
    return arrays.dense(memory, [Num(word("i64"), INT, True) for _ in range(slot.ndim)])
