"""Tasks of realistic size, beside the same rules in plain C, on one thread."""

import numpy as np
import pytest

from batchsim import make
from batchsim.bench.stepping import env_loop, warm_loop
from batchsim.bench.timing import TimedLoop, made_legal

from .c_twins import COMPILER, Twin

LANES = 4096
TASKS = {"invaders": "Invaders", "deliveries": "Deliveries", "power_flow": "PowerFlow"}
_CHECKED_STEPS = 120


def made(task, **options):
    return make(task, LANES, num_threads=1, autoreset_mode="same_step", **options)


def assert_same_results(env, twin, pool, legal):
    env.reset(seed=0)
    for step in range(_CHECKED_STEPS):
        actions = legal(pool[step % len(pool)], None)
        (*ours, our_info), (*theirs, their_info) = env.step(actions), twin.step(actions)
        ended = ours[2] | ours[3]
        ours.append(our_info["final_obs"][ended]), theirs.append(their_info["final_obs"][ended])
        if env.has_action_mask:
            ours.append(our_info["action_mask"]), theirs.append(their_info["action_mask"])
        for got, wanted in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.skipif(COMPILER is None, reason="there is no C compiler")
@pytest.mark.parametrize("name", TASKS)
def test_against_plain_c(figure, rates, task_file, tmp_path, name):
    env = made(task_file(f"{name}.py:{TASKS[name]}"), copy=False)
    pool, twin, rng = env_loop(env).pool, Twin(name, env, tmp_path), np.random.default_rng(0)

    def legal(actions, _):
        space = env.single_action_space
        return made_legal(actions, twin.masks, space, rng) if env.has_action_mask else actions

    assert_same_results(env, twin, pool, legal)
    (loop := env_loop(env)).run(calls=_CHECKED_STEPS)  # As far into their episodes as the twin's.
    ours, theirs = rates(loop, TimedLoop(twin.step, pool, LANES, prepare=legal), longer=4)
    label = f"{TASKS[name]}, {LANES:,} lanes on one thread"
    figure(label, ours / 1e6, unit="M")
    figure(f"{label}, against C at {theirs / 1e6:.1f}M", ours / theirs, at_least=0.8)


def test_fresh_images_cost_little(figure, rates, task_file):
    task = task_file("invaders.py:Invaders")
    fresh, reused = rates(*(warm_loop(made(task, copy=x)) for x in (True, False)), longer=2)
    figure("Invaders, the default against copy=False", fresh / reused, at_least=0.85)
