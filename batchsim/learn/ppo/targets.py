"""What a rollout teaches: each sample's advantage, and the return for the critic to predict."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.learn.nn import normalise
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.ppo.settings import Settings
from batchsim.learn.rollout import Form, Rollout, gae

Critic = Callable[[np.ndarray], np.ndarray]


class Targets:
    """Samples lie along the axes (T, B, items), or (T, B, A, items) where agents act together."""

    def __init__(
        self, env: Any, settings: Settings, inputs: Inputs, item_rewards: Callable[..., Any] | None
    ) -> None:
        form = Form.of(env)
        self._settings, self._inputs, self._item_rewards = settings, inputs, item_rewards
        self._deciders, self._takes_turns = form.deciders, form.takes_turns
        self.return_moments = np.zeros((3, 1))
        self.discounted = np.zeros((*form.earners, *([inputs.items] if item_rewards else [])))
        """Each earner's discounted return so far in its episode, by which rewards are scaled."""

    def decisions(self, rollout: Rollout) -> int:
        return len(rollout.valid) * math.prod(self._deciders)

    def samples(self, rollout: Rollout, numbers: np.ndarray) -> np.ndarray:
        """Those to learn from: of real transitions, and of items that are present."""
        used = _columns(rollout.valid, self._shape(rollout)).ravel()
        if self._inputs.present is not None:
            used = used & (numbers[:, self._inputs.present] != 0).ravel()
        return np.flatnonzero(used)

    def find(
        self, rollout: Rollout, numbers: np.ndarray, samples: np.ndarray, critic: Critic
    ) -> tuple[np.ndarray, np.ndarray]:
        """Advantages, standardised over the `samples`, and returns."""
        shape, discounts = self._shape(rollout), (self._settings.gamma, self._settings.lam)
        rewards, values = self._rewards(rollout, numbers), critic(numbers).reshape(shape)
        next_values = self._next_values(rollout, values, critic)
        if self._takes_turns:
            pairs = zip(values.transpose(2, 0, 1), next_values.transpose(2, 0, 1), strict=True)
            found = [rollout.gae(*pair, *discounts, rewards=rewards) for pair in pairs]
            advantages, returns = np.stack(found, axis=-1)
        else:  # Each agent, and each item, is as a lane of its own.
            given = (rewards, values, next_values, rollout.terminated, rollout.truncated)
            columns: Any = [_columns(array, shape) for array in given]
            advantages, returns = gae(*(*columns, *discounts, _columns(rollout.valid, shape)))
        used = advantages.ravel()[samples]
        mean = used.sum() / len(used)
        std = math.sqrt(np.square(used - mean).sum() / len(used))
        return (advantages - mean) / (std + 1e-8), returns

    def _shape(self, rollout: Rollout) -> tuple[int, ...]:
        return (len(rollout.valid), *self._deciders, self._inputs.items)

    def _next_values(self, rollout: Rollout, values: np.ndarray, critic: Critic) -> np.ndarray:
        """Within an episode, a row's next observation is the following row's observation."""
        spaces, next_values, cut = self._inputs.spaces, values.copy(), rollout.truncated.copy()
        next_values[:-1], cut[-1] = values[1:], True
        places = np.flatnonzero(cut)
        by_row = next_values.reshape(cut.size, -1)
        last = spaces.observation.map(
            lambda each: each.reshape(cut.size, -1)[places], rollout.next_observations
        )
        count = len(places) * math.prod(self._deciders[1:])
        by_row[places] = critic(spaces.to_numbers(last, count)).reshape(len(places), -1)
        return next_values

    def _rewards(self, rollout: Rollout, numbers: np.ndarray) -> np.ndarray:
        """Scaled, and with a last axis for the items if each has its own."""
        rewards, spaces = rollout.rewards, self._inputs.spaces
        if self._item_rewards:
            following = spaces.to_numbers(rollout.next_observations, len(numbers))
            actions = rollout.actions.reshape(len(numbers), *spaces.low.shape)
            own = np.array(self._item_rewards(numbers, following, actions, rewards.ravel()), float)
            if own.shape != (shape := (len(numbers), self._inputs.items)):
                raise ValueError(f"Items.rewards must give shape {shape}, not {own.shape}")
            rewards = own.reshape(*rewards.shape, -1)
            rewards[~rollout.valid] = 0.0
            if not np.isfinite(rewards).all() and np.isfinite(rollout.rewards).all():
                raise ValueError("Items.rewards gave NaN or infinity")
        if not self._settings.normalize_rewards:
            return rewards
        sums = normalise.discounted(rewards, rollout.first, self._settings.gamma, self.discounted)
        real = sums if rollout.valid.all() else sums[rollout.valid]
        normalise.add_values(self.return_moments, real)
        return normalise.scaled_rewards(rewards, self.return_moments)


def _columns(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Repeated along the later axes of `shape` that it lacks, as (steps, all the rest)."""
    columns, repeats = array.reshape(shape[0], -1), math.prod(shape) // array.size
    return columns if repeats == 1 else columns.repeat(repeats, axis=1)
