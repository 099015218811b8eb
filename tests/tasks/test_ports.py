"""What every grid world and game must do, beyond equalling its original."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stepping import GAMES, GRIDS, assert_identical

import batchsim
from batchsim.support.canvas import HEIGHT, WIDTH


def played(task, **options):
    env = batchsim.make(task, 8, **options)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(5):
        env.step(env.action_space.sample())
    return env


@pytest.mark.slow
@pytest.mark.parametrize("task", [*GRIDS, *GAMES])
def test_it_passes_check_task(task):
    assert batchsim.check_task(task, 5, steps=60, max_episode_steps=25) is None


@pytest.mark.parametrize("task", [*GRIDS, *GAMES])
def test_its_scene_shows_the_state_and_changes_nothing(task):
    env = played(task, compiled=False)
    before = env.snapshot()
    frames = np.array(list(env.render(range(8))))
    assert (frames.dtype, frames.shape) == (np.uint8, (8, HEIGHT, WIDTH, 3))
    assert (frames != frames[0]).any()
    assert_identical(env.snapshot().arrays, before.arrays)


@pytest.mark.parametrize("task", [*GRIDS, *GAMES])
def test_a_pickled_env_goes_on_alike(task):
    env = played(task, compiled=False, max_episode_steps=3)
    replica = pickle.loads(pickle.dumps(env))
    for _ in range(5):
        actions = env.action_space.sample()
        assert_identical(replica.step(actions), env.step(actions))


@pytest.mark.parametrize("task", GRIDS)
def test_its_gymnasium_id_passes_check_env(task):
    check_env(gymnasium.make(f"batchsim/{task}", compiled=False).unwrapped, skip_render_check=True)
