"""A task's State may hold lists, dicts, strings and objects."""

import copy
import pickle
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import batchsim

both = pytest.mark.parametrize("compiled", [True, False])


@dataclass
class Job:
    size: int
    waited: int = 0


class Shop(batchsim.Task):
    observation_space, action_space = Box(-1, 1e6, (7,), np.float64), Discrete(3)
    max_episode_steps, kept = 9, ("served",)

    class State:
        queue: list[Job]
        current: Job | None = None
        recent = deque(maxlen=3)
        served = {"small": 0, "large": 0}
        phase = "idle"
        places: list
        place = np.zeros(2)

    def reset(state, rng):
        state.queue.append(Job(rng.integers(1, 4)))

    def step(state, action, rng):
        for job in state.queue:
            job.waited += 1
        if action == 0:
            state.queue.append(Job(rng.integers(1, 6)))
        elif state.current is None and state.queue:
            state.current, state.phase = state.queue[0], "busy"
        elif state.current is not None:
            state.queue.remove(state.current)
            state.served["large" if state.current.size > 2 else "small"] += 1
            state.recent.append(state.current.waited)
            state.current, state.phase = None, "idle"
        state.place = state.place + 1
        state.places.append(state.place)
        return -len(state.queue), False

    def observe(state):
        waited = -1 if state.current is None else state.current.waited
        first = state.places[0][0] if state.places else 0
        counts = state.served["small"], state.served["large"]
        return len(state.queue), waited, sum(state.recent), *counts, state.phase == "busy", first

    def add(state, size):
        state.queue.append(Job(size))
        return len(state.queue)


def played(env, steps, seed=0):
    actions = np.random.default_rng(seed).integers(0, 3, (steps, env.num_envs))
    return np.array([env.step(each)[0] for each in actions])


def started(compiled=True):
    env = batchsim.make(Shop, 18, compiled=compiled)
    env.reset(seed=1)
    return env


def test_compiled_objects_act_as_pythons():
    ours, plain = (played(started(flag), 45) for flag in (True, False))
    np.testing.assert_array_equal(ours, plain)
    assert ours[..., 1].max() > 2  # The job in hand is the one in the queue.
    assert ours[-1, :, 3:5].sum(axis=1).max() > 4  # More than one episode can serve.
    assert set(np.unique(ours[..., 6])) == {0, 1}  # A field's array was copied.


@both
def test_a_seed_starts_kept_objects_anew(compiled):
    env = started(compiled)
    wanted = played(env, 25)
    env.reset(seed=1)
    np.testing.assert_array_equal(played(env, 25), wanted)


@both
def test_objects_are_read_set_and_copied(compiled, tmp_path):
    env = started(compiled)
    env.set_attr("queue", [Job(7), Job(8)])
    assert env.call_lane(2, "add", 9) == 3
    assert [len(queue) for queue in env.get_attr("queue")[:3]] == [2, 2, 3]
    assert env.lane(2).state.queue[-1] == Job(9)
    env.copy_lanes(2, [0])
    assert env.observations[:2, 0].tolist() == [3, 2]
    played(env, 4)
    env.snapshot().save(tmp_path / "shop.npz")
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), started(not compiled)]
    copies[-1].restore(batchsim.load_snapshot(tmp_path / "shop.npz"))
    wanted = played(env, 12, 1)
    for each in copies:
        np.testing.assert_array_equal(played(each, 12, 1), wanted)


def test_only_state_holds_objects():
    class Named(Shop):
        class Params:
            label = "x"

    with pytest.raises(TypeError, match="label must be a number"):
        batchsim.make(Named)
