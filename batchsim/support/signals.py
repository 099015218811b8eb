"""Signals that ask a process to stop, as exceptions that wait for a safe moment."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_STOPPING = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Terminated(BaseException):
    """A signal came that ends the process."""


class StopSignals:
    """Within this block, a signal that would kill the process raises Terminated instead.

    The process dies of it on leaving the block, after whatever clean-up lies inside. The program's
    own handlers are still called. Off the main thread, where no signal arrives, it does nothing.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._waiting: tuple[int, Any] | None = None
        self._defers = False
        self._fatal: int | None = None

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in _STOPPING:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._receive:
                signal.signal(number, handler)
        if self._fatal is not None:
            sys.stdout.flush()
            signal.raise_signal(self._fatal)

    @contextmanager
    def deferred(self, wanted: bool = True) -> Iterator[None]:
        """Make the first signal wait for the end of this block. A second one does not wait."""
        self._defers = wanted
        try:
            yield
        finally:
            self._defers = False
            waiting, self._waiting = self._waiting, None
            if waiting is not None:
                self._receive(*waiting)
        if self._fatal is not None:  # Raise it again, in case the block caught the exception.
            raise Terminated

    def _receive(self, number: int, frame: Any) -> None:
        if self._defers and self._waiting is None:
            self._waiting = (number, frame)
        elif callable(handler := self._handlers[number]):
            handler(number, frame)
        else:
            self._fatal = number
            raise Terminated
