"""Small Gymnasium envs with all kinds of state, and what a lane must equal."""

import copy
import random
from collections import deque

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


class Walker(gymnasium.Env):
    """Numbers, an array, a history that only `render` reads, and an info that comes and goes."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}
    observation_space, action_space = Box(-99, 99, (3,), np.float32), Discrete(3)

    def __init__(self, gain=1.0, length=7, render_mode=None):
        self.gain, self.length, self.render_mode = gain, length, render_mode
        self.position, self.episodes, self.bonus, self.trail = None, 0, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        if options:
            self.position[:] = options["start"]
        self.steps, self.episodes = 0, self.episodes + 1
        return self._seen(), {"episodes": self.episodes}

    def step(self, action):
        self.position[action % 2] += self.gain * self.np_random.normal()
        self.steps += 1
        self.trail.append(float(self.position[0]))
        info = {"episodes": self.episodes, "bonus": self.bonus}
        if has_ended := abs(self.position[0]) > 2:
            info["end"] = {"steps": self.steps}
        return (
            self._seen(),
            -self.position @ self.position,
            has_ended,
            self.steps >= self.length,
            info,
        )

    def _seen(self):
        return np.append(self.position, self.episodes)

    def push(self, by):
        self.position = self.position + by
        return self.steps

    def render(self):
        return np.full((2, len(self.trail) + 1, 3), self.steps, np.uint8)


class Parcel:
    made = 0

    def __init__(self, depot, weight):
        Parcel.made += 1
        self.depot, self.weight, self.number, self.state = depot, weight, Parcel.made, "new"

    def age(self):
        self.state = "late" if self.state == "waiting" else "waiting"
        self.depot.aged += 1


class Depot(gymnasium.Env):
    """Objects with identity in containers that vary, global generators, and a class's counter."""

    observation_space, action_space = Box(0, 1e6, (6,), np.float64), Discrete(3)

    def __init__(self):
        self.queue, self.held, self.aged, self.counts = deque(), None, 0, {}

    def reset(self, *, seed=None, options=None):
        self.queue.clear()
        self.held, self.time = None, 0
        return self._seen(), {}

    def step(self, action):
        self.time += 1
        for _ in range(random.randint(0, 2)):
            self.queue.append(Parcel(self, np.random.rand()))  # noqa: NPY002
        if action == 0 and self.queue:
            self.held = self.queue[-1]
        elif action == 1 and self.held is not None:
            self.held.age()
        elif self.queue:
            number = self.queue.popleft().number % 4
            self.counts[number] = self.counts.get(number, 0) + 1
        return self._seen(), sum(x.weight for x in self.queue), self.time == 12, False, {}

    def _seen(self):
        late = sum(x.state == "late" for x in self.queue)
        newest = self.queue[-1].number if self.queue else 0
        return np.array(
            [len(self.queue), late, self.aged, newest, self.counts.get(1, 0), self.time], float
        )


def alone(build, seed, actions):
    """(observation, reward, terminated, truncated) of one env, reset at once where it ends."""
    states = np.random.get_state(), random.getstate(), Parcel.made  # noqa: NPY002
    env = build()
    np.random.seed(seed), random.seed(seed)  # noqa: NPY002
    rows = [(copy.deepcopy(env.reset(seed=seed)[0]), 0, False, False)]
    for action in actions:
        seen, reward, terminated, truncated, _ = env.step(copy.deepcopy(action))
        seen = env.reset()[0] if terminated or truncated else seen
        rows.append((copy.deepcopy(seen), reward, terminated, truncated))
    np.random.set_state(states[0]), random.setstate(states[1])  # noqa: NPY002
    Parcel.made = states[2]
    return rows


def actions_for(env, steps):
    env.action_space.seed(0)
    return np.array([env.action_space.sample() for _ in range(steps)])


def played(env, actions):
    """The observations and rewards of these steps, side by side."""
    results = [env.step(each)[:2] for each in actions]
    return np.array([np.column_stack((seen.reshape(len(seen), -1), got)) for seen, got in results])


def _leaves(value):
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    return [x for part in value for x in _leaves(part)] if isinstance(value, tuple) else [value]


def assert_equals_python(build, lanes=18, steps=40, seed=5, **options):
    env = batchsim.make(build, lanes, autoreset_mode="same_step", exact=True, **options)
    actions = actions_for(env, steps)
    got = [(env.reset(seed=seed)[0], np.zeros(lanes), *np.zeros((2, lanes), bool))]
    got += [env.step(each)[:4] for each in actions]
    for lane in range(lanes):
        for step, row in enumerate(alone(build, seed + lane, actions[:, lane])):
            for ours, theirs in zip(_leaves(got[step]), _leaves(row), strict=True):
                where = f"lane {lane}, step {step}"
                np.testing.assert_allclose(ours[lane], theirs, 1e-5, 1e-6, err_msg=where)
    return env


def repeatable(build):
    """For a constructor that draws from the global generators: every env is built alike."""

    def built():
        np.random.seed(0), random.seed(0)  # noqa: NPY002
        return build()

    return built
