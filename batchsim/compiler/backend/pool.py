"""Using Numba's thread pool without its side effects and crashes.

Starting the pool fixes multiprocessing's start method and overwrites PyTorch's thread count. GNU
OpenMP kills or hangs a forked child that enters it again, and the workqueue layer aborts when two
Python threads enter it at once. Where the pool is unsafe or busy, work runs on the calling thread,
with the same results.
"""

import functools
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import numba
from numba.np.ufunc import parallel

from batchsim.compiler.backend import drivers
from batchsim.compiler.backend.compiler import direct_call
from batchsim.compiler.backend.serial import serial_driver

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.


def _openmp_may_have_run() -> bool:
    """PyTorch counts, since it may share its OpenMP runtime with Numba."""
    return parallel._is_initialized or "torch" in sys.modules


def _was_forked() -> bool:
    try:
        flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_busy = threading.Lock()
_unsafe = _openmp_may_have_run() and _was_forked()


def _after_fork() -> None:
    global _busy, _unsafe
    _busy, _unsafe = threading.Lock(), _openmp_may_have_run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def pool_size() -> int:
    """The most threads that one call can use."""
    return 1 if _unsafe else numba.config.NUMBA_NUM_THREADS


def allowed_threads() -> int:
    """`pool_size()`, or fewer if this thread has called `numba.set_num_threads`."""
    # That call starts the pool. So would asking, were it not started.
    return numba.get_num_threads() if parallel._is_initialized and not _unsafe else pool_size()


@functools.cache
def _parallel_driver() -> Callable[..., int]:
    start_method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else None
    try:
        parallel._launch_threads()
    finally:
        multiprocessing.set_start_method(start_method, force=True)
        if torch and torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)
    return direct_call(drivers.run_parallel)


def run(
    threads: int, entry: int, table: int, lanes: int, actions: int, outputs: int, phase: int
) -> int:
    """As the serial driver, but on `threads` threads, or those allowed, if the pool is free."""
    if threads > 1 and not _unsafe and not _busy.locked():
        with _busy:
            return _parallel_driver()(entry, table, lanes, actions, outputs, phase, threads)
    return serial_driver()(entry, table, lanes, actions, outputs, phase)
