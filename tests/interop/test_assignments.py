"""What is assigned through an adapter reaches the lanes, or raises."""

import copy
import pickle

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import batchsim
from batchsim.interop.shards import ShardedRollout, run_shard
from batchsim.interop.single import SingleEnv

PRIZE = 1.0


class Board(batchsim.Task):
    observation_space, action_space = Box(-9, 9, (2, 2)), Discrete(2)

    class State:
        board = np.zeros((2, 2))

    class Params:
        gravity = 1.0

    def reset():
        pass

    def step():
        return PRIZE, False

    def observe(state):
        return state.board


def single():
    env = SingleEnv(Board, compiled=False)
    env.reset(seed=0)
    return env


def sb3(env):
    pytest.importorskip("stable_baselines3")
    return batchsim.to_sb3(env)


@pytest.mark.parametrize(
    "write",
    [
        "env.board[1][0] = 5",
        "env.board.T[0, 1] = 5",
        "env.board.fill(2)",
        "env.board += 1",
        "row = env.board[1]; row += 3; row[0] *= 2",
        "np.add(env.board, 2, out=env.board)",
        "np.add.at(env.board, (0, 1), 2)",
        "a, b = env.board, env.board; a[0, 0] = 1; b[1, 1] = 2",
        "a = env.board.copy(); a[0, 0] = 1; a += 1; a.sort()",
        "a = env.board[[0]]; a[0, 0] = 1",
        "a = copy.deepcopy(env.board); a[0, 0] = 1",
    ],
)
def test_a_write_into_an_array_does_what_it_does_in_a_python_env(write):
    ours, plain = single(), type("Plain", (), {"board": np.zeros((2, 2))})()
    for env in (ours, plain):
        exec(write, {"env": env, "np": np, "copy": copy})
    for env in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), ours):
        assert env.step(0)[0].tolist() == plain.board.tolist()
        env.board[0][0] = 8
        assert env.step(0)[0][0, 0] == 8


@pytest.mark.parametrize(
    "write", ["np.copyto(env.board, 1)", "env.board.flat[0] = 1", "env.board[0][0] = np.nan"]
)
def test_a_write_that_cannot_reach_the_lane_raises(write):
    env = single()
    with pytest.raises(ValueError, match=r"read-only|cannot be nan"):
        exec(write, {"env": env, "np": np})
    assert not env.board.any()


@pytest.mark.parametrize("name", ["gravty", "max_episode_steps", "frame_stack", "exact"])
def test_the_single_env_refuses_near_misses_also_through_wrappers(name):
    with pytest.raises(AttributeError, match=name):
        gymnasium.Wrapper(single()).set_wrapper_attr(name, 3)


def test_sb3_refuses_an_assignment_and_passes_on_a_write():
    env = sb3(batchsim.make(Board, 2, autoreset_mode="same_step", compiled=False))
    env.reset()
    with pytest.raises(AttributeError, match="set_attr"):
        env.gravity = 2.0
    env.label = "mine"
    env.get_attr("board")[1][0, 1] = 3
    assert env.step(np.zeros(2, int))[0].sum(axis=(1, 2)).tolist() == [0, 3]


@pytest.mark.parametrize("adapt", [lambda env: env, sb3])
def test_python_envs_refuse_what_would_miss_them(adapt):
    makers = [lambda: gymnasium.make("CartPole-v1")] * 2
    env = adapt(batchsim.from_gymnasium(makers, autoreset_mode="same_step"))
    for name in ("gravity", "gravty", "_max_episode_steps"):
        with pytest.raises(AttributeError, match="set_attr"):
            setattr(env, name, 3)
    with pytest.raises(AttributeError, match="'gravity'"):
        env.set_attr("gravty", 3.0)
    env.set_attr("label", "mine")
    assert list(env.get_attr("label")) == ["mine"] * 2


class Scripted(gymnasium.Env):
    observation_space = action_space = Discrete(2)

    def __init__(self, outcome=(0.0, False, False), mask=(1, 1)):
        self.outcome, self.mask = outcome, mask

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.array(self.mask)}

    def step(self, action):
        return 0, *self.outcome, {}


@pytest.mark.parametrize("outcome", [(False, -1, False), (False, 1.0, False), (0.0, False, 0.3)])
def test_a_python_envs_flag_is_not_taken_from_a_number(outcome):
    env = batchsim.from_gymnasium([lambda: Scripted((0.5, 1, 0.0)), lambda: Scripted(outcome)])
    env.reset()
    with pytest.raises(RuntimeError, match=r"lane 1: .* a number and two flags"):
        env.step([0, 0])


def test_nor_is_its_mask():
    env = batchsim.from_gymnasium([lambda: Scripted(mask=(0, -np.inf))])
    env.reset()
    with pytest.raises(ValueError, match="not -inf"):
        env.action_masks()


def test_a_shard_has_the_rules_as_make_read_them(monkeypatch):
    env = batchsim.make(Board, 2)
    env.reset(seed=0)
    monkeypatch.setitem(globals(), "PRIZE", 2.0)
    split = ShardedRollout(env, lambda seen: np.zeros(len(seen), int), 1)
    job = pickle.loads(cloudpickle.dumps(split.job()))
    rollout = split.join([run_shard(job, shard) for shard in split.shards(2)])
    assert rollout.rewards.tolist() == [[1, 1]]
