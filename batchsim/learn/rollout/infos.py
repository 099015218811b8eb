"""Keeping chosen fields of `info` for each row of a rollout."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.learn.rollout.record import RolloutBuffer, reused, widened
from batchsim.support import checks
from batchsim.support.machine import check_memory


class InfoKeeper:
    """Records the fields called `names`. A lane that a step has reset keeps that step's own."""

    def __init__(self, env: Any, names: str | Iterable[str]) -> None:
        if not isinstance(names, Iterable):
            raise TypeError(f'infos must list names, such as ["cost"], not {names!r}')
        self.names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        self._declared: dict[Any, Any] = {}
        if self.names and isinstance(env, BatchEnv):
            self._declared = {each.name: each for each in env.outputs if each.role == "info"}
            checks.known_names("info field", self.names, self._declared)

    def make_room(self, buffer: RolloutBuffer) -> None:
        """Arrays for the fields that the env declares. Others get theirs when they first show."""
        old, buffer.infos = buffer.infos, {}
        for name in self.names if self._declared else ():
            output = self._declared[name]
            shape = (buffer.steps, buffer.spec.lanes, *output.shape)
            check_memory(
                np.broadcast_to(np.zeros((), output.dtype), shape).nbytes, f"info {name!r}"
            )
            buffer.infos[name] = reused(old.get(name), shape, output.dtype)

    def record(
        self, buffer: RolloutBuffer, row: int, info: Any, final_info: Any, reset: Any
    ) -> None:
        """Keep one step's fields: from `final_info` in the `reset` lanes, and 0 where missing."""
        for name in self.names:
            given = [(info, ...)] if final_info is None else [(info, ~reset), (final_info, reset)]
            for source, lanes in given:
                if not isinstance(source, Mapping) or name not in source:
                    continue
                values = np.asarray(source[name])
                if values.shape[:1] != (buffer.spec.lanes,):
                    raise TypeError(f"info[{name!r}] is not an array with an entry for each lane")
                if name not in buffer.infos:
                    buffer.infos[name] = np.zeros((buffer.steps, *values.shape), values.dtype)
                buffer.infos[name] = kept = widened(buffer.infos[name], values, row + 1)
                kept[row, lanes] = values[lanes]

    def fill_in(self, buffer: RolloutBuffer) -> None:
        for name in self.names:
            if name not in buffer.infos:
                warnings.warn(f"no step of this rollout had info[{name!r}]", stacklevel=5)
                buffer.infos[name] = np.zeros((buffer.steps, buffer.spec.lanes))
