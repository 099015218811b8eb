"""Everything that PPO learns, and one round of learning from a rollout."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.engine.items import PLAIN
from batchsim.jit.staging import run_together
from batchsim.jit.staging.simd import WIDTH, aligned_zeros
from batchsim.learn.nn import normalise
from batchsim.learn.nn.adam import padded_size, untrained
from batchsim.learn.nn.choosing import inputs_for
from batchsim.learn.nn.network import initialise, lay_out, weight_count
from batchsim.learn.nn.policy import Policy, actor_layers, provenance
from batchsim.learn.nn.stored import finite_array
from batchsim.learn.ppo import update
from batchsim.learn.ppo.losses import MEASURES, Batch, Objective
from batchsim.learn.ppo.settings import Settings
from batchsim.learn.ppo.targets import Targets
from batchsim.learn.rollout import Rollout
from batchsim.support.machine import check_memory, usable_cores

_DIVERGED = 1e4  # No healthy weight comes near this: inputs and targets are of order 1.
_SHARD, _MOST_SHARDS = 256, 16  # Samples of a minibatch, and shards of one.
_WORK_FOR_A_THREAD = 300_000  # Samples times weights, between two meetings: some microseconds.


class Learner:
    """`policy` shares its arrays with `model`, so it always acts with the latest weights.

    The update uses at most `threads` threads, by default one for each core; they change no result.
    """

    def __init__(
        self,
        env: Any,
        settings: Settings,
        seed: int,
        options: dict[str, Any],
        threads: int | None = None,
    ) -> None:
        inputs, item_rewards = inputs_for(env, settings.network)
        self.settings, hidden = replace(settings, network=inputs.name), settings.hidden
        layers = (actor_layers(inputs, hidden), lay_out((inputs.features, *hidden, 1)))
        self._minibatch = settings.minibatch_size * inputs.items
        shards = min(math.ceil(self._minibatch / _SHARD), _MOST_SHARDS)
        vectors = (3 + shards) * sum(map(padded_size, layers))
        check_memory(4 * WIDTH * vectors, f"a network with hidden={hidden}")

        # Noise beyond the box is clipped away and costs nothing, so that an entropy bonus would
        # widen it for ever. It may not grow past its start.
        log_std, gaussians = math.log(settings.action_noise), int((inputs.choices == 0).sum())
        actor, critic = (
            untrained(layers[0], shards, gaussians, log_std),
            untrained(layers[1], shards),
        )
        actor.network.weights[:gaussians] = log_std
        random = np.random.default_rng([seed, 1])
        # The first actions hardly depend on the inputs, and those of like items not at all.
        initialise(actor.network, 0.01 if inputs.name == PLAIN else 0.0, random)
        initialise(critic.network, 1.0, random)
        scaling, masked = normalise.first_scaling(inputs), getattr(env, "has_action_mask", False)
        weights = actor.network.weights
        self.policy = Policy(inputs, hidden, weights, scaling, *provenance(env), options, masked)

        reader, head = self.policy.actor.reader, self.policy.actor.head
        self._threads, room = (
            min(threads or usable_cores(), 2 * shards),
            update.room_for(reader, head, actor),
        )
        check_memory(4 * WIDTH * room * self._threads, f"a network with hidden={hidden}")
        self.model = update.Model(
            reader=reader,
            head=head,
            actor=actor,
            critic=critic,
            objective=Objective(**{name: getattr(settings, name) for name in Objective.fields}),
            shards=shards,
            squares=aligned_zeros(2 * shards, WIDTH),
            measures=aligned_zeros(2 * shards, len(MEASURES), WIDTH),
            scratch=aligned_zeros(self._threads, room, WIDTH),
            room=room,
        )
        self._shuffle_key = random.integers(2**64, dtype=np.uint64)
        self.adam_steps = 0
        self.observation_moments = np.zeros((3, reader.taken))
        self.targets = Targets(env, self.settings, inputs, item_rewards)

    def arrays(self) -> dict[str, np.ndarray]:
        """Copies of the arrays that, with `adam_steps`, make up the state."""
        return {name: np.concatenate(pieces) for name, pieces in self._pieces().items()}

    def succeed(self, saved: Policy) -> None:
        """Go on from a policy of an earlier run, whose state `restore` then takes."""
        if not saved.inputs.matches(self.policy.inputs):
            raise ValueError(
                "the task describes its items otherwise than in the run to resume: give the "
                "options that it had, or start a new run"
            )
        self.policy = replace(self.policy, masked=self.policy.masked or saved.masked)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The reverse of `arrays`. Nothing changes unless all of them fit."""
        pieces, checked = self._pieces(), {}
        for name, own in self.arrays().items():
            given = arrays[name]
            if len(pieces[name]) > 1 and given.shape == (((len(own) + 3) // 16 + 1) * 16,):
                given = given[: len(own)]  # Format 1 padded these to vectors of 16.
            checked[name] = finite_array({name: given}, name, own.shape, own.dtype)
        for name, array in checked.items():
            for piece in pieces[name]:
                piece[...], array = array[: len(piece)], array[len(piece) :]

    def _pieces(self) -> dict[str, list[np.ndarray]]:
        """The live state. The actor's comes before the critic's, without their padding."""
        both = [(t, weight_count(t.network.layers)) for t in (self.model.actor, self.model.critic)]
        return {
            "weights": [trained.network.weights[:count] for trained, count in both],
            "momentum": [trained.momentum[:count] for trained, count in both],
            "variance": [trained.variance[:count] for trained, count in both],
            "scaling": [self.policy.scaling],
            "observation_moments": [self.observation_moments],
            "return_moments": [self.targets.return_moments],
            "discounted": [self.targets.discounted],
        }

    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        """One PPO update from an exploring rollout. Returns the mean of each of MEASURES."""
        policy, model = self.policy, self.model
        numbers = policy.spaces.to_numbers(rollout.observations, self.targets.decisions(rollout))
        samples = self.targets.samples(rollout, numbers)
        if not len(samples):
            return [math.nan] * len(MEASURES)

        advantages, returns = self.targets.find(rollout, numbers, samples, self.values)
        if (masks := rollout.action_masks) is not None and not policy.masked:
            self.policy = replace(policy, masked=True)  # Most envs do not tell of masks beforehand.
        batch = Batch(
            numbers=numbers,
            masks=None if masks is None else np.ascontiguousarray(masks, bool).view(np.uint8),
            mask_size=model.actor.network.outputs,
            draws=np.ascontiguousarray(rollout.extras["samples"], np.float32),
            log_probs=np.ascontiguousarray(rollout.extras["log_probs"], np.float32),
            advantages=advantages.astype(np.float32),
            returns=returns.astype(np.float32),
        )
        measures = self.optimise(batch, samples.copy(), learning_rate)
        largest = max(np.abs(each.network.weights).max() for each in (model.actor, model.critic))
        if not (math.isfinite(sum(measures)) and largest < _DIVERGED):
            raise RuntimeError(self._why_diverged(rollout))

        # Only now: the probabilities in the rollout were found with the old scaling.
        if self.settings.normalize_observations:
            normalise.add_samples(self.observation_moments, model.reader, numbers, samples)
            normalise.set_scaling(policy.scaling, self.observation_moments, policy.inputs)
        return measures

    def optimise(self, batch: Batch, samples: np.ndarray, learning_rate: float) -> list[float]:
        """The epochs of one update. `samples`, those to learn from, are shuffled in place."""
        settings, model = self.settings, self.model
        plan = update.Schedule(
            samples=samples,
            count=len(samples),
            epochs=settings.epochs,
            minibatches=max(1, (len(samples) + self._minibatch // 2) // self._minibatch),
            learning_rate=learning_rate,
            max_grad_norm=settings.max_grad_norm,
            key=self._shuffle_key,
            adam_steps=self.adam_steps,
        )
        model.measures[:] = 0
        threads = self._threads_for(2 * len(samples) // plan.minibatches)
        run_together(update.optimise, threads, 2 * model.shards, model, batch, plan)
        self.adam_steps += plan.epochs * plan.minibatches
        return (model.measures.sum((0, 2), np.float64) / (plan.epochs * plan.count)).tolist()

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """The critic's, (rows, items), for observations as `Spaces.to_numbers` gives them."""
        count = len(numbers) * self.policy.inputs.items
        values, jobs = np.empty(count + WIDTH, np.float32), update.prediction_jobs(count)
        threads = self._threads_for(count // 16)  # A sleeping thread takes far longer to come.
        run_together(update.predict, threads, jobs, self.model, numbers, count, values)
        return values[:count].reshape(len(numbers), self.policy.inputs.items)

    def _threads_for(self, samples: int) -> int:
        work = samples * len(self.policy.weights)
        return max(1, min(self._threads, work // _WORK_FOR_A_THREAD))

    def _why_diverged(self, rollout: Rollout) -> str:
        parts = self.policy.spaces.observation.unpack(rollout.next_observations)
        for name, given in (("reward", rollout.rewards), *(("observation", p) for p in parts)):
            finite = np.isfinite(given).reshape(*rollout.valid.shape, -1).all(axis=2)
            if (broken := ~finite & rollout.valid).any():
                lane = broken.any(axis=0).argmax()
                return f"training diverged: lane {lane}'s {name} is not finite"
        return (
            "training diverged: the weights or the loss grew without bound. "
            "Lower learning_rate, and keep normalize_observations and normalize_rewards on"
        )
