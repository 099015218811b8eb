"""The built-in policy's compiled side: from observations to actions and their probabilities.

A *decision* is one agent's turn to act in one lane.
"""

import functools

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Doubles,
    Floats,
    Int,
    Ints,
    Kernel,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    call_address,
    constant,
    loop,
    maximum,
    minimum,
    when,
    where,
)
from batchsim.compiler.staging.simd import WIDTH, before, half_to_single
from batchsim.learn.nn import distribution, noise
from batchsim.learn.nn.distribution import Head, part_count
from batchsim.learn.nn.inputs import Reader, read_columns, read_inputs
from batchsim.learn.nn.network import Network, forward, unit_count

SHORT_OF_ONE = 1 - 2.0**-20  # So that a budget still holds once actions are float32, and summed.


class Actor(Record):
    reader: Reader
    network: Network
    head: Head
    box: Doubles  # As `Policy.box`.
    allowed: Floats  # (2, reader.taken): the lowest and the highest of each number.
    present: Ints  # Or None.
    budget: Real  # Or infinity.


class Call(Record):
    """The arrays to act on. Each has a row of decisions for each step."""

    actor: Actor
    decisions: Int  # In a row.
    agents: Int
    sources: Ints  # For each part: its converter, its address, and its bytes and numbers in one.
    source_count: Int
    masks: Bytes  # Or None.
    actions: Int  # The address of int64 or float32.
    draws: Floats  # None when greedy, as is the next.
    log_probs: Floats
    key: Int
    first_lane: Int
    held: Int
    scratch: Floats


def scratch_vectors(actor: Actor) -> int:
    """The size of `Call.scratch`, which `_Scratch` divides."""
    reader, network, parts = actor.reader, actor.network, part_count(actor.head)
    tile = reader.taken + unit_count(network) + network.outputs + parts + 1
    return 2 + reader.numbers + tile + 2 * parts * reader.items


class _Scratch:
    def __init__(self, call: Call) -> None:
        actor = call.actor
        self.samples = Pointer.at(call.scratch.address, np.int64)
        numbers = call.scratch.vectors(WIDTH) + 2
        self.numbers = numbers.scalars()  # Of WIDTH decisions.
        self.taken = numbers + actor.reader.numbers
        self.units = self.taken + actor.reader.taken
        self.outputs = self.units + actor.network.outputs_at
        self.masks = self.outputs + actor.network.outputs
        self.draws = self.masks + actor.network.outputs
        self.log_probs = self.draws + part_count(actor.head)
        self.chosen = Pointer.at((self.log_probs + 1).address, np.float64)  # WIDTH whole actions.


@Kernel
def act(call: Call, row: Int, start: Int, stop: Int, step: Int) -> Value:
    """Fill a row's lanes from `start` to `stop`. Gives 1 if an observation is not allowed, or 0."""
    actor, scratch, refused = call.actor, _Scratch(call), Variable(0)
    items, parts = actor.reader.items, part_count(actor.head)
    key = noise.branch(call.key, step // call.held)
    for first in loop(start * call.agents, stop * call.agents, WIDTH):
        count, decision = minimum(stop * call.agents - first, WIDTH), row * call.decisions + first
        _convert(call, decision, count, scratch.numbers)
        for tile in loop(0, count * items, WIDTH):
            slots = minimum(count * items - tile, WIDTH)
            scratch.samples.vectors(WIDTH)[0] = constant(list(range(WIDTH)), np.int64) + tile
            read_inputs(
                actor.reader, scratch.numbers, scratch.samples, slots, scratch.taken, scratch.units
            )
            refused.value |= _not_allowed(actor, scratch.taken, slots)
            forward(actor.network, scratch.units)
            with when(call.masks.address != 0):
                outputs = actor.network.outputs
                masks = call.masks + decision * items * outputs
                read_columns(masks, outputs, scratch.samples, slots, scratch.masks)
                distribution.apply_masks(actor.head, scratch.outputs, scratch.masks)
            with when(call.draws.address == 0):
                distribution.choose_best(actor.head, scratch.outputs, scratch.draws)
            with when(call.draws.address != 0):
                counter = (call.first_lane * call.agents + first) * items + tile
                _explore(actor.head, scratch, key, counter, slots)
                sample = decision * items + tile
                _write_columns(scratch.draws, parts, slots, call.draws + sample * parts)
                _write_columns(scratch.log_probs, 1, slots, call.log_probs + sample)
            _write_columns(scratch.draws, parts, slots, scratch.chosen + tile * parts)
        _write_actions(call, scratch, decision, count)
    return (refused.value != 0).astype(np.int64)


@functools.cache
def converter(dtype: np.dtype) -> Kernel:
    """`_to_numbers` for a part of this dtype."""
    return Kernel(_to_numbers, dtype.name)


def _to_numbers(dtype: str, source: Int, size: Int, count: Int, target: Floats, step: Int) -> None:
    stored, whole = {"bool": "uint8", "float16": "uint16"}.get(dtype, dtype), size // 8 * 8
    widened = half_to_single if dtype == "float16" else lambda entries: entries.astype(np.float32)
    for row in loop(count):
        entries, numbers = Pointer.at(source, stored) + row * size, target + row * step
        for block in loop(size // 8):
            numbers.vectors(8)[block] = widened(entries.vectors(8)[block])
        for entry in loop(whole, size):
            numbers[entry] = widened(entries[entry])


def _convert(call: Call, decision: Value, count: Value, numbers: Pointer) -> None:
    done = Variable(0)
    for index in loop(call.source_count):
        entry, address, stride, size = (call.sources[index * 4 + w] for w in range(4))
        target, step = (numbers + done.value).address, call.actor.reader.numbers
        call_address(entry, address + decision * stride, size, count, target, step)
        done.value += size


def _not_allowed(actor: Actor, taken: Pointer, slots: Value) -> Value:
    """A bit for each slot."""
    columns, wrong = actor.reader.taken, Variable(0)
    for column in loop(columns):
        number, low, high = taken[column], actor.allowed[column], actor.allowed[columns + column]
        wrong.value |= (~((number >= low) & (number <= high))).bits()
    return wrong.value & before(slots).bits()


def _explore(head: Head, scratch: _Scratch, key: Value, counter: Value, slots: Value) -> None:
    for part in loop(head.gaussians):
        part_key, target = noise.branch(key, part), (scratch.draws + part).scalars()
        for slot in loop(slots):
            target[slot] = noise.normal(noise.branch(part_key, counter + slot))
    counters = constant(list(range(WIDTH)), np.int64) + counter
    for part in loop(head.softmaxes):
        scratch.draws[part] = noise.uniform(noise.branch(noise.branch(key, part), counters))
    distribution.normalise_logits(head, scratch.outputs)
    distribution.draw(head, scratch.outputs, scratch.draws)
    scratch.log_probs[0] = distribution.log_probability(head, scratch.outputs, scratch.draws)


def _write_columns(vectors: Pointer, columns: Value | int, slots: Value, table: Pointer) -> None:
    for column in loop(columns):
        source = (vectors + column).scalars()
        for slot in loop(slots):
            table[slot * columns + column] = source[slot].astype(table.dtype)


def _write_actions(call: Call, scratch: _Scratch, decision: Value, count: Value) -> None:
    """Move `count` decisions' draws into the box and the budget, and store them."""
    actor, chosen = call.actor, scratch.chosen
    parts = part_count(actor.head)
    size = parts * actor.reader.items
    for entry in loop(size):
        centre, radius, low, high = (actor.box[row * size + entry] for row in range(4))
        for place in loop(entry, count * size, size):
            chosen[place] = minimum(maximum(centre + radius * chosen[place], low), high)
        with when(actor.present.address != 0):
            flags, idle = scratch.numbers + actor.present[entry // parts], _idle(low, high)
            for index in loop(count):
                place = index * size + entry
                chosen[place] = where(flags[index * actor.reader.numbers] == 0, idle, chosen[place])
    with when(actor.budget < np.inf):
        for first in loop(0, count * size, size):
            spent = Variable(constant(0.0, np.float64))
            for place in loop(first, first + size):
                spent.value += abs(chosen[place])
            share = minimum(actor.budget * SHORT_OF_ONE / spent.value, 1.0)
            for place in loop(first, first + size):
                chosen[place] *= share
    for dtype, parts_of_kind in (
        (np.int64, actor.head.softmaxes),
        (np.float32, actor.head.gaussians),
    ):
        with when(parts_of_kind > 0):
            actions = Pointer.at(call.actions, dtype) + decision * size
            for place in loop(count * size):
                actions[place] = chosen[place].astype(dtype)


def _idle(low: Value, high: Value) -> Value:
    """The action nearest to 0."""
    return minimum(maximum(low, 0.0), high)
