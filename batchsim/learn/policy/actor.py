"""The built-in policy's compiled side: from observations to actions and their probabilities.

A *decision* is one agent's turn to act in one lane.
"""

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
    call_address,
    constant,
    loop,
    minimum,
    when,
)
from batchsim.learn.nn import actions, dense, heads, inputs, noise, sources
from batchsim.learn.nn.actions import ActionLimits
from batchsim.learn.nn.dense import Network
from batchsim.learn.nn.encoder.records import Encoder
from batchsim.learn.nn.heads import Head
from batchsim.learn.nn.inputs import InputReader
from batchsim.learn.nn.simd import WIDTH, before
from batchsim.learn.policy.encoding import Encoding

ACTION_DTYPES = (np.int64, np.float32, np.float64)


class Actor(Record):
    reader: InputReader
    encoder: Encoder  # Or None.
    network: Network
    head: Head
    limits: ActionLimits
    allowed: Floats  # (2, reader.taken): the lowest and the highest of each number.


class ActArguments(Record):
    """The arrays to act on. Each has a row of decisions for each step."""

    actor: Actor
    decisions: Int  # In a row.
    agents: Int
    sources: Ints
    source_count: Int
    encode: Int  # The address of encoding.py's kernel, or 0.
    encoding: Encoding  # Or None.
    masks: Bytes  # Or None.
    actions: Int  # An address.
    action_dtype: Int  # Its place in ACTION_DTYPES.
    draws: Floats  # None when greedy, as is the next.
    log_probs: Floats
    key: Int  # This and the next two are the fields of the player's `Noise`.
    first_lane: Int
    held: Int
    scratch: Floats


def scratch_vectors(actor: Actor) -> int:
    """The size of `ActArguments.scratch`, which `_ActScratch` divides."""
    reader, network, parts = actor.reader, actor.network, actor.head.parts
    tile = reader.taken + dense.unit_count(network) + network.outputs + parts + 1
    return 2 + reader.numbers + tile + 2 * parts * reader.items


class _ActScratch:
    """The regions of `ActArguments.scratch`."""

    def __init__(self, call: ActArguments) -> None:
        actor = call.actor
        self.samples = Pointer.at(call.scratch.address, np.int64)
        numbers = call.scratch.vectors(WIDTH) + 2
        self.numbers = numbers.scalars()  # Of WIDTH decisions.
        self.taken = numbers + actor.reader.numbers
        self.units = self.taken + actor.reader.taken
        self.outputs = self.units + actor.network.outputs_at
        self.masks = self.outputs + actor.network.outputs
        self.draws = self.masks + actor.network.outputs
        self.log_probs = self.draws + actor.head.parts
        self.chosen = Pointer.at((self.log_probs + 1).address, np.float64)  # WIDTH whole actions.


@Kernel
def act(call: ActArguments, row: Int, start: Int, stop: Int, step: Int) -> Value:
    """Fill a row's lanes from `start` to `stop`. Gives 1 if an observation is not allowed, or 0."""
    actor, scratch, refused = call.actor, _ActScratch(call), Variable(0)
    items, parts = actor.reader.items, actor.head.parts
    key = noise.branch(call.key, step // call.held)
    for first in loop(start * call.agents, stop * call.agents, WIDTH):
        count, decision = minimum(stop * call.agents - first, WIDTH), row * call.decisions + first
        with when(call.encode == 0):
            _convert(call, decision, count, scratch.numbers)
        for tile in loop(0, count * items, WIDTH):
            slots = minimum(count * items - tile, WIDTH)
            scratch.samples.vectors(WIDTH)[0] = constant(list(range(WIDTH)), np.int64) + tile
            with when(call.encode == 0):
                read = (scratch.numbers, scratch.samples, slots, scratch.taken, scratch.units)
                inputs.forward(actor.reader, *read)
                refused.value |= _not_allowed(actor, scratch.taken, slots)
            with when(call.encode != 0):
                own = (call.encoding.address, row, first, count, scratch.units)
                refused.value |= call_address(call.encode, *own)
            dense.forward(actor.network, scratch.units)
            with when(call.masks.address != 0):
                outputs = actor.network.outputs
                masks = call.masks + decision * items * outputs
                inputs.read_columns(masks, outputs, scratch.samples, slots, scratch.masks)
                heads.apply_masks(actor.head, scratch.outputs, scratch.masks)
            with when(call.draws.address == 0):
                heads.mode(actor.head, scratch.outputs, scratch.draws)
            with when(call.draws.address != 0):
                counter = (call.first_lane * call.agents + first) * items + tile
                _explore(actor.head, scratch, key, counter, slots)
                sample = decision * items + tile
                _write_columns(scratch.draws, parts, slots, call.draws + sample * parts)
                _write_columns(scratch.log_probs, 1, slots, call.log_probs + sample)
            _write_columns(scratch.draws, parts, slots, scratch.chosen + tile * parts)
        actions.forward(actor.limits, scratch.numbers, count, scratch.chosen)
        _store_actions(call, scratch.chosen, decision, count)
    return (refused.value != 0).astype(np.int64)


def _convert(call: ActArguments, decision: Value, count: Value, numbers: Pointer) -> None:
    """Fill `numbers` with `count` observations from `decision` on, their parts side by side."""
    done = Variable(0)
    for index in loop(call.source_count):
        source = sources.source_of(call.sources, index)
        sources.convert(source, decision, count, numbers + done.value, call.actor.reader.numbers)
        done.value += source.size


def _not_allowed(actor: Actor, taken: Pointer, slots: Value) -> Value:
    """A bit mask of the slots in which a number is not finite, or not one of its categories."""
    columns, wrong = actor.reader.taken, Variable(0)
    for column in loop(columns):
        number, low, high = taken[column], actor.allowed[column], actor.allowed[columns + column]
        wrong.value |= (~((number >= low) & (number <= high))).bits()
    return wrong.value & before(slots).bits()


def _explore(head: Head, scratch: _ActScratch, key: Value, counter: Value, slots: Value) -> None:
    heads.forward(head, scratch.outputs)
    heads.sample(head, scratch.outputs, key, counter, slots, scratch.draws)
    scratch.log_probs[0] = heads.log_probability(head, scratch.outputs, scratch.draws)


def _write_columns(vectors: Pointer, columns: Value | int, slots: Value, table: Pointer) -> None:
    """Copy a tile's vectors into a table that has a row for each slot."""
    for column in loop(columns):
        source = (vectors + column).scalars()
        for slot in loop(slots):
            table[slot * columns + column] = source[slot].astype(table.dtype)


def _store_actions(call: ActArguments, chosen: Pointer, decision: Value, count: Value) -> None:
    """Copy `count` float64 actions to the caller's array, from row `decision` on."""
    size = call.actor.limits.size
    for index, dtype in enumerate(ACTION_DTYPES):
        with when(call.action_dtype == index):
            stored = Pointer.at(call.actions, dtype) + decision * size
            for place in loop(count * size):
                stored[place] = chosen[place].astype(dtype)
