"""Everything that PPO learns, and one round of learning from a rollout."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.compiler.staging import run_together
from batchsim.compiler.staging.simd import WIDTH, aligned_zeros
from batchsim.engine.items import Items
from batchsim.learn.nn import normalise
from batchsim.learn.nn.adam import Trained, padded_size, untrained
from batchsim.learn.nn.choosing import inputs_for
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.network import initialise, lay_out, matrices, weight_count
from batchsim.learn.nn.policy import Policy, actor_layers, provenance
from batchsim.learn.nn.stored import finite_array
from batchsim.learn.ppo import targets, update
from batchsim.learn.ppo.experience import Batch, Experience
from batchsim.learn.ppo.losses import MEASURES, Objective
from batchsim.learn.ppo.settings import Settings
from batchsim.learn.rollout import Rollout
from batchsim.support.checks import integer
from batchsim.support.machine import check_memory, usable_cores

_SHARD, _MOST_SHARDS = 256, 16  # Samples of a minibatch, and shards of one.
_WORK_FOR_A_THREAD = 300_000  # Samples times weights, between two meetings: some microseconds.
_WAKING = 12  # An update needs this many times as much to repay waking a thread.


class Learner:
    """`policy` shares its arrays with the update, so it always acts with the latest weights.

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
        inputs, items = inputs_for(env, settings.network)
        self.settings = settings = replace(settings, network=inputs.name)
        minibatch = settings.minibatch_size * inputs.items
        shards = min(math.ceil(minibatch / _SHARD), _MOST_SHARDS)
        self._threads = min(threads or usable_cores(), 2 * shards)

        random = np.random.default_rng([seed, 1])
        actor, critic = _new_networks(inputs, items, settings, shards, random)
        learnt = (actor.network.weights, normalise.first_scaling(inputs))
        masked = bool(getattr(env, "has_action_mask", False))
        self.policy = Policy(inputs, settings.hidden, *learnt, *provenance(env), options, masked)

        reader, head = self.policy.actor.reader, self.policy.actor.head
        room = update.room_for(reader, head, actor)
        check_memory(4 * WIDTH * room * self._threads, f"a network with hidden={settings.hidden}")
        self._model = update.Model(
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
        self._schedule = update.Schedule(
            epochs=settings.epochs,
            minibatch_size=min(minibatch, 2**62),
            learning_rate=0.0,
            max_grad_norm=settings.max_grad_norm,
            key=random.integers(2**64, dtype=np.uint64),
            adam_steps=np.zeros(2, np.int64),
        )
        self._experience = Experience(env, inputs, items.rewards if items else None)
        self._seen = targets.Statistics(
            gamma=settings.gamma,
            lam=settings.lam,
            normalize_rewards=settings.normalize_rewards,
            normalize_observations=settings.normalize_observations,
            discounted=np.zeros(self._experience.columns * self._experience.earners),
            return_moments=np.zeros((3, 1)),
            observation_moments=np.zeros((3, reader.taken)),
            room=np.zeros((3, reader.taken)),
        )
        self.adam_steps = 0

    def learn(self, rollout: Rollout, learning_rate: float) -> list[float]:
        """One PPO update from an exploring rollout. Returns the mean of each of MEASURES."""
        if rollout.action_masks is not None and not self.policy.masked:
            self.policy = replace(self.policy, masked=True)  # Most envs do not tell beforehand.
        model, seen, schedule = self._model, self._seen, self._schedule
        batch = self._experience.batch_of(rollout)
        schedule.learning_rate, schedule.adam_steps[:] = learning_rate, self.adam_steps
        threads, jobs = self._threads_for(batch), max(2 * model.shards, targets.most_jobs(batch))
        run_together(update.learn, threads, jobs, model, seen, batch, schedule)
        self.adam_steps = int(schedule.adam_steps[1])
        if not batch.counts[0]:
            return [math.nan] * len(MEASURES)
        means = np.empty(len(MEASURES))
        moments = seen.observation_moments if seen.normalize_observations else None
        if not update.conclude(model, means, schedule.epochs * batch.counts[0], moments):
            raise RuntimeError(self._why_diverged(rollout))
        return means.tolist()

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
        both = [
            (t, weight_count(t.network.layers)) for t in (self._model.actor, self._model.critic)
        ]
        return {
            "weights": [trained.network.weights[:count] for trained, count in both],
            "momentum": [trained.momentum[:count] for trained, count in both],
            "variance": [trained.variance[:count] for trained, count in both],
            "scaling": [self.policy.scaling],
            "observation_moments": [self._seen.observation_moments],
            "return_moments": [self._seen.return_moments],
            "discounted": [self._seen.discounted],
        }

    def _threads_for(self, batch: Batch) -> int:
        """As many as have enough to do, in each minibatch and in the whole update."""
        samples, schedule = len(batch.samples), self._schedule
        between = min(schedule.minibatch_size, samples, samples * schedule.epochs // _WAKING)
        work = 2 * between * len(self.policy.weights)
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


def _new_networks(
    inputs: Inputs,
    items: Items | None,
    settings: Settings,
    shards: int,
    random: np.random.Generator,
) -> tuple[Trained, Trained]:
    """The actor and the critic."""
    hidden = settings.hidden
    layers = (actor_layers(inputs, hidden), lay_out((inputs.features, *hidden, 1)))
    vectors = (3 + shards) * sum(map(padded_size, layers))
    check_memory(4 * WIDTH * vectors, f"a network with hidden={hidden}")
    # Noise beyond the box is clipped away and costs nothing, so an entropy bonus would widen it for
    # ever. It may not grow past its start.
    log_std, gaussians = math.log(settings.action_noise), int((inputs.choices == 0).sum())
    actor, critic = untrained(layers[0], shards, gaussians, log_std), untrained(layers[1], shards)
    actor.network.weights[:gaussians] = log_std
    # The first actions hardly depend on the inputs, and those of like items not at all.
    initialise(actor.network, 0.0 if items else 0.01, random)
    initialise(critic.network, 1.0, random)
    if items and hidden:
        # Without biases tanh layers are an odd function, and weak gradients never make them even.
        for network in (actor.network, critic.network):
            biases = matrices(network.layers, network.weights)[0][1]
            biases[:] = random.normal(size=len(biases))
    if items and not gaussians:
        logits = matrices(actor.network.layers, actor.network.weights)[-1][1]
        idle = integer("Items.idle", items.idle, 0, int(inputs.choices.min()) - 1)
        logits[np.cumsum(inputs.choices) - inputs.choices + idle] = 0.01
    return actor, critic
