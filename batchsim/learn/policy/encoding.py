"""An encoder in a policy at work: from observations and memory to the dense stack's inputs."""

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
    when,
    where,
)
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.learn.nn.encoder import gru, passes, samples
from batchsim.learn.nn.encoder.records import Encoder, Workspace, records_of


class Encoding(Record):
    """As in `ActArguments`, the arrays have a row for each step."""

    encoder: Encoder
    work: Workspace
    sources: Ints
    decisions: Int
    agents: Int  # The decisions that share a flag in `first`.
    states: Floats  # (decisions, seats, encoder.outputs), with no rows; or None, as are the rest.
    seats: Int  # The agents who take turns, or 1.
    first: Bytes
    movers: Ints  # For each lane, the agent to move. Or None.


@Kernel
def encode(call: Encoding, row: Int, start: Int, count: Int, units: Floats) -> Value:
    """Fill a tile's inputs for `count` of a row's decisions. Gives 0 if all are allowed."""
    encoder, work, wrong = call.encoder, call.work, Variable(0)
    records, size, nothing = records_of(encoder, work), encoder.outputs, constant(0, int)
    samples.prepare(encoder, work)
    for slot in loop(count):
        decision = row * call.decisions + start + slot
        wrong.value |= samples.encode(encoder, work, call.sources, decision, slot, nothing)
        work.slots[slot] = slot
    with when(encoder.gru != 0):
        for slot in loop(count):
            lane = (row * call.decisions + start + slot) // call.agents
            own = call.states + (start + slot) * call.seats * size
            for place in loop(where(call.first[lane] != 0, call.seats * size, 0)):
                own[place] = 0.0
            state = _state_of(call, row, start + slot)
            copy_bytes(records.field(slot, gru.PREVIOUS), state, 4 * size)
        for slot in loop(0, count, gru.SEQUENCES):
            gru.forward(records, slot, encoder.weights + encoder.gru)
        for slot in loop(count):
            copy_bytes(_state_of(call, row, start + slot), records.field(slot, gru.STATE), 4 * size)
    passes.give_outputs.inline(encoder, work, nothing, count, units)
    return wrong.value


def _state_of(call: Encoding, row: Value, decision: Value) -> Pointer:
    seat = Variable(0)
    with when(call.movers.address != 0):
        seat.value = call.movers[row * call.decisions + decision]
    return call.states + (decision * call.seats + seat.value) * call.encoder.outputs
