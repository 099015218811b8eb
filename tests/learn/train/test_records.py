"""What a run, a trial and a policy say of their training is true of the policy in hand."""

import copy
import pickle

import gymnasium
import pytest
from learn.toys import Clock

import batchsim

SMALL = {"num_envs": 4, "rollout_steps": 8, "hidden": (3,)}
TASK = "CartPole-v1"


def test_a_run_ends_with_an_evaluation_of_its_last_policy():
    whole = batchsim.train_ppo(TASK, total_steps=320, eval_every=10**6, **SMALL)
    part = batchsim.train_ppo(TASK, total_steps=64, target_return=500, **SMALL)
    resumed = batchsim.train_ppo(TASK, total_steps=320, resume=part)
    stopped = batchsim.train_ppo(TASK, eval_every=10**6, callback=lambda r: r.steps < 320, **SMALL)
    assert resumed.evaluations == [*part.evaluations, (320, whole.eval_return)]
    assert stopped.evaluations == whole.evaluations


def test_a_trial_is_evaluated_when_asked():
    grid = {"learning_rate": [1e-6, 1e-2]}
    common = {"total_steps": 320, "progress": False, **SMALL}
    lazy = batchsim.sweep(TASK, [3], grid, **common)
    expected = [t.eval_return for t in batchsim.sweep(TASK, [3], grid, eval_every=10**6, **common)]
    assert lazy.table().metric == "return"
    assert pickle.loads(pickle.dumps(lazy[0])).eval_return == expected[0]
    assert [row["mean"] for row in lazy.table("eval_return")] == expected
    assert [copy.copy(trial).eval_return for trial in lazy] == expected
    assert expected[0] != expected[1]


@pytest.mark.parametrize("name", ["logs/progress.csv", "logs/../logs/progress.csv", "logs"])
def test_a_checkpoint_cannot_take_the_place_of_the_logs(name, tmp_path):
    with pytest.raises(ValueError, match="give checkpoint another name"):
        batchsim.train_ppo(Clock, log_dir=tmp_path / "logs", checkpoint=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_refusals_say_what_to_write():
    env = batchsim.make(TASK, 4)
    with pytest.raises(TypeError, match=r"observations, info = env\.reset"):
        batchsim.train_ppo(env, total_steps=32, **SMALL).policy(env.reset())
    cards = gymnasium.make_vec("Blackjack-v1", 2, "sync")
    cards.single_observation_space = gymnasium.spaces.Text(9)
    with pytest.raises(TypeError, match="FlattenObservation"):
        batchsim.train_ppo(cards)
