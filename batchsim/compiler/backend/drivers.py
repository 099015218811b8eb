"""Running a compiled function over all lanes, on several threads.

This and the serial driver call it by its address. So each is compiled once for all tasks, and a
lane runs the very same machine code whichever is used.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.callconv import RETCODE_USEREXC
from numba.extending import intrinsic

from batchsim.compiler.backend.compiler import kernel
from batchsim.engine.kernel.calling import (
    AFTER_HEADER,
    CHECK,
    GRANULE,
    MAX_ADDRESSES,
    STEP,
    TUPLE_ITEMS,
)

_WORD = ir.IntType(64)
# Below this many lanes, checking actions takes less time than waking threads.
_PARALLEL_CHECK = 16_384

_get_threads = types.ExternalFunction("get_num_threads", types.intp())  # As prange declares it.
_set_threads = types.ExternalFunction("set_num_threads", types.void(types.int32))


def _word_at(builder: Any, address: Any, offset: Any) -> Any:
    return builder.inttoptr(builder.add(address, offset), _WORD.as_pointer())


@intrinsic
def call_entry(
    typing_context: Any, entry: Any, a: Any, b: Any, start: Any, stop: Any, phase: Any
) -> Any:
    """Call the kernel at `entry`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD] * 5)
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.int64(*[types.int64] * 6), codegen


@intrinsic
def _addresses(typing_context: Any, actions: Any, outputs: Any) -> Any:
    """List on the stack the data addresses of an array and of a tuple of arrays, given by `id`.

    Numba would take longer to unbox six arrays than the kernel takes to step 256 lanes.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = cgutils.alloca_once(builder, _WORD, size=MAX_ADDRESSES)
        header = _WORD(AFTER_HEADER)
        builder.store(builder.load(_word_at(builder, args[0], header)), addresses)
        with cgutils.for_range(builder, builder.load(_word_at(builder, args[1], header))) as loop:
            items = _word_at(builder, args[1], _WORD(TUPLE_ITEMS))
            array = builder.load(builder.gep(items, [loop.index]))
            target = builder.gep(addresses, [builder.add(loop.index, _WORD(1))])
            builder.store(builder.load(_word_at(builder, array, header)), target)
        return builder.ptrtoint(addresses, _WORD)

    return types.int64(types.int64, types.int64), codegen


@intrinsic
def _new_verdict(typing_context: Any) -> Any:
    """The address of a word on the stack, for `_worst`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, _WORD(0)), _WORD)

    return types.int64(), codegen


@intrinsic
def _worst(typing_context: Any, verdict: Any, code: Any) -> Any:
    """Atomically keep the highest code at `verdict`; give the highest before this one."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("max", _word_at(builder, args[0], _WORD(0)), args[1], "monotonic")

    return types.int64(types.int64, types.int64), codegen


@intrinsic
def _propagate(typing_context: Any, exception: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = context.call_conv._get_excinfo_argument(builder.function)
        with builder.if_then(builder.icmp_signed("!=", args[0], _WORD(0))):
            builder.store(builder.inttoptr(args[0], target.type.pointee), target)
            builder.ret(RETCODE_USEREXC)

    return types.void(types.int64), codegen


@kernel(nogil=False)
def rethrow(exception: int) -> None:
    """Raise the exception at this address, which code from Numba has raised."""
    _propagate(exception)


@kernel(parallel=True)
def run_parallel(
    entry: int, table: int, lanes: int, actions: int, outputs: int, phase: int, threads: int
) -> int:
    """As `serial.serial_driver`, with an equal share of the lanes for each thread."""
    call, verdict = _addresses(actions, outputs), _new_verdict()
    callers_threads = _get_threads()  # The setting belongs to the calling thread.
    threads = min(threads, callers_threads)
    share = -(-lanes // (threads * GRANULE)) * GRANULE
    now = CHECK if phase == STEP else phase
    if now == CHECK and lanes < _PARALLEL_CHECK:
        _worst(verdict, call_entry(entry, table, call, 0, lanes, CHECK))
        now = phase
    _set_threads(threads)
    while not _worst(verdict, 0):
        for part in numba.prange(threads):
            start = min(share * numba.int64(part), lanes)
            code = call_entry(entry, table, call, start, min(start + share, lanes), now)
            if code:  # Numba cannot type a walrus here.
                _worst(verdict, code)
        if now == phase:
            break
        now = phase
    _set_threads(callers_threads)
    return _worst(verdict, 0)
