"""Large observations: one that the env holds is not kept twice, and few final ones are copied."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from importing.envs import actions_for, assert_equals_python, played

import batchsim


class Canvas(gymnasium.Env):
    """It returns its own array, and changes it in the next step."""

    observation_space, action_space = Box(0, 255, (48, 48), np.uint8), Discrete(48)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pixels = np.ones((48, 48), np.int64)
        return self.pixels, {}

    def step(self, action):
        self.pixels[action, self.np_random.integers(48)] += 9
        return self.pixels, 0.0, action < 8, False, {}


class Gallery(gymnasium.Env):
    observation_space = Dict(image=Canvas.observation_space, number=Discrete(5))
    action_space = Discrete(5)

    def __init__(self):
        images = np.random.default_rng(0).integers(0, 255, (5, 48, 48), np.uint8)
        self.rooms = [{"image": image, "number": n} for n, image in enumerate(images)]

    def reset(self, *, seed=None, options=None):
        return self.rooms[1], {}

    def step(self, action):
        return self.rooms[action], 0.0, action == 0, False, {}


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("kind", [Canvas, Gallery])
def test_an_observation_that_the_env_holds_is_pythons(kind, compiled):
    assert assert_equals_python(kind, steps=12, compiled=compiled).task.is_held


def test_it_outlasts_a_masked_reset_and_a_snapshot(tmp_path):
    env, plain = (
        batchsim.make(Canvas, 3, autoreset_mode="same_step", exact=True, compiled=flag)
        for flag in (True, False)
    )
    env.reset(seed=0)
    played(env, (actions := actions_for(env, 9))[:4])
    before = env.observations
    seen, _ = env.reset(options={"reset_mask": np.array([True, False, False])})
    np.testing.assert_array_equal(seen, [np.ones((48, 48)), *before[1:]])
    env.snapshot().save(tmp_path / "lanes")
    plain.restore(batchsim.load_snapshot(tmp_path / "lanes"))
    np.testing.assert_array_equal(plain.observations, seen)
    np.testing.assert_array_equal(played(plain, actions[4:]), played(env, actions[4:]))


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("lanes", [3, 100])  # The larger arrays are recycled.
def test_a_large_final_observation_is_zeros_where_the_episode_goes_on(lanes, copy):
    env = batchsim.make(Canvas, lanes, autoreset_mode="same_step", exact=True, copy=copy)
    env.reset(seed=0)
    totals = np.full(lanes, 48 * 48)
    for actions in actions_for(env, 20):
        *_, ended, _, info = env.step(actions)
        totals += 9
        assert info["final_obs"].sum((1, 2)).tolist() == np.where(ended, totals, 0).tolist()
        totals[ended] = 48 * 48
