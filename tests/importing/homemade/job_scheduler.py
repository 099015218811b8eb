from __future__ import annotations

import heapq
import itertools
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
from gymnasium import spaces


@dataclass(order=True)
class Job:
    finish: float
    uid: int
    cores: int = field(compare=False)
    runtime: float = field(compare=False)
    submitted: float = field(compare=False)


class ClusterEnv(gym.Env[np.ndarray, int]):
    """Event-driven batch scheduler.

    Action ``i < window`` starts the i-th queued job; action ``window`` waits.
    """

    def __init__(self, config: dict | None = None) -> None:
        self.cfg = {"cores": 16, "window": 4, "jobs": 30, **(config or {})}
        self.action_space = spaces.Discrete(self.cfg["window"] + 1)
        self.observation_space = spaces.Box(0.0, np.inf, (3 * self.cfg["window"] + 2,))
        self._rng = np.random.default_rng()

    def _workload(self):
        t, ids = 0.0, itertools.count()
        for _ in range(self.cfg["jobs"]):
            t += self._rng.exponential(2.0)
            cores = 2 ** int(self._rng.integers(4))
            yield Job(float("inf"), next(ids), cores, self._rng.lognormal(1.5, 0.6), t)

    @property
    def free_cores(self) -> int:
        return self.cfg["cores"] - sum(j.cores for j in self.running)

    def reset(self, *, seed: int | None = None, options: dict | None = None):
        super().reset(seed=seed)
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.future: list[Job] = list(self._workload())
        self.queue: list[Job] = []
        self.running: list[Job] = []
        self.now = 0
        self._advance()
        return self._observe(), {}

    def _advance(self) -> None:
        events = [j.submitted for j in self.future[:1]] + [j.finish for j in self.running[:1]]
        self.now = min(events, default=self.now + 1)
        while self.running and self.running[0].finish <= self.now:
            heapq.heappop(self.running)
        while self.future and self.future[0].submitted <= self.now:
            self.queue.append(self.future.pop(0))

    def _observe(self) -> np.ndarray:
        slots = np.zeros((self.cfg["window"], 3))
        for i, job in enumerate(self.queue[: self.cfg["window"]]):
            slots[i] = job.cores, job.runtime, self.now - job.submitted
        return np.append(slots.ravel(), [self.free_cores, len(self.queue)]).astype(np.float32)

    def step(self, action: int):
        try:
            job = self.queue[: self.cfg["window"]][action]
        except IndexError:
            job = None

        reward = 0.0
        if job is not None and job.cores <= self.free_cores:
            del self.queue[action]
            job.finish = self.now + job.runtime
            heapq.heappush(self.running, job)
        else:
            before, backlog = self.now, sum(1 / j.runtime for j in self.queue)
            self._advance()
            reward = -(self.now - before) * backlog
        done = not (self.future or self.queue)
        return self._observe(), reward, done, self.now > 250, {"clock": self.now}
