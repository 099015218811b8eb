"""The public `step` as a multiple of its peers'."""

import functools

import pytest

from batchsim import make
from batchsim.bench.measure import BenchPlan, measure
from batchsim.bench.results import OURS
from batchsim.bench.stepping import warm_loop
from batchsim.bench.tables import as_markdown

OTHERS = ("Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
# The goal at each number of lanes, with fresh arrays and with copy=False.
GOALS = {
    "CartPole-v1": {16: (2, 8), 256: (6, 15), 4096: (5, 10), 65536: (5, 10)},
    "Pendulum-v1": {16: (3, 10), 256: (8, 20), 4096: (10, 25), 65536: (10, 25)},
    "Trading-v0": {256: (500, 2000)},
} | {task: {4096: (8, None)} for task in OTHERS}
# At 4,096 lanes, the goal against the best-known port of each.
PORTS = {
    "FrozenLake-v1": ("gymnax", 20),
    "Taxi-v4": ("envpool", 100),
    "MiniGrid-DoorKey-8x8-v0": ("xminigrid", 20),
    "ConnectFour-v3": ("pgx", 10),
    "SimpleSpread-v4": ("jaxmarl", 30),
}
CASES = [
    (task, copy, lanes, goal)
    for task, sizes in GOALS.items()
    for copy in (True, False)
    for lanes, goals in sizes.items()
    if (goal := goals[not copy])
]


@pytest.fixture(scope="module")
def results_of(seconds, show_table):
    @functools.cache
    def run(tasks, lanes, copy):
        results = measure(BenchPlan(tasks, lanes, options={"copy": copy}, seconds=seconds / 2))
        show_table(as_markdown(results))
        assert not [note for note in results.notes if "failed" in note]
        return results

    def results(task, copy):  # Tasks with the same sizes share the peers' processes.
        alike = tuple(other for other in GOALS if GOALS[other].keys() == GOALS[task].keys())
        return run(alike, tuple(GOALS[task]), copy)

    return results


@pytest.mark.parametrize(("task", "copy", "lanes", "goal"), CASES)
def test_against_the_fastest_peer(results_of, figure, time_step, task, copy, lanes, goal):
    speeds = results_of(task, copy).by_task()[task]
    rates = {speed.simulator: speed.rate for speed in speeds if speed.lanes == lanes}
    ours = rates.pop(OURS)
    time_step(warm_loop(make(task, lanes, copy=copy)))
    if not rates:
        pytest.skip("no installed peer runs this")
    peer = max(rates, key=rates.get)
    name = f"{task}, {lanes:,} lanes{'' if copy else ', copy=False'}, against {peer}"
    figure(name, ours / rates[peer], at_least=goal)


@pytest.mark.parametrize("task", PORTS)
def test_against_another_port(figure, seconds, show_table, time_step, task):
    peer, goal = PORTS[task]
    results = measure(
        BenchPlan([task], [4096], peers={peer, "envpool"}, seconds=seconds, timeout=120)
    )
    show_table(as_markdown(results))
    assert not [note for note in results.notes if "failed" in note]
    rates = {speed.simulator: speed.rate for speed in results.speeds}
    ours = rates.pop(OURS)
    time_step(warm_loop(make(task, 4096)))
    figure(f"{task}, 4,096 lanes", ours / 1e6, unit="M")
    for name, rate in rates.items():
        label = f"{task}, 4,096 lanes, against {name} at {rate / 1e6:.2f}M"
        figure(label, ours / rate, at_least=goal if name == peer else None)
