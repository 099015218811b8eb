"""`make`, for a Gymnasium env."""

from typing import Any

from batchsim.engine.env import BatchEnv
from batchsim.engine.importing.task import ImportedEnv
from batchsim.engine.settings import Settings
from batchsim.engine.storage.fields import Uniform


def make_imported(found: Any, settings: Settings, options: dict[str, Any]) -> BatchEnv:
    """`found` is a subclass of ImportedEnv, or one of its objects."""
    drawn = {name: value for name, value in options.items() if isinstance(value, Uniform)}
    arguments = {name: value for name, value in options.items() if name not in drawn}
    task: ImportedEnv = found(**arguments) if isinstance(found, type) else found
    while True:  # Compiling may find entries of `info` that the trial did not meet.
        env = BatchEnv(task, settings, {})
        stepper: Any = env._stepper
        stepper.runner.program(stepper.actions.dtype)
        if not task.learn_infos(stepper.objects.schema):
            break
    stepper.build_lanes()
    if drawn:
        env.set_attrs(drawn)
    return env
