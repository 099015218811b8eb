"""Locks that a fork waits for.

A child has only the thread that forked. It would inherit another thread's lock as held for good,
and what the lock guards as half changed.
"""

import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import weakref
from typing import Any

_LOCKS: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
_forking = threading.local()


def fork_safe_lock() -> Any:
    """A `threading.RLock` that a fork waits for."""
    _LOCKS[lock := threading.RLock()] = None
    return lock


def _take_all() -> None:
    _forking.held = []
    for reference in _LOCKS.keyrefs():  # Oldest first, so two forks cannot wait for each other.
        if (lock := reference()) is not None:
            lock.acquire()
            _forking.held.append(lock)


def _release_all() -> None:
    for lock in vars(_forking).pop("held", ()):
        lock.release()


# Before a fork, hooks run in reverse order of registration. logging and concurrent.futures take
# locks in theirs, which a thread that holds one of ours may need. They are imported above so that
# our hook runs first.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
