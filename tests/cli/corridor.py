"""An ordinary Gymnasium env, for the calls and commands that take one."""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """Walk to the right end. Each is built with a toll of its own."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, length=5, seed=None, render_mode=None):
        self.length, self.render_mode = length, render_mode
        self.toll = 0.1 + np.random.rand() / 100  # noqa: NPY002
        self.prize, self.log, self.weights = 1.0, [], np.ones(2)
        self.observation_space = gymnasium.spaces.Box(-99, 99, (1,))
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = int(self.np_random.integers(2)), 0
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 1 if action else -1
        self.steps += 1
        self.log.append(self.place)
        info = {"mood": "calm"}
        if has_arrived := self.place >= self.length:
            print("arrived")
            info["steps"] = self.steps
        reward = self.prize * self.weights[0] * has_arrived - self.toll
        return np.float32([self.place]), reward, has_arrived, self.steps >= 20, info

    def distance(self):
        return self.length - self.place

    def render(self):
        return np.full((4, 4, 3), 100 + self.place, np.uint8)


def short():
    return Corridor(length=3)
