"""Handing a call to Numba, for a function that the library lacks; and Numba's view of a value."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numba
import numpy as np

from batchsim.compiler.backend import foreign
from batchsim.compiler.backend.foreign import Slot
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend import decorators
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.ir.code import NULL, POINTER, STACK, Buffer, Value, constant
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.construction import as_array, contiguous, is_array
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.base import is_constant, misuse, type_of
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    NUMBERS,
    Num,
    convert,
    dtype_of,
    llvm_type,
    operand,
    weak,
)
from batchsim.compiler.values.trace import trace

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
        if sequences.is_list(value):
            value = sequences.known_items(value) or as_array(value)
        if isinstance(value, tuple):
            return tuple(map(slot, value))
        if isinstance(value, Num):
            leaves.append(
                operand(value, np.dtype(np.uint8)) if value.dtype == BOOL else value.value
            )
            return Slot(value.dtype)
        if is_array(value):
            original = as_array(value)
            array = (
                visiting.copy(original)
                if original.read_only or not original.ndim
                else contiguous(original)
            )
            leaves.extend([arrays.address(array), *(operand(n, INT) for n in array.shape)])
            lent.append((original, array))
            return Slot(array.dtype, array.ndim)
        if not folding.is_plain(value):
            raise misuse(f"rules cannot call {name} with a {type_of(value).__name__}", value)
        return value

    shim = foreign.compiled_call(
        function, slot(tuple(args)), {k: slot(v) for k, v in keywords.items()}
    )
    now.scope.is_keyed &= is_library(function) and not shim.holds_addresses
    now.linked.append(shim.module)
    now.extra[f'declare i32 @"{shim.symbol}"(ptr, ptr, i64, i64, i64)'] = None
    words, spare = Buffer(STACK, "i64", len(leaves) + _MOST_WORDS), Buffer(STACK, "i64", 2)
    for place, leaf in enumerate(leaves):
        now.access("store", "void", words, constant("i64", place), leaf)
    now.access("store", "void", spare, constant("i64", 1), NULL)
    pointers = [now.access("address", "ptr", spare, constant("i64", place)) for place in range(2)]
    context = (
        now.access("address", "ptr", words, constant("i64", 0)),
        now.function.parameters["arena"],
    )
    numbers = [
        now.emit("cast", "i64", x, detail="ptrtoint")
        for x in (*context, Value("symbol", "ptr", (), "allocate"))
    ]
    now.emit("call", "i32", *pointers, *numbers, detail=f'"{shim.symbol}"')
    exception = Num(now.access("load", "i64", spare, constant("i64", 1)), INT, True)
    if now.is_handled():
        raise Unsupported(f"{name} cannot be called inside try")
    now.require(exception <= 0, NumbaRaised, exception)  # type: ignore[operator]
    for original, array in lent:
        arrays.forget(array.memory)
        if not original.read_only and original.ndim:
            visiting.assign(original, array)
    return _result(shim.result, words, count())


def _result(slot: Any, words: Buffer, places: Iterator[int]) -> Any:
    def word(kind: str) -> Value:
        return trace().access("load", kind, words, constant("i64", next(places)))

    if not isinstance(slot, Slot):
        return slot and tuple(_result(part, words, places) for part in slot)
    if slot.ndim is None:
        stored = np.dtype(np.uint8) if slot.dtype == BOOL else slot.dtype
        return convert(Num(word(llvm_type(stored)), stored), slot.dtype)
    memory = arrays.new_memory(POINTER, slot.dtype, None, word("ptr"))
    return arrays.dense(memory, [Num(word("i64"), INT, True) for _ in range(slot.ndim)])


def numba_type(value: Any) -> Any:
    """What an `@overload` would be shown."""
    if is_array(value) or isinstance(value, NUMBERS):
        is_number = isinstance(value, NUMBERS)
        return foreign.numba_type(
            Slot(dtype_of(value)) if is_number else Slot(value.dtype, value.ndim)
        )
    if isinstance(value, tuple):
        return numba.types.Tuple([numba_type(item) for item in value])
    if sequences.is_list(value):
        return numba.types.List(numba_type(sequences.item_at(value, 0)))
    return numba.typeof(value) if is_constant(value) else numba.types.Opaque("lane")


def signature_for(wrapper: decorators.Wrapper, args: Any) -> tuple[list[Any], Any]:
    """The Slots that an `@njit` function with explicit signatures takes and gives."""
    if wrapper.kind != decorators.JITTED or not wrapper.args:
        return [None] * len(args), None
    kinds = [foreign.slot_of(numba_type(arg)) for arg in args]

    def mismatches(signature: Any) -> int:
        pairs = zip(kinds, map(foreign.slot_of, signature.args), strict=False)
        return sum(
            1 + 9 * (str(a.dtype.kind) > b.dtype.kind != "f")
            for a, b in pairs
            if isinstance(a, Slot) and a.dtype != b.dtype
        )

    best = min(wrapper.args, key=mismatches)
    return [foreign.slot_of(kind) for kind in best.args][: len(args)], foreign.slot_of(
        best.return_type
    )


def cast(value: Any, slot: Any) -> Any:
    if isinstance(slot, Slot):
        return convert(control.promoted(value), slot.dtype) if slot.ndim is None else value
    return tuple(map(cast, value, slot)) if slot and isinstance(value, tuple) else value


def boxed(value: Any) -> Any:
    """Python gets its own numbers from a Numba function."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(boxed, value))
    return weak(value) if isinstance(value, NUMBERS) and dtype_of(value) != np.uint64 else value
