"""Next-hop routing when links fail."""

from collections import deque

import gymnasium as gym
import numpy as np

LINKS = [
    ("SEA", "SFO", 7),
    ("SEA", "DEN", 11),
    ("SFO", "LAX", 4),
    ("SFO", "DEN", 10),
    ("LAX", "HOU", 14),
    ("DEN", "CHI", 9),
    ("DEN", "HOU", 9),
    ("HOU", "ATL", 7),
    ("CHI", "ATL", 6),
    ("CHI", "NYC", 8),
    ("ATL", "NYC", 8),
]


def bfs(graph, source, target):
    frontier = deque([(source, [source])])
    seen = {source}
    while frontier:
        node, path = frontier.popleft()
        if node == target:
            return path
        for nxt in graph[node]:
            if nxt not in seen:
                seen.add(nxt)
                frontier.append((nxt, path + [nxt]))
    return None


class RoutingEnv(gym.Env):
    def __init__(self):
        self.nodes = sorted({n for u, v, _ in LINKS for n in (u, v)})
        self.index = {n: i for i, n in enumerate(self.nodes)}
        self.latency = {tuple(sorted((u, v))): ms for u, v, ms in LINKS}
        self.usage = {}
        self.action_space = gym.spaces.Discrete(4)
        self.observation_space = gym.spaces.MultiDiscrete([len(self.nodes)] * 2 + [5])

    def _state(self):
        return np.array([self.index[self.at], self.index[self.dst], len(self.graph[self.at])])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        while True:
            self.graph = {n: [] for n in self.nodes}
            for u, v, _ in LINKS:
                if self.np_random.uniform() > 0.15:
                    self.graph[u].append(v)
                    self.graph[v].append(u)
            self.at, self.dst = self.np_random.choice(self.nodes, 2, replace=False).tolist()
            self.shortest = bfs(self.graph, self.at, self.dst)
            if self.shortest:
                break
        self.ttl = 20
        return self._state(), {"src": self.at, "dst": self.dst, "min_hops": len(self.shortest) - 1}

    def step(self, action):
        self.ttl -= 1
        neighbours = self.graph[self.at]
        if action >= len(neighbours):
            return self._state(), -2.0, False, self.ttl == 0, {"dropped": "no such port"}
        before = len(bfs(self.graph, self.at, self.dst))
        link = tuple(sorted((self.at, neighbours[action])))
        self.usage[link] = 0.9 * self.usage.setdefault(link, 0) + 1
        self.at = neighbours[action]
        progress = before - len(bfs(self.graph, self.at, self.dst))
        reward = progress - (self.latency[link] + 0.2 * self.usage[link]) / 10
        arrived = self.at == self.dst
        return (
            self._state(),
            reward + 10 * arrived,
            arrived,
            self.ttl == 0,
            {"link": "-".join(link)},
        )
