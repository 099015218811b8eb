"""When a run writes its checkpoint: every minute, and however it ends."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import TracebackType

import numpy as np

from batchsim.learn.train.checkpoint import Checkpoint, load_checkpoint
from batchsim.learn.train.run import Run, state_of
from batchsim.support.files import PathLike
from batchsim.support.signals import StopSignals

_SECONDS_BETWEEN_SAVES = 60.0
_TRAINED_PER_COPIED = 20  # Seconds of training for each that goes into copying the run's state.


class Saver:
    """Saves a run as it stood after a whole update.

    An error or a signal in the middle of an update leaves the run inconsistent, so a copy is kept
    in memory. Where updates are too quick to copy after each, a signal waits for the update's end.
    """

    def __init__(self, run: Run, path: PathLike | None) -> None:
        self._run, self._state = run, state_of(run)
        self._path, self._signals = path, StopSignals()
        self._mid_update = False
        self._copy: Checkpoint | None = None
        self._next_copy, self._next_save = 0.0, time.perf_counter() + _SECONDS_BETWEEN_SAVES
        self._exit = ExitStack()

    def __enter__(self) -> "Saver":
        if self._path is not None:
            if not os.path.exists(self._path):  # An untrained run never replaces a file.
                self._copy = self._state.checkpoint()
            self._exit.enter_context(self._signals)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        with self._exit:
            if error is not None and (self._path is None or isinstance(error, KeyboardInterrupt)):
                vars(error).setdefault("run", self._run)
            if self._path is None:
                return
            with self._signals.deferred():
                last = self._copy if self._mid_update else self._state.checkpoint()
                if last is not None and self._save(last) and error is not None:
                    advice = (
                        f"stopped after {last.counters.steps:,} steps; resume from {self._path}"
                    )
                    if isinstance(error, KeyboardInterrupt):
                        error.args = (advice,)
                    else:
                        error.add_note(advice)

    @contextmanager
    def updating(self) -> Iterator[None]:
        if self._path is None:
            yield
            return
        copied = self._state.steps if self._copy is None else self._copy.counters.steps
        with self._signals.deferred(copied < self._state.steps):
            self._mid_update = True
            yield
            self._mid_update = False
        # Not `monotonic`, which on Windows can tick too seldom to time a copy.
        if (now := time.perf_counter()) >= self._next_copy:
            self._copy = self._state.checkpoint()
            self._next_copy = now + _TRAINED_PER_COPIED * (time.perf_counter() - now)
            if now >= self._next_save:
                self._next_save = now + _SECONDS_BETWEEN_SAVES
                self._save(self._copy)

    def _save(self, checkpoint: Checkpoint) -> bool:
        """A save that fails is only a warning, since an error would lose the run as well."""
        try:
            checkpoint.save(self._path or "")
        except OSError as error:
            warnings.warn(f"the checkpoint was not saved: {error}", stacklevel=2)
            return False
        return True


def holds_other_work(path: PathLike, resumed: Checkpoint | None) -> bool:
    """Whether a run that goes on from `resumed`, or starts anew, would lose what `path` holds."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return False
    if resumed is not None:
        with suppress(ValueError, KeyError, OSError):
            old = load_checkpoint(path, resumed.algorithm).arrays["history"]
            # A history includes timings, so only the same run's can match.
            return not np.array_equal(old, resumed.arrays["history"][: len(old)], equal_nan=True)
    return True
