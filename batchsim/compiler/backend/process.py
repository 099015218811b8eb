"""The words that all compiled code in a process shares. It finds them by a symbol."""

import ctypes
import threading

import numpy as np
from llvmlite import binding

from batchsim.compiler.ir.code import Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.flow import Pointer

MAIN_THREAD = 0
ASKED = 1  # When lanes were last asked to stop.
HANDLER = 2  # The address of our handler of SIGINT.
ERROR = 3  # Three words: what a signal's Python handler raised, as `PyErr_Fetch` gives it.
STACK_KEY = 6  # Two words: a `Py_tss_t`, under which each thread keeps the end of its stack.
JITTER_STREAM, JITTER_LEVEL = 8, 9

_SYMBOL = "batchsim_process"

words: np.ndarray = np.zeros(10, np.uint64)
words[MAIN_THREAD] = threading.main_thread().ident
ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(words[STACK_KEY:].ctypes.data))
ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))  # A signal may still come as Python exits.
binding.add_symbol(_SYMBOL, words.ctypes.data)


def staged_words() -> Pointer:
    return Pointer(Node(Op.GLOBAL, "ptr", (), _SYMBOL), np.int64)
