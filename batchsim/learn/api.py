"""The public calls that train. Each hands an algorithm to a run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from batchsim.learn.policy import Policy
from batchsim.learn.ppo import PPO
from batchsim.learn.train.loop import prepare, train
from batchsim.learn.train.run import Run
from batchsim.learn.train.sweeps import Sweep, Trials
from batchsim.support.files import PathLike

Callback = Callable[[Run], object]


def train_ppo(
    task_or_env: Any,
    seed: int | None = None,
    target_return: float | None = None,
    total_steps: int | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    resume: PathLike | Run | None = None,
    *,
    checkpoint: PathLike | None = None,
    log_dir: PathLike | None = None,
    num_threads: int | None = None,
    task_options: Mapping[str, Any] | None = None,
    infos: str | Iterable[str] | None = None,
    start_from: Policy | PathLike | Run | None = None,
    **settings: Any,
) -> Run:
    """Train a policy until it earns `target_return`, or has taken `total_steps` steps.

    task_or_env: anything that `make` takes, a BatchSteppable or a Gymnasium VectorEnv.
    seed: by default 0, or that of the run to resume.
    callback: `callback(run)` follows each update, and ends the run by returning False.
    resume: a checkpoint or a Run to go on from.
    checkpoint: a file that is written every minute, and however the run ends. Another run's
        is kept as old1-NAME.
    log_dir: a folder for progress.csv and TensorBoard events.
    num_threads: at most this many. The result is the same for any number.
    task_options: options for `make`. A keyword whose name the task has too is PPO's if this
        holds that name or is {}, and is otherwise refused.
    infos: fields of `info`, as for `evaluate`, to add to the history and the evaluations. By
        default none, or those of the run to resume.
    start_from: a policy, its file or a Run, whose weights a new run begins with.
    settings: these override the task's preset. Those that `make` or the task knows go to `make`.
    """
    named = {
        "seed": seed,
        "target_return": target_return,
        "total_steps": total_steps,
        "callback": callback,
        "progress": progress,
        "checkpoint": checkpoint,
        "log_dir": log_dir,
        "num_threads": num_threads,
        "task_options": task_options,
        "infos": infos,
        "start_from": start_from,
    }
    return train(prepare(PPO, task_or_env, named | settings, resume))


def sweep(
    task: Any,
    seeds: Iterable[int],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    max_cores: int | None = None,
    progress: bool = True,
    **arguments: Any,
) -> Trials:
    """`train_ppo(task, seed, **point, **arguments)` for each point of `grid`, and each seed.

    grid: the values to try for each name. In the result, seeds vary fastest.
    max_cores: use at most this many of the machine's. `num_threads` is each run's share.
    progress: show a bar on standard error.
    arguments: for every run. A `log_dir` gets a folder for each.

    A run that fails has an `error`, and the others go on. After Ctrl-C, the result holds the runs
    that had finished.
    """
    work = Sweep(PPO, task, seeds, grid, arguments)
    return work.gather(lambda: work.run_here(max_cores), progress)
