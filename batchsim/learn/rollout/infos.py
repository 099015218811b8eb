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

Fields = dict[str, Any]
"""Each name's default, or None where it has none."""


def fields_in(names: str | Iterable[str]) -> Fields:
    """From a caller's `infos`."""
    if not isinstance(names, Iterable):
        raise TypeError(f'infos must list names, such as ["cost"], not {names!r}')
    if isinstance(names, Mapping):
        return dict(names)
    return dict.fromkeys([names] if isinstance(names, str) else names)


class InfoKeeper:
    """Records the fields called `names`. A lane that a step has reset keeps that step's own."""

    def __init__(self, env: Any, names: str | Iterable[str]) -> None:
        fields = fields_in(names)
        self._env, self.names = env, tuple(fields)
        self._defaults = {name: each for name, each in fields.items() if each is not None}
        self._seen = cursor_of(env).infos_seen
        self._given: set[Any] = set()  # The names that the env's steps have had.
        self._declared: dict[Any, Any] = {}
        self._is_known = False  # Whether the env has told that it has them all.
        self._wraps_ours = False
        inner = getattr(env, "unwrapped", env)
        if self.names and isinstance(inner, BatchEnv):
            _refuse_left_out(inner.task, self.names)
            self._wraps_ours = inner is not env
            # Uncompiled, a Gymnasium env may give any key at any time.
            if inner is env and (env.compiled or not is_imported(env.task)):
                self._check_declared()
        self.needs_steps = bool(self.names) and not self._declared
        """Whether each step's info must be given to `record`, since no kernel can fill the rows."""

    def _look_up(self) -> None:
        self._outputs = self._env.outputs
        entries = [(each.entry, each) for each in self._outputs if each.entry]
        self._declared = {path[0]: each for (path, _), each in entries if len(path) == 1}

    def _check_declared(self) -> None:
        self._look_up()
        self._is_known = True
        may_lack = self._defaults if is_imported(self._env.task) else ()
        needed = [name for name in self.names if name not in may_lack]
        checks.known_names("info field", needed, self._declared)
        always = {name for name, each in self._declared.items() if not each.entry.mask}
        if not always.issuperset(self._defaults):
            self._declared = {}

    def make_room(self, buffer: RolloutBuffer) -> None:
        """Arrays for the fields that the env declares. Others get theirs when they first show."""
        if self._declared and self._outputs is not self._env.outputs:  # A reset may widen one.
            self._look_up()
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
            is_whole = final_info is None or self._is_of_a_wrapper(name, info, final_info)
            given = [(info, ...)] if is_whole else [(info, ~reset), (final_info, reset)]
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
                buffer.infos[name] = kept = widened(buffer.infos[name], values, buffer.steps)
                if name in self._defaults and f"_{name}" in source:  # The lanes that gave it.
                    lanes = source[f"_{name}"] & (True if lanes is ... else lanes)
                kept[row, lanes] = values[lanes]

    def _is_of_a_wrapper(self, name: str, info: Any, final_info: Any) -> bool:
        """Whether a vector wrapper has added it to a step's info, rather than a lane's reset.

        Our envs give none of a reset's there, and Gymnasium's give each with a mask.
        """
        is_added = isinstance(info, Mapping) and name in info and name not in final_info
        return is_added and (self._wraps_ours or f"_{name}" not in info)

    def require(self, names: Iterable[str]) -> None:
        """Refuse those that have no default, if the env has never given them."""
        for name in () if self._is_known else names:
            if name not in self._seen and name not in self._defaults:
                known = sorted(str(each) for each in self._given if not str(each).startswith("_"))
                raise ValueError(
                    f"no step of this env has had info[{name!r}]. {checks.suggestion(name, known)} "
                    f"For a field that may be missing, give its default: infos={{{name!r}: 0}}"
                )

    def fill_in(self, buffer: RolloutBuffer) -> None:
        """Give a filled buffer the fields that none of its steps had."""
        self.require(self.names)
        for name in self.names:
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


def _refuse_left_out(task: Any, names: Iterable[str]) -> None:
    """Those of a Gymnasium env's fields that no array can hold."""
    if is_imported(task):
        from batchsim.engine.importing.infos import left_out

        causes = left_out(task.notes)
        for name in names:
            if cause := causes.get((name,)):
                raise TypeError(f"info[{name!r}] must hold numbers of one shape, and {cause}")
