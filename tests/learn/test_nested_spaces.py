"""Rollouts, training, files and exports with Tuples and Dicts, and with integer Boxes."""

import copy

import gymnasium
import numpy as np
import pytest
from engine.nested import Mimic, Picks, assert_same
from gymnasium.spaces import Box, MultiBinary

import batchsim
from batchsim.interop.shards import ShardedRollout, run_shard
from batchsim.interop.single import SingleEnv
from batchsim.support.nesting import leaves, mapped

FIELDS = ("observations", "next_observations", "actions", "rewards")


@pytest.fixture(scope="module")
def policy():
    return batchsim.train_ppo(Mimic, total_steps=150_000, seed=0, num_threads=1).policy


def started(task=Mimic, lanes=6, **options):
    env = batchsim.make(task, lanes, **{"autoreset_mode": "same_step"} | options)
    env.reset(seed=0)
    return env


def assert_close(ours, theirs):
    for (path, own), (other_path, other) in zip(leaves(ours), leaves(theirs), strict=True):
        assert (path, own.dtype, own.shape) == (other_path, other.dtype, other.shape)
        np.testing.assert_allclose(own, other, atol=1e-5)


def test_every_kind_of_head_learns(policy):
    env = started(lanes=64)
    assert policy.spaces.choices().tolist() == [3, 0, 2, 2, 0]
    assert batchsim.evaluate("random", env, 256, seed=0).returns.mean() < 9
    assert batchsim.evaluate(policy, env, 256, seed=0).returns.mean() > 15
    assert policy(env.observations) in env.action_space
    single = mapped(np.asarray, policy(env.lane(0).observation))
    assert_close(single, mapped(lambda rows: rows[0, ...], policy(env.observations)))


def test_every_way_of_collecting_gives_one_rollout(policy):
    def collect(env, player):
        return batchsim.collect(env, player, 9, infos=["last card"])

    compiled = collect(started(), policy.exploring(0))
    python = policy.exploring(0)
    wrapped = gymnasium.vector.VectorWrapper(started())
    split = ShardedRollout(started(), policy.exploring(0), 9, ["last card"])
    sharded = split.join([run_shard(split.job(), shard) for shard in split.shards(2)])
    for other in (
        collect(started(), lambda seen: python(seen)),
        collect(wrapped, policy.exploring(0)),
        sharded,
    ):
        for name in (*FIELDS, "infos"):
            assert_close(getattr(other, name), getattr(compiled, name))
    assert compiled.actions[1]["count"].dtype == np.int16


def test_a_python_policy_may_give_a_tuple_that_ends_in_a_dict():
    env = started()
    env.action_space.seed(0)
    actions = env.action_space.sample()
    rollout = batchsim.collect(env, lambda seen: actions, 2, infos={"last card": -1})
    np.testing.assert_equal(mapped(lambda rows: rows[1], rollout.actions), actions)
    is_hit = rollout.observations[0] == actions[0]
    np.testing.assert_equal(rollout.infos["last card"], np.where(is_hit, actions[0], -1))


def test_gymnasiums_vector_env_gets_nested_actions(policy):
    env = gymnasium.vector.SyncVectorEnv([lambda: SingleEnv(Mimic)] * 2)
    theirs, ours = (
        batchsim.evaluate(policy, each, 4, seed=[0, 1]) for each in (env, started(lanes=2))
    )
    np.testing.assert_allclose(theirs.returns, ours.returns)


def test_a_file_keeps_the_nesting(policy, tmp_path):
    policy.save(tmp_path / "policy.npz")
    seen = started().observations
    for other in (batchsim.load_policy(tmp_path / "policy.npz"), copy.deepcopy(policy)):
        other.check_env(started())
        assert_same(other(seen), policy(seen))


def test_pytorch_acts_alike(policy):
    pytest.importorskip("torch")
    seen, module = started().observations, policy.to_torch()
    assert_close(mapped(lambda part: part.numpy(), module(seen)), policy(seen))
    assert_close(
        batchsim.collect(started(), module, 1).actions,
        batchsim.collect(started(), policy, 1).actions,
    )


def test_onnx_has_a_port_for_each_part(policy, tmp_path):
    pytest.importorskip("onnx")
    runtime = pytest.importorskip("onnxruntime")
    policy.to_onnx(tmp_path / "policy.onnx")
    session, seen = runtime.InferenceSession(tmp_path / "policy.onnx"), started().observations
    given = {".".join(map(str, ("observations", *path))): part for path, part in leaves(seen)}
    names = ["actions.0", "actions.1.level", "actions.1.lamps", "actions.1.count"]
    expected = tuple(part for _, part in leaves(policy(seen)))
    assert_close(tuple(session.run(names, given)), expected)


def test_masks_cover_nested_choices():
    trained = batchsim.train_ppo(Picks, total_steps=1000, seed=0).policy
    for player in (trained, "random"):
        result = batchsim.evaluate(player, started(Picks), 12, seed=0, opponent="random")
        assert (result.returns == 3).all()


@pytest.mark.parametrize(
    ("space", "choices"),
    [
        (MultiBinary((1, 2)), [2, 2]),
        (Box(0, 1, (1,), np.bool_), [2]),
        (Box(np.array([-1, 0]), np.array([1, 99]), dtype=np.int8), [3, 0]),
        (Box(-np.inf, np.inf, (), np.int64), [0]),
        (Box(-1, 1, (), np.float64), [0]),
    ],
    ids=str,
)
def test_a_policy_keeps_to_its_space(space, choices):
    class Any(Mimic):
        action_space = space

        def step(state):
            return 0.0, False

    env = started(Any, compiled=False)
    trained = batchsim.train_ppo(env, total_steps=12, rollout_steps=2).policy
    assert trained.spaces.choices().tolist() == choices
    actions = trained.exploring(0)(env.observations)[0]
    assert actions.dtype == space.dtype
    assert actions in env.action_space
    assert np.abs(actions.astype(float)).max() < 100


@pytest.mark.parametrize("task", [Mimic, Picks])
def test_check_task_plays_them(task):
    class Wrong(task):
        def observe(state):
            return 9, 0 if task is Picks else {"level": (0,), "lamps": (0, 0)}

    batchsim.check_task(task, steps=6)
    with pytest.raises(ValueError, match=r"observation\[0\].* is 9"):
        batchsim.check_task(Wrong, steps=1, compiled=False)
