"""A program: does the named peer play the task, and is its work counted rightly?"""

import itertools
import sys

import gymnasium
import numpy as np

from batchsim.bench.peers import PEERS

LANES, CALLS = 3, 205  # Past the first time limit of Pendulum and of MountainCar.


def recorded(loop):
    """The count of transitions, and (actions, observations, rewards, ended) of every step."""
    step, rows = loop.step, []

    def record(actions):
        result = step(actions)
        values = result
        if isinstance(result, dict):
            values = [result[key] for key in ("obs", "rewards", "terminated", "truncated")]
        ended = np.any(values[2:4], axis=0)
        row = [np.array(each) for each in (actions, values[0], values[1], ended)]
        rows.extend(zip(*row, strict=True) if ended.ndim == 2 else [row])
        return result

    loop.step = record
    return loop.run(calls=-(-CALLS * LANES // loop.rows)).transitions, rows


def state_of(task, seen):
    seen = seen.astype(float)
    if task == "Pendulum-v1":
        return np.array([np.arctan2(seen[1], seen[0]), seen[2]])
    if task == "Acrobot-v1":
        return np.array([*np.arctan2(seen[1:4:2], seen[0:4:2]), *seen[4:]])
    return seen


def check_classic(task, loop):
    counted, rows = recorded(loop)
    env, real = gymnasium.make(task).unwrapped, LANES
    for before, (actions, seen, rewards, ended) in itertools.pairwise(rows):
        for lane in range(LANES):
            env.reset()
            env.state = state_of(task, before[1][lane])
            expected, reward = env.step(actions[lane])[:2]
            follows = np.allclose(seen[lane], expected, atol=1e-4)
            if before[3][lane] and not follows:
                continue  # A row spent on a reset.
            real += 1
            assert follows or ended[lane], (task, seen[lane], expected)
            assert np.isclose(rewards[lane], reward, atol=1e-3), (task, rewards[lane], reward)
    assert counted == real, (task, counted, real)
    if gymnasium.spec(task).max_episode_steps < CALLS or task == "CartPole-v1":
        assert any(row[3].any() for row in rows), f"no episode of {task} ended"


def check_trading(task, loop):
    from batchsim import make

    counted, rows = recorded(loop)
    env, real = make(task, LANES), 0
    env.reset(seed=0)
    for actions, _, rewards, _ in rows:
        _, expected, _, _, info = env.step(actions)
        np.testing.assert_allclose(rewards, expected, atol=1e-12)
        real += np.count_nonzero(~info["first"])
    assert counted == real < LANES * CALLS


if __name__ == "__main__":
    peer = PEERS[sys.argv[1]]
    for task in sys.argv[2:] or peer.tasks:
        for setting, loop in peer.settings(task, LANES):
            (check_trading if task == "Trading-v0" else check_classic)(task, loop)
            print(task, setting)
