"""What holds for every built-in task, in every mode and with every option."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from stepping import (
    CLASSIC,
    FLAT,
    MODES,
    arrays_in,
    assert_identical,
    of_lanes,
    play,
    random_actions,
)

import batchsim

LANES, STEPS = 5, 24
PRICES = 100 * np.random.default_rng(0).lognormal(0, 0.02, (30, 3)).cumprod(axis=0)
DRAWN = batchsim.Uniform(0.001, 0.002)
OWN_OPTIONS = {
    "CartPole-v1": [{"gravity": DRAWN, "sutton_barto_reward": True}],
    "Pendulum-v1": [{"g": DRAWN}],
    "Acrobot-v1": [{"gravity": DRAWN}],
    "MountainCar-v0": [{"gravity": DRAWN}],
    "MountainCarContinuous-v0": [{"power": DRAWN}],
    "Trading-v0": [
        {"fee_bps": DRAWN, "observation": "raw", "lookback": 3, "n_days": 6, "frame_stack": 3},
        {"levels": (5, 1000), "episode_length": 5, "delay": 1, "reward": "differential_sharpe"},
        {"prices": PRICES, "episode_length": 4, "discrete": True, "allow_short": False},
    ],
}


def variants(task):
    yield from ({}, {"frame_stack": 3}, {"copy": False, "frame_stack": 3}, *OWN_OPTIONS[task])
    if task in CLASSIC:
        yield from ({"exact": True}, {"state_dtype": "float32"})
    if task.startswith(("Pendulum", "MountainCarContinuous", "Trading")):
        yield {"rescale_action": (0, 10)}


CASES = [(task, options) for task in FLAT for options in variants(task)]


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *case[1]]))
def case(request):
    return request.param


@pytest.fixture
def build(case, mode):
    task, options = case
    return lambda lanes=LANES: batchsim.make(
        task, lanes, autoreset_mode=mode, max_episode_steps=7, **options
    )


def episodes(env, actions, seed=7):
    return [copy.deepcopy(env.reset(seed=seed)), *play(env, actions)]


def test_it_is_a_vector_env_whose_data_fits_its_spaces(build, mode):
    env = build()
    assert type(env).__bases__ == (gymnasium.vector.VectorEnv,)
    assert isinstance(env, batchsim.BatchSteppable)
    assert env.observation_space == batch_space(env.single_observation_space, LANES)
    assert env.action_space == batch_space(env.single_action_space, LANES)
    assert isinstance(env.single_observation_space, Box)

    results, endings = episodes(env, [env.action_space.sample() for _ in range(STEPS)]), 0
    for observations, *outcome, info in results:
        assert observations.dtype == np.float32
        assert observations in env.observation_space
        assert np.isfinite(observations).all()
        assert info["first"].dtype == bool
        assert all(len(array) == LANES for array in arrays_in([outcome, info]).values())
        if outcome:
            assert [part.dtype for part in outcome] == [np.float64, bool, bool]
            assert np.isfinite(outcome[0]).all()
            assert ("final_obs" in info) == ("final_info" in info) == (mode == "same_step")
            endings += np.sum(outcome[1] | outcome[2])
        if "final_obs" in info:
            assert info["final_obs"].dtype == np.float32
            finals = info["final_obs"][info["_final_obs"]]
            assert all(final in env.single_observation_space for final in finals)
    assert endings >= 2 * LANES
    assert_identical((env.observations, env.first), (observations, info["first"]))


def test_step_batch_is_step_with_names(build, mode):
    env, control = build(), build()
    assert_identical(env.reset_batch(1), control.reset(seed=1)[0])
    for actions in random_actions(env, 9):
        step, (*outcome, info) = env.step_batch(actions), control.step(actions)
        finals = info.pop("final_obs", None), info.pop("final_info", None)
        infos = {key: value for key, value in info.items() if not key.startswith("_final")}
        assert isinstance(step, batchsim.BatchStep)
        assert_identical(step, (*outcome, env.first, infos, *finals))
        assert (step.final_obs is None) == (step.final_info is None) == (mode != "same_step")


def test_a_seeded_reset_forgets_any_history(build):
    env = build()
    actions = random_actions(env, STEPS)
    episodes(env, actions[:7], seed=None)  # Lanes now await their reset.
    assert_identical(episodes(env, actions), episodes(build(), actions))


def test_a_lane_is_the_same_alone(build):
    env = build(37)
    actions = random_actions(env, STEPS)
    together = episodes(env, actions, seed=100)
    for lane in (3, 36):  # In a vector loop, and in its remainder.
        alone = episodes(build(1), actions[:, [lane]], seed=100 + lane)
        assert_identical(arrays_in(alone), of_lanes(together, [lane]))


def test_returned_arrays_are_the_callers(build, case):
    env, control = build(), build()
    actions = random_actions(env, 10)
    given = actions.copy()
    kept = [(env.reset(seed=0), copy.deepcopy(control.reset(seed=0)))]
    for row in given:
        for array in arrays_in(kept[-1]).values():
            array[:] = 1
        kept.append((env.step(row), copy.deepcopy(control.step(row))))
        assert_identical(*kept[-1])
    assert_identical(given, actions)
    if case[1].get("copy", True):
        env.step(actions[0])
        env.reset()
        for result, copied in kept:
            assert_identical(result, copied)


def test_a_snapshot_or_a_copy_replays_to_the_bit(build, tmp_path):
    env, loaded = build(), build()
    actions = random_actions(env, STEPS)
    episodes(env, actions[:7])  # Lanes now await their reset.
    snapshot = env.snapshot()
    snapshot.save(tmp_path / "lanes")
    loaded.restore(batchsim.load_snapshot(tmp_path / "lanes"))
    copies = [loaded, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = [env.observations, env.first, env.seeds, play(env, actions)]
    env.restore(snapshot)
    for other in (env, *copies):
        assert_identical(
            [other.observations, other.first, other.seeds, play(other, actions)], expected
        )


def test_a_copied_lane_has_its_sources_future(build):
    env = build()
    actions = random_actions(env, STEPS)
    episodes(env, actions[:3])
    env.copy_lanes(1, [4])
    actions[:, 4] = actions[:, 1]
    results = play(env, actions)
    assert_identical(of_lanes(results, 4), of_lanes(results, 1))


@pytest.mark.parametrize("task", FLAT)
def test_copy_false_reuses_its_arrays_and_changes_no_result(task, mode):
    fresh, reused = (
        batchsim.make(task, 3, autoreset_mode=mode, max_episode_steps=7, copy=copies)
        for copies in (True, False)
    )
    actions = random_actions(fresh, STEPS)
    assert_identical(episodes(reused, actions), episodes(fresh, actions))
    assert np.shares_memory(reused.step(actions[0])[0], reused.step(actions[0])[0])
    assert not np.shares_memory(*[fresh.step(actions[0])[0] for _ in range(2)])


@pytest.mark.parametrize("task", FLAT)
def test_uncompiled_lanes_agree_with_compiled_ones(task, mode):
    options = {"autoreset_mode": mode, "max_episode_steps": 7, "frame_stack": 3}
    plain, compiled = (batchsim.make(task, 2, compiled=flag, **options) for flag in (False, True))
    actions = random_actions(plain, 12)
    expected = arrays_in(episodes(compiled, actions))
    for where, array in arrays_in(episodes(plain, actions)).items():
        np.testing.assert_allclose(array, expected[where], rtol=1e-6, atol=1e-9, err_msg=where)
