"""PPO's update: on two threads, and beside the BLAS's sgemm."""

import os
import statistics
import subprocess
import sys

import pytest

import batchsim
from batchsim.support.machine import usable_cores

LARGE = {"num_envs": 256, "rollout_steps": 32, "epochs": 4, "minibatch_size": 1024}
LARGE |= {"hidden": (128, 128)}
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
