"""The built-in policy on every kind of observation."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engine.wide import PARTS, Clocks
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from learn.nn.reference import learner_for, observations_in, through
from numpy.testing import assert_allclose, assert_array_equal

import batchsim
from batchsim.learn.policy.player import BoundPlayer, Shown

FREE = Box(-np.inf, np.inf, (2,))  # Its greedy action is the network's output.


@pytest.mark.parametrize("space", [*PARTS.values(), Dict(PARTS)], ids=[*PARTS, "dict"])
def test_the_inputs_are_gymnasiums_flattening(space, tmp_path):
    policy = learner_for(space, FREE, hidden=(5,)).policy.frozen()
    observations, flat = observations_in(space, 35)
    mean, factor, limit = policy.scaling
    inputs = np.clip((flat - mean) * factor, -limit, limit)
    expected = through(policy.layers(), inputs)
    actions = policy(observations)
    assert_allclose(actions, expected, atol=3e-4)

    policy.save(tmp_path / "policy")
    copies = batchsim.load_policy(tmp_path / "policy"), pickle.loads(pickle.dumps(policy))
    for other in (*copies, copy.deepcopy(policy)):
        assert_array_equal(other(observations), actions)
    part = policy.spaces.observation.map
    assert_array_equal(policy(part(lambda each: each[33], observations)), actions[33])
    by_agent = part(lambda each: each.reshape(7, 5, *each.shape[1:]), observations)
    assert_array_equal(policy(by_agent), actions.reshape(7, 5, 2))


@pytest.mark.parametrize("dtype", "?bBhHiIqQefd")
def test_a_rollouts_own_dtype_is_read_as_float32(dtype):
    policy = learner_for(Box(-9, 9, (11,)), FREE, hidden=()).policy
    policy.scaling[:] = [[0], [1], [1e30]]
    raw = np.random.default_rng(0).normal(0, 10.0 ** np.arange(-7, 4), (1, 3, 11))
    raw = (raw if dtype in "efd" else raw.astype(np.int64)).astype(dtype)
    actions, player = np.empty((1, 3, 2), np.float32), policy.exploring(0)
    extras = {name: np.empty((1, 3, *shape), "f") for name, shape in player.extras_shapes.items()}
    assert BoundPlayer(player, Shown([raw], None), actions, extras)(0, 0, 3, 0) == 0
    assert_array_equal(actions[0], player(raw[0].astype(np.float32))[0])


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"a": [0, 3], "b": [[0, 0]] * 2}, ValueError, "lane 1's observation holds 3, .* 0 to 2"),
        ({"a": [0, -1], "b": [[0, 0]] * 2}, ValueError, "lane 1's observation holds -1"),
        ({"a": [0, 0.5], "b": [[0, 0]] * 2}, ValueError, "row 1: .* is 0.5"),
        ({"a": [0, 0], "b": [[np.inf, 0]] * 2}, ValueError, "lane 0's observation is not finite"),
        ({"a": [0, 0], "b": [[0, 0]] * 3}, ValueError, r"\['b'\] like \(2, 2\), not \(3, 2\)"),
        ({"a": [0, 0]}, ValueError, "keys"),
        ({"a": 0, "b": np.ma.masked_equal([0, 1], 1)}, ValueError, "masked entries"),
        (np.zeros((2, 5)), TypeError, "must be a dict"),
    ],
)
def test_an_observation_outside_its_space_is_refused(given, error, message):
    policy = learner_for(Dict(a=Discrete(3), b=Box(0, 1, (2,))), FREE).policy
    with pytest.raises(error, match=message):
        policy(given)


def test_calls_share_no_results_and_may_come_from_many_threads():
    policy = learner_for(Box(-9, 9, (3,)), FREE).policy
    batches = np.random.default_rng(0).normal(size=(400, 50, 3))
    expected = policy(batches)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(policy, batches)), expected)
    first, second = (policy.exploring(seed)(batches[0])[1]["samples"] for seed in (0, 1))
    assert (first != second).all()
    assert policy(batches[0, :0]).shape == (0, 2)


def test_categories_of_another_count_are_another_space():
    one, other = (learner_for(MultiDiscrete(n), FREE).policy.spaces for n in ([2, 3], [3, 2]))
    assert not one.matches(other)
    assert "[2, 3]" in str(one)


@pytest.mark.parametrize("normalize", [False, True])
def test_pixels_are_scaled_once_and_one_hot_inputs_never(normalize):
    sizes = {"num_envs": 2, "rollout_steps": 6, "hidden": (2,), "frame_stack": 2}
    run = batchsim.train_ppo(Clocks, total_steps=12, normalize_observations=normalize, **sizes)
    policy, env = run.policy, batchsim.make(Clocks, 2, frame_stack=2)
    spec, env_seen = policy.spaces.observation, env.reset(seed=0)[0]
    keys = np.repeat([part.key for part in spec.parts], [part.flat_size for part in spec.parts])
    mean, factor, _ = policy.scaling
    assert (mean[keys == "choices"] == 0).all()
    assert (factor[keys == "choices"] == 1).all()
    assert (factor[keys == "image"] == np.float32(1 / 255)).all() != normalize
    assert policy(env_seen, env.action_masks()).shape == (2,)


class Recall(batchsim.Task):
    """Pays for naming the Discrete value plus the lit pixel."""

    observation_space = Dict(image=Box(0, 255, (1, 2), np.uint8), value=Discrete(3, start=5))
    action_space = Discrete(4)

    class State:
        value: int
        lit: int

    def reset(state, rng):
        state.value, state.lit = rng.integers(3), rng.integers(2)

    def step(state, action):
        return float(action == state.value + state.lit), True

    def observe(state):
        return {"image": [[255 * (1 - state.lit), 255 * state.lit]], "value": state.value + 5}


def test_it_learns_from_a_dict():
    sizes = {"num_envs": 16, "rollout_steps": 8, "minibatch_size": 32, "hidden": (16,)}
    run = batchsim.train_ppo(Recall, total_steps=2000, learning_rate=0.01, **sizes)
    env = batchsim.make(Recall, 16)
    assert batchsim.evaluate(run.policy, env, 64, 0).returns.mean() == 1
