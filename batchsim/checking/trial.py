"""Checking a task: four envs of it play side by side, and must be sound and agree."""

from typing import Any

import numpy as np

from batchsim.checking.blame import line_of_bad_arithmetic, lines_that_set
from batchsim.checking.judging import ROUNDING, Check
from batchsim.checking.playing import OUTCOMES, RandomPlayer, Values, labelled, play
from batchsim.compiler.errors import Line
from batchsim.engine.declarations import is_built_in
from batchsim.engine.env import BatchEnv
from batchsim.engine.rules import Rules, returning_line
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.tasks import make

_UNSEEDED = "Draw random numbers only from rng, and read nothing from np.empty"
_SHARING = "A rule must read and write its own lane alone"
_UNSTEADY = "observe and action_mask must follow from the state alone, and fill all of out"
_UNLIKE = (
    "Compiled rules read globals once, ignore @njit's types, may round a float's last bit "
    "otherwise, and with check_bounds = False let integers wrap"
)


class TaskCheck(Check):
    def __init__(self, task: Any, lanes: int, seed: int, options: dict[str, Any]) -> None:
        env, self._repeat, self._mixed = (make(task, lanes, **options) for _ in range(3))
        super().__init__(env, seed)
        uncompiled: dict[str, Any] = options | {"compiled": False}
        self._plain = make(task, lanes, **uncompiled)
        self._rules: Any = Rules.of(self._env.task)
        self._before: Snapshot = self._env.snapshot()

    def run(self, steps: int) -> None:
        env, mixed = self._env, self._mixed
        if self._before.meta["tables"] != self._repeat.snapshot().meta["tables"]:
            cause = "its Tables differ each time it is made: give __init__'s generator a fixed seed"
            self._fail(0, cause, Line.of(type(env.task).__init__.__code__))
        self._advance()

        # `mixed` has the lanes in reverse order, and half of them act otherwise.
        order = np.arange(env.num_envs)[::-1]
        mixed.restore(env.snapshot())
        mixed.copy_lanes(order)
        strays = np.arange(env.num_envs) % 2 == 1
        player, stray_player = RandomPlayer(env, self._seed), RandomPlayer(mixed, self._seed + 1)
        for _ in range(steps):
            actions = player()
            self._step, self._actions, self._before = self._step + 1, actions, env.snapshot()
            values = self._advance()
            others = actions.copy()
            others[strays] = stray_player()[order][strays]
            moved = {name: array[order] for name, array in play(mixed, others[order], 0).items()}
            for name, array in moved.items():
                array[strays] = values[name][strays]
            self._compare(values, moved, "{} is {} here, and {} among other lanes", _SHARING)
        if env.metadata["render_modes"]:
            env.render(0)[0]

    def remarks(self) -> list[str]:
        return [] if is_built_in(type(self._env.task)) else self._env.slow_lines()

    def _advance(self) -> Values:
        """Reset or step the envs, and compare. Plain Python goes first: its errors say more."""
        self._plain.restore(self._before)
        plain, values, again = (self._play(env) for env in (self._plain, self._env, self._repeat))
        self._compare(values, again, "{} is {}, and with the same seed and actions {}", _UNSEEDED)
        self._check_numbers(values)
        rounding = ROUNDING[self._before.meta["state_dtype"]]
        self._compare(values, plain, "{} is {} compiled, and {} uncompiled", _UNLIKE, rounding)
        looked = labelled(self._env, self._env.observations)
        if self._env.has_action_mask:
            looked["info.action_mask"] = masks = self._env.action_masks()
            self._check_masks(masks)
        self._compare(values, looked, "{} is {}, and at a second look {}", _UNSTEADY)
        return values

    def _play(self, env: BatchEnv) -> Values:
        return play(env, self._actions, self._seed)

    def _line(self, values: Values, name: str, place: tuple[int, ...]) -> Line:
        """The line that last set the state field that holds this value, else a `return`."""
        if name == "info.action_mask" and self._rules.action_mask:
            return returning_line(self._rules.action_mask)
        lane, value = place[0], values[name][place]
        lines = self._replayed(lane, lambda call: lines_that_set(self._plain, 0, call))
        for field, line in lines.items():
            row = values[f"state.{field}"][lane]
            row = row.astype(value.dtype) if value.dtype.kind == "f" else row
            is_shown = np.any((row == value) | np.isnan(row) & np.isnan(value))
            if name == f"state.{field}" or (name.startswith("observation") and is_shown):
                return line
        if name.startswith("observation"):
            return returning_line(self._rules.observe)
        if name in OUTCOMES:
            return returning_line(self._rules.step)
        is_start = self._actions is None or self._env.first[lane]
        return Line.of((self._rules.reset if is_start else self._rules.step).__code__)

    def _line_of_arithmetic(self, lane: int) -> Line | None:
        return self._replayed(lane, line_of_bad_arithmetic)

    def _replayed(self, lane: int, watch: Any) -> Any:
        """`watch(call)`, where `call` repeats `lane`'s latest call in every uncompiled lane."""
        plain, actions = self._plain, self._actions
        meta, arrays = self._before.meta, self._before.arrays
        clones = {k: np.broadcast_to(a[lane], a.shape) if a.ndim else a for k, a in arrays.items()}
        objects = self._before.objects and [self._before.objects[lane]] * plain.num_envs
        plain.restore(Snapshot(meta, clones, objects))
        if actions is None:
            seeds = [self._seed + lane] * plain.num_envs
            return watch(lambda: plain.reset(seed=seeds))
        same = np.broadcast_to(actions[lane], actions.shape).copy()
        return watch(lambda: plain.step(same))
