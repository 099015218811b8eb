"""Keeping chosen fields of `info` for each row of a rollout."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.learn.rollout.record import RolloutBuffer, reused, widened
from batchsim.support import checks
from batchsim.support.machine import check_memory
from batchsim.tasks import is_imported


class InfoKeeper:
    """Records the fields called `names`. A lane that a step has reset keeps that step's own."""

    def __init__(self, env: Any, names: str | Iterable[str]) -> None:
        if not isinstance(names, Iterable):
            raise TypeError(f'infos must list names, such as ["cost"], not {names!r}')
        self.names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        self._defaults = names if isinstance(names, Mapping) else {}
        self._seen = cursor_of(env).infos_seen
        self._given: set[Any] = set()  # The names that the env's steps have had.
        self._declared: dict[Any, Any] = {}
        # Uncompiled, a Gymnasium env may give any key at any time.
        if self.names and isinstance(env, BatchEnv) and (env.compiled or not is_imported(env.task)):
            entries = [(each.entry, each) for each in env.outputs if each.entry]
            self._declared = {path[0]: each for (path, _), each in entries if len(path) == 1}
            may_lack = self._defaults if is_imported(env.task) else ()
            needed = [name for name in self.names if name not in may_lack]
            checks.known_names("info field", needed, self._declared)
            always = {name for name, each in self._declared.items() if not each.entry.mask}
            if not always.issuperset(self._defaults):
                self._declared = {}
        self.needs_steps = bool(self.names) and not self._declared
        """Whether each step's info must be given to `record`, since no kernel can fill the rows."""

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
        """Keep one step's fields: from `final_info` in the `reset` lanes, where it has them."""
        for name in self.names:
            given = [(info, ...)] if final_info is None else [(info, ~reset), (final_info, reset)]
            for source, lanes in given:
                if not isinstance(source, Mapping):
                    continue
                if name not in source:
                    self._given.update(source)
                    continue
                values = np.asarray(source[name])
                if values.shape[:1] != (buffer.spec.lanes,):
                    raise TypeError(f"info[{name!r}] is not an array with an entry for each lane")
                if name not in buffer.infos:
                    self._seen[name] = values.copy()
                    buffer.infos[name] = self._blank(name, buffer)
                buffer.infos[name] = kept = widened(buffer.infos[name], values, row + 1)
                if name in self._defaults and f"_{name}" in source:  # The lanes that gave it.
                    lanes = source[f"_{name}"] & (True if lanes is ... else lanes)
                kept[row, lanes] = values[lanes]

    def fill_in(self, buffer: RolloutBuffer) -> None:
        for name in self.names:
            if name not in self._seen and name not in (*buffer.infos, *self._defaults):
                known = sorted(str(each) for each in self._given if not str(each).startswith("_"))
                raise ValueError(
                    f"no step of this env has had info[{name!r}]. {checks.suggestion(name, known)} "
                    f"For a field that may be missing, give its default: infos={{{name!r}: 0}}"
                )
            if name not in buffer.infos:
                buffer.infos[name] = self._blank(name, buffer)

    def _blank(self, name: str, buffer: RolloutBuffer) -> np.ndarray:
        """A field's array, filled with its value where the env leaves it out."""
        like = self._seen.get(name, np.zeros(buffer.spec.lanes))
        shape = (buffer.steps, *like.shape)
        if name not in self._defaults:
            return np.zeros(shape, like.dtype)
        default = self._defaults[name]
        return np.full(shape, default, np.result_type(like, default))
