"""What a run takes from outside: an algorithm, and a task's notes."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from learn.stored import SMALL, Dice
from learn.toys import assert_same_runs

import batchsim
from batchsim.engine.notes import PolicyNotes
from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.nn.normalise import first_scaling
from batchsim.learn.policy import Policy
from batchsim.learn.policy.choosing import inputs_for
from batchsim.learn.train.learner import Learner
from batchsim.learn.train.loop import prepare, train
from batchsim.learn.train.settings import RunSettings, checked_by, real
from batchsim.learn.train.sweeps import Sweep


@dataclass(frozen=True)
class DriftSettings(RunSettings):
    pace: float = checked_by(real(0), default=1.0)


class Drift(Learner):
    """Moves every weight by the mean reward."""

    name, settings_class, measures = "Drift", DriftSettings, ("moved",)

    def __init__(self, env, settings, seed, threads=None, earlier=None):
        inputs, _ = inputs_for(env, settings.network, settings.hidden, earlier)
        weights = np.zeros(Architecture.of_actor(inputs, settings.hidden).weight_count, np.float32)
        self.settings = settings
        self.policy = Policy(inputs, settings.hidden, weights, first_scaling(inputs))

    def start_from(self, policy):
        self.policy.weights[:] = policy.weights

    def learn(self, rollout, learning_rate):
        self.policy.weights[:] += (moved := self.settings.pace * rollout.rewards.mean())
        return [moved]

    def state(self):
        return {"weights": [self.policy.weights]}


def train_drift(resume=None, **arguments):
    return train(prepare(Drift, Dice, SMALL | arguments, resume))


def test_another_algorithm_trains_logs_and_resumes(tmp_path):
    path = tmp_path / "run"
    train_drift(total_steps=64, pace=0.5, checkpoint=path)
    resumed = train_drift(path, total_steps=128, log_dir=tmp_path)
    assert_same_runs(copy.deepcopy(resumed), train_drift(total_steps=128, pace=0.5))
    assert resumed.policy.weights[0] == pytest.approx(resumed.history["moved"].sum())
    assert (tmp_path / "progress.csv").read_text().startswith("steps,return,moved,")
    with pytest.raises(ValueError, match="a checkpoint of 'Drift', not of PPO"):
        batchsim.train_ppo(Dice, resume=path)
    with pytest.raises(ValueError, match="a checkpoint of 'Drift', not of PPO"):
        batchsim.train_ppo(Dice, resume=resumed)


def test_another_algorithm_is_swept():
    work = Sweep(Drift, Dice, [0], {"pace": [0, 1]}, SMALL | {"total_steps": 1})
    still, moving = work.gather(lambda: work.run_here(1), progress=False).table("moved")
    assert still["mean"] == 0 < moving["mean"]


class Edition(PolicyNotes):
    def __init__(self, edition):
        self.edition = edition

    def to_store(self, held_back):
        return {"editions": (self.edition,)}

    def check_resume(self, stored, new):
        if stored != new:
            raise ValueError("another edition")

    def check_evaluation(self, stored):
        if self.edition in stored["editions"]:
            raise LookupError("seen before")


class Editions(Dice):
    def __init__(self, edition=1):
        super().__init__()
        self.edition = edition

    def policy_notes(self):
        return Edition(self.edition)


def test_a_task_s_notes_are_stored_and_shown_to_it_again(tmp_path):
    run = batchsim.train_ppo(batchsim.make(Editions, 2), total_steps=1, checkpoint=tmp_path / "run")
    for policy in (copy.deepcopy(run.policy), batchsim.load_policy(tmp_path / "run")):
        assert (policy.notes, policy.editions) == ({"editions": [1]}, (1,))
    with pytest.raises(AttributeError, match="'edition'"):
        _ = policy.edition
    batchsim.evaluate(policy, batchsim.make(Editions, edition=2), 1)
    with pytest.raises(LookupError, match="seen before"):
        batchsim.evaluate(policy, batchsim.make(Editions), 1)
    with pytest.raises(ValueError, match="another edition"):
        batchsim.train_ppo(batchsim.make(Editions, 2, edition=2), resume=run)
