"""Showing that a long job is under way."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from batchsim.support.text import printable

_PATIENCE, _BETWEEN_LINES = 5.0, 30.0  # Seconds.


@contextmanager
def reported(doing: str, aside: str = "") -> Iterator[None]:
    """If the block takes long, say on standard error what it is `doing`, and again now and then."""
    is_done, began, stream = threading.Event(), monotonic(), sys.stderr

    def report() -> None:
        wait, after = _PATIENCE, f". {aside}" if aside else ""
        while not is_done.wait(wait):
            with suppress(OSError, ValueError, AttributeError):  # It is closed, or there is none.
                stream.write(
                    f"batchsim: {printable(doing)}, {monotonic() - began:.0f} s so far{after}\n"
                )
                stream.flush()
            wait, after = _BETWEEN_LINES, ""

    (thread := threading.Thread(target=report, daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
