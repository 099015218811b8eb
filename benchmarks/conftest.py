"""Figures are reported beside their goals, in a Markdown table at the end. Missing a goal fails
nothing, since that depends on the machine; a wrong result does."""

import itertools
import statistics
import tracemalloc
from pathlib import Path

import pytest

from batchsim.bench.timing import race

_FIGURES, _TABLES = pytest.StashKey[list](), pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only show that the benchmarks run")
    parser.addoption("--seeds", type=int, default=5, help="runs of each trainer that is compared")
    parser.addoption(
        "--task",
        action="append",
        default=[],
        metavar="NAME=FILE.py:CLASS",
        help="time this task in place of the class NAME in benchmarks/tasks",
    )


def pytest_configure(config):
    config.stash[_FIGURES], config.stash[_TABLES] = [], []


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash[_FIGURES]:
        terminalreporter.section("figures")
        header = ["| Figure | Measured | Goal | |", "|---|---:|---:|---|"]
        terminalreporter.line("\n\n".join([*config.stash[_TABLES], "\n".join(header + figures)]))


@pytest.fixture(scope="session")
def quick(pytestconfig):
    return pytestconfig.getoption("--quick")


@pytest.fixture(scope="session")
def seconds(quick):
    """For each rate."""
    return 0.02 if quick else 0.5


@pytest.fixture(scope="session")
def seeds(pytestconfig, quick):
    return range(1 if quick else pytestconfig.getoption("--seeds"))


@pytest.fixture(scope="session")
def task_file(pytestconfig):
    """From "snake.py:Snake" to what `make` takes."""
    given = dict(each.split("=", 1) for each in pytestconfig.getoption("--task"))
    folder = Path(__file__).with_name("tasks")
    return lambda task: given.get(task.rpartition(":")[2]) or str(folder / task)


@pytest.fixture(scope="session")
def show_table(pytestconfig):
    return pytestconfig.stash[_TABLES].append


@pytest.fixture
def figure(request, benchmark):
    """Reports a number, also in the `extra_info` of --benchmark-json."""

    def report(name, value, *, at_least=None, at_most=None, unit="×"):
        goal = verdict = ""
        if at_least is not None:
            goal, verdict = f"≥ {at_least:,g}{unit}", "met" if value >= at_least else "MISSED"
        if at_most is not None:
            goal, verdict = f"≤ {at_most:,g}{unit}", "met" if value <= at_most else "MISSED"
        digits = 0 if value >= 100 else 2
        row = f"| {name} | {value:,.{digits}f}{unit} | {goal} | {verdict} |"
        request.config.stash[_FIGURES].append(row)
        print(row, flush=True)  # Seen at once with -s.
        benchmark.extra_info[name] = value

    return report


@pytest.fixture
def time_step(benchmark):
    """Gives pytest-benchmark one call of a loop's step, to compare from commit to commit."""

    def time(loop):
        if loop.prepare:  # Its actions depend on the step before, so choosing them is timed too.
            return benchmark.pedantic(loop.run, rounds=10)
        actions = itertools.cycle(loop.pool)
        tally = loop.run(0.002, calls=2)
        benchmark.pedantic(lambda: loop.step(next(actions)), rounds=10, iterations=tally.calls)

    return time


@pytest.fixture
def rates(time_step, seconds):
    """Races loops as `batchsim bench` does, and gives their rates. The first is benchmarked."""

    def measure(*loops, longer=1):
        samples = race(dict(enumerate(loops)), longer * seconds)
        time_step(loops[0])
        return [statistics.median(each) for each in samples.values()]

    return measure


@pytest.fixture(scope="session")
def memory():
    """`memory(job)`: the bytes that its result holds, and the most that were held meanwhile."""

    def measure(job):
        tracemalloc.start()
        try:
            _result = job()
            return tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    return measure
