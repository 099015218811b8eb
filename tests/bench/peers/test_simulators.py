"""Each peer, as it is timed, does the work that batchsim does.

None is imported here: JAX's threads would outlive the test.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from batchsim.bench.measure import BenchPlan, measure
from batchsim.bench.peers import PEERS

pytestmark = pytest.mark.slow

TASKS = Path(__file__).parents[3] / "benchmarks" / "tasks"
SOME_TASKS = {"gymnax-scan": ["CartPole-v1"], "xminigrid": ["MiniGrid-DoorKey-8x8-v0"]}  # For time.
CHANGED_BY_A_HELPER = """
import numpy as np
from gymnasium.spaces import Box
import batchsim

def push(position):
    position[0] += 1

class Pushed(batchsim.Task):
    observation_space, action_space = Box(0, np.inf, (2,)), Box(0, 1, (1,))
    class State:
        position = np.zeros(2)
    def reset():
        pass
    def step(state):
        push(state.position)
        return 0.0, False
    def observe(state):
        return state.position
"""


def require(name):
    if PEERS[name].version is None:
        pytest.skip(f"{name} is not installed")
    if PEERS[name].package == "gymnax" and PEERS[name].version < "1.1":
        pytest.skip("this gymnax has no FrozenLake")


@pytest.mark.parametrize("name", [name for name, p in PEERS.items() if p.tasks and not p.trains])
def test_a_peer_plays_each_of_its_tasks(name):
    require(name)
    tasks = SOME_TASKS.get(name, PEERS[name].tasks)
    command = [sys.executable, Path(__file__).with_name("check_peer.py"), name, *tasks]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert {line.split()[0] for line in done.stdout.splitlines()} >= set(tasks)


def test_jax_runs_a_files_own_rules_or_says_why_not(tmp_path):
    require("jax")
    (tmp_path / "pushed.py").write_text(CHANGED_BY_A_HELPER)
    ported = [f"{TASKS / 'hexacopter.py'}:Hexacopter", f"{TASKS / 'chain.py'}:Chain"]
    others = [f"{TASKS / 'snake.py'}:Snake", f"{tmp_path / 'pushed.py'}:Pushed"]
    results = measure(BenchPlan(ported + others, [2], peers=["jax"], seconds=0.01, timeout=120))
    assert [speed.task for speed in results.speeds if speed.simulator == "jax"] == ported
    snake, pushed = (note for note in results.notes if note.startswith("jax failed"))
    assert "cannot trace these rules" in snake
    assert "other results" in pushed
