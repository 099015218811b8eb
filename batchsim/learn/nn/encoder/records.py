"""An encoder as staged code reads it, and the memory that a thread works in."""

from collections.abc import Iterator

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Floats,
    Int,
    Ints,
    Pointer,
    Record,
    Value,
    loop,
)
from batchsim.learn.nn.encoder import entries, gru
from batchsim.learn.nn.encoder.layout import (
    EncoderLayout,
)
from batchsim.learn.nn.simd import WIDTH, aligned_zeros
from batchsim.learn.nn.spaces import Spaces
from batchsim.support.machine import check_memory

STEPS, SLOTS, LISTED = range(3)


class Encoder(Record):
    """An `EncoderLayout`, with its weights and its scaling, for staged code."""

    stages: Ints
    stage_count: Int
    layers: Ints
    layer_count: Int
    places: Ints
    categories: Ints  # (numbers, 2)
    weights: Floats
    scaling: Floats
    features: Int
    outputs: Int
    size: Int  # `outputs`, padded.
    is_relu: Int  # 1 if the outputs get a ReLU, and 0 for a tanh.
    gru: Int  # Where its weights start, or 0 without one.
    states: Floats  # In training, the table that `Observed.earlier` points into.


def encoder_of(
    layout: EncoderLayout, spaces: Spaces, weights: np.ndarray, scaling: np.ndarray
) -> Encoder:
    stages, places = layout.tables()
    return Encoder(
        stages=stages,
        stage_count=len(stages),
        layers=np.array(layout.layers, np.int64),
        layer_count=len(layout.layers),
        places=places,
        categories=np.ascontiguousarray(spaces.categories.T),
        weights=weights,
        scaling=scaling,
        features=scaling.shape[1],
        outputs=layout.widths[-1],
        size=layout.size,
        is_relu=layout.plan.convolves,
        gru=layout.gru if layout.plan.remembers else 0,
        states=None,
    )


class Workspace(Record):
    units: Floats  # Of one sample, as are the deltas.
    deltas: Floats
    usual: Bytes  # For each binary input, the mean in its scaling.
    entries: Floats
    ends: Ints  # For each slot, where its entries start, then where those of each stage end.
    records: Floats  # A gru.Records. Without a GRU, the layer's outputs go straight to STATE.
    stride: Int
    slots: Ints  # Of the samples that `forward` has listed.
    earlier: Ints  # For each slot, the one whose state it started from, or -1.
    counts: Ints  # Of the group: its STEPS, the SLOTS in a step, and the samples LISTED.
    turned: Floats  # For gru.transpose.


def workspaces_for(
    layout: EncoderLayout, slots: int, count: int, learns: bool = True
) -> list[Workspace]:
    """So many of them. Unless the encoder `learns`, a sample's entries are not kept."""
    stride = gru.FIELDS * layout.size + 16  # An odd number of cache lines uses all of a cache.
    kept = 2 * layout.most_entries * (slots if learns else 1)
    needed = kept + slots * stride + 2 * layout.unit_count
    check_memory(4 * needed * count, f"working on {slots:,} observations at once")
    return [_workspace(layout, slots, stride, kept, learns) for _ in range(count)]


def _workspace(
    layout: EncoderLayout, slots: int, stride: int, kept: int, learns: bool
) -> Workspace:
    size, stages = layout.size, len(layout.layers) + len(layout.parts) - 1
    return Workspace(
        units=aligned_zeros(layout.unit_count + entries.BLOCK),
        deltas=aligned_zeros(layout.unit_count * learns),
        usual=np.zeros(layout.unit_count, np.uint8),
        entries=aligned_zeros(kept),
        ends=np.zeros((slots, stages + 1), np.int64),
        records=aligned_zeros(slots, stride),
        stride=stride,
        slots=np.zeros(slots, np.int64),
        earlier=np.zeros(slots, np.int64),
        counts=np.zeros(3, np.int64),
        turned=aligned_zeros(3 * size * size * (learns and layout.plan.remembers)),
    )


def records_of(encoder: Encoder, work: Workspace) -> gru.Records:
    return gru.Records(work.records, work.stride, encoder.size)


def vectors_of(count: Value, *pointers: Pointer) -> Iterator[list[Pointer]]:
    """Loop over `count` floats in each, a vector at a time."""
    for place in loop(0, count, WIDTH):
        yield [(each + place).vectors(WIDTH) for each in pointers]


def copy(count: Value, source: Pointer, target: Pointer) -> None:
    for given, own in vectors_of(count, source, target):
        own[0] = given[0]


def clear(count: Value, target: Pointer) -> None:
    for (own,) in vectors_of(count, target):
        own[0] = 0.0
