"""What the default settings learn on MinAtar and POPGym. See also `python -m benchmarks.papers`."""

import statistics

import numpy as np
import pytest

from .papers.report import table
from .papers.runs import returns_in_python, scored_runs
from .papers.tasks import PAPERS


class Scripted:
    """Gives every lane the same random actions, so that only their seeds tell the lanes apart."""

    def __init__(self, choices):
        self.choices = choices

    def predict(self, observations, state):
        rng = state or np.random.default_rng(0)
        return np.full(len(observations), rng.integers(self.choices)), rng


@pytest.fixture(params=PAPERS)
def name(request):
    pytest.importorskip(PAPERS[request.param].package)
    return request.param


def test_scoring_repeats_itself_with_a_seed_for_each_episode(name):
    build = PAPERS[name].build
    policy = Scripted(build().action_space.n)
    returns = returns_in_python(policy, build, 16)
    assert np.array_equal(returns, returns_in_python(policy, build, 16))
    assert (len(set(returns)) > 1) == (
        name != "SpaceInvaders"
    )  # That game leaves nothing to chance.


def test_the_defaults_learn_it(name, benchmark, figure, show_table, quick, seeds):
    task = PAPERS[name]
    effort = (10_000, 4) if quick else (task.steps,)
    runs = benchmark.pedantic(lambda: list(scored_runs(task, seeds, *effort)))
    show_table(table({name: runs}))
    score = statistics.mean(run.score for run in runs)
    figure(f"PPO, {name}: mean return", score, at_least=task.goal, unit="")
