"""A program: does the named peer play the task, and is its work counted rightly?"""

import itertools
import sys

import gymnasium
import numpy as np

from batchsim.bench.peers import PEERS
from batchsim.bench.peers.gymnasium_envs import MINATAR

LANES, CALLS = 3, 205  # Past the first time limit of Pendulum and of MountainCar.


def recorded(loop, calls=CALLS):
    """The count of transitions, and (actions, observations, rewards, ended) of every step."""
    step, rows = loop.step, []

    def record(actions):
        result = step(actions)
        values = result
        if isinstance(result, dict):
            values = [result[key] for key in ("obs", "rewards", "terminated", "truncated")]
        ended = np.any([each for each in values[2:4] if each.shape == values[2].shape], axis=0)
        seen = values[0].get("image") if isinstance(values[0], dict) else values[0]
        row = [np.array(each) for each in (actions, seen, values[1], ended)]
        rows.extend(zip(*row, strict=True) if ended.ndim == 2 else [row])
        return result

    loop.step = record
    return loop.run(calls=-(-calls * LANES // loop.rows)).transitions, rows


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


def check_table(task, loop):
    """Every transition is one that Gymnasium's table allows."""
    counted, rows = recorded(loop)
    table, real = gymnasium.make(task).unwrapped.P, LANES
    for before, (actions, seen, rewards, ended) in itertools.pairwise(rows):
        for lane in range(LANES):
            if before[3][lane] and loop._resets_next_step:
                continue
            real += 1
            outcomes = table[before[1][lane].item()][actions[lane]]
            allowed = [each[2] for each in outcomes if ended[lane] or each[1] == seen[lane]]
            assert rewards[lane] in allowed, (task, before[1][lane], actions[lane], seen[lane])
    assert counted == real, (task, counted, real)
    assert any(row[3].any() for row in rows)


def check_grid(task, loop):
    counted, rows = recorded(loop, calls=650)  # Past the longest time limit.
    actions, seen, rewards, ended = map(np.array, zip(*rows, strict=True))
    assert seen.shape[2:4] == (7, 7)
    assert ended.any(axis=0).all()
    assert (rewards[~ended] == 0).all()
    assert counted == ended.size - loop._resets_next_step * ended[:-1].sum()
    changed = (seen[1:] != seen[:-1]).any(axis=(2, 3, 4))
    assert changed[np.isin(actions[1:], (0, 1) if loop._resets_next_step else (1, 2))].mean() > 0.8


def check_connect_four(task, loop):
    """No move is illegal, so a stone is added at each step, and only a line of four ends a game."""
    counted, rows = recorded(loop)
    stones = np.zeros((LANES, 7), int)
    for actions, seen, rewards, ended in rows:
        stones[range(LANES), actions] += 1
        assert stones.max() <= 6
        assert (stones[ended].sum(axis=1) >= 7).all()
        assert (rewards.sum(axis=1) == 0).all()
        stones[ended] = 0
        np.testing.assert_array_equal(seen.sum(axis=(1, 3)), stones)
    assert counted == LANES * len(rows)
    assert sum(row[3].sum() for row in rows) >= LANES * (CALLS // 42)


def check_spread(task, loop):
    counted, rows = recorded(loop)
    actions, seen, rewards, ended = map(np.array, zip(*rows, strict=True))
    assert seen.shape[1:] == (LANES, 3, 18)
    assert counted == ended.size
    assert set(np.diff(np.flatnonzero(ended[:, 0]))) in ({25}, {26})
    assert (rewards < 0).all()
    pushes = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])[actions[1:]]
    gains = (seen[1:, ..., :2] - 0.75 * seen[:-1, ..., :2]) / 0.5
    assert np.isclose(gains, pushes, atol=0.01).mean() > 0.8  # But for collisions and resets.


def check_minatar(task, loop):
    """The player, in the first channel, moves by a cell, and stays at action 0."""
    counted, rows = recorded(loop)
    actions, seen, rewards, ended = map(np.array, zip(*rows, strict=True))
    assert seen.shape[1:4] == (LANES, 10, 10)
    assert counted == ended.size
    assert ended.any() or "Freeway" in task  # That lasts 2,500 steps.
    assert (rewards >= 0).all()
    places = np.argwhere(seen[..., 0])[:, 2:].reshape(-1, LANES, 2)
    moves = np.abs(np.diff(places, axis=0)).sum(axis=2) * ~ended[1:]
    assert (moves == 1).mean() > 0.05
    assert (moves[actions[1:] == 0] == 0).mean() > 0.9  # But for being run over.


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


CHECKS = {
    "Trading": check_trading,
    "FrozenLake": check_table,
    "FrozenLake8x8": check_table,
    "Taxi": check_table,
    "MiniGrid": check_grid,
    "ConnectFour": check_connect_four,
    "SimpleSpread": check_spread,
    **{task.partition("-")[0]: check_minatar for task in MINATAR},
}

if __name__ == "__main__":
    peer = PEERS[sys.argv[1]]
    for task in sys.argv[2:]:
        for setting, loop in peer.settings(task, LANES):
            CHECKS.get(task.partition("-")[0], check_classic)(task, loop)
            print(task, setting)
