"""An actor and a critic in training: their first weights, their arrays and their threads."""

import math

import numpy as np

from batchsim.engine.items import Items
from batchsim.learn.nn import dense, heads, minibatches, normalise
from batchsim.learn.nn.adam import Trainable, padded_size, untrained
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.minibatches import Networks, Schedule
from batchsim.learn.nn.simd import WIDTH, aligned_zeros
from batchsim.support.checks import integer
from batchsim.support.machine import check_memory, usable_cores

_SHARD, _MOST_SHARDS = 256, 16  # Samples in a shard, and shards in a minibatch.
_WORK_FOR_A_THREAD = 300_000  # Samples times weights, between two barriers: some microseconds.
_WAKING = 12  # A whole update needs this many times as much to repay waking a thread.


def actor_layers(inputs: Inputs, hidden: tuple[int, ...]) -> np.ndarray:
    """The actor's `layers` table. The head's own weights come before the first layer's."""
    sizes = (inputs.features, *hidden, heads.output_count(inputs.choices))
    return dense.lay_out(sizes, heads.weight_count(inputs.choices))


class ActorCritic:
    """`networks` and `schedule` are for `minibatches.fit`, with losses that have so many measures.

    `minibatch_size` counts observations, each of which is a sample for every item. An update uses
    at most `threads` threads, by default one for each core.
    """

    def __init__(
        self,
        inputs: Inputs,
        items: Items | None,
        *,
        hidden: tuple[int, ...],
        action_noise: float,
        epochs: int,
        minibatch_size: int,
        max_grad_norm: float,
        measure_count: int,
        seed: int,
        threads: int | None,
    ) -> None:
        samples = minibatch_size * inputs.items
        shards = min(math.ceil(samples / _SHARD), _MOST_SHARDS)
        self._threads = min(threads or usable_cores(), 2 * shards)

        random = np.random.default_rng([seed, 1])
        actor, critic = _new_networks(inputs, items, hidden, action_noise, shards, random)
        self.weights, self.scaling = actor.network.weights, normalise.first_scaling(inputs)
        reader, head = inputs.reader(self.scaling), heads.head_of(inputs.choices, self.weights)
        size = minibatches.scratch_size(reader, head, actor)
        check_memory(4 * WIDTH * size * self._threads, f"a network with hidden={hidden}")
        self.networks = Networks(
            reader=reader,
            head=head,
            actor=actor,
            critic=critic,
            shards=shards,
            squares=aligned_zeros(2 * shards, WIDTH),
            measure_count=measure_count,
            measures=aligned_zeros(2 * shards, measure_count, WIDTH),
            means=np.zeros(measure_count),
            observation_moments=None,
            scratch=aligned_zeros(self._threads, size, WIDTH),
            scratch_size=size,
        )
        self.schedule = Schedule(
            epochs=epochs,
            minibatch_size=min(samples, 2**62),
            learning_rate=0.0,
            max_grad_norm=max_grad_norm,
            key=random.integers(2**64, dtype=np.uint64),
            adam_steps=np.zeros(2, np.int64),
        )

    def threads_for(self, samples: int) -> int:
        """As many as have enough to do with so many samples, in a minibatch and in the update."""
        schedule = self.schedule
        between = min(schedule.minibatch_size, samples, samples * schedule.epochs // _WAKING)
        work = 2 * between * len(self.weights)
        return max(1, min(self._threads, work // _WORK_FOR_A_THREAD))

    def finish(self, samples: int, moments: np.ndarray | None) -> list[float] | None:
        """After fitting to so many samples: each measure's mean, or None if training diverged.

        The inputs are then scaled by these `moments` of the observations, if there are any.
        """
        networks, visits = self.networks, self.schedule.epochs * samples
        if not visits:
            return [math.nan] * networks.measure_count
        networks.observation_moments = moments
        return networks.means.tolist() if minibatches.finish(networks, visits) else None

    def state(self) -> dict[str, list[np.ndarray]]:
        """Views of all that training changes: the actor's, then the critic's, without padding."""
        both = (self.networks.actor, self.networks.critic)
        sized = [(each, dense.weight_count(each.network.layers)) for each in both]
        return {
            "weights": [each.network.weights[:count] for each, count in sized],
            "momentum": [each.momentum[:count] for each, count in sized],
            "variance": [each.variance[:count] for each, count in sized],
            "scaling": [self.scaling],
        }


def _new_networks(
    inputs: Inputs,
    items: Items | None,
    hidden: tuple[int, ...],
    action_noise: float,
    shards: int,
    random: np.random.Generator,
) -> tuple[Trainable, Trainable]:
    """The actor and the critic."""
    layers = (actor_layers(inputs, hidden), dense.lay_out((inputs.features, *hidden, 1)))
    vectors = (3 + shards) * sum(map(padded_size, layers))
    check_memory(4 * WIDTH * vectors, f"a network with hidden={hidden}")
    # Noise beyond the box is clipped away and costs nothing, so an entropy bonus would widen it for
    # ever. It may not grow past its start.
    log_std, gaussians = math.log(action_noise), heads.weight_count(inputs.choices)
    actor, critic = untrained(layers[0], shards, gaussians, log_std), untrained(layers[1], shards)
    actor.network.weights[:gaussians] = log_std
    # The first actions hardly depend on the inputs, and those of like items not at all.
    dense.initialise(actor.network, 0.0 if items else 0.01, random)
    dense.initialise(critic.network, 1.0, random)
    if items and hidden:
        # Without biases tanh layers are an odd function, and weak gradients never make them even.
        for network in (actor.network, critic.network):
            biases = dense.matrices(network.layers, network.weights)[0][1]
            biases[:] = random.normal(size=len(biases))
    if items and inputs.spaces.discrete:
        logits = dense.matrices(actor.network.layers, actor.network.weights)[-1][1]
        idle = integer("Items.idle", items.idle, 0, int(inputs.choices.min()) - 1)
        logits[np.cumsum(inputs.choices) - inputs.choices + idle] = 0.01
    return actor, critic
