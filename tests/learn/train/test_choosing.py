"""`best_policy`, and stopping by data that a task holds back."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learn.toys import assert_same_runs

import batchsim
from batchsim.engine.task import Validation
from batchsim.learn.train.run import state_of

SMALL = {"num_envs": 16, "rollout_steps": 8, "hidden": (4,), "learning_rate": 0.03}


class Bandit(batchsim.Task):
    """Pays 1 for the `right` action. Its validation env wants the one that is `held_back`."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(8)
    ppo_preset = SMALL | {"total_steps": 5120, "entropy_coef": 0.3}

    class Params:
        right: int = 5
        held_back: int = -1
        margin: float = 0.0

    def reset():
        pass

    def step(params, action):
        return 1.0 * (action == params.right), True

    def observe():
        return 0.0

    @classmethod
    def validation_plan(cls, options):
        if "held_back" not in options:
            return None
        held_back, margin = {"right": options["held_back"]}, options.get("margin", 0)
        return Validation(options, held_back, steps=3, every=256, patience=6, margin=margin)


class Fickle(Bandit):
    """Pays for another action after 80 steps in a lane, which no evaluation takes."""

    kept = ("steps",)

    class State:
        steps: int

    def step(state, action):
        state.steps += 1
        return 1.0 * (action == (5 if state.steps <= 80 else 2)), True


def action_of(policy):
    return int(policy([0.0]))


@pytest.mark.parametrize("arguments", [{}, {"eval_every": 256}, {"target_return": 2}], ids=str)
def test_the_best_policy_outlasts_a_collapse(tmp_path, arguments):
    run = batchsim.train_ppo(Fickle, checkpoint=tmp_path / "run", **arguments)
    assert (action_of(run.best_policy), action_of(run.policy)) == (5, 2)
    assert bool(run.evaluations) == bool(arguments)
    assert len(state_of(run).candidates) <= 16
    resumed = batchsim.train_ppo(Fickle, total_steps=6000, resume=tmp_path / "run", **arguments)
    assert action_of(resumed.best_policy) == 5


def test_evaluating_changes_no_training():
    plain = batchsim.train_ppo("CartPole-v1", total_steps=4000)
    asking = {"callback": lambda run: run.best_policy, "eval_episodes": 2}
    for arguments in ({"eval_every": 2048}, asking):
        run = batchsim.train_ppo("CartPole-v1", total_steps=4000, **arguments)
        assert_same_runs(run, plain)


def test_training_stops_when_the_held_back_score_does_not_rise(tmp_path):
    run = batchsim.train_ppo(Bandit, held_back=5, checkpoint=tmp_path / "run")
    steps, scores = np.transpose(run.validations)
    assert (scores[0], scores[-1]) == (0, 3)
    assert run.steps == steps[scores.argmax()] + 6 * 256
    assert action_of(run.policy) == action_of(batchsim.load_policy(tmp_path / "run")) == 5
    assert batchsim.train_ppo(Bandit, held_back=5, validation=False).steps == 5120


@pytest.mark.parametrize("options", [{"held_back": 3}, {"held_back": 5, "margin": 4.0}])
def test_a_policy_that_is_no_better_there_loses_to_the_untrained_one(options):
    run = batchsim.train_ppo(Bandit, **options)
    assert (run.steps, action_of(state_of(run).latest_policy())) == (6 * 256, 5)
    assert action_of(run.policy) == 0


def test_a_sweep_tabulates_the_score_of_the_policy_that_was_kept():
    trials = batchsim.sweep(Bandit, [0], {"margin": [0.0, 4.0]}, held_back=5, progress=False)
    assert [row["mean"] for row in trials.table()] == [3, 0]
    assert [bool(trial.best_steps) for trial in trials] == [True, False]


@pytest.mark.parametrize("steps", [128, 256, 640])
def test_a_resumed_run_chooses_as_an_unbroken_one(tmp_path, steps):
    batchsim.train_ppo(Bandit, held_back=5, total_steps=steps, checkpoint=tmp_path / "run")
    resumed = batchsim.train_ppo(Bandit, total_steps=5120, resume=tmp_path / "run")
    assert_same_runs(resumed, batchsim.train_ppo(Bandit, held_back=5))
