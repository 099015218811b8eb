"""What steps lanes on several threads: Numba's `prange`, calling a C function in each."""

from typing import Any

import numba
from numba import types

from batchsim.compiler.backend import foreign
from batchsim.compiler.backend.machine import Source
from batchsim.compiler.staging.flow import Pointer, word
from batchsim.compiler.staging.kernels import source_of_words
from batchsim.compiler.staging.values import Value

_get_threads = types.ExternalFunction("get_num_threads", types.intp())  # As prange declares it.
_set_threads = types.ExternalFunction("set_num_threads", types.void(types.int32))


def _spread(job: Any, argument: int, most: int) -> None:
    allowed = _get_threads()  # The setting belongs to the calling thread.
    threads = min(most, allowed)
    _set_threads(threads)
    for thread in numba.prange(threads):
        job(argument, numba.int64(thread), threads)
    _set_threads(allowed)


def source(symbol: str) -> Source:
    job = foreign.c_function(types.void, *[types.int64] * 3)
    loop = foreign.compiled(_spread, job, types.int64, types.int64, parallel=True)

    def spread(job: Value, argument: Value, most: Value) -> Value:
        loop.call(Pointer.at(job, "uint8"), argument, most)
        return word(0)

    return source_of_words(spread, 3, symbol)
