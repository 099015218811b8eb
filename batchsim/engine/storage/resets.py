"""The options of one `reset` call: the mask, and those that the task declares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from batchsim.engine.rules import arguments_of, function_of
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.task import Task, run_check
from batchsim.support import checks


def read_options(
    options: Any, task: Task, storage: Storage
) -> tuple[np.ndarray | None, dict[str, Any]]:
    """(the mask, if any; the task's options that were given). `options` is left as it is."""
    mask, options = split_options(options, storage.num_envs)
    if not options:
        return mask, {}
    declared = {c.name: storage.arrays[c.key] for c in storage.layout.group("options")}
    checks.known_names("reset option", options, ["reset_mask", *declared])
    given = {k: _converted(k, v, declared[k]) for k, v in options.items()}
    if "options" not in arguments_of(function_of(task, "reset")):  # type: ignore[arg-type]
        raise ValueError(
            f"the reset option {min(given)} would change nothing: "
            f"{task.name}.reset has no argument options"
        )
    defaults = {name: value[()] for name, value in declared.items()}
    run_check(task, "validate_options", defaults | given)
    return mask, given


def split_options(options: Any, lanes: int) -> tuple[np.ndarray | None, dict[str, Any]]:
    """(the mask, if any; the other options)"""
    if options is None:
        return None, {}
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, not {type(options).__name__}")
    mask = read_mask(options["reset_mask"], lanes) if "reset_mask" in options else None
    return mask, {name: value for name, value in options.items() if name != "reset_mask"}


@contextmanager
def options_in_force(storage: Storage, options: Mapping[str, Any]) -> Iterator[None]:
    """For this reset alone: as in Gymnasium, an autoreset goes back to the declared values."""
    declared = {name: storage.arrays[f"options.{name}"].copy() for name in options}
    try:
        for name, value in options.items():
            storage.arrays[f"options.{name}"][...] = value
        yield
    finally:
        for name, value in declared.items():
            storage.arrays[f"options.{name}"][...] = value


def read_mask(given: Any, lanes: int) -> np.ndarray:
    checks.unmasked("reset_mask", given)
    try:
        mask = np.asarray(given)
    except ValueError:
        raise ValueError("reset_mask must be flat, not ragged") from None
    if mask.dtype != np.bool_:
        raise TypeError(f"reset_mask must hold True or False for each lane, not {mask.dtype}")
    if mask.shape != (lanes,):
        raise ValueError(f"reset_mask must have shape ({lanes},), not {mask.shape}")
    return mask.copy()  # With copy=False it may be one of the buffers that a reset writes.


def _converted(name: str, value: Any, declared: np.ndarray) -> Any:
    label = f"the reset option {name}"
    if declared.ndim:
        array = checks.as_array(label, value)
        if not np.can_cast(array.dtype, declared.dtype, "same_kind"):
            raise TypeError(f"{label} must hold {declared.dtype}, not {array.dtype}")
        if array.shape != declared.shape or not np.isfinite(array).all():
            raise ValueError(f"{label} must be finite, and of shape {declared.shape}")
        if declared.dtype.kind != "f" and (array.astype(declared.dtype) != array).any():
            raise ValueError(f"{label} holds {declared.dtype}, and cannot be {array}")
        return array
    if declared.dtype.kind in "iu":
        limits = np.iinfo(declared.dtype)
        return checks.integer(label, value, limits.min, limits.max)
    return checks.flag(label, value) if declared.dtype.kind == "b" else checks.real(label, value)
