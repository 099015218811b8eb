"""From import to the first step in a new process, as a multiple of `import numba, gymnasium`."""

import os
import statistics
import subprocess
import sys

import pytest

FIRST_STEP = """
import batchsim, numpy
env = batchsim.make({task!r}, 4096, num_threads={threads})
env.reset(seed=0)
space = env.single_action_space
assert env.step(numpy.zeros((4096, *space.shape), space.dtype))[0].any()
"""
TASKS = ("CartPole-v1", "Pendulum-v1", "Trading-v0")


def seconds_of(code, cache):
    timed = f"import time; began = time.perf_counter()\n{code}\nprint(time.perf_counter() - began)"
    environment = os.environ | {"BATCHSIM_CACHE_DIR": str(cache)}
    return float(subprocess.check_output([sys.executable, "-c", timed], env=environment))


# Left to choose, an env starts on one thread, and compiles the parallel driver later.
@pytest.mark.parametrize(("task", "threads"), [*((task, None) for task in TASKS), (TASKS[0], 2)])
def test_import_to_first_step(benchmark, figure, quick, tmp_path, task, threads):
    code = FIRST_STEP.format(task=task, threads=threads)
    imports, cold, warm = [], [], []

    def start():
        imports.append(seconds_of("import numba, gymnasium", tmp_path))
        warm.append(seconds_of(code, tmp_path / "0"))

    for attempt in range(1 if quick else 2):
        cold.append(seconds_of(code, tmp_path / str(attempt)))
    assert any((tmp_path / "0").iterdir())
    benchmark.pedantic(start, rounds=1 if quick else 5)

    base, name = statistics.median(imports), task + (f" on {threads} threads" if threads else "")
    figure(f"{name}, first step, warm cache", statistics.median(warm) / base, at_most=2.5)
    figure(f"{name}, first step, empty cache", min(cold) / base, at_most=6)
    figure(f"{name}, first step, empty cache, in seconds", min(cold), unit=" s")
