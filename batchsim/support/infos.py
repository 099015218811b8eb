"""A step's `info`: which array goes under which key, and the masks of keys that come and go."""

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.support.nesting import Path, branches

# In these versions, DictInfoToList needs a `_key` mask even for a key that every lane has.
NEEDS_MASKS = gymnasium.__version__ in ("1.2.0", "1.2.1")

Arrays = Sequence[np.ndarray]


class InfoEntry(NamedTuple):
    """Where `info` shows an Info field."""

    path: tuple[Any, ...]
    """Its key, after those of any dicts around it."""
    mask: str | None = None
    """For a key that comes and goes, the bool Info field that says whether a lane has it."""


class Reported(NamedTuple):
    """One entry of an info, by its places among a call's outputs."""

    place: int
    mask: int | None = None


def entries_of(
    fields: Mapping[str, np.ndarray], given: Mapping[str, InfoEntry], reserved: Set[str]
) -> dict[str, InfoEntry]:
    """The entry of each Info field that is reported. `reserved` are the env's own keys."""
    masks = {entry.mask for entry in given.values()} - {None}
    if unknown := (given.keys() | masks) - fields.keys():
        raise ValueError(f"info_entries names {unknown.pop()!r}, which is no field of Info")
    if any(fields[mask].shape or fields[mask].dtype != bool for mask in masks if mask):
        raise TypeError("the mask of an InfoEntry must be a field that holds one bool")
    if taken := reserved & (fields.keys() - given.keys()):
        raise ValueError(f"Info cannot have a field {min(taken)}: the env reports that itself")
    entries = {name: InfoEntry((name,)) for name in fields if name not in (*given, *masks)}
    for name, ((key, *inner), mask) in given.items():
        entries[name] = InfoEntry((free_key(key, reserved), *inner), mask)
    paths = {entry.path for entry in entries.values()}
    if len(paths) < len(entries) or paths & branches(paths).keys():
        raise ValueError("info_entries gives one key to two fields, or to a field and a dict")
    return entries


def free_key(key: Any, reserved: Set[str]) -> Any:
    """The key under which a batch reports an env's entry."""
    return f"env_{key}" if isinstance(key, str) and key.removeprefix("_") in reserved else key


def info_packer(
    reported: Mapping[Path, Reported], flags: int, is_partial: bool = False
) -> Callable[[Arrays], dict[Any, Any]]:
    """`pack(outputs)`, which gives the info.

    The output `flags` has a bool for each lane. If `is_partial`, masks keep to those that are set.
    """
    steps, only = branches(reported), flags if is_partial else None

    def masks_under(path: Path) -> frozenset[int | None]:
        if path in reported:
            return frozenset([reported[path].mask])
        return frozenset().union(*(masks_under((*path, key)) for key in steps[path]))

    def packer_at(path: Path) -> Callable[[Arrays], dict[Any, Any]]:
        places: list[Any] = []
        made: list[Any] = []
        for key in steps.get(path, ()):
            inner = (*path, key)
            if inner in reported:
                places.append((key, reported[inner].place))
            else:
                made.append((key, packer_at(inner)))
            masks = masks_under(inner)
            if None in masks:
                made += [(f"_{key}", functools.partial(_all_lanes, flags))] * NEEDS_MASKS
            elif len(masks) == 1 and only is None:
                places.append((f"_{key}", *masks))
            else:
                made.append((f"_{key}", functools.partial(_any_of, list(masks), only)))
        return functools.partial(_packed, places, made)

    return packer_at(())


def _packed(places: list[Any], made: list[Any], outputs: Arrays) -> dict[Any, Any]:
    info = {}
    for key, place in places:  # Before Python 3.12, a comprehension is slower.
        info[key] = outputs[place]
    for key, make in made:
        info[key] = make(outputs)
    return info


def _all_lanes(flags: int, outputs: Arrays) -> np.ndarray:
    return np.ones(outputs[flags].size, np.bool_)


def _any_of(masks: list[Any], only: int | None, outputs: Arrays) -> np.ndarray:
    mask = outputs[masks[0]]
    for place in masks[1:]:
        mask = mask | outputs[place]
    return mask if only is None else mask & outputs[only]
