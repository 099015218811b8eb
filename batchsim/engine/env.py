"""BatchEnv: a task's lanes behind Gymnasium's vector interface."""

import copy
import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from batchsim.engine.attributes import refuse_if_ignored
from batchsim.engine.settings import Settings
from batchsim.engine.state import cloning, inspection, snapshots
from batchsim.engine.state.observations import ObservationSpec
from batchsim.engine.state.outputs import Output
from batchsim.engine.stepper import Stepper
from batchsim.engine.task import Agents, Task
from batchsim.support.checks import integer

# What `make` decides for good.
_FIXED = ("task", "num_envs", "autoreset_mode")


class BatchEnv(Stepper, VectorEnv):  # skrl looks for VectorEnv among the direct bases.
    """B lanes of one task. `batchsim.make` builds it, and docs/envs.md describes it."""

    task: Task
    autoreset_mode: AutoresetMode

    def __init__(self, task: Task, settings: Settings, params: Mapping[str, Any]) -> None:
        super().__init__(task, settings, params)
        mode = self._settings.autoreset_mode
        self.task, self.num_envs, self.autoreset_mode = task, self._lanes, mode
        self.render_mode = settings.render_mode
        self.metadata = {
            "autoreset_mode": mode,
            "render_modes": ["rgb_array"] if inspection.lane_function(task, "render") else [],
            "render_fps": task.render_fps,
        }
        self._spec = self._outputs.frame.stacked(self.frame_stack)
        self.single_observation_space = self._spec.space
        self.single_action_space = copy.deepcopy(self._actions.space)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED:
            own = getattr(self, name, value)
            if type(own) is not type(value) or own != value:
                raise AttributeError(f"{name} cannot be changed: make another env")
        elif name[0] != "_" and not (name in _OWN or hasattr(type(self), name)):
            refuse_if_ignored(self._task, name)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"BatchEnv({self._task.name}, num_envs={self._lanes})"

    # What the env is.

    @cached_property
    def observation_space(self) -> gymnasium.Space:  # type: ignore[override]
        """Made on demand, as is `action_space`: its bounds are as large as the lanes' state."""
        return self._batched(self.single_observation_space)

    @cached_property
    def action_space(self) -> gymnasium.Space:  # type: ignore[override]
        return self._batched(self.single_action_space)

    def _batched(self, space: gymnasium.Space) -> gymnasium.Space:
        for size in (*self._storage.layout.agent_axis, self._lanes):
            space = batch_space(space, size)
        return space

    @property
    def observation_spec(self) -> ObservationSpec:
        """Internal. The keys, shapes and dtypes of `single_observation_space`."""
        return self._spec

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Internal. The arrays that a call of the kernel fills, in order."""
        return self._outputs.used

    @property
    def action_shape(self) -> tuple[int, ...]:
        """Of the actions that `step` takes."""
        return self._action_shape

    @property
    def agents(self) -> Agents | None:
        """The task's `Agents`, if it has several."""
        return self._storage.layout.agents

    @property
    def has_action_mask(self) -> bool:
        """Whether the task has the rule `action_mask`."""
        return self._rules.action_mask is not None

    @property
    def settings(self) -> Settings:
        """Internal. A copy of the engine's own arguments of `make`."""
        return copy.deepcopy(self._settings)

    @property
    def compiled(self) -> bool:
        """Whether the rules run as machine code."""
        return self._runner.compiled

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

    def row_bytes(self) -> dict[str, int]:
        """Internal. What one lane takes in each column, such as "state.x" or "lane.ring"."""
        return {key: self._storage.row_bytes(key) for key in self._storage.columns}

    # Where the lanes stand.

    @property
    def observations(self) -> Any:
        """The lanes' current observations, as new arrays."""
        return self._outputs.observations(self._look("reading observations"))

    def action_masks(self) -> np.ndarray:
        """The legal actions for `observations`: bool (B, n), or (B, A, n) for agents together."""
        if not self.has_action_mask:
            raise TypeError(f"{self.task.name} has no rule action_mask(state, params, tables)")
        return self._look("reading masks")[self._outputs.place("action_mask")]

    @property
    def current_agents(self) -> np.ndarray | None:
        """Where agents take turns, int64 (B,): who is to move. Else None."""
        if not self._storage.layout.takes_turns:
            return None
        return self._look("asking who is to move")[self._outputs.place("agent")]

    def observe(self, agent: int) -> tuple[Any, np.ndarray | None]:
        """(observations, masks or None) of one agent in every lane, whoever is to move."""
        if self.agents is None:
            raise TypeError(f"{self.task.name} has no Agents: read env.observations")
        agent = integer("agent", agent, 0, self.agents.count - 1)
        if self.agents.take_turns:
            arrays = self._look_as(agent)
        else:
            arrays = tuple(a[:, agent] if a.ndim > 1 else a for a in self._look("observing"))
        observations, info = self._outputs.of_reset(arrays)
        return observations, info["action_mask"] if self.has_action_mask else None

    @property
    def first(self) -> np.ndarray:
        """The lanes whose current observation starts an episode."""
        with self._lock:
            return self._storage.arrays["lane.elapsed"] == 0

    @property
    def ended(self) -> np.ndarray:
        """The lanes whose episode has ended, and which await their reset."""
        with self._lock:
            return self._storage.arrays["lane.ended"] != 0

    @property
    def seeds(self) -> np.ndarray:
        """Each lane's seed, uint64, or what the task's `scenario_seeds` gives in its place."""
        with self._lock:
            if scenario_seeds := getattr(self.task, "scenario_seeds", None):
                return np.array(scenario_seeds(self._fields.values()))
            return self._storage.arrays["lane.seed"].copy()

    @property
    def symbol_mask(self) -> np.ndarray:
        """What the task's function of this name gives: which symbols are real, not padding."""
        with self._lock:
            return self.task.symbol_mask(self._fields.values())  # type: ignore[attr-defined]

    @property
    def dates(self) -> tuple[np.datetime64, np.datetime64] | None:
        """The first and last date of the task's data, if it has `dates`."""
        return getattr(self.task, "dates", None)

    # Single lanes.

    def get_attr(self, name: str) -> np.ndarray:
        """A state field or a parameter, as a (B, …) copy."""
        with self._lock:
            return self._storage.read(self._fields.key(name)).copy()

    def set_attr(self, name: str, values: Any) -> None:
        """Give a field one value for all lanes if `values` has its shape, else one for each."""
        self.set_attrs({name: values})

    def set_attrs(self, values: Mapping[str, Any]) -> None:
        """`set_attr` for several fields, which the task judges together: all change, or none."""
        with self._lock:
            self._fields.set(values)
            self._renew_stacks()

    def _renew_stacks(self) -> None:
        if self.frame_stack > 1 and self._dtype is not None:
            self._look("changing lanes")

    @property
    def lane_functions(self) -> list[str]:
        """The names of the task's functions that `call` can call."""
        return [name for name in dir(self.task) if inspection.lane_function(self.task, name)]

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each lane, the result of a function of the task, or the value of a field.

        What the function assigns to `state` or `params` takes effect, as through `set_attr`.
        """
        if inspection.lane_function(self.task, name):
            return self._call(range(self._lanes), name, args, kwargs)
        if name in ("render_mode", "metadata", "spec"):
            return (getattr(self, name),) * self._lanes
        self._fields.key(name, self.lane_functions)
        if args or kwargs:
            raise TypeError(f"{name} is a field and takes no arguments: set_attr changes it")
        return tuple(self.get_attr(name))

    def call_lane(self, index: int, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """`call`, in one lane."""
        index = integer("the lane", index, 0, self._lanes - 1)
        if inspection.lane_function(self.task, name):
            return self._call([index], name, args, kwargs)[0]
        return self.call(name, *args, **kwargs)[index]

    def _call(self, lanes: Sequence[int], name: str, args: Any, kwargs: Any) -> tuple[Any, ...]:
        with self._lock:
            values = self._fields.values()
            results, changes = inspection.call_on_lanes(
                self.task, name, values, lanes, args, kwargs
            )
            if changes:
                self._fields.set_rows(changes)
                self._renew_stacks()
            return results

    def lane(self, index: int) -> inspection.Lane:
        """A copy of what one lane holds."""
        index = integer("the lane", index, 0, self._lanes - 1)
        with self._lock:
            shown = self.observation_spec.map(lambda each: each[index].copy(), self.observations)
            lanes = (self.task, self._fields.values(), self._storage.arrays)
            return inspection.Lane.of(*lanes, index, shown, int(self.seeds[index]))

    def copy_lanes(
        self,
        source: Any,
        targets: Any = None,
        *,
        from_env: VectorEnv | None = None,
        reseed: Any = None,
    ) -> None:
        """Make `targets` (by default all lanes) clones of one `source` lane, or of one for each.

        from_env: the env that `source` is in, if not this one. It must have the same task.
        reseed: None leaves a clone its source's random stream, and so its very future. A seed, or
            one for each target, gives each clone a stream of its own.
        """
        other = self if from_env is None else getattr(from_env, "unwrapped", from_env)
        if not isinstance(other, BatchEnv):
            raise TypeError(
                f"from_env must come from batchsim.make, not be a {type(other).__name__}"
            )
        sources = inspection.lane_indices("source", source, other._lanes)
        every = np.arange(self._lanes)
        chosen = (
            every if targets is None else inspection.lane_indices("targets", targets, len(every))
        )
        if len(sources) not in (1, len(chosen)):
            raise ValueError(f"give one source, or {len(chosen)}: one for each of the targets")
        words = cloning.new_seeds(reseed, chosen, self._lanes)
        if other is not self:
            cloning.check_alike(self._lane_identity, other._lane_identity)
        with other._lock:  # Never both locks, so that two envs can copy from each other.
            other._require_started("copying lanes")
            rows = cloning.read_rows(other._storage, other._fields, sources)
        if self._same_step and rows["lane.ended"].any():
            raise ValueError("a source lane awaits its reset, which no lane does in same-step mode")
        with self._lock:
            if self._dtype is None and (self.closed or not np.isin(every, chosen).all()):
                self._require_started("copying into some lanes")
            dtype = self._dtype or self._actions.dtype
            entry = self._runner.entry(dtype)
            cloning.write_rows(self._storage, rows, chosen, words)
            self._dtype, self._entry = dtype, entry

    @cached_property
    def _lane_identity(self) -> dict[str, Any]:
        return cloning.identity(self.task, self._rules, self._storage, self._fields, self._identity)

    def render(self, lanes: Any = None) -> Sequence[np.ndarray]:  # type: ignore[override]
        """An RGB frame, uint8 (height, width, 3), for each of `lanes`: by default, for all."""
        every = np.arange(self._lanes)
        with self._lock:
            self._require_started("rendering")
            chosen = inspection.lane_indices("lanes", every if lanes is None else lanes, len(every))
            return inspection.Frames(self.task, self._fields.values(), chosen)

    # Saving and copying.

    def snapshot(self) -> snapshots.Snapshot:
        """All that the lanes hold, random streams and parameters included."""
        with self._lock:
            started = self._entry is not None and (self._dtype is not None or self.closed)
            return snapshots.take(self._storage, self._fields, self._identity, started)

    def restore(self, snapshot: snapshots.Snapshot) -> None:
        """Go back to a snapshot of this env, or of one made with the same arguments."""
        with self._lock:
            self._refuse_if_closed()
            dtype = self._dtype or self._actions.dtype
            entry = self._runner.entry(dtype)
            lanes = (self.task, self._storage, self._fields)
            started = snapshots.restore(snapshot, *lanes, self._identity)
            self._dtype, self._entry = (dtype, entry) if started else (None, None)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return snapshots.identity(self.task, self._settings, self._storage)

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
        others = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        return {"snapshot": self.snapshot(), "others": others}

    def _rebuild(self, task: Task, carried: dict[str, Any]) -> None:
        BatchEnv.__init__(self, task, carried["others"]["_settings"], {})
        self.restore(carried["snapshot"])
        vars(self).update({k: v for k, v in carried["others"].items() if k not in _REBUILT})
        if self.closed:
            self.close_extras()


_OWN = VectorEnv.__annotations__.keys()
_REBUILT = {
    *("task", "_task", "_rules", "_lock", "_actions", "_outputs", "_storage", "_fields", "_runner"),
    *(
        "_table",
        "_allocators",
        "_new_observations",
        "_reused",
        "_dtype",
        "_entry",
        "_lane_identity",
    ),
}
