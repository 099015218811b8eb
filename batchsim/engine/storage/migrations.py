"""Bringing the arrays of a snapshot that an earlier release stored up to the newest format."""

from collections.abc import Callable

import numpy as np

from batchsim.engine.storage import float16
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Task

Arrays = dict[str, np.ndarray]


def _frames_in_declared_dtype(arrays: Arrays, task: Task) -> Arrays:
    """Format 1 kept the stacked frames of every one-dimensional Box in float32."""
    spec, ring = ObservationSpec.of_task(task), arrays.get("lane.ring")
    if ring is None or ring.dtype != np.float32 or not spec.is_vector:
        return arrays
    low, high = spec.bounds()[0]
    if ring.shape[-1:] != low.shape:  # Of another task, which `restore` goes on to report.
        return arrays
    with np.errstate(over="ignore"):
        frames = _nearest(ring, low.dtype)
        # A value at a bound may have been rounded to just outside it.
        frames = np.where(ring == low.astype(np.float32), np.maximum(frames, low), frames)
        frames = np.where(ring == high.astype(np.float32), np.minimum(frames, high), frames)
    return arrays | {"lane.ring": frames.view(float16.BITS) if low.dtype == np.float16 else frames}


def _nearest(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The closest values that `dtype` holds. As an integer or a boolean, NaN becomes 0."""
    if dtype.kind == "f":
        return numbers.astype(dtype)
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    whole = np.maximum(np.rint(np.nan_to_num(numbers.astype(np.float64))), float(lowest))
    fits = whole < float(highest + 1)  # A float holds that power of two, but not always `highest`.
    return np.where(fits, np.where(fits, whole, 0).astype(dtype), dtype.type(highest))


# The step at index i takes the arrays of format i + 1 to the next format, and leaves its arguments
# as they are. Its task is that of the env being restored.
MIGRATIONS: list[Callable[[Arrays, Task], Arrays]] = [_frames_in_declared_dtype]


def newest_format() -> int:
    return len(MIGRATIONS) + 1


def migrated(arrays: Arrays, version: object, task: Task) -> Arrays:
    if type(version) is not int or not 1 <= version <= newest_format():
        raise ValueError(
            f"the snapshot has format {version!r:.20}, and this batchsim reads up to format "
            f"{newest_format()}: upgrade batchsim"
        )
    for migrate in MIGRATIONS[version - 1 :]:
        arrays = migrate(arrays, task)
    return arrays
