"""What the timing loop counts, and what it feeds an env."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from batchsim import make
from batchsim.bench import timing
from batchsim.bench.ceiling import streaming_rate, traffic
from batchsim.bench.stepping import env_loop
from batchsim.bench.timing import POOL, ROUNDS, TimedLoop, action_pool, made_legal, race


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(("mode", "real"), [("next_step", 6), ("same_step", 8), ("disabled", 8)])
@pytest.mark.parametrize("lanes", [1, 5])
def test_reset_rows_are_not_work(lanes, mode, real, copy):
    loop = env_loop(make("CartPole-v1", lanes, autoreset_mode=mode, max_episode_steps=3, copy=copy))
    # The first run stops just before a reset row.
    assert loop.run(calls=3).transitions + loop.run(calls=5).transitions == real * lanes


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_every_counted_transition_earned_its_reward(mode):
    env = make("CartPole-v1", 37, autoreset_mode=mode)
    step, rewards = env.step, []

    def recorded(actions):
        result = step(actions)
        rewards.append(result[1].sum())
        return result

    env.step = recorded
    tally = env_loop(env).run(calls=200)
    assert tally.transitions == sum(rewards)
    assert (tally.transitions < 200 * 37) == (mode == "next_step")


def test_a_rate_is_transitions_over_the_time_in_step(monkeypatch):
    now = [0.0]

    class Flags:
        def __or__(self, other):
            now[0] += 7.0  # Counting is slow, and must not be charged to the simulator.
            return np.array([True, False, False, False])

    def step(actions):
        now[0] += 2.0
        return None, None, Flags(), None, {}

    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])
    assert TimedLoop(step, [0], 4, resets_next_step=True).sample(100.0) == 3 / 2


def test_runners_take_turns_and_a_failed_one_is_left_out():
    turns = []

    class Runner:
        def __init__(self, rate):
            self.rate = rate

        def sample(self, seconds):
            turns.append((self.rate, seconds))
            return self.rate

    assert race({"a": Runner(1.0), "b": Runner(2.0)}, ROUNDS) == {
        "a": [1.0] * ROUNDS,
        "b": [2.0] * ROUNDS,
    }
    assert turns == [(1.0, 1), (2.0, 1)] * ROUNDS
    assert list(race({"a": Runner(1.0), "broken": Runner(math.nan)}, 1)) == ["a"]


@pytest.mark.parametrize(
    "space", [Discrete(3, start=-1), MultiDiscrete([2, 5]), Box(-2, 2, (3,)), Box(0, np.inf, (1,))]
)
def test_the_pool_holds_varied_legal_actions(space):
    pool = action_pool(space, 40)
    assert len({batch.tobytes() for batch in pool}) == POOL
    np.testing.assert_array_equal(pool, action_pool(space, 40))
    for batch in pool:
        assert len(batch) == 40
        assert batch.flags.carray  # Or else `step` would be timed copying them.
        assert all(row in space for row in batch)


def test_traffic_is_what_a_step_must_read_and_write():
    state, action, results = 4 * 8 + 4 + 1, 8, 4 * 4 + 8 + 3
    moved = 2 * state + action + results
    assert traffic(make("CartPole-v1", 8)) == (moved, moved - state)
    assert traffic(make("CartPole-v1", 8, state_dtype="float32")).moved == moved - 2 * 16
    assert traffic(make("CartPole-v1", 8, autoreset_mode="same_step")).moved == moved + 16
    assert traffic(make("CartPole-v1", 8, gravity=np.arange(8.0))).moved == moved + 8
    assert traffic(make("CartPole-v1", 8, frame_stack=4)).moved > moved + 3 * 16


def test_traffic_leaves_out_the_bars_that_a_step_does_not_read():
    short, long = (traffic(make("Trading-v0", 2, n_days=days)) for days in (30, 300))
    assert short == long
    assert short.moved > 4 * 85


@pytest.mark.parametrize(("working_set", "threads"), [(1, 1), (100_003, 3)])
def test_any_working_set_can_be_streamed(working_set, threads):
    assert 0 < streaming_rate(working_set, threads) < math.inf


def test_masked_actions_are_drawn_again_evenly_from_the_legal_ones():
    space = MultiDiscrete([3, 4], start=[0, -1])
    (actions, *_), rng = action_pool(space, 3000, (2,)), np.random.default_rng(0)
    masks = np.broadcast_to(np.array([1, 0, 1, 0, 1, 1, 1], bool), (3000, 2, 7))
    legal = made_legal(actions, masks, space, rng)
    assert legal.shape == (3000, 2, 2)
    for part, expected in enumerate([[0, 2], [0, 1, 2]]):
        values, counts = np.unique(legal[..., part], return_counts=True)
        assert values.tolist() == expected
        np.testing.assert_allclose(counts, 6000 / len(expected), rtol=0.1)
    assert (actions[..., 0] == 1).any()  # The pool is left as it was.
