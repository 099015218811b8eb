"""What each autoreset mode returns around an episode's end."""

import numpy as np
import pytest
from engine.toys import Clock
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from stepping import MODES, assert_identical

import batchsim


def timeline(mode, steps, **options):
    """Of one Clock: (observation, reward, terminated, truncated, first) for each step."""
    env = batchsim.make(Clock, autoreset_mode=mode, **options)
    env.reset()
    rows = [env.step_batch([0]) for _ in range(steps)]
    return [(*row.observations[0], *(part[0] for part in row[1:5])) for row in rows]


def test_next_step_spends_a_step_on_the_reset():
    expected = [(2, 1, 0, 0, 0), (3, 1, 1, 0, 0), (100, 0, 0, 0, 1), (101, 1, 0, 0, 0)]
    assert timeline("next_step", 4, length=2) == expected


def test_same_step_returns_the_new_observation_at_once():
    expected = [(2, 1, 0, 0, 0), (100, 1, 1, 0, 1), (101, 1, 0, 0, 0), (200, 1, 1, 0, 1)]
    assert timeline("same_step", 4, length=2) == expected


@pytest.mark.parametrize(
    ("length", "limit", "flags"), [(2, 9, (1, 0)), (9, 2, (0, 1)), (2, 2, (1, 1))]
)
def test_disabled_freezes_a_lane_with_its_stack_and_flags(length, limit, flags):
    rows = timeline("disabled", 5, length=length, max_episode_steps=limit, frame_stack=3)
    assert rows == [(1, 1, 2, 1, 0, 0, 0), (1, 2, 3, 1, *flags, 0), *[(1, 2, 3, 0, *flags, 0)] * 3]


@pytest.mark.parametrize(("name", "mode"), [*zip(MODES, AutoresetMode, strict=True)])
def test_a_mode_may_be_gymnasiums_enum(name, mode):
    for given in (name, mode, mode.value):
        env = batchsim.make(Clock, autoreset_mode=given)
        assert env.autoreset_mode is env.metadata["autoreset_mode"] is mode


def real_transitions(mode, count=150):
    """For each lane of a CartPole under a fixed policy: (before, reward, flags, after)."""
    env = batchsim.make("CartPole-v1", 6, autoreset_mode=mode, frame_stack=3, max_episode_steps=40)
    before, lanes = env.reset_batch(5), [[] for _ in range(6)]
    while min(map(len, lanes)) < count:
        waiting = env.ended
        step = env.step_batch((before[:, -2] > 0).astype(int))
        ended = step.terminated | step.truncated
        after = step.observations
        if mode == "same_step":
            after = np.where(ended[:, None], step.final_obs, after)
        for lane in np.flatnonzero(~waiting):
            lanes[lane].append([part[lane] for part in (before, *step[1:4], after)])
        before = step.observations
        if mode == "disabled":
            before = env.reset(options={"reset_mask": ended})[0]
    return [lane[:count] for lane in lanes]


@pytest.mark.parametrize("mode", ["same_step", "disabled"])
def test_the_mode_does_not_change_the_transitions(mode):
    assert_identical(real_transitions(mode), real_transitions("next_step"))


def test_the_action_on_a_reset_row_changes_nothing():
    env, control = (batchsim.make("CartPole-v1", 8) for _ in range(2))
    env.reset(seed=0)
    control.reset(seed=0)
    changed = 0
    for _ in range(60):
        changed += env.ended.sum()
        assert_identical(env.step(np.where(env.ended, 0, 1)), control.step(np.ones(8, int)))
    assert changed > 8


def test_same_step_keeps_the_fallen_poles_observation():
    env = batchsim.make("CartPole-v1", 8, autoreset_mode="same_step")
    env.reset(seed=0)
    falls = 0
    for _ in range(60):
        observations, _, fallen, _, info = env.step(np.ones(8, int))
        falls += fallen.sum()
        assert info["_final_obs"].tolist() == info["_final_info"].tolist() == fallen.tolist()
        assert (np.abs(info["final_obs"][fallen, 2]) > np.radians(12)).all()
        assert (np.abs(observations[fallen]) <= 0.05).all()
    assert falls > 16


def test_info_describes_the_executed_step_in_a_lane_that_was_then_reset():
    env = batchsim.make(Clock, 2, autoreset_mode="same_step", length=[2, 5])
    env.reset()
    env.step([0, 0])
    step = env.step_batch([0, 0])
    assert step.first.tolist() == [True, False]
    assert step.infos["ticks"].tolist() == [2, 2]
    assert step.final_info["ticks"][0] == 2
    assert env.get_attr("ticks").tolist() == [0, 2]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ending", [{"length": 5}, {"length": 99, "max_episode_steps": 5}])
def test_every_episode_has_its_length_and_return(mode, ending):
    env = batchsim.make(Clock, 3, autoreset_mode=mode, **ending)
    env.reset()
    lengths, returns, episodes = np.zeros(3), np.zeros(3), []
    for _ in range(24):
        lengths += ~env.ended
        step = env.step_batch([0, -1, 0])
        returns += step.rewards
        ended = step.terminated | step.truncated
        episodes += zip(lengths[ended], returns[ended], strict=True)
        lengths[ended] = returns[ended] = 0
        if mode == "disabled":
            env.reset(options={"reset_mask": ended})
    assert episodes == [(5, 5)] * 12


def test_gymnasiums_statistics_wrapper_counts_the_same():
    env = RecordEpisodeStatistics(batchsim.make(Clock, 3, length=5))
    env.reset()
    for _ in range(24):
        env.step([0, 0, 0])
    assert list(env.length_queue) == list(env.return_queue) == [5] * 12


@pytest.mark.parametrize("mode", MODES)
def test_frames_do_not_leak_across_episodes(mode):
    env = batchsim.make(Clock, autoreset_mode=mode, frame_stack=3)
    assert env.reset_batch().tolist() == [[1, 1, 1]]
    assert env.step([0])[0].tolist() == [[1, 1, 2]]
    assert env.step([0])[0].tolist() == [[1, 2, 3]]
    step = env.step_batch([0])
    if mode == "same_step":
        final, new = step.final_obs, step.observations
    else:
        final = step.observations
        new = env.step([0])[0] if mode == "next_step" else env.reset_batch()
    assert final.tolist() == [[2, 3, 4]]
    assert new.tolist() == [[100, 100, 100]]
    assert env.step([0])[0].tolist() == [[100, 100, 101]]
