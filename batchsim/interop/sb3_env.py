"""A same-step batch behind Stable-Baselines3's VecEnv interface."""

import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from batchsim.engine.env import BatchEnv
from batchsim.engine.state import inspection

_ENGINE_KEYS = frozenset(("first", "final_obs", "_final_obs", "final_info", "_final_info"))
_EMPTY: dict[str, Any] = {}


class BatchVecEnv(VecEnv):
    """What `to_sb3` returns. `env` is the batch that it steps."""

    def __init__(self, env: Any) -> None:
        self.env, self._inner = env, getattr(env, "unwrapped", env)
        self.num_envs = lanes = env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        super().__init__(lanes, self.observation_space, self.action_space)
        self.metadata: dict[str, Any] = {**getattr(env, "metadata", {}), **self.metadata}
        self._is_vector_env = isinstance(env, VectorEnv)
        self._info_is_the_resets = isinstance(self._inner, SyncVectorEnv | AsyncVectorEnv)
        self._actions: Any = None
        self._began = time.time()
        self._steps = 0
        self._starts = [0] * lanes  # The value of `_steps` at which each lane's episode began.
        self._returns = np.zeros(lanes)

    def reset(self) -> np.ndarray:
        if self._is_vector_env:
            observations, info = self._reset_with_options()
        elif any(self._options):
            raise ValueError(f"{type(self.env).__name__} has no reset that takes options")
        else:
            observations, info = self.env.reset_batch(self._seed_argument()), {}
        self.reset_infos = _by_lane(info, self.num_envs)
        self._starts = [self._steps] * self.num_envs
        self._returns[:] = 0.0
        self._reset_seeds()
        self._reset_options()
        return observations.copy()

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        if self._is_vector_env:
            observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        else:
            step = self.env.step_batch(self._actions)
            observations, rewards, terminated, truncated = step[:4]
            info = {**step.infos, "final_obs": step.final_obs, "final_info": step.final_info}
        self._steps += 1
        self._returns += rewards
        dones, infos = terminated | truncated, _by_lane(info, self.num_envs)
        ended = dones.nonzero()[0]
        if len(ended):
            self._report_endings(ended, terminated, info, infos)
        # Trainers keep the observations across the next step, and edit the rewards in place.
        return observations.copy(), rewards.astype(np.float32), dones, infos

    def _report_endings(
        self, ended: np.ndarray, terminated: np.ndarray, info: Any, infos: list[dict[str, Any]]
    ) -> None:
        lanes, steps, starts = ended.tolist(), self._steps, self._starts
        if self._info_is_the_resets:
            last = _by_lane(info.get("final_info") or {}, self.num_envs)
            for lane in lanes:
                self.reset_infos[lane], infos[lane] = infos[lane], last[lane]
        seconds = time.time() - self._began
        # Few lanes end at once, and memoryviews reach those sooner than NumPy's indexing does.
        failed, returns = terminated.data, self._returns.data
        finals = info["final_obs"].take(ended, 0)
        for place, lane in enumerate(lanes):
            own = infos[lane]
            own["terminal_observation"] = finals[place]
            own["TimeLimit.truncated"] = not failed[lane]
            own["episode"] = {"r": returns[lane], "l": steps - starts[lane], "t": seconds}
            starts[lane], returns[lane] = steps, 0

    def _seed_argument(self) -> Any:
        return None if all(seed is None for seed in self._seeds) else self._seeds

    def _reset_with_options(self) -> tuple[np.ndarray, dict[str, Any]]:
        """A batch takes one set of options, so lanes that want others are reset again."""
        if len(self._options) != self.num_envs:
            raise ValueError(f"set_options takes one dict, or {self.num_envs}: one for each lane")
        seeds, common = self._seed_argument(), self._options[0]
        outcome = self.env.reset(seed=seeds, options=common or None)
        for lane, options in enumerate(self._options):
            if (options or common) and not data_equivalence(options, common, exact=True):
                mask = np.arange(self.num_envs) == lane
                outcome = self.env.reset(seed=seeds, options={**options, "reset_mask": mask})
        return outcome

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
        if attr_name in ("render_mode", "metadata", "spec"):
            return [getattr(self.env, attr_name, None)] * len(lanes)
        if hasattr(inner, "envs"):
            return [inner.envs[lane].get_wrapper_attr(attr_name) for lane in lanes]
        if isinstance(inner, BatchEnv) and inspection.lane_function(inner.task, attr_name):
            return self._lane_functions(attr_name, lanes)
        values = inner.get_attr(attr_name)
        return [values[lane] for lane in lanes]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        lanes, inner = self._lanes(indices), self._inner
        if hasattr(inner, "envs"):
            for lane in lanes:
                inner.envs[lane].set_wrapper_attr(attr_name, value)
        elif indices is None and np.ndim(value) == 0:
            inner.set_attr(attr_name, value)
        else:
            values = list(inner.get_attr(attr_name))
            for lane in lanes:
                values[lane] = value
            inner.set_attr(attr_name, values)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "get_wrapper_attr":  # The spelling that Stable-Baselines3 recommends.
            return self.get_attr(args[0], indices)
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Episodes are reported as a Monitor would, and `evaluate_policy` may trust them."""
        return [wrapper_class is Monitor] * len(self._lanes(indices))

    def _lanes(self, indices: Any) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        return [every[index] for index in (indices if np.iterable(indices) else [indices])]

    def _lane_functions(self, name: str, lanes: list[int]) -> list[Callable[..., Any]]:
        return [partial(self._inner.call_lane, lane, name) for lane in lanes]


def _by_lane(info: Mapping[str, Any], lanes: int) -> list[dict[str, Any]]:
    """A dict for each lane, and each its own: callbacks and wrappers write into them."""
    infos = list(map(dict.copy, repeat(_EMPTY, lanes)))
    if info.keys() <= _ENGINE_KEYS:
        return infos
    for name, values in info.items():
        if name in _ENGINE_KEYS or (name.startswith("_") and name[1:] in info):
            continue
        if isinstance(values, Mapping):
            rows: Any = _by_lane(values, lanes)
        else:
            rows = values.tolist() if values.ndim == 1 else values.copy()
        present = info[f"_{name}"].tolist() if f"_{name}" in info else repeat(True)
        for own, row, is_present in zip(infos, rows, present, strict=False):
            if is_present:
                own[name] = row
    return infos
