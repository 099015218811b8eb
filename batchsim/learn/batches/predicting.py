"""The critic's values of a batch's observations, in staged code."""

from collections.abc import Iterator
from typing import Any

from batchsim.compiler.staging import Member, Pointer, Value, either, loop, minimum, when, where
from batchsim.learn.batches.batch import Batch, sequences_of
from batchsim.learn.nn.minibatches import Group, Networks, Scratch


def _jobs(count: Any, networks: Networks) -> Any:
    """It serves both Python and staged code."""
    return (count + (networks.passes.group - 1)) // networks.passes.group


def most_predictions(networks: Networks, samples: int) -> int:
    """The jobs that `predict_values` may have of its own."""
    return 2 * _jobs(samples, networks)


def predict_values(
    member: Member, networks: Networks, batch: Batch, scratch: Scratch, other_jobs: int
) -> Iterator[Value]:
    """Fill `values` and `next_values`. Meanwhile, loop over this thread's share of `other_jobs`."""
    remembers = batch.sequences.address != 0
    # The jobs are the others, then those for the values, and from `later` on for the next values.
    later = other_jobs + _jobs(where(remembers, batch.columns, batch.counts[0]), networks)
    end = later + _jobs(batch.counts[1], networks)
    # A recurrent critic's next values must wait for the states that it finds with the values.
    for phase in loop(where(remembers, 2, 1)):
        start, stop = where(phase == 0, 0, later), where(remembers & (phase == 0), later, end)
        for share in member.share(stop - start):
            job = start + share
            with when(job < other_jobs):
                yield job
            with when(job >= other_jobs):
                first = (job - where(job >= later, later, other_jobs)) * networks.passes.group
                _predict_group(networks, batch, job >= later, first, scratch)


def _predict_group(
    networks: Networks, batch: Batch, is_cut: Value, first: Value, scratch: Scratch
) -> None:
    """Fill `values` for one group of samples from the `first` on, or `next_values` for those cut.

    For a recurrent network the group is one of columns, and their states are left in its table.
    """
    sequences, count = sequences_of(batch)
    follows_columns = (batch.sequences.address != 0) & ~is_cut
    observed = either(is_cut, batch.next_observed, batch.observed)
    starts = Pointer.either(is_cut, batch.cut, sequences)
    values = Pointer.either(is_cut, batch.next_values, batch.values)
    in_a_piece = where(is_cut, batch.counts[1], where(follows_columns, batch.columns, count))
    pieces = where(follows_columns, count // batch.columns, 1)
    size, steps = minimum(in_a_piece - first, networks.passes.group), networks.passes.steps
    for piece in loop(pieces):
        own = (starts + (piece * in_a_piece + first), size, where(is_cut, 1, steps))
        # The actor's states are needed only where later pieces start.
        for turn in loop(where(piece < pieces - 1, 2, 1)):
            trainable = either(turn == 0, networks.critic, networks.actor)
            group = Group(networks, trainable, observed, own, scratch)
            with when(follows_columns):
                group.call("remember", scratch.samples)
            with when(turn == 0):
                group.predict(values, scratch)
