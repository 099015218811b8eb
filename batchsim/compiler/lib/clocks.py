"""The clocks of the `time` module. An env reads the real ones, as Python would."""

import functools
import sys
import time

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.staging.calls import call_c, new_list
from batchsim.compiler.values.numbers import INT, Num

# The functions of Python's C interface that need no GIL: from Python 3.13, and before that.
_CLOCKS = {
    "time": ("PyTime_TimeRaw", "_PyTime_GetSystemClock"),
    "monotonic": ("PyTime_MonotonicRaw", "_PyTime_GetMonotonicClock"),
    "perf_counter": ("PyTime_PerfCounterRaw", "_PyTime_GetPerfCounter"),
}


def _nanoseconds(name: str) -> Num:
    now, (newer, older) = trace(), _CLOCKS[name]
    if now.options.process is None:
        raise Forbidden(f"compiled code cannot call {name}")
    now.scope.reads_clock = True
    if sys.version_info < (3, 13):
        return Num(call_c(older, "i64"), INT, True)
    call_c(newer, "i32", result := new_list(1))
    return Num(result[0].node, INT, True)


def _seconds(name: str) -> object:
    return trace().call(float, _nanoseconds(name)) / 1e9


for _name in _CLOCKS:
    intrinsic(getattr(time, _name), folds=False)(functools.partial(_seconds, _name))
    intrinsic(getattr(time, f"{_name}_ns"), folds=False)(functools.partial(_nanoseconds, _name))
