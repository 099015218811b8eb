"""A batch as a recurrent network reads it: in sequences, and with the state that each sample meets.

Every agent in every lane has a memory of its own. The states of one network lie in a table with a
row for each sample's outcome, then one for each memory as the rollout found it, then one of zeros.
"""

import math

import numpy as np

from batchsim.compiler.staging import Ints, Kernel, loop, when, where
from batchsim.learn.batches.batch import Batch
from batchsim.learn.nn.encoder.gru import SEQUENCES
from batchsim.learn.nn.minibatches import Networks
from batchsim.learn.nn.simd import aligned_zeros

_LONG = 128  # Steps.


def steps_in_a_sequence(rollout_steps: int, minibatch_size: int) -> int:
    """A long rollout is cut into equal pieces, so that a minibatch holds several sequences."""
    most = min(minibatch_size, max(_LONG, minibatch_size // SEQUENCES))
    return math.ceil(rollout_steps / math.ceil(rollout_steps / most))


class Memories:
    """The critic's memory from one rollout to the next, and both networks' tables."""

    def __init__(self, networks: Networks, columns: int, seats: int) -> None:
        """Each of the `columns` has so many agents who take turns."""
        self._encoders = (networks.actor.encoder, networks.critic.encoder)
        self._steps, self._latest = networks.passes.steps, np.zeros(columns * seats, np.int64)
        self.of_critic = np.zeros((columns * seats, networks.critic.encoder.outputs), np.float32)

    def prepare(self, batch: Batch, of_actor: np.ndarray | None) -> None:
        """`of_actor` is what the policy remembered before the batch's first step."""
        if of_actor is None:
            raise ValueError("the rollout must be of the recurrent policy that is to learn from it")
        size, (count, width) = batch.steps * batch.columns, self.of_critic.shape
        if batch.observed.earlier is None:
            for observed in (batch.observed, batch.next_observed):
                observed.earlier = np.zeros(size, np.int64)
            for encoder in self._encoders:
                encoder.states = aligned_zeros(size + count + 1, encoder.size)
        for encoder, memory in zip(self._encoders, (of_actor, self.of_critic), strict=True):
            encoder.states[size:-1, :width] = memory.reshape(count, width)
        self._latest[:] = np.arange(size, size + count)
        _link(batch, self._latest)
        batch.sequences = np.arange(size).reshape(batch.steps, -1)[:: self._steps].flatten()
        batch.sequence_count = len(batch.sequences)

    def carry_over(self) -> None:
        """After an update, which has filled the critic's table."""
        self.of_critic[:] = self._encoders[1].states[self._latest, : self.of_critic.shape[1]]


@Kernel
def _link(batch: Batch, latest: Ints) -> None:
    """Fill in `earlier` for both observations of each sample. `latest` is each memory's row."""
    seats, columns, takes_turns = batch.earners, batch.columns, batch.agents.address != 0
    blank = (batch.steps + seats) * columns
    for row in loop(0, batch.steps * columns, columns):
        for column in loop(columns):
            sample, own = row + column, latest + column * seats
            for seat in loop(where(batch.first[sample] != 0, seats, 0)):
                own[seat] = blank
            with when((batch.used[sample] != 0) & ~takes_turns):
                batch.observed.earlier[sample] = own[0]
                batch.next_observed.earlier[sample] = own[0] = sample
            with when((batch.used[sample] != 0) & takes_turns):
                mover = own + batch.agents[sample]
                batch.observed.earlier[sample], mover[0] = mover[0], sample
                batch.next_observed.earlier[sample] = own[batch.next_agents[sample]]
