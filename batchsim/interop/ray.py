"""Rollouts and training runs on a Ray cluster, with the results of one process.

Every piece of work is a function of its arguments alone, so Ray may run it again when its worker
dies.
"""

import itertools
import math
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.interop.shards import Split, run_shard
from batchsim.learn.nn.policy import Policy
from batchsim.learn.ppo.plan import make_plan
from batchsim.learn.ppo.settings import checked_seed
from batchsim.learn.ppo.training import train_ppo
from batchsim.learn.rollout.record import Rollout
from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.tasks import find_task

__all__ = ["collect", "sweep"]

_RETRIES = 5
_MAX_TRIALS = 10_000


@dataclass(frozen=True, eq=False)
class Trial:
    """One run of a sweep: its seed, its `point` of the grid, and its results or its `error`."""

    seed: int
    point: dict[str, Any]
    steps: int = 0
    seconds: float = 0.0
    reached: bool = False
    eval_return: float = math.nan
    policy: Policy | None = field(default=None, repr=False)
    history: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    error: str | None = None


def collect(env: BatchEnv, policy: Any, steps: int, *, shards: int | None = None) -> Rollout:
    """`batchsim.collect`, with the lanes cut into `shards`: by default, one for each CPU.

    `policy` is a trained one, its `exploring(seed)`, or a function whose action in a lane depends
    on that lane's observation alone. If the call fails, `env` has taken no step.
    """
    ray = require("ray", "ray", "A sharded rollout")
    if type(env) is not BatchEnv:
        raise TypeError(f"only an env from batchsim.make can be sharded, not {type(env).__name__}")
    steps = checks.integer("steps", steps)
    wanted = None if shards is None else checks.integer("shards", shards)
    _require_cluster(ray)
    count = wanted or _cpus(ray)
    split = Split(env, policy, steps)
    return split.join(_map(ray, run_shard, split.job(), split.shards(min(count, env.num_envs))))


def sweep(
    task: Any,
    seeds: Iterable[int],
    grid: Mapping[str, Iterable[Any]] | None = None,
    **arguments: Any,
) -> list[Trial]:
    """`train_ppo(task, seed, **point, **arguments)` for each point of `grid`, and each seed.

    `grid` lists the values to try for each name. In the result, seeds vary fastest.
    """
    ray = require("ray", "ray", "A sweep")
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must map names to lists of values, not {type(grid).__name__}")
    axes = {name: _listed(f"grid[{name!r}]", values) for name, values in (grid or {}).items()}
    for name in [*axes, *arguments]:
        if name in ("seed", "checkpoint", "resume", "progress"):
            raise ValueError(f"{name} belongs to a single run, and a sweep does not take it")
        if name in axes and name in arguments:
            raise ValueError(f"{name} is given twice: in the grid, and as an argument")
    seeds = [checked_seed(seed) for seed in _listed("seeds", seeds)]
    count = math.prod(map(len, [seeds, *axes.values()]))
    checks.integer("the number of runs in a sweep", count, 1, _MAX_TRIALS)
    points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    task = find_task(task) if isinstance(task, str) else task  # Workers may lack a task's file.
    for point in points:
        _check_run(task, **point, **arguments)
    _require_cluster(ray)
    trials = _map(ray, _train, (task, arguments), list(itertools.product(points, seeds)))
    if failed := [trial for trial in trials if trial.error]:
        first = f"seed {failed[0].seed} at {failed[0].point}: {failed[0].error}"
        if len(failed) == count:
            raise RuntimeError(f"every run failed, first {first}")
        warnings.warn(f"{len(failed):,} of {count:,} runs failed, first {first}", stacklevel=2)
    return trials


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise TypeError(f"{name} must be a list of values, not {values!r:.60}")
    listed = list(itertools.islice(values, _MAX_TRIALS + 1))
    if not 0 < len(listed) <= _MAX_TRIALS:
        raise ValueError(f"{name} must hold from 1 to {_MAX_TRIALS:,} values")
    return listed


def _check_run(
    task: Any, target_return: Any = None, total_steps: Any = None, callback: Any = None, **rest: Any
) -> None:
    """So that a mistake in the last point is not found after all the others have run."""
    if target_return is not None:
        checks.real("target_return", target_return)
    make_plan(task, 0, total_steps, rest, None)


def _train(shared: tuple[Any, dict[str, Any]], own: tuple[dict[str, Any], int]) -> Trial:
    (task, arguments), (point, seed) = shared, own
    try:
        run = train_ppo(task, seed, **point, **arguments)
    except Exception as error:  # Some settings diverge, and must not cost the others' results.
        return Trial(seed, point, error=f"{type(error).__name__}: {error}")
    outcome = (run.steps, run.seconds, run.reached, run.eval_return, run.policy, run.history)
    return Trial(seed, point, *outcome)


def _require_cluster(ray: Any) -> None:
    if not ray.is_initialized():  # Ray would start a cluster of its own, which is seldom meant.
        raise RuntimeError(
            'call ray.init(address="auto") first to join a cluster, or ray.init() to start one here'
        )


def _map(ray: Any, function: Callable[..., Any], shared: Any, items: Sequence[Any]) -> list[Any]:
    """`function(shared, item)` for each item.

    Values travel as bytes: Ray would make their arrays read-only, which kernels do not take.
    Little is submitted ahead, so that a failure leaves little running. It is not cancelled: in
    Ray 2.61, cancelling a task as it starts can abort the calling process.
    """
    remote = ray.remote(num_cpus=1, max_retries=_RETRIES)(_call)
    stored = ray.put(cloudpickle.dumps(shared))
    submitted: list[Any] = []
    pending: list[Any] = []
    for item in items:
        while len(pending) >= 2 * _cpus(ray):
            finished, pending = ray.wait(pending)
            ray.get(finished)  # A failure ends the submitting.
        submitted.append(remote.remote(function, stored, cloudpickle.dumps(item)))
        pending.append(submitted[-1])
    return [pickle.loads(result) for result in ray.get(submitted)]


def _cpus(ray: Any) -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _call(function: Callable[..., Any], shared: bytes, item: bytes) -> bytes:
    return cloudpickle.dumps(function(pickle.loads(shared), pickle.loads(item)))
