"""Networks that see and remember, through the public calls."""

import copy
import pickle
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from learn.nn.reference import learner_for, observations_in
from learn.rollout.games import Corridor, Herd, Nim
from learn.toys import assert_same_rollouts, assert_same_runs
from numpy.testing import assert_allclose, assert_array_equal

import batchsim
from batchsim.cli.main import main
from batchsim.engine.protocol import MODES
from batchsim.learn.policy import Player
from batchsim.learn.policy.formats import FORMAT
from batchsim.support.files import load_archive, save_archive

SMALL = {"num_envs": 10, "rollout_steps": 12, "minibatch_size": 48, "hidden": (8, 5)}
RECURRENT = [(Corridor, "gru"), (Corridor, "cnn+gru"), (Herd, "cnn+gru"), (Nim, "gru")]


class Cue(batchsim.Task):
    """Shows a dot in its first step, and pays in its last for saying if that was on the left."""

    observation_space = Box(0, 1, (6, 6, 1), bool)
    action_space = Discrete(2)

    class State:
        row: int
        column: int
        time: int

    class Params:
        delay: int = 0

    def reset(state, rng):
        state.row, state.column, state.time = rng.integers(6), rng.integers(6), 0

    def step(state, action, params):
        state.time += 1
        is_last = state.time > params.delay
        return 1.0 * (is_last and action == (state.column < 3)), is_last

    def observe(state):
        image = np.zeros((6, 6, 1), np.bool_)
        image[state.row, state.column, 0] = state.time == 0
        return image


def trained(task, network, total_steps=600, **more):
    return batchsim.train_ppo(task, total_steps=total_steps, network=network, **SMALL | more)


@pytest.mark.parametrize(
    ("space", "network", "axes"),
    [
        (Box(0, 1, (10, 10, 4), bool), "cnn", [0]),
        (Box(0, 1, (10, 10, 16)), "cnn", [0]),
        (Box(0, 255, (4, 84, 84), np.uint8), "cnn", [1]),
        (Box(0, 255, (4, 30, 40, 3), np.uint8), "cnn", [1]),
        (Box(-1, 1, (6, 7), np.int8), "cnn", [0]),
        (MultiDiscrete(np.full((8, 8), 3)), "cnn", [0]),
        (Dict(a=Discrete(3), b=MultiBinary((2, 6, 7))), "cnn", [None, 1]),
        (Discrete(500), "mlp", [None]),
        (MultiBinary(100), "mlp", [None]),
        (Box(0, 1, (4, 4, 16), np.uint8), "mlp", [None]),
        (Box(-9, 9, (30, 5)), "mlp", None),
        (Box(-9, 9, (5, 5)), "mlp", None),
        (Box(0, np.tile(np.arange(1, 7), (6, 1)), dtype=np.int32), "mlp", None),
        (Box(-np.inf, np.inf, (2, 6, 5)), "mlp", None),
        (Box(0, 1, (8, 8)), "mlp", None),
        (Box(0, 1, (20, 16)), "cnn", [0]),
        (Box(0, 1, (200,)), "mlp", None),
        (Discrete(16), "mlp", None),
    ],
    ids=lambda each: str(getattr(each, "shape", each)),
)
def test_the_network_is_chosen_from_the_space(space, network, axes):
    policy = learner_for(space, Discrete(2), hidden=(4,)).policy
    plan = policy.inputs.encoder
    assert (policy.network, plan and [part.axis for part in plan.parts]) == (network, axes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "cnn"}, r"rows and columns, and this has the shape \(4,\)"),
        ({"network": "gru", "hidden": ()}, "at least one width"),
        ({"network": "lstm"}, "mlp, cnn, gru, cnn.gru"),
    ],
)
def test_a_network_that_cannot_be_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        batchsim.train_ppo("CartPole-v1", total_steps=1, **settings)


@pytest.mark.parametrize(
    ("network", "delay", "mode"),
    [(None, 0, "same_step"), ("gru", 6, "next_step"), ("cnn+gru", 3, "disabled")],
)
def test_it_learns_what_it_must_see_and_remember(network, delay, mode):
    options = {"delay": delay, "autoreset_mode": mode}
    settings = {"network": network, "hidden": (16, 16), "total_steps": 60_000}
    policy = batchsim.train_ppo(Cue, **settings, **options).policy
    returns = batchsim.evaluate(policy, batchsim.make(Cue, 7, **options), 200, seed=1).returns
    assert policy.network == (network or "cnn")
    assert returns.mean() > 0.9  # Chance gives 0.5.


def by_predict(policy, rollout, seats):
    """The actions of `predict` along a rollout, with a state for each agent who takes turns."""
    steps, lanes = rollout.valid.shape
    states, state, actions = np.zeros((lanes, seats, policy.state_size), np.float32), None, []
    for row in range(steps):
        seen = policy.spaces.observation.map(lambda each: each[row], rollout.observations)  # noqa: B023
        first, mask = rollout.first[row], rollout.action_masks[row]
        if rollout.agents is None:
            chosen, state = policy.predict(seen, state, first, mask)
        else:
            states[first], mover = 0, (np.arange(lanes), rollout.agents[row])
            chosen, states[mover] = policy.predict(seen, states[mover], action_mask=mask)
        actions.append(chosen)
    return actions, states if state is None else state


def lively(policy):
    """With weights that make its actions depend on its memory."""
    signs = np.random.default_rng(0).choice([-1, 1], policy.weights.size) * (policy.weights != 0)
    return replace(policy, weights=0.5 * signs.astype(np.float32))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("task", "network"), RECURRENT)
def test_collect_remembers_as_predict_does_across_calls_and_on_any_env(task, network, mode):
    policy = lively(trained(task, network).policy)
    env = batchsim.make(task, 37, autoreset_mode=mode)
    env.reset(seed=0)
    halves, plain = copy.deepcopy(env), batchsim.make(task, 37, autoreset_mode=mode, compiled=False)
    plain.reset(seed=0)
    whole = batchsim.collect(env, policy, 14)
    actions, state = by_predict(policy, whole, 2)
    assert_array_equal(whole.actions, actions)
    assert_array_equal(batchsim.collect(env, policy, 1).memory, state)
    assert_same_rollouts(batchsim.collect(plain, policy, 14), whole)

    batchsim.collect(halves, policy, 5)
    later = batchsim.collect(pickle.loads(pickle.dumps(halves)), policy.frozen(), 9)
    assert_array_equal(later.actions, whole.actions[5:])
    assert later.memory.any()


def test_collect_remembers_alike_on_two_threads(monkeypatch):
    monkeypatch.setattr("batchsim.learn.rollout.recorder._WORK_FOR_A_THREAD", 1)
    policy = lively(trained(Nim, "gru").policy)
    envs = [batchsim.make(Nim, 75, num_threads=threads) for threads in (1, 2)]
    for env in envs:
        env.reset(seed=0)
    for _ in range(2):
        assert_same_rollouts(*(batchsim.collect(env, policy.exploring(0), 9) for env in envs))


def test_a_players_own_calls_leave_the_lanes_memory_alone():
    player, env = trained(Nim, "gru").policy.exploring(0), batchsim.make(Nim, 4)
    batchsim.collect(env, player, 2)
    untouched = copy.deepcopy(env)
    player(env.observations, env.action_masks(), first=True)
    assert_array_equal(*(batchsim.collect(each, player, 1).memory for each in (env, untouched)))


def test_another_policy_or_a_moved_lane_starts_afresh():
    policy, env = lively(trained(Corridor, "gru").policy), batchsim.make(Corridor, 4)
    env.reset(seed=0)
    batchsim.collect(env, policy, 2)
    env.reset(options={"reset_mask": np.array([True, False, False, False])})
    assert batchsim.collect(env, policy, 1).memory.any(axis=1).tolist() == [False] + [True] * 3
    assert not batchsim.collect(env, replace(policy, weights=-policy.weights), 1).memory.any()
    assert batchsim.collect(env, "random", 1).memory is None
    assert not batchsim.collect(env, replace(policy, weights=-policy.weights), 1).memory.any()


@pytest.mark.parametrize("task", [Herd, Nim])
def test_each_side_of_a_match_has_its_own_memory(task):
    policy, env = Player(lively(trained(task, "gru").policy)), batchsim.make(task, 9)
    alone = batchsim.evaluate(policy, env, 40, seed=3)
    assert_array_equal(
        batchsim.evaluate(policy, env, 40, 3, opponent=policy).returns, alone.returns
    )


@pytest.mark.parametrize(("task", "network"), [*RECURRENT, (Cue, "cnn")])
def test_a_resumed_run_equals_an_unbroken_one(task, network, tmp_path):
    trained(task, network, checkpoint=tmp_path / "run")
    resumed = batchsim.train_ppo(task, total_steps=1200, resume=tmp_path / "run")
    assert_same_runs(resumed, trained(task, network, 1200))
    with pytest.raises(ValueError, match=f"the run to resume has network='{network[:3]}"):
        batchsim.train_ppo(task, resume=tmp_path / "run", network="mlp")


def test_the_run_does_not_depend_on_who_steps_the_env_or_on_a_sweep():
    def env():
        return batchsim.make(Corridor, 10, autoreset_mode="next_step")

    runs = [trained(each, "cnn+gru") for each in (env(), RecordEpisodeStatistics(env()))]
    assert_same_runs(*runs)
    trials = batchsim.sweep(env(), [1, 0], total_steps=600, network="cnn+gru", **SMALL)
    assert_array_equal(trials[1].policy.weights, runs[0].policy.weights)


def test_a_new_run_starts_from_a_recurrent_policy():
    policy = batchsim.train_ppo(Cue, network="cnn+gru", delay=1, **SMALL, total_steps=600).policy
    again = batchsim.train_ppo(Cue, start_from=policy, delay=2, total_steps=1, learning_rate=0)
    assert_array_equal(again.policy.weights, policy.weights)
    assert again.settings.network == "cnn+gru"


def test_predict_takes_any_policy_and_refuses_what_would_forget():
    seen = observations_in(Box(-1, 1, (3,)), 6)[0]
    plain, policy = (
        learner_for(Box(-1, 1, (3,)), Box(-9, 9), network=n).policy for n in (None, "gru")
    )
    actions, state = plain.predict(seen, first=np.ones(6, bool))
    assert (actions.tolist(), state) == (plain(seen).tolist(), None)

    fresh, state = policy.predict(seen)
    kept, first = state.copy(), np.arange(6) < 2
    actions, _ = policy.predict(seen, state, first)
    assert ((actions == fresh)[:, 0].tolist(), state.tolist()) == (first.tolist(), kept.tolist())
    one, own = policy.predict(seen[4], state[4])
    assert (one.tolist(), own.shape) == (actions[4].tolist(), (64,))
    by_agent, _ = policy.predict(seen.reshape(3, 2, 3), state.reshape(3, 2, 64), [1, 0, 0])
    assert_array_equal(by_agent.reshape(6, 1), actions)

    for call, error, message in (
        (lambda: policy(seen), TypeError, "policy.predict"),
        (lambda: policy.exploring(0)(seen), TypeError, "needs first"),
        (lambda: policy.predict(seen, state[:5]), ValueError, r"state must have shape \(6, 64\)"),
        (lambda: policy.predict(seen, state * np.nan), ValueError, "finite"),
        (lambda: policy.predict(seen, state, [True]), ValueError, r"first must have shape \(6,\)"),
        (lambda: policy.predict(seen, state, np.arange(6)), ValueError, "first must hold True"),
        (lambda: policy.predict(seen * np.inf), ValueError, "lane 0's observation is not finite"),
        (lambda: plain.predict(seen, state), ValueError, "no memory"),
        (lambda: policy.predict(seen.astype(float) * 1e60), ValueError, "not finite in float32"),
        (policy.layers, TypeError, "to_torch"),
    ):
        with pytest.raises(error, match=message):
            call()


def test_a_function_that_returns_a_state_is_refused():
    policy = trained("CartPole-v1", "gru", 1).policy
    with pytest.raises(TypeError, match="give the policy itself"):
        batchsim.collect(batchsim.make("CartPole-v1", 2), policy.predict, 1)


def test_a_sparse_layer_refuses_a_value_outside_its_space():
    with pytest.raises(ValueError, match="lane 1's observation holds 100"):
        learner_for(Discrete(100), Discrete(2)).policy([99, 100])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int64])
def test_binary_parts_read_alike_in_any_dtype(dtype):
    class Flags(gymnasium.Env):
        observation_space, action_space = Box(0, 1, (150,), dtype), Box(-9, 9)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.integers(-1, 2, 150).astype(dtype), 0.0, False, False, {}

    policy = learner_for(Flags.observation_space, Flags.action_space).policy
    rollout = batchsim.collect(batchsim.make(Flags, 3), policy, 4)
    assert_array_equal(rollout.actions, policy(rollout.observations.astype(np.float32)))


@pytest.mark.parametrize(
    "damage",
    [{"name": "lstm"}, {"name": "gru"}, {"parts": []}, {"parts": [{"is_binary": True, "axis": 2}]}],
    ids=str,
)
def test_a_damaged_encoder_is_reported(damage, tmp_path):
    trained(Cue, "cnn", 1).policy.save(path := tmp_path / "policy.npz")
    _, meta, arrays = load_archive(path, "policy", FORMAT)
    save_archive(path, "policy", FORMAT, meta | {"encoder": meta["encoder"] | damage}, arrays)
    with pytest.raises(ValueError, match="damaged policy"):
        batchsim.load_policy(path)


def test_the_commands_take_a_recurrent_policy(tmp_path, monkeypatch, capsys):
    pytest.importorskip("PIL")
    monkeypatch.chdir(tmp_path)
    assert not main(
        ["train", "CartPole-v1", "--steps", "500", "--set", "network=gru", "--out", "p.npz"]
    )
    assert not main(["eval", "p.npz", "--episodes", "3"])
    assert not main(["render", "p.npz", "--steps", "3", "--out", "p.gif"])
    assert "saved 3 steps" in capsys.readouterr().out


def test_a_backtest_keeps_the_memory():
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (80, 2)).cumsum(axis=0))
    prices = batchsim.Prices(np.datetime64("2020-01-01") + np.arange(80), ("A", "B"), closes)
    options = {"prices": prices, "window": (0, 50), "validation": False}
    policy, state = lively(trained("Trading-v0", "gru", 1, **options).policy), None

    def by_hand(observations):
        nonlocal state
        actions, state = policy.predict(observations, state)
        return actions

    reports = [batchsim.backtest(prices, each, window=(50, 80)) for each in (policy, by_hand)]
    assert_allclose(*(each.nav["policy"] for each in reports))


class Legacy(gymnasium.Env):
    """Its generator takes only seeds of 32 bits."""

    observation_space, action_space = Box(0, 1, (1,), np.float64), Discrete(2)

    def __init__(self):
        self.random = np.random.RandomState(0)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.random = np.random.RandomState(seed)
        return self.random.rand(1), {}

    def step(self, action):
        return self.random.rand(1), self.random.rand(), True, False, {}


@pytest.mark.parametrize("kind", [batchsim.from_gymnasium, SyncVectorEnv, AsyncVectorEnv])
def test_an_env_that_refuses_large_seeds_gets_small_ones(kind):
    envs = (batchsim.make(Legacy, 2), kind([Legacy] * 2))
    policy = batchsim.train_ppo(envs[0], total_steps=1, rollout_steps=4).policy
    returns = [batchsim.evaluate(policy, env, 2, seed=7).returns for env in envs]
    envs[1].close()
    small = batchsim.derive_seeds(7, 2) % 2**31
    assert_array_equal(returns, [[np.random.RandomState(each).rand(3)[2] for each in small]] * 2)
    with pytest.raises(ValueError, match="Seed must be"):
        batchsim.evaluate(policy, envs[0], 2, seed=[2**40, 1])


def test_a_reset_that_fails_for_another_reason_is_not_tried_again():
    class Flaky(Legacy):
        def reset(self, *, seed=None, options=None):
            if seed > 2**32:
                raise ValueError("no room for the player")
            return super().reset(seed=seed)

    with pytest.raises(ValueError, match="no room"):
        batchsim.evaluate("random", SyncVectorEnv([Flaky]), 1, seed=0)
