"""A policy at work: its noise, and the arrays that it reads and fills."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.items import PLAIN
from batchsim.learn.nn.simd import WIDTH, aligned_zeros
from batchsim.learn.policy.actor import ACTION_DTYPES, ActArguments, act, converter, scratch_vectors
from batchsim.learn.policy.network import PolicyNetwork
from batchsim.support import checks
from batchsim.support.nesting import subscripts
from batchsim.support.tensors import as_array

_MOST_KEPT = 2**18  # Arrays for more numbers of observations than this are not kept for reuse.
_P = TypeVar("_P", bound=PolicyNetwork)


class Noise(NamedTuple):
    """Lane i's draws depend only on `key`, `first_lane + i` and the step."""

    explore: bool = False
    key: np.uint64 = np.uint64(0)
    first_lane: int = 0
    held: int = 1  # Steps that share their random numbers.


@dataclass(eq=False)
class Player(Generic[_P]):
    """Whether a policy explores, and where it stands in its noise."""

    policy: _P
    noise: Noise = field(default_factory=Noise)
    step: int = 0

    @property
    def explore(self) -> bool:
        return self.noise.explore

    @property
    def action_dtype(self) -> np.dtype:
        """Of the flat actions that `bind` takes."""
        dtype = self.policy.spaces.action.dtype
        return np.dtype(np.int64 if dtype.kind != "f" else np.promote_types(dtype, np.float32))

    @property
    def extras_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the float32 arrays that come with one action. Each like item has a probability."""
        inputs = self.policy.inputs
        items = () if inputs.name == PLAIN else (inputs.items,)
        return {"samples": (inputs.spaces.low.size,), "log_probs": items} if self.explore else {}

    def hold_noise(self, steps: int) -> Self:
        """From now on, let this many steps in a row share their random numbers."""
        self.noise = self.noise._replace(held=steps)
        return self

    def bind(
        self,
        observations: Any,
        masks: np.ndarray | None,
        actions: np.ndarray,
        extras: Mapping[str, np.ndarray],
    ) -> "BoundPlayer":
        """Prepare to fill `actions` and `extras`. All are contiguous, (T, B, …) or (T, B, A, …)."""
        parts = self.policy.spaces.observation.unpack(observations)
        return BoundPlayer(self, parts, masks, actions, extras)

    def __call__(
        self, observations: Any, action_mask: ArrayLike | None = None
    ) -> tuple[Any, dict[str, np.ndarray]]:
        spaces, spec = self.policy.spaces, self.policy.spaces.observation
        last = observations[-1] if type(observations) is tuple and observations else None
        if isinstance(last, Mapping) and not spec.nesting.fits(observations):
            raise TypeError(
                "a policy takes the observations alone, and this tuple ends in an info: "
                "write observations, info = env.reset()"
            )
        given = spec.unpack(observations)
        for each in (*given, action_mask):
            checks.unmasked("observations and masks", each)
        parts = [as_array(part) for part in given]
        leading = self._leading_shape(parts)
        for array, part in zip(parts, spec.parts, strict=True):
            if part.choices and array.dtype.kind == "f":
                spec.flat(spec.pack(parts))  # Refuses a fraction.
        masks = None if action_mask is None else self._masks(as_array(action_mask), leading)

        # Binding takes longer than acting on a small batch, so the latest arrays are used again.
        # They are taken out meanwhile, since another thread may call the same policy.
        kind, reusable = (leading, masks is None, self.explore), self.policy.reusable
        bound = reusable.pop(kind, None) or self._new_bound(leading, masks)
        for kept, array in zip(bound.parts, parts, strict=True):
            kept[...] = array
        if masks is not None:
            bound.masks[...] = masks
        bound.refresh(self)
        if bound(0, 0, bound.actions.shape[1], self.step):
            raise bound.error(0)
        self.step += 1
        actions = bound.actions.reshape(leading + spaces.low.shape).astype(spaces.low.dtype)
        extras = {name: array.copy() for name, array in bound.extras.items()}
        if math.prod(leading) * spaces.numbers <= _MOST_KEPT:
            reusable.clear()
            reusable[kind] = bound
        return spaces.action.nested(actions[()]), extras

    def _new_bound(self, leading: tuple[int, ...], masks: np.ndarray | None) -> "BoundPlayer":
        spaces = self.policy.spaces
        parts = [np.empty(leading + part.shape, np.float32) for part in spaces.observation.parts]
        actions = np.empty((1, *(leading or (1,)), *spaces.low.shape), self.action_dtype)
        extras = {k: np.empty(leading + v, np.float32) for k, v in self.extras_shapes.items()}
        return BoundPlayer(
            self, parts, None if masks is None else np.empty(masks.shape, bool), actions, extras
        )

    def _leading_shape(self, arrays: list[np.ndarray]) -> tuple[int, ...]:
        """(), (B,) or (B, A)."""
        parts = self.policy.spaces.observation.parts
        found = arrays[0].shape
        axes = len(found) - len(parts[0].shape)
        leading = found[:axes] if 0 <= axes <= 2 else found[:1] or (1,)
        for array, part in zip(arrays, parts, strict=True):
            if array.shape != leading + part.shape:
                name = f"observations{subscripts(part.path)}"
                raise ValueError(
                    f"this policy needs {name} like {(leading or (1,)) + part.shape}, "
                    f"not {array.shape}"
                )
        return leading

    def _masks(self, masks: np.ndarray, leading: tuple[int, ...]) -> np.ndarray:
        shape = (*leading, self.policy.mask_size())
        if masks.shape != shape:
            raise ValueError(f"action_mask must have shape {shape}, not {masks.shape}")
        if masks.dtype != bool and not ((masks == 0) | (masks == 1)).all():
            raise ValueError("action_mask must hold True (or 1) for a legal action, else False (0)")
        return masks


class BoundPlayer:
    """A player bound to arrays, for one thread.

    Calling it fills a row's lanes from `start` to `stop`. It gives 0, or 1 for a bad observation,
    which `error` then explains. Machine code calls `entry(address, row, start, stop, step)`.
    """

    def __init__(
        self,
        player: Player,
        parts: Any,
        masks: np.ndarray | None,
        actions: np.ndarray,
        extras: Mapping[str, np.ndarray],
    ) -> None:
        policy, spaces = player.policy, player.policy.spaces
        self._spaces, self.parts, self.actions, self.extras = spaces, parts, actions, extras
        self.masks: Any = masks
        row_shape = actions.shape[1 : actions.ndim - spaces.low.ndim]
        policy.check_mask(masks)
        if masks is not None and masks.shape[-1] != policy.mask_size():
            raise ValueError(f"an action mask must have {policy.mask_size()} entries")
        if actions.dtype != player.action_dtype or not all(
            array.flags.c_contiguous for array in (*parts, actions)
        ):
            raise TypeError(f"contiguous arrays are needed, and actions of {player.action_dtype}")
        sources = [
            (converter(array.dtype).entry, array.ctypes.data, array.itemsize * part.size, part.size)
            for array, part in zip(parts, spaces.observation.parts, strict=True)
        ]
        self._call = ActArguments(
            actor=policy.actor,
            decisions=math.prod(row_shape),
            agents=math.prod(row_shape[1:]),
            sources=np.array(sources, np.int64),
            source_count=len(sources),
            masks=masks,
            actions=actions.ctypes.data,
            action_dtype=ACTION_DTYPES.index(actions.dtype),
            draws=extras["samples"] if player.explore else None,
            log_probs=extras["log_probs"] if player.explore else None,
            key=player.noise.key,
            first_lane=player.noise.first_lane,
            held=player.noise.held,
            scratch=aligned_zeros(scratch_vectors(policy.actor), WIDTH),
        )
        self.entry, self.address = act.entry, self._call.address

    def __call__(self, row: int, start: int, stop: int, step: int) -> int:
        return act(self._call, row, start, stop, step)

    def refresh(self, player: Player) -> None:
        """Take on the present noise of a player with the same policy."""
        call, noise = self._call, player.noise
        call.key, call.first_lane, call.held = noise.key, noise.first_lane, noise.held

    def error(self, row: int) -> ValueError:
        spaces, call = self._spaces, self._call
        pairs = zip(self.parts, spaces.observation.parts, strict=True)
        rows = [array.reshape(-1, call.decisions, part.size)[row] for array, part in pairs]
        with np.errstate(over="ignore"):
            numbers = spaces.to_numbers(spaces.observation.pack(rows), call.decisions)
        low, high = spaces.allowed()
        decision, place = np.argwhere(~((numbers >= low) & (numbers <= high)))[0]
        lane, number = decision // call.agents, numbers[decision, place]
        if not np.isfinite(number):
            return ValueError(f"lane {lane}'s observation is not finite")
        return ValueError(
            f"lane {lane}'s observation holds {number:.0f}, "
            f"where its space allows {low[place]:.0f} to {high[place]:.0f}"
        )
