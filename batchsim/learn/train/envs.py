"""The envs of a run: to train on, to evaluate on, and of held-back data."""

import copy
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from batchsim.compiler.errors import Unsavable
from batchsim.engine.attributes import options_of
from batchsim.engine.env import BatchEnv
from batchsim.engine.settings import OwnLaneCount
from batchsim.engine.task import Task, Validation, noted_arguments, stored_arguments
from batchsim.learn.policy.choosing import items_for
from batchsim.learn.policy.origin import Origin
from batchsim.learn.policy.policy import notes_of
from batchsim.learn.policy.wrappers import keeps_statistics
from batchsim.learn.train import resuming
from batchsim.learn.train.checkpoint import Checkpoint
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.parameters import differing, lanes_differ, parameters_of
from batchsim.learn.train.presets import preset_of
from batchsim.learn.train.settings import RunSettings
from batchsim.tasks import is_imported, make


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
    added: frozenset[str] = frozenset()
    """The options that training has added to the caller's, or changed."""
    unstored: tuple[str, ...] = ()
    """The caller's options that no file can hold."""

    def origin(self) -> Origin | None:
        """What `options` do not tell of the env, as that is now."""
        env = getattr(self.env, "unwrapped", None)
        if not isinstance(env, BatchEnv):
            return None
        given, unstored = ({}, self.unstored) if self.made_here else noted_arguments(env.task)
        values = dict(given) if self.made_here else given | _rule_settings(env)
        ranges, parameters = {}, parameters_of(env)
        # A constructor's argument with a parameter's name has made that parameter's default.
        for_lanes = parameters.keys() - options_of(type(env.task))
        unknown = [name for name in unstored if name not in for_lanes]
        for name, each in parameters.items():
            if name.startswith("_") or name in self.added:
                continue
            if each.bounds:
                ranges[name] = list(each.bounds)
            elif is_imported(env.task):  # Its constructor may not take what `set_attr` did.
                unknown.append(name)
            elif each.is_all(getattr(env.task.params, name)) and not (
                name in self.options and name in for_lanes
            ):
                continue
            elif each.varies:
                unknown.append(name)
            else:
                values[name] = each.first.tolist()
        return Origin(values, ranges, unknown)

    def spare(self, lanes: int, threads: int | None) -> BatchEnv | None:
        """An env to evaluate on without disturbing training, where there can be one."""
        if keeps_statistics(self.env):
            return None
        if self.recipe is not None and not lanes_differ(self.env):
            spare = self.recipe(lanes)
            # A resumed run's env may have got others from its checkpoint.
            if not differing(parameters_of(self.env), parameters_of(spare)):
                return spare
        with suppress(Unsavable):
            return copy_env(self.env, threads) if isinstance(self.env, BatchEnv) else None
        return None

    def notes(self) -> dict[str, Any]:
        """What the task wants stored with the policy, as a file would hold it."""
        held_back = None if self.held_back is None else notes_of(self.held_back)
        return json.loads(json.dumps(notes_of(self.env).to_store(held_back)))


def _rule_settings(env: BatchEnv) -> dict[str, Any]:
    """Those of `make`'s own keywords that change the env's episodes, and are in no signature."""
    changed = env.settings.changed()
    if env.max_episode_steps == env.task.max_episode_steps:
        changed.pop("max_episode_steps", None)
    return {n: changed[n] for n in ("max_episode_steps", "exact", "state_dtype") if n in changed}


def copy_env(env: Any, threads: int | None) -> Any:
    """A copy of `env` as it stands. If it is batchsim's, the copy uses at most `threads`."""
    if type(env) is not BatchEnv or threads is None:
        return copy.deepcopy(env)
    copied = BatchEnv(env.task, replace(env.settings, num_threads=threads), {}, env.frozen_rules)
    copied.restore(env.snapshot())
    return copied


def make_envs(
    algorithm: Algorithm,
    task: Task | type[Task],
    given: dict[str, Any],
    chosen: Mapping[str, Any],
    threads: int | None,
    saved: Checkpoint | None,
) -> Envs:
    """`given` are the caller's options for `make`, and `chosen` the caller's settings."""
    options = given if saved is None else resuming.inherited_options(saved, task, given) | given
    threads = options.pop("num_threads", threads)
    settings = replace(preset_of(algorithm, task)[0], **chosen)
    validation = task.validation_plan(options) if settings.validation else None
    # Same-step mode wastes no row on a reset.
    usual = {"autoreset_mode": "same_step", "num_threads": threads}
    training = usual | task.training_options(validation.training if validation else options)

    def recipe(lanes: int) -> BatchEnv:
        return make(task, lanes, **training)

    try:
        env = recipe(settings.num_envs) if "num_envs" in chosen else _usual_env(recipe, settings)
    except (TypeError, ValueError) as error:
        resuming.check_task(saved, task.name)
        source = "training" if saved is None else "the run to resume"
        added = {"num_envs": settings.num_envs} | training
        _explain_options(error, source, {n: added[n] for n in added.keys() - given - usual.keys()})
        raise
    lists_lanes = bool(env.task.num_lanes)
    preset, _ = preset_of(algorithm, env.task, items_for(env, chosen.get("network")))
    wanted = chosen.get("num_envs", preset.num_envs)
    if not lists_lanes and wanted != env.num_envs:  # The constructor has replaced the preset.
        env = recipe(wanted)
    held_back = validation and make(task, validation.lanes, **usual | dict(validation.held_back))
    stored, unstored = stored_arguments(task, options)
    own = frozenset(name for name in training if training[name] is not options.get(name))
    spares = None if lists_lanes else recipe
    return Envs(env, stored, True, spares, validation, held_back, own, unstored)


def _usual_env(recipe: Callable[[int], BatchEnv], preset: RunSettings) -> BatchEnv:
    """An env with the preset's number of lanes, or with the task's own if it has `num_lanes`.

    A constructor may set that, so it first shows when `make` refuses another number.
    """
    try:
        return recipe(preset.num_envs)
    except OwnLaneCount:
        return recipe(1)  # `make` replaces 1, its default, with the task's number.


def _mentions(error: Exception, name: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", str(error)) is not None


def _explain_options(error: Exception, source: str, added: Mapping[str, Any]) -> None:
    """If `error` names an option that `source` has `added` to the caller's, make it say so."""
    named = [name for name in sorted(added) if _mentions(error, name)]
    if named and len(error.args) == 1:
        values = ", ".join(f"{name}={added[name]!r:.60}" for name in named)
        error.args = (f"{error} ({source} has {values})",)
