"""Checking a Gymnasium env: compiled, it must be sound, and agree with its own Python."""

import inspect
from typing import Any

import numpy as np

from batchsim.checking.judging import ROUNDING, Check
from batchsim.checking.playing import RandomPlayer, Values, play
from batchsim.compiler.errors import Line
from batchsim.support.nesting import subscripts
from batchsim.tasks import make
from batchsim.tasks.gymnasium_envs import with_seed

_UNLIKE = (
    "Compiled code reads globals once, reads the clock at other times, and may round a "
    "float's last bit otherwise. If none of that explains it, it is a fault in batchsim"
)


class EnvCheck(Check):
    def __init__(self, task: Any, lanes: int, seed: int, options: dict[str, Any]) -> None:
        task = with_seed(task, seed)
        super().__init__(make(task, lanes, **options), seed)
        uncompiled: dict[str, Any] = options | {"compiled": False}
        self._plain = make(task, lanes, **uncompiled)
        self._task: Any = self._env.task
        self._slow = self._env.slow_lines()  # That also finds what is silenced, and any clock.

    def run(self, steps: int) -> None:
        from batchsim.engine.importing.building import quietly  # Tasks never need it.

        with quietly():
            self._advance()
            player = RandomPlayer(self._env, self._seed)
            for self._step in range(1, steps + 1):
                self._actions = player()
                self._advance()

    def remarks(self) -> list[str]:
        from batchsim.engine.importing.infos import left_out

        task = self._task
        infos = left_out(task.notes).items()
        return [
            *(
                f"{line} does nothing once compiled"
                for line in sorted(task.prototype.scope.silenced)
            ),
            *(f"info{subscripts(path)} is left out: {cause}" for path, cause in infos),
            *(
                f"{name} is not kept, since neither step nor reset reads it"
                for name in sorted({place.name for place in task.schema.forgotten})
            ),
            *self._slow,
        ]

    def _advance(self) -> None:
        """Reset or step both envs, and compare. Python goes first: its errors say more."""
        plain, values = (play(each, self._actions, self._seed) for each in (self._plain, self._env))
        self._check_numbers(values)
        if self._env.has_action_mask:
            self._check_masks(values["info.action_mask"])
        # Python tells that a key comes and goes, or is an array, only once it has been so.
        plain = {k: v for k, v in plain.items() if k in values and v.shape == values[k].shape}
        if self._task.prototype.scope.reads_clock:  # As RecordEpisodeStatistics does, for its info.
            plain = {k: v for k, v in plain.items() if not ("info." in k and v.dtype.kind == "f")}
        words = "{} is {} compiled, and {} in Python"
        self._compare(values, plain, words, _UNLIKE, ROUNDING["float64"])
        if not all(np.array_equal(values[name], plain[name], equal_nan=True) for name in plain):
            self._plain.restore(self._env.snapshot())  # Or unstable motion would amplify rounding.

    def _line(self, values: Values, name: str, place: tuple[int, ...]) -> Line:
        is_start = self._actions is None or self._env.first[place[0]]
        method = getattr(self._task.env.unwrapped, "reset" if is_start else "step")
        return Line.of(inspect.unwrap(method).__code__)
