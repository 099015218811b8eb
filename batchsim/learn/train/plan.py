"""From a run's arguments to its envs and settings."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium

from batchsim.engine.task import Task
from batchsim.learn.policy import Policy, load_policy
from batchsim.learn.policy.policy import notes_of
from batchsim.learn.rollout.infos import Fields
from batchsim.learn.train import arguments, resuming
from batchsim.learn.train.checkpoint import Checkpoint
from batchsim.learn.train.envs import Envs, make_envs
from batchsim.learn.train.evaluation import is_self_play
from batchsim.learn.train.experiments import starting
from batchsim.learn.train.experiments.infos import checked_fields
from batchsim.learn.train.experiments.opponents import check_opponent
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.presets import checked_steps, fitted_preset
from batchsim.learn.train.settings import RunSettings, checked_seed
from batchsim.support import checks
from batchsim.support.files import ARCHIVE, PathLike, check_ending, check_writable
from batchsim.support.keeping import has_contents
from batchsim.tasks import find_task
from batchsim.tasks.gymnasium_envs import with_seed

LOG_TABLE, LOG_EVENTS = "progress.csv", "events.out.tfevents.{}.batchsim"
_SELF_PLAY_EVAL_EVERY = 100_000  # Its training returns show no progress.


@dataclass(frozen=True)
class RunPlan:
    """All of a run's arguments, checked. Nothing has been trained or written yet."""

    algorithm: Algorithm
    envs: Envs
    settings: RunSettings
    seed: int
    total_steps: int
    target: float | None
    threads: int | None
    callback: Callable[[Any], object] | None
    progress: bool
    checkpoint: PathLike | None
    log_dir: Path | None
    saved: Checkpoint | None
    started: float
    notes: dict[str, Any]
    """For the policy to keep."""
    infos: Fields = field(default_factory=dict)
    start_from: Policy | None = None
    """It counts only where nothing is `saved`."""
    results: tuple[Path, ...] = ()
    """Files that the caller saves beside the checkpoint. Another run's are set aside with it."""
    watch: Callable[[Any], None] | None = None
    """Comes before `callback`. It changes nothing, so the env need not be looked at again."""


def make_plan(
    algorithm: Algorithm,
    task_or_env: Any,
    given: Mapping[str, Any],
    saved: Checkpoint | None = None,
) -> RunPlan:
    """What the caller has `given` comes first, then what is `saved`, then the task's preset."""
    started = time.perf_counter()
    task = task_in(task_or_env)
    run, chosen, options = arguments.sort(algorithm, given, task)
    _check_run(run)
    seed, total_steps, threads = run["seed"], run["total_steps"], run["num_threads"]
    target, infos, start_from = run["target_return"], run["infos"], run["start_from"]
    if task is None:
        _check_env(task_or_env, chosen)
        threads = threads or getattr(task_or_env, "num_threads", None)
    if saved is not None:
        resuming.check_settings(saved, seed, chosen)
        resuming.check_start(saved, start_from)
        infos = saved.infos.fields if infos is None else infos
        seed, total_steps = saved.counters.seed, total_steps or saved.counters.total_steps
        chosen = vars(saved.settings) | chosen
        if target is None and run["total_steps"] is None and saved.counters.reached_target is None:
            target = saved.counters.target
    elif start_from is not None:
        chosen |= starting.settings_of(start_from, chosen)

    if task is None:
        envs = Envs(task_or_env, {})
    else:
        envs = make_envs(algorithm, with_seed(task, seed or 0), options, chosen, threads, saved)
    notes = envs.notes()
    if saved is not None:
        resuming.check_env(saved, envs.env, envs.options, notes)
        notes = saved.policy.notes | notes_of(envs.env).inherit(saved.policy.notes, notes)
    elif start_from is not None:
        starting.check_env(start_from, envs.env)
        notes = notes_of(envs.env).inherit(start_from.notes, notes)
    preset, usual_steps = fitted_preset(algorithm, envs.env, chosen)
    if (is_self_play(envs.env) or callable(chosen.get("eval_opponent"))) and target is None:
        preset = replace(preset, eval_every=preset.eval_every or _SELF_PLAY_EVAL_EVERY)
    settings = replace(preset, **chosen | {"num_envs": envs.env.num_envs})
    check_opponent(envs.env, settings.eval_opponent)
    return RunPlan(
        algorithm,
        envs,
        settings,
        seed or 0,
        total_steps or usual_steps,
        target,
        threads,
        run["callback"],
        run["progress"],
        run["checkpoint"],
        run["log_dir"],
        saved,
        started,
        notes,
        checked_fields(envs.env, () if infos is None else infos, columns_of(algorithm)),
        start_from,
    )


def columns_of(algorithm: Algorithm) -> tuple[str, ...]:
    """The names of the numbers that every run has for each update."""
    return ("steps", "return", *algorithm.measures, "steps_per_second")


def task_in(task_or_env: Any) -> Task | type[Task] | None:
    """None for an env that has been built."""
    is_function = callable(task_or_env) and not hasattr(task_or_env, "num_envs")
    is_task = is_function or isinstance(task_or_env, str | type | Task)
    return find_task(task_or_env) if is_task else None


def _check_run(run: dict[str, Any]) -> None:
    checked: dict[str, Callable[[Any], Any]] = {
        "seed": checked_seed,
        "total_steps": checked_steps,
        "target_return": lambda value: checks.real("target_return", value),
        "num_threads": lambda value: checks.integer("num_threads", value),
        "log_dir": _folder,
        "start_from": starting.checked_policy,
    }
    run |= {name: check(run[name]) for name, check in checked.items() if run[name] is not None}
    if run["checkpoint"] is not None:
        folder, logs = Path(run["checkpoint"]).parent, run["log_dir"]
        if logs and _is_of_logs(Path(run["checkpoint"]).expanduser().resolve(), logs.resolve()):
            raise ValueError(f"the logs need {run['checkpoint']}: give checkpoint another name")
        if folder.exists() or not (logs and logs.resolve().is_relative_to(folder.resolve())):
            check_writable(run["checkpoint"])  # Otherwise its folder is made with the logs'.
        check_place(run["checkpoint"], "checkpoint")
    if not (run["callback"] is None or callable(run["callback"])):
        raise TypeError(f"callback must be callable, not {type(run['callback']).__name__}")


def check_place(path: PathLike, kind: str) -> None:
    """Refuse a name for a run's "checkpoint" or "policy" that belongs to another kind of file."""
    check_ending(path, f"a batchsim {kind}", ARCHIVE)
    if has_contents(path):
        try:
            load_policy(path)
        except ValueError:
            raise FileExistsError(
                f"{os.fspath(path)} holds something other than a policy or a checkpoint, and the "
                f"{kind} would overwrite it: choose another name, or move that file"
            ) from None


def _is_of_logs(path: Path, logs: Path) -> bool:
    """Whether the logs need `path`, in any letter case, since some file systems ignore case."""
    is_log = path.name.lower() == LOG_TABLE or path.match(LOG_EVENTS.format("*"))
    return logs.is_relative_to(path) or (path.parent == logs and is_log)


def _folder(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"log_dir must be a path, not {type(path).__name__}")
    folder = Path(path).expanduser()
    if file := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise NotADirectoryError(f"log_dir must be a folder, and {file} is a file")
    return folder


def _check_env(env: Any, chosen: Mapping[str, Any]) -> None:
    lanes = getattr(env, "num_envs", None)
    if isinstance(env, gymnasium.Env):
        raise TypeError(
            "training needs many envs: give this one's class or a function that builds one, "
            "or a batch from batchsim.make or batchsim.from_gymnasium"
        )
    if lanes is None:
        raise TypeError(
            "training needs a task, a BatchSteppable or a Gymnasium VectorEnv, not "
            f"{type(env).__name__}: see batchsim.make and batchsim.from_gymnasium"
        )
    if chosen.get("num_envs", lanes) != lanes:
        raise ValueError(f"num_envs is {chosen['num_envs']:,}, and the env has {lanes:,} lanes")
