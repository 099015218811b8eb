"""Playing a task beside the Gymnasium env that it ports."""

from typing import NamedTuple

import gymnasium
import numpy as np

import batchsim


class Tally(NamedTuple):
    episodes: int
    rewards: set
    observations: list


def play_beside(task, steps, compiled, lanes=2, p=None, **options):
    """Assert that all agrees, from one seed on. `p` are the chances of the random actions."""
    env = batchsim.make(task, lanes, compiled=compiled, **options)
    originals = [gymnasium.make(task, **options) for _ in range(lanes)]
    assert env.single_action_space == originals[0].action_space
    observations, info = env.reset(seed=11)
    for lane, original in enumerate(originals):
        _assert_lane(observations, info, lane, *original.reset(seed=11 + lane))

    episodes, paid, seen, ended = 0, set(), [], np.zeros(lanes, bool)
    for actions in np.random.default_rng(0).choice(env.single_action_space.n, (steps, lanes), p=p):
        observations, rewards, terminated, truncated, info = env.step(actions)
        for lane, original in enumerate(originals):
            if ended[lane]:
                wanted, wanted_info = original.reset()
            else:
                wanted, *outcome, wanted_info = original.step(actions[lane])
                assert [rewards[lane], terminated[lane], truncated[lane]] == outcome
            _assert_lane(observations, info, lane, wanted, wanted_info)
        ended = terminated | truncated
        episodes += ended.sum()
        paid.update(rewards)
        seen.append(observations)
    return Tally(episodes, paid, seen)


def _assert_lane(observations, info, lane, wanted, wanted_info):
    if isinstance(wanted, dict):
        assert observations["direction"][lane] == wanted["direction"]
        np.testing.assert_array_equal(observations["image"][lane], wanted["image"], strict=True)
    else:
        assert observations[lane] == wanted
    for name, value in wanted_info.items():
        assert np.array_equal(info[name][lane], value), name
