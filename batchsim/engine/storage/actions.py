"""A task's action space, as callers and as kernels see it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from batchsim.engine.task import Task
from batchsim.support.actions import ActionPart, ActionSpec
from batchsim.support.checks import kept_by_cast, unmasked
from batchsim.support.nesting import mapped
from batchsim.support.spaces import is_bounded_by

AS_GIVEN, PYTHON_INT = "as given", "int"
"""In place of a dtype, for a part of the action that a rule gets."""


class Actions:
    """Converts and checks actions. Kernels take flat ones, of int64, float32 or float64."""

    def __init__(self, task: Task, rescale: object, has_mask: bool) -> None:
        space = task.action_space
        self.space: gymnasium.Space = space
        self.spec = spec = ActionSpec(space, f"{task.name}.action_space")
        self.rescaled = rescale is not None
        self.allows_nan = task.allows_nan_actions
        self._is_real = isinstance(space, Box) and spec.dtype.kind == "f"
        is_wide = spec.dtype == np.float64 and not self.rescaled
        self.dtype = np.dtype(np.int64 if spec.is_whole.all() else float if is_wide else np.float32)
        if has_mask and not len(spec.choices):
            raise TypeError(
                f"{task.name}.action_mask needs Discrete or MultiDiscrete actions, or MultiBinary "
                f"ones, not {space}"
            )
        axis = task.agents.axis if task.agents else ()
        self.mask_size = int(spec.choices.sum()) if has_mask else None
        self.row_shape: tuple[int, ...] = (*axis, *spec.shape)
        self.parts = self._rules_parts(task.numpy_actions)
        """How a rule gets the action. Empty if it gets the kernel's own."""

        self._lowest, self._highest = _allowed(spec)
        self.config: dict[str, Any] = {}
        if isinstance(space, Discrete):
            self.config |= {"lowest": self._lowest, "choices": spec.choices}
        elif not self._is_real:
            self.config |= {"lowest": self._lowest, "highest": self._highest}
        if self.dtype.kind == "f":
            self.config |= {"allows_nan": self.allows_nan}
            self.config |= {} if self._is_real else {"is_whole": spec.is_whole}
        if rescale is not None:
            if not (self._is_real and isinstance(space, Box)):
                raise ValueError(
                    f"rescale_action needs a Box action of floats, and {task.name} has {space}"
                )
            self._rescale(space, rescale)
        # Kernels see the actions of agents that act together as one longer action.
        self.config = {k: np.tile(v, axis) if np.ndim(v) else v for k, v in self.config.items()}

    def accept(self, actions: Any, num_envs: int) -> np.ndarray:
        """`actions` as a contiguous array of a dtype that kernels take. Kernels check values."""
        shape = (num_envs, *self.row_shape)
        unmasked("actions", actions)
        actions = self.spec.flat(actions, shape[: len(shape) - len(self.spec.shape)])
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
            whom = "agent of each lane" if len(shape) > 1 + len(self.spec.shape) else "lane"
            raise ValueError(
                f"actions must have shape {shape}, one for each {whom}, not {array.shape}"
            )
        if self._is_real:
            narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
            return _contiguous(array, np.float32 if narrow else np.float64)
        if self.dtype == np.int64 and (array.dtype.kind == "f" or array.dtype == np.uint64):
            self.refuse_bad(array)  # Converting would hide fractions and overflow.
        return _contiguous(array, self.dtype.type)

    def refuse_bad(self, actions: np.ndarray) -> None:
        """Raise for the first lane whose action is not allowed."""
        if self._is_real:
            good = ~np.isinf(actions) if self.allows_nan else np.isfinite(actions)
            rule = "is not finite"
        else:
            is_whole = self.spec.is_whole
            entries = actions.reshape(len(actions), -1, len(is_whole))
            with np.errstate(invalid="ignore"):
                is_integer = kept_by_cast(entries.astype(np.int64), entries)
            good = (entries >= self._lowest) & (entries <= self._highest) & (is_integer | ~is_whole)
            good |= np.isnan(entries) & ~is_whole & self.allows_nan
            rule = f"is not in {self.space}"
        if not good.all():
            lane = int(np.argwhere(~good)[0, 0])
            raise ValueError(f"lane {lane}: the action {self._shown(actions[lane])} {rule}")

    def draw(self, rng: np.random.Generator, lanes: int, masks: np.ndarray | None) -> np.ndarray:
        """A random flat action for each lane: a legal one, where `masks` allow any."""
        shape, spec = (lanes, *self.row_shape), self.spec
        if masks is not None:
            return spec.low + draw_legal(rng, masks, spec.choices).reshape(shape)
        space: Any = self.space
        edges = (space.low, space.high) if self.rescaled else (spec.low, spec.high)
        lowest, highest = (edge.astype(float) for edge in edges)
        is_whole = spec.is_whole.reshape(spec.shape)
        is_bounded = is_bounded_by(lowest, highest, is_whole)
        low, high = (np.where(is_bounded, edge, 0) for edge in (lowest, highest + is_whole))
        share = rng.random(shape)
        drawn = np.where(is_bounded, low * (1 - share) + high * share, rng.normal(size=shape))
        return np.clip(np.where(is_whole, np.floor(drawn), drawn), lowest, highest)

    def _shown(self, action: np.ndarray) -> Any:
        if not self.spec.is_nested:
            return action
        return mapped(lambda part: part.tolist(), self.spec.nested(action))

    def _rules_parts(self, as_numpys: bool) -> tuple[ActionPart, ...]:
        def dtype_of(part: ActionPart, space: gymnasium.Space) -> str:
            if self._is_real:
                return AS_GIVEN
            if isinstance(space, Discrete | MultiDiscrete) and not as_numpys:
                return PYTHON_INT
            return "float32" if part.dtype == "float16" else part.dtype

        spec = self.spec
        pairs = zip(spec.parts, spec.spaces, strict=True)
        parts = tuple(part._replace(dtype=dtype_of(part, space)) for part, space in pairs)
        if spec.is_nested:
            return parts
        is_kernels_own = parts[0].dtype in (AS_GIVEN, PYTHON_INT) and not as_numpys
        return () if is_kernels_own else (parts[0]._replace(shape=()),)  # The size may vary.

    def _rescale(self, space: Box, bounds: Any) -> None:
        if not isinstance(bounds, tuple | list | np.ndarray):
            raise TypeError(f"rescale_action must be a pair (low, high), not {bounds!r}")
        unmasked("rescale_action", bounds)
        try:
            low, high = (np.broadcast_to(np.asarray(b, np.float64), space.shape) for b in bounds)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"rescale_action must be (low, high), each a number or {space.low.size} of them, "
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
        self.config |= {"gain": np.ravel(gain), "offset": np.ravel(offset)}
        self.space = Box(low, high, space.shape, np.float32)


def _allowed(spec: ActionSpec) -> tuple[np.ndarray, np.ndarray]:
    """The range of each entry that reaches a rule. A Box's is all that its dtype holds."""
    dtype = np.int64 if spec.is_whole.all() else np.float64
    # The integers that `dtype` tells apart.
    least, most = (-(2**63), 2**63 - 1) if dtype is np.int64 else (1 - 2**53, 2**53 - 1)

    def limits(part: ActionPart) -> tuple[float, float]:
        kind = np.dtype(part.dtype).kind
        if kind in "iu":
            return max(np.iinfo(part.dtype).min, least), min(np.iinfo(part.dtype).max, most)
        largest = float(np.finfo(part.dtype).max) if kind == "f" else 1
        return -largest * (kind == "f"), largest

    lowest, highest = np.array([limits(part) for part in spec.parts], dtype).T
    return (
        np.where(spec.is_box, spec.for_entries(lowest), spec.low.ravel().astype(dtype)),
        np.where(spec.is_box, spec.for_entries(highest), spec.high.ravel().astype(dtype)),
    )


def draw_legal(rng: np.random.Generator, masks: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """For masks (..., n), the index of a random legal action in each part: (..., parts)."""
    scores = np.where(masks, rng.random(masks.shape), -1.0)
    parts = np.split(scores, np.cumsum(choices)[:-1], axis=-1)
    return np.stack([part.argmax(axis=-1) for part in parts], axis=-1)


def _contiguous(array: np.ndarray, dtype: type) -> np.ndarray:
    is_ready = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    return array if is_ready else array.astype(dtype, order="C")
