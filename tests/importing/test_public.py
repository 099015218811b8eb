"""Envs that other people wrote equal their own Python."""

import pytest
from importing.envs import assert_equals_python, repeatable
from importing.public import PUBLIC

from batchsim.tasks import find_task

# Gymnasium's own, and some from the packages of the `integration` extra. The benchmarks check all.
QUICK = ["Pendulum in five wrappers", "Blackjack-v1"]
SLOW = [
    "CartPole-v1",
    "Acrobot-v1",
    "CliffWalking-v1",
    "Breakout",
    "Asterix",
    "RepeatPreviousEasy",
    "MineSweeperEasy",
    "KeyCorridorS3R2",
    "stocks",
    "SimpleMultiObs",
    "WoundMacrophage",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("label", QUICK + [pytest.param(x, marks=pytest.mark.slow) for x in SLOW])
def test_lanes_equal_python(label):
    pytest.importorskip(PUBLIC[label].package)
    assert_equals_python(repeatable(find_task(PUBLIC[label].name).build), steps=220)
