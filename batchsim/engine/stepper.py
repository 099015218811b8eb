"""Resetting, stepping and looking: the part of a BatchEnv that runs its kernel.

Native code gets its sizes and addresses only from private attributes, and runs only under `_lock`.
Whatever else reads or changes the lanes holds that lock too, so calls from several threads take
effect one after another.
"""

import threading
from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy import empty, ndarray

from batchsim.engine.kernel.program import Recipe
from batchsim.engine.protocol import MODES, BatchStep, ResetNeeded
from batchsim.engine.rules.callers import Rules
from batchsim.engine.run.recycling import allocator, lent
from batchsim.engine.run.runner import Runner
from batchsim.engine.settings import LONGEST_EPISODE, Settings
from batchsim.engine.state import layout as at
from batchsim.engine.state import resets, seeds
from batchsim.engine.state.actions import Actions
from batchsim.engine.state.fields import Fields
from batchsim.engine.state.outputs import FIRST, Outputs
from batchsim.engine.state.storage import Storage
from batchsim.engine.task import Task
from batchsim.jit.entries import BAD_ACTION, RESET, RESET_ALL, STEP

_BOOL = np.dtype(np.bool_)
_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")

Arrays = tuple[np.ndarray, ...]


class Stepper(VectorEnv):
    def __init__(self, task: Task, settings: Settings, params: Mapping[str, Any]) -> None:
        self._rules = rules = Rules.of(task)
        self._settings = settings = settings.for_task(task)
        self._task, self._lanes, self._lock = task, settings.num_envs, threading.RLock()
        self._same_step = settings.autoreset_mode is AutoresetMode.SAME_STEP
        self._actions = actions = Actions(task, settings.rescale_action, bool(rules.action_mask))
        self._outputs = Outputs(task, actions.mask_size, settings.frame_stack, self._same_step)
        config = {
            "mode": list(MODES.values()).index(settings.autoreset_mode),
            "limit": settings.max_episode_steps or LONGEST_EPISODE,
            "stack": settings.frame_stack,
        }
        floats = settings.state_dtype
        self._storage = storage = Storage(task, self._lanes, actions, self._outputs, config, floats)
        self._fields = Fields(task, storage)
        self._fields.set(params)
        recipe = Recipe(rules, storage.layout, settings.exact, floats, task.check_bounds)
        self._runner = Runner(storage, recipe, task.name, settings.num_threads, settings.compiled)

        # `step` reads these, and little else.
        self._table = storage.address
        self._action_shape = (self._lanes, *actions.row_shape)
        self._allocators = [
            allocator((self._lanes, *each.shape), each.dtype) for each in self._outputs.used
        ]
        self._is_usual, self._new_observations = self._outputs.are_usual, self._allocators[0]
        self._reused = None if settings.copy else tuple(map(lent, self._new_outputs()))
        # The dtype of the latest actions, and the kernel for it. None while lanes cannot step.
        self._dtype: np.dtype | None = None
        self._entry: Any = None

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes: in every lane, or in those of `options["reset_mask"]`.

        `seed` is one for each lane, or a number s, which gives lane i the seed s + i. The first
        lane's also seeds `np_random`, which is for wrappers: no lane draws from it.
        """
        with self._lock:
            self._refuse_if_closed()
            storage = self._storage
            mask, task_options = resets.read_options(options, self._task, storage)
            is_whole = mask is None or mask.all()
            if not is_whole:
                self._require_started("a reset of some lanes")
            is_fresh = self._dtype is None and not storage.arrays["lane.stream"].any()
            if seed is not None or is_fresh:
                words, seeded = seeds.lane_seeds(seed, self._lanes, is_fresh)
            dtype = self._dtype or self._actions.dtype
            entry = self._runner.entry(dtype)

            if seed is not None or is_fresh:
                seeded &= True if mask is None else mask
                seeds.seed_lanes(storage, words, seeded)
                self._fields.forget_kept(seeded)
                if seed is not None and seeded.any():
                    low, high = words[seeded.argmax()].tolist()
                    super().reset(seed=high << 64 | low)
            outputs = self._reused or self._new_outputs()
            outputs[FIRST][:] = True if mask is None else mask
            with resets.options_in_force(storage, task_options):
                self._run(entry, outputs, RESET_ALL if is_whole else RESET)
            self._dtype, self._entry = dtype, entry
            np.equal(storage.arrays["lane.elapsed"], 0, out=outputs[FIRST])
            return self._outputs.of_reset(outputs)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take one action in each lane: (B, …), or (B, A, …) where agents act together.

        Returns observations, float64 rewards (B,) or with agents (B, A), terminated (B,),
        truncated (B,) and info.
        """
        # Small batches spend most of their time here, so the usual case calls no helper.
        with self._lock:
            if not (
                type(actions) is ndarray
                and actions.dtype is self._dtype
                and actions.shape == self._action_shape
                and actions.flags.carray
            ):
                actions = self._accept(actions)
            lanes, outputs = self._lanes, self._reused
            if outputs is None:
                if self._is_usual:
                    outputs = (
                        self._new_observations(),
                        empty(lanes),
                        empty(lanes, _BOOL),
                        empty(lanes, _BOOL),
                        empty(lanes, _BOOL),
                    )
                else:
                    outputs = self._new_outputs()
            code = self._runner.run(self._entry, self._table, lanes, id(actions), id(outputs), STEP)
            if code:
                self._fail(code, actions)
        if self._is_usual:
            return outputs[0], outputs[1], outputs[2], outputs[3], {"first": outputs[4]}
        return self._outputs.of_step(outputs)

    def reset_batch(self, seed: Any = None) -> Any:
        """`reset`, giving just the observations."""
        return self.reset(seed=seed)[0]

    def step_batch(self, actions: Any) -> BatchStep:
        """`step`, giving a `BatchStep`."""
        observations, rewards, terminated, truncated, info = self.step(actions)
        final_obs = final_info = None
        if self._same_step:
            final_obs, _, final_info, _ = map(info.pop, _FINAL_KEYS)
        first = info["first"]
        step = (observations, rewards, terminated, truncated, first, info, final_obs, final_info)
        return tuple.__new__(BatchStep, step)

    def close_extras(self, **kwargs: Any) -> None:
        with self._lock:
            self._dtype = None

    def _look(self, what: str) -> Arrays:
        """New outputs with what the lanes show now: a reset of no lane."""
        with self._lock:
            self._require_started(what)
            outputs = self._new_outputs()
            outputs[FIRST][:] = False
            self._run(self._entry, outputs, RESET)
            return outputs

    def _look_as(self, agent: int) -> Arrays:
        """With turns: `_look`, as if it were `agent`'s turn. The agent does not remember it."""
        arrays, depth = self._storage.arrays, self._settings.frame_stack
        with self._lock:
            waits = self._look("observing")[self._outputs.place("agent")] != agent
            before = {key: arrays[key].copy() for key in ("lane.newest", *self._storage.rings)}
            try:
                arrays["config.viewer"][...] = agent
                if depth > 1:  # A look replaces the newest frame. Let it replace the oldest.
                    newest = arrays["lane.newest"][:, agent]
                    np.copyto(newest, (newest + 1) % depth, where=waits & (newest >= 0))
                return self._look("observing")
            finally:
                arrays["config.viewer"][...] = at.MOVER
                for key, array in before.items():
                    arrays[key][...] = array

    def _new_outputs(self) -> Arrays:
        outputs = []
        for allocate in self._allocators:  # Before Python 3.12, a comprehension is slower.
            outputs.append(allocate())
        return tuple(outputs)

    def _accept(self, actions: Any) -> np.ndarray:
        self._require_started("step")
        array = self._actions.accept(actions, self._lanes)
        if array.dtype is not self._dtype:  # Equal ones too: `step` looks for this very object.
            self._entry, self._dtype = self._runner.entry(array.dtype), array.dtype
        return array

    def _run(self, entry: Any, outputs: Arrays, phase: int) -> None:
        unused = outputs[0]  # Only a step reads actions.
        if code := self._runner.run(
            entry, self._table, self._lanes, id(unused), id(outputs), phase
        ):
            self._fail(code, unused)

    def _fail(self, code: int, actions: np.ndarray) -> NoReturn:
        if code == BAD_ACTION:
            self._actions.refuse_bad(actions)
        self._dtype = None  # Some lanes have stepped and others have not.
        self._runner.raise_fault()

    def _require_started(self, what: str) -> None:
        if self._dtype is None:
            self._refuse_if_closed()
            raise ResetNeeded(f"call reset() on all lanes before {what}")

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("this env is closed")
