"""Large outputs reuse memory, but never any that the caller can still see."""

import weakref

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from stepping import arrays_in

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


def small_env(mode="same_step"):
    env = batchsim.make(Painter, 9, autoreset_mode=mode)
    env.reset(seed=0)
    return env, np.ones(9, int)


@pytest.mark.parametrize("keep", [lambda a: a, lambda a: a[2:].T, memoryview, np.from_dlpack])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_any_one_output_of_a_small_batch_may_be_kept(keep, mode):
    for name in arrays_in(small_env(mode)[0].step(np.ones(9, int))):
        env, actions = small_env(mode)
        env.step(actions)
        kept = keep(arrays_in(env.step(actions))[name])
        for _ in range(4):
            arrays = arrays_in(env.step(actions)).values()
            assert not any(np.shares_memory(np.asarray(kept), array) for array in arrays), name
            del arrays


def test_a_small_batch_uses_its_arrays_again_unless_they_were_changed():
    def is_reused_after(change):
        env, actions = small_env()
        seen = env.step(actions)[0]["picture"]
        address, _ = id(seen), change(seen)
        del seen
        seen = env.step(actions)[0]["picture"]
        assert (seen.shape, seen.flags.writeable) == ((9, 32, 32), True)
        return id(seen) == address

    assert is_reused_after(lambda array: None)
    assert not is_reused_after(lambda array: array.setflags(write=False))
    assert not is_reused_after(lambda array: array.resize(32, 9, 32))
    assert not is_reused_after(lambda array: array.resize(1, 1, 1, 9, 32, 32))
    assert not is_reused_after(weakref.ref)
    assert not is_reused_after(lambda array: array.base)


def test_a_caller_may_keep_results_at_random():
    (env, actions), rng, kept = small_env(), np.random.default_rng(0), []
    for _ in range(2500):
        arrays = list(arrays_in(env.step(actions)).values())
        if rng.random() < 0.1:
            chosen = arrays[rng.integers(len(arrays))][1:]
            kept = [*kept[-rng.integers(1, 4) :], (chosen, chosen.copy())]
        assert all(np.array_equal(*pair) for pair in kept)
