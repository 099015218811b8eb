"""Chosen fields of `info`, at the last step of each episode."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.rollout.infos import Fields, InfoKeeper, fields_in
from batchsim.learn.rollout.record import Rollout, RolloutBuffer


class _FieldValues(NamedTuple):
    """Some episodes' places in the result, and their values of one field."""

    places: np.ndarray
    values: np.ndarray


class Endings(InfoKeeper):
    """A field may first show when an episode ends, so `require` is left for the caller."""

    def __init__(self, env: Any, names: str | Iterable[str]) -> None:
        self._fields = numeric_fields(names)
        super().__init__(env, self._fields)
        self._found: dict[str, list[_FieldValues]] = {name: [] for name in self._fields}

    def fill_in(self, buffer: RolloutBuffer) -> None:
        """No rows are made for a field that no step has had."""

    def gather(self, buffer: RolloutBuffer, episodes: np.ndarray, places: np.ndarray) -> None:
        """Keep the values of these `episodes` among the buffer's, for these `places` in `take`."""
        for name, rows in buffer.infos.items():
            values = rows.reshape(-1, *rows.shape[2:])[buffer.last_steps[episodes]]
            if len((found := _numbers(name, _FieldValues(places, values))).places):
                self._found[name].append(found)

    def take(self, episodes: int) -> dict[str, np.ndarray]:
        """Each field's values in all that has been gathered, which is then forgotten."""
        taken = {}
        for name, default in self._fields.items():
            found, self._found[name] = self._found[name], []
            shapes = {each.values.shape[1:] for each in found} or {()}
            if len(shapes) > 1:
                raise TypeError(f"info[{name!r}] must keep one shape, and has {sorted(shapes)}")
            kinds = {each.values.dtype for each in found} or {np.dtype(float)}
            dtype = np.result_type(*kinds, default or False)
            taken[name] = np.full((episodes, *shapes.pop()), default or 0, dtype)
            for places, values in found:
                taken[name][places] = values
        return taken

    def of(self, rollout: Rollout) -> dict[str, np.ndarray]:
        """The values of all the episodes that ended in it."""
        if not self.names:
            return {}
        episodes = np.arange(len(rollout.episode_lanes))
        self.gather(rollout._buffer, episodes, episodes)
        return self.take(len(episodes))


def numeric_fields(names: str | Iterable[str]) -> Fields:
    """`fields_in`, for fields of numbers."""
    fields = fields_in(names)
    for name, default in fields.items():
        if not isinstance(name, str):
            raise TypeError(f"a name in infos must be text, not {name!r:.60}")
        if not isinstance(default, numbers.Real | np.bool_ | None):
            raise TypeError(f"the default of info[{name!r}] must be a number, not {default!r:.60}")
    return {name: None if x is None else np.asarray(x).item() for name, x in fields.items()}


def mean_of(values: np.ndarray) -> float:
    """Over episodes and over the entries of an array, leaving out NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=float)) if known.size else np.nan


def _numbers(name: str, found: _FieldValues) -> _FieldValues:
    """Gymnasium keeps NumPy's booleans as objects, with None in the lanes that gave none."""
    places, values = found
    if values.dtype == object:
        is_given = np.array([each is not None for each in values], np.bool_)
        places, given = places[is_given], values[is_given].tolist()
        values = np.array(given) if len({np.shape(each) for each in given}) < 2 else values
    if len(places) and values.dtype.kind not in "biuf":
        raise TypeError(f"info[{name!r}] must hold numbers, not {values.tolist()[0]!r:.60}")
    return _FieldValues(places, values)
