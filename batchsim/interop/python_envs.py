"""Ordinary Gymnasium envs behind the BatchSteppable protocol."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from batchsim.engine.attributes import refuse_if_in_lane, refuse_misspelt
from batchsim.engine.protocol import (
    BatchStep,
    ResetNeeded,
    autoreset_mode_of,
    refuse_false_episodes,
    wrapper_attr,
)
from batchsim.engine.storage.resets import read_mask
from batchsim.engine.storage.seeds import lane_seeds
from batchsim.interop.infos import Info, join_infos, kept
from batchsim.support.checks import kept_by_cast, unmasked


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


class _RecordingEnv(gymnasium.Wrapper):
    """Records its env's results before SyncVectorEnv casts them, and names its lane in errors."""

    def __init__(self, env: gymnasium.Env, number: int, freezes: bool) -> None:
        super().__init__(env)
        self.metadata = dict(env.metadata)  # SyncVectorEnv may write its mode there.
        self.number, self._freezes = number, freezes
        self.options: Any = None  # For the next reset.
        self.is_first, self.flags = False, (False, False)
        self.observation: Any = None
        self.info: Info = {}  # The one that came with `observation`.
        # The observation, flags and info of the latest step, before any reset.
        self.stepped: tuple[Any, tuple[bool, bool], Info] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        options, self.options = self.options, None
        self._show(*_in_lane(self.number, self.env.reset, seed=seed, options=options or None))
        self.is_first, self.flags = True, (False, False)
        return self.observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        is_frozen = any(self.flags)
        reward = 0.0 if is_frozen else _in_lane(self.number, self._step, action)
        self.stepped = (self.observation, self.flags, {} if is_frozen else self.info)
        # In disabled mode SyncVectorEnv is not told of an end, or it would refuse the next step.
        return self.observation, reward, any(self.flags) and not self._freezes, False, {}

    def close(self) -> None:
        """The batch closes its envs itself, once."""

    def action_mask(self) -> Any:
        if self.has_wrapper_attr("action_masks"):  # sb3-contrib's convention
            return self.get_wrapper_attr("action_masks")()
        mask = self.info.get("action_mask")
        return np.hstack(mask) if isinstance(mask, tuple) else mask

    def _step(self, action: Any) -> float:
        observation, reward, terminated, truncated, info = self.env.step(action)
        _check_flags(reward, terminated, truncated)
        self._show(observation, info)
        self.is_first, self.flags = False, (bool(terminated), bool(truncated))
        return float(np.asarray(reward).item())

    def _show(self, observation: Any, info: Info) -> None:
        self.observation, self.info = kept(observation), kept(dict(info))


class PythonEnvs(VectorEnv):
    """Python envs with BatchEnv's interface. Gymnasium's SyncVectorEnv decides when they reset."""

    def __init__(self, env_fns: list[Any], mode: AutoresetMode) -> None:
        self.envs: list[gymnasium.Env] = []
        inner: dict[int, int] = {}
        try:
            for lane, make in enumerate(env_fns):
                self._add(_in_lane(lane, make), inner)
        except BaseException:
            self.close()
            raise
        freezes = mode is AutoresetMode.DISABLED
        self._lanes = [_RecordingEnv(env, lane, freezes) for lane, env in enumerate(self.envs)]
        makers = [partial(self._lanes.__getitem__, lane) for lane in range(len(self.envs))]
        self._batch = batch = SyncVectorEnv(makers, autoreset_mode=mode)
        self.num_envs, self.autoreset_mode = batch.num_envs, mode
        self.metadata, self.render_mode = batch.metadata, batch.render_mode
        self.observation_space, self.action_space = batch.observation_space, batch.action_space
        self.single_observation_space = batch.single_observation_space
        self.single_action_space = batch.single_action_space
        self._ready = False
        self._last_info: Info = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if "_last_info" in vars(self):
            if name in ("num_envs", "autoreset_mode") and value != getattr(self, name):
                raise AttributeError(f"{name} cannot be changed: make another batch")
            if name == "np_random":
                raise AttributeError("each env has its own np_random: call reset(seed=...)")
            for env in () if hasattr(type(self), name) or name in vars(self) else self.envs:
                refuse_if_in_lane(env, name)
        super().__setattr__(name, value)

    @property
    def observations(self) -> Any:
        self._require_reset()
        return self._batched([lane.observation for lane in self._lanes])

    @property
    def first(self) -> np.ndarray:
        """The lanes whose observation starts an episode."""
        return np.array([lane.is_first for lane in self._lanes])

    @property
    def ended(self) -> np.ndarray:
        """The lanes whose episode is over, and which have not been reset yet."""
        return np.array([any(lane.flags) for lane in self._lanes])

    def action_masks(self) -> np.ndarray | None:
        """bool (B, n), from each env's `action_masks()` or `info["action_mask"]`; or None."""
        self._require_reset()
        masks = [lane.action_mask() for lane in self._lanes]
        shapes = {np.shape(mask) for mask in masks if isinstance(mask, np.ndarray | list)}
        if len(shapes) != 1:
            return None
        every = np.ones(shapes.pop())  # Some envs give no mask with an episode's last step.
        given = np.array([every if mask is None else mask for mask in masks])
        if isinstance(self.single_action_space, Discrete | MultiDiscrete):
            for lane, *place in np.argwhere((given != 0) & (given != 1)):
                raise ValueError(
                    f"lane {lane}: an action mask holds True or False for each action, "
                    f"not {given[lane, *place]}"
                )
        return given != 0

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Info]:
        """Reset every lane, or those of `options["reset_mask"]`. A list gives each its options."""
        lanes, chosen = self.num_envs, np.ones(self.num_envs, np.bool_)
        words, seeded = lane_seeds(seed, lanes, fresh=False)
        seeds = [
            high << 64 | low if is_seeded else None
            for (low, high), is_seeded in zip(words.tolist(), seeded, strict=True)
        ]
        if options is None or isinstance(options, Mapping):
            options = dict(options or {})
            if (
                "reset_mask" in options
                and not (chosen := read_mask(options.pop("reset_mask"), lanes)).all()
            ):
                self._require_reset()
            options = [dict(options) for _ in range(lanes)]
        elif not isinstance(options, list) or len(options) != lanes:
            raise TypeError(f"options must be a dict, or a list of {lanes}: one for each lane")
        if chosen.any():
            for lane in np.flatnonzero(chosen):
                self._lanes[lane].options = options[lane]
            self._ready = False  # If an env fails, the lanes are left out of step.
            self._batch.reset(seed=seeds, options={"reset_mask": chosen})
            self._ready = True
        if (seeded := seeded & chosen).any():
            super().reset(seed=seeds[seeded.argmax()])
        infos = [lane.info if chosen[lane.number] else {} for lane in self._lanes]
        return self.observations, {**join_infos(infos), "first": self.first}

    def reset_batch(self, seed: Any = None) -> Any:
        return self.reset(seed=seed)[0]

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self.autoreset_mode is AutoresetMode.DISABLED:
            refuse_false_episodes(self, self._last_info)
        step = self.step_batch(actions)
        self._last_info = step.infos
        return step.observations, step.rewards, step.terminated, step.truncated, step.infos

    @property
    def lane_infos(self) -> list[Info]:
        """Internal. The info that came with each lane's observation, as its env gave it."""
        return [lane.info for lane in self._lanes]

    def step_lanes(self, actions: Any) -> tuple[Any, ...]:
        """Internal. A step's four arrays, then each lane's observation and info before a reset."""
        self._require_reset()
        actions, lanes = self._checked(actions), self._lanes
        self._ready = False
        for lane in lanes:
            lane.stepped = None
        observations, rewards, *_ = self._batch.step(actions)
        self._ready = True
        outcomes = (lane.stepped or (lane.observation, lane.flags, lane.info) for lane in lanes)
        last, flags, infos = zip(*outcomes, strict=True)
        return observations, rewards, *np.array(flags).T.copy(), last, infos

    def step_batch(self, actions: Any) -> BatchStep:
        observations, rewards, terminated, truncated, last, infos = self.step_lanes(actions)
        step = (observations, rewards, terminated, truncated, first := self.first)
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return BatchStep(*step, {**join_infos(infos), "first": first.copy()})

        resets = [lane.info if lane.is_first else {} for lane in self._lanes]
        # The step's info comes before the reset's, but a mask belongs to the observation shown.
        masks = [{key: own[key] for key in own.keys() & {"action_mask"}} for own in resets]
        info = join_infos([a | b | c for a, b, c in zip(resets, infos, masks, strict=True)])
        extras = {"final_obs": self._batched(last), "final_info": join_infos(infos)}
        extras |= {"reset_info": join_infos(resets)} if any(resets) else {}
        info |= extras | {f"_{name}": first.copy() for name in extras} | {"first": first.copy()}
        return BatchStep(*step, info, extras["final_obs"], extras["final_info"])

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each env, the result of its method `name`, or the value of that attribute."""
        found = (env.get_wrapper_attr(name) for env in self.envs)
        return tuple(each(*args, **kwargs) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each env: to its own value if `values` is a list or tuple."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise ValueError(f"give {self.num_envs} values, one a lane, not {len(each)}")
        for env in self.envs:
            refuse_misspelt(env, name)
        for env, value in zip(self.envs, each, strict=True):
            env.set_wrapper_attr(name, value)

    def get_wrapper_attr(self, name: str) -> Any:
        return wrapper_attr(self, name)

    def render(self) -> tuple[Any, ...]:
        return tuple(_in_lane(lane, env.render) for lane, env in enumerate(self.envs))

    def close_extras(self, **kwargs: Any) -> None:
        for env in self.envs:
            env.close()

    def _add(self, env: Any, inner: dict[int, int]) -> None:
        """`inner` has the lane of each env so far, by its id under all wrappers."""
        lane = len(self.envs)
        if not isinstance(env, gymnasium.Env):
            raise TypeError(f"lane {lane}: its function gave {type(env).__name__}, not an env")
        if inner.setdefault(id(env.unwrapped), lane) != lane:
            raise ValueError(f"lane {lane}: its function gave an env that another lane has")
        self.envs.append(env)
        for name in ("observation_space", "action_space"):
            if (space := getattr(env, name)) != (shared := getattr(self.envs[0], name)):
                raise ValueError(f"lane {lane}: its {name} is {space}, and lane 0's is {shared}")

    def _checked(self, actions: Any) -> Any:
        """As in BatchEnv, a Box action may be out of range."""
        space, shape = self.single_action_space, self.action_space.shape
        unmasked("actions", actions)
        if shape is not None:
            actions = np.array(actions)
            if actions.dtype.kind not in "biuf":
                raise TypeError(f"actions must be numbers, not {actions.dtype}")
            if actions.shape != shape:
                raise ValueError(f"actions must have shape {shape}, not {actions.shape}")
            if not isinstance(space, Box):  # Gymnasium's `in` judges by dtype, or allows 0.5.
                with np.errstate(invalid="ignore"):
                    cast = actions.astype(space.dtype)
                for lane, *_ in np.argwhere(~kept_by_cast(cast, actions)):
                    raise ValueError(f"lane {lane}: the action {actions[lane]} is not in {space}")
                actions = cast
        lane_actions = list(iterate(self.action_space, actions))
        if len(lane_actions) != self.num_envs:
            raise ValueError(f"actions are for {len(lane_actions)} lanes, not {self.num_envs}")
        for lane, action in enumerate(lane_actions):
            if not (np.isfinite(action).all() if isinstance(space, Box) else action in space):
                raise ValueError(f"lane {lane}: the action {action} is not in {space}")
        return actions

    def _batched(self, observations: Any) -> Any:
        space = self.single_observation_space
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, observations, out)

    def _require_reset(self) -> None:
        if not self._ready:
            raise ResetNeeded("reset every lane first: at the start, and after an env has failed")


def _check_flags(reward: Any, *flags: Any) -> None:
    """Other numbers than 0 and 1 are no flags, and a flag before a number is the wrong order."""
    for flag in flags:
        if not isinstance(flag, bool | np.bool_):
            is_swapped = isinstance(reward, bool | np.bool_) and np.asarray(flag).dtype != np.bool_
            if is_swapped or flag not in (0, 1, None):
                raise ValueError(
                    "step must return reward, terminated, truncated: a number and two flags, "
                    f"not {(reward, *flags)!r:.80}"
                )


def _in_lane(lane: int, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise RuntimeError(f"lane {lane}: {type(error).__name__}: {error}") from error
