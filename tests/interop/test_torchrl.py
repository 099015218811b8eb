"""TorchRL's collector on a batch."""

import numpy as np
import pytest

import batchsim

pytest.importorskip("torchrl")

from torchrl.collectors import Collector
from torchrl.envs import GymWrapper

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
def test_a_collector_gets_every_true_successor(task, options, mode):
    env = wrapped(task, mode, **options)
    env.set_seed(0)
    collector = Collector(env, None, frames_per_batch=LANES * STEPS, total_frames=LANES * STEPS)
    # The collector has reset the lanes. A twin that starts there replays its actions.
    twin = batchsim.make(task, LANES, autoreset_mode=mode, **options)
    twin.restore(env._env.snapshot())
    data = next(iter(collector))
    collector.shutdown()

    assert data["next", "done"].sum() >= 2 * LANES
    for row in data.unbind(1):
        np.testing.assert_array_equal(row["observation"], twin.observations)
        seen, rewards, terminated, truncated, info = twin.step(row["action"].numpy())
        ended, outcome = terminated | truncated, row["next"]
        successors = np.where(ended[:, None], info.get("final_obs", seen), seen)
        np.testing.assert_array_equal(outcome["observation"], successors)
        np.testing.assert_array_equal(outcome["reward"][:, 0], rewards.astype(np.float32))
        np.testing.assert_array_equal(outcome["terminated"][:, 0], terminated)
        np.testing.assert_array_equal(outcome["truncated"][:, 0], truncated)
        if mode == "disabled" or ended.all():  # TorchRL resets a batch that ends all at once.
            twin.reset(options={"reset_mask": ended})


def test_next_step_mode_is_refused_with_the_modes_that_work():
    with pytest.raises(RuntimeError, match="SAME_STEP or DISABLED"):
        wrapped("CartPole-v1", "next_step")
