"""What a caller changes, in a callback or before resuming, is used or refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from learn.toys import assert_same_runs

import batchsim
from batchsim import Uniform
from batchsim.learn.ppo import PPO
from batchsim.learn.train import saving

SMALL = {"rollout_steps": 8, "hidden": (4,), "learning_rate": 0.03, "eval_episodes": 4}
UPDATE = 64  # Steps.


class Prize(batchsim.Task):
    """Pays `base`, and `bonus` more for the `right` action."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    ppo_preset = SMALL | {"num_envs": 8, "total_steps": 6 * UPDATE, "entropy_coef": 0.3}

    class Params:
        base: float = 1.0
        bonus: float = 0.0
        right: int = 0

    def reset():
        pass

    def step(params, action):
        return params.base + params.bonus * (action == params.right), True

    def observe():
        return 0.0

    def halve(params):
        params.base /= 2


class PythonPrize(gymnasium.Env):
    observation_space, action_space = Prize.observation_space, Prize.action_space
    base, bonus, mode = 1.0, 0.0, "full"

    def halve(self):
        self.base /= 2

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = (self.base + self.bonus) * (self.mode == "full")
        return np.zeros(1, np.float32), reward, True, False, {}


def made(**options):
    return batchsim.make(Prize, 8, autoreset_mode="same_step", **options)


def python_envs():
    return batchsim.from_gymnasium([PythonPrize] * 8, autoreset_mode="same_step")


def after(updates, env, **values):
    """A callback that sets these parameters, once."""

    def change(run):
        for name in values if run.updates == updates else ():
            env.unwrapped.set_attr(name, values[name])

    return change


every_env = pytest.mark.parametrize(
    "make",
    [made, lambda: RecordEpisodeStatistics(made()), python_envs],
    ids=["bare", "wrapped", "python"],
)


@every_env
@pytest.mark.parametrize("updates", [2, 6])
def test_evaluations_follow_a_callback_also_after_the_last_update(make, updates):
    env = make()
    arguments = {"eval_every": UPDATE, "callback": after(updates, env, base=0.25), **SMALL}
    run = batchsim.train_ppo(env, total_steps=6 * UPDATE, **arguments)
    assert [score for _, score in run.evaluations] == [1.0] * min(updates, 5) + [0.25] * max(
        6 - updates, 1
    )


@every_env
def test_a_target_is_reached_only_as_the_env_now_is(make):
    env = make()
    arguments = {"target_return": 1, "total_steps": 3 * UPDATE, **SMALL}
    run = batchsim.train_ppo(env, callback=after(1, env, base=0.5), **arguments)
    assert (run.reached, run.steps, run.eval_return) == (False, 3 * UPDATE, 0.5)

    run = batchsim.train_ppo(env := make(), **arguments)
    assert (run.reached, batchsim.train_ppo(env, resume=run, **arguments).steps) == (True, UPDATE)
    env.unwrapped.set_attr("base", 0.5)
    run = batchsim.train_ppo(env, resume=run, **arguments)
    assert (run.reached, run.steps, run.eval_return) == (False, 3 * UPDATE, 0.5)


@pytest.mark.slow
def test_also_in_other_processes():
    env = gymnasium.vector.AsyncVectorEnv([PythonPrize] * 2)
    arguments = {
        "target_return": 1,
        "total_steps": 16,
        "callback": after(1, env, base=0.5),
        **SMALL,
    }
    run = batchsim.train_ppo(env, **arguments)
    env.close()
    assert (run.reached, run.eval_return) == (False, 0.5)


@pytest.mark.parametrize("arguments", [{}, {"eval_every": UPDATE}])
def test_the_best_policy_is_the_best_under_the_present_parameters(arguments):
    env = made(bonus=5.0)
    change = after(10, env, bonus=1.0, right=1)
    run = batchsim.train_ppo(env, total_steps=60 * UPDATE, callback=change, **arguments)
    assert run.best_policy([0.0]) == 1


def test_every_lane_s_parameters_count_in_an_evaluation():
    bases = np.arange(40.0)
    for task, options in ((Prize, {"base": bases}), (batchsim.make(Prize, 40, base=bases), {})):
        run = batchsim.train_ppo(task, total_steps=1, num_envs=40, eval_every=1, **options)
        assert run.eval_return == bases.mean()


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics])
@pytest.mark.parametrize("base", [3.0, np.arange(8.0), Uniform(5, 6)], ids=str)
def test_a_resumed_env_keeps_its_own_changes_and_gets_a_callback_s(tmp_path, wrap, base):
    env = wrap(made())
    batchsim.train_ppo(env, callback=after(2, env, bonus=0.125), checkpoint=tmp_path / "run")
    env = wrap(made(base=base))
    run = batchsim.train_ppo(env, total_steps=9 * UPDATE, resume=tmp_path / "run", eval_every=1)
    assert env.unwrapped.get_attr("bonus").tolist() == [0.125] * 8
    if isinstance(base, Uniform):
        assert 5 < run.eval_return < 6.125
    else:
        np.testing.assert_array_equal(env.unwrapped.get_attr("base"), base)
        assert run.eval_return - np.mean(base) in (0, 0.125)


def imported(**values):
    env = batchsim.make(PythonPrize, 8, autoreset_mode="same_step")
    env.set_attrs(values)
    return env


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics])
def test_so_does_a_gymnasium_env(tmp_path, wrap):
    env, path = wrap(imported(base=2.0)), tmp_path / "run"
    change = after(2, env, bonus=0.125, base=4.0)
    batchsim.train_ppo(env, total_steps=3 * UPDATE, callback=change, checkpoint=path, **SMALL)
    for values, wanted in (({"base": 2.0}, 4.125), ({"base": 3.0}, 3.125), ({"mode": "off"}, 0)):
        env = wrap(imported(**values))
        run = batchsim.train_ppo(env, total_steps=4 * UPDATE, resume=path, eval_every=1)
        assert run.eval_return == wanted


def test_an_evaluation_sees_what_a_gymnasium_env_s_own_methods_change():
    env = imported()
    arguments = {"target_return": 1, "total_steps": 3 * UPDATE, "eval_every": 1, **SMALL}
    run = batchsim.train_ppo(env, callback=lambda run: env.call("halve") and None, **arguments)
    assert (run.reached, run.eval_return) == (False, 1 / 8)


def test_a_script_that_is_run_again_goes_on_as_if_unbroken(tmp_path):
    def train(updates, **arguments):
        env = made()
        env.reset(seed=0)
        arguments["callback"] = lambda run: run.updates % 2 or env.call("halve")
        return batchsim.train_ppo(env, total_steps=updates * UPDATE, eval_every=1, **arguments)

    path = tmp_path / "run"
    train(2, checkpoint=path)
    train(5, checkpoint=path, resume=path)
    resumed, whole = train(7, resume=path), train(7)
    assert_same_runs(resumed, whole)
    assert resumed.eval_return == whole.eval_return == 1 / 8
    assert batchsim.train_ppo(Prize, total_steps=6 * UPDATE, resume=path).eval_return == 1 / 4


def test_the_run_s_own_env_may_be_set_back_to_how_it_began(tmp_path):
    env = made()
    batchsim.train_ppo(env, callback=after(2, env, base=0.5), checkpoint=tmp_path / "run")
    env.set_attr("base", 1.0)
    batchsim.train_ppo(env, total_steps=7 * UPDATE, resume=tmp_path / "run")
    assert env.get_attr("base").tolist() == [1.0] * 8


def test_a_checkpoint_from_before_an_error_has_the_callback_s_change(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_TRAINED_PER_COPIED", 0)
    env = made()

    def change(run):
        env.set_attr("base", 0.5)
        monkeypatch.setattr(PPO, "learn", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        batchsim.train_ppo(env, callback=change, checkpoint=tmp_path / "run")
    batchsim.train_ppo(env := made(), total_steps=1, resume=tmp_path / "run")
    assert env.get_attr("base").tolist() == [0.5] * 8


def test_another_time_limit_is_refused_and_leaves_the_env_as_it_was():
    env = made(max_episode_steps=5, base=2.0)
    with pytest.raises(ValueError, match="max_episode_steps"):
        batchsim.train_ppo(env, resume=batchsim.train_ppo(made()))
    assert env.get_attr("base").tolist() == [2.0] * 8


def test_a_shorter_eval_every_takes_effect_at_once():
    part = batchsim.train_ppo(Prize, total_steps=2 * UPDATE, eval_every=10**6)
    run = batchsim.train_ppo(Prize, total_steps=5 * UPDATE, eval_every=UPDATE, resume=part)
    assert [steps // UPDATE for steps, _ in run.evaluations] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "given", [{"seed": 0}, {"normalize_observations": False}, {"action_noise": 2.0}], ids=str
)
def test_a_setting_that_the_saved_run_would_override_is_refused(given):
    part = batchsim.train_ppo("Pendulum-v1", 3, total_steps=1, action_noise=1.0)
    with pytest.raises(ValueError, match=f"{min(given)} is"):
        batchsim.train_ppo("Pendulum-v1", resume=part, **given)


@pytest.mark.parametrize("name", ["gamma", "target_return"])
def test_a_callback_cannot_assign_a_setting_in_vain(name):
    with pytest.raises(AttributeError, match=f"setting {name} would change nothing"):
        batchsim.train_ppo(Prize, callback=lambda run: setattr(run, name, 0.1))
