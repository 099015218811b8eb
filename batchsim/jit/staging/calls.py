"""Staged code among the engine's drivers and kernels, which take lists of addresses."""

from typing import Any

import numpy as np
from llvmlite import ir

from batchsim.jit.entries import FAULT, MAX_ADDRESSES
from batchsim.jit.native import Source
from batchsim.jit.staging.entries import Native
from batchsim.jit.staging.flow import POINTER, WORD, Pointer, word
from batchsim.jit.staging.values import Value, builder, call, emitting, where

# Numba's convention: where to put the result and an exception, then the arguments. 0 is success.
_STATUS = ir.IntType(32)
_ENTRY = ir.FunctionType(_STATUS, [POINTER, POINTER, *[WORD] * 5])


class Entry(Native):
    """A function of (table, call, start, stop, phase) whose `entry` the drivers can run."""

    def source(self, symbol: str) -> Source:
        function = ir.Function(ir.Module(), _ENTRY, symbol)
        with emitting(ir.IRBuilder(function.append_basic_block())):
            builder().store(self.emit(function.args[2:]).ir, function.args[0])
            builder().ret(_STATUS(0))
        return Source(str(function.module))


def call_entry(entry: Value, *arguments: Any) -> Value:
    """Call a kernel with (table, call, start, stop, phase), as `drivers.call_entry` does."""
    room = new_list(2)
    function = builder().inttoptr(entry.ir, _ENTRY.as_pointer())
    words = (each.address if isinstance(each, Pointer) else word(each) for each in arguments)
    status = builder().call(function, [room.ir, (room + 1).ir, *(each.ir for each in words)])
    return where(Value(status, np.int32) == 0, room[0], FAULT)


def new_list(length: int = MAX_ADDRESSES) -> Pointer:
    """Room on the stack for so many int64."""
    with builder().goto_entry_block():
        builder().position_at_start(builder().block)
        room = builder().alloca(WORD, length)
    return Pointer(builder().bitcast(room, POINTER), np.int64)


def copy_bytes(target: Value, source: Value, count: Value) -> None:
    """Between two addresses."""
    pointers = (Pointer.at(each, np.uint8).ir for each in (target, source))
    call("memcpy.p0.p0.i64", ir.VoidType(), *pointers, count.ir, ir.IntType(1)(0))


def lowest_bit(bits: Value) -> Value:
    """The place of the lowest bit that is set. There must be one."""
    return Value(call("cttz.i64", WORD, bits.ir, ir.IntType(1)(1)), np.int64)
