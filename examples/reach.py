"""The README's env. To time it: batchsim bench examples/reach.py:Reach --lanes 4096"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Reach(gymnasium.Env):
    observation_space, action_space = Box(-9, 9, (2,)), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-1, 1, 2), 0
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position += 0.1 * np.clip(action, -1, 1)
        self.steps += 1
        distance = np.linalg.norm(self.position)
        return self.position.astype(np.float32), -distance, distance < 0.1, self.steps == 50, {}
