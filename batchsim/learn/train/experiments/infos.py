"""A run's record of the fields of `info` that its caller has chosen."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchsim.learn.rollout.endings import Endings, mean_of, numeric_fields
from batchsim.learn.rollout.infos import Fields

RECENT_EPISODES = 100
"""Those that the history's means are over."""


def evaluated(name: str) -> str:
    """What logs and tables call a measure's mean in an evaluation."""
    return f"eval_{name}"


def checked_fields(env: Any, names: str | Iterable[str], columns: Sequence[str]) -> Fields:
    """Refuse names that `env` is known to lack, or that the logs have among their `columns`."""
    fields = numeric_fields(names)
    for name in fields:
        if name in (*columns, "validation_score", *map(evaluated, ("return", *fields))):
            raise ValueError(
                f"infos cannot hold {name!r}, which names another column of a run's history or "
                "logs: have the env give it under another name"
            )
    Endings(env, fields)
    return fields


@dataclass
class _FieldRecord:
    history: list[float]
    """For each update, the mean of `recent`."""
    recent: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Its values in the latest training episodes."""
    evaluations: dict[int, float] = field(default_factory=dict)
    """By the steps at which each was made."""


class InfoLog:
    """A field that a resumed run adds or drops is NaN in the updates that did not follow it."""

    def __init__(self) -> None:
        self.fields: Fields = {}
        """Those that are followed now."""
        self._series: dict[str, _FieldRecord] = {}

    def following(self, fields: Fields, updates: int) -> "InfoLog":
        """A copy that follows `fields` from now on, which is after so many `updates`."""
        log = InfoLog()
        log.fields = fields
        for name in {**self._series, **fields}:
            own = self._series.get(name, _FieldRecord([]))
            history = own.history + [math.nan] * (updates - len(own.history))
            log._series[name] = _FieldRecord(history, own.recent, dict(own.evaluations))
        return log

    @property
    def history(self) -> dict[str, list[float]]:
        return {name: own.history for name, own in self._series.items()}

    @property
    def evaluations(self) -> dict[str, dict[int, float]]:
        return {name: own.evaluations for name, own in self._series.items()}

    def unproven(self) -> list[str]:
        """The fields that have been nothing but 0, as one that is missing would be."""
        return [name for name in self.fields if not np.nan_to_num(self.history[name]).any()]

    def record(self, values: Mapping[str, np.ndarray]) -> None:
        """Add an update, with each field's `values` in the episodes that ended in it."""
        for name, own in self._series.items():
            if name not in values:
                own.recent = np.empty(0)
            elif len(new := values[name]):
                each = new.reshape(len(new), -1).mean(axis=1, dtype=float)
                own.recent = np.concatenate((own.recent, each))[-RECENT_EPISODES:]
            own.history.append(mean_of(own.recent))

    def record_evaluation(self, steps: int, means: Mapping[str, float]) -> None:
        for name, mean in means.items():
            self._series[name].evaluations[steps] = mean

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The metadata and arrays that a checkpoint holds of it."""
        arrays = {}
        for place, own in enumerate(self._series.values()):
            arrays[f"history{place}"], arrays[f"recent{place}"] = np.array(own.history), own.recent
            arrays[f"tests{place}"] = np.reshape(list(own.evaluations.items()), (-1, 2))
        return {"fields": self.fields, "names": list(self._series)}, arrays

    @classmethod
    def unpack(
        cls, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray], updates: int
    ) -> "InfoLog":
        log = cls()
        log.fields = numeric_fields(meta["fields"])
        for place, name in enumerate(numeric_fields(meta["names"])):
            log._series[name] = _FieldRecord(
                arrays[f"history{place}"].astype(float).reshape(updates).tolist(),
                arrays[f"recent{place}"].astype(float).reshape(-1),
                {int(steps): float(mean) for steps, mean in arrays[f"tests{place}"]},
            )
        return log
