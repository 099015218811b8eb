"""Keeping LLVM's remarks out of the user's terminal.

LLVM writes one to the process's standard error for each loop that has a vector width and stays
scalar, which is no fault in a task. llvmlite has no switch for that.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from numba.core.compiler_lock import global_compiler_lock

_STDERR = 2


@contextmanager
def without_remarks() -> Iterator[None]:
    """Hold standard error back, and then pass on all but the remarks."""
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError):  # With no standard error or no temporary folder, do without.
            terminal = stack.enter_context(open(os.dup(_STDERR), "wb", buffering=0))
            held = stack.enter_context(tempfile.TemporaryFile())

            @stack.callback
            def release() -> None:
                os.dup2(terminal.fileno(), _STDERR)
                held.seek(0)
                terminal.writelines(line for line in held if not line.startswith(b"remark: "))

            os.dup2(held.fileno(), _STDERR)
        yield
