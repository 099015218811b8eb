"""The critic's values of a batch's observations, in staged code."""

from batchsim.compiler.staging import Pointer, Value, either, loop, minimum, when, where
from batchsim.learn.batches.batch import Batch, sequences_of
from batchsim.learn.nn.minibatches import Group, Networks, Scratch


def predict_values(
    networks: Networks, batch: Batch, is_cut: Value, first: Value, scratch: Scratch
) -> None:
    """Fill `values` for one group of samples from the `first` on, or `next_values` for those cut.

    For a recurrent network the group is one of columns, and their states are left in its table.
    """
    sequences, count = sequences_of(batch)
    follows_columns = (batch.sequences.address != 0) & ~is_cut
    observed = either(is_cut, batch.next_observed, batch.observed)
    starts, values = _chosen(is_cut, batch.cut, sequences), batch.values
    values = _chosen(is_cut, batch.next_values, values)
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


def _chosen(condition: Value, first: Pointer, second: Pointer) -> Pointer:
    return Pointer.at(where(condition, first.address, second.address), first.dtype)
