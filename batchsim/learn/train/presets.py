"""The settings that a task recommends for itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.items import PLAIN, Items
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Task
from batchsim.learn.nn.encoder.plan import plan_for
from batchsim.learn.policy.choosing import items_for
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.settings import RunSettings
from batchsim.support import checks
from batchsim.tasks import TASKS, find_task

_USUAL_STEPS = 1_000_000


def preset_of(
    algorithm: Algorithm, task: Any, items: Items | None = None, network: str = PLAIN
) -> tuple[RunSettings, int]:
    """The settings and total steps that a task, or its id, declares, with those of its `items`."""
    task, attribute = find_task(task) if task else Task, f"{algorithm.name.lower()}_preset"
    usual = algorithm.settings_class.of_network.get(network, {})
    preset = {**usual, **getattr(task, attribute, {}), **getattr(items, attribute, {})}
    try:
        steps = checked_steps(preset.pop("total_steps", _USUAL_STEPS))
        checks.known_names("setting", preset, algorithm.settings_class.names())
        return algorithm.settings_class(**preset), steps
    except (TypeError, ValueError) as error:
        raise type(error)(f"{task.name}.{attribute}: {error}") from None


def fitted_preset(
    algorithm: Algorithm, env: Any, chosen: Mapping[str, Any]
) -> tuple[RunSettings, int]:
    """The env's preset and total steps, scaled so that its lanes need as many updates to learn.

    They suit the network that follows from the settings that the caller has `chosen`.
    """
    task, items = _task_of(env), items_for(env, chosen.get("network"))
    wanted = replace(preset_of(algorithm, task, items)[0], **chosen)
    plan = None if items else plan_for(ObservationSpec.of_env(env), wanted.network, wanted.hidden)
    preset, steps = preset_of(algorithm, task, items, plan.name if plan else PLAIN)
    lanes = env.num_envs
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


def checked_steps(value: Any) -> int:
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return checks.integer("total_steps", int(value) if is_whole else value, 1, 2**62)
