"""Letting Ctrl-C stop compiled code that does not end.

A loop that may be endless calls `must_stop` every so many rounds (see polling.py). That does
nothing until one call of the rule has run for a second, so any ordinary step is finished first.
From then on the main thread runs Python's signal handlers, and stops if one raises.

Other threads cannot do that, and the main one may be waiting for them inside Numba's pool. So they
listen for SIGINT themselves, with a handler that notes the time and passes the signal on to Python.
"""

import ctypes
import functools
import signal
import sys
import threading

import numpy as np

from batchsim.compiler.backend import process
from batchsim.compiler.backend.process import ASKED, ERROR, HANDLER, MAIN_THREAD
from batchsim.compiler.ir.code import NULL, Function
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.staging.calls import address_of, call_c, define, give_back, new_list
from batchsim.compiler.staging.flow import Pointer, when
from batchsim.compiler.staging.values import Value, constant

STOPPED = -1  # The number of the fault.
# A *watch* is two words for one call of a rule, zero at first: the times of its first look at the
# clock, and of its latest look for signals.
_BEGAN, _LOOKED = range(2)
WATCH_WORDS = 2
# In milliseconds. A call that starts just after another has stopped is of the same step.
_PATIENCE, _BETWEEN_LOOKS, _SAME_STEP = 1000, 200, 200

_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(
    ("PyErr_Restore", ctypes.pythonapi)
)


@functools.cache
def must_stop(is_impatient: bool) -> Function:
    """`must_stop(watch)`. An impatient one stops after a second, without being asked."""

    def must_stop(watch: Pointer) -> Value:
        words, now, no = process.staged_words(), _clock(), constant(False, bool)
        with when(watch[_BEGAN] == 0):
            watch[_BEGAN] = watch[_LOOKED] = now
        if is_impatient:
            return now - watch[_BEGAN] >= _PATIENCE
        is_main = _thread() == words[MAIN_THREAD]
        with when(is_main & (words[ERROR] != 0)):  # A handler raised while vectorised code ran.
            give_back(constant(True, bool))
        with when((now - watch[_LOOKED]).view(np.uint64) < _BETWEEN_LOOKS):
            give_back(no)
        watch[_LOOKED] = now
        with when(~is_main):
            _listen()
        with when(now - watch[_BEGAN] < _PATIENCE):
            give_back(no)
        with when(is_main):
            state = Value(call_c("PyGILState_Ensure", "i32"), np.int32)
            with when(run_handlers()):
                words[ASKED] = _clock()
            call_c("PyGILState_Release", "void", state)
        with when((words + ASKED).atomic("load") < watch[_BEGAN] - _SAME_STEP):
            give_back(no)
        words[ASKED] = now
        return constant(True, bool)

    return define(must_stop, Pointer(NULL, np.int64), is_inlined=False, is_cold=True)


def run_handlers() -> Value:
    """In staged code with the GIL: run any that are due, and give whether one raised.

    Its exception is put aside for `handlers_error`, so that the caller can clean up first.
    """
    error = process.staged_words() + ERROR
    has_raised = Value(call_c("PyErr_CheckSignals", "i32"), np.int32) != 0
    with when(has_raised):
        call_c("PyErr_Fetch", "void", error, error + 1, error + 2)
    return has_raised


def handlers_error() -> BaseException | None:
    """Take the exception that `run_handlers` put aside on this thread, if it did."""
    kept = process.words[ERROR : ERROR + 3]
    if kept[0] and threading.current_thread() is threading.main_thread():
        parts, kept[:], process.words[ASKED] = kept.tolist(), 0, 0
        try:
            _restore_error(*parts)
        except BaseException as error:
            return error
    return None


def _listen() -> None:
    """Take over SIGINT, unless it is ignored or kills the process. `signal.signal` undoes this."""
    words = process.staged_words()
    with when(Value(call_c("PyOS_getsig", "i64", _sigint()), np.int64) > int(signal.SIG_IGN)):
        words[HANDLER] = address_of(define(_on_sigint, _sigint(), is_inlined=False))
        call_c("PyOS_setsig", "i64", _sigint(), words[HANDLER])


def _on_sigint(number: Value) -> None:
    words = process.staged_words()
    call_c("PyErr_SetInterrupt", "void")
    words[ASKED] = _clock()
    if sys.platform == "win32":  # There a handler lasts for one signal.
        call_c("PyOS_setsig", "i64", number, words[HANDLER])


def _thread() -> Value:
    """`threading.get_ident()`."""
    dtype = np.dtype(ctypes.c_ulong)
    return Value(call_c("PyThread_get_thread_ident", llvm_type(dtype)), dtype).astype(np.int64)


def _sigint() -> Value:
    return constant(signal.SIGINT, np.int32)


def _clock() -> Value:
    """Milliseconds since 1970."""
    time, in_utc = new_list(2), constant(1, np.int32)
    call_c("_timespec64_get" if sys.platform == "win32" else "timespec_get", "i32", time, in_utc)
    nanoseconds = Pointer((time + 1).node, np.int32)[0]  # Windows has only these 32 bits.
    return time[0] * 1000 + nanoseconds.astype(np.int64) // 1_000_000
