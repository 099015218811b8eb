"""Copying lanes, within an env or from another one of the same task."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batchsim.engine.storage import seeds
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.fields import Fields
from batchsim.engine.storage.inspection import lane_indices
from batchsim.engine.task import Task
from batchsim.support.checks import integer, unmasked

_SETTINGS = ("task", "frame_stack", "max_episode_steps", "state_dtype")


def identity(
    task: Task, rules: Iterable[Any], storage: Storage, fields: Fields, made: Mapping[str, Any]
) -> dict[str, Any]:
    """What two envs must agree on for a lane of one to go on in the other. Parameters travel."""
    return {
        **{name: made[name] for name in _SETTINGS},
        "rules": [rule and rule.__code__ for rule in rules],
        "fields": [(k, storage.columns[k].dtype, storage.row_shapes[k]) for k in fields.lane_keys],
        "tables": {
            column.name: made["tables"][column.name] for column in storage.layout.group("tables")
        },
        "options": (storage.layout.agents, task.signature()),
    }


def check_alike(own: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    for name, value in own.items():
        if other[name] != value:
            if name in _SETTINGS:
                raise ValueError(f"from_env has {name}={other[name]!r}, this env {value!r}")
            raise ValueError(f"from_env's task has other {name} than this env's: make both alike")


def pairs(
    source: Any, source_lanes: int, targets: Any, lanes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lane numbers to copy from, one or one for each; and those to copy to."""
    sources = lane_indices("source", source, source_lanes)
    chosen = np.arange(lanes) if targets is None else lane_indices("targets", targets, lanes)
    if len(sources) not in (1, len(chosen)):
        raise ValueError(f"give one source, or {len(chosen)}: one for each of the targets")
    return sources, chosen


def new_seeds(reseed: Any, targets: np.ndarray, num_envs: int) -> np.ndarray | bool:
    """The seed words of all lanes, of which those of `targets` count; or whether to derive some."""
    if isinstance(reseed, bool | np.bool_):
        return bool(reseed)
    unmasked("reseed", reseed)
    if np.ndim(reseed) == 0:
        return _words_from(integer("reseed", np.asarray(reseed).item(), 0), num_envs)
    if len(reseed) != len(targets):
        raise ValueError(f"reseed must be one seed, or {len(targets)}: one for each of the targets")
    words, (own, given) = (
        np.zeros((num_envs, 2), np.uint64),
        seeds.lane_seeds(reseed, len(targets), False),
    )
    if not given.all():
        raise TypeError("reseed must have an integer for each of the targets, not None")
    words[targets] = own
    return words


def _words_from(master: int, num_envs: int) -> np.ndarray:
    """Derived, so that no clone replays a lane that was reset with the same number."""
    return seeds.lane_seeds(seeds.derive_seeds(master, num_envs), num_envs, False)[0]


def read_rows(storage: Storage, fields: Fields, lanes: np.ndarray) -> dict[str, np.ndarray]:
    """Copies of all that `lanes` hold. A parameter that all lanes share is given once."""
    arrays = ((key, storage.arrays[key]) for key in fields.lane_keys)
    return {key: a[lanes] if len(a) == storage.num_envs else a[:1].copy() for key, a in arrays}


def write_rows(
    storage: Storage, rows: Mapping[str, np.ndarray], lanes: np.ndarray, words: np.ndarray | bool
) -> None:
    """`words` is what `new_seeds` gave."""
    if words is True:
        # The sources' streams make this repeatable. The targets' seeds, which each call replaces,
        # make the next call differ even if the sources have not moved.
        inputs = rows["lane.stream"], storage.arrays["lane.seed"][lanes]
        digest = hashlib.sha256(b"".join(each.astype("<u8").tobytes() for each in inputs))
        words = _words_from(int.from_bytes(digest.digest()[:16]), storage.num_envs)
    for key, values in rows.items():
        array = storage.arrays[key]
        if len(array) < storage.num_envs:  # A parameter that all lanes have shared until now.
            if (values == array[0]).all():
                continue
            storage.write(key, storage.read(key).copy())
        storage.arrays[key][lanes] = values
    if words is not False:
        chosen = np.zeros(storage.num_envs, np.bool_)
        chosen[lanes] = True
        seeds.seed_lanes(storage, words, chosen)
