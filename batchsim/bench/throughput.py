"""PPO's steps a second on a fixed piece of work, in one run and in a sweep, beside peers."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from time import perf_counter
from typing import Any

from batchsim.bench.measure import BenchPlan
from batchsim.bench.peers import PEERS
from batchsim.bench.peers.process import PeerProcess
from batchsim.bench.results import OURS, Results, Throughput
from batchsim.bench.timing import Sampler, race
from batchsim.learn import sweep, train_ppo
from batchsim.support.extras import how_to_install

RUNS = (1, 8)
# What each trainer does in one run, in the words of `train_ppo`.
WORK: dict[str, Any] = {
    "total_steps": 2**16,
    "num_envs": 64,
    "rollout_steps": 32,
    "epochs": 4,
    "minibatch_size": 256,
    "hidden": (64, 64),
}

_PATIENCE = 5  # Times the plan's timeout: a peer compiles a whole training run, and makes two.


class _TrainingSampler:
    """A sampler of training speed. Each sample is one whole run or sweep, whatever `seconds` is."""

    def __init__(self, task: Any, runs: int, work: Mapping[str, Any]) -> None:
        self._task, self._runs, self._work = task, runs, work
        self.sample(0)  # Compile.

    def sample(self, seconds: float) -> float:
        began = perf_counter()
        if self._runs == 1:
            steps = train_ppo(self._task, **self._work).steps
        else:
            trials = sweep(self._task, range(self._runs), **self._work)
            steps = sum(trial.steps for trial in trials)
        return steps / (perf_counter() - began)


def add_throughput(results: Results, plan: BenchPlan, announce: Callable[[str], None]) -> None:
    """Time PPO's steps a second, calling `announce` for each task and each count in RUNS."""
    peers = {name: PEERS[name] for name in plan.peers if PEERS[name].trains}
    peers = {name: peer for name, peer in peers.items() if any(map(peer.runs, plan.tasks))}
    if peers and PEERS["rejax"].version is None:
        peers = {}
        results.notes.append(
            f"Not installed: rejax, which needs its own environment. {how_to_install('rejax')}"
        )
    elif peers:
        results.machine.versions |= {name: str(PEERS[name].version) for name in ("rejax", "jax")}
    with _started(peers, _PATIENCE * plan.timeout) as processes:
        for task in plan.tasks:
            able = {name: process for name, process in processes.items() if peers[name].runs(task)}
            for runs in RUNS:
                announce(f"PPO on {task} × {runs}")
                for trainer, samples in _race(task, task, runs, WORK, able).items():
                    results.throughputs.append(Throughput(task, runs, trainer, samples))
                results.notes += _failures(task, able)


def training_rates(
    task: Any, their_task: str, work: Mapping[str, Any], peers: Iterable[str], timeout: float = 600
) -> dict[str, float]:
    """Each trainer's steps a second in one run of `work`. The peers know `task` as `their_task`."""
    with _started(peers, timeout) as processes:
        samples = _race(task, their_task, 1, work, processes)
    if failures := _failures(their_task, processes):
        raise RuntimeError("\n".join(failures))
    return {trainer: statistics.median(rates) for trainer, rates in samples.items()}


@contextmanager
def _started(peers: Iterable[str], timeout: float) -> Iterator[dict[str, PeerProcess]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(closing(PeerProcess(name, timeout))) for name in peers}


def _race(
    task: Any, their_task: str, runs: int, work: Mapping[str, Any], peers: Mapping[str, PeerProcess]
) -> dict[str, list[float]]:
    ours = _TrainingSampler(task, runs, work)
    for process in peers.values():
        process.start_building(their_task, runs, {"work": work})
    for process in peers.values():
        process.wait()
    trainers: dict[str, Sampler] = {OURS: ours, **peers}
    return race(trainers, 0)


def _failures(task: str, peers: Mapping[str, PeerProcess]) -> list[str]:
    return [
        f"{name} failed on {task}: {peer.problem}" for name, peer in peers.items() if peer.problem
    ]
