"""The versions of the policy and checkpoint files, and checks of what such a file holds.

A checkpoint is a policy's file with more in it, so the two have one version number. A change in
what either stores needs one more step in `_MIGRATIONS`.
"""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from batchsim.support.files import PathLike, load_archive
from batchsim.support.machine import check_memory

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _from_format_1(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Its observation was one Box. It had no items, no masks and no held-back data."""
    meta = dict(meta)
    part = {"key": None, "shape": meta.pop("observation_shape"), "dtype": "float32", "choices": ()}
    if "settings" in meta:
        meta["settings"] = {"validation": False, "network": "mlp"} | meta["settings"]
        arrays = _without_padding(arrays, meta["hidden"])
    return meta | {"observation": [part], "items": None, "masked": False}, arrays


def _without_padding(arrays: Arrays, hidden: list[int]) -> Arrays:
    """Format 1 joined the actor's and the critic's arrays, and padded them to a multiple of 16."""
    widths = [arrays["scaling"].shape[1], *map(int, hidden), 1]
    of_critic = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    size = len(arrays["weights"]) + of_critic
    joined, padded = ("run.weights", "run.momentum", "run.variance"), ((size + 3) // 16 + 1) * 16
    return {
        name: array[:size] if name in joined and array.shape == (padded,) else array
        for name, array in arrays.items()
    }


def _from_format_2(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Its notes lay among the other keys, even when they were empty. Every run was PPO's.

    A checkpoint from before data could be held back has no scores on such data.
    """
    if "settings" in meta:
        arrays = {"run.validations": np.empty((0, 2))} | arrays
    own = {"observation", "items", "masked", "hidden", "signature", "options", "wrappers"}
    own |= {"counters", "settings", "kept", "env"}  # Of a checkpoint.
    notes = {name: value for name, value in meta.items() if name not in own and value}
    kept = {name: value for name, value in meta.items() if name in own}
    return {"wrappers": (), "kept": {}, "algorithm": "PPO", "notes": notes} | kept, arrays


def _from_format_3(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """It had no encoder. Its runs go on with rewards that are not centred."""
    if "settings" in meta:
        arrays = arrays | {
            "run.ranges": np.minimum(arrays["run.observation_moments"].ravel()[:1], 1.0),
            "run.offsets": np.zeros(_numbers_in(meta["observation"])),
            "run.reward_moments": np.zeros((3, 1)),
            "run.lengths_seen": np.array([1.0, 2.0]),
            "run.ages": np.zeros_like(arrays["run.discounted"]),
        }
    return meta | {"encoder": None}, arrays


def _numbers_in(parts: list[Meta]) -> int:
    count = sum(math.prod(part["shape"]) for part in parts)
    check_memory(8 * count, "its observation")
    return count


# The step at index i turns the metadata and arrays of format i + 1 into those of the next.
_MIGRATIONS = [_from_format_1, _from_format_2, _from_format_3]
FORMAT = len(_MIGRATIONS) + 1


def read(path: PathLike, kind: str) -> tuple[Meta, Arrays]:
    """The metadata and arrays of a "policy" or a "checkpoint", in the newest format."""
    version, meta, arrays = load_archive(path, kind, FORMAT)
    with damage_reported(path, kind):
        for migrate in _MIGRATIONS[version - 1 :]:
            meta, arrays = migrate(meta, arrays)
    return meta, arrays


@contextmanager
def damage_reported(path: PathLike, kind: str) -> Iterator[None]:
    """Whatever goes wrong while a file's contents are taken apart is the file's fault."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{os.fspath(path)} is a damaged {kind}: {reason[:300]}") from error


def finite_array(
    arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: object
) -> np.ndarray:
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return np.ascontiguousarray(array)
