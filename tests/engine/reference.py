"""The task `Walk` in a BatchEnv, written again as one plain object for each lane.

It follows docs/envs.md, and shares no code with the engine.
"""

import numpy as np


class ReferenceLane:
    def __init__(self, stack):
        self.stack, self.wind, self.reach = stack, 0.25, 1.5

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def start(self, spread=0.5):
        self.position = self.rng.uniform(-spread, spread, 2)
        self.stamina, self.elapsed = 9, 0
        self.terminated = self.truncated = False
        self.frames = [self.frame()] * self.stack

    def move(self, action, limit):
        """(reward, gust)."""
        gust = self.wind * self.rng.random()
        self.position = self.position + (action.astype(float) + gust)
        self.stamina, self.elapsed = self.stamina - 1, self.elapsed + 1
        self.terminated = abs(self.position[0]) > self.reach
        self.truncated = self.stamina <= 0 or self.elapsed == limit
        self.frames = [*self.frames[1:], self.frame()]
        return self.position[1], gust

    def set(self, name, value):
        setattr(self, name, value)
        older = self.frames[:-1] if self.elapsed else [self.frame()] * (self.stack - 1)
        self.frames = [*older, self.frame()]

    def frame(self):
        return np.array([*self.position, self.stamina], np.float32)

    @property
    def ended(self):
        return self.terminated or self.truncated

    @property
    def observation(self):
        return np.concatenate(self.frames)


class Reference:
    def __init__(self, num_envs, autoreset_mode, frame_stack, max_episode_steps, rescale_action):
        self.lanes = [ReferenceLane(frame_stack) for _ in range(num_envs)]
        self.mode, self.limit, self.rescale = autoreset_mode, max_episode_steps, rescale_action

    def each(self, name):
        return np.array([getattr(lane, name) for lane in self.lanes])

    def reset(self, seeds, mask, options):
        for lane, seed, chosen in zip(self.lanes, seeds, mask, strict=True):
            if chosen and seed is not None:
                lane.seed(seed)
            if chosen:
                lane.start(**options)
        return self.each("observation")

    def step(self, actions):
        if self.rescale:
            low, high = self.rescale
            actions = (actions - (low + high) / 2) / ((high - low) / 2)
        rows = [self._step(lane, action) for lane, action in zip(self.lanes, actions, strict=True)]
        rewards, terminated, truncated, gusts, finals = map(np.array, zip(*rows, strict=True))
        first = self.each("elapsed") == 0
        info = {"first": first, "gust": gusts}
        if self.mode == "same_step":
            info |= {"final_obs": finals[first], "final_info": {"gust": gusts[first]}}
            info |= {"_final_obs": first, "_final_info": first}
        return self.each("observation"), rewards, terminated, truncated, info

    def _step(self, lane, action):
        reward = gust = 0.0
        if not lane.ended:
            reward, gust = lane.move(action, self.limit)
        elif self.mode == "next_step":
            lane.start()
        row = reward, lane.terminated, lane.truncated, gust, lane.observation
        if lane.ended and self.mode == "same_step":
            lane.start()
        return row
