"""Snapshots: all that an env's lanes hold, in memory or in a file.

A change in what the engine stores needs one more step in migrations.py. A field that a task has
gained needs only a place in its `added_fields`.
"""

import copy
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from batchsim.engine.declarations import declared_fields
from batchsim.engine.settings import Settings
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.arrays import Storage
from batchsim.engine.storage.fields import Fields, Uniform
from batchsim.engine.storage.migrations import migrated, newest_format
from batchsim.engine.task import Task
from batchsim.support.files import PathLike, load_archive, save_archive
from batchsim.support.keeping import set_aside_other_kind
from batchsim.support.machine import check_memory

_OBJECTS, _ENDS = "objects.data", "objects.ends"


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `env.snapshot()` gives and `env.restore` takes. Its members are not public."""

    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]
    objects: Sequence[bytes] | None = None
    """Where lanes hold Python objects: each lane's, as `compiler.lasting.portable` writes them."""

    def __post_init__(self) -> None:
        if _OBJECTS in self.arrays:  # These are from `to_store`.
            arrays = dict(self.arrays)
            data, ends = arrays.pop(_OBJECTS).tobytes(), arrays.pop(_ENDS, np.zeros(0))
            edges = pairwise([0, *ends.astype(np.int64).ravel().tolist()])
            vars(self).update(arrays=arrays, objects=[data[start:stop] for start, stop in edges])

    def to_store(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Internal. Its meta, and all the rest as arrays. A Snapshot of the two is its equal."""
        if self.objects is None:
            return self.meta, self.arrays
        lanes = list(self.objects)
        data, ends = np.frombuffer(b"".join(lanes), np.uint8), np.cumsum(list(map(len, lanes)))
        return self.meta, self.arrays | {_OBJECTS: data, _ENDS: ends}

    @property
    def format(self) -> int:
        """Internal. The version of the layout of `arrays`. The first release recorded none."""
        return self.meta.get("format", 1)

    def save(self, path: PathLike) -> None:
        make_room = functools.partial(set_aside_other_kind, path, "snapshot")
        save_archive(path, "snapshot", self.format, *self.to_store(), make_room)

    def __repr__(self) -> str:
        return f"Snapshot({self.meta.get('num_envs')!r} lanes of {self.meta.get('task')!r})"


def load_snapshot(path: PathLike) -> Snapshot:
    """Read a file written by `Snapshot.save`."""
    version, meta, arrays = load_archive(path, "snapshot", newest_format())
    return Snapshot(meta | {"format": version}, arrays)


def identity(task: Task, settings: Settings, storage: Storage) -> dict[str, Any]:
    """What a snapshot must agree with."""
    return {
        "task": task.name,
        "num_envs": settings.num_envs,
        "autoreset_mode": settings.autoreset_mode.value,
        "frame_stack": settings.frame_stack,
        "max_episode_steps": settings.max_episode_steps,
        "state_dtype": settings.state_dtype,
        "tables": _data_digests(task, storage),
    }


def _data_digests(task: Task, storage: Storage) -> dict[str, str]:
    """Hashes of the tables and of the private parameters, which a restore must not change."""
    data = {column.name: storage.arrays[column.key] for column in storage.layout.group("tables")}
    for name, value in vars(task.params).items():
        if name.startswith("_"):
            data[name[1:]] = np.array(value, storage.columns[f"params.{name}"].dtype)
    digests = {}
    for name, array in data.items():
        digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).data)
        digests[name] = digest.hexdigest()[:16]
    return digests


def take(storage: Storage, fields: Fields, identity: Mapping[str, Any], started: bool) -> Snapshot:
    check_memory(sum(storage.arrays[key].nbytes for key in fields.lane_keys), "a snapshot")
    arrays = {}
    for key in fields.lane_keys:
        array = storage.arrays[key]
        arrays[key] = np.array(array if len(array) == storage.num_envs else array[0])
    redrawn = {name: [bounds.low, bounds.high] for name, bounds in fields.redrawn.items()}
    meta = {"format": newest_format(), "started": started, "redrawn": redrawn}
    return Snapshot(copy.deepcopy(dict(identity)) | meta, arrays)


def checked(given: object) -> Snapshot:
    if not isinstance(given, Snapshot):
        raise TypeError(
            f"restore takes a Snapshot, not {type(given).__name__}; "
            "batchsim.load_snapshot reads one from a file"
        )
    return given


def restore(
    snapshot: Snapshot,
    task: Task,
    storage: Storage,
    fields: Fields,
    identity: Mapping[str, Any],
    restore_objects: Callable[[Sequence[bytes] | None, bool], None],
) -> bool:
    """Check all of `snapshot`, then put it in place. Returns whether its lanes had been reset."""
    # Migrated here and not on loading, since a checkpoint holds a snapshot too.
    meta = checked(snapshot).meta
    arrays = _added_fields(task, storage) | migrated(snapshot.arrays, snapshot.format, task)
    for name, value in identity.items():
        if name != "tables" and meta.get(name) != value:
            raise ValueError(f"the snapshot has {name}={meta.get(name)!r:.80}, this env {value!r}")
    try:
        own = identity["tables"]
        changed = [name for name, digest in meta["tables"].items() if own.get(name) != digest]
        redrawn = {name: Uniform(*bounds) for name, bounds in meta["redrawn"].items()}
        started = bool(meta["started"])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from None
    if changed:
        raise ValueError(
            f"the snapshot is of an env with other data or options: {changed[0]!r:.80} differs"
        )
    _check_arrays(arrays, storage, fields)
    try:
        fields.check(arrays, redrawn)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the snapshot does not fit this env: {error}") from None
    restore_objects(snapshot.objects, started)
    fields.replace(arrays, redrawn)
    return started


def _added_fields(task: Task, storage: Storage) -> dict[str, np.ndarray]:
    arrays = {}
    for group, holder in (("state", task.State), ("params", task.Params)):
        for name, value in declared_fields(holder).items() if task.added_fields else ():
            if name in task.added_fields:
                own = storage.read(key := f"{group}.{name}")
                # An array's size may depend on the task's options, and so its value must too.
                row = getattr(getattr(task, group), name) if value.ndim else value
                arrays[key] = np.broadcast_to(np.asarray(row, own.dtype), own.shape)
    return arrays


def _check_arrays(arrays: Mapping[str, np.ndarray], storage: Storage, fields: Fields) -> None:
    if odd := set(arrays).symmetric_difference(fields.lane_keys):
        raise ValueError(f"the snapshot and this env differ in the field {min(odd)!r:.80}")
    for key, array in arrays.items():
        own = storage.read(key)
        shapes = [own.shape, ()] if storage.columns[key].storage == at.PARAM else [own.shape]
        if array.dtype != own.dtype or array.shape not in shapes:
            raise ValueError(
                f"the snapshot's {key} is {array.dtype} {array.shape}, "
                f"this env's {own.dtype} {own.shape}"
            )
    layout = storage.layout
    ranges = {
        "lane.newest": (-layout.takes_turns, layout.stack - 1),
        "lane.ended": (0, at.TERMINATED_BIT | at.TRUNCATED_BIT | at.IDLE_BIT),
        "lane.elapsed": (0, storage.arrays["config.limit"]),
    }
    for key, (low, high) in ranges.items():
        if arrays[key].min() < low or arrays[key].max() > high:
            raise ValueError(f"the snapshot is damaged: {key} is out of range")
