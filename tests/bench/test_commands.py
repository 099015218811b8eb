"""`batchsim bench` and `batchsim list`, and the file of results."""

import json
import re
import sys
from pathlib import Path

import pytest

from batchsim.bench import throughput
from batchsim.bench.peers import PEERS
from batchsim.bench.results import load_results
from batchsim.bench.tables import short
from batchsim.cli.main import main
from batchsim.tasks import TASKS

SAMPLE = Path(__file__).with_name("samples") / "results-1.json"
WIDE = Path(__file__).parents[1] / "engine" / "wide.py"
SHOP = Path(__file__).parents[2] / "benchmarks" / "tasks" / "inventory.py"
QUICK = ["--lanes", "2", "--seconds", "0.01", "--peers", "none"]
COUNTER = """
import batchsim
from gymnasium.spaces import Box, Discrete

class Counter(batchsim.Task):
    observation_space, action_space, max_episode_steps = Box(0, 9, (1,)), Discrete(2), 9

    class State:
        count: float

    def reset(state):
        state.count = 0.0

    def step(state, action):
        state.count += action
        return 1.0, False

    def observe(state):
        return (state.count,)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bench(capsys):
    def run(*words):
        assert main(["bench", *map(str, words)]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert main(["bench", *map(str, words)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


def cells(text, label):
    """Those of the first row that has this label."""
    rows = (re.split(r"\s{2,}", line.strip()) for line in text.splitlines())
    return next(row[1:] for row in rows if row[0] == label)


def test_a_run_is_printed_saved_and_shown_again(bench):
    sizes = ["--lanes", "16,1", "--threads", "auto", "1"]
    out = bench("CartPole-v1", *sizes, "--peers=gymnasium-numpy", "--seconds=.01", "--json=r.json")
    results = load_results("r.json")
    figures = {(speed.simulator, speed.setting, speed.lanes): speed for speed in results.speeds}
    ours = figures["batchsim", "threads=auto", 16]
    theirs = figures["gymnasium-numpy", "defaults", 16]
    assert len(figures) == 6
    assert (ours.threads, ours.bytes_moved) == (1, 109)
    assert cells(out, "lanes") == ["1", "16"]
    shown = cells(out, "against gymnasium-numpy")[1].strip("×")
    assert float(shown) == pytest.approx(ours.rate / theirs.rate, rel=0.01, abs=0.01)
    assert results.machine.cpu in out
    assert f"{results.starts[0].seconds:.2f} s, which the rates leave out" in out
    assert bench("--load", "r.json") == out


def test_the_default_tasks_need_no_extras(bench, monkeypatch):
    for name in ("matplotlib", "pandas", "torch"):
        monkeypatch.setitem(sys.modules, name, None)
    titles = re.findall(r"(\S+): transitions a second", bench(*QUICK))
    assert titles == ["CartPole-v1", "Pendulum-v1", "Trading-v0"]


def test_flags_reach_the_env(bench):
    flags = ["--mode", "same_step", "--stack", "2", "--no-copy", "--option", "gravity=3"]
    out = bench("CartPole-v1", *QUICK, *flags, "--json", "r.json")
    assert "With autoreset_mode='same_step', frame_stack=2, copy=False, gravity=3." in out
    assert load_results("r.json").speeds[0].bytes_moved == 109 + 16 + 32 + 32


def test_float32_leaves_out_the_default_task_that_has_none(bench, refusal):
    out = bench(*QUICK, "--float32")
    assert "Pendulum-v1" in out
    assert "Trading-v0" not in out
    assert "float64 only" in refusal("Trading-v0", *QUICK, "--float32")


def test_a_task_in_a_file_is_compiled_once_and_its_name_stays_text(bench, monkeypatch):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", "cache")
    monkeypatch.setenv("FORCE_COLOR", "1")  # So that the progress bar is drawn.
    name = "[bold]$x^$|\x1b.py"
    Path(name).write_text(COUNTER)
    out = bench(f"{name}:Counter", *QUICK, "--plot", "p.png")
    assert r"[bold]$x^$|\x1b.py:Counter compiled in" in out
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    out = bench(f"{name}:Counter", *QUICK, "--markdown")
    assert r"- \[bold\]\$x^\$\|\\x1b.py:Counter loaded from the compile cache in" in out


@pytest.mark.slow
def test_rollouts_and_training(bench):
    out = bench("CartPole-v1", *QUICK, "--rollouts", "--train", "--seeds", "1", "--json", "r.json")
    results = load_results("r.json")
    (rollouts,), (run,) = results.rollouts, results.training
    assert cells(out, "collect, built-in policy") == [short(rollouts.rates["compiled"])]
    assert (run.trainer, run.target, run.reached) == ("batchsim", 475, True)
    assert "CartPole-v1: PPO to a return of 475" in out


@pytest.mark.parametrize("task", ["Clocks", "Choir", "Relay"])
@pytest.mark.parametrize("mode", ["next_step", "disabled"])
def test_any_observation_mask_or_agents(bench, task, mode):
    flags = ["--mode", mode, "--stack", "2", "--option", "compiled=False", "--json", "r.json"]
    bench(f"{WIDE}:{task}", *QUICK, *flags)
    (speed,) = load_results("r.json").speeds
    assert speed.bytes_moved > 0


def test_a_task_that_refuses_masked_actions_gets_none(bench):
    assert "transitions" in bench(f"{SHOP}:Inventory", *QUICK, "--option", "compiled=False")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "ways"),
    [
        ("ConnectFour-v3", ["step", "compiled"]),
        ("FrozenLake-v1", ["step", "collect", "compiled"]),
        ("SimpleSpread-v4", ["step", "collect", "compiled"]),
    ],
)
def test_rollouts_of_other_kinds_of_task(bench, task, ways):
    bench(task, *QUICK, "--rollouts", "--json", "r.json")
    assert list(load_results("r.json").rollouts[0].rates) == ways


@pytest.mark.slow
def test_throughput(bench, monkeypatch):
    monkeypatch.setitem(PEERS, "rejax", PEERS["rejax"]._replace(package="batchsim-absent-peer"))
    monkeypatch.setitem(throughput.WORK, "total_steps", 2048)
    out = bench("Pendulum-v1", *QUICK[:-1], "rejax", "--throughput", "--json", "r.json")
    results = load_results("r.json")
    assert cells(out, "runs") == ["1", "8"]
    rates = [short(entry.rate) for entry in results.throughputs]
    assert cells(out[out.index("PPO, steps a second") :], "batchsim") == rates
    assert 'pip install ".[rejax]"' in out
    assert bench("--load", "r.json") == out


def test_results_of_format_1_still_open(bench):
    out = bench("--load", SAMPLE, "--plot", "p.svg")
    assert cells(out, "batchsim, threads=1") == ["8M ±25%", "100M ±0%"]
    assert cells(out, "of the memory ceiling") == ["1%", "25%"]
    assert cells(out, "against the fastest peer") == ["0.80×", "10.0×"]
    assert cells(out, "against envpool") == ["16.0×", "–"]
    assert cells(out, "against threads=1") == ["1.00×", "1.80×"]
    assert cells(out, "batchsim") == ["2 of 3", "0.2", "20k", "1.00×"]
    assert cells(out, "stable-baselines3") == ["0 of 1", "30", "100k", "150×"]
    assert "envpool" in Path("p.svg").read_text()
    assert "| against envpool | 16.0× | – |" in bench("--load", SAMPLE, "--markdown")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade batchsim"),
        ('"batchsim bench"', '"other"', "damaged"),
        ('"notes"', '"', "damaged"),
        ('"machine"', '"engine"', "damaged"),
        ('"lanes": 16', '"lanes": "16"', "damaged"),
        ("[500000.0]", "[]", "damaged"),
        ("[500000.0]", "[0]", "damaged"),
        ("[500000.0]", "[NaN]", "damaged"),
    ],
)
def test_a_damaged_file_is_refused(refusal, old, new, message):
    text = json.dumps(json.loads(SAMPLE.read_text()))
    assert old in text
    Path("r.json").write_text(text.replace(old, new))
    assert message in refusal("--load", "r.json")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Cartpole", "Did you mean 'CartPole-v1'?"),
        ("--lanes 0", "--lanes must be at least 1"),
        ("--lanes 16 CartPole-v1", "--lanes takes whole numbers"),
        ("--lanes 1000000000000", "GiB of memory"),
        ("--threads 0", "--threads must be at least 1"),
        ("--mode samestep", "Did you mean 'same_step'?"),
        ("--stack 0", "frame_stack must be at least 1"),
        ("--peers envpol", "Did you mean 'envpool'?"),
        ("--seconds nan", "--seconds must be finite"),
        ("CartPole-v1 --option gravty=2", "Did you mean 'gravity'?"),
        ("--option num_envs=2", "give num_envs as --lanes"),
        ("--train --stack 2", "without frame_stack"),
        ("--json nowhere/r.json", "its folder does not exist"),
        ("--plot p.txt", ".png"),
        ("--load r.json --no-copy", "--load measures nothing"),
        ("--load r.json", "No such file"),
    ],
)
def test_bad_arguments_get_one_line(refusal, words, message):
    assert message in refusal(*words.split())
    assert not list(Path().iterdir())


def test_numbers_keep_three_digits():
    numbers = [0.5, 999.4, 999.6, 12_345, 999_999, 2.5e9]
    assert list(map(short, numbers)) == ["0.5", "999", "1k", "12.3k", "1M", "2.5G"]


def test_list_describes_every_task(capsys):
    assert main(["list"]) == 0
    out = capsys.readouterr().out
    assert [line.split()[0] for line in out.splitlines()[1:]] == list(TASKS)
    assert cells(out, "CartPole-v1")[:3] == ["4 numbers", "one of 2", "500"]
    assert cells(out, "Pendulum-v1")[:3] == ["3 numbers", "1 in [-2, 2]", "200"]


def test_only_a_users_own_slow_lines_are_named(bench):
    assert "a lane at a time" not in bench("Trading-v0", *QUICK)
    assert "a lane at a time" in bench(f"{SHOP.with_name('snake.py')}:Snake", *QUICK)
