"""Copying an env's observation, info and mask into State. It is compiled, and also run as it is."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from batchsim.compiler.marks import internal
from batchsim.engine.importing import infos
from batchsim.engine.importing.fields import MASK, MASK_KEY, Masking, OutputFields, dtype_for
from batchsim.engine.importing.infos import Entry
from batchsim.engine.kernel.lane_access import fill_row, for_each
from batchsim.engine.storage.observations import Part
from batchsim.support.nesting import subscripts


class Row:
    """One lane's State, for `record` in Python."""

    def __init__(self, fields: Mapping[str, np.ndarray], lane: int) -> None:
        vars(self).update(fields=fields, lane=lane)

    def __getattr__(self, name: str) -> Any:
        return self.fields[name][self.lane]

    def __setattr__(self, name: str, value: Any) -> None:
        self.fields[name][self.lane] = value


@internal
def recorder(shown: OutputFields) -> Callable[[Any, Any, Any, Any, Any], None]:
    """`record(state, env, extras, observation, info)`."""
    parts = tuple((name, _form(x)) for name, x in shown.part_fields())
    is_held = shown.is_held
    entries, masking = _entries(shown), shown.masking

    def record(state: Any, env: Any, extras: Any, observation: Any, info: Any) -> None:
        if is_held:
            extras.observation = observation
        for_each(parts, _record_part, state, observation)
        infos.observed(info)
        for_each(entries, _record_entry, state, info)
        if masking is not None:
            getattr(state, MASK)[...] = _legal_actions(env, info, masking)

    return record


def record_info(state: Row, shown: OutputFields, info: Any) -> None:
    for_each(_entries(shown), _record_entry, state, info)


def _entries(shown: OutputFields) -> tuple[tuple[Any, ...], ...]:
    return tuple((*each, np.dtype(each[2].dtype).type) for each in shown.entry_fields())


@internal
def _record_part(state: Any, observation: Any, name: str, form: Any) -> None:
    fill_row(getattr(state, name), _part_of(observation, *form))


@internal
def parts_reader(parts: tuple[Part, ...]) -> Callable[[Any], list[np.ndarray]]:
    """`read(observation)`, which gives each part as its field would hold it."""
    forms = tuple(map(_form, parts))
    return lambda observation: [_part_of(observation, *form) for form in forms]


@internal
def _part_of(part: Any, path: Any, shape: tuple[int, ...], dtype: Any, complaint: str) -> Any:
    for key in path:
        part = part[key]
    array = np.asarray(part)
    if not has_shape(array, shape):
        raise ValueError(f"{complaint}, not {array.shape}")
    return array.reshape(shape or (1,)).astype(dtype, copy=False)


@internal
def _record_entry(state: Any, info: Any, name: str, mask: Any, entry: Entry, number: Any) -> None:
    value = infos.look_up(info, entry)
    if value is None:
        infos.missed(entry.path)
    if mask is not None:
        setattr(state, mask, value is not None)
    if entry.shape:
        row = getattr(state, name)
        row[...] = 0 if value is None else np.asarray(value).astype(row.dtype, copy=False)
    else:
        setattr(state, name, number(0 if value is None else value))


@internal
def has_shape(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    """One number will do for an array of one, and the other way round."""
    return array.shape == shape or (shape in ((), (1,)) and array.size == 1)


def _form(part: Part) -> tuple[Any, ...]:
    complaint = f"observation{subscripts(part.path)} must have its space's shape, {part.shape}"
    return part.path, part.shape, np.dtype(dtype_for(part)), complaint


@internal
def _legal_actions(env: Any, info: Any, masking: Masking) -> Any:
    if masking.depth is None:
        return flat_mask(info[MASK_KEY]) if MASK_KEY in info else True
    for _ in range(masking.depth):
        env = env.env
    return flat_mask(env.action_masks())


@internal
def flat_mask(mask: Any) -> np.ndarray:
    """Gymnasium gives a MultiDiscrete's as a tuple of arrays, and Stable-Baselines3 as one."""
    if isinstance(mask, tuple) and isinstance(mask[0], np.ndarray):
        return np.concatenate(mask) != 0
    return np.asarray(mask).reshape(-1) != 0
