"""What a run's files keep: the env that it had, its target, and what was in their place."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import batchsim
from batchsim import Uniform
from batchsim.cli.options import env_for

SMALL = {"rollout_steps": 4, "hidden": (4,), "eval_episodes": 4, "num_envs": 4, "total_steps": 64}


class Wage(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    max_episode_steps = 2
    ppo_preset = SMALL

    class Params:
        pay: float = 1.0
        hours: float = 1.0
        unset: float = np.nan
        pair = np.zeros(2)

    class Tables:
        tip: float

    def __init__(self, tip=0.0, days=1):
        self.tables.tip, self.params.hours = np.sum(tip), 8.0 * days

    def reset():
        pass

    def step(params, tables):
        return params.pay + tables.tip, False

    def observe():
        return 0.0


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wages(**options):
    return batchsim.make(Wage, 4, compiled=False, **options)


def made_again(policy, ignore=(), **options):
    """The env of `batchsim eval`."""
    policy.save("policy.npz")
    args = Namespace(task=Wage, option=list(options.items()), ignore=ignore)
    env = env_for(batchsim.load_policy("policy.npz"), args, 3, compiled=False)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("given", [wages, lambda **k: RecordEpisodeStatistics(wages(**k)), None])
def test_the_commands_make_the_env_of_training(given):
    options = {"tip": 0.5, "days": 2, "pay": 3.0, "pair": np.array([1, 2]), "max_episode_steps": 5}
    if given:
        run = batchsim.train_ppo(given(**options), **SMALL)
    else:
        run = batchsim.train_ppo(Wage, compiled=False, **options)
    for policy in (run.policy, run.best_policy):
        env = made_again(policy)
        assert env.step([0, 0, 0])[1].tolist() == [3.5] * 3
        assert (env.max_episode_steps, env.get_attr("hours")[0]) == (5, 16)
        assert np.array_equal(env.get_attr("pair"), [[1, 2]] * 3)
    assert made_again(run.policy, pay=7).get_attr("pay")[0] == 7


def test_a_range_and_a_callbacks_change_are_kept():
    env = wages(hours=Uniform(20, 21))
    run = batchsim.train_ppo(env, callback=lambda run: env.set_attr("pay", run.updates))
    again = made_again(run.policy)
    assert again.get_attr("pay").tolist() == [run.updates] * 3
    assert len({*again.get_attr("hours")}) == 3
    assert (again.get_attr("hours") >= 20).all()


@pytest.mark.parametrize("name", ["tip", "pay"])
def test_a_value_that_no_file_holds_is_asked_for(name):
    options = {name: np.arange(4.0)}
    for run in (
        batchsim.train_ppo(wages(**options)),
        batchsim.train_ppo(Wage, compiled=False, **options),
    ):
        with pytest.raises(ValueError, match=f"--option {name}="):
            made_again(run.policy)
        assert made_again(run.policy, **{name: 2}).step([0] * 3)[1][0] == 2 + (name == "tip")
        assert made_again(run.policy, ["signature"]).step([0] * 3)[1][0] == 1


def test_a_resumed_run_keeps_a_target_until_it_is_told_where_to_stop():
    env = wages()
    run = batchsim.train_ppo(env, 0, 3, 4000, lambda run: False, checkpoint="run.npz")
    assert not run.reached
    env.set_attr("pay", 2)
    resumed = batchsim.train_ppo(env, resume="run.npz")
    assert resumed.reached
    assert resumed.steps < 4000
    assert batchsim.train_ppo(env, resume=resumed).steps >= 4000
    longer = batchsim.train_ppo(env, total_steps=100, resume="run.npz")
    assert longer.steps >= 100
    assert not longer.reached


@pytest.mark.parametrize("saved", ["another run", "policy", "snapshot"])
def test_no_save_loses_a_checkpoint(saved):
    env = wages()
    run = batchsim.train_ppo(env, checkpoint="run.npz")
    run = batchsim.train_ppo(env, total_steps=100, resume=run)
    run.save("run.npz")
    old = Path("run.npz").read_bytes()
    new = {"policy": run.policy, "snapshot": env.snapshot()}.get(saved) or batchsim.train_ppo(env)
    with pytest.warns(UserWarning, match="old1-run.npz"):
        new.save("run.npz")
    new.save("run.npz")
    assert sorted(path.name for path in Path().iterdir()) == ["old1-run.npz", "run.npz"]
    assert Path("old1-run.npz").read_bytes() == old
