"""Keeping chosen fields of `info` for each row of a rollout."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.learn.rollout.record import Memory, reused, widened
from batchsim.support import checks
from batchsim.support.machine import check_memory


class InfoKeeper:
    """The fields called `names`, of the step that was taken, also in a lane that was then reset."""

    def __init__(self, env: Any, names: str | Iterable[str]) -> None:
        if not isinstance(names, Iterable):
            raise TypeError(f'infos must list names, such as ["cost"], not {names!r}')
        self.names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        self._declared: dict[Any, Any] = {}
        if self.names and isinstance(env, BatchEnv):
            self._declared = {each.name: each for each in env.outputs if each.role == "info"}
            checks.known_names("info field", self.names, self._declared)

    def make_room(self, memory: Memory) -> None:
        """Arrays for the fields that the env declares. Others get theirs when they first show."""
        old, memory.infos = memory.infos, {}
        for name in self.names if self._declared else ():
            output = self._declared[name]
            shape = (memory.steps, memory.form.lanes, *output.shape)
            check_memory(
                np.broadcast_to(np.zeros((), output.dtype), shape).nbytes, f"info {name!r}"
            )
            memory.infos[name] = reused(old.get(name), shape, output.dtype)

    def record(self, memory: Memory, row: int, info: Any, final_info: Any, reset: Any) -> None:
        """From any env's step. `final_info` is of the `reset` lanes. What a lane lacks is 0."""
        for name in self.names:
            given = [(info, ...)] if final_info is None else [(info, ~reset), (final_info, reset)]
            for source, lanes in given:
                if not isinstance(source, Mapping) or name not in source:
                    continue
                values = np.asarray(source[name])
                if values.shape[:1] != (memory.form.lanes,):
                    raise TypeError(f"info[{name!r}] is not an array with an entry for each lane")
                if name not in memory.infos:
                    memory.infos[name] = np.zeros((memory.steps, *values.shape), values.dtype)
                memory.infos[name] = kept = widened(memory.infos[name], values, row + 1)
                kept[row, lanes] = values[lanes]

    def fill_in(self, memory: Memory) -> None:
        for name in self.names:
            if name not in memory.infos:
                warnings.warn(f"no step of this rollout had info[{name!r}]", stacklevel=5)
                memory.infos[name] = np.zeros((memory.steps, memory.form.lanes))
