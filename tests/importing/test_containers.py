"""Containers, dates and iterators that an env keeps from step to step."""

import bisect
import datetime
import heapq
import itertools
import pickle
import queue
import random
from collections import Counter, OrderedDict, defaultdict, deque

import gymnasium
import numpy as np
import pytest
from importing.envs import actions_for, assert_equals_python, played

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
CELLS = set(itertools.product(range(4), repeat=2))
LOADS = [3, 1, 4, 1, 5]


class Keeper(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1e9, 1e9, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.start()
        return np.zeros(4), {}

    def step(self, action):
        self.steps += 1
        return np.array(self.advance(int(action)), np.float64), 0.0, self.steps > 16, False, {}


class Explorer(Keeper):
    def __init__(self):
        self.visits, self.ever, self.free = defaultdict(int), set(), CELLS.copy()

    def start(self):
        self.place, self.tools = (0, 0), {"axe", "map", "rope", "lamp", "key", "tent"}

    def advance(self, action):
        self.place = self.place[0] + MOVES[action][0], self.place[1] + MOVES[action][1]
        self.visits[self.place] += 1
        self.ever.add(self.place)
        self.free.remove(cell := random.choice(list(self.free)))
        if len(self.free) < 3:
            self.free |= CELLS - {cell}
        forgotten = self.ever.pop()[0] if self.steps % 5 == 0 else 0
        tool = ord(self.tools.pop()[0]) if self.steps % 3 == 0 else 0
        return self.visits[self.place], forgotten, 4 * cell[0] + cell[1], tool


class Office(Keeper):
    def __init__(self):
        self.numbers, self.shifts = itertools.count(5), itertools.cycle([3, 1, 2])
        self.recent, self.waiting = OrderedDict(), queue.Queue()

    def start(self):
        self.now, self.line = datetime.datetime(2024, 2, 27, 6), deque(maxlen=5)

    def advance(self, action):
        self.now += datetime.timedelta(hours=5) * action
        self.recent[key := self.now.hour % 14] = next(self.numbers) * next(self.shifts)
        self.recent.move_to_end(key)
        if len(self.recent) > 9:
            self.recent.popitem(last=False)
        self.line.append(action)
        self.waiting.put(action)
        served = self.waiting.get() if self.waiting.qsize() > 3 else -1
        return self.now.day, next(iter(self.recent.values())), sum(self.line), served


class Latecomer(Keeper):
    """It changes its containers so late that only compiling finds that out."""

    def __init__(self):
        self.age, self.seen, self.counts, self.heap = 0, defaultdict(int), Counter([1]), [5, 6]
        self.ordered, self.ring, self.stock = [1, 9], deque(range(4)), dict.fromkeys(range(4))

    def start(self):
        self.age += 1

    def advance(self, action):
        if self.age > 2:
            self.seen[action], self.counts.update([action]), self.ring.rotate(action)
            heapq.heappush(self.heap, action), bisect.insort(self.ordered, action)
            self.stock.pop(action, None)
        sizes = len(self.seen) + 10 * len(self.stock)
        return sizes, self.counts[1], self.ring[0], self.heap[0] + self.ordered[1]


def demand(rng, scale=2.0):
    while True:
        for day in range(3):
            yield day * scale + rng.random()
        yield -1.0


class Market(Keeper):
    def __init__(self):
        self.loads = iter(LOADS)

    def start(self):
        self.demand = demand(self.np_random)
        self.first = next(self.demand)

    def advance(self, action):
        if (load := next(self.loads, None)) is None:
            self.loads, load = iter(LOADS), action
        return next(self.demand), load, self.first, 0


@pytest.mark.parametrize("kind", [Explorer, Office, Latecomer, Market])
def test_each_lane_keeps_its_own(kind):
    env = assert_equals_python(kind, lanes=6)
    copy, actions = pickle.loads(pickle.dumps(env)), actions_for(env, 6)
    np.testing.assert_array_equal(played(copy, actions), played(env, actions))


def test_a_generator_that_compiled_code_has_made_goes_on_in_python():
    env = assert_equals_python(Market, lanes=2, steps=20)
    ahead = [next(generator) for generator in env.get_attr("demand")]
    np.testing.assert_allclose(env.step([0, 0])[0][:, 0], ahead)
