"""PPO's steps a second on a fixed piece of work, in one run and in a sweep, beside Rejax."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from time import perf_counter
from typing import Any

from batchsim.bench.measure import BenchPlan
from batchsim.bench.peers import PEERS, jax_training
from batchsim.bench.peers.process import PeerProcess
from batchsim.bench.results import OURS, Results, Throughput
from batchsim.bench.timing import Sampler, race
from batchsim.learn import sweep, train_ppo
from batchsim.support.extras import how_to_install

RUNS = (1, 8)

_PATIENCE = 5  # Times the plan's timeout: a peer compiles a whole training run, and makes two.
_WORK: dict[str, Any] = {
    "total_steps": jax_training.TOTAL_STEPS,
    "num_envs": jax_training.LANES,
    "rollout_steps": jax_training.ROLLOUT_STEPS,
    "epochs": jax_training.EPOCHS,
    "minibatch_size": jax_training.MINIBATCH_SIZE,
    "hidden": jax_training.HIDDEN,
}


class _TrainingSampler:
    """A sampler of training speed. Each sample is one whole run or sweep, whatever `seconds` is."""

    def __init__(self, task: str, runs: int) -> None:
        self._task, self._runs = task, runs
        self.sample(0)  # Compile.

    def sample(self, seconds: float) -> float:
        began = perf_counter()
        if self._runs == 1:
            steps = train_ppo(self._task, **_WORK).steps
        else:
            steps = sum(trial.steps for trial in sweep(self._task, range(self._runs), **_WORK))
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
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(closing(PeerProcess(name, _PATIENCE * plan.timeout)))
            for name in peers
        }
        for task in plan.tasks:
            able = {name: process for name, process in processes.items() if peers[name].runs(task)}
            for runs in RUNS:
                announce(f"PPO on {task} × {runs}")
                _race(results, task, runs, able)


def _race(results: Results, task: str, runs: int, peers: dict[str, PeerProcess]) -> None:
    ours = _TrainingSampler(task, runs)
    for process in peers.values():
        process.start_building(task, runs, {})
    for process in peers.values():
        process.wait()
    trainers: dict[str, Sampler] = {OURS: ours, **peers}
    for trainer, samples in race(trainers, 0).items():
        results.throughputs.append(Throughput(task, runs, trainer, samples))
    results.notes += [f"{k} failed on {task}: {v.problem}" for k, v in peers.items() if v.problem]
