"""Gymnasium's factories and checker, on batchsim's ids."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from engine.wide import PARTS, Clocks, clock_of, mask_at, parts_at
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from modes import COMPILED
from stepping import CLASSIC, FLAT, GAMES

import batchsim
from batchsim.interop.registration import SPECS
from batchsim.interop.single import SingleEnv
from batchsim.tasks import TASKS


def play(env, steps):
    """What random actions bring. In disabled mode, all lanes are reset once one has ended."""
    env.action_space.seed(0)
    env.reset(seed=3)
    for _ in range(steps):
        step = env.step(env.action_space.sample())
        yield step
        if env.unwrapped.autoreset_mode is AutoresetMode.DISABLED and (step[2] | step[3]).any():
            env.reset()


def test_importing_registers_every_task_and_loads_no_engine():
    code = (
        "import sys, importlib, gymnasium, batchsim; importlib.reload(batchsim);"
        "print(*[id for id in gymnasium.registry if id.startswith('batchsim/')]);"
        "print(*[m for m in ('numba', 'batchsim.engine', 'torch', 'ray') if m in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    ids, loaded = done.stdout.splitlines()
    assert (set(ids.split()), loaded) == ({f"batchsim/{task}" for task in TASKS}, "")


@pytest.mark.parametrize("task", FLAT)
def test_make_vec_gives_what_make_gives(task):
    env, plain = gymnasium.make_vec(f"batchsim:batchsim/{task}", 3), batchsim.make(task, 3)
    assert type(env) is batchsim.BatchEnv
    assert env.max_episode_steps == plain.max_episode_steps == SPECS[task][0]
    for ours, theirs in zip(play(env, 5), play(plain, 5), strict=True):
        np.testing.assert_equal(ours, theirs)


def test_make_vec_passes_options_on_and_its_spec_remakes_the_env():
    options = {"autoreset_mode": "same_step", "frame_stack": 2, "max_episode_steps": 7}
    env = gymnasium.make_vec(gymnasium.make_vec("batchsim/CartPole-v1", 3, **options).spec)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert (env.observation_space.shape, env.max_episode_steps) == ((3, 8), 7)


@pytest.mark.parametrize("task", FLAT)
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.filterwarnings("error")
def test_the_single_env_passes_check_env(task):
    check_env(gymnasium.make(f"batchsim:batchsim/{task}").unwrapped)


@pytest.mark.parametrize("task", CLASSIC)
def test_the_single_env_follows_gymnasiums(task):
    ours, theirs = gymnasium.make(f"batchsim/{task}"), gymnasium.make(task)
    assert (theirs.spec.max_episode_steps, theirs.spec.reward_threshold) == SPECS[task]
    theirs.action_space.seed(0)
    for seed in (5, None):
        np.testing.assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], atol=1e-6)
        for _ in range(8):
            action = theirs.action_space.sample()
            got, wanted = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(np.hstack(got[:2]), np.hstack(wanted[:2]), atol=1e-5)
            assert got[2:] == wanted[2:]
        np.testing.assert_allclose(ours.unwrapped.state, theirs.unwrapped.state, atol=1e-5)


@pytest.mark.parametrize(("limit", "length"), [(None, 200), (5, 5), (230, 230)])
def test_the_single_env_takes_shorter_and_longer_time_limits(limit, length):
    env = gymnasium.make("batchsim/Pendulum-v1", max_episode_steps=limit)
    env.reset(seed=0)
    assert [env.step([0.0])[3] for _ in range(length)] == [False] * (length - 1) + [True]


def test_attributes_of_the_single_env_reach_its_lane_and_its_copies():
    ours, theirs = gymnasium.make("batchsim/CartPole-v1"), gymnasium.make("CartPole-v1")
    for env in (ours, theirs):
        env.reset(seed=0)
        env.unwrapped.state = np.array([0.1, 0.0, 0.1, 0.0])
        env.set_wrapper_attr("gravity", 30.0)
    wanted = theirs.step(1)[0]
    for env in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), ours):
        assert env.get_wrapper_attr("gravity") == 30.0
        np.testing.assert_allclose(env.step(1)[0], wanted, atol=1e-6)


def test_the_single_env_refuses_what_is_for_batches():
    with pytest.raises(ValueError, match="make_vec"):
        gymnasium.make("batchsim/CartPole-v1", num_envs=2)
    with pytest.raises(ValueError, match="make_vec"):
        gymnasium.make("batchsim/Trading-v0", lanes=[batchsim.LaneConfig(2, 30, 1)] * 2)
    env = gymnasium.make("batchsim/Pendulum-v1").unwrapped
    env.reset()
    with pytest.raises(ValueError, match=r"shape \(1,\), not \(1, 1\)"):
        env.step([[0.0]])


def test_single_envs_can_be_vectorised_by_gymnasium():
    sync = gymnasium.make_vec("batchsim/CartPole-v1", 3, vectorization_mode="sync")
    for theirs, ours in zip(play(sync, 60), play(batchsim.make("CartPole-v1", 3), 60), strict=True):
        np.testing.assert_equal(ours[:4], theirs[:4])


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("key", [None, *PARTS])
def test_the_single_env_shows_every_kind_of_observation_and_its_mask(key, compiled):
    env = SingleEnv(clock_of(key) if key else Clocks, compiled=compiled)
    observation, info = env.reset(seed=0)
    for time in (10, 11, 12):
        assert observation in env.observation_space
        for part in [key] if key else PARTS:
            got = observation if key else observation[part]
            np.testing.assert_allclose(got, parts_at(time)[part])
        np.testing.assert_array_equal(
            [info["action_mask"], env.action_masks()], [mask_at(time)] * 2
        )
        action = env.action_space.sample(info["action_mask"])
        observation, reward, _, _, info = env.step(action)
        assert reward == action != time % 4


@pytest.mark.parametrize("task", GAMES)
def test_agents_are_for_make_vec_alone(task):
    assert gymnasium.make_vec(f"batchsim/{task}", 2, compiled=False).agents.count > 1
    with pytest.raises(TypeError, match="to_pettingzoo"):
        gymnasium.make(f"batchsim/{task}", compiled=False)


def test_an_attribute_that_would_be_ignored_is_refused():
    env = gymnasium.make("batchsim/CartPole-v1")
    with pytest.raises(AttributeError, match="would change nothing"):
        env.unwrapped.kinematics_integrator = "semi-implicit"
    with pytest.raises(AttributeError, match="would change nothing"):
        env.set_wrapper_attr("kinematics_integrator", "semi-implicit")
    env.unwrapped.my_note = 1
    assert env.get_wrapper_attr("my_note") == 1


def test_a_write_into_the_state_does_what_it_does_in_gymnasium():
    seen = []
    for name in ("batchsim/CartPole-v1", "CartPole-v1"):
        env = gymnasium.make(name).unwrapped
        env.reset(seed=0)
        old = env.state
        env.state[2] = 0.1
        env.state[:2] += 0.5
        env.state.copy()[3] = 7
        env.step(1)
        old[0] = 2
        seen.append(env.step(1)[0])
        assert type(env.state * 2) is np.ndarray
        assert type(env.state.sum()) is np.float64
    np.testing.assert_allclose(*seen, atol=1e-6)


def test_a_generator_that_the_task_would_not_use_is_refused():
    with pytest.raises(AttributeError, match=r"reset\(seed"):
        gymnasium.make("batchsim/CartPole-v1").np_random = np.random.default_rng(0)
