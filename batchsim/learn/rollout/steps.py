"""The machine code that steps one of batchsim's envs straight into a rollout's rows.

Recording a step costs about as much as taking it, unless the thread that stepped the lanes does it
while their data is in its cache. `_step_row` does both. The env's threads run it for each answer of
a Python policy; for the built-in policy, `play` runs it for many steps with no Python in between.
Kernel and policy are called by address, so this compiles once, whatever the task.
"""

from collections.abc import Sequence

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Int,
    Ints,
    Kernel,
    Member,
    Pointer,
    Record,
    Team,
    Value,
    Variable,
    call_address,
    in_vectors,
    loop,
    minimum,
    repeat_while,
    when,
    where,
)
from batchsim.compiler.staging.calls import copy_bytes, new_list
from batchsim.engine.kernel.calling import CHECK, FAULT, MAX_ADDRESSES, OK, RESET, STEP
from batchsim.learn.rollout.episodes import EpisodeLog, add_row

BAD_OBSERVATION = FAULT + 1
# One thread's lanes: the actor's function and table, the lanes, the rows done, and why no more.
_SHARED = ("actor", "table", "start", "stop", "done", "code")
SHARE = np.dtype([(name, np.int64) for name in _SHARED])
ROW, DONE = range(2)  # `Recording.progress`: the row that `step` is to fill, and how many it has.

_CHUNK = 4096  # Lanes stepped, then recorded.
_ADDRESS, _ROW_BYTES, _LANE_BYTES, _PLACE = range(4)


def places(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Where the rows and lanes of (T, B, ...) arrays lie. It does not keep them alive."""
    each = ((array.ctypes.data, array.strides[0], array[0, :1].nbytes) for array in arrays)
    return np.array([len(arrays), *(word for words in each for word in words)], np.int64)


class Recording(Record):
    """An env's kernel and the rollout that it fills. Arrays of any dtype go by their `places`."""

    kernel: Int
    table: Int
    log: EpisodeLog
    waits: Int  # 1 in next-step mode, where an ended lane waits for the next step to reset it.
    resets: Int  # 1 in disabled mode, where `_step_row` resets an ended lane.
    first: Bytes  # (T, B): whether the observation after each step starts an episode.
    valid: Bytes  # (T, B): whether the step after each is a real transition.
    step_outputs: Ints  # Places of what the kernel writes in a step.
    reset_outputs: Ints  # Places of what it writes in a reset.
    shown: Ints  # Places of what a reset writes over. The observation's parts come first.
    finals: Ints  # Places that keep those values from before the reset.
    parts: Int  # Of an observation.
    actions: Ints  # The place of the rollout's actions, or no place if Python records them.
    progress: Ints


@Kernel
def step(recording: Recording, call: Ints, start: Int, stop: Int, phase: Int) -> Value:
    """One step, for a Python policy. `call` lists its actions, then arrays for it to keep."""
    code, row = Variable(OK), recording.progress[ROW]
    with when(phase == CHECK):
        code.value = call_address(recording.kernel, recording.table, call, start, stop, CHECK)
    for first in loop(start, where(phase == CHECK, start, stop), _CHUNK):
        last = minimum(first + _CHUNK, stop)
        with when(code.value == OK):
            code.value = _step_row(recording, call[0], row, first, last)
        with when(code.value == OK):
            _copy(
                _row(recording.actions, row),
                call,
                recording.actions,
                recording.actions[0],
                first,
                last,
            )
            _copy(
                call + 1, _row(recording.shown, row), recording.shown, recording.parts, first, last
            )
            recording.progress[DONE] = row + 1
    return code.value


@Kernel
def play(
    team: Team,
    thread: Int,
    recording: Recording,
    shares: Ints,
    count: Int,
    end: Int,
    first_step: Int,
) -> None:
    """Take each of `count` shares up to the row `end`, with the built-in policy."""
    for index in Member(team, thread).share(count):
        share = shares + index * len(_SHARED)
        actor, table, start, stop, done, code = (share + place for place in range(len(_SHARED)))
        for _ in repeat_while(lambda: (done[0] < end) & (code[0] == OK)):  # noqa: B023
            row, lanes = done[0], (start[0], stop[0])
            actions = _row(recording.actions, row)
            code[0] = BAD_OBSERVATION
            with when(call_address(actor[0], table[0], row, *lanes, first_step + row) == 0):
                code[0] = call_address(recording.kernel, recording.table, actions, *lanes, CHECK)
            with when(code[0] == OK):
                code[0] = _step_row(recording, actions[0], row, *lanes)
            done[0] += (code[0] == OK).astype(np.int64)


def _step_row(recording: Recording, actions: Value, row: Value, start: Value, stop: Value) -> Value:
    """Step some lanes into a row, by all lanes' `actions` at that address, and count episodes.

    In disabled mode those that end are reset, so that the rows come out as in same-step mode.
    """

    def run(outputs: Pointer, phase: int) -> Value:
        call = _row(outputs, row, skip=1)
        call[0] = actions
        return call_address(recording.kernel, recording.table, call, start, stop, phase)

    code, log, before = (
        Variable(run(recording.step_outputs, STEP)),
        recording.log,
        row * recording.log.lanes,
    )
    with when(code.value == OK):
        add_row(log, row, start, stop)
        for at in in_vectors(start, stop, 32):
            ended = at(log.terminated + before)[0] | at(log.truncated + before)[0]
            # A step that only starts a new episode is no transition.
            at(recording.valid + before)[0] = ended & recording.waits.astype(np.uint8) ^ 1
            with when(recording.resets != 0):
                at(recording.first + before)[0] = ended
        with when(recording.resets != 0):
            shown = recording.shown
            _copy(_row(recording.finals, row), _row(shown, row), shown, shown[0], start, stop)
            code.value = run(recording.reset_outputs, RESET)
    return code.value


def _row(table: Pointer, row: Value, skip: int = 0) -> Pointer:
    """A list of the address of that `row` in each of some `places`, after `skip` free words."""
    addresses = new_list(MAX_ADDRESSES)
    for index in loop(table[0]):
        place = table + 1 + index * _PLACE
        addresses[skip + index] = place[_ADDRESS] + row * place[_ROW_BYTES]
    return addresses


def _copy(
    targets: Pointer, sources: Pointer, like: Pointer, count: Value, start: Value, stop: Value
) -> None:
    """Copy lanes from `count` rows to others, by address. The `places` `like` give their sizes."""
    for index in loop(count):
        size = like[1 + index * _PLACE + _LANE_BYTES]
        copy_bytes(
            targets[index] + start * size, sources[index] + start * size, (stop - start) * size
        )
