"""BatchEnv: a task's lanes behind Gymnasium's vector interface."""

import copy
import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy import empty, ndarray

from batchsim.engine.kernel.program import Recipe
from batchsim.engine.protocol import MODES, BatchStep, ResetNeeded
from batchsim.engine.rules.callers import Rules
from batchsim.engine.run.recycling import allocator
from batchsim.engine.run.runner import Runner
from batchsim.engine.settings import LONGEST_EPISODE, Settings
from batchsim.engine.state import inspection, resets, seeds, snapshots
from batchsim.engine.state import layout as at
from batchsim.engine.state.actions import Actions
from batchsim.engine.state.fields import Fields
from batchsim.engine.state.storage import Storage
from batchsim.engine.task import Task
from batchsim.jit.entries import BAD_ACTION, RESET, RESET_ALL, STEP
from batchsim.support.checks import integer

_FLOAT32, _FLOAT64, _BOOL = map(np.dtype, (np.float32, np.float64, np.bool_))
_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")
# Every lane has every info key, so none needs a mask, but these versions' DictInfoToList asks.
_NEEDS_MASKS = gymnasium.__version__ in ("1.2.0", "1.2.1")

Outputs = tuple[np.ndarray, ...]


def _with_masks(info: dict[str, Any]) -> dict[str, Any]:
    return info | {f"_{key}": np.ones(len(values), np.bool_) for key, values in info.items()}


class BatchEnv(VectorEnv):
    """B lanes of one task. `batchsim.make` builds it, and docs/envs.md describes it."""

    def __init__(self, task: Task, settings: Settings, params: Mapping[str, Any]) -> None:
        rules = Rules.of(task)
        self._settings = settings = settings.for_task(task)
        self.task, self.num_envs = task, settings.num_envs
        self.autoreset_mode: AutoresetMode = settings.autoreset_mode
        self.render_mode = settings.render_mode
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": ["rgb_array"] if inspection.lane_function(task, "render") else [],
            "render_fps": task.render_fps,
        }
        self._actions = Actions(task, settings.rescale_action)
        config = {
            "mode": list(MODES.values()).index(self.autoreset_mode),
            "limit": settings.max_episode_steps or LONGEST_EPISODE,
            "stack": settings.frame_stack,
        }
        floats = settings.state_dtype
        self._storage = storage = Storage(task, self.num_envs, self._actions, config, floats)
        self._fields = Fields(task, storage)
        self._fields.set(params)
        recipe = Recipe(rules, storage.layout, settings.exact, floats, task.check_bounds)
        self._runner = Runner(storage, recipe, task.name, settings.num_threads, settings.compiled)

        frame, stack = task.observation_space, settings.frame_stack
        low, high = (np.tile(edge.astype(np.float32), stack) for edge in (frame.low, frame.high))
        self.single_observation_space = Box(low, high, dtype=np.float32)
        self.single_action_space = copy.deepcopy(self._actions.space)

        # `step` reads these, and little else.
        self._table = storage.address
        self._action_shape = (self.num_envs, *self._actions.row_shape)
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        infos = list(storage.layout.group("info"))
        self._info_names = [column.name for column in infos]
        self._new_observations = allocator((self.num_envs, len(low)), _FLOAT32)
        self._more_outputs = [
            allocator((self.num_envs, *storage.row_shapes[column.key]), np.dtype(column.dtype))
            for column in infos
        ] + [self._new_observations] * self._same_step
        self._reused = None if settings.copy else self._new_outputs()
        # The dtype of the latest actions, and the kernel for it. None while lanes cannot step.
        self._dtype: np.dtype | None = None
        self._entry: Any = None

    # Stepping.

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes: in every lane, or in those of `options["reset_mask"]`."""
        self._refuse_if_closed()
        mask, task_options = resets.read_options(options, self.task, self._storage)
        is_whole = mask is None or mask.all()
        if not is_whole:
            self._require_started("a reset of some lanes")
        is_fresh = self._dtype is None and not self._storage.arrays["lane.stream"].any()
        if seed is not None or is_fresh:
            words, seeded = seeds.lane_seeds(seed, self.num_envs, is_fresh)
        dtype = self._dtype or self._actions.dtype
        entry = self._runner.entry(dtype)

        if seed is not None or is_fresh:
            seeded &= True if mask is None else mask
            seeds.seed_lanes(self._storage, words, seeded)
            self._fields.forget_kept(seeded)
        outputs = self._reused or self._new_outputs()
        outputs[4][:] = True if mask is None else mask
        with resets.options_in_force(self._storage, task_options):
            self._run(entry, outputs, RESET_ALL if is_whole else RESET)
        self._dtype, self._entry = dtype, entry
        np.equal(self._storage.arrays["lane.elapsed"], 0, out=outputs[4])
        info = dict(zip(["first", *self._info_names], outputs[4:], strict=False))
        return outputs[0], _with_masks(info) if _NEEDS_MASKS else info

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take one action in each lane."""
        # Small batches spend most of their time here, so the usual case calls no helper.
        if not (
            type(actions) is ndarray
            and actions.dtype is self._dtype
            and actions.shape == self._action_shape
            and actions.flags.carray
        ):
            actions = self._accept(actions)
        outputs = self._reused or self._new_outputs()
        code = self._runner.run(
            self._entry, self._table, self.num_envs, id(actions), id(outputs), STEP
        )
        if code:
            self._fail(code, actions)
        info = self._info(outputs) if self._more_outputs or _NEEDS_MASKS else {"first": outputs[4]}
        return outputs[0], outputs[1], outputs[2], outputs[3], info

    def reset_batch(self, seed: Any = None) -> np.ndarray:
        return self.reset(seed=seed)[0]

    def step_batch(self, actions: Any) -> BatchStep:
        observations, rewards, terminated, truncated, info = self.step(actions)
        final_obs = final_info = None
        if self._same_step:
            final_obs, _, final_info, _ = map(info.pop, _FINAL_KEYS)
        first = info["first"]
        step = (observations, rewards, terminated, truncated, first, info, final_obs, final_info)
        return tuple.__new__(BatchStep, step)

    def close_extras(self, **kwargs: Any) -> None:
        self._dtype = None

    def _new_outputs(self) -> Outputs:
        """Observations, rewards, terminated, truncated, first, the infos, and any final_obs."""
        lanes = self.num_envs
        outputs: Outputs = (
            self._new_observations(),
            empty(lanes),
            empty(lanes, _BOOL),
            empty(lanes, _BOOL),
            empty(lanes, _BOOL),
        )
        for allocate in self._more_outputs:
            outputs += (allocate(),)
        return outputs

    def _info(self, outputs: Outputs) -> dict[str, Any]:
        first = outputs[4]
        own = dict(zip(self._info_names, outputs[5:], strict=False)) if self._info_names else {}
        info: dict[str, Any] = {"first": first, **own}
        if _NEEDS_MASKS:
            info, own = _with_masks(info), _with_masks(own)
        if self._same_step:
            info["final_obs"], info["_final_obs"] = outputs[-1], first
            info["final_info"], info["_final_info"] = own, first
        return info

    def _accept(self, actions: Any) -> np.ndarray:
        self._require_started("step")
        array = self._actions.accept(actions, self.num_envs)
        if array.dtype is not self._dtype:  # Equal ones too: `step` looks for this very object.
            self._entry, self._dtype = self._runner.entry(array.dtype), array.dtype
        return array

    def _run(self, entry: Any, outputs: Outputs, phase: int) -> None:
        unused = outputs[0]  # Only a step reads actions.
        if code := self._runner.run(
            entry, self._table, self.num_envs, id(unused), id(outputs), phase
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

    # What the env is, and where it stands.

    @cached_property
    def observation_space(self) -> gymnasium.Space:  # type: ignore[override]
        """Made on demand, as is `action_space`: its bounds are as large as the lanes' state."""
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> gymnasium.Space:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    @property
    def observations(self) -> np.ndarray:
        """The lanes' current observations, as a new array."""
        self._require_started("reading observations")
        outputs = self._new_outputs()
        outputs[4][:] = False
        self._run(self._entry, outputs, RESET)
        return outputs[0]

    @property
    def first(self) -> np.ndarray:
        """The lanes whose current observation starts an episode."""
        return self._storage.arrays["lane.elapsed"] == 0

    @property
    def ended(self) -> np.ndarray:
        """The lanes whose episode has ended, and which await their reset."""
        return self._storage.arrays["lane.ended"] != 0

    @property
    def seeds(self) -> np.ndarray:
        """Each lane's seed, uint64; for trading, that of its scenario."""
        if scenario_seeds := getattr(self.task, "scenario_seeds", None):
            return scenario_seeds(self._fields.values())
        return self._storage.arrays["lane.seed"].copy()

    @property
    def symbol_mask(self) -> np.ndarray:
        """Of a trading env, bool (B, symbols): which symbols are real rather than padding."""
        return self.task.symbol_mask(self._fields.values())  # type: ignore[attr-defined]

    @property
    def dates(self) -> tuple[np.datetime64, np.datetime64] | None:
        """The first and last date that the lanes trade on, where their prices have dates."""
        return getattr(self.task, "dates", None)

    @property
    def frame_stack(self) -> int:
        return self._settings.frame_stack

    @property
    def max_episode_steps(self) -> int | None:
        return self._settings.max_episode_steps

    @property
    def num_threads(self) -> int | None:
        """As given to `make`. None lets the env choose."""
        return self._settings.num_threads

    @property
    def threads_in_use(self) -> int:
        return self._runner.threads

    @property
    def signature(self) -> dict[str, Any]:
        """JSON values that a policy trained on this env depends on."""
        box: Any = self._actions.space
        rescaling = [box.low.tolist(), box.high.tolist()] if self._actions.rescaled else None
        own = {"task": self.task.name, "frame_stack": self.frame_stack, "rescale_action": rescaling}
        return own | self.task.signature()

    def __repr__(self) -> str:
        return f"BatchEnv({self.task.name}, num_envs={self.num_envs})"

    # Single lanes.

    def get_attr(self, name: str) -> np.ndarray:
        """A state field or a parameter, as a (B, …) copy."""
        return self._storage.read(self._fields.key(name)).copy()

    def set_attr(self, name: str, values: Any) -> None:
        """Give a field one value for each lane if the leading axis is B, else one for all."""
        self._fields.set({name: values})
        if self.frame_stack > 1 and self._dtype is not None:
            _ = self.observations  # This fills in each lane's frame.
            self._storage.replace_newest_frames()

    def __setattr__(self, name: str, value: Any) -> None:
        is_field = name in getattr(getattr(self, "_fields", None), "public", ())
        if is_field and not hasattr(self, name):
            raise AttributeError(f"to change {name} in the lanes, call set_attr({name!r}, values)")
        super().__setattr__(name, value)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each lane, the result of a function of the task, or the value of a field."""
        function, lanes = inspection.lane_function(self.task, name), range(self.num_envs)
        if function:
            values = self._fields.values()
            call = inspection.call_on_lane
            return tuple(call(self.task, function, values, i, args, kwargs) for i in lanes)
        if name in ("render_mode", "metadata", "spec"):
            return (getattr(self, name),) * self.num_envs
        functions = (each for each in dir(self.task) if inspection.lane_function(self.task, each))
        return tuple(self._storage.read(self._fields.key(name, functions)).copy())

    def lane(self, index: int) -> inspection.Lane:
        """A copy of what one lane holds."""
        index = integer("the lane", index, 0, self.num_envs - 1)
        values, arrays = self._fields.values(), self._storage.arrays
        state, params = (
            inspection.row_of(values, [n for n in vars(group) if n in self._fields.public], index)
            for group in (self.task.state, self.task.params)
        )
        ended = int(arrays["lane.ended"][index])
        return inspection.Lane(
            index,
            state,
            params,
            self.observations[index].copy(),
            int(arrays["lane.elapsed"][index]),
            bool(ended & at.TERMINATED_BIT),
            bool(ended & at.TRUNCATED_BIT),
            int(self.seeds[index]),
        )

    def copy_lanes(self, source: Any, targets: Any = None) -> None:
        """Make `targets` (by default all lanes) clones of one `source` lane, or of one for each."""
        self._require_started("copying lanes")
        lanes = self.num_envs
        sources = inspection.lane_indices("source", source, lanes)
        chosen = inspection.lane_indices(
            "targets", range(lanes) if targets is None else targets, lanes
        )
        if len(sources) not in (1, len(chosen)):
            raise ValueError(f"give one source, or {len(chosen)}: one for each of the targets")
        self._fields.copy_lanes(sources, chosen)

    def render(self, lanes: Any = None) -> Sequence[np.ndarray]:  # type: ignore[override]
        """An RGB frame, uint8 (height, width, 3), for each of `lanes`: by default, for all."""
        self._require_started("rendering")
        every = np.arange(self.num_envs)
        chosen = inspection.lane_indices("lanes", every if lanes is None else lanes, self.num_envs)
        return inspection.Frames(self.task, self._fields.values(), chosen)

    # Saving and copying.

    def snapshot(self) -> snapshots.Snapshot:
        """All that the lanes hold, random streams and parameters included."""
        started = self._entry is not None and (self._dtype is not None or self.closed)
        return snapshots.take(self._storage, self._fields, self._identity, started)

    def restore(self, snapshot: snapshots.Snapshot) -> None:
        """Go back to a snapshot of this env, or of one made with the same arguments."""
        self._refuse_if_closed()
        dtype = self._dtype or self._actions.dtype
        entry = self._runner.entry(dtype)
        started = snapshots.restore(snapshot, self._storage, self._fields, self._identity)
        self._dtype, self._entry = (dtype, entry) if started else (None, None)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """What a snapshot must agree with."""
        return {
            "task": self.task.name,
            "num_envs": self.num_envs,
            "autoreset_mode": self.autoreset_mode.value,
            "frame_stack": self.frame_stack,
            "max_episode_steps": self.max_episode_steps,
            "state_dtype": self._settings.state_dtype,
            "tables": snapshots.data_digests(self.task, self._storage),
        }

    def __getstate__(self) -> dict[str, Any]:
        # cloudpickle carries a task from a script or notebook to a process that lacks it.
        return {"task": cloudpickle.dumps(self.task), **self._carried()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._rebuild(pickle.loads(state["task"]), state)

    def __deepcopy__(self, memo: dict[int, Any]) -> "BatchEnv":
        twin = memo[id(self)] = object.__new__(type(self))
        carried = self._carried()
        twin._rebuild(self.task, carried | {"others": copy.deepcopy(carried["others"], memo)})
        return twin

    def _carried(self) -> dict[str, Any]:
        rebuilt = (
            "task",
            "_storage",
            "_fields",
            "_runner",
            "_table",
            "_reused",
            "_new_observations",
            "_more_outputs",
            "_dtype",
            "_entry",
        )
        others = {name: value for name, value in vars(self).items() if name not in rebuilt}
        return {"snapshot": self.snapshot(), "others": others}

    def _rebuild(self, task: Task, carried: dict[str, Any]) -> None:
        BatchEnv.__init__(self, task, carried["others"]["_settings"], {})
        self.restore(carried["snapshot"])
        vars(self).update(carried["others"])
        if self.closed:
            self.close_extras()
