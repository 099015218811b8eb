"""TorchRL's collector on a batch."""

import numpy as np
import pytest
from engine.wide import PARTS, Choir, Clocks, clock_of, mask_at, parts_at

import batchsim

pytest.importorskip("torchrl")

import torch
from torchrl.collectors import Collector
from torchrl.envs import GymEnv, GymWrapper, PettingZooWrapper

LANES, STEPS = 5, 40


def wrapped(task, mode, **options):
    env = batchsim.make(task, LANES, autoreset_mode=mode, **options)
    return GymWrapper(env, categorical_action_encoding=True)


@pytest.mark.parametrize("mode", ["same_step", "disabled"])
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("CartPole-v1", {"max_episode_steps": 14}),
        ("Pendulum-v1", {"max_episode_steps": 7, "frame_stack": 2}),
        ("Trading-v0", {"n_days": 9, "lookback": 2}),
    ],
)
def test_a_collector_gets_every_true_next_observation(task, options, mode):
    env = wrapped(task, mode, **options)
    env.set_seed(0)
    collector = Collector(env, None, frames_per_batch=LANES * STEPS, total_frames=LANES * STEPS)
    # The collector has reset the lanes. A replica that starts there replays its actions.
    replica = batchsim.make(task, LANES, autoreset_mode=mode, **options)
    replica.restore(env._env.snapshot())
    data = next(iter(collector))
    collector.shutdown()

    assert data["next", "done"].sum() >= 2 * LANES
    for row in data.unbind(1):
        np.testing.assert_array_equal(row["observation"], replica.observations)
        seen, rewards, terminated, truncated, info = replica.step(row["action"].numpy())
        ended, outcome = terminated | truncated, row["next"]
        reached = np.where(ended[:, None], info.get("final_obs", seen), seen)
        np.testing.assert_array_equal(outcome["observation"], reached)
        np.testing.assert_array_equal(outcome["reward"][:, 0], rewards.astype(np.float32))
        np.testing.assert_array_equal(outcome["terminated"][:, 0], terminated)
        np.testing.assert_array_equal(outcome["truncated"][:, 0], truncated)
        if mode == "disabled" or ended.all():  # TorchRL resets a batch that ends all at once.
            replica.reset(options={"reset_mask": ended})


def test_next_step_mode_is_refused_with_the_modes_that_work():
    with pytest.raises(RuntimeError, match="SAME_STEP or DISABLED"):
        wrapped("CartPole-v1", "next_step")


@pytest.mark.parametrize(
    ("key", "mode"), [(None, "disabled"), *((key, "same_step") for key in PARTS)]
)
def test_every_kind_of_observation_arrives_with_its_mask(key, mode):
    env = wrapped(clock_of(key) if key else Clocks, mode, compiled=False, length=[3, 2, 2, 2, 2])
    env = env.auto_register_info_dict() if mode == "disabled" else env
    first = 10 * (env.get_attr("episode")[0] + 1)
    data = env.rollout(5, break_when_any_done=False)[0]
    for rows, times in ((data, [0, 1, 2, 10, 11]), (data["next"], [1, 2, 3, 11, 12])):
        for row, time in zip(rows, first + np.array(times), strict=True):
            np.testing.assert_array_equal(row["action_mask"], mask_at(time))
            for part in [key] if key else PARTS:
                got = row["observation" if key else part]
                np.testing.assert_allclose(got, parts_at(time)[part], rtol=1e-6)


@pytest.mark.parametrize(
    ("task", "mode", "options", "message"),
    [
        ("CartPole-v1", "disabled", {"copy": False}, "leave out copy=False"),
        (Clocks, "same_step", {}, 'autoreset_mode="disabled"'),
        (Choir, "disabled", {}, "to_pettingzoo"),
    ],
)
def test_what_it_would_misread_is_refused(task, mode, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wrapped(task, mode, compiled=False, **options)


@pytest.mark.parametrize("frame_skip", [1, 3])
def test_gym_env_skips_frames_as_on_gymnasiums(frame_skip):
    rollouts, push = [], torch.tensor(1)
    for task in ("batchsim/CartPole-v1", "CartPole-v1"):
        env = GymEnv(task, frame_skip=frame_skip, categorical_action_encoding=True)
        env.set_seed(0)
        rollouts.append(env.rollout(20, lambda observation: push)["next"])
    for key in ("observation", "reward", "done"):
        np.testing.assert_allclose(rollouts[0][key], rollouts[1][key], atol=1e-5)


@pytest.mark.parametrize("task", ["SimpleSpread-v4", "ConnectFour-v3"])
def test_agents_go_through_its_pettingzoo_wrapper(task):
    pytest.importorskip("pettingzoo")
    env = batchsim.to_pettingzoo(task, compiled=False)
    data = PettingZooWrapper(env, use_mask=True, categorical_actions=True, seed=0).rollout(50)
    assert data["next", "done"].flatten().tolist() == [False] * (len(data) - 1) + [True]
