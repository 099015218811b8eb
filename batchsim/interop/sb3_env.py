"""A same-step batch behind Stable-Baselines3's VecEnv interface."""

import time
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from batchsim.engine.attributes import refuse_if_ignored, refuse_if_in_lane, refuse_misspelt
from batchsim.engine.env import BatchEnv
from batchsim.interop.infos import BATCH_KEYS, Info, kept, split_infos
from batchsim.interop.lanes import LaneView, is_field, set_fields
from batchsim.interop.python_envs import PythonEnvs
from batchsim.tasks import is_imported

_RUNNING = {"TimeLimit.truncated": False}


class BatchVecEnv(VecEnv):
    """What `to_sb3` returns. `env` is the batch that it steps."""

    def __init__(self, env: Any) -> None:
        self.env, self._inner = env, getattr(env, "unwrapped", env)
        self.num_envs = lanes = env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        super().__init__(lanes, self.observation_space, self.action_space)
        self.metadata: dict[str, Any] = {**getattr(env, "metadata", {}), **self.metadata}
        self.actions: Any = None
        self._is_vector_env = isinstance(env, VectorEnv)
        self._is_python = isinstance(env, PythonEnvs)  # Then each lane's info is passed on whole.
        self._is_fresh = type(env) is BatchEnv and env.settings.copy
        # Stable-Baselines3 draws any Box's actions as floats.
        is_box = isinstance(self._inner, BatchEnv) and isinstance(self.action_space, Box)
        self._rounds = is_box and self.action_space.dtype.kind != "f"
        self._info_is_the_resets = isinstance(self._inner, SyncVectorEnv | AsyncVectorEnv)
        self._has_masks = isinstance(self._inner, BatchEnv) and self._inner.has_action_mask
        self._resets_have_info = self._has_masks or isinstance(
            self._inner, PythonEnvs | SyncVectorEnv | AsyncVectorEnv
        )
        # These report their own episodes: before any change of reward, and over several lives.
        self._monitored = {
            lane
            for lane, each in enumerate(getattr(self._inner, "envs", ()))
            if is_wrapped(each, Monitor) or is_wrapped(each, RecordEpisodeStatistics)
        }
        self._began = time.time()
        self._steps = 0
        self._starts = [0] * lanes  # The value of `_steps` at which each lane's episode began.
        self._returns = np.zeros(lanes)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dict__ and "_returns" in self.__dict__:  # Not one of its own.
            if isinstance(self._inner, BatchEnv):
                refuse_if_ignored(self._inner, name, value)
            for env in getattr(self._inner, "envs", ()):
                refuse_if_in_lane(env, name)
        super().__setattr__(name, value)

    @cached_property
    def envs(self) -> list[Any]:
        """Each lane as an env of its own, as in DummyVecEnv."""
        if isinstance(self._inner, BatchEnv):
            return [
                _MonitoredLane(self._inner, lane, self._begin_episode)
                for lane in range(self.num_envs)
            ]
        return self._inner.envs

    def reset(self) -> Any:
        if self._is_vector_env:
            observations, self.reset_infos = self._reset_with_options()
        elif any(self._options):
            raise ValueError(f"{type(self.env).__name__} has no reset that takes options")
        else:
            observations = self.env.reset_batch(self._seed_argument())
        self._starts = [self._steps] * self.num_envs
        self._returns[:] = 0.0
        self._reset_seeds()
        self._reset_options()
        return kept(observations)

    def step_async(self, actions: Any) -> None:
        """Actions for a Tuple or a Dict may be a list with one for each lane."""
        if isinstance(self.action_space, Dict | Tuple) and isinstance(actions, list):
            empty: Any = create_empty_array(self.action_space, self.num_envs)
            actions = concatenate(self.action_space, actions, empty)
        elif self._rounds and np.asarray(actions).dtype.kind == "f":
            actions = np.rint(actions)
        self.actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        if self._is_python:
            return self._step_python_envs()
        if self._is_vector_env:
            observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        else:
            step = self.env.step_batch(self.actions)
            observations, rewards, terminated, truncated = step[:4]
            info = {**step.infos, "final_obs": step.final_obs, "final_info": step.final_info}
        self._steps += 1
        self._returns += rewards
        dones = terminated | truncated
        infos = split_infos(info, self.num_envs, BATCH_KEYS, _RUNNING)
        if lanes := (ended := dones.nonzero()[0]).tolist():
            if self._resets_have_info:
                self._part_from_resets(lanes, info, infos)
            self._report_endings(lanes, terminated, _rows(info["final_obs"], ended), infos)
        # Trainers keep the observations across the next step, and edit the rewards in place.
        observations = observations if self._is_fresh else kept(observations)
        return observations, rewards.astype(np.float32), dones, infos

    def _step_python_envs(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        observations, rewards, terminated, truncated, last, own = self.env.step_lanes(self.actions)
        self._steps += 1
        self._returns += rewards
        dones, infos = terminated | truncated, [kept(each) | _RUNNING for each in own]
        lanes, shown = np.flatnonzero(dones).tolist(), self.env.lane_infos
        for lane in lanes:
            self.reset_infos[lane] = kept(shown[lane])
        self._report_endings(lanes, terminated, [last[lane] for lane in lanes], infos)
        return observations, rewards.astype(np.float32), dones, infos

    def _report_endings(
        self, lanes: list[int], terminated: np.ndarray, finals: Any, infos: list[Info]
    ) -> None:
        steps, starts, monitored = self._steps, self._starts, self._monitored
        seconds = time.time() - self._began
        # Few lanes end at once, and memoryviews reach those sooner than NumPy's indexing does.
        failed, returns = terminated.data, self._returns.data
        for place, lane in enumerate(lanes):
            own = infos[lane]
            own["terminal_observation"] = finals[place]
            own["TimeLimit.truncated"] = not failed[lane]
            if "episode" not in own and lane not in monitored:
                own["episode"] = {"r": returns[lane], "l": steps - starts[lane], "t": seconds}
            starts[lane], returns[lane] = steps, 0

    def _part_from_resets(self, lanes: list[int], info: Info, infos: list[Info]) -> None:
        """Leave these lanes the info of their last step, and put the rest into `reset_infos`."""
        last = split_infos(info.get("final_info") or {}, self.num_envs)
        resets = split_infos(info.get("reset_info", {}), self.num_envs)
        for lane in lanes:
            own, reset = infos[lane], resets[lane]
            if self._info_is_the_resets:
                reset = {key: own[key] for key in own if key not in _RUNNING}
            elif self._has_masks:
                reset = {"action_mask": own["action_mask"]}
            self.reset_infos[lane] = reset
            infos[lane] = {key: own[key] for key in own if key not in reset} | last[lane]

    def _seed_argument(self) -> Any:
        return None if all(seed is None for seed in self._seeds) else self._seeds

    def _reset_with_options(self) -> tuple[Any, list[Info]]:
        lanes, seeds, common = self.num_envs, self._seed_argument(), self._options[0]
        if len(self._options) != lanes:
            raise ValueError(f"set_options takes one dict, or {lanes}: one for each lane")
        if self._is_python:
            observations, _ = self.env.reset(seed=seeds, options=list(self._options))
            return observations, kept(self.env.lane_infos)
        observations, info = self.env.reset(seed=seeds, options=dict(common or {}) or None)
        infos = split_infos(info, lanes)
        # Other batches take one set of options, so lanes that want others are reset again.
        for lane, own in enumerate(self._options):
            if (own or common) and not data_equivalence(own, common, exact=True):
                options = {**(own or {}), "reset_mask": np.arange(lanes) == lane}
                observations, info = self.env.reset(seed=seeds, options=options)
                infos[lane] = split_infos(info, lanes)[lane]
        return observations, infos

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def get_images(self) -> Any:
        if self.render_mode != "rgb_array":
            warnings.warn('images need an env made with render_mode="rgb_array"', stacklevel=2)
            return [None] * self.num_envs
        return list(self.env.render())

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        lanes, inner = self._lanes(indices), self._inner
        if attr_name in ("observation_space", "action_space"):
            return [getattr(self, attr_name)] * len(lanes)
        if attr_name in ("render_mode", "metadata", "spec") and not hasattr(inner, "envs"):
            return [getattr(self.env, attr_name, None)] * len(lanes)
        if self._has_envs_for(attr_name):
            return [self.envs[lane].get_wrapper_attr(attr_name) for lane in lanes]
        if isinstance(inner, BatchEnv) and is_imported(inner.task):
            return [getattr(self.envs[lane], attr_name) for lane in lanes]
        values = inner.get_attr(attr_name)
        if isinstance(inner, BatchEnv) and values.ndim > 1:  # As in DummyVecEnv, writes reach it.
            return [self.envs[lane].array_for(attr_name, values[lane]) for lane in lanes]
        return [values[lane] for lane in lanes]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        lanes, inner = self._lanes(indices), self._inner
        if hasattr(inner, "envs"):
            for lane in lanes:
                refuse_misspelt(inner.envs[lane], attr_name)
            for lane in lanes:
                inner.envs[lane].set_wrapper_attr(attr_name, value)
        elif isinstance(inner, BatchEnv) and attr_name == "state" and not is_imported(inner.task):
            for lane in lanes:
                self.envs[lane].state = value
        elif isinstance(inner, BatchEnv):
            set_fields(inner, lanes, {attr_name: value})
        else:
            values = list(inner.get_attr(attr_name))
            for lane in lanes:
                values[lane] = value
            inner.set_attr(attr_name, values)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        lanes = self._lanes(indices)
        if method_name == "action_masks" and self._has_masks:  # MaskablePPO asks at every step.
            return list(self._inner.action_masks()[lanes])
        if method_name == "get_wrapper_attr" and args:  # As Stable-Baselines3 recommends.
            return self.get_attr(args[0], lanes)
        if method_name == "set_wrapper_attr" and len(args) == 2 and not kwargs:
            self.set_attr(*args, lanes)
            return [True] * len(lanes)
        if method_name == "step":
            raise TypeError("the lanes of a batch step together: call step")
        results = [method(*args, **kwargs) for method in self.get_attr(method_name, lanes)]
        for lane in lanes if method_name == "reset" else ():
            self._begin_episode(lane)
        return results

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Episodes are reported as a Monitor would, and `evaluate_policy` may trust them."""
        lanes, inner = self._lanes(indices), self._inner
        if wrapper_class is not Monitor and hasattr(inner, "envs"):
            return [is_wrapped(inner.envs[lane], wrapper_class) for lane in lanes]
        is_limited = wrapper_class is TimeLimit and bool(getattr(inner, "max_episode_steps", None))
        return [wrapper_class is Monitor or is_limited] * len(lanes)

    def _begin_episode(self, lane: int) -> None:
        self._starts[lane], self._returns[lane] = self._steps, 0.0

    def _has_envs_for(self, name: str) -> bool:
        """Whether `name` is to be read lane by lane. A task's field is read for all at once."""
        inner = self._inner
        return not is_field(inner, name) if isinstance(inner, BatchEnv) else hasattr(inner, "envs")

    def _lanes(self, indices: Any) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        return [every[index] for index in (indices if np.iterable(indices) else [indices])]


class _MonitoredLane(LaneView):
    """A lane that reports its own resets, so that episode statistics start again from there."""

    def __init__(self, batch: BatchEnv, index: int, on_reset: Callable[[int], None]) -> None:
        self._on_reset = on_reset
        super().__init__(batch, index)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        outcome = super().reset(seed=seed, options=options)
        self._on_reset(self._index)
        return outcome


def _rows(batched: Any, lanes: np.ndarray) -> Any:
    """Copies of these lanes' observations."""
    if isinstance(batched, np.ndarray):
        return batched.take(lanes, 0)
    is_dict = isinstance(batched, dict)
    parts = [_rows(part, lanes) for part in (batched.values() if is_dict else batched)]
    rows = zip(*parts, strict=True)
    return [dict(zip(batched, row, strict=True)) for row in rows] if is_dict else list(rows)
