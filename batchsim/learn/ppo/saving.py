"""When a run writes its checkpoint: every minute, at the end and on Ctrl-C."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from batchsim.learn.ppo.run import Run
from batchsim.support.files import PathLike, check_writable

_SECONDS_BETWEEN_SAVES = 60.0


@contextmanager
def saving(run: Run, path: PathLike | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call between updates, when the run's state is whole.

    A save that fails is only a warning, since an error would lose the run as well.
    """
    if path is None:
        yield lambda: None
        return
    check_writable(path)
    last_save = time.monotonic()

    def save() -> bool:
        nonlocal last_save
        last_save = time.monotonic()
        try:
            run.save(path)
        except OSError as error:
            warnings.warn(f"the checkpoint was not saved: {error}", stacklevel=2)
            return False
        return True

    def between_updates() -> None:
        raise_if_pressed()
        if time.monotonic() - last_save >= _SECONDS_BETWEEN_SAVES:
            save()

    try:
        with _deferred_interrupt() as raise_if_pressed:
            yield between_updates
            save()
            raise_if_pressed()
    except KeyboardInterrupt:
        advice = f"; resume from {os.fspath(path)}" if save() else ""
        raise KeyboardInterrupt(f"stopped after {run.steps:,} steps{advice}") from None


@contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], None]]:
    """Gives a function that raises KeyboardInterrupt if Ctrl-C came. A second one does not wait."""
    pressed = False

    def on_signal(*_: object) -> None:
        nonlocal pressed
        raise_if_pressed()
        pressed = True

    def raise_if_pressed() -> None:
        if pressed:
            raise KeyboardInterrupt

    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, on_signal)
    try:
        yield raise_if_pressed
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
