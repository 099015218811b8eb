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

from batchsim.compiler.backend import cache, machine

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
def _spread() -> int:
    """Start the pool, and give the address of `spread(job, argument, most)`.

    That calls `job(argument, thread, threads)` on each of `most` threads, or of those allowed.
    """
    start_method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else None
    try:
        parallel._launch_threads()
    finally:
        multiprocessing.set_start_method(start_method, force=True)
        if torch and torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)

    def source(symbol: str) -> machine.Source:
        from batchsim.compiler.backend import spread  # A warm start never needs it.

        return spread.source(symbol)

    return machine.address_of("spread", cache.build_key("spread"), source)


def run(threads: int, function: Callable[..., int], *arguments: int) -> int:
    """`function(*arguments, threads, the address of spread)`, where the pool can be used.

    Otherwise it is `function(*arguments)`, which does all the work on this thread.
    """
    if threads > 1 and not _unsafe and not _busy.locked():
        with _busy:
            return function(*arguments, threads, _spread())
    return function(*arguments)
