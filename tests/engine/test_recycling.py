"""Large outputs reuse memory, but never any that the caller can still see."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import batchsim

LANES = 300_000  # Their observations are large.


@pytest.mark.parametrize("keep", [lambda a: a, lambda a: a[5:9].T, memoryview, np.from_dlpack])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_whatever_is_kept_of_an_array_stays_as_it_was(keep, mode):
    env, actions = batchsim.make("CartPole-v1", LANES, autoreset_mode=mode), np.ones(LANES, int)
    kept = keep(env.reset(seed=0)[0])
    before = np.array(kept)
    for _ in range(4):
        env.step(actions)
    np.testing.assert_array_equal(kept, before)


def test_the_memory_of_a_dropped_array_is_used_again():
    env = batchsim.make("CartPole-v1", LANES)
    address = env.reset(seed=0)[0].ctypes.data
    other = np.empty((LANES, 4), np.float32)
    assert env.step(np.ones(LANES, int))[0].ctypes.data == address != other.ctypes.data


class Painter(batchsim.Task):
    """Its lanes are so large that a block has few."""

    observation_space = Dict(picture=Box(0, 99, (32, 32)), count=Discrete(99))
    action_space = Discrete(3)

    class State:
        count: int

    def reset(state):
        state.count = 1

    def step(state, action):
        state.count += action
        return 0.0, state.count > 4

    def observe(state):
        return {"picture": np.full((32, 32), state.count), "count": state.count}


@pytest.mark.parametrize("lanes", [3, 70])
def test_large_final_observations_are_whole(lanes):
    env = batchsim.make(Painter, lanes, autoreset_mode="same_step", frame_stack=2)
    counts = env.reset(seed=0)[0]["count"]
    for actions in np.random.default_rng(0).integers(3, size=(12, lanes)):
        seen, _, ended, _, info = env.step(actions)
        reached = np.stack([counts[:, 1], counts[:, 1] + actions], axis=1)
        pictures, counts = info["final_obs"]["picture"], seen["count"]
        assert (pictures[ended] == reached[ended, :, None, None]).all()
        assert (seen["picture"] == counts[..., None, None]).all()

    rollout = batchsim.collect(env, lambda seen: np.ones(lanes, int), 9)
    expected = rollout.observations["count"][..., 1] + 1
    assert (rollout.next_observations["picture"][:, :, 1] == expected[..., None, None]).all()


@pytest.mark.parametrize("lanes", [2, 600])
def test_many_infos_each_keep_their_own_values(lanes):
    declared = {f"entry{n}": n if n % 2 else n + 0.5 for n in range(70)}

    class Chatty(batchsim.Task):
        observation_space, action_space = Discrete(1), Discrete(2)
        State, Info = type("State", (), declared), type("Info", (), declared)

        def reset(state):
            pass

        def step(state):
            state.entry69 += 1
            return 0.0, False

        def observe(state):
            return 0

    env = batchsim.make(Chatty, lanes)
    env.reset(seed=0)
    infos = [env.step(np.zeros(lanes, int))[4] for _ in range(5)]
    for steps, info in enumerate(infos, 1):
        for name, value in (declared | {"entry69": 69 + steps}).items():
            np.testing.assert_array_equal(info[name], np.full(lanes, value), strict=True)
