"""From `train_ppo`'s arguments to an env and its settings."""

import copy
import inspect
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.task import Task, declared_fields
from batchsim.learn.ppo import resuming
from batchsim.learn.ppo.checkpoint import Checkpoint
from batchsim.learn.ppo.settings import NAMES, Settings, checked_seed
from batchsim.learn.ppo.stopping import SCREEN_EPISODES
from batchsim.support import checks
from batchsim.tasks import TASKS, find_task, make

_LONGEST_OPTION = 100_000  # Characters. Anything longer is data rather than an option.


@dataclass(frozen=True)
class Plan:
    env: Any
    settings: Settings
    seed: int
    total_steps: int
    options: dict[str, Any]
    """The caller's options for `make` that a file can hold."""
    recipe: tuple[Any, dict[str, Any]] | None
    """The task and every option that made `env`, if more like it can be made in any size."""
    saved: Checkpoint | None
    made_here: bool
    """Whether `env` was made from a task, rather than given."""
    started: float
    gap: int
    """For the checkpoint to keep."""

    def spare_env(self) -> BatchEnv | None:
        """An env to test the policy on without disturbing training, where there can be one."""
        if self.recipe is not None:
            return make(self.recipe[0], SCREEN_EPISODES, **self.recipe[1])
        return copy.deepcopy(self.env) if isinstance(self.env, BatchEnv) else None


def make_plan(
    task_or_env: Any,
    seed: int,
    total_steps: int | None,
    given: Mapping[str, Any],
    saved: Checkpoint | None,
) -> Plan:
    """What is `given` comes first, then what is `saved`, then the task's preset."""
    started, seed = time.perf_counter(), checked_seed(seed)
    chosen = {name: value for name, value in given.items() if name in NAMES}
    options = {name: value for name, value in given.items() if name not in NAMES}
    if isinstance(total_steps, float | np.floating) and total_steps.is_integer():
        total_steps = int(total_steps)
    if total_steps is not None:
        total_steps = checks.integer("total_steps", total_steps, 1, 2**62)
    if saved is not None:
        resuming.check_settings(saved, seed, chosen)
        seed, total_steps = saved.counters.seed, total_steps or saved.counters.total_steps
        chosen = asdict(saved.settings) | chosen

    task = find_task(task_or_env) if isinstance(task_or_env, str | type | Task) else None
    _check_names(options, task)
    env, recipe = task_or_env, None
    if task is not None:
        if saved:
            task.check_resume(saved.policy.signature or {}, options)
        options = (saved.policy.options if saved else {}) | options
        wanted = replace(preset_of(task)[0], **chosen).num_envs
        env, recipe = _make(task, options, wanted, "num_envs" in chosen)
        options = task.stored_options(options)
    lanes = getattr(env, "num_envs", None)
    if lanes is None or isinstance(env, gymnasium.Env):
        raise TypeError(
            "train_ppo needs a task, a BatchSteppable or a Gymnasium VectorEnv, not "
            f"{type(env).__name__}: see batchsim.make and batchsim.from_gymnasium"
        )
    if chosen.get("num_envs", lanes) != lanes:
        raise ValueError(f"num_envs is {chosen['num_envs']:,}, and the env has {lanes:,} lanes")
    preset, usual_steps = _for_lanes(_task_of(env), lanes)
    settings = replace(preset, **chosen)
    steps, options, gap = total_steps or usual_steps, _storable(options), saved.gap if saved else 0
    if saved is not None:
        resuming.check_dates(saved, env)
        resuming.check_options(saved, options)
    return Plan(env, settings, seed, steps, options, recipe, saved, task is not None, started, gap)


def preset_of(task: Any) -> tuple[Settings, int]:
    """The settings and the total steps that a task, or its id, declares."""
    preset = dict(find_task(task).ppo_preset) if task else {}
    steps = preset.pop("total_steps", 1_000_000)
    return Settings(**preset), steps


def _for_lanes(task: Any, lanes: int) -> tuple[Settings, int]:
    """A preset and its steps, fitted to `lanes` so as to take as many updates to learn."""
    preset, steps = preset_of(task)
    fewer, more = max(1.0, preset.num_envs / lanes), max(1.0, lanes / preset.num_envs)
    fitted = replace(
        preset,
        num_envs=lanes,
        rollout_steps=round(preset.rollout_steps * fewer),
        minibatch_size=round(preset.minibatch_size * more),
        decay_steps=round(preset.decay_steps * more),
    )
    return fitted, round(steps * more)


def _check_names(options: Mapping[str, Any], task: Any) -> None:
    """Here rather than in `make`, so that a misspelling of either kind of name gets a hint."""
    known = [*NAMES, "total_steps", "target_return"]
    if task is not None:
        callees: list[Any] = [make, task] if isinstance(task, type) else [make]
        takes = [
            each for callee in callees for each in inspect.signature(callee).parameters.values()
        ]
        if sum(each.kind is each.VAR_KEYWORD for each in takes) > 1:
            return  # The task takes any name, and judges for itself.
        known += [each.name for each in takes[2:] if each.kind is not each.VAR_KEYWORD]
        known += declared_fields(task.Params)
    checks.known_names("setting", options, [name for name in known if not name.startswith("_")])


def _make(
    task: Any, options: Mapping[str, Any], lanes: int, lanes_given: bool
) -> tuple[BatchEnv, tuple[Any, dict[str, Any]] | None]:
    """Same-step mode wastes no row on a reset."""
    options = {"autoreset_mode": "same_step", **task.training_options(options)}
    if options.get("lanes") is not None or getattr(task, "num_lanes", None):
        return make(task, *[lanes] * lanes_given, **options), None
    return make(task, lanes, **options), (task, options)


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
