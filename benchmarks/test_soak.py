"""Ten billion transitions, over the classic tasks and trading: flat memory, finite results."""

import os
from pathlib import Path

import numpy as np
import pytest

from batchsim import make
from batchsim.bench.stepping import env_loop

STATM = Path("/proc/self/statm")
LANES, STRETCHES = 8192, 10
# Millions of transitions. The quicker a task, the more of them it takes.
RUNS = [
    ("CartPole-v1", 3000, {}),
    ("CartPole-v1", 400, {"autoreset_mode": "disabled"}),
    ("Pendulum-v1", 3000, {"autoreset_mode": "same_step"}),
    ("Pendulum-v1", 500, {"state_dtype": "float32", "frame_stack": 4}),
    ("MountainCar-v0", 1500, {}),
    ("MountainCarContinuous-v0", 1200, {"rescale_action": (0, 1)}),
    ("Acrobot-v1", 350, {}),
    ("Trading-v0", 50, {"levels": (0, 10**9), "distribution_mode": "extreme"}),
]
assert sum(millions for _, millions, _ in RUNS) == 10**4


def resident_bytes():
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(not STATM.exists(), reason="resident memory is read from /proc")
@pytest.mark.parametrize(("task", "millions", "options"), RUNS)
def test_soak(benchmark, figure, quick, task, millions, options):
    env = make(task, LANES, **options)
    take_step = env.step

    def checked(actions):
        result = take_step(actions)
        assert np.isfinite(result[0]).all()
        assert np.isfinite(result[1]).all()
        return result

    env.step = checked
    loop, resident = env_loop(env), []
    goal = millions * (10**3 if quick else 10**6) // STRETCHES

    def stretch():
        left = goal
        while left > 0:
            left -= loop.run(calls=left // LANES).transitions
        resident.append(resident_bytes())

    loop.run(0.5)  # Long enough to have started its threads.
    for _ in range(STRETCHES - 1):
        stretch()
    benchmark.pedantic(stretch)
    growth = (max(resident) - resident[0]) / 2**20
    figure(f"{task}, memory gained in {STRETCHES * goal:,} transitions", growth, unit=" MiB")
    assert growth < 8
