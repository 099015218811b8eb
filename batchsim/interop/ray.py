"""Rollouts and training runs on a Ray cluster, with the results of one process.

Every piece of work is a function of its arguments alone, so Ray may run it again when its worker
dies.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import cloudpickle

from batchsim.engine.env import BatchEnv
from batchsim.interop.shards import ShardedRollout, run_shard
from batchsim.learn.ppo import PPO
from batchsim.learn.rollout import Rollout
from batchsim.learn.train.loop import train
from batchsim.learn.train.sweeps import Sweep, SweepJob, Trial, Trials
from batchsim.support import checks
from batchsim.support.extras import require

__all__ = ["collect", "sweep"]

_RETRIES = 5


def collect(
    env: BatchEnv,
    policy: Any,
    steps: int,
    *,
    shards: int | None = None,
    infos: str | Iterable[str] = (),
) -> Rollout:
    """`batchsim.collect`, with the lanes cut into `shards`: by default, one for each CPU.

    `policy` is a trained one, its `exploring(seed)`, or a function whose action in a lane depends
    on that lane's observation alone. If the call fails, `env` has taken no step.
    """
    ray = require("ray", "ray", "A sharded rollout")
    if type(env) is not BatchEnv:
        raise TypeError(f"only an env from batchsim.make can be sharded, not {type(env).__name__}")
    if isinstance(policy, str):
        raise TypeError(f"shards need a callable policy: give {policy!r} to batchsim.collect")
    steps = checks.integer("steps", steps)
    wanted = None if shards is None else checks.integer("shards", shards)
    _require_cluster(ray)
    count = wanted or _cpus(ray)
    split = ShardedRollout(env, policy, steps, [infos] if isinstance(infos, str) else list(infos))
    parts = split.shards(min(count, env.num_envs))
    results = _map(ray, run_shard, split.job(), parts, [1] * len(parts))
    pieces = {index: result() for index, result in results}
    return split.join([pieces[index] for index in range(len(parts))])


def sweep(
    task: Any,
    seeds: Iterable[int],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    progress: bool = True,
    **arguments: Any,
) -> Trials:
    """`batchsim.sweep`, on the cluster. Each run takes `num_threads` CPUs: by default, one."""
    ray = require("ray", "ray", "A sweep")
    work = Sweep(PPO, task, seeds, grid, arguments)
    _require_cluster(ray)
    largest = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    threads = [min(work.threads_of(job) or 1, max(largest, 1)) for job in work.jobs]

    def execute() -> None:
        items = list(zip(work.jobs, threads, strict=True))
        for index, result in _map(ray, _train, (work.task, work.arguments), items, threads):
            try:
                work.finished[index] = result()
            except ray.exceptions.RayError as error:  # Its worker died at every try.
                work.finished[index] = work.jobs[index].failed(error)
            work.draw()

    return work.gather(execute, progress)


def _train(shared: tuple[Any, dict[str, Any]], own: tuple[SweepJob, int]) -> Trial:
    job, threads = own
    return job.attempt(lambda: train(job.plan(PPO, *shared, threads)))


def _require_cluster(ray: Any) -> None:
    if not ray.is_initialized():  # Ray would start a cluster of its own, which is seldom meant.
        raise RuntimeError(
            'call ray.init(address="auto") first to join a cluster, or ray.init() to start one here'
        )


def _map(
    ray: Any, function: Callable[..., Any], shared: Any, items: Sequence[Any], cpus: Sequence[int]
) -> Iterator[tuple[int, Callable[[], Any]]]:
    """As each item finishes: its index, and what fetches `function(shared, item)` or its error.

    Each takes its `cpus`.

    Values travel as bytes: Ray would make their arrays read-only, which kernels do not take.
    Little is submitted ahead, so that a failure leaves little running. It is not cancelled: in
    Ray 2.61, cancelling a task as it starts can abort the calling process.
    """
    remote = ray.remote(max_retries=_RETRIES)(_call)
    stored = ray.put(cloudpickle.dumps(shared))
    waiting = deque(range(len(items)))
    pending: dict[Any, int] = {}
    while waiting or pending:
        while waiting and len(pending) < 2 * _cpus(ray):
            index = waiting.popleft()
            submit = remote.options(num_cpus=cpus[index]).remote
            pending[submit(function, stored, cloudpickle.dumps(items[index]))] = index
        (finished,), _ = ray.wait(list(pending))
        yield pending.pop(finished), partial(_fetch, ray, finished)


def _fetch(ray: Any, reference: Any) -> Any:
    return pickle.loads(ray.get(reference))


def _cpus(ray: Any) -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _call(function: Callable[..., Any], shared: bytes, item: bytes) -> bytes:
    return cloudpickle.dumps(function(pickle.loads(shared), pickle.loads(item)))
