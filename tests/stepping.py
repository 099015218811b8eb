"""Driving envs in tests, and comparing what they return."""

import copy
from contextlib import contextmanager

import numpy as np
from gymnasium.spaces import Box, Discrete

MODES = ("next_step", "same_step", "disabled")
CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
FLAT = (*CLASSIC, "Trading-v0")  # Whose observation is one vector of floats.
GRIDS = (  # One of each family.
    "FrozenLake-v1",
    "Taxi-v4",
    "MiniGrid-Empty-Random-5x5-v0",
    "MiniGrid-DoorKey-5x5-v0",
    "MiniGrid-FourRooms-v0",
    "MiniGrid-LavaCrossingS9N2-v0",
)
GAMES = ("ConnectFour-v3", "SimpleSpread-v4")


def random_actions(env, steps, seed=0):
    """(steps, B, …), from the env's action space."""
    rng, space = np.random.default_rng(seed), env.single_action_space
    shape = (steps, env.num_envs, *space.shape)
    if isinstance(space, Box):
        return rng.uniform(space.low, space.high, shape).astype(np.float32)
    choices = space.n if isinstance(space, Discrete) else space.nvec
    return rng.integers(space.start, space.start + choices, shape)


def play(env, actions):
    """Copies of what each step returned. In disabled mode, every fourth resets the ended lanes."""
    results = []
    for count, row in enumerate(actions, 1):
        results.append(copy.deepcopy(env.step(row)))
        if env.autoreset_mode.value == "Disabled" and count % 4 == 0:
            ended = results[-1][2] | results[-1][3]
            results.append(copy.deepcopy(env.reset(options={"reset_mask": ended})))
    return results


def arrays_in(value, path=""):
    """{where: array} for all the arrays in nested tuples, lists and dicts."""
    if isinstance(value, tuple | list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {} if value is None else {path: np.asarray(value)}
    found = {}
    for key, item in value.items():
        found |= arrays_in(item, f"{path}[{key!r}]")
    return found


def of_lanes(value, lanes):
    """`value`, with only these lanes of each array."""
    return {where: array[lanes] for where, array in arrays_in(value).items()}


def assert_identical(actual, expected):
    """The same structure, dtypes, shapes and bits."""
    actual, expected = arrays_in(actual), arrays_in(expected)
    assert actual.keys() == expected.keys()
    for where, array in actual.items():
        other = expected[where]
        assert (array.dtype, array.shape) == (other.dtype, other.shape), where
        assert array.tobytes() == other.tobytes(), f"{where}: {array} is not {other}"


@contextmanager
def unchanged(env):
    """After the block, `env` goes on exactly as it would have without it."""
    control = copy.deepcopy(env)
    yield
    actions = random_actions(env, 12, seed=99)
    assert_identical(env.observations, control.observations)
    assert_identical(play(env, actions), play(control, actions))
    assert_identical(env.reset(), control.reset())  # The random streams, too.
