"""What stacks, modes, float32 and a task of one's own cost or gain."""

from pathlib import Path

import numpy as np
import pytest

from batchsim import make
from batchsim.bench.stepping import warm_loop

TUTORIAL = f"{Path(__file__).parents[1] / 'examples' / 'cartpole.py'}:CartPole"
CLASSIC = ("CartPole-v1", "Pendulum-v1")
LANES = (256, 4096, 65536)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("task", [*CLASSIC, "Trading-v0"])
def test_a_stack_of_four(rates, figure, task, lanes):
    stacked, plain = rates(*(warm_loop(make(task, lanes, frame_stack=k)) for k in (4, 1)))
    figure(f"{task}, {lanes:,} lanes, stack of 4 against none", stacked / plain, at_least=0.4)


@pytest.mark.parametrize("lanes", LANES[1:])
@pytest.mark.parametrize("task", CLASSIC)
def test_float32_state(rates, figure, task, lanes):
    envs = [make(task, lanes, copy=False, state_dtype=kind) for kind in ("float32", "float64")]
    narrow, wide = rates(*map(warm_loop, envs))
    figure(f"{task}, {lanes:,} lanes, float32 against float64", narrow / wide, at_least=1.5)


@pytest.mark.parametrize("task", CLASSIC)
def test_modes_and_exact(rates, figure, task):
    changes = [{"autoreset_mode": "same_step"}, {"autoreset_mode": "disabled"}, {"exact": True}]
    plain, *others = rates(*(warm_loop(make(task, 4096, **each)) for each in [{}, *changes]))
    for change, rate in zip(changes, others, strict=True):
        ((name, value),) = change.items()
        figure(f"{task}, 4,096 lanes, {name}={value} against the defaults", rate / plain)


@pytest.mark.parametrize("lanes", LANES)
def test_the_tutorial_cartpole(rates, figure, lanes):
    own, built_in = envs = make(TUTORIAL, lanes), make("CartPole-v1", lanes)
    np.testing.assert_array_equal(own.reset(seed=0)[0], built_in.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(2, size=(40, lanes)):
        for got, expected in zip(own.step(actions)[:4], built_in.step(actions)[:4], strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-5)

    ours, theirs = rates(*map(warm_loop, envs))
    figure(f"The tutorial's CartPole, {lanes:,} lanes, against ours", ours / theirs, at_least=0.9)
