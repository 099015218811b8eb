"""A task's action space, as callers and as kernels see it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from batchsim.engine.task import Task
from batchsim.support.checks import unmasked


class Actions:
    """Converts and checks actions. Kernels take int64, or for a Box float32 or float64."""

    def __init__(self, task: Task, rescale: object, has_mask: bool) -> None:
        space = task.action_space
        self.space: gymnasium.Space = space
        self.rescaled = rescale is not None
        self.allows_nan = task.allows_nan_actions
        self.discrete = not isinstance(space, Box)
        self.dtype = np.dtype(np.int64 if self.discrete else np.float32)
        self.config: dict[str, Any] = {}
        if isinstance(space, Discrete):
            self.config |= {"lowest": np.array([space.start]), "choices": np.array([space.n])}
        elif isinstance(space, MultiDiscrete) and len(space.shape) == 1:
            self.config |= {"lowest": space.start.astype(int), "choices": space.nvec.astype(int)}
        elif isinstance(space, Box) and len(space.shape) == 1 and np.dtype(space.dtype).kind == "f":
            self.config |= {"allows_nan": self.allows_nan}
        else:
            raise TypeError(
                f"{task.name}.action_space must be Discrete, or a one-dimensional MultiDiscrete "
                f"or Box of floats, not {space}"
            )
        if has_mask and not self.discrete:
            raise TypeError(
                f"{task.name}.action_mask needs Discrete or MultiDiscrete actions, not {space}"
            )
        self.mask_size = int(self.config["choices"].sum()) if has_mask else None
        agents = task.agents
        axis = agents.axis if agents else ()
        self.row_shape: tuple[int, ...] = (*axis, *(space.shape or ()))
        if rescale is not None:
            if not isinstance(space, Box):
                raise ValueError(f"rescale_action needs a Box action, and {task.name} has {space}")
            self._rescale(space, rescale)
        # Kernels see the actions of agents that act together as one longer action.
        self.config = {k: np.tile(v, axis) if np.ndim(v) else v for k, v in self.config.items()}

    def accept(self, actions: Any, num_envs: int) -> np.ndarray:
        """`actions` as a contiguous array of a dtype that kernels take. Kernels check values."""
        shape = (num_envs, *self.row_shape)
        unmasked("actions", actions)
        try:
            array = np.asarray(actions)
        except ValueError:
            raise ValueError(f"actions must have shape {shape}; these are ragged") from None
        except RuntimeError as error:  # A tensor that is on a GPU or needs gradients.
            raise TypeError(f"actions cannot be read as an array: {error}") from None
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"actions must be numbers, not {array.dtype} ({type(actions).__name__})"
            )
        if array.shape != shape:
            whom = "agent of each lane" if len(shape) > 1 + len(self.space.shape or ()) else "lane"
            raise ValueError(
                f"actions must have shape {shape}, one for each {whom}, not {array.shape}"
            )
        if not self.discrete:
            narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
            return _contiguous(array, np.float32 if narrow else np.float64)
        if array.dtype.kind == "f" or array.dtype == np.uint64:
            self.refuse_bad(array)  # Converting would hide fractions and overflow.
        return _contiguous(array, np.int64)

    def refuse_bad(self, actions: np.ndarray) -> None:
        """Raise for the first lane whose action is not allowed."""
        if self.discrete:
            lowest, choices = (
                self.config[k].reshape(self.row_shape) for k in ("lowest", "choices")
            )
            good = (actions >= lowest) & (actions < lowest + choices) & (actions == actions.round())
            rule = f"is not in {self.space}"
        else:
            good = ~np.isinf(actions) if self.allows_nan else np.isfinite(actions)
            rule = "is not finite"
        if not good.all():
            lane = int(np.argwhere(~good)[0, 0])
            raise ValueError(f"lane {lane}: the action {actions[lane]} {rule}")

    def draw(self, rng: np.random.Generator, lanes: int, masks: np.ndarray | None) -> np.ndarray:
        """A random action for each lane: a legal one, where `masks` allow any."""
        shape, space = (lanes, *self.row_shape), self.space
        if isinstance(space, Box):
            is_bounded = space.bounded_below & space.bounded_above
            low, high = (np.where(is_bounded, edge, 0) for edge in (space.low, space.high))
            share = rng.random(shape)
            unbounded = np.clip(rng.normal(size=shape), space.low, space.high)
            return np.where(is_bounded, low * (1 - share) + high * share, unbounded)
        lowest, choices = (self.config[k].reshape(self.row_shape) for k in ("lowest", "choices"))
        if masks is None:
            return lowest + rng.integers(choices, size=shape)
        return lowest + draw_legal(rng, masks.reshape(lanes, -1), choices).reshape(shape)

    def _rescale(self, space: Box, bounds: Any) -> None:
        if not isinstance(bounds, tuple | list | np.ndarray):
            raise TypeError(f"rescale_action must be a pair (low, high), not {bounds!r}")
        unmasked("rescale_action", bounds)
        try:
            low, high = (np.broadcast_to(np.asarray(b, np.float64), space.shape) for b in bounds)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"rescale_action must be (low, high), each a number or {space.shape[0]} of them, "
                f"not {bounds!r}"
            ) from None
        if not (space.is_bounded() and np.all(space.low < space.high)):
            raise ValueError(f"rescale_action needs a task with finite bounds, not {space}")
        with np.errstate(all="ignore"):
            # float32, as in Gymnasium's RescaleAction, so that both give the task one action.
            gain = ((high - low) / (space.high.astype(float) - space.low)).astype(np.float32)
            offset = (gain * -space.low + low).astype(np.float32)
            low, high = low.astype(np.float32), high.astype(np.float32)
        if not np.isfinite([low, high, gain, offset]).all():
            raise ValueError(f"rescale_action needs finite bounds, not {bounds!r}")
        if np.any(low >= high) or np.any(gain <= 0):
            raise ValueError(f"rescale_action needs low < high, not {bounds!r}")
        self.config |= {"gain": gain, "offset": offset}
        self.space = Box(low, high, dtype=np.float32)


def draw_legal(rng: np.random.Generator, masks: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """For masks (..., n), the index of a random legal action in each part: (..., parts)."""
    scores = np.where(masks, rng.random(masks.shape), -1.0)
    parts = np.split(scores, np.cumsum(choices)[:-1], axis=-1)
    return np.stack([part.argmax(axis=-1) for part in parts], axis=-1)


def _contiguous(array: np.ndarray, dtype: type) -> np.ndarray:
    is_ready = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    return array if is_ready else array.astype(dtype, order="C")
