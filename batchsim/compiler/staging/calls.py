"""Staged code among the engine's drivers and kernels, which take lists of addresses."""

from typing import Any

import numpy as np
from llvmlite import ir

from batchsim.compiler.staging.flow import POINTER, WORD, Pointer, call_address
from batchsim.compiler.staging.values import Value, builder, call
from batchsim.engine.kernel.calling import MAX_ADDRESSES


def call_entry(entry: Value, *arguments: Any) -> Value:
    """Call a kernel with (table, call, start, stop, phase)."""
    return call_address(entry, *(x.address if isinstance(x, Pointer) else x for x in arguments))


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
