"""`make`, for a Gymnasium env."""

import inspect
from operator import length_hint
from typing import Any

from batchsim.engine.env import BatchEnv
from batchsim.engine.importing.task import ImportedEnv
from batchsim.engine.settings import Settings
from batchsim.engine.storage.fields import Uniform
from batchsim.engine.task import note_arguments


def make_imported(found: Any, settings: Settings, options: dict[str, Any]) -> BatchEnv:
    """`found` is a subclass of ImportedEnv, or one of its objects."""
    drawn = {name: value for name, value in options.items() if isinstance(value, Uniform)}
    arguments = {name: value for name, value in options.items() if name not in drawn}
    if isinstance(found, type):
        try:
            task: ImportedEnv = found(**arguments, **_shared_settings(found, settings, drawn))
        except Exception as error:
            for name, value in arguments.items():
                if length_hint(value) == settings.num_envs and not isinstance(value, str):
                    error.add_note(f"Each lane got all of {name}. For one each, use set_attr.")
            raise
        note_arguments(task, arguments)
    else:
        task, drawn = found, options
    env = BatchEnv(task, settings, {})
    stepper: Any = env._stepper
    stepper.build_lanes()
    if drawn:
        env.set_attrs(drawn)
    return env


def _shared_settings(kind: Any, settings: Settings, drawn: dict[str, Uniform]) -> dict[str, Any]:
    """What the constructor gets besides the caller's options for it."""
    takes = inspect.signature(kind.build).parameters
    needed = (name for name in drawn if name in takes and takes[name].default is takes[name].empty)
    shared: dict[str, Any] = {name: (drawn[name].low + drawn[name].high) / 2 for name in needed}
    if settings.max_episode_steps and "max_episode_steps" in takes:
        shared["max_episode_steps"] = settings.max_episode_steps
    return shared | ({"render_mode": settings.render_mode} if settings.render_mode else {})
