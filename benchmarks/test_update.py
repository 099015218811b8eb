"""PPO's update: on two threads, beside the BLAS's sgemm, and from an empty cache."""

import os
import statistics
import subprocess
import sys
import time

import pytest

import batchsim
from batchsim.support.machine import usable_cores

LARGE = {"num_envs": 256, "rollout_steps": 32, "epochs": 4, "minibatch_size": 1024}
LARGE |= {"hidden": (128, 128)}
FIRST_RUN = "import batchsim; assert batchsim.train_ppo('CartPole-v1', target_return=475).reached"
SGEMM = """
import timeit, numpy
square = numpy.ones((512, 512), numpy.float32)
print(2 * 512**3 / sorted(timeit.repeat(lambda: square @ square, number=1, repeat=101))[50])
"""


def train(task, threads, steps, **settings):
    """The median rate of its updates, rollouts included, and the policy's weights."""
    run = batchsim.train_ppo(task, total_steps=steps, num_threads=threads, **settings)
    return statistics.median(run.history["steps_per_second"]), run.policy.weights.tobytes()


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("name", "task", "settings", "goal"),
    [
        ("256 lanes, minibatches of 1,024, 128×128", "Pendulum-v1", LARGE, 1.6),
        ("CartPole-v1's preset", "CartPole-v1", {}, 0.95),
    ],
    ids=["large", "small"],
)
def test_two_threads_against_one(name, task, settings, goal, benchmark, figure, quick):
    steps, gains = 30_000 if quick else 200_000, []

    def race():
        (one, weights), (two, same) = (train(task, n, steps, **settings) for n in (1, 2))
        assert weights == same
        gains.append(two / one)

    benchmark.pedantic(race, rounds=1 if quick else 7)
    figure(f"PPO, {name}: two threads against one", statistics.median(gains), at_least=goal)


def test_one_thread_against_sgemm(benchmark, figure, quick):
    """A whole run's rate, counting only the multiplications of the update's epochs."""
    steps = 30_000 if quick else 400_000
    rate, _ = benchmark.pedantic(train, ("Pendulum-v1", 1, steps), LARGE)
    forward = 2 * (3 * 128 + 128 * 128 + 128)
    backward = 2 * forward - 2 * 3 * 128  # No gradient is needed at the inputs.
    flops = rate * LARGE["epochs"] * 2 * (forward + backward)
    alone = dict.fromkeys(
        ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
    )
    sgemm = float(subprocess.check_output([sys.executable, "-c", SGEMM], env=os.environ | alone))
    figure("PPO, 128×128, one thread", flops / 1e9, unit=" GFLOPS")
    figure(f"PPO, 128×128: share of sgemm's {sgemm / 1e9:.0f}", 100 * flops / sgemm, unit="%")


def process_seconds(code, cache):
    began = time.perf_counter()
    environment = os.environ | {"BATCHSIM_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    return time.perf_counter() - began


def test_a_first_run_from_an_empty_cache(benchmark, figure, quick, tmp_path):
    imports, cold, warm = [], [], []

    def start():
        cache = tmp_path / str(len(cold))
        imports.append(process_seconds("import numba, gymnasium", cache))
        cold.append(process_seconds(FIRST_RUN, cache))
        warm.append(process_seconds(FIRST_RUN, cache))
        assert any(cache.iterdir())

    benchmark.pedantic(start, rounds=1 if quick else 3)
    base, name = statistics.median(imports), "PPO, CartPole-v1 to 475 in a new process"
    figure(f"{name}, empty cache", statistics.median(cold) / base, at_most=12)
    figure(f"{name}, warm cache", statistics.median(warm) / base)
    figure(f"{name}, empty cache, in seconds", statistics.median(cold), unit=" s")
