"""The lock that lets one thread compile at a time."""

import gc
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.compiler_lock import global_compiler_lock


@contextmanager
def compiling() -> Iterator[None]:
    """Held around every use of Numba's compiler or of LLVM.

    Ctrl-C waits until the end, since it would leave Numba's registries half loaded, or abort the
    process from inside one of LLVM's callbacks. A second one is let through. The collector pauses
    too: compiling makes many objects, and each collection would walk all of Numba again.
    """
    handler, presses = signal.getsignal(signal.SIGINT), []

    def postpone(*arguments: Any) -> None:
        presses.append(arguments)
        if len(presses) > 1:
            handler(*presses.pop())  # type: ignore[misc,operator]

    waits = callable(handler) and threading.current_thread() is threading.main_thread()
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        try:
            if waits:
                signal.signal(signal.SIGINT, postpone)
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()
            if waits:
                signal.signal(signal.SIGINT, handler)
            if presses:
                handler(*presses[0])  # type: ignore[misc,operator]
