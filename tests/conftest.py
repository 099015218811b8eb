"""Settings that must be in place before Numba loads, and that child processes inherit."""

import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from batchsim.support.machine import usable_cores

# Compiling takes seconds once, so no example has a deadline; and every run tries the same ones.
settings.register_profile(
    "batchsim",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("batchsim")


def pytest_configure(config):
    if hasattr(config, "cache"):
        folder = config.cache.mkdir("batchsim")
    else:  # Run with -p no:cacheprovider.
        temporary = tempfile.TemporaryDirectory()
        config.add_cleanup(temporary.cleanup)
        folder = temporary.name
    os.environ["BATCHSIM_CACHE_DIR"] = str(folder)  # Never the user's own.

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.

    # The parallel path is tested on a machine with one core too.
    if usable_cores() == 1:
        os.environ.setdefault("NUMBA_NUM_THREADS", "2")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """xdist's own count ignores a container's limit."""
    return usable_cores()


pytest.register_assert_rewrite("stepping", "processes")
