"""What `make` and `step` accept, and how they refuse the rest."""

import gc
import tracemalloc

import gymnasium
import numpy as np
import pytest
from engine.toys import Clock, Walk
from gymnasium.spaces import Box
from stepping import assert_identical, play, random_actions, unchanged

import batchsim


def running(task, lanes=4, **options):
    env = batchsim.make(task, lanes, **options)
    env.reset(seed=0)
    play(env, random_actions(env, 3))
    return env


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        read_only,
        unaligned,
        lambda a: np.repeat(a, 3)[::3],
        lambda a: a[::-1].copy()[::-1],
        *(
            lambda a, kind=kind: a.astype(kind)
            for kind in ["i4", "u1", "u8", ">i8", "q", "?", "f4"]
        ),
    ],
)
def test_discrete_actions_may_be_any_kind_of_array(convert):
    env, control = running("CartPole-v1"), running("CartPole-v1")
    for actions in random_actions(env, 6):
        assert_identical(env.step(convert(actions.copy())), control.step(actions))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        *(lambda a, kind=kind: a.astype(kind) for kind in ["f2", ">f4", "f8", "g", "i1"]),
    ],
)
def test_box_actions_may_be_any_kind_of_array(convert):
    env, control = running(Walk), running(Walk)
    for actions in random_actions(env, 6).round():
        assert_identical(env.step(convert(actions + 0))[:4], control.step(actions)[:4])


@pytest.mark.parametrize(
    ("task", "actions", "error", "words"),
    [
        ("CartPole-v1", 1, ValueError, r"shape \(4,\)"),
        ("CartPole-v1", np.zeros(3, int), ValueError, r"shape \(4,\)"),
        ("CartPole-v1", np.zeros((4, 1), int), ValueError, r"shape \(4,\)"),
        ("CartPole-v1", [0, 1, [0], 1], ValueError, "ragged"),
        ("CartPole-v1", np.array([0, 1, 0, 2]), ValueError, "lane 3: the action 2"),
        ("CartPole-v1", np.array([0, -1, 0, 2]), ValueError, "lane 1: the action -1"),
        ("CartPole-v1", np.array([0, 0, -(2**63), 0]), ValueError, "lane 2"),
        ("CartPole-v1", np.array([0, 0, 2**32, 0]), ValueError, "lane 2"),
        ("CartPole-v1", [0, 0.5, 0, 0], ValueError, "lane 1: the action 0.5"),
        ("CartPole-v1", [0, 0, 0, np.nan], ValueError, "lane 3"),
        ("CartPole-v1", None, TypeError, "numbers"),
        ("CartPole-v1", list("0101"), TypeError, "numbers"),
        ("CartPole-v1", [0, 1, None, 1], TypeError, "numbers"),
        (Clock, np.array([-1, 0, 1, 0]), ValueError, "lane 2"),
        (Clock, np.array([2**63 - 1, 0, 0, 0]), ValueError, "lane 0"),
        (Clock, np.array([0, 2**64 - 1, 0, 0], np.uint64), ValueError, "lane 1"),
        ("Pendulum-v1", np.float32([[0], [0], [np.nan], [0]]), ValueError, "lane 2.*not finite"),
        ("Pendulum-v1", [[0], [0], [0], [-np.inf]], ValueError, "lane 3.*not finite"),
        ("Pendulum-v1", np.zeros(4, np.float32), ValueError, r"shape \(4, 1\)"),
        ("Pendulum-v1", np.zeros((4, 1), complex), TypeError, "numbers"),
    ],
)
def test_bad_actions_are_refused_and_change_nothing(task, actions, error, words):
    env = running(task, frame_stack=3)
    with unchanged(env), pytest.raises(error, match=words):
        env.step(actions)


def test_a_refused_step_leaves_reused_buffers_as_they_were():
    env = running("CartPole-v1", copy=False)
    observations = env.step([0, 1, 0, 1])[0]
    kept = observations.copy()
    with pytest.raises(ValueError, match="lane 3"):
        env.step([0, 1, 0, 2])
    assert_identical(observations, kept)


@pytest.mark.parametrize(
    "call",
    [
        lambda env: env.step([0, 0]),
        lambda env: env.step(np.zeros(2, int)),
        lambda env: env.reset(options={"reset_mask": [True, False]}),
        lambda env: env.observations,
        lambda env: env.lane(0),
        lambda env: env.copy_lanes(0),
    ],
)
def test_lanes_need_a_reset_first_and_an_open_env(call):
    env = batchsim.make("CartPole-v1", 2)
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"call reset\(\)"):
        call(env)
    env.reset(seed=0)
    call(env)
    env.close()
    env.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        call(env)


def test_a_lanes_exception_names_it_and_a_reset_recovers():
    env = running(Clock, length=9)
    env.set_attr("broken", [False, False, True, False])
    with pytest.raises(ArithmeticError, match=r"lane 2 of Clock.*the spring broke"):
        env.step([0] * 4)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0] * 4)
    env.set_attr("broken", False)
    env.reset(seed=0)
    assert env.step([0] * 4)[0].tolist() == [[2]] * 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rescaling_maps_its_box_onto_the_tasks(dtype):
    env, control = (batchsim.make("Pendulum-v1", 4, rescale_action=box) for box in [(0, 10), None])
    assert env.single_action_space == Box(0, 10, (1,))
    assert_identical(env.reset(seed=0), control.reset(seed=0))
    actions = np.array([[0], [5], [10], [15]], dtype)
    assert_identical(env.step(actions), control.step(np.array([[-2], [0], [2], [4]], dtype)))
    assert actions.tolist() == [[0], [5], [10], [15]]


def test_each_dimension_may_have_bounds_and_nothing_is_clipped_on_the_way():
    env = batchsim.make(Walk, rescale_action=([0, -8], [1, 0]), wind=0)
    env.reset(options={"spread": 0})
    assert env.step([[0.75, 4]])[0][0, :2].tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"task": "CartPol"}, ValueError, "Did you mean 'CartPole-v1'"),
        ({"task": "pendulum-v0"}, ValueError, "Did you mean 'Pendulum-v1'"),
        ({"task": "Go"}, ValueError, "Choose from: CartPole-v1"),
        ({"task": None}, TypeError, "task must be"),
        ({"frame_stak": 2}, ValueError, "Did you mean 'frame_stack'"),
        ({"task": "CartPole-v1", "gravty": 2}, ValueError, "Did you mean 'gravity'"),
        ({"task": "Trading-v0", "n_symbol": 2}, ValueError, "Did you mean 'n_symbols'"),
        ({"autoreset_mode": "samestep"}, ValueError, "Did you mean 'same_step'"),
        ({"autoreset_mode": None}, TypeError, "autoreset_mode"),
        ({"num_envs": 0}, ValueError, "num_envs"),
        ({"num_envs": 2.0}, TypeError, "num_envs"),
        ({"num_envs": True}, TypeError, "num_envs"),
        ({"frame_stack": 0}, ValueError, "frame_stack"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        ({"max_episode_steps": 2**31}, ValueError, "max_episode_steps"),
        ({"num_threads": 0}, ValueError, "num_threads"),
        ({"num_threads": "2"}, TypeError, "num_threads"),
        ({"copy": "no"}, TypeError, "copy"),
        ({"exact": 1}, TypeError, "exact"),
        ({"render_mode": "human"}, ValueError, "render_mode"),
        ({"state_dtype": "float16"}, ValueError, "state_dtype"),
        ({"state_dtype": np.float16}, ValueError, "state_dtype"),
        ({"task": "Trading-v0", "state_dtype": "float32"}, ValueError, "float64 only"),
        ({"rescale_action": (1, 1)}, ValueError, "rescale_action needs low < high"),
        ({"rescale_action": (1, -1)}, ValueError, "rescale_action needs low < high"),
        ({"rescale_action": (0, np.inf)}, ValueError, "rescale_action needs finite"),
        ({"rescale_action": (np.nan, 1)}, ValueError, "rescale_action needs finite"),
        ({"rescale_action": (0, 1e39)}, ValueError, "rescale_action needs finite"),
        ({"rescale_action": (0, 10**400)}, ValueError, "rescale_action"),
        ({"rescale_action": (0, [1, 2])}, ValueError, "rescale_action"),
        ({"rescale_action": (0, 1, 2)}, ValueError, "rescale_action"),
        ({"rescale_action": 1}, TypeError, "rescale_action"),
        (
            {"task": "CartPole-v1", "rescale_action": (0, 1)},
            ValueError,
            "rescale_action needs a Box",
        ),
        ({"g": np.nan}, ValueError, "g holds"),
        ({"g": "9.8"}, TypeError, "g must be"),
        ({"g": [1, 2]}, ValueError, "g takes one value"),
        ({"m": [1, 0, 1]}, ValueError, "lane 1: m must be positive"),
    ],
)
def test_make_names_the_bad_option(options, error, words):
    with pytest.raises(error, match=words):
        batchsim.make(**{"task": "Pendulum-v1", "num_envs": 3} | options)


def test_rescaling_needs_a_task_with_finite_bounds():
    class Unbounded(Walk):
        action_space = Box(-np.inf, 1, (2,))

    with pytest.raises(ValueError, match="finite bounds"):
        batchsim.make(Unbounded, rescale_action=(0, 1))


def traced(job):
    """(the bytes that `job()` still holds, the most that it held, what it gave)."""
    tracemalloc.start()
    try:
        result = job()
        return *tracemalloc.get_traced_memory(), result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("CartPole-v1", {"num_envs": 10**12}),
        ("CartPole-v1", {"num_envs": 10**400}),
        ("CartPole-v1", {"num_envs": 10**5, "frame_stack": 10**8}),
        ("Trading-v0", {"num_envs": 10**10}),
    ],
)
def test_too_large_a_batch_is_refused_before_it_is_allocated(task, options):
    def attempt():
        with pytest.raises(ValueError, match=r"num_envs=.*of memory"):
            batchsim.make(task, **options)

    attempt()  # Imports are not what is measured.
    assert traced(attempt)[1] < 2**20


def test_a_cartpole_lane_holds_under_200_bytes():
    def build(lanes):
        env = batchsim.make("CartPole-v1", lanes, num_threads=1)
        env.reset(seed=0)
        return env, env.step(np.zeros(lanes, int))

    build(1)
    assert traced(lambda: build(10**6))[0] < 200 * 10**6


@pytest.mark.parametrize("threads", [None, 1, 2])
def test_a_dropped_env_frees_its_lanes_at_once(threads):
    def use_and_drop():
        running("CartPole-v1", 10**5, num_threads=threads)

    running("CartPole-v1", 10**5, num_threads=2)  # What compiling keeps is not measured.
    gc.disable()
    try:
        assert traced(use_and_drop)[0] < 10**6
    finally:
        gc.enable()
