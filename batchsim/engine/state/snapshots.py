"""Snapshots: all that an env's lanes hold, in memory or in a file."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.engine.state import layout as at
from batchsim.engine.state.fields import Fields, Uniform
from batchsim.engine.state.storage import Storage
from batchsim.engine.task import Task
from batchsim.support.files import PathLike, load_archive, save_archive

_FORMAT = 1


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `env.snapshot()` gives and `env.restore` takes. Its two members are not public."""

    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def save(self, path: PathLike) -> None:
        save_archive(path, "snapshot", _FORMAT, self.meta, self.arrays)

    def __repr__(self) -> str:
        return f"Snapshot({self.meta.get('num_envs')!r} lanes of {self.meta.get('task')!r})"


def load_snapshot(path: PathLike) -> Snapshot:
    """Read a file written by `Snapshot.save`."""
    return Snapshot(*load_archive(path, "snapshot", _FORMAT)[1:])


def data_digests(task: Task, storage: Storage) -> dict[str, str]:
    """Of what a restore must not change: the tables, and the private parameters as made."""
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
    arrays = {}
    for key in fields.lane_keys:
        array = storage.arrays[key]
        arrays[key] = np.array(array if len(array) == storage.num_envs else array[0])
    redrawn = {name: [bounds.low, bounds.high] for name, bounds in fields.redrawn.items()}
    return Snapshot({**identity, "started": started, "redrawn": redrawn}, arrays)


def restore(
    snapshot: Snapshot, storage: Storage, fields: Fields, identity: Mapping[str, Any]
) -> bool:
    """Check all of `snapshot`, then put it in place. Returns whether its lanes had been reset."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(
            f"restore takes a Snapshot, not {type(snapshot).__name__}; "
            "batchsim.load_snapshot reads one from a file"
        )
    meta = snapshot.meta
    for name, own in identity.items():
        if name != "tables" and meta.get(name) != own:
            raise ValueError(f"the snapshot has {name}={meta.get(name)!r:.80}, this env {own!r}")
    try:
        changed = [k for k, digest in meta["tables"].items() if identity["tables"].get(k) != digest]
        redrawn = {name: Uniform(*bounds) for name, bounds in meta["redrawn"].items()}
        started = bool(meta["started"])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from None
    if changed:
        raise ValueError(
            f"the snapshot is of an env with other data or options: {changed[0]!r:.80} differs"
        )
    _check_arrays(snapshot.arrays, storage, fields)
    try:
        fields.replace(snapshot.arrays, redrawn)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the snapshot does not fit this env: {error}") from None
    return started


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
    limits = {
        "lane.newest": storage.row_shapes["lane.observation"][0] - 1,
        "lane.ended": at.TERMINATED_BIT | at.TRUNCATED_BIT | at.IDLE_BIT,
        "lane.elapsed": storage.arrays["config.limit"],
    }
    for key, limit in limits.items():
        if arrays[key].min() < 0 or arrays[key].max() > limit:
            raise ValueError(f"the snapshot is damaged: {key} is out of range")
