"""Gymnasium envs as their packages ship them, beside their own Python and any ports of them."""

import importlib.util
import statistics
import subprocess
import sys

import pytest
from importing.envs import assert_equals_python, repeatable
from importing.public import PUBLIC

from batchsim.bench.measure import seconds_to_import
from batchsim.bench.results import OURS, load_results
from batchsim.tasks import find_task

LANES, PYTHON, PORT = 4096, "gymnasium-sync", "built-in port"
INSTALLED = [x for x in PUBLIC if importlib.util.find_spec(PUBLIC[x].package)]


@pytest.fixture
def bench(tmp_path, monkeypatch, seconds):
    """`batchsim bench` from an empty cache, in a process of its own: (rates, compile time)."""
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))

    def run(label, peer):
        path = tmp_path / "results.json"
        flags = ["--lanes", LANES, "--peers", peer, "--seconds", seconds, "--json", path]
        command = [sys.executable, "-m", "batchsim", "bench", PUBLIC[label].name, *flags]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        results = load_results(path)
        path.unlink()
        return {each.simulator: each.rate for each in results.speeds}, results.starts[0].seconds

    return run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("label", INSTALLED)
def test_what_is_timed_equals_python(label):
    assert_equals_python(repeatable(find_task(PUBLIC[label].name).build), steps=250)


def test_against_their_own_python(figure, show_table, bench, quick):
    rows = [
        "| Env | Package | Rate | Times `SyncVectorEnv` | Compiles in |",
        "|---|---|---:|---:|---:|",
    ]
    gains, waits = [], []
    for label in INSTALLED[:1] if quick else INSTALLED:
        rates, wait = bench(label, PYTHON)
        gains.append(gain := rates[OURS] / rates[PYTHON])
        waits.append(wait)
        cells = label, PUBLIC[label].package, f"{rates[OURS] / 1e6:.3g}M", f"{gain:,.0f}"
        rows.append(f"| {' | '.join(cells)} | {wait:.1f} s |")
        print(rows[-1], flush=True)
        if label in ("CartPole-v1", "Pendulum-v1"):
            figure(f"{label}, against the port", rates[OURS] / rates[PORT], at_least=0.5)
    show_table("\n".join(rows))
    figure(f"the median of {len(gains)} envs", statistics.median(gains), at_least=200)
    figure("the slowest", min(gains), at_least=30)
    figure("the median compile", statistics.median(waits) / seconds_to_import(), at_most=10)


@pytest.mark.parametrize("label", ["Breakout", "Asterix"])
def test_minatar_against_gymnax(figure, bench, label):
    pytest.importorskip("minatar"), pytest.importorskip("gymnax")
    rates, _ = bench(label, "gymnax")
    name = f"{label}, against gymnax at {rates['gymnax'] / 1e6:.2f}M"
    figure(name, rates[OURS] / rates["gymnax"], at_least=5)
