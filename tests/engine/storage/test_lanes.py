"""Reading, setting, drawing and copying what single lanes hold."""

import numpy as np
import pytest
from engine.toys import Clock, Walk
from stepping import assert_identical, of_lanes, play, random_actions, unchanged

import batchsim
from batchsim import Uniform


def running(task=Walk, lanes=3, **options):
    env = batchsim.make(task, lanes, **options)
    env.reset(seed=0)
    play(env, random_actions(env, 1))
    return env


@pytest.mark.parametrize("lanes", [3, 256, 700])
def test_a_parameter_may_be_shared_then_differ_then_be_shared_again(lanes):
    env = batchsim.make(Clock, lanes, autoreset_mode="disabled")
    for length in (2, np.arange(lanes) % 5 + 1, 4):
        env.set_attr("length", length)
        env.reset()
        paid = sum(env.step(np.zeros(lanes, int))[1] for _ in range(6))
        assert paid.tolist() == np.broadcast_to(length, lanes).tolist()
        assert env.get_attr("length").tolist() == paid.tolist()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, [[1, 1]] * 3),
        ([1, 2], [[1, 2]] * 3),
        ([1, 2, 3], [[1, 1], [2, 2], [3, 3]]),
        (np.arange(6).reshape(3, 2), [[0, 1], [2, 3], [4, 5]]),
    ],
)
def test_values_are_for_each_lane_if_their_leading_axis_says_so(value, expected):
    env = running()
    env.set_attr("position", value)
    assert env.get_attr("position").tolist() == env.observations[:, :2].tolist() == expected


def test_no_array_is_shared_with_the_caller():
    given = np.array([0.1, 0.2, 0.3])
    env = running(wind=given)
    env.set_attr("reach", given)
    with unchanged(env):
        given[:] = 9
        for name in ("wind", "position"):
            env.get_attr(name)[:] = 9
        lane = env.lane(1)
        lane.state.position.flags.writeable = True
        lane.state.position[:] = lane.observation[:] = 9
        env.observations[:] = env.first[:] = env.ended[:] = env.seeds[:] = 1


def test_setting_state_replaces_only_the_newest_frame():
    env = running(Clock, 1, frame_stack=3, length=99)
    env.set_attr("ticks", 50)
    assert env.observations.tolist() == [[1, 1, 51]]
    assert env.step([0])[0].tolist() == [[1, 51, 52]]


@pytest.mark.parametrize(
    ("task", "name", "value", "error", "words"),
    [
        ("CartPole-v1", "gravty", 1, ValueError, "Did you mean 'gravity'"),
        ("CartPole-v1", "gravty", 1, AttributeError, "Did you mean 'gravity'"),
        ("CartPole-v1", "gravity", [1, 2], ValueError, "one for each lane"),
        ("CartPole-v1", "gravity", [1, [2], 3], ValueError, "ragged"),
        ("CartPole-v1", "gravity", None, TypeError, "gravity must be given as numbers"),
        ("CartPole-v1", "theta", [0, np.nan, 0], ValueError, "lane 1: theta"),
        ("CartPole-v1", "x", np.inf, ValueError, "x holds float64"),
        ("CartPole-v1", "length", [1, 1, -1], ValueError, "lane 2: length must be positive"),
        ("CartPole-v1", "length", Uniform(0, 1), ValueError, "length must be positive"),
        ("CartPole-v1", "gravity", Uniform(1, 1e39), ValueError, "gravity holds float32"),
        ("CartPole-v1", "x", Uniform(0, 1), TypeError, "only a float parameter"),
        ("CartPole-v1", "sutton_barto_reward", 2, ValueError, "holds bool"),
        (Clock, "length", Uniform(1, 5), TypeError, "only a float parameter"),
        (Clock, "length", [1, 2.5, 3], ValueError, "lane 1: length holds int64"),
        (Clock, "length", 2.0**63, ValueError, "length holds int64"),
        ("Trading-v0", "bar", 10**6, ValueError, "bar must be from"),
        ("Trading-v0", "_days", 10**6, ValueError, "no state field or parameter"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(task, name, value, error, words):
    env = running(task, state_dtype="float32" if "float32" in words else "float64")
    with unchanged(env), pytest.raises(error, match=words):
        env.set_attr(name, value)


@pytest.mark.parametrize(
    ("bounds", "error"),
    [
        ((2, 1), ValueError),
        ((0, np.inf), ValueError),
        ((-1e308, 1e308), ValueError),
        (("0", 1), TypeError),
    ],
)
def test_uniform_needs_ordered_finite_bounds(bounds, error):
    with pytest.raises(error, match="Uniform"):
        Uniform(*bounds)


def test_uniform_is_drawn_again_at_each_reset_and_only_then():
    env = batchsim.make(Walk, 2000, autoreset_mode="same_step", wind=Uniform(0.1, 0.3))
    env.reset(seed=0)
    for actions in random_actions(env, 12):
        before = env.get_attr("wind")
        first = env.step_batch(actions).first
        assert (env.get_attr("wind") != before).tolist() == first.tolist()
    shares = np.histogram(env.get_attr("wind"), 4, (0.1, 0.3))[0] / 2000
    assert shares.sum() == 1
    assert np.abs(shares - 0.25).max() < 0.04


def test_draws_follow_the_lanes_seed_and_change_no_start():
    env = batchsim.make(Walk, 500, wind=Uniform(0, 1), reach=Uniform(0, 1))
    alone = batchsim.make(Walk, reach=Uniform(0, 1), wind=Uniform(0, 1))
    assert_identical(env.reset(seed=0), batchsim.make(Walk, 500).reset(seed=0))
    alone.reset(seed=321)
    assert alone.lane(0).params == env.lane(321).params
    columns = env.get_attr("wind"), env.get_attr("reach"), *env.get_attr("position").T
    assert np.abs(np.corrcoef(columns) - np.eye(4)).max() < 0.15


def test_a_number_ends_the_draws():
    env = running(lanes=300, wind=Uniform(0, 1))
    env.set_attr("wind", 0.5)
    env.reset()
    assert set(env.get_attr("wind")) == {0.5}


def test_lane_describes_one_lane():
    env = running(Clock, length=[5, 1, 5], frame_stack=3)
    lane = env.lane(1)
    assert (lane.index, lane.seed, lane.elapsed) == (1, 1, 1)
    assert (lane.terminated, lane.truncated) == (True, False)
    assert vars(lane.state) == {"episodes": 1, "ticks": 1}
    assert vars(lane.params) == {"length": 1, "broken": False}
    assert lane.observation.tolist() == [1, 1, 2]
    with pytest.raises(ValueError, match="lane must be at most 2"):
        env.lane(3)


def test_call_runs_a_function_of_the_task_on_each_lane():
    class Alarm(Clock):
        def remaining(state, params, unit=1):
            return unit * (params.length - state.ticks)

    env = running(Alarm, length=[4, 5, 6])
    assert env.call("remaining") == (3, 4, 5)
    assert env.call("remaining", 2) == env.call("remaining", unit=2) == (6, 8, 10)
    assert env.call("length") == (4, 5, 6)
    assert env.call("render_mode") == (None,) * 3
    with pytest.raises(AttributeError, match="Did you mean 'remaining'"):
        env.call("remainig")


@pytest.mark.parametrize(
    ("source", "targets", "expected"),
    [
        (2, None, [2, 2, 2]),
        (0, [False, False, True], [0, 1, 0]),
        ([0, 1], [1, 0], [1, 0, 2]),
        ([2, 0, 0], None, [2, 0, 0]),
        (1, [], [0, 1, 2]),
    ],
)
def test_copy_lanes_copies_all_at_once(source, targets, expected):
    env, control = (running(wind=[0.1, 0.2, 0.3], frame_stack=3) for _ in range(2))
    env.copy_lanes(source, targets)
    actions = np.zeros((20, 3, 2), np.float32)
    assert_identical(of_lanes(play(env, actions), ...), of_lanes(play(control, actions), expected))


@pytest.mark.parametrize(
    ("source", "targets", "error", "words"),
    [
        (3, None, ValueError, "source: there is no lane 3"),
        (0, [1, -1], ValueError, "targets: there is no lane -1"),
        ([0, 1], None, ValueError, "one source, or 3"),
        (0.0, None, TypeError, "source"),
        (0, [True, False], TypeError, "mask of 3"),
    ],
)
def test_a_bad_copy_is_refused_and_changes_nothing(source, targets, error, words):
    env = running()
    with unchanged(env), pytest.raises(error, match=words):
        env.copy_lanes(source, targets)
