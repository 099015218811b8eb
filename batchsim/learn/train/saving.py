"""When a run writes its checkpoint: every minute, and however it ends."""

import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import TracebackType

from batchsim.learn.train.checkpoint import Checkpoint
from batchsim.learn.train.plan import LOG_TABLE
from batchsim.learn.train.run import Run, state_of
from batchsim.support.keeping import claimed, set_aside
from batchsim.support.signals import StopSignals

_SECONDS_BETWEEN_SAVES = 60.0
_TRAINED_PER_COPIED = 20  # Seconds of training for each that goes into copying the run's state.


class NotWritten(OSError):
    """A run has ended, and its checkpoint or its logs could not be written."""

    run: Run


class Saver:
    """Saves a run as it stood after a whole update and its callback.

    An error or a signal in the middle of an update leaves the run inconsistent, so a copy is kept
    in memory. Where updates are too quick to copy after each, a signal waits for the update's end.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._state = run, state_of(run)
        self._path, self._signals = self._state.plan.checkpoint, StopSignals()
        self._mid_update = False
        self._copy: Checkpoint | None = None
        self._next_copy, self._next_save = 0.0, time.perf_counter() + _SECONDS_BETWEEN_SAVES
        self._exit = ExitStack()

    def __enter__(self) -> "Saver":
        plan = self._state.plan
        with ExitStack() as stack:
            if self._path is not None:
                stack.enter_context(self._signals)
            # The logs are claimed here too, so that a run which is refused has moved no file.
            if plan.log_dir is not None:
                plan.log_dir.mkdir(parents=True, exist_ok=True)
                stack.enter_context(claimed(plan.log_dir / LOG_TABLE))
            if self._path is not None:
                stack.enter_context(claimed(self._path))
                if plan.saved is None or not plan.saved.follows(self._path):
                    set_aside([*plan.results, self._path])
                self._copy = self._state.checkpoint()
            self._exit = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        with self._exit, self._signals.deferred():
            if error is not None:
                self._report(error)
            elif self._path is not None and (problem := self._save(last := self._last())):
                error = NotWritten(f"{problem}. {_rescue(last)}")
                error.run = self._run
                raise error

    def _report(self, error: BaseException) -> None:
        """Save the run that `error` has stopped, and have the error say where it is."""
        is_interrupt, problem = isinstance(error, KeyboardInterrupt), None
        if self._path is None:
            advice = _rescue(self._last()) if isinstance(error, NotWritten) else None
        elif problem := self._save(last := self._last()):
            advice = f"{problem}. {_rescue(last)}"
            warnings.warn(advice, stacklevel=2)  # After a signal that kills, no error is shown.
        else:
            advice = f"stopped after {last.counters.steps:,} steps; resume from {self._path}"
        if self._path is None or problem or is_interrupt or isinstance(error, NotWritten):
            vars(error).setdefault("run", self._run)
        if advice and is_interrupt:
            error.args = (advice,)
        elif advice:
            error.add_note(advice)

    def _last(self) -> Checkpoint:
        return self._copy if self._mid_update and self._copy else self._state.checkpoint()

    @contextmanager
    def updating(self) -> Iterator[None]:
        """For one update, with a call of `updated` as soon as that is whole, and its callback."""
        if self._copy is None:
            yield
            return
        with self._signals.deferred(self._copy.counters.steps < self._state.steps):
            self._mid_update = True
            yield
        # Not `monotonic`, which on Windows can tick too seldom to time a copy.
        if (now := time.perf_counter()) >= self._next_copy:
            self._copy = self._state.checkpoint()
            self._next_copy = now + _TRAINED_PER_COPIED * (time.perf_counter() - now)
            if now >= self._next_save:
                self._next_save = now + _SECONDS_BETWEEN_SAVES
                if problem := self._save(self._copy):
                    warnings.warn(f"{problem}. Training goes on, and tries again", stacklevel=2)

    def updated(self) -> None:
        self._mid_update = False

    def _save(self, checkpoint: Checkpoint) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            checkpoint.save(self._path or "")
        except OSError as error:
            return f"the checkpoint was not saved: {error}"
        return None


def _rescue(checkpoint: Checkpoint) -> str:
    """Save it among the temporary files, since an error may end the program. Says how it went."""
    try:
        path = os.path.join(tempfile.mkdtemp(prefix="batchsim-"), "checkpoint.npz")
        checkpoint.save(path)
    except OSError:
        return "The run is this error's .run"
    return f"The run is this error's .run, and is saved as {path}"
