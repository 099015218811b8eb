"""An actor and a critic in training: their first weights, their arrays and their threads."""

import math

import numpy as np

from batchsim.engine.items import Items
from batchsim.learn.nn import dense, heads, minibatches, normalise
from batchsim.learn.nn.adam import Trainable, padded_size, untrained
from batchsim.learn.nn.architecture import Architecture
from batchsim.learn.nn.encoder import passes
from batchsim.learn.nn.encoder.gru import SEQUENCES
from batchsim.learn.nn.encoder.layout import EncoderLayout
from batchsim.learn.nn.encoder.records import encoder_of, workspaces_for
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.minibatches import CHUNK, Networks, Passes, Schedule
from batchsim.learn.nn.simd import WIDTH, aligned_zeros
from batchsim.support.checks import integer
from batchsim.support.machine import check_memory, usable_cores

_SHARD, _MOST_SHARDS = 256, 16  # Samples in a shard, and shards in a minibatch.
_WORK_FOR_A_THREAD = 300_000  # Samples times weights, between two barriers: some microseconds.
_WAKING = 12  # A whole update needs this many times as much to repay waking a thread.
_KERNELS = ("forward", "remember", "backward", "give_outputs", "take_deltas")


class ActorCritic:
    """`networks` and `schedule` are for `minibatches.fit`, with losses that have so many measures.

    `minibatch_size` counts observations, each of which is a sample for every item. A recurrent
    network learns from sequences of `sequence_steps`. An update uses at most `threads` threads, by
    default one for each core.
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
        sequence_steps: int,
        max_grad_norm: float,
        measure_count: int,
        seed: int,
        threads: int | None,
    ) -> None:
        self._both = (Architecture.of_actor(inputs, hidden), Architecture.of_critic(inputs, hidden))
        layout, samples = self._both[0].encoder, minibatch_size * inputs.items
        steps = sequence_steps if inputs.remembers else 1
        sequences = max(1, (samples + steps // 2) // steps)
        shards = min(math.ceil(samples / _SHARD), _MOST_SHARDS)
        if inputs.remembers:
            shards = min(shards, math.ceil(sequences / SEQUENCES))
        self._threads = min(threads or usable_cores(), 2 * shards)

        vectors = (3 + shards) * sum(map(padded_size, self._both))
        check_memory(4 * WIDTH * vectors, f"a network with hidden={hidden}")
        random, self.scaling = np.random.default_rng([seed, 1]), normalise.first_scaling(inputs)
        actor, critic = _new_networks(self._both, inputs, items, action_noise, shards, random)
        for trainable, architecture in zip((actor, critic), self._both, strict=True):
            if own := architecture.encoder:
                own.initialise(weights := trainable.network.weights, random)
                trainable.encoder = encoder_of(own, inputs.spaces, weights, self.scaling)
        self.weights = actor.network.weights
        reader, head = inputs.reader(self.scaling), heads.head_of(inputs.choices, self.weights)
        size = minibatches.scratch_size(reader, head, actor)
        check_memory(4 * WIDTH * size * self._threads, f"a network with hidden={hidden}")
        self.networks = Networks(
            reader=reader,
            head=head,
            passes=self._passes(layout, steps),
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
            minibatch_size=min(sequences, 2**62),
            learning_rate=0.0,
            max_grad_norm=max_grad_norm,
            key=random.integers(2**64, dtype=np.uint64),
            adam_steps=np.zeros(2, np.int64),
        )

    def _passes(self, layout: EncoderLayout | None, steps: int) -> Passes:
        group = granule = SEQUENCES
        if layout is None or not layout.plan.remembers:
            group, granule = WIDTH if layout and layout.plan.convolves else CHUNK, WIDTH
        slots = group * steps if layout else 0
        self._workspaces = workspaces_for(layout, slots, self._threads) if layout else []
        return Passes(
            **{name: getattr(passes, name).entry if layout else 0 for name in _KERNELS},
            workspaces=np.array(
                [each.address for each in self._workspaces] or [0] * self._threads, np.int64
            ),
            samples=np.zeros((self._threads, slots), np.int64),
            slots=slots,
            group=group,
            granule=granule,
            steps=steps,
        )

    def threads_for(self, samples: int) -> int:
        """As many as have enough to do with so many samples, in a minibatch and in the update."""
        minibatch = self.schedule.minibatch_size * self.networks.passes.steps
        between = min(minibatch, samples, samples * self.schedule.epochs // _WAKING)
        work = 2 * between * self._both[0].work
        return max(1, min(self._threads, work // _WORK_FOR_A_THREAD))

    def finish(self, samples: int, moments: np.ndarray | None) -> list[float] | None:
        """After fitting to so many samples: each measure's mean, or None if training diverged.

        The inputs are then scaled by these `moments` of the observations, if there are any.
        """
        networks, visits = self.networks, self.schedule.epochs * samples
        if not visits:
            return [math.nan] * networks.measure_count
        networks.observation_moments = moments
        constant = None if (factors := self.scaling[1]).all() else factors == 0
        if not minibatches.finish(networks, visits):
            return None
        # An input that has been constant has untrained weights. As it begins to vary, they would
        # change what the networks do.
        if constant is not None and len(waking := np.flatnonzero(constant & (factors != 0))):
            for own, trainable in zip(self._both, (networks.actor, networks.critic), strict=True):
                own.disconnect(trainable.network.weights, waking)
        return networks.means.tolist()

    def state(self) -> dict[str, list[np.ndarray]]:
        """Views of all that training changes: the actor's, then the critic's, without padding."""
        both = (self.networks.actor, self.networks.critic)
        sized = [(each, own.weight_count) for each, own in zip(both, self._both, strict=True)]
        return {
            "weights": [each.network.weights[:count] for each, count in sized],
            "momentum": [each.momentum[:count] for each, count in sized],
            "variance": [each.variance[:count] for each, count in sized],
            "scaling": [self.scaling],
        }


def _new_networks(
    both: tuple[Architecture, Architecture],
    inputs: Inputs,
    items: Items | None,
    action_noise: float,
    shards: int,
    random: np.random.Generator,
) -> tuple[Trainable, Trainable]:
    """The actor and the critic, with the first weights of their dense stacks."""
    # Noise beyond the box is clipped away and costs nothing, so an entropy bonus would widen it for
    # ever. It may not grow past its start.
    log_std, gaussians = math.log(action_noise), heads.weight_count(inputs.choices)
    actor, critic = untrained(both[0], shards, gaussians, log_std), untrained(both[1], shards)
    actor.network.weights[:gaussians] = log_std
    # The first actions hardly depend on the inputs, and those of like items not at all.
    dense.initialise(actor.network, 0.0 if items else 0.01, random)
    dense.initialise(critic.network, 1.0, random)
    if items and actor.network.depth > 1:
        # Without biases tanh layers are an odd function, and weak gradients never make them even.
        for network in (actor.network, critic.network):
            biases = dense.matrices(network.layers, network.weights)[0][1]
            biases[:] = random.normal(size=len(biases))
    if items and inputs.spaces.discrete:
        logits = dense.matrices(actor.network.layers, actor.network.weights)[-1][1]
        idle = integer("Items.idle", items.idle, 0, int(inputs.choices.min()) - 1)
        logits[np.cumsum(inputs.choices) - inputs.choices + idle] = 0.01
    return actor, critic
