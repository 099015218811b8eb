"""Seeds, random streams and resets."""

import numpy as np
import pytest
from engine.toys import Clock, Walk
from stepping import MODES, assert_identical, of_lanes, play, random_actions, unchanged

import batchsim


def starts(seed, lanes):
    env = batchsim.make(Walk, lanes)
    env.reset(seed=seed)
    return env.get_attr("position")


def numpy_starts(seeds):
    return np.array([np.random.default_rng(int(seed)).uniform(-0.5, 0.5, 2) for seed in seeds])


@pytest.mark.parametrize(
    "seed", [0, np.int64(7), np.array(9), 2**32 - 2, 2**63 - 2, 2**64 - 2, 2**96 - 2, 2**127]
)
def test_lane_i_has_numpys_stream_for_seed_plus_i(seed):
    assert_identical(starts(seed, 4), numpy_starts(range(int(seed), int(seed) + 4)))


@pytest.mark.parametrize(
    "seeds",
    [
        [5, 5, 0],
        (2**63, 1, 2),
        [2**128 - 1, 2**64, 3],
        [np.int32(4), 5, np.uint64(2**64 - 1)],
        np.array([2**64 - 1, 0, 1], np.uint64),
        np.arange(6, dtype=np.int16)[::-2],
        range(3),
        batchsim.derive_seeds(0, 3),
    ],
)
def test_each_lane_may_have_a_seed_of_its_own(seeds):
    assert_identical(starts(seeds, 3), numpy_starts(seeds))


def test_a_stream_stays_numpys_for_thousands_of_draws():
    env = batchsim.make(Walk, 2, autoreset_mode="same_step", max_episode_steps=1, wind=1.0)
    env.reset(seed=40)
    gusts = np.array([env.step(np.zeros((2, 2), np.float32))[4]["gust"] for _ in range(2000)])
    for lane in range(2):  # Each reset draws two numbers, and each step one.
        assert_identical(gusts[:, lane], np.random.default_rng(40 + lane).random(6000)[2::3])


def test_no_seed_continues_a_lanes_stream():
    env = batchsim.make(Walk, 2)
    env.reset(seed=3)
    env.reset(seed=[None, 4])
    assert_identical(env.get_attr("position")[1], numpy_starts([4])[0])
    env.reset()
    assert_identical(
        env.get_attr("position")[0], np.random.default_rng(3).uniform(-0.5, 0.5, 6)[4:]
    )


def test_an_unseeded_env_tells_the_seeds_that_repeat_it():
    env = batchsim.make(Walk, 3)
    env.reset(seed=[None, 8, None])
    assert env.seeds[1] == 8
    assert_identical(env.get_attr("position"), numpy_starts(env.seeds))


def test_starts_differ_across_lanes_episodes_and_unseeded_envs():
    seen = []
    for _ in range(2):
        env = batchsim.make(Walk, 300, autoreset_mode="same_step", max_episode_steps=1)
        for _ in range(2):
            env.reset()
            seen += env.get_attr("position")[:, 0].tolist()
            env.step(np.zeros((300, 2), np.float32))
            seen += env.get_attr("position")[:, 0].tolist()
    assert len(set(seen)) == len(seen)


def test_numpys_global_generator_is_untouched():
    before = np.random.get_state()  # noqa: NPY002
    env = batchsim.make(Walk, 5, wind=batchsim.Uniform(0, 1))
    env.reset()
    env.reset(seed=batchsim.derive_seeds(1, 5))
    play(env, random_actions(env, 20))
    assert_identical(np.random.get_state(), before)  # noqa: NPY002


def test_neighbouring_masters_share_no_seed():
    seeds = np.concatenate([batchsim.derive_seeds(master, 1024) for master in range(8)])
    assert np.diff(np.sort(seeds)).min() > 10**6


def test_derived_seeds_never_change():
    assert batchsim.derive_seeds(0, 2).tolist() == [4804399385582515918, 3239637082806843999]
    assert_identical(batchsim.derive_seeds(3, 100)[:10], batchsim.derive_seeds(3, 10))


@pytest.mark.parametrize(
    ("master", "n", "error", "words"),
    [
        (-1, 3, ValueError, "master"),
        (None, 3, TypeError, "master"),
        (0, 2.0, TypeError, "n must"),
        (0, 10**15, ValueError, "memory"),
    ],
)
def test_derive_seeds_refuses_bad_arguments(master, n, error, words):
    with pytest.raises(error, match=words):
        batchsim.derive_seeds(master, n)


@pytest.mark.parametrize("mode", MODES)
def test_a_masked_reset_leaves_the_other_lanes_alone(mode):
    env, control = (
        batchsim.make("CartPole-v1", 4, autoreset_mode=mode, frame_stack=3) for _ in range(2)
    )
    env.reset(seed=0)
    control.reset(seed=0)
    others = [0, 2, 3]
    for actions in random_actions(env, 80):
        step = control.step(actions)
        assert_identical(of_lanes(env.step(actions), others), of_lanes(step, others))
        options = {"reset_mask": np.array([False, True, False, False]), "low": 0.01, "high": 0.01}
        given = dict(options)
        observations, info = env.reset(seed=50, options=given)
        assert_identical(given, options)
        assert given["reset_mask"].tolist() == [False, True, False, False]
        assert_identical(observations[others], step[0][others])
        assert_identical(observations[1], np.full(12, 0.01, np.float32))
        assert info["first"][1]


@pytest.mark.parametrize("mask", [[False] * 3, [False, True, False], [True] * 3])
def test_any_mask_returns_the_whole_batch(mask):
    env = batchsim.make(Clock, 3)
    env.reset()
    env.step([0, 0, 0])
    observations, info = env.reset(options={"reset_mask": mask})
    assert observations[:, 0].tolist() == [100 if chosen else 2 for chosen in mask]
    assert info["first"].tolist() == env.first.tolist() == mask


def test_a_reused_buffer_may_be_the_mask():
    env = batchsim.make(Clock, 2, autoreset_mode="disabled", copy=False, length=[1, 5])
    env.reset()
    terminated = env.step([0, 0])[2]
    assert env.reset(options={"reset_mask": terminated})[0].tolist() == [[100], [2]]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": 2**128}, ValueError, "seed must be at most"),
        ({"seed": 1.0}, TypeError, "seed must be an integer"),
        ({"seed": True}, TypeError, "seed must be an integer"),
        ({"seed": "abc"}, TypeError, "seed must be"),
        ({"seed": [1, 2]}, ValueError, "3 entries"),
        ({"seed": [1, 2, -3]}, ValueError, "lane 2"),
        ({"seed": [1, 2.5, 3]}, TypeError, "lane 1"),
        ({"seed": np.zeros((3, 1), int)}, ValueError, "shape"),
        ({"options": [True] * 3}, TypeError, "options must be a dict"),
        ({"options": {"reset_mask": np.ones(2, bool)}}, ValueError, r"reset_mask.*\(3,\)"),
        ({"options": {"reset_mask": np.array([0, 1, 2])}}, TypeError, "reset_mask"),
        ({"options": {"reset_mask": [True, [False], True]}}, ValueError, "reset_mask"),
        ({"options": {"reset_mask": None}}, TypeError, "reset_mask"),
        ({"options": {"resetmask": [True] * 3}}, ValueError, "Did you mean 'reset_mask'"),
        ({"options": {"low": 0.2}}, ValueError, "exceeds high"),
        ({"options": {"low": np.nan}}, ValueError, "low must be finite"),
        ({"options": {"high": 10**400}}, ValueError, "high must be finite"),
        ({"options": {"high": "1"}}, TypeError, "high must be a number"),
    ],
)
def test_a_bad_reset_is_refused_and_changes_nothing(arguments, error, words):
    env = batchsim.make("CartPole-v1", 3, frame_stack=3)
    env.reset(seed=0)
    play(env, random_actions(env, 5))
    with unchanged(env), pytest.raises(error, match=words):
        env.reset(**{"seed": 9} | arguments)


def test_a_seeded_reset_forgets_what_lanes_keep_between_episodes():
    env = batchsim.make(Clock, 2)
    assert [env.reset_batch()[0, 0] for _ in range(3)] == [1, 100, 200]
    assert env.reset_batch([None, 0]).tolist() == [[300], [1]]
