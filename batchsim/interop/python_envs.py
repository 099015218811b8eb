"""Ordinary Gymnasium envs behind the BatchSteppable protocol."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from batchsim.engine.protocol import BatchStep, ResetNeeded, autoreset_mode_of
from batchsim.engine.state.seeds import lane_seeds


def from_gymnasium(
    env_fns: Iterable[Callable[[], gymnasium.Env]],
    *,
    autoreset_mode: str | AutoresetMode = "next_step",
) -> "PythonEnvs":
    """A lane for the env that each function makes. They are stepped one after another."""
    mode = autoreset_mode_of(autoreset_mode)
    functions = list(env_fns) if isinstance(env_fns, Iterable) else [None]
    if not all(map(callable, functions)):
        raise TypeError("env_fns must be a list of functions, each of which makes an env")
    if not functions:
        raise ValueError("env_fns must hold at least one function")
    return PythonEnvs(functions, mode)


class PythonEnvs(VectorEnv):
    """Python envs with BatchEnv's autoreset modes. Observations keep their own space."""

    def __init__(self, env_fns: list[Any], mode: AutoresetMode) -> None:
        self.envs: list[gymnasium.Env] = []
        try:
            for lane, make in enumerate(env_fns):
                self._add(_in_lane(lane, make))
        except BaseException:
            self.close()
            raise
        self.num_envs, self.autoreset_mode = len(self.envs), mode
        self.metadata = {**self.envs[0].metadata, "autoreset_mode": mode}
        self.render_mode = self.envs[0].render_mode
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._latest: list[Any] = [None] * self.num_envs
        self._masks: list[Any] = [None] * self.num_envs
        self._first, self._terminated, self._truncated = np.zeros((3, self.num_envs), np.bool_)
        self._ready = False

    @property
    def observations(self) -> Any:
        self._require_reset()
        return self._batched(self._latest)

    @property
    def first(self) -> np.ndarray:
        """The lanes whose observation starts an episode."""
        return self._first.copy()

    @property
    def ended(self) -> np.ndarray:
        """The lanes whose episode is over, and which have not been reset yet."""
        return self._terminated | self._truncated

    def action_masks(self) -> np.ndarray | None:
        """bool (B, n), from the `info["action_mask"]` of each lane's observation; or None."""
        self._require_reset()
        shapes = {np.shape(mask) for mask in self._masks if isinstance(mask, np.ndarray | list)}
        if len(shapes) != 1:
            return None
        every = np.ones(*shapes)  # Some envs give no mask with an episode's last step.
        return np.array([every if mask is None else mask for mask in self._masks]) != 0

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seeds, options = _lane_seeds(seed, self.num_envs), dict(options or {})
        lanes: Iterable[int] = range(self.num_envs)
        if "reset_mask" in options:
            self._require_reset()
            lanes = np.flatnonzero(_reset_mask(options.pop("reset_mask"), self.num_envs)).tolist()
        infos: dict[str, Any] = {}
        self._ready = False  # If an env fails, the lanes are left out of step.
        for lane in lanes:
            self._add_info(infos, self._reset_lane(lane, seeds[lane], options or None), lane)
        self._ready = True
        return self.observations, {**infos, "first": self.first}

    def reset_batch(self, seed: Any = None) -> Any:
        return self.reset(seed=seed)[0]

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        step = self.step_batch(actions)
        return step.observations, step.rewards, step.terminated, step.truncated, step.infos

    def step_batch(self, actions: Any) -> BatchStep:
        self._require_reset()
        lane_actions, rewards = self._lane_actions(actions), np.zeros(self.num_envs)
        infos: dict[str, Any] = {}
        self._ready, self._first[:] = False, False
        for lane, ended in enumerate(self.ended.tolist()):
            if not ended:
                info = _in_lane(lane, self._step_lane, lane, lane_actions[lane], rewards)
                self._add_info(infos, info, lane)
            elif self.autoreset_mode is AutoresetMode.NEXT_STEP:
                self._add_info(infos, self._reset_lane(lane), lane)
        flags, final_obs, final_info = (self._terminated.copy(), self._truncated.copy()), None, None
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended, final_obs, final_info = self.ended, self._batched(self._latest), deepcopy(infos)
            infos |= {"final_obs": final_obs, "_final_obs": ended}
            infos |= {"final_info": final_info, "_final_info": ended.copy()}
            for lane in np.flatnonzero(ended).tolist():
                self._reset_lane(lane)
        self._ready, infos["first"] = True, self.first
        return BatchStep(
            self.observations, rewards, *flags, self.first, infos, final_obs, final_info
        )

    def render(self) -> tuple[Any, ...]:
        return tuple(_in_lane(lane, env.render) for lane, env in enumerate(self.envs))

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()

    def _add(self, env: Any) -> None:
        lane = len(self.envs)
        if not isinstance(env, gymnasium.Env):
            raise TypeError(f"lane {lane}: its function gave {type(env).__name__}, not an env")
        if any(env is other for other in self.envs):
            raise ValueError(f"lane {lane}: its function gave an env that another lane has")
        self.envs.append(env)
        for name in ("observation_space", "action_space"):
            if (space := getattr(env, name)) != (shared := getattr(self.envs[0], name)):
                raise ValueError(f"lane {lane}: its {name} is {space}, and lane 0's is {shared}")

    def _reset_lane(self, lane: int, seed: int | None = None, options: Any = None) -> Any:
        observation, info = _in_lane(lane, self.envs[lane].reset, seed=seed, options=options)
        self._latest[lane], self._first[lane] = observation, True
        self._masks[lane] = info.get("action_mask")
        self._terminated[lane] = self._truncated[lane] = False
        return info

    def _step_lane(self, lane: int, action: Any, rewards: np.ndarray) -> Any:
        observation, rewards[lane], terminated, truncated, info = self.envs[lane].step(action)
        self._latest[lane], self._masks[lane] = observation, info.get("action_mask")
        self._terminated[lane], self._truncated[lane] = terminated, truncated
        return info

    def _lane_actions(self, actions: Any) -> list[Any]:
        """Each lane's action, checked. As in BatchEnv, a Box action may be out of range."""
        space, shape = self.single_action_space, self.action_space.shape
        if shape is not None:
            actions = np.array(actions)
            if actions.dtype.kind not in "biuf":
                raise TypeError(f"actions must be numbers, not {actions.dtype}")
            if actions.shape != shape:
                raise ValueError(f"actions must have shape {shape}, not {actions.shape}")
        lane_actions = list(iterate(self.action_space, actions))
        for lane, action in enumerate(lane_actions):
            if not (np.isfinite(action).all() if isinstance(space, Box) else action in space):
                raise ValueError(f"lane {lane}: the action {action} is not in {space}")
        return lane_actions

    def _batched(self, observations: list[Any]) -> Any:
        space = self.single_observation_space
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, observations, out)

    def _require_reset(self) -> None:
        if not self._ready:
            raise ResetNeeded("reset every lane first: at the start, and after an env has failed")


def _lane_seeds(seed: Any, lanes: int) -> list[int | None]:
    words, given = lane_seeds(seed, lanes, fresh=False)
    pairs = zip(words.tolist(), given, strict=True)
    return [high << 64 | low if seeded else None for (low, high), seeded in pairs]


def _reset_mask(given: Any, lanes: int) -> np.ndarray:
    mask = np.asarray(given)
    if mask.dtype != np.bool_:
        raise TypeError(f"reset_mask must hold True or False for each lane, not {mask.dtype}")
    if mask.shape != (lanes,):
        raise ValueError(f"reset_mask must have shape ({lanes},), not {mask.shape}")
    return mask


def _in_lane(lane: int, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise RuntimeError(f"lane {lane}: {type(error).__name__}: {error}") from error
