"""A peer is timed at its best, and a broken one costs only its own figures."""

import os

import pytest

from batchsim.bench.measure import BenchPlan, measure
from batchsim.bench.peers import PEERS

FAKE = """
import os, sys, time
print("a greeting on standard output")

class VecEnv:
    def __init__(self, lanes, seed, task):
        self.lanes, self.steps = lanes, 0

    def reset_all(self, seed):
        pass

    def step_all(self, actions):
        self.steps += 1
        {step}
"""


@pytest.fixture
def with_fake_rlox(tmp_path, monkeypatch):
    """Measures beside a package that stands in for rlox, and has `step` for its step."""

    def run(step, **plan):
        (tmp_path / "rlox.py").write_text(FAKE.format(step=step))
        (tmp_path / "rlox-0.1.dist-info").mkdir()
        (tmp_path / "rlox-0.1.dist-info" / "METADATA").write_text("Name: rlox\nVersion: 0.1\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        plan = {"peers": ["rlox", "gymnasium-numpy"], "seconds": 0.01} | plan
        results = measure(BenchPlan(["CartPole-v1"], [2, 3], **plan))
        figures = {(speed.simulator, speed.lanes): speed for speed in results.speeds}
        return figures, " ".join(results.notes)

    return run


@pytest.mark.slow
def test_a_peer_is_timed_in_its_fastest_setting(with_fake_rlox):
    figures, notes = with_fake_rlox(
        "time.sleep(0.05 * (isinstance(actions, list) == (self.lanes == 2)))"
    )
    assert figures["rlox", 2].setting == "uint32 actions"
    assert figures["rlox", 3].setting == "actions as a list"
    assert not notes


def test_an_error_in_a_peer_costs_one_figure(with_fake_rlox):
    figures, notes = with_fake_rlox("assert self.lanes != 2, 'two is\\nunlucky'")
    assert notes == "rlox failed on CartPole-v1: AssertionError: two is unlucky"
    assert len(figures) == 5
    assert ("rlox", 3) in figures


@pytest.mark.slow
@pytest.mark.parametrize("steps", [0, 3])  # While it is built, and while it is timed.
def test_a_peer_may_crash(with_fake_rlox, steps):
    crash = "print('last words', file=sys.stderr); os._exit(9)"
    figures, notes = with_fake_rlox(f"if self.steps > {steps}: {crash}")
    assert notes == "rlox failed on CartPole-v1: its process ended with status 9. last words"
    assert {name for name, _ in figures} == {"batchsim", "gymnasium-numpy"}
    assert len(figures) == 4


def test_a_peer_that_hangs_is_stopped(with_fake_rlox):
    figures, notes = with_fake_rlox("time.sleep(600)", peers=["rlox"], timeout=0.5)
    assert notes == "rlox failed on CartPole-v1: stopped after 0.5 s without an answer"
    assert set(figures) == {("batchsim", 2), ("batchsim", 3)}


def test_peers_that_cannot_be_compared_are_named(monkeypatch):
    monkeypatch.setitem(PEERS, "rlox", PEERS["rlox"]._replace(package="batchsim-absent-peer"))
    peers = ["rlox", "gymnasium-sync", "sharpearena"]
    results = measure(BenchPlan(["CartPole-v1"], [2], [1], {"gravity": 2.0}, peers, seconds=0.01))
    assert [speed.simulator for speed in results.speeds] == ["batchsim"]
    assert results.notes[0] == "gymnasium-sync is left out: it is not run with gravity."
    assert results.notes[1].startswith("Not installed: rlox.")
    assert len(results.notes) == 2
