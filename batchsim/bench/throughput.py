"""PPO's steps a second on a fixed piece of work, in one run and in a sweep, beside Rejax."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from time import perf_counter

from batchsim.bench.measure import Plan
from batchsim.bench.peers import PEERS, jax_training
from batchsim.bench.peers.process import PeerProcess
from batchsim.bench.results import OURS, Results, Throughput
from batchsim.bench.timing import Sampler, race
from batchsim.learn import sweep, train_ppo

RUNS = (1, 8)

_PEER = "rejax"
_PATIENCE = 5  # Times the plan's timeout: a peer compiles a whole training run, and makes two.
_WORK = {
    "total_steps": jax_training.TOTAL_STEPS,
    "num_envs": jax_training.LANES,
    "rollout_steps": jax_training.ROLLOUT_STEPS,
    "epochs": jax_training.EPOCHS,
    "minibatch_size": jax_training.MINIBATCH_SIZE,
    "hidden": jax_training.HIDDEN,
}


class _Training:
    """Whole public calls, however long a sample is asked for."""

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


def add_throughput(results: Results, plan: Plan, announce: Callable[[str], None]) -> None:
    """Announces each task for each of RUNS."""
    peer = PEERS[_PEER]
    is_wanted = _PEER in plan.peers and any(map(peer.runs, plan.tasks))
    with ExitStack() as stack:
        process = None
        if is_wanted and peer.version:
            results.machine.versions |= {_PEER: peer.version, "jax": str(PEERS["jax"].version)}
            process = stack.enter_context(closing(PeerProcess(_PEER, _PATIENCE * plan.timeout)))
        elif is_wanted:
            results.notes.append(
                f"Not installed: {_PEER}. In your batchsim checkout, and a virtual environment "
                f'of its own, run: pip install ".[{_PEER}]"'
            )
        for task in plan.tasks:
            for runs in RUNS:
                announce(f"PPO on {task} × {runs}")
                _race(results, task, runs, process if peer.runs(task) else None)


def _race(results: Results, task: str, runs: int, process: PeerProcess | None) -> None:
    trainers: dict[str, Sampler] = {OURS: _Training(task, runs)}
    if process:
        process.start_building(task, runs, {})
        process.wait()
        trainers[_PEER] = process
    for trainer, samples in race(trainers, 0).items():
        results.throughputs.append(Throughput(task, runs, trainer, samples))
    if process and process.problem:
        results.notes.append(f"{_PEER} failed on {task}: {process.problem}")
