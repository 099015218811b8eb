"""Arrays that a lane keeps in its heap stay the objects that they are in Python."""

import gymnasium
import numpy as np
import pytest

import batchsim

TABLE, TWIN = np.arange(3.0), np.arange(3.0)
LANES, STEPS, SHOWN = 5, 150, 6


class Shelf(gymnasium.Env):
    """Each step stores, changes or drops one of the arrays in a list, as its generator picks."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (SHOWN,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (3,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.grid, self.position = np.zeros((3, 3)), np.ones(3)
        self.items = [self.position, self.grid[1]]
        self.marked = self.items[1]
        return np.zeros(SHOWN), {}

    def step(self, action):
        pick, place = self.np_random.integers(11), self.np_random.integers(len(self.items))
        item = self.items[place]
        if pick == 0:
            self.items.append(item + action)
        elif pick == 1:
            self.items.append(action)
        elif pick == 2:
            self.items.append(self.grid[:, place % 3])
        elif pick == 3:
            self.items.append(item[::-1])
        elif pick == 4:
            self.items.insert(0, self.position)
        elif pick == 5:
            item += action
        elif pick == 6:
            self.position = self.position + 1 if action[0] > 0 else item
        elif pick == 7:
            self.marked = item
        elif pick == 8:
            self.grid += 1
            self.position[0] -= 1
        elif len(self.items) > 2:
            del self.items[place]
        total, same = np.zeros(3), 0
        for number, each in enumerate(self.items):
            total += (number + 1) * each
            same += (each is self.marked) + 10 * (each is self.position)
        shown = np.array([*total, same, self.grid.sum(), self.marked[0]])
        return shown, 0.0, len(self.items) > 14, False, {}


class Chooser(Shelf):
    """Keeps one of two constant arrays that are equal, or a copy of one."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.items = [TWIN, TABLE, TABLE.copy()]
        self.latest = self.earlier = np.zeros(3)
        return np.zeros(SHOWN), {}

    def step(self, action):
        self.items.append(TABLE if action[0] > 0 else TWIN if action[1] > 0 else TABLE + 0)
        first = self.items.pop(0) if action[2] > -0.8 else self.items[0]
        flags = first is TABLE, first is TWIN, first is self.items[0], self.latest is self.earlier
        self.earlier = self.latest if action[1] > 0 else self.latest.copy()
        return np.array([*first[1:], *flags]), 0.0, len(self.items) > 6, False, {}


@pytest.mark.parametrize("kind", [Shelf, Chooser])
def test_stored_arrays_keep_their_items_and_identity(kind):
    env, alone = batchsim.make(kind, LANES, autoreset_mode="same_step"), []
    env.reset(seed=3)
    for lane in range(LANES):
        alone.append(kind())
        alone[-1].reset(seed=3 + lane)
    for actions in np.random.default_rng(0).uniform(-1, 1, (STEPS, LANES, 3)):
        observations = env.step(actions)[0]
        for each, action, observation in zip(alone, actions, observations, strict=True):
            expected, _, has_ended, *_ = each.step(action.copy())
            np.testing.assert_allclose(observation, each.reset()[0] if has_ended else expected)
