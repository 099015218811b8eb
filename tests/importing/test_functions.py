"""Functions that an env makes as it runs, and keeps."""

import functools
import operator
import pickle
from collections import defaultdict

import numpy as np
import pytest
from importing.envs import actions_for, assert_equals_python, played
from importing.test_containers import Keeper

import batchsim
from batchsim.compiler.errors import RuleError


class Planner(Keeper):
    """Its lambdas capture nothing, or only the env."""

    def __init__(self):
        self.weight, self.rank = 2.0, lambda job: job

    def start(self):
        self.values, self.nested = defaultdict(lambda: 1.0), defaultdict(lambda: defaultdict(int))
        self.jobs, self.rank = [3, 1, 2], lambda job: abs(job - self.steps % 4) * self.weight

    def advance(self, action):
        self.values[action] *= 1.5
        self.nested[action][self.steps % 2] += 1
        self.jobs = sorted([*self.jobs[1:], action], key=self.rank)
        return self.values[0], self.nested[1][0], self.jobs[0], len(self.values)


def counter(step):
    total = 0

    def advance(by=1, *, times=step):
        nonlocal total
        total += by * times
        return total

    return advance, lambda: total


class Capturer(Keeper):
    """Its functions capture what differs between lanes, and share a variable."""

    def __init__(self):
        self.ever, _ = counter(1)

    def start(self):
        goal, self.seen = self.np_random.uniform(size=2), []
        seen = self.seen
        self.distance = lambda x: np.abs(goal - x).sum() + len(seen)
        self.add, self.total = counter(int(self.np_random.integers(1, 5)))
        self.rules = [lambda x, n=n: x * n for n in range(3)]
        self.cost = (lambda x: x + 1) if goal[0] < 0.5 else (lambda x: -x)

    def advance(self, action):
        self.add(action), self.seen.append(action)
        return self.distance(action), self.total(), self.rules[action % 3](2), self.cost(action)


def scaled(x, by, *, offset):
    return x * by + offset


class Partial(Keeper):
    def start(self):
        self.price = functools.partial(scaled, self.np_random.random(), offset=self.steps + 3)
        self.draw = functools.partial(self.pick, 5)
        self.second, self.age = operator.itemgetter(1), operator.attrgetter("steps")
        self.counts = defaultdict(functools.partial(float, 2))

    def pick(self, high):
        return self.np_random.integers(high)

    def advance(self, action):
        self.counts[action] += self.age(self)
        least = min([(1, action), (2, 2)], key=self.second)[0]
        return self.price(action), self.draw(), least, self.counts[0]


@pytest.mark.parametrize("kind", [Planner, Capturer, Partial])
def test_each_lane_keeps_its_own(kind):
    env = assert_equals_python(kind, lanes=4)
    copy, actions = pickle.loads(pickle.dumps(env)), actions_for(env, 20)
    plain = batchsim.make(kind, 4, autoreset_mode="same_step", exact=True, compiled=False)
    plain.reset(seed=0)
    plain.restore(env.snapshot())
    wanted = played(env, actions)
    np.testing.assert_array_equal(played(copy, actions), wanted)
    np.testing.assert_allclose(played(plain, actions), wanted)


class Hoarder(Keeper):
    def start(self):
        loads = map(abs, [1, -2] * 20)
        self.load = lambda: next(loads)

    def advance(self, action):
        return self.load(), 0, 0, 0


def test_one_that_cannot_be_kept_is_named():
    line = Hoarder.start.__code__.co_firstlineno + 2
    with pytest.raises(RuleError, match=rf"<lambda> \(.*functions.py, line {line}\), .* a map"):
        batchsim.make(Hoarder, 2).reset(seed=0)
