"""Handing a call to Numba, for a function that the library lacks."""

from collections.abc import Iterator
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
from batchsim.compiler.lib.numpy.construction import as_array, contiguous, is_array
from batchsim.compiler.staging import Pointer
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.base import misuse, type_of
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    Num,
    convert,
    operand,
)

# These give views, which would come back as copies, or make sense only inside a Numba function.
_REFUSED = ("frombuffer", "trim_zeros", "asfortranarray", "reshape", "ravel", "view")
_REFUSED += ("indices", "typeof", type(numba.objmode).__name__)  # type: ignore[assignment]
_MOST_WORDS = 64


class NumbaRaised(Exception):
    """Stands for an exception of Numba's, whose address is its argument."""


def call(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    now, leaves, lent = trace(), [], []
    name = getattr(function, "__name__", type(function).__name__)

    if name == "as_strided":
        raise Forbidden("as_strided could reach another lane: use sliding_window_view")
    if name in _REFUSED:
        raise Unsupported(f"rules cannot call {name} with these arguments")

    def slot(value: Any) -> Any:
        value = control.promoted(value)
        if isinstance(value, ListRef):
            value = sequences.known_items(value) or as_array(value)
        if isinstance(value, tuple):
            return tuple(map(slot, value))
        if isinstance(value, Num):
            leaves.append(operand(value, np.dtype(np.uint8)) if value.dtype == BOOL else value.node)
            return Slot(value.dtype)
        if is_array(value):
            original = as_array(value)
            array = (
                visiting.copy(original)
                if original.read_only or not original.ndim
                else contiguous(original)
            )
            leaves.extend(operand(length, INT) for length in array.shape)
            lent.append((original, array))
            return Slot(array.dtype, array.ndim)
        if not folding.is_plain(value):
            raise misuse(f"rules cannot call {name} with a {type_of(value).__name__}", value)
        return value

    shim, result = foreign.compiled_call(
        function, slot(tuple(args)), {k: slot(v) for k, v in keywords.items()}
    )
    now.scope.is_keyed &= is_library(function) and not shim.holds_addresses
    words = Buffer(Space.STACK, "i64", len(leaves) + _MOST_WORDS)
    for place, leaf in enumerate(leaves):
        now.store(words, constant("i64", place), leaf)
    pointers = [now.address(words), now.function.parameters["arena"]]
    pointers += [Node(Op.FUNCTION, "ptr", (), runtime.allocate())]
    pointers += [arrays.address(array) for _, array in lent]
    exception = Num(shim.call(*(Pointer(each, np.uint8) for each in pointers)).node, INT, True)
    if now.is_handled():
        raise Unsupported(f"{name} cannot be called inside try")
    now.require(exception <= 0, NumbaRaised, exception)  # type: ignore[operator]
    for original, array in lent:
        arrays.forget(array.memory)
        if not original.read_only and original.ndim:
            visiting.assign(original, array)
    return _result(result, words, count())


def _result(slot: Any, words: Buffer, places: Iterator[int]) -> Any:
    def word(kind: str) -> Node:
        return trace().load(words, constant("i64", next(places)), kind)

    if not isinstance(slot, Slot):
        return slot and tuple(_result(part, words, places) for part in slot)
    if slot.ndim is None:
        stored = np.dtype(np.uint8) if slot.dtype == BOOL else slot.dtype
        return convert(Num(word(llvm_type(stored)), stored), slot.dtype)
    memory = arrays.new_memory(Space.POINTER, slot.dtype, None, word("ptr"))
    return arrays.dense(memory, [Num(word("i64"), INT, True) for _ in range(slot.ndim)])
