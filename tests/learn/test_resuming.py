"""A resumed run never records an option that it did not use."""

import copy
import pickle
import threading
from pathlib import Path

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


def test_a_released_run_on_prices_goes_on_as_it_was_made():
    """With the plain network, no bars held back, and none of the parameters added since."""
    closes = np.round(100 + np.sin(np.arange(3000)).reshape(-1, 2), 2)
    prices = batchsim.Prices(np.datetime64("2020-01-01") + np.arange(1500), ["A", "B"], closes)
    sample = Path(__file__).parent / "samples/priced-checkpoint-1.npz"
    run = train("Trading-v0", 40, resume=sample, prices=prices)
    assert run.history["steps"].tolist() == [16, 32, 48]
    assert (run.settings.network, run.validations) == ("mlp", [])
    with pytest.raises(ValueError, match="max_gross"):
        train("Trading-v0", 40, resume=sample, prices=prices, max_gross=1)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_copy_of_a_run_is_as_good(copied):
    lock = threading.Lock()
    part = train(target_return=5, callback=lambda run: lock, gravity=Uniform(5, 6))
    assert_same_runs(copied(part), part)
    resumed = train(total_steps=3000, resume=copied(part), gravity=Uniform(5, 6))
    assert_same_runs(resumed, train(total_steps=3000, gravity=Uniform(5, 6)))
