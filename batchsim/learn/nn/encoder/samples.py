"""One sample's way through an encoder's stages, and back."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from batchsim.compiler.staging import (
    Pointer,
    Value,
    Variable,
    fma,
    in_vectors,
    loop,
    maximum,
    routine,
    row_of,
    when,
    where,
)
from batchsim.learn.nn import sources
from batchsim.learn.nn.encoder import convolution, entries, gru, sparse
from batchsim.learn.nn.encoder.convolution import FILTERS
from batchsim.learn.nn.encoder.layout import (
    BINARY,
    CHOICES,
    UNITS,
    EncoderLayer,
    EncoderStage,
)
from batchsim.learn.nn.encoder.records import (
    Encoder,
    Workspace,
    clear,
    copy,
    records_of,
    vectors_of,
)
from batchsim.learn.nn.simd import filled, tanh


def _each_layer(encoder: Encoder) -> Iterator[EncoderLayer]:
    for index in loop(encoder.layer_count):
        yield row_of(EncoderLayer, encoder.layers, index)


def prepare(encoder: Encoder, work: Workspace) -> None:
    """Before `encode`, since the scaling may have changed: fill in the workspace's `usual`."""
    for index in loop(encoder.stage_count):
        stage = row_of(EncoderStage, encoder.stages, index)
        stop = stage.first + where(stage.kind == BINARY, stage.run, 0)
        for at in in_vectors(stage.first, stop, FILTERS):
            at(work.usual)[0] = (at(encoder.scaling)[0] != 0.0).astype(np.uint8)


@routine
def encode(
    encoder: Encoder, work: Workspace, table: Pointer, decision: Value, slot: Value, start: Value
) -> Value:
    """All of a sample's pass but for the GRU. Its entries are listed from `start` on.

    `table` is its `sources`. Gives a word that is 0 if the observation is allowed.
    """
    units, weights, wrong = work.units, encoder.weights, Variable(0)
    ends = work.ends + slot * (encoder.stage_count + 1)
    ends[0] = start
    for layer in _each_layer(encoder):
        outputs, step = units + layer.units, layer.width
        for place in loop(0, step, FILTERS):
            biases = (weights + (layer.biases + place)).vectors(FILTERS)[0]
            for unit in loop(place, layer.count, step):
                (outputs + unit).vectors(FILTERS)[0] = biases
    for index in loop(encoder.stage_count):
        stage, end = row_of(EncoderStage, encoder.stages, index), Variable(ends[index])
        wrong.value |= _list(encoder, work, stage, table, decision, end)
        ends[index + 1] = end.value
        layer = row_of(EncoderLayer, encoder.layers, stage.layer)
        listed = partial(entries.each_entry, work.entries, encoder.places, ends[index], end.value)
        with when(layer.window_rows == 0):
            sparse.forward(listed, layer.width, weights, units + layer.units)
        with when(layer.window_rows != 0):
            convolution.forward(listed, layer.window, weights, units)
    last = row_of(EncoderLayer, encoder.layers, encoder.layer_count - 1)
    records = records_of(encoder, work)
    with when(encoder.gru != 0):
        copy(last.width, units + last.units, records.field(slot, gru.R))
    with when(encoder.gru == 0):
        for given, own in vectors_of(
            last.width, units + last.units, records.field(slot, gru.STATE)
        ):
            own[0] = where(encoder.is_relu != 0, maximum(given[0], 0.0), tanh(given[0]))
    return wrong.value


def _list(
    encoder: Encoder,
    work: Workspace,
    stage: EncoderStage,
    table: Pointer,
    decision: Value,
    end: Variable,
) -> Value:
    """List a stage's entries. Gives a word that is 0 if they are allowed."""
    wrong, found, units = Variable(0), work.entries, work.units
    with when(stage.kind == UNITS):
        for row in loop(stage.rows):
            first = stage.first + row * stage.stride
            entries.list_units(found, end, units, first, stage.run)
    with when(stage.kind != UNITS):
        source, numbers = sources.source_of(table, stage.part), units + stage.first
        count = source.size
        is_bytes = (stage.kind == BINARY) & (source.stride == count) & (count >= entries.BLOCK)
        with when(is_bytes):
            given = Pointer.at(source.address + decision * count, np.uint8)
            entries.list_bytes(
                found, end, given, work.usual + stage.first, stage.first, count, source.is_signed
            )
        with when(~is_bytes):
            sources.convert(source, decision, 1, numbers, 0)
            with when(stage.kind == CHOICES):
                kinds = encoder.categories + 2 * stage.number
                wrong.value = entries.list_choices(found, end, numbers, count, stage.first, kinds)
            with when(stage.kind != CHOICES):
                scaling = [encoder.scaling + (n * encoder.features + stage.first) for n in range(3)]
                wrong.value = entries.list_numbers(found, end, numbers, count, stage.first, scaling)
    return wrong.value


def add_gradient(
    encoder: Encoder, work: Workspace, slot: Value, gradient: Pointer, marks: Pointer
) -> None:
    """Undo `encode`, from the deltas in the slot's record, and add to the `gradient`."""
    deltas, weights, records = work.deltas, encoder.weights, records_of(encoder, work)
    first, last = (row_of(EncoderLayer, encoder.layers, at) for at in (0, encoder.layer_count - 1))
    clear(last.units - first.units, deltas + first.units)
    with when(encoder.gru != 0):
        copy(last.width, records.field(slot, gru.R), deltas + last.units)
    with when(encoder.gru == 0):
        ends = (records.field(slot, gru.STATE), records.field(slot, gru.DELTA), deltas + last.units)
        for output, delta, own in vectors_of(last.width, *ends):
            slope = fma(output[0], -output[0], 1.0)
            slope = where(encoder.is_relu != 0, (output[0] > 0.0).astype(np.float32), slope)
            own[0] = delta[0] * slope
    for later in loop(encoder.stage_count):
        index = encoder.stage_count - 1 - later
        stage = row_of(EncoderStage, encoder.stages, index)
        layer = row_of(EncoderLayer, encoder.layers, stage.layer)
        end = work.ends + (slot * (encoder.stage_count + 1) + index)
        listed, own = (
            partial(entries.each_entry, work.entries, encoder.places, end[0], end[1]),
            deltas + layer.units,
        )
        with when(layer.window_rows == 0):
            sparse.add_gradient(listed, layer.width, own, gradient, marks)
            with when(stage.kind == UNITS):
                sparse.backward(listed, layer.width, weights, own, deltas)
        with when(layer.window_rows != 0):
            convolution.add_gradient(listed, layer.window, deltas, gradient)
            with when(stage.kind == UNITS):
                convolution.backward(listed, layer.window, weights, deltas)
    for layer in _each_layer(encoder):
        outputs, step = deltas + layer.units, layer.width
        for place in loop(0, step, FILTERS):
            sums = Variable(filled(0.0, FILTERS))
            for unit in loop(place, layer.count, step):
                sums.value += (outputs + unit).vectors(FILTERS)[0]
            (gradient + (layer.biases + place)).vectors(FILTERS)[0] += sums.value
