"""Observations in Dicts and Tuples, and infos under any keys, against Gymnasium's vector env."""

import gymnasium
import numpy as np
import pytest
from engine.nested import assert_same
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Sequence, Text, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import batchsim
from batchsim.compiler.errors import RuleError
from batchsim.support.infos import InfoEntry

ARM = Dict([("z", Box(-99, 99, (2,), np.int16)), ("a", Tuple([Discrete(9), MultiBinary(2)]))])
SPACE = Tuple([Discrete(9, start=-1), ARM, Box(-99, 99, ())])


def shown(count):
    arm = {"a": (count, [count % 2, 1]), "z": np.array([count, -count])}
    return count - 1, arm, count / 4


class Counting(gymnasium.Env):
    observation_space, action_space = SPACE, Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return shown(0), {"the count": 0}

    def step(self, action):
        self.count += int(action)
        info = {"the count": self.count}
        if self.count % 2:
            info |= {7: 0.5, "by": {"odd": self.count}}
        elif self.count == 2:
            info["by"] = {"two": True}
        return shown(self.count), 1.0, self.count > 4, False, info


class Count(batchsim.Task):
    observation_space, action_space = SPACE, Discrete(3)

    class State:
        _count: int

    class Info:
        _count: int
        _half: float
        _odd: int
        _is_odd: bool
        _is_two: bool

    def info_entries(self):
        return {
            "_count": InfoEntry(("the count",)),
            "_half": InfoEntry((7,), "_is_odd"),
            "_odd": InfoEntry(("by", "odd"), "_is_odd"),
            "_is_two": InfoEntry(("by", "two"), "_is_two"),
        }

    def reset(state):
        pass

    def step(state, action, info):
        state._count += action
        info._is_odd, info._is_two = state._count % 2 == 1, state._count == 2
        if info._is_odd:
            info._half, info._odd = 0.5, state._count
        return 1.0, state._count > 4

    def observe(state):
        return shown(state._count)


def assert_same_info(ours, theirs):
    """A key that no lane has is left out by Gymnasium, and one that all have needs no mask."""
    for key in (key for key in ours if not str(key).startswith("_") and key != "first"):
        mask = ours.get(f"_{key}", np.ones(20, bool))
        np.testing.assert_array_equal(mask, theirs.get(f"_{key}", False))
        if isinstance(ours[key], dict):
            assert_same_info(ours[key], theirs.get(key, {}))
        elif mask.any():
            np.testing.assert_array_equal(ours[key][mask], theirs[key][mask], strict=True)
    assert {key for key in theirs if not str(key).startswith("_")} <= ours.keys()


@pytest.mark.parametrize("compiled", [True, False])
def test_steps_are_those_of_gymnasiums_vector_env(compiled):
    ours, theirs = batchsim.make(Count, 20, compiled=compiled), SyncVectorEnv([Counting] * 20)
    assert ours.observation_space == theirs.observation_space
    results = [(ours.reset(seed=0), theirs.reset(seed=0))]
    for actions in np.random.default_rng(0).integers(3, size=(12, 20)):
        results.append((ours.step(actions), theirs.step(actions)))
    for own, other in results:
        assert_same(own[0], other[0])
        assert_same_info(own[-1], other[-1])
    assert_same(ours.observations, other[0])
    assert ours.lane(3).observation[1]["a"][0] == other[0][1]["a"][0][3]


def test_final_observations_and_infos_are_nested_too():
    ours = batchsim.make(Count, 20, autoreset_mode="same_step")
    theirs = SyncVectorEnv([Counting] * 20, autoreset_mode=AutoresetMode.SAME_STEP)
    ours.reset(seed=0), theirs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(3, size=(12, 20)):
        own, other = ours.step(actions)[4], theirs.step(actions)[4]
        for lane in np.flatnonzero(own["_final_obs"]):
            expected = SPACE[1]["z"].dtype.type(other["final_obs"][lane][1]["z"])
            np.testing.assert_array_equal(own["final_obs"][1]["z"][lane], expected, strict=True)
        for key in ("_7", "_by"):
            expected = other.get("final_info", {}).get(key, False)
            np.testing.assert_array_equal(own["final_info"][key], expected)


def test_nested_observations_are_stacked_and_restored():
    env = batchsim.make(Count, 2, frame_stack=2, compiled=False)
    env.reset(seed=0)
    stacked = env.step([1, 2])[0]
    assert stacked in env.observation_space
    assert stacked[1]["a"][0].tolist() == [[0, 1], [0, 2]]
    snapshot = env.snapshot()
    env.step([1, 1])
    env.restore(snapshot)
    assert_same(env.observations, stacked)


def test_out_is_nested_like_the_space():
    class Filled(Count):
        observation_space = Tuple([Box(0, 9, (2,)), Dict(a=Box(0, 9, (1,)))])

        def observe(state, out):
            out[0][1] = state._count
            out[1]["a"][0] = 3

    first, second = batchsim.make(Filled, 1).reset()[0]
    assert (first.tolist(), second["a"].tolist()) == ([[0, 0]], [[3]])


@pytest.mark.parametrize(
    ("space", "wrapper"),
    [
        (Dict(image=Box(0, 1, (2,)), mission=Text(9)), "ImgObsWrapper"),
        (Tuple([Discrete(2), Sequence(Discrete(2))]), r"part \[1\] .*FilterObservation"),
        (Text(9), "FlattenObservation"),
        (Sequence(Discrete(2)), "TransformObservation"),
        (gymnasium.Space(), "TransformObservation"),
    ],
)
def test_other_spaces_are_refused_with_the_wrapper_that_mends_them(space, wrapper):
    with pytest.raises(TypeError, match=wrapper):
        batchsim.make(type("Odd", (Count,), {"observation_space": space}))


def test_a_misshapen_observation_is_refused_by_its_path():
    class Short(Count):
        def observe(state):
            return 0, {"a": (1,), "z": (1, 1)}, 0.0

    with pytest.raises(RuleError, match=r"tuple of 2 items for .*\[1\]\['a'\]"):
        batchsim.make(Short, compiled=False).reset()
