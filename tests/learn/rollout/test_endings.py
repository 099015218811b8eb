"""`evaluate`'s `infos` and `options`, and `collect` with "random"."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import VectorWrapper
from learn.races import KINDS, races
from learn.toys import zeros

import batchsim
from batchsim.engine.protocol import MODES


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
def test_infos_are_those_of_each_episode_s_last_step(kind, mode):
    env = races(kind, 3, mode)
    result = batchsim.evaluate(zeros, env, 20, 0, infos=["time", "success", "pair"])
    assert set(result.lengths) == {1, 2, 3, 4}
    np.testing.assert_array_equal(result.infos["time"], result.returns)
    np.testing.assert_array_equal(result.infos["success"], result.lengths % 2 == 0)
    np.testing.assert_array_equal(result.infos["pair"], result.returns[:, None] * [1, 3])
    plain = batchsim.evaluate(zeros, env, 20, 0)
    assert (plain.infos, plain.lengths.tolist()) == ({}, result.lengths.tolist())


@pytest.mark.parametrize("kind", ["imported", "uncompiled", "from_gymnasium", "sync"])
@pytest.mark.parametrize("mode", MODES)
def test_a_default_stands_for_a_missing_key(kind, mode):
    infos = {"success": np.nan, "never": -1}
    result = batchsim.evaluate(zeros, races(kind, 3, mode), 20, 0, infos=infos)
    np.testing.assert_array_equal(result.infos["success"], np.where(result.lengths % 2, np.nan, 1))
    assert result.infos["never"].tolist() == [-1] * 20


class Doubling(VectorWrapper):
    def step(self, actions):
        *outcome, info = self.env.step(actions)
        return *outcome, info | {"double": 2 * outcome[1]}


@pytest.mark.parametrize("kind", ["task", "sync"])
def test_a_vector_wrapper_s_field_survives_a_same_step_reset(kind):
    env = Doubling(races(kind, 3, "same_step"))
    assert batchsim.evaluate(zeros, env, 5, 0, infos="double").infos["double"].tolist() == [2] * 5


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_field_is_refused(kind):
    with pytest.raises(ValueError, match="Did you mean 'time'"):
        batchsim.evaluate(zeros, races(kind, 2), 4, 0, infos=["tine"])


@pytest.mark.parametrize("kind", ["imported", "uncompiled", "from_gymnasium", "sync"])
def test_a_field_of_text_is_refused(kind):
    with pytest.raises(TypeError, match=r"info\['word'\] must hold numbers"):
        batchsim.evaluate(zeros, races(kind, 2), 4, 0, infos=["word"])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "protocol"])
@pytest.mark.parametrize("mode", MODES)
def test_options_hold_for_every_episode(kind, mode):
    env, options = races(kind, 3, mode), {"least": 11}
    result = batchsim.evaluate(zeros, env, 29, 0, options=options, infos="time")
    assert (set(result.lengths), options) == ({11, 12, 13, 14}, {"least": 11})
    np.testing.assert_array_equal(result.infos["time"], result.lengths)
    assert len({tuple(each) for each in result.lengths[:27].reshape(9, 3)}) > 5
    again = batchsim.evaluate("random", env, 29, 0, options=options)
    np.testing.assert_array_equal(again.lengths, result.lengths)
    assert batchsim.evaluate(zeros, env, 9, 0).lengths.max() <= 4


@pytest.mark.parametrize(
    ("kind", "given", "error", "message"),
    [
        ("task", {"options": {"lest": 2}}, ValueError, "Did you mean 'least'"),
        ("task", {"options": {"reset_mask": [True]}}, ValueError, "resets every lane"),
        ("task", {"options": 3}, TypeError, "must be a dict"),
        ("protocol", {"options": {"least": 2}}, TypeError, "only reset_batch"),
        ("task", {"infos": [3]}, TypeError, "must be text"),
        ("task", {"infos": {"time": "no"}}, TypeError, "must be a number"),
    ],
)
def test_bad_arguments_are_refused(kind, given, error, message):
    with pytest.raises(error, match=message):
        batchsim.evaluate(zeros, races(kind, 1), 1, **given)


@pytest.mark.parametrize("kind", ["task", "wrapped", "from_gymnasium", "sync", "async", "box"])
def test_a_seeded_reset_repeats_random_rollouts(kind):
    env = {
        "async": lambda: gymnasium.make_vec("CartPole-v1", 2, "async"),
        "box": lambda: batchsim.make("Pendulum-v1", 2),
    }.get(kind, lambda: races(kind, 2))()

    def actions(seed):
        env.reset(seed=seed)
        return [batchsim.collect(env, "random", 20).actions.tobytes() for _ in range(3)]

    once, again, other = actions(0), actions(0), actions(7)
    env.close()
    assert once == again
    assert len({*once, *other}) == 6


def test_random_play_leaves_a_lane_s_own_draws_alone():
    envs = races("sync", 2), races("sync", 2)
    for env in envs:
        env.reset(seed=0)
    one, other = batchsim.collect(envs[0], "random", 30), batchsim.collect(envs[1], zeros, 30)
    np.testing.assert_array_equal(one.episode_lengths, other.episode_lengths)
    with pytest.raises(ValueError, match='or "random"'):
        batchsim.collect(envs[0], "rnd", 1)
