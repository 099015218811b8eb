"""BatchEnv: a task's lanes behind Gymnasium's vector interface."""

import copy
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy import empty, ndarray

from batchsim.engine.attributes import check_general, refuse_if_ignored
from batchsim.engine.kernel.calling import STEP
from batchsim.engine.protocol import BatchStep, refuse_false_episodes, wrapper_attr
from batchsim.engine.sealing import seal
from batchsim.engine.settings import Settings
from batchsim.engine.stepper import Stepper, stepper_for
from batchsim.engine.storage import inspection, snapshots
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.storage.outputs import Output
from batchsim.engine.task import Agents, Task
from batchsim.support.checks import integer

# Attributes that cannot change after `make`.
_FIXED = ("task", "num_envs", "autoreset_mode")
_SETTABLE = {*VectorEnv.__annotations__, "_spec"}
_BOOL = np.dtype(np.bool_)
_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")


class _TaskAttribute:
    """Reads one of `Task.env_attributes`. On an env whose task lacks it, it is not there.

    One is added to BatchEnv for each name, since a `__getattr__` would slow down every attribute
    of the class, and with them `step`.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, env: "BatchEnv | None", owner: type) -> Any:
        if env is None or self._name not in env._stepper.task_attributes:
            raise AttributeError(f"{env or owner.__name__} has no attribute {self._name!r}")
        return env._stepper.task_attribute(self._name)


class BatchEnv(VectorEnv):
    """B lanes of one task. `batchsim.make` builds it, and docs/envs.md describes it."""

    task: Task
    autoreset_mode: AutoresetMode

    def __init__(
        self, task: Task, settings: Settings, params: Mapping[str, Any], frozen_rules: Any = None
    ) -> None:
        self._start(task, settings, params, frozen_rules)

    def _start(self, task: Task, settings: Settings, params: Mapping[str, Any], scope: Any) -> None:
        self._stepper = stepper_for(task, settings, params, scope)
        mode = self._stepper.settings.autoreset_mode
        self.task, self.num_envs, self.autoreset_mode = task, self._stepper.lanes, mode
        self.render_mode = settings.render_mode
        self.metadata = {
            "autoreset_mode": mode,
            "render_modes": ["rgb_array"] if "render" in self._stepper.lane_functions else [],
            "render_fps": task.render_fps,
        }
        self._spec = self._stepper.outputs.frame.stacked(self.frame_stack)
        self.single_observation_space = self._spec.space
        self.single_action_space = copy.deepcopy(self._stepper.actions.space)
        for name in self._stepper.task_attributes.keys() - {"seeds"}:
            if hasattr(BatchEnv, name) or name in vars(self):
                raise TypeError(f"{task.name}.env_attributes cannot replace the env's {name}")
            if name not in vars(BatchEnv):
                setattr(BatchEnv, name, _TaskAttribute(name))

    def __dir__(self) -> list[str]:
        others = {name for name, each in vars(BatchEnv).items() if isinstance(each, _TaskAttribute)}
        others -= self._stepper.task_attributes.keys() | vars(self).keys()
        return [name for name in super().__dir__() if name not in others]

    def __setattr__(self, name: str, value: Any) -> None:
        check_general(name, value)
        if name in _FIXED:
            own = getattr(self, name, value)
            if type(own) is not type(value) or own != value:
                raise AttributeError(f"{name} cannot be changed: make another env")
        elif "_stepper" in vars(self) and name not in _SETTABLE:
            if name in self._stepper.task_attributes:
                raise AttributeError(f"{name} comes from the task, and cannot be set")
            if not hasattr(type(self), name):
                refuse_if_ignored(self, name, value)
        super().__setattr__(name, value)

    def get_wrapper_attr(self, name: str) -> Any:
        """Internal. An attribute, for libraries that ask as they would ask a single env."""
        return wrapper_attr(self, name, self._stepper.reused is not None)

    def __repr__(self) -> str:
        return f"BatchEnv({self.task.name}, num_envs={self.num_envs})"

    # Stepping.

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes: in every lane, or in those of `options["reset_mask"]`.

        `seed` is one for each lane, or a number s, which gives lane i the seed s + i. The first
        lane's also seeds `np_random`, which is for wrappers: no lane draws from it.
        """
        outputs, first_seed = self._stepper.reset(seed, options)
        super().reset(seed=first_seed)
        return self._stepper.outputs.of_reset(outputs)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take one action in each lane: (B, …), or (B, A, …) where agents act together.

        Returns observations, float64 rewards (B,) or with agents (B, A), terminated (B,),
        truncated (B,) and info.
        """
        # Small batches spend most of their time here. So the usual case calls no helper, and takes
        # the lock without `with`, which would cost twice as much.
        stepper = self._stepper
        if stepper.freezes and len(stepper.last_info) != stepper.info_size:
            refuse_false_episodes(self, stepper.last_info)
        lock, lanes, shape, spare, new_observations, reward_shape, more = stepper.for_step
        try:
            lock.acquire()
            if not (
                type(actions) is ndarray
                and actions.dtype is stepper.dtype
                and actions.shape == shape
                and actions.flags.carray
            ):
                actions = stepper.accept(actions)
            outputs, run = stepper.reused or spare(), stepper.runner.run
            if outputs is None:
                outputs = (
                    new_observations(),
                    empty(reward_shape),
                    empty(lanes, _BOOL),
                    empty(lanes, _BOOL),
                    empty(lanes, _BOOL),
                )
                if more:
                    outputs += more()
            if code := run(stepper.entry, stepper.table, lanes, id(actions), id(outputs), STEP):
                stepper.fail(code, actions)
        finally:
            lock.release()
        if stepper.is_usual:
            observations, rewards, terminated, truncated, first = outputs
            return observations, rewards, terminated, truncated, {"first": first}
        if stepper.outputs.are_usual:  # As above, in disabled mode, which must remember the info.
            observations, rewards, terminated, truncated, first = outputs
            stepper.last_info = info = {"first": first}
            return observations, rewards, terminated, truncated, info
        result = stepper.outputs.of_step(outputs)
        if stepper.freezes:
            stepper.last_info, stepper.info_size = result[4], len(result[4])
        return result

    def reset_batch(self, seed: Any = None) -> Any:
        """`reset`, giving just the observations."""
        return self.reset(seed=seed)[0]

    def step_batch(self, actions: Any) -> BatchStep:
        """`step`, giving a `BatchStep`."""
        observations, rewards, terminated, truncated, info = self.step(actions)
        final_obs = final_info = None
        if self._stepper.same_step:
            final_obs, _, final_info, _ = map(info.pop, _FINAL_KEYS)
        first = info["first"]
        step = (observations, rewards, terminated, truncated, first, info, final_obs, final_info)
        return tuple.__new__(BatchStep, step)

    def close_extras(self, **kwargs: Any) -> None:
        """Internal. Gymnasium's `close` calls it."""
        if hasattr(self, "_stepper"):  # Older Gymnasiums also close an env that `make` refused.
            self._stepper.close()

    # What the env is.

    @cached_property
    def observation_space(self) -> gymnasium.Space:  # type: ignore[override]
        """Made on demand, as is `action_space`: its bounds are as large as the lanes' state."""
        return self._batched(self.single_observation_space)

    @cached_property
    def action_space(self) -> gymnasium.Space:  # type: ignore[override]
        """Of all lanes' actions."""
        return self._batched(self.single_action_space)

    def _batched(self, space: gymnasium.Space) -> gymnasium.Space:
        for size in (*self._stepper.storage.layout.agent_axis, self.num_envs):
            space = batch_space(space, size)
        return space

    @property
    def observation_spec(self) -> ObservationSpec:
        """Internal. The keys, shapes and dtypes of `single_observation_space`."""
        return self._spec

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Internal. The arrays that a call of the kernel fills, in order."""
        return self._stepper.outputs.used

    @property
    def action_shape(self) -> tuple[int, ...]:
        """Of the actions that `step` takes."""
        return self._stepper.action_shape

    @property
    def agents(self) -> Agents | None:
        """The task's `Agents`, if it has several."""
        return self._stepper.storage.layout.agents

    @property
    def has_action_mask(self) -> bool:
        """Whether the task has the rule `action_mask`."""
        return self._stepper.rules.action_mask is not None

    @property
    def settings(self) -> Settings:
        """Internal. A copy of the engine's own arguments of `make`."""
        return copy.deepcopy(self._stepper.settings)

    @property
    def frozen_rules(self) -> Any:
        """Internal. The rules, with their globals as `make` read them, for an env like this one."""
        return self._stepper.scope if type(self._stepper) is Stepper else None

    @property
    def compiled(self) -> bool:
        """Whether the rules run as machine code."""
        return self._stepper.runner.compiled

    @property
    def frame_stack(self) -> int:
        """How many frames an observation holds."""
        return self._stepper.settings.frame_stack

    @property
    def max_episode_steps(self) -> int | None:
        """The step on which an episode is truncated, if there is one."""
        return self._stepper.settings.max_episode_steps

    @property
    def num_threads(self) -> int | None:
        """As given to `make`. None lets the env choose."""
        return self._stepper.settings.num_threads

    @property
    def threads_in_use(self) -> int:
        """How many threads the next step will run on."""
        return self._stepper.runner.threads

    @property
    def signature(self) -> dict[str, Any]:
        """JSON values that a policy trained on this env depends on."""
        box: Any = self._stepper.actions.space
        is_rescaled = self._stepper.actions.rescaled
        rescaling = [box.low.tolist(), box.high.tolist()] if is_rescaled else None
        own = {"task": self.task.name, "frame_stack": self.frame_stack, "rescale_action": rescaling}
        if not isinstance(declared := self.task.signature(), Mapping):
            raise TypeError(f"{self.task.name}.signature must return a dict, not {declared!r:.80}")
        return {**own, **declared}

    def slow_lines(self) -> list[str]:
        """For each cause of slow code: its lines, about what it costs, and what to write."""
        return self._stepper.runner.slow_lines(self._stepper.actions.dtype)

    def row_bytes(self) -> dict[str, int]:
        """Internal. What one lane takes in each column, such as "state.x" or "lane.ring"."""
        return {key: self._stepper.storage.row_bytes(key) for key in self._stepper.storage.columns}

    # Where the lanes stand.

    @property
    def observations(self) -> Any:
        """The lanes' current observations, as new arrays."""
        return self._stepper.outputs.observations(self._stepper.look("reading observations"))

    def action_masks(self) -> np.ndarray:
        """The legal actions for `observations`: bool (B, n), or (B, A, n) for agents together."""
        if not self.has_action_mask:
            raise TypeError(f"{self.task.name} has no rule action_mask(state, params, tables)")
        return self._stepper.look("reading masks")[self._stepper.outputs.place("action_mask")]

    @property
    def current_agents(self) -> np.ndarray | None:
        """Where agents take turns, int64 (B,): who is to move. Else None."""
        if not self._stepper.storage.layout.takes_turns:
            return None
        return self._stepper.look("asking who is to move")[self._stepper.outputs.place("agent")]

    def observe(self, agent: int) -> tuple[Any, np.ndarray | None]:
        """(observations, masks or None) of one agent in every lane, whoever is to move."""
        if self.agents is None:
            raise TypeError(f"{self.task.name} has no Agents: read env.observations")
        agent = integer("agent", agent, 0, self.agents.count - 1)
        observations, info = self._stepper.outputs.of_reset(self._stepper.look_as(agent))
        return observations, info["action_mask"] if self.has_action_mask else None

    @property
    def first(self) -> np.ndarray:
        """The lanes whose current observation starts an episode."""
        with self._stepper.lock:
            return self._stepper.storage.arrays["lane.elapsed"] == 0

    @property
    def ended(self) -> np.ndarray:
        """The lanes whose episode has ended, and which await their reset."""
        with self._stepper.lock:
            return self._stepper.storage.arrays["lane.ended"] != 0

    @property
    def seeds(self) -> np.ndarray:
        """Each lane's seed, uint64, unless the task's `env_attributes` give others."""
        if "seeds" in self._stepper.task_attributes:
            return np.array(self._stepper.task_attribute("seeds"))
        with self._stepper.lock:
            return self._stepper.storage.arrays["lane.seed"].copy()

    # Single lanes.

    def get_attr(self, name: str) -> np.ndarray:
        """A state field or a parameter, as a (B, …) copy."""
        return self._stepper.get(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Give a field one value for all lanes if `values` has its shape, else one for each."""
        self.set_attrs({name: values})

    def set_attrs(self, values: Mapping[str, Any]) -> None:
        """`set_attr` for several fields, which the task judges together: all change, or none."""
        self._stepper.set(values)

    @property
    def edits(self) -> Any:
        """Internal. A Gymnasium env's `importing.edits.Edits`. None for a task."""
        return getattr(self._stepper, "edits", None)

    def in_python(self, lanes: Sequence[int], function: Callable[[Any], Any], keeps: bool) -> None:
        """Internal. Call `function` with each lane's Gymnasium env. `keeps` its changes."""
        self._stepper.in_python(lanes, function, keeps)  # type: ignore[attr-defined]

    def set_time_limit(self, steps: int) -> None:
        """Internal. Change `max_episode_steps`, for an adapter whose library expects that."""
        self._stepper.set_time_limit(steps)

    @property
    def lane_functions(self) -> list[str]:
        """The names of the task's functions that `call` can call."""
        return self._stepper.lane_functions

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each lane, the result of a function of the task, or the value of a field.

        What the function assigns to `state` or `params` takes effect, as through `set_attr`,
        whether or not it returns a value.
        """
        return self._call(range(self.num_envs), name, args, kwargs)

    def call_lane(self, index: int, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """`call`, in one lane."""
        index = integer("the lane", index, 0, self.num_envs - 1)
        return self._call([index], name, args, kwargs)[0]

    def _call(self, lanes: Sequence[int], name: str, args: Any, kwargs: Any) -> tuple[Any, ...]:
        if name in ("render_mode", "metadata", "spec") and name not in self.lane_functions:
            return (getattr(self, name),) * len(lanes)
        return self._stepper.call(lanes, name, args, kwargs)

    def lane(self, index: int) -> inspection.Lane:
        """A read-only copy of what one lane holds."""
        index = integer("the lane", index, 0, self.num_envs - 1)
        with self._stepper.lock:
            shown = self.observation_spec.map(lambda each: each[index].copy(), self.observations)
            lanes = self._stepper.state_and_params(index), self._stepper.storage.arrays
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
        reseed: True gives each clone a random stream of its own, which is the default with
            `from_env`. So does a seed, or one for each target. False, the default within one env,
            leaves a clone its source's stream, and so its very future.
        """
        other = self if from_env is None else getattr(from_env, "unwrapped", from_env)
        if not isinstance(other, BatchEnv):
            raise TypeError(
                f"from_env must come from batchsim.make, not be a {type(other).__name__}"
            )
        reseed = from_env is not None if reseed is None else reseed
        self._stepper.copy_lanes(other._stepper, source, targets, reseed)

    def render(self, lanes: Any = None) -> Sequence[np.ndarray]:  # type: ignore[override]
        """An RGB frame, uint8 (height, width, 3), for each of `lanes`: by default, for all."""
        every = np.arange(self.num_envs)
        with self._stepper.lock:
            self._stepper.require_started("rendering")
            chosen = inspection.lane_indices("lanes", every if lanes is None else lanes, len(every))
            return self._stepper.frames(chosen)

    # Saving and copying.

    def snapshot(self) -> snapshots.Snapshot:
        """All that the lanes hold, random streams and parameters included."""
        return self._stepper.snapshot()

    def restore(self, snapshot: snapshots.Snapshot) -> None:
        """Go back to a snapshot of this env, or of one made with the same arguments."""
        self._stepper.restore(snapshot)

    def __getstate__(self) -> dict[str, Any]:
        # cloudpickle carries a task from a script or notebook to a process that lacks it.
        return {"task": cloudpickle.dumps((self.task, self.frozen_rules)), **self._carried()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        task, scope = pickle.loads(state["task"])
        self._rebuild(task, scope, state)
        seal(task)

    def __deepcopy__(self, memo: dict[int, Any]) -> "BatchEnv":
        duplicate = memo[id(self)] = object.__new__(type(self))
        carried = self._carried()
        carried["others"] = copy.deepcopy(carried["others"], memo)
        duplicate._rebuild(self.task, self._stepper.scope, carried)
        return duplicate

    def _carried(self) -> dict[str, Any]:
        others = {k: v for k, v in vars(self).items() if k not in ("task", "_stepper")}
        return {"settings": self.settings, "snapshot": self.snapshot(), "others": others}

    def _rebuild(self, task: Task, scope: Any, carried: dict[str, Any]) -> None:
        self._start(task, carried["settings"], {}, scope)
        self.restore(carried["snapshot"])
        vars(self).update(carried["others"])
        if self.closed:
            self.close_extras()
