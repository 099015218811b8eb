"""An encoder at work on a *group* of samples, each of which has a *slot* in a thread's `Workspace`.

These are kernels of their own, called by address, so that a plain network never compiles them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Floats,
    Int,
    Ints,
    Kernel,
    Pointer,
    Record,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    when,
    where,
)
from batchsim.learn.nn import sources
from batchsim.learn.nn.encoder import gru
from batchsim.learn.nn.encoder.records import (
    LISTED,
    SLOTS,
    STEPS,
    Encoder,
    Workspace,
    clear,
    copy,
    records_of,
    vectors_of,
)
from batchsim.learn.nn.encoder.samples import add_gradient, encode, prepare
from batchsim.learn.nn.simd import REGISTER, WIDTH, before, transposed


class Observed(Record):
    """The observations of a table of samples, (steps, columns)."""

    numbers: Floats  # For a plain network.
    sources: Ints  # For an encoder, as is the rest.
    size: Int
    columns: Int
    used: Bytes
    earlier: Ints  # For each sample, the row of `Encoder.states` that it starts from.


@Kernel
def forward(
    encoder: Encoder,
    work: Workspace,
    observed: Observed,
    starts: Ints,
    count: Int,
    steps: Int,
    samples: Ints,
) -> Value:
    """Run `count` sequences of so many `steps`, down the columns from the samples `starts`.

    Lists in `samples` those that are used, and gives how many they are.
    """
    records, size, columns = records_of(encoder, work), encoder.size, observed.columns
    remembers, listed, end = encoder.gru != 0, Variable(0), Variable(0)
    width = where(remembers, (count + (gru.SEQUENCES - 1)) & -gru.SEQUENCES, count)
    prepare(encoder, work)
    for step in loop(steps):
        for sequence in loop(width):
            slot, start = step * width + sequence, starts[minimum(sequence, count - 1)]
            sample, last = start + step * columns, observed.size - 1
            is_used = (sequence < count) & (sample <= last)
            is_used &= observed.used[minimum(sample, last)] != 0
            work.earlier[slot] = -1
            coming = starts[minimum(sequence + 2, count - 1)] + step * columns
            sources.fetch_ahead(sources.source_of(observed.sources, constant(0, int)), coming)
            with when(~is_used):
                clear(gru.FIELDS * size, records.field(slot, 0))
            with when(is_used):
                encode(encoder, work, observed.sources, sample, slot, end.value)
                end.value = work.ends[(slot + 1) * (encoder.stage_count + 1) - 1]
                samples[listed.value], work.slots[listed.value] = sample, slot
                listed.value += 1
            with when(is_used & remembers):
                row = observed.earlier[sample]
                state = Variable((encoder.states + row * size).address)
                with when((start <= row) & (row < sample)):
                    work.earlier[slot] = own = (row - start) // columns * width + sequence
                    state.value = records.field(own, gru.STATE).address
                copy(size, Pointer.at(state.value, np.float32), records.field(slot, gru.PREVIOUS))
        for sequence in loop(0, where(remembers, width, 0), gru.SEQUENCES):
            gru.forward(records, step * width + sequence, encoder.weights + encoder.gru)
    work.counts[STEPS], work.counts[SLOTS], work.counts[LISTED] = steps, width, listed.value
    return listed.value


@Kernel
def remember(encoder: Encoder, work: Workspace, samples: Ints) -> None:
    """After `forward`: put each listed sample's state in that row of `Encoder.states`."""
    records, size = records_of(encoder, work), encoder.size
    for index in loop(work.counts[LISTED]):
        copy(
            size,
            records.field(work.slots[index], gru.STATE),
            encoder.states + samples[index] * size,
        )


@Kernel
def backward(encoder: Encoder, work: Workspace, gradient: Floats, touched: Bytes) -> None:
    """After `forward`, and `take_deltas` for all that it listed: add to the weights' gradient."""
    records, (steps, width, listed) = (
        records_of(encoder, work),
        (work.counts[n] for n in (STEPS, SLOTS, LISTED)),
    )
    with when(encoder.gru != 0):
        gru.transpose(encoder.size, encoder.weights + encoder.gru, work.turned)
        for later in loop(steps):
            first = (steps - 1 - later) * width
            for slot in loop(first, first + width, gru.SEQUENCES):
                gru.backward(records, slot, work.turned)
            for slot in loop(first, first + width):
                with when((earlier := work.earlier[slot]) >= 0):
                    both = (records.field(each, gru.DELTA) for each in (slot, earlier))
                    for own, target in vectors_of(encoder.size, *both):
                        target[0] += own[0]
        gru.add_gradient(records, steps * width, gradient + encoder.gru)
    for index in loop(listed):
        add_gradient(encoder, work, work.slots[index], gradient, touched)


# To tiles and back.


def _squares(
    encoder: Encoder, work: Workspace, first: Value, count: Value, field: int, tile: Pointer
) -> Iterator[tuple[Value, list[Pointer], list[Pointer]]]:
    """Loop over squares of samples by units: the first unit, a row of each, and a column of each.

    At a ragged edge the last sample or unit is repeated, so the first of them is written last.
    """
    records, last = records_of(encoder, work), encoder.outputs - 1
    for start in loop(0, WIDTH, REGISTER):
        slots = [work.slots[first + minimum(start + n, count - 1)] for n in range(REGISTER)]
        with when(start < (WIDTH if field == gru.STATE else count)):
            for unit in loop(0, encoder.outputs, REGISTER):
                rows = [records.field(slot, field) + unit for slot in slots]
                columns = [
                    tile + (minimum(unit + n, last) * WIDTH + start) for n in range(REGISTER)
                ]
                rows, columns = ([at.vectors(REGISTER) for at in side] for side in (rows, columns))
                yield unit, rows, columns


def _write_backwards(targets: list[Pointer], vectors: list[Any]) -> None:
    for target, vector in zip(targets[::-1], vectors[::-1], strict=True):
        target[0] = vector


@Kernel
def give_outputs(encoder: Encoder, work: Workspace, first: Int, count: Int, units: Floats) -> None:
    """Fill a tile's inputs with the outputs of `count` listed samples, from the `first` on."""
    for _, rows, columns in _squares(encoder, work, first, count, gru.STATE, units):
        _write_backwards(columns, transposed([row[0] for row in rows]))


@Kernel
def take_deltas(encoder: Encoder, work: Workspace, first: Int, count: Int, deltas: Floats) -> None:
    """The reverse of `give_outputs`, for the deltas of the tile's inputs."""
    for unit, rows, columns in _squares(encoder, work, first, count, gru.DELTA, deltas):
        is_real = before(encoder.outputs - unit, REGISTER)
        turned = transposed([column[0] for column in columns])
        _write_backwards(rows, [where(is_real, each, 0.0) for each in turned])
