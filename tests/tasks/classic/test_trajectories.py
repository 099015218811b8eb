"""Each classic task against Gymnasium's own, through many episodes."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation, RescaleAction
from stepping import CLASSIC, MODES, random_actions
from tasks.classic.reference import compare, make_pair, replay

import batchsim

BOX_TASKS = ("Pendulum-v1", "MountainCarContinuous-v0")


@pytest.mark.parametrize("task", CLASSIC)
def test_spaces_and_limits_are_gymnasiums(task):
    ours, theirs = make_pair(task, 3)
    for name in ("observation_space", "action_space"):
        assert getattr(ours, name) == getattr(theirs, name)
        assert getattr(ours, f"single_{name}") == getattr(theirs, f"single_{name}")
    assert ours.max_episode_steps == gymnasium.spec(task).max_episode_steps
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", CLASSIC)
def test_random_actions_give_gymnasiums_trajectories(task, mode):
    # The acrobot is chaotic: only exact=True follows it through every long episode.
    ours, theirs = make_pair(task, 5, mode, exact=task == "Acrobot-v1")
    endings = compare(ours, theirs, 1010, replay(random_actions(ours, 1010)), seed=11)
    assert endings.total() >= 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("task", BOX_TASKS)
def test_box_actions_of_either_width_and_out_of_range(task, dtype):
    ours, theirs = make_pair(task, 4, "same_step")
    reach = 2 * ours.single_action_space.high[0]
    actions = np.random.default_rng(1).uniform(-reach, reach, (1010, 4, 1)).astype(dtype)
    compare(ours, theirs, 1010, replay(actions))


@pytest.mark.parametrize("task", BOX_TASKS)
def test_the_actions_dtype_may_change_between_steps(task):
    ours, theirs = make_pair(task, 3)
    actions, dtypes = 1.5 * random_actions(ours, 300), (np.float32, np.float64, np.int64)
    compare(ours, theirs, 300, lambda step, _: actions[step].astype(dtypes[step % 3]))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("CartPole-v1", {"max_episode_steps": 12}),
        ("Pendulum-v1", {"g": 3.7}),
        ("Acrobot-v1", {"max_episode_steps": 1}),
    ],
)
def test_constructor_options(task, options):
    ours, theirs = make_pair(task, 4, options=options)
    assert compare(ours, theirs, 250, replay(random_actions(ours, 250))).total()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("CartPole-v1", {"low": -0.2, "high": 0.15}),
        ("CartPole-v1", {"high": -0.05}),
        ("Pendulum-v1", {"x_init": 0.3, "y_init": 5}),
        ("Acrobot-v1", {"low": -2.0, "high": 3.0}),
        ("MountainCar-v0", {"low": -1.0, "high": 0.4}),
        ("MountainCarContinuous-v0", {"low": -1.0, "high": 0.4}),
    ],
)
def test_reset_options_last_for_one_episode(task, options, mode):
    ours, theirs = make_pair(task, 4, mode, {"max_episode_steps": 15})
    compare(ours, theirs, 40, replay(random_actions(ours, 40)), options=options)


def test_a_pole_can_fall_on_the_last_allowed_step():
    ours, theirs = make_pair("CartPole-v1", 8, options={"max_episode_steps": 9})
    endings = compare(ours, theirs, 9, lambda *_: np.ones(8, int))
    assert endings["truncated"] > 0
    assert endings.total() > 8


@pytest.mark.parametrize("goal_velocity", [0, 0.03])
@pytest.mark.parametrize("throttle", [None, np.float32(0.9), np.float64(0.9), np.float32(3)])
def test_cars_reach_the_goal_and_the_walls(throttle, goal_velocity):
    task = "MountainCar-v0" if throttle is None else "MountainCarContinuous-v0"
    ours, theirs = make_pair(task, 6, options={"goal_velocity": goal_velocity})
    positions = []

    def swing(step, observations):
        positions.extend(observations[:, 0])
        forward = observations[:, 1] >= 0
        return 2 * forward if throttle is None else np.where(forward, throttle, -throttle)[:, None]

    assert compare(ours, theirs, 400, swing)["terminated"] > 0
    assert min(positions) == np.float32(-1.2)


def test_a_car_too_slow_for_the_goal_stops_at_the_right_wall():
    ours, theirs = make_pair("MountainCar-v0", 2, options={"goal_velocity": 1})
    compare(ours, theirs, 30, lambda *_: np.full(2, 2), options={"low": 0.5, "high": 0.55})
    assert ours.get_attr("position").tolist() == [0.6, 0.6]


def test_the_acrobot_reaches_its_goal():
    ours, theirs = make_pair("Acrobot-v1", 4)
    endings = compare(ours, theirs, 300, lambda _, observations: 2 * (observations[:, 5] > 0))
    assert endings["terminated"] >= 4


@pytest.mark.filterwarnings("ignore:.*not within the observation space")
def test_the_acrobots_speeds_are_clipped():
    ours, theirs = make_pair("Acrobot-v1", 100, exact=True)
    compare(ours, theirs, 1, lambda *_: np.full(100, 2), options={"low": -28, "high": 28})
    assert np.abs(ours.get_attr("theta1_dot")).max() == 4 * np.pi
    assert np.abs(ours.get_attr("theta2_dot")).max() == 9 * np.pi


def test_the_pendulums_speed_is_clipped_as_it_spins():
    ours, theirs = make_pair("Pendulum-v1", 4)
    compare(ours, theirs, 199, lambda _, observations: 2 * np.sign(observations[:, 2:]))
    assert np.abs(ours.get_attr("theta")).min() > 4 * np.pi  # It is never wrapped.


def test_exact_replays_a_balanced_pole_to_the_bit():
    ours, theirs = make_pair("CartPole-v1", 8, exact=True)

    def balance(step, observations):
        for lane, env in enumerate(theirs.envs):
            state = [ours.get_attr(name)[lane] for name in ("x", "x_dot", "theta", "theta_dot")]
            assert step % 50 or state == list(env.unwrapped.state)
        return (observations @ [0.1, 0.5, 5.0, 1.0] > 0).astype(int)

    assert compare(ours, theirs, 1001, balance, tolerance=0) == {"terminated": 0, "truncated": 16}


@pytest.mark.parametrize("task", CLASSIC)
def test_exact_keeps_gymnasiums_state_to_the_bit(task):
    ours, theirs = make_pair(task, 16, exact=True)
    actions = random_actions(ours, 520)

    def act(step, observations):
        for lane, env in enumerate(theirs.envs if step % 65 == 64 else ()):
            assert list(vars(ours.lane(lane).state).values()) == list(env.unwrapped.state)
        return actions[step]

    tolerance = {"Pendulum-v1": 1e-8, "Acrobot-v1": 1.2e-7}.get(task, 0)
    compare(ours, theirs, 520, act, tolerance=tolerance)


@pytest.mark.parametrize("mode", MODES)
def test_the_default_acrobot_follows_gymnasium_through_short_episodes(mode):
    ours, theirs = make_pair("Acrobot-v1", 4, mode, {"max_episode_steps": 150})
    compare(ours, theirs, 1000, replay(random_actions(ours, 1000)), seed=11)


@pytest.mark.parametrize(
    ("task", "name", "values"),
    [
        ("CartPole-v1", "gravity", [2.0, 10.0]),
        ("CartPole-v1", "force_mag", [3.0, 20.0]),
        ("CartPole-v1", "tau", [0.01, 0.04]),
        ("Pendulum-v1", "g", [2.0, 10.0]),
        ("Pendulum-v1", "l", [0.7, 1.6]),
        ("Pendulum-v1", "m", [0.7, 1.6]),
        ("Acrobot-v1", "link_mass_2", [0.7, 1.6]),
        ("Acrobot-v1", "link_com_pos_1", [0.3, 0.6]),
        ("MountainCar-v0", "gravity", [0.001, 0.004]),
        ("MountainCarContinuous-v0", "power", [0.001, 0.004]),
    ],
)
def test_each_lane_matches_a_gymnasium_env_with_its_parameter(task, name, values):
    ours, theirs = make_pair(task, 2, **{name: values})
    for env, value in zip(theirs.envs, values, strict=True):
        setattr(env.unwrapped, name if hasattr(env.unwrapped, name) else name.upper(), value)
    compare(ours, theirs, 220, replay(random_actions(ours, 220)))


@pytest.mark.parametrize("mode", MODES)
def test_stacking_and_rescaling_equal_gymnasiums_wrappers(mode):
    ours = batchsim.make(
        "Pendulum-v1", 3, autoreset_mode=mode, frame_stack=3, rescale_action=(0.1, 7)
    )
    theirs = gymnasium.make_vec(
        "Pendulum-v1",
        3,
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": ours.autoreset_mode},
        wrappers=[
            lambda env: RescaleAction(env, np.float32(0.1), np.float32(7)),
            lambda env: FrameStackObservation(env, 3),
            gymnasium.wrappers.FlattenObservation,
        ],
    )
    assert ours.single_observation_space == theirs.single_observation_space
    assert ours.single_action_space == theirs.single_action_space
    compare(ours, theirs, 420, replay(1.2 * random_actions(ours, 420)))
