"""Where the running thread's stack ends, so that recursion can raise before it gets there."""

import sys

import numpy as np

from batchsim.compiler.backend import process
from batchsim.compiler.ir.code import Node
from batchsim.compiler.staging.calls import call_c, new_list, routine
from batchsim.compiler.staging.flow import Pointer, Variable, when
from batchsim.compiler.staging.values import Value

# Left free for the last call's own frame, and for the C libraries that it may call.
_MARGIN = 96 * 1024


def lowest_address() -> Node:
    """Below this, no further call may be made. Stacks grow downwards."""
    return _lowest().node


@routine
def _lowest() -> Value:
    key = process.staged_words() + process.STACK_KEY
    end = Variable(Pointer(call_c("PyThread_tss_get", "ptr", key), np.uint8).address)
    with when(end.value == 0, is_rare=True):  # Asking can take Linux a millisecond.
        end.value = _ask_system()
        call_c("PyThread_tss_set", "i32", key, Pointer.at(end.value, np.uint8))
    return end.value + _MARGIN


def _ask_system() -> Value:
    bounds = new_list(2)
    bounds[0] = 0
    if sys.platform == "win32":
        call_c("GetCurrentThreadStackLimits", "void", bounds, bounds + 1)
        return bounds[0]
    thread = _word(call_c("pthread_self", "i64"))
    if sys.platform == "darwin":
        top = _word(call_c("pthread_get_stackaddr_np", "i64", thread))
        return top - _word(call_c("pthread_get_stacksize_np", "i64", thread))
    attributes = new_list(16)
    with when(Value(call_c("pthread_getattr_np", "i32", thread, attributes), np.int32) == 0):
        call_c("pthread_attr_getstack", "i32", attributes, bounds, bounds + 1)
        call_c("pthread_attr_destroy", "i32", attributes)
    return bounds[0]


def _word(node: Node) -> Value:
    return Value(node, np.int64)
