"""`check_task`: four envs of one task play side by side, and must be sound and agree."""

from typing import Any, NoReturn

import numpy as np

from batchsim.checking.blame import line_of_bad_arithmetic, lines_that_set
from batchsim.checking.playing import OUTCOMES, RandomPlayer, Values, labelled, mask_parts, play
from batchsim.compiler.errors import Line
from batchsim.engine.declarations import is_built_in
from batchsim.engine.env import BatchEnv
from batchsim.engine.rules import Rules, returning_line
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.engine.task import Task
from batchsim.support.checks import integer
from batchsim.tasks import find_task, make

_LANES = 20  # A whole vector of the compiled loop, and some of its scalar remainder.
# Settings that do not concern the task. With these, every observation and state can be seen.
_FIXED = {"autoreset_mode": "next_step", "frame_stack": 1, "copy": True}
# Tolerances, relative to a value's largest size in any lane, or to 1 if that is more.
_ROUNDING = {"float64": 1e-5, "float32": 1e-3}

_UNSEEDED = "Draw random numbers only from rng, and read nothing from np.empty"
_SHARING = "A rule must read and write its own lane alone"
_UNSTEADY = "observe and action_mask must follow from the state alone, and fill all of out"
_UNLIKE = (
    "Compiled rules read globals once, ignore @njit's types, may round a float's last bit "
    "otherwise, and with check_bounds = False let integers wrap"
)


def check_task(
    task: str | type[Task] | Task,
    num_envs: int | None = None,
    *,
    steps: int = 300,
    seed: int = 0,
    **options: Any,
) -> None:
    """Play `task` with random legal actions, and raise at the first thing that is wrong with it.

    `options` are those of `make`. A failed check is a ValueError, rules that cannot be compiled are
    a TypeError, and what a rule raises passes through. Each names a line of the task.
    Last, it prints each line that is legal but slow, and why.
    """
    steps, seed = integer("steps", steps), integer("seed", seed, 0)
    task = find_task(task)
    env = make(task, 1 if num_envs is None else num_envs, **options)
    lanes = _LANES if num_envs is None and not env.task.num_lanes else env.num_envs
    with np.errstate(all="ignore"):
        check = _TaskCheck(task, lanes, seed, options | _FIXED)
        check.run(steps)
    for line in () if is_built_in(type(env.task)) else check.slow_lines():
        print(line)


class _TaskCheck:
    def __init__(self, task: Any, lanes: int, seed: int, options: dict[str, Any]) -> None:
        self._env, self._repeat, self._mixed = (make(task, lanes, **options) for _ in range(3))
        uncompiled: dict[str, Any] = options | {"compiled": False}
        self._plain = make(task, lanes, **uncompiled)
        self._rules: Any = Rules.of(self._env.task)
        self._seed, self._step = seed, 0
        self._actions: np.ndarray | None = None  # Those of the current step; None for the reset.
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

    def slow_lines(self) -> list[str]:
        return self._env.slow_lines()

    def _advance(self) -> Values:
        """Reset or step the envs, and compare. Plain Python goes first: its errors say more."""
        self._plain.restore(self._before)
        plain, values, again = (self._play(env) for env in (self._plain, self._env, self._repeat))
        self._compare(values, again, "{} is {}, and with the same seed and actions {}", _UNSEEDED)
        self._check_numbers(values)
        rounding = _ROUNDING[self._before.meta["state_dtype"]]
        self._compare(values, plain, "{} is {} compiled, and {} uncompiled", _UNLIKE, rounding)
        looked = labelled(self._env, self._env.observations)
        if self._env.has_action_mask:
            looked["info.action_mask"] = masks = self._env.action_masks()
            self._check_masks(masks)
        self._compare(values, looked, "{} is {}, and at a second look {}", _UNSTEADY)
        return values

    def _play(self, env: BatchEnv) -> Values:
        return play(env, self._actions, self._seed)

    def _check_numbers(self, values: Values) -> None:
        spec = self._env.observation_spec
        for name in (*(part.label for part in spec.parts), "reward"):
            if name in values and (place := _first(~np.isfinite(values[name]))):
                line = self._replayed(place[0], line_of_bad_arithmetic)
                cause = f"{_label(name, place)} is {values[name][place]}"
                self._fail(place[0], cause, line or self._line(values, name, place))
        for part, bounds in zip(spec.parts, spec.bounds(), strict=True):
            seen = values[part.label]
            low, high = (np.broadcast_to(edge, seen.shape) for edge in bounds)
            if place := _first((seen < low) | (seen > high)):
                cause = (
                    f"{_label(part.label, place)} is {seen[place]!s}, but observation_space allows "
                    f"{low[place]!s} to {high[place]!s}: clip the value, or widen the space"
                )
                self._fail(place[0], cause, self._line(values, part.label, place))

    def _check_masks(self, masks: np.ndarray) -> None:
        for _, legal in mask_parts(self._env, masks):
            stuck = ~legal.any(axis=-1).reshape(len(legal), -1).all(axis=1) & ~self._env.ended
            if place := _first(stuck):
                cause = "action_mask allows no action, but the episode has not ended"
                self._fail(place[0], cause, returning_line(self._rules.action_mask))

    def _compare(
        self, values: Values, others: Values, words: str, advice: str, rounding: float = 0.0
    ) -> None:
        for name, other in others.items():
            own = values[name]
            differs = (own != other) & ~(np.isnan(own) & np.isnan(other))
            if rounding and own.dtype.kind == "f":
                size = np.abs(own).max(0, where=np.isfinite(own), initial=1)
                differs &= ~(np.abs(own - other) <= max(rounding, np.finfo(own.dtype).eps) * size)
            if place := _first(differs):
                cause = words.format(_label(name, place), str(own[place]), str(other[place]))
                self._fail(place[0], f"{cause}. {advice}", self._line(values, name, place))

    def _line(self, values: Values, name: str, place: tuple[int, ...]) -> Line:
        """The line that last set the state field that holds this value, else a `return`."""
        lane, value = place[0], values[name][place]
        lines = self._replayed(lane, lambda call: lines_that_set(self._plain, 0, call))
        for field, line in lines.items():
            row = values[f"state.{field}"][lane]
            row = row.astype(value.dtype) if value.dtype.kind == "f" else row
            is_shown = np.any((row == value) | np.isnan(row) & np.isnan(value))
            if name == f"state.{field}" or (name.startswith("observation") and is_shown):
                return line
        if name == "info.action_mask" and self._rules.action_mask:
            return returning_line(self._rules.action_mask)
        if name.startswith("observation"):
            return returning_line(self._rules.observe)
        if name in OUTCOMES:
            return returning_line(self._rules.step)
        is_start = self._actions is None or self._env.first[lane]
        return Line.of((self._rules.reset if is_start else self._rules.step).__code__)

    def _replayed(self, lane: int, watch: Any) -> Any:
        """`watch(call)`, where `call` repeats `lane`'s latest call in every uncompiled lane."""
        plain, actions = self._plain, self._actions
        meta, arrays = self._before.meta, self._before.arrays
        clones = {k: np.broadcast_to(a[lane], a.shape) if a.ndim else a for k, a in arrays.items()}
        plain.restore(Snapshot(meta, clones))
        if actions is None:
            seeds = [self._seed + lane] * plain.num_envs
            return watch(lambda: plain.reset(seed=seeds))
        same = np.broadcast_to(actions[lane], actions.shape).copy()
        return watch(lambda: plain.step(same))

    def _fail(self, lane: int, cause: str, line: Line) -> NoReturn:
        when = f"at step {self._step}" if self._step else "after reset"
        raise ValueError(f"lane {lane} of {self._env.task.name}, {when}: {cause} ({line})")


def _first(wrong: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argwhere(wrong)[0].tolist()) if wrong.any() else ()


def _label(name: str, place: tuple[int, ...]) -> str:
    return f"{name}{list(place[1:]) or ''}"
