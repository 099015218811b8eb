"""One lane of a batch, as the libraries that think in single envs reach it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from batchsim.engine.attributes import check_general, refuse_if_ignored
from batchsim.engine.env import BatchEnv
from batchsim.engine.task import state_objects
from batchsim.interop.infos import split_infos
from batchsim.interop.lane_arrays import LaneArray
from batchsim.support.actions import ActionSpec
from batchsim.support.checks import unmasked
from batchsim.tasks import is_imported, make

_OF_ANY_ENV = (*dir(gymnasium.Wrapper), *gymnasium.Env.__annotations__)


class LaneView(gymnasium.Env):
    """The task's fields and functions are attributes, as in Gymnasium's own envs."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, batch: BatchEnv, index: int) -> None:
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self._action = ActionSpec(self.action_space)
        self.render_mode = batch.render_mode
        self.metadata = {name: batch.metadata[name] for name in ("render_modes", "render_fps")}
        self._arrays: dict[str, LaneArray] = {}
        self._index, self._batch = index, batch

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        lanes = self._batch.num_envs
        if lanes > 1:
            options = {**(options or {}), "reset_mask": np.arange(lanes) == self._index}
        observations, info = self._batch.reset(seed=[seed] * lanes, options=options)
        super().reset(seed=None if seed is None else int(seed))
        return self._own(observations, info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._batch.num_envs > 1:
            raise TypeError("the lanes of a batch step together: step the batch")
        action = self._action.flat(self._batch.task.actions_by_label(action), (), "the action")
        unmasked("the action", action)
        if np.shape(action) != self._action.shape:
            raise ValueError(
                f"the action must have shape {self._action.shape}, not {np.shape(action)}"
            )
        observations, *outcome, info = self._batch.step(np.asarray(action)[None])
        observation, info = self._own(observations, info)
        reward, terminated, truncated = (each.item() for each in outcome)
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('render() draws only in an env made with render_mode="rgb_array"')
            return None
        return self._batch.render(self._index)[0]

    @property
    def state(self) -> np.ndarray:
        """The state fields in one flat array, which for a classic task is Gymnasium's `state`."""
        if is_imported(self._batch.task):
            return self._field("state")
        return self.array_for("state", self.read_array("state"))

    @state.setter
    def state(self, values: Any) -> None:
        if is_imported(self._batch.task):
            return set_fields(self._batch, [self._index], {"state": values})
        names = _number_fields(self._batch)
        if np.shape(values) != (len(names),):
            raise ValueError(f"state takes one number for each of {', '.join(names)}")
        set_fields(self._batch, [self._index], dict(zip(names, values, strict=True)))
        return None

    def read_array(self, name: str) -> np.ndarray:
        """Internal. A copy of an array field, or of `state`."""
        if name != "state" or is_imported(self._batch.task):
            return self._batch.get_attr(name)[self._index]
        fields = _number_fields(self._batch)
        return np.hstack([np.ravel(self._batch.get_attr(each)[self._index]) for each in fields])

    def array_for(self, name: str, values: np.ndarray) -> LaneArray:
        """Internal. One array for as long as the lane has these `values`, as in a Python env."""
        if name not in self._arrays or not self._arrays[name].shows(values):
            self._arrays[name] = LaneArray.of(self, name, values)
        return self._arrays[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_arrays": {}}

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        # Otherwise the calling wrapper would set it on itself, to no effect.
        if not hasattr(self, name):
            refuse_if_ignored(self._batch, name, value)
        return super().set_wrapper_attr(name, value, force=force)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        batch, index = self._batch, self._index
        if name == "action_masks" and batch.has_action_mask:
            return lambda: batch.action_masks()[index]
        if not is_field(batch, name) and name in batch.lane_functions:
            return partial(batch.call_lane, index, name)
        return self._field(name)

    def _field(self, name: str) -> Any:
        if _holds_objects(self._batch, name):
            value = self._batch.call_lane(self._index, name)
            return self.array_for(name, value) if type(value) is np.ndarray else value
        row = self._batch.get_attr(name)[self._index]
        return self.array_for(name, row) if row.ndim else row.item()

    def __setattr__(self, name: str, value: Any) -> None:
        check_general(name, value)
        batch = vars(self).get("_batch")
        if batch is not None and is_field(batch, name):
            return set_fields(batch, [self._index], {name: value})
        if batch is not None and not hasattr(type(self), name):
            refuse_if_ignored(batch, name, value)
        return super().__setattr__(name, value)

    def _own(self, observations: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        own = split_infos(info, self._batch.num_envs)[self._index]
        if self._batch.has_action_mask:  # As `Space.sample` takes it.
            own["action_mask"] = own["action_mask"].astype(np.int8)
        observation = row_of(self.observation_space, observations, self._index)
        return observation.item() if isinstance(observation, np.generic) else observation, own


def make_lane(task: Any, options: dict[str, Any]) -> BatchEnv:
    """A batch of one lane, which waits for its reset."""
    for name in ("num_envs", "autoreset_mode", "copy"):
        if name in options:
            raise ValueError(f"{name} is for batches: use gymnasium.make_vec or batchsim.make")
    batch = make(task, autoreset_mode="disabled", **options)
    if batch.num_envs != 1:
        raise ValueError(f"these options give {batch.num_envs} lanes: use gymnasium.make_vec")
    return batch


def refuse_agents(env: Any, library: str) -> None:
    if isinstance(env, BatchEnv) and env.agents is not None:
        raise TypeError(
            f"{env.task.name} has {env.agents.count} agents, and {library} takes one: "
            "use batchsim.to_pettingzoo, or batchsim.make with train_ppo"
        )


def row_of(space: gymnasium.Space, batched: Any, index: Any) -> Any:
    """One observation of `space` out of a batch of them."""
    if isinstance(space, Dict):
        return {key: row_of(part, batched[key], index) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(row_of(part, each, index) for part, each in zip(space, batched, strict=True))
    return np.asarray(batched[index]) if isinstance(space, Box) else batched[index]


def is_field(batch: BatchEnv, name: str) -> bool:
    task: Any = batch.task
    if is_imported(task):
        is_held = task.env.has_wrapper_attr(name) or any(x.name == name for x in task.variables)
        return is_held and name[0] != "_" and name not in (*_OF_ANY_ENV, *batch.lane_functions)
    return not name.startswith("_") and (name in vars(task.state) or name in vars(task.params))


def set_fields(batch: BatchEnv, lanes: Sequence[int], values: Mapping[str, Any]) -> None:
    """Give each of `lanes` the same values, whatever their length."""
    changes = dict(values)
    for name, value in values.items():
        unmasked(name, value)
        if _holds_objects(batch, name):
            chosen = set(lanes)
            old = [None] * len(chosen) if len(chosen) == batch.num_envs else batch.call(name)
            new = [value if lane in chosen else row for lane, row in enumerate(old)]
            changes[name] = new if is_imported(batch.task) else np.fromiter(new, object, len(new))
            continue
        rows = list(batch.get_attr(name))
        if np.ndim(value) or len(set(lanes)) < batch.num_envs:
            for lane in lanes:
                rows[lane] = value if np.ndim(value) else np.full(rows[lane].shape, value)
            changes[name] = rows
    batch.set_attrs(changes)


def _holds_objects(batch: BatchEnv, name: str) -> bool:
    """Whether a field's values are Python's own, rather than the rows of an array."""
    return is_imported(batch.task) or name in state_objects(batch.task)


def _number_fields(batch: BatchEnv) -> list[str]:
    public = (name for name in vars(batch.task.state) if not name.startswith("_"))
    return [name for name in public if not _holds_objects(batch, name)]
