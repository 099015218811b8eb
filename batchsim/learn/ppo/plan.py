"""From `train_ppo`'s arguments to its envs and settings."""

import copy
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.items import Items
from batchsim.engine.task import Task, Validation
from batchsim.learn.nn.choosing import items_for
from batchsim.learn.nn.policy import provenance
from batchsim.learn.ppo import arguments, resuming
from batchsim.learn.ppo.checkpoint import Checkpoint
from batchsim.learn.ppo.examining import plays_itself
from batchsim.learn.ppo.settings import NAMES, Settings, checked_seed
from batchsim.support import checks
from batchsim.support.files import PathLike, check_writable
from batchsim.tasks import TASKS, find_task, make

LOG_TABLE, LOG_EVENTS = "progress.csv", "events.out.tfevents.{}.batchsim"
_LONGEST_OPTION = 100_000  # Characters. Anything longer is data rather than an option.
_USUAL_STEPS = 1_000_000
_SELF_PLAY_EVAL_EVERY = 100_000  # Its training returns show no progress.


@dataclass(frozen=True)
class Envs:
    """The env to train on, and the others that a run may need."""

    env: Any
    options: dict[str, Any]
    """The caller's options for `make` that a file can hold."""
    made_here: bool = False
    """Whether `env` was made from a task, rather than given."""
    recipe: Callable[[int], BatchEnv] | None = None
    """Makes more like `env`, with any number of lanes."""
    validation: Validation | None = None
    held_back: BatchEnv | None = None

    def spare(self, lanes: int, threads: int | None) -> BatchEnv | None:
        """An env to evaluate on without disturbing training, where there can be one."""
        if self.recipe is not None:
            return self.recipe(lanes)
        return twin_of(self.env, threads) if isinstance(self.env, BatchEnv) else None

    def dates(self) -> tuple[str, str] | None:
        """The first and last date that the policy has learnt from, or was chosen by."""
        dates = [date for env in (self.env, self.held_back) for date in provenance(env)[1] or ()]
        return (min(dates, key=np.datetime64), max(dates, key=np.datetime64)) if dates else None


@dataclass(frozen=True)
class Plan:
    """All of a run's arguments, checked. Nothing has been trained or written yet."""

    envs: Envs
    settings: Settings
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
    gap: int
    """For the checkpoint to keep."""
    loading: dict[str, Any]
    """For the policy to keep."""


def make_plan(task_or_env: Any, given: Mapping[str, Any], saved: Checkpoint | None = None) -> Plan:
    """What is `given` to `train_ppo` comes first, then what is `saved`, then the task's preset."""
    started = time.perf_counter()
    task = find_task(task_or_env) if isinstance(task_or_env, str | type | Task) else None
    run, chosen, options = arguments.sort(given, task)
    _check_run(run)
    seed, total_steps, threads = run["seed"], run["total_steps"], run["num_threads"]
    if task is None:
        _check_env(task_or_env, chosen)
        threads = threads or getattr(task_or_env, "num_threads", None)
    if saved is not None:
        resuming.check_settings(saved, seed, chosen)
        seed, total_steps = saved.counters.seed, total_steps or saved.counters.total_steps
        chosen = asdict(saved.settings) | chosen

    if task is None:
        envs = Envs(task_or_env, {})
    else:
        envs = _make_envs(task, options, chosen, threads, saved)
    if saved is not None:
        resuming.check_env(saved, envs.env, envs.options, envs.dates())
    preset, usual_steps = _fitted(envs.env, chosen.get("network"))
    if plays_itself(envs.env) and run["target_return"] is None:
        preset = replace(preset, eval_every=preset.eval_every or _SELF_PLAY_EVAL_EVERY)
    return Plan(
        envs,
        replace(preset, **chosen | {"num_envs": envs.env.num_envs}),
        seed,
        total_steps or usual_steps,
        run["target_return"],
        threads,
        run["callback"],
        run["progress"],
        run["checkpoint"],
        run["log_dir"],
        saved,
        started,
        saved.gap if saved else 0,
        saved.policy.loading if saved else {},
    )


def preset_of(task: Any, items: Items | None = None) -> tuple[Settings, int]:
    """The settings and total steps that a task, or its id, declares, with those of its `items`."""
    task = find_task(task) if task else Task
    preset = {**task.ppo_preset, **(items.ppo_preset if items else {})}
    try:
        steps = _steps(preset.pop("total_steps", _USUAL_STEPS))
        checks.known_names("setting", preset, NAMES)
        return Settings(**preset), steps
    except (TypeError, ValueError) as error:
        raise type(error)(f"{task.name}.ppo_preset: {error}") from None


def twin_of(env: Any, threads: int | None) -> Any:
    """A copy of `env` as it stands. One of batchsim's then uses at most `threads`."""
    if type(env) is not BatchEnv or threads is None:
        return copy.deepcopy(env)
    twin = BatchEnv(env.task, replace(env.settings, num_threads=threads), {})
    twin.restore(env.snapshot())
    return twin


def _check_run(run: dict[str, Any]) -> None:
    checked: dict[str, Callable[[Any], Any]] = {
        "total_steps": _steps,
        "target_return": lambda value: checks.real("target_return", value),
        "num_threads": lambda value: checks.integer("num_threads", value),
        "log_dir": _folder,
    }
    run |= {name: check(run[name]) for name, check in checked.items() if run[name] is not None}
    run["seed"] = checked_seed(run["seed"])
    if run["checkpoint"] is not None:
        folder, logs = Path(run["checkpoint"]).parent, run["log_dir"]
        if logs and _is_of_logs(Path(run["checkpoint"]).expanduser().resolve(), logs.resolve()):
            raise ValueError(f"the logs need {run['checkpoint']}: give checkpoint another name")
        if folder.exists() or not (logs and logs.resolve().is_relative_to(folder.resolve())):
            check_writable(run["checkpoint"])  # Otherwise its folder is made with the logs'.
    if not (run["callback"] is None or callable(run["callback"])):
        raise TypeError(f"callback must be callable, not {type(run['callback']).__name__}")


def _is_of_logs(path: Path, logs: Path) -> bool:
    """In any letter case, since some file systems ignore it."""
    is_log = path.name.lower() == LOG_TABLE or path.match(LOG_EVENTS.format("*"))
    return logs.is_relative_to(path) or (path.parent == logs and is_log)


def _steps(value: Any) -> int:
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return checks.integer("total_steps", int(value) if is_whole else value, 1, 2**62)


def _folder(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"log_dir must be a path, not {type(path).__name__}")
    folder = Path(path).expanduser()
    if file := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise NotADirectoryError(f"log_dir must be a folder, and {file} is a file")
    return folder


def _check_env(env: Any, chosen: Mapping[str, Any]) -> None:
    lanes = getattr(env, "num_envs", None)
    if lanes is None or isinstance(env, gymnasium.Env):
        raise TypeError(
            "train_ppo needs a task, a BatchSteppable or a Gymnasium VectorEnv, not "
            f"{type(env).__name__}: see batchsim.make and batchsim.from_gymnasium"
        )
    if chosen.get("num_envs", lanes) != lanes:
        raise ValueError(f"num_envs is {chosen['num_envs']:,}, and the env has {lanes:,} lanes")


def _make_envs(
    task: Any,
    given: dict[str, Any],
    chosen: Mapping[str, Any],
    threads: int | None,
    saved: Checkpoint | None,
) -> Envs:
    options = given if saved is None else resuming.inherited_options(saved, task, given) | given
    threads = options.pop("num_threads", threads)
    settings = replace(preset_of(task)[0], **chosen)
    validation = task.validation_plan(options) if settings.validation else None
    # Same-step mode wastes no row on a reset.
    usual = {"autoreset_mode": "same_step", "num_threads": threads}
    training = usual | task.training_options(validation.training if validation else options)

    def recipe(lanes: int) -> BatchEnv:
        return make(task, lanes, **training)

    lists_lanes = training.get("lanes") is not None or getattr(task, "num_lanes", None)
    try:
        env = recipe(1 if lists_lanes and "num_envs" not in chosen else settings.num_envs)
    except (TypeError, ValueError) as error:
        resuming.check_task(saved, task.name)
        source = "training" if saved is None else "the run to resume"
        added = {"num_envs": settings.num_envs} | training
        _own_up(error, source, {n: added[n] for n in added.keys() - given - usual.keys()})
        raise
    preset, _ = preset_of(env.task, items_for(env, chosen.get("network")))
    wanted = chosen.get("num_envs", preset.num_envs)
    if not lists_lanes and wanted != env.num_envs:  # The constructor has replaced the preset.
        env = recipe(wanted)
    held_back = validation and make(task, validation.lanes, **usual | dict(validation.held_back))
    stored = _storable(task.stored_options(options))
    return Envs(env, stored, True, None if lists_lanes else recipe, validation, held_back)


def _own_up(error: Exception, source: str, added: Mapping[str, Any]) -> None:
    """Where a message names an option that the caller did not give, say who did."""
    named = [name for name in sorted(added) if re.search(rf"\b{re.escape(name)}\b", str(error))]
    if named and len(error.args) == 1:
        values = ", ".join(f"{name}={added[name]!r:.60}" for name in named)
        error.args = (f"{error} ({source} has {values})",)


def _fitted(env: Any, network: str | None) -> tuple[Settings, int]:
    """A preset and its steps, fitted to the lanes so as to take as many updates to learn."""
    (preset, steps), lanes = preset_of(_task_of(env), items_for(env, network)), env.num_envs
    fewer, more = max(1.0, preset.num_envs / lanes), max(1.0, lanes / preset.num_envs)
    fitted = replace(
        preset,
        rollout_steps=round(preset.rollout_steps * fewer),
        minibatch_size=round(preset.minibatch_size * more),
        decay_steps=round(preset.decay_steps * more),
    )
    return fitted, round(steps * more)


def _task_of(env: Any) -> Any:
    """The env's task, or the id of the built-in one that has a Gymnasium env's rules."""
    inner = getattr(env, "unwrapped", env)
    if isinstance(inner, BatchEnv):
        return inner.task
    spec = getattr(inner, "spec", None) or getattr(getattr(inner, "envs", [0])[0], "spec", None)
    name = getattr(spec, "id", None)
    return name if name in TASKS else None


def _storable(options: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in options.items():
        with suppress(TypeError, ValueError):
            if len(text := json.dumps(value)) <= _LONGEST_OPTION:
                kept[name] = json.loads(text)
    return kept
