"""Every kind of action reaches a rule as SyncVectorEnv would pass it to an env."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import iterate

import batchsim
from batchsim.support.nesting import leaves, mapped

WHOLE = Tuple([Discrete(3, start=-1), Dict(b=MultiBinary(2), a=Box(-5, 5, (), np.int16))])
MIXED = Dict(
    push=Box(-1, 1, (2, 2)),
    gear=Tuple([Discrete(4), MultiDiscrete([2, 3], np.int8)]),
    free=Box(-np.inf, np.inf, (), np.float64),
    count=Box(0, 2**40, (1,), np.int64),
)
SPACES = [
    Discrete(3, start=5),
    MultiBinary(3),
    MultiBinary((2, 2)),
    MultiDiscrete([[2, 3], [4, 5]], np.int32, start=[[-1, 0], [1, 2]]),
    Box(-9, 9, (2,), np.int16),
    Box(0, 255, (), np.uint8),
    Box(0, 1, (2,), np.bool_),
    Box(-np.inf, np.inf, (2,), np.int64),
    Box(-1, 1, ()),
    Box(-np.inf, np.inf, (2, 3), np.float64),
    WHOLE,
    MIXED,
]


def item(value, path):
    for step in path:
        value = value[step]
    return value


def echo(space, **attributes):
    """A task that shows the entries of its action, and earns 1 if all its types are right."""
    parts = [(path, np.shape(part), part.dtype) for path, part in leaves(space.sample())]
    size = sum(int(np.prod(shape)) for _, shape, _ in parts)
    is_array = [bool(shape) for _, shape, _ in parts]

    class Echo(batchsim.Task):
        observation_space, action_space = Box(-np.inf, np.inf, (size,), np.float64), space
        numpy_actions = True

        class State:
            seen = np.zeros(size)

        def reset(state):
            pass

        def step(state, action):
            at, fits = 0, True
            for (path, shape, dtype), has_axes in zip(parts, is_array, strict=True):
                part = item(action, path)
                fits &= isinstance(part, np.ndarray if has_axes else dtype.type)
                fits &= part.shape == shape and part.dtype == dtype
                state.seen[at : at + part.size] = np.ravel(part)
                at += part.size
                if has_axes:
                    part[...] = 0
            return float(fits), False

        def observe(state):
            return state.seen

    return type("Echo", (Echo,), attributes)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_rule_gets_what_gymnasium_would_pass(space, compiled):
    env = batchsim.make(echo(space), 20, compiled=compiled)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = env.action_space.sample()
    given = mapped(np.copy, actions)
    seen, rewards, *_ = env.step(given)
    for row, action in zip(seen, iterate(env.action_space, actions), strict=True):
        parts = [np.ravel(item(action, path)) for path, _ in leaves(space.sample())]
        assert row.tolist() == np.hstack(parts).tolist()
    assert rewards.all()
    np.testing.assert_equal(given, actions)


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (MultiBinary(2), [0, 2]),
        (MultiBinary(2), [0, 0.5]),
        (Box(-9, 9, (2,), np.int16), [0, 40_000]),
        (Box(-9, 9, (2,), np.int16), [0, 1.5]),
        (Box(-np.inf, np.inf, (2,), np.int64), [0, 2.0**63]),
        (WHOLE, (2, {"a": 0, "b": [0, 0]})),
        (WHOLE, (0.5, {"a": 0, "b": [0, 0]})),
        *(
            (MIXED, {"push": np.zeros((2, 2)), "gear": (0, [0, 0]), "free": 0, "count": [0]} | bad)
            for bad in (
                {"gear": (0.5, [0, 0])},
                {"gear": (0, [0, 3])},
                {"free": np.nan},
                {"push": np.full((2, 2), 1e300)},
                {"count": [2**53 + 1]},
            )
        ),
    ],
    ids=str,
)
def test_an_action_that_cannot_be_passed_changes_nothing(space, action):
    env = batchsim.make(echo(space), 1)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"lane 0: the action .* is not in"):
        env.step(mapped(lambda part: np.array([part]), action))
    assert env.first.all()


def test_an_integer_box_may_be_out_of_range_as_any_box():
    env = batchsim.make(echo(Box(-9, 9, (2,), np.int16)), 1)
    env.reset(seed=0)
    assert env.step([[100, -3.0]])[0].tolist() == [[100, -3]]


def test_misshapen_actions_are_refused_by_their_path():
    env = batchsim.make(echo(WHOLE), 1, compiled=False)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"actions\[1\]\['b'\] must have shape \(1, 2\)"):
        env.step(([0], {"a": [0], "b": [0]}))
    with pytest.raises(ValueError, match=r"actions\[1\] must have the keys"):
        env.step(([0], {"a": [0]}))
    with pytest.raises(TypeError, match=r"action_space must be .* its part \[1\] is Text"):
        batchsim.make(echo(WHOLE, action_space=Tuple([Discrete(2), Text(3)])))


class Pair(batchsim.Task):
    observation_space = Box(-99, 99, (1,))
    action_space = Tuple([Discrete(2), MultiDiscrete([[2, 3]])])
    agents = batchsim.Agents(2)

    class State:
        total = np.zeros(2)

    def reset(state):
        pass

    def step(state, action):
        state.total = 10 * action[0] + action[1][:, 0, 1]
        return 0.0, False

    def observe(state, agent):
        return state.total[agent]

    def action_mask(state):
        return [True, False, True, True, False, True, True]


def test_agents_have_an_axis_in_each_part_and_masks_lie_side_by_side():
    env = batchsim.make(Pair, 1)
    assert env.reset(seed=0)[1]["action_mask"].shape == (1, 2, 7)
    assert env.step(([[0, 1]], [[[[0, 2]], [[0, 1]]]]))[0].tolist() == [[[2], [11]]]


@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_a_box_of_any_shape_is_rescaled(shape):
    env = batchsim.make(echo(Box(0, 10, shape)), 2, rescale_action=(-1, 1))
    env.reset(seed=0)
    assert env.single_action_space == Box(-1, 1, shape)
    np.testing.assert_allclose(env.step(np.full((2, *shape), 0.5, np.float32))[0], 7.5)


@pytest.mark.parametrize("space", [WHOLE, MIXED, Tuple([MultiBinary(2)] * 2)], ids=str)
def test_nested_actions_may_be_given_lane_by_lane(space):
    env = batchsim.make(echo(space), 3, compiled=False)
    env.reset(seed=0)
    actions = env.action_space.sample()
    lanes = list(iterate(env.action_space, actions))
    array = np.array(lanes, object if space is WHOLE else None)
    for given in (array, lanes) if space is MIXED else (array,):
        np.testing.assert_array_equal(env.step(given)[0], env.step(actions)[0])
