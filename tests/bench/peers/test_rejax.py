"""Rejax, as it is timed, takes the steps that it is credited with."""

import json

import pytest
from processes import run_python

from batchsim.bench.peers import PEERS
from batchsim.bench.results import load_results
from batchsim.cli.main import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(PEERS["rejax"].version is None, reason="rejax is not installed"),
]

ONE_CALL = """
import json
from batchsim.bench.peers import jax_training
from batchsim.bench.throughput import WORK
(_, loop), = jax_training.rejax({task!r}, 2, dict(WORK, total_steps=4096))
steps, actor, critic = loop.step(loop.pool[0])
shapes = [each.shape[1:] for each in jax_training.load_jax().tree.leaves((actor, critic))]
print(json.dumps([loop.rows, steps.tolist(), [shape for shape in shapes if len(shape) == 2]]))
"""


@pytest.mark.parametrize(
    ("task", "inputs", "outputs"), [("Pendulum-v1", 3, 1), ("Breakout-MinAtar", 400, 3)]
)
def test_its_steps_and_networks_are_as_stated(task, inputs, outputs):
    rows, steps, shapes = json.loads(run_python(ONE_CALL.format(task=task)))
    assert (rows, steps) == (8192, [4096, 4096])
    assert sorted(shapes) == sorted([[64, outputs], [64, 1], *2 * [[inputs, 64], [64, 64]]])


def test_the_command_times_both_trainers(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("batchsim.bench.throughput.RUNS", (1,))
    words = "bench Pendulum-v1 --lanes 1 --seconds 0.01 --peers rejax-tuned --throughput --json"
    assert main([*words.split(), str(tmp_path / "r.json")]) == 0
    results = load_results(tmp_path / "r.json")
    assert [entry.trainer for entry in results.throughputs] == ["batchsim", "rejax-tuned"]
    assert "against rejax-tuned" in capsys.readouterr().out
