"""A resumed run never records an option that it did not use."""

import numpy as np
import pytest
from learn.toys import assert_same_runs

import batchsim
from batchsim import Uniform


def train(task="CartPole-v1", total_steps=1, **options):
    return batchsim.train_ppo(task, total_steps=total_steps, **options)


@pytest.mark.parametrize(
    ("task", "before", "now", "message"),
    [
        ("CartPole-v1", {"gravity": 5.0}, {"gravity": 6.0}, "gravity is 6.0"),
        ("CartPole-v1", {}, {"gravity": 6.0}, "has gravity=9.8"),
        ("CartPole-v1", {}, {"gravity": np.linspace(5, 6, 32)}, "gravity"),
        ("CartPole-v1", {}, {"gravity": Uniform(5, 6)}, "gravity is Uniform"),
        ("CartPole-v1", {"gravity": Uniform(5, 6)}, {"gravity": Uniform(5, 7)}, "gravity"),
        ("CartPole-v1", {"gravity": Uniform(5, 6)}, {}, "gravity=Uniform"),
        ("CartPole-v1", {}, {"exact": True}, "exact"),
        ("Trading-v0", {}, {"costs": "none"}, "resume"),
        ("Trading-v0", {}, {"distribution_mode": "hard"}, "resume.*mode"),
        ("Trading-v0", {}, {"window": (0, 60)}, "resume.*window"),
        ("Trading-v0", {}, {"reward": "log"}, "resume.*reward"),
    ],
)
def test_a_changed_option_is_refused(task, before, now, message):
    with pytest.raises(ValueError, match=message):
        train(task, resume=train(task, **before), **now)


@pytest.mark.parametrize("gravity", [9.8, np.linspace(5, 6, 32), Uniform(5, 6)])
def test_the_same_options_and_harmless_ones_may_be_given(gravity):
    part = train(gravity=gravity, num_threads=2)
    resumed = train(total_steps=3000, resume=part, gravity=gravity, num_threads=1, exact=False)
    assert_same_runs(resumed, train(total_steps=3000, gravity=gravity))


def test_a_given_env_gets_the_saved_parameters_with_a_warning():
    part = train(batchsim.make("CartPole-v1", 4))
    env = batchsim.make("CartPole-v1", 4, gravity=5.0)
    with pytest.warns(UserWarning, match="gravity") as caught:
        train(env, resume=part)
    assert caught[0].filename == __file__
    assert env.get_attr("gravity").tolist() == [9.8] * 4
