"""The engine's own arguments of `make`, checked."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from batchsim.engine.protocol import autoreset_mode_of
from batchsim.engine.task import Task
from batchsim.support.checks import choice, flag, integer

LONGEST_EPISODE = 2**31 - 1


class OwnLaneCount(ValueError):
    """The task sets `num_lanes`, and `num_envs` is another number."""


@dataclass
class Settings:
    num_envs: int = 1
    autoreset_mode: Any = "next_step"
    frame_stack: int = 1
    rescale_action: Any = None
    max_episode_steps: int | None = None
    num_threads: int | None = None
    copy: bool = True
    exact: bool = False
    render_mode: str | None = None
    state_dtype: Any = "float64"
    compiled: bool = True

    def __post_init__(self) -> None:
        self.num_envs = integer("num_envs", self.num_envs)
        self.autoreset_mode = autoreset_mode_of(self.autoreset_mode)
        self.frame_stack = integer("frame_stack", self.frame_stack, 1, 2**31 - 1)
        if isinstance(self.rescale_action, tuple | list | np.ndarray):
            self.rescale_action = deepcopy(self.rescale_action)  # Copies of the env read it again.
        if self.max_episode_steps is not None:
            limit = self.max_episode_steps
            self.max_episode_steps = integer("max_episode_steps", limit, 1, LONGEST_EPISODE)
        if self.num_threads is not None:
            self.num_threads = integer("num_threads", self.num_threads)
        for name in ("copy", "exact", "compiled"):
            setattr(self, name, flag(name, getattr(self, name)))
        if self.render_mode is not None:
            choice("render_mode", self.render_mode, ["rgb_array"])
        if isinstance(self.state_dtype, type | np.dtype):
            self.state_dtype = np.dtype(self.state_dtype).name
        choice("state_dtype", self.state_dtype, ["float64", "float32"])

    @property
    def compiles(self) -> bool:
        return self.compiled and not numba.config.DISABLE_JIT

    def changed(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        usual = vars(Settings())
        return {
            k: v for k, v in vars(self).items() if type(v) is not type(usual[k]) or v != usual[k]
        }

    def for_task(self, task: Task) -> "Settings":
        """With what the task decides filled in. Refuses a task that cannot run with these."""
        if self.state_dtype == "float32" and not task.allows_float32_state:
            raise ValueError(f"{task.name} keeps its state in float64 only")
        if task.num_lanes and self.num_envs not in (1, task.num_lanes):
            raise OwnLaneCount(f"num_envs is {self.num_envs}, but {task.num_lanes} lanes are given")
        decided: dict[str, Any] = {
            "num_envs": task.num_lanes or self.num_envs,
            "max_episode_steps": self.max_episode_steps or task.max_episode_steps,
        }
        return Settings(**vars(self) | decided)
