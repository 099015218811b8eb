"""How soon a new process gets going, as a multiple of `import numba, gymnasium`."""

import os
import statistics
import subprocess
import sys
import time

import pytest

FIRST_STEP = """
import batchsim, numpy
env = batchsim.make({task!r}, 4096, num_threads={threads})
env.reset(seed=0)
space = env.single_action_space
assert env.step(numpy.zeros((4096, *space.shape), space.dtype))[0].any()
"""
TASKS = ("CartPole-v1", "Pendulum-v1", "Trading-v0")
WHOLE_PROGRAMS = {
    "A task with small arrays, made and reset": (
        "import batchsim; batchsim.make({task!r}, 4096).reset(seed=0)"
    ),
    "CartPole-v1, trained to 475": (
        "import batchsim; assert batchsim.train_ppo('CartPole-v1', target_return=475).reached"
    ),
}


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


@pytest.mark.parametrize("job", WHOLE_PROGRAMS)
def test_a_whole_process_from_an_empty_cache(benchmark, figure, quick, task_file, tmp_path, job):
    def whole(code, cache):
        environment = os.environ | {"BATCHSIM_CACHE_DIR": str(tmp_path / cache)}
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return time.perf_counter() - began

    code = WHOLE_PROGRAMS[job].format(task=task_file("hexacopter.py:Hexacopter"))
    imports, cold = [], []

    def start():
        imports.extend(whole("import numba, gymnasium", "unused") for _ in range(2))
        cold.append(whole(code, str(len(cold))))

    benchmark.pedantic(start, rounds=1 if quick else 3)
    seconds = statistics.median(cold)
    label = f"{job}, whole process, empty cache ({seconds:.1f} s)"
    figure(label, seconds / statistics.median(imports), at_most=12)
    figure(f"{job}, whole process, warm cache", whole(code, "0") / statistics.median(imports))


@pytest.mark.parametrize(
    "task",
    [
        *("invaders.py:Invaders", "deliveries.py:Deliveries", "power_flow.py:PowerFlow"),
        "hexacopter.py:Hexacopter",
    ],
)
def test_import_to_first_reset(benchmark, figure, quick, task_file, tmp_path, task):
    code = f"import batchsim; batchsim.make({task_file(task)!r}, 4096).reset(seed=0)"
    imports, cold = [], []

    def start():
        imports.append(seconds_of("import numba, gymnasium", tmp_path))
        cold.append(seconds_of(code, tmp_path / str(len(cold))))

    benchmark.pedantic(start, rounds=1 if quick else 3)
    seconds = statistics.median(cold)
    label = f"{task.rpartition(':')[2]}, first reset, empty cache ({seconds:.1f} s)"
    figure(label, seconds / statistics.median(imports), at_most=7)
    figure(
        f"{task.rpartition(':')[2]}, warm cache", seconds_of(code, tmp_path / "0") / min(imports)
    )
