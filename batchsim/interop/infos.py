"""Between a dict of info for each lane and Gymnasium's one dict of arrays with masks."""

from collections.abc import Mapping, Sequence, Set
from itertools import repeat
from typing import Any

import numpy as np

Info = dict[Any, Any]

BATCH_KEYS = frozenset(
    prefix + name
    for name in ("first", "final_obs", "final_info", "reset_info")
    for prefix in ("", "_")
)
"""The info keys that a batch adds, as opposed to those that its lanes report."""
_EMPTY: Info = {}


def join_infos(infos: Sequence[Mapping[Any, Any]], reserved: Set[str] = BATCH_KEYS) -> Info:
    """Gymnasium gives a key the type of its first value; here it gets one that holds them all.

    A key gets the prefix "env_" while it is `reserved`, or it or its mask would meet another.
    """
    joined: Info = {}
    keys = dict.fromkeys(key for info in infos for key in info)
    taken = {*reserved, *(f"_{key}" for key in keys)}
    for key in keys:
        name = key
        while name in taken or f"_{name}" in joined or (name is not key and name in keys):
            name = f"env_{name}"
        present = np.array([key in info for info in infos])
        values = [info[key] for info in infos if key in info]
        if all(isinstance(value, dict) for value in values):
            joined[name] = join_infos([info.get(key, _EMPTY) for info in infos], frozenset())
        else:
            joined[name] = _column(values, present)
        joined[f"_{name}"] = present
        taken.add(f"_{name}")
    return joined


def _column(values: list[Any], present: np.ndarray) -> np.ndarray:
    kinds = (bool, int, float, np.number, np.bool_, np.ndarray)
    if all(type(value) in kinds or isinstance(value, np.number) for value in values):
        arrays = [np.asarray(value) for value in values]
        if len({(a.shape, a.dtype.kind in "biufc" or a.dtype) for a in arrays}) == 1:
            rows = np.stack(arrays)
            if all(map(_is_exact, arrays, rows[:, None])):
                column = np.zeros((len(present), *rows.shape[1:]), rows.dtype)
                column[present] = rows
                return column
    column = np.full(len(present), None, object)
    for lane, value in zip(np.flatnonzero(present), values, strict=True):
        column[lane] = value
    return column


def _is_exact(given: np.ndarray, widened: np.ndarray) -> bool:
    """A float cannot hold every large integer."""
    return given.dtype.kind not in "iu" or [given.tolist()] == widened.tolist()


def split_infos(
    info: Info, lanes: int, leave_out: Set[str] = BATCH_KEYS, defaults: Info = _EMPTY
) -> list[Info]:
    """A dict for each lane, and each its own: callbacks and wrappers write into them."""
    infos = list(map(dict.copy, repeat(defaults, lanes)))
    if info.keys() <= leave_out:
        return infos
    masks = {f"_{name}" for name in info}
    for name, values in info.items():
        if name in leave_out or name in masks:
            continue
        if isinstance(values, Mapping):
            rows: Any = split_infos(dict(values), lanes, frozenset())
        else:
            is_plain = values.ndim == 1 and values.dtype.kind in "biufcO"
            rows = values.tolist() if is_plain else values.copy()
        present = info[f"_{name}"].tolist() if f"_{name}" in info else repeat(True)
        for own, row, is_present in zip(infos, rows, present, strict=False):
            if is_present:
                own[name] = row
    return infos


def kept(value: Any) -> Any:
    """`value` with containers and arrays of its own, since an env may write into its old ones."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {key: kept(item) for key, item in value.items()}
    return type(value)(map(kept, value)) if type(value) in (list, tuple) else value
