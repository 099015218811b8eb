"""Everything that PPO learns, and one round of learning from a rollout."""

import math
from typing import Any

import numpy as np

from batchsim.jit.simd import WIDTH
from batchsim.learn.nn import normalise
from batchsim.learn.nn.network import initialise, lay_out, units_end, vectors, weights_end
from batchsim.learn.nn.policy import Policy, actor_layers, provenance
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.ppo.settings import Settings
from batchsim.learn.ppo.update import (
    MEASURES,
    Model,
    Objective,
    optimise,
    predict_values,
    work_rows,
)
from batchsim.learn.rollout.advantages import estimate
from batchsim.learn.rollout.record import Rollout
from batchsim.support.machine import check_memory

_DIVERGED = 1e4  # No healthy weight comes near this: inputs and targets are of order 1.


class Learner:
    """`policy` shares its arrays with `model`, so it always acts with the latest weights."""

    def __init__(self, env: Any, settings: Settings, seed: int, options: dict[str, Any]) -> None:
        random = np.random.default_rng([seed, 1])
        spaces, hidden = Spaces.of(env), settings.hidden
        actor = actor_layers(spaces, hidden)
        critic = lay_out((spaces.features, *hidden, 1), weights_end(actor), units_end(actor))
        blocks = (weights_end(critic) + 3) // WIDTH + 1  # `add_totals` reaches 3 past the end.
        rows = work_rows(critic, spaces.low.size)
        check_memory((4 * blocks + 2 * rows) * WIDTH * 4, f"a network with hidden={hidden}")

        weights, gradient, momentum, variance = vectors(4 * blocks).reshape(4, -1)
        weights[: spaces.spreads] = log_spread = math.log(settings.action_noise)
        initialise(actor, weights, 0.01, random)  # The first actions hardly depend on the inputs.
        initialise(critic, weights, 1.0, random)
        scaling = normalise.no_scaling(spaces.features)
        self.policy = Policy(spaces, hidden, weights, scaling, *provenance(env), options)
        work = (vectors(rows), vectors(rows), gradient, momentum, variance, vectors(len(MEASURES)))
        self.model = Model(self.policy._actor, critic, *work)

        self.settings = settings
        coefficients = (settings.value_coef, settings.entropy_coef)
        self.objective = Objective(settings.clip_range, *coefficients, log_spread)
        self.shuffle_key = random.integers(2**64, dtype=np.uint64)
        self.adam_steps = 0
        self.observation_moments = np.zeros((3, spaces.features))
        self.return_moments = np.zeros((3, 1))
        self.discounted = np.zeros(env.num_envs)

    def arrays(self) -> dict[str, np.ndarray]:
        """The live arrays that, with `adam_steps`, make up the state."""
        return {
            "weights": self.model.actor.weights,
            "scaling": self.model.actor.scaling,
            "momentum": self.model.momentum,
            "variance": self.model.variance,
            "observation_moments": self.observation_moments,
            "return_moments": self.return_moments,
            "discounted": self.discounted,
        }

    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        """One PPO update from an exploring rollout. Returns the mean of each of MEASURES."""
        settings, model = self.settings, self.model
        rows = np.flatnonzero(rollout.valid)
        if not len(rows):
            return [math.nan] * len(MEASURES)
        observations = _table(rollout.observations)
        advantages, returns = self._advantages(rollout, rows)
        columns = (rollout.extras["samples"], rollout.extras["log_probs"], advantages, returns)
        tail = (column.reshape(len(observations), -1) for column in columns)
        batch = np.concatenate((observations, *tail), axis=1, dtype=np.float32)

        model.sums[:] = 0
        self.adam_steps = optimise(
            model,
            self.objective,
            batch,
            rows.copy(),
            settings.epochs,
            settings.minibatch_size,
            learning_rate,
            settings.max_grad_norm,
            self.shuffle_key,
            self.adam_steps,
        )
        measures = (model.sums.sum(axis=1) / (settings.epochs * len(rows))).tolist()
        if not (math.isfinite(sum(measures)) and np.abs(model.actor.weights).max() < _DIVERGED):
            raise RuntimeError(_why_diverged(rollout))

        # Only now: the probabilities in the rollout were found with the old scaling.
        if settings.normalize_observations:
            normalise.add_rows(self.observation_moments, observations, rows)
            normalise.set_scaling(model.actor.scaling, self.observation_moments)
        return measures

    def _advantages(self, rollout: Rollout, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advantages, standardised over the valid `rows`, and the critic's targets."""
        settings, rewards = self.settings, rollout.rewards
        values, next_values, advantages, returns = np.empty((4, *rewards.shape))
        if settings.normalize_rewards:
            normalise.discount(rewards, rollout.first, settings.gamma, self.discounted, returns)
            normalise.add_rows(self.return_moments, returns.reshape(-1, 1), rows)
            rewards = normalise.scaled_rewards(rewards, self.return_moments)
        predict_values(self.model, _table(rollout.observations), values.ravel())
        predict_values(self.model, _table(rollout.next_observations), next_values.ravel())
        flags = (rollout.terminated, rollout.truncated, rollout.valid)
        discounts = (settings.gamma, settings.lam)
        estimate(rewards, values, next_values, *flags, *discounts, advantages, returns)
        moments = np.zeros((3, 1))
        normalise.add_rows(moments, advantages.reshape(-1, 1), rows)
        _, mean, variance = moments.ravel().tolist()
        return (advantages - mean) / (math.sqrt(variance) + 1e-8), returns


def _table(observations: np.ndarray) -> np.ndarray:
    """(T, B, ...) as float32 (T * B, D)."""
    steps, lanes = observations.shape[:2]
    return np.ascontiguousarray(observations, np.float32).reshape(steps * lanes, -1)


def _why_diverged(rollout: Rollout) -> str:
    for name, given in (("reward", rollout.rewards), ("observation", rollout.next_observations)):
        broken = ~np.isfinite(given).reshape(*rollout.valid.shape, -1).all(axis=2) & rollout.valid
        if broken.any():
            return f"training diverged: lane {broken.any(axis=0).argmax()}'s {name} is not finite"
    return (
        "training diverged: the weights or the loss grew without bound. "
        "Lower learning_rate, and keep normalize_observations and normalize_rewards on"
    )
