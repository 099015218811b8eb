"""A rollout as the update reads it: a table of samples, (steps, columns).

Each item of each agent that acts is a column, as if it were a lane of its own.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.staging import Bytes, Doubles, Floats, Int, Ints, Record
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.rollout import Form, Rollout
from batchsim.learn.rollout.advantages import AHEAD
from batchsim.support.machine import check_memory


class Batch(Record):
    """The first two arrays have a row for each decision, and the others one for each sample."""

    numbers: Floats
    next_numbers: Floats
    steps: Int
    columns: Int
    earners: Int  # The rewards in a sample: one, or where agents take turns, one for each.
    masks: Bytes  # Or None.
    draws: Floats
    log_probs: Floats
    rewards: Doubles
    first: Bytes
    terminated: Bytes
    truncated: Bytes
    valid: Bytes
    used: Bytes  # Valid, and of an item that is present.
    agents: Ints  # None unless they take turns, as is the next.
    next_agents: Ints

    # For `find_targets` to fill.
    counts: Ints  # Of the next two lists.
    samples: Ints  # Those used.
    cut: Ints  # Those whose next observation is not in the following row.
    scaled_rewards: Doubles
    values: Doubles
    next_values: Doubles
    advantages: Doubles
    returns: Doubles
    ahead: Doubles  # Room for `estimate_by_turns`.


class Experience:
    """Lays out one env's rollouts in a `Batch`, which is used again for each."""

    def __init__(self, env: Any, inputs: Inputs, item_rewards: Callable[..., Any] | None) -> None:
        form = Form.of(env)
        self._inputs, self._item_rewards = inputs, item_rewards
        self._deciders = math.prod(form.deciders)
        self.columns = self._deciders * inputs.items
        self.earners = form.earners[1] if form.takes_turns else 1
        self._batch = self._allocate(0)

    def batch_of(self, rollout: Rollout) -> Batch:
        spaces, steps = self._inputs.spaces, len(rollout.valid)
        if steps != self._batch.steps:
            self._batch = self._allocate(steps)
        batch, masks = self._batch, rollout.action_masks
        batch.numbers = spaces.to_numbers(rollout.observations, steps * self._deciders)
        batch.next_numbers = spaces.to_numbers(rollout.next_observations, steps * self._deciders)
        batch.masks = None if masks is None else np.ascontiguousarray(masks, bool)
        batch.draws = np.ascontiguousarray(rollout.extras["samples"], np.float32)
        batch.log_probs = np.ascontiguousarray(rollout.extras["log_probs"], np.float32)
        batch.rewards = self._by_column(self._rewards(rollout, batch), np.float64, self.earners)
        for name in ("first", "terminated", "truncated", "valid"):
            setattr(batch, name, self._by_column(getattr(rollout, name), np.bool_))
        if rollout.agents is not None and rollout.next_agents is not None:
            batch.agents = self._by_column(rollout.agents, np.int64)
            batch.next_agents = self._by_column(rollout.next_agents, np.int64)
        batch.used, present = batch.valid, self._inputs.present
        if present is not None:
            batch.used = batch.valid.ravel() & (batch.numbers[:, present] != 0).ravel()
        return batch

    def _allocate(self, steps: int) -> Batch:
        size = steps * self.columns
        check_memory(8 * size * (7 + 2 * self.earners), f"learning from {size:,} samples at once")
        given = {
            name: np.empty(size) for name in ("values", "next_values", "advantages", "returns")
        }
        given |= {name: np.empty(size, np.int64) for name in ("samples", "cut")}
        given |= {"counts": np.zeros(2, np.int64), "scaled_rewards": np.empty(size * self.earners)}
        given |= {"ahead": np.empty((self.columns, self.earners, AHEAD))}
        sizes = {"steps": steps, "columns": self.columns, "earners": self.earners}
        return Batch(**dict.fromkeys(Batch.fields) | given | sizes)

    def _by_column(self, array: np.ndarray, dtype: type, each: int = 1) -> np.ndarray:
        """With a lane's or an agent's `each` values repeated for all its columns."""
        repeats = self._batch.steps * self.columns * each // array.size
        if repeats > 1:
            array = array.reshape(-1, each).repeat(repeats, axis=0)
        return np.ascontiguousarray(array, dtype)

    def _rewards(self, rollout: Rollout, batch: Batch) -> np.ndarray:
        if self._item_rewards is None:
            return rollout.rewards
        shape, rewards = (len(batch.numbers), self._inputs.items), rollout.rewards.ravel()
        actions = rollout.actions.reshape(shape[0], *self._inputs.spaces.low.shape)
        own = self._item_rewards(batch.numbers, batch.next_numbers, actions, rewards)
        own = np.array(own, np.float64, order="C")
        if own.shape != shape:
            raise ValueError(f"Items.rewards must give shape {shape}, not {own.shape}")
        own.reshape(rollout.valid.size, -1)[~rollout.valid.ravel()] = 0.0
        if not np.isfinite(own).all() and np.isfinite(rewards).all():
            raise ValueError("Items.rewards gave NaN or infinity")
        return own
