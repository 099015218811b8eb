"""Tasks as a NumPy user writes them, beside the same rules under JAX and versions tuned by hand."""

import numpy as np
import pytest

from batchsim import make
from batchsim.bench.measure import BenchPlan, measure
from batchsim.bench.results import OURS
from batchsim.bench.stepping import env_loop, warm_loop
from batchsim.bench.tables import as_markdown

LANES = 4096


@pytest.mark.parametrize("name", ["hexacopter.py:Hexacopter", "chain.py:Chain"])
def test_against_the_same_rules_under_jax(figure, seconds, show_table, task_file, time_step, name):
    task = task_file(name)
    results = measure(BenchPlan([task], [LANES], peers=["jax"], seconds=2 * seconds, timeout=120))
    show_table(as_markdown(results))
    assert not [note for note in results.notes if "failed" in note]
    rates = {speed.simulator: speed.rate for speed in results.speeds}
    time_step(warm_loop(make(task, LANES)))
    label = f"{task.rpartition(':')[2]}, {LANES:,} lanes"
    figure(label, rates[OURS] / 1e6, unit="M")
    if theirs := rates.get("jax"):
        figure(f"{label}, against JAX at {theirs / 1e6:.2f}M", rates[OURS] / theirs, at_least=6)


@pytest.mark.parametrize("name", ["Snake", "Inventory"])
def test_against_a_version_tuned_by_hand(figure, rates, task_file, name):
    tasks = [task_file(f"{name.lower()}.py:{kind}{name}") for kind in ("", "Tuned")]
    envs = [make(task, LANES) for task in tasks]
    for env in envs:
        env_loop(env).run(calls=150)
    np.testing.assert_equal(*(env.step(np.zeros(LANES, int)) for env in envs))

    natural, tuned = rates(*map(warm_loop, envs), longer=2)
    label = f"{name}, {LANES:,} lanes"
    figure(label, natural / 1e6, unit="M")
    figure(f"{label}, against a tuned one at {tuned / 1e6:.1f}M", natural / tuned, at_least=0.5)
