"""The driver: the machine code that Python calls to run a kernel over all lanes.

It calls the kernel by its address. So it is compiled once for all tasks, and a lane runs the very
same machine code on any number of threads.
"""

import functools
from collections.abc import Callable

import numpy as np

from batchsim.compiler.backend import interrupts
from batchsim.compiler.staging import Pointer, Value, Variable, call_address, loop, minimum, when
from batchsim.compiler.staging.calls import address_of, define, new_list
from batchsim.compiler.staging.cpython import array_data, builtin, tuple_items, without_gil
from batchsim.compiler.staging.flow import word
from batchsim.engine.kernel.calling import CHECK, FAULT, GRANULE, MAX_ADDRESSES, OK, STEP

# Below this many lanes, checking actions takes less time than waking threads.
_PARALLEL_CHECK = 16_384
# The words that tell threads their work. The last is the highest code that any has answered.
_ENTRY, _TABLE, _CALL, _LANES, _PHASE, _WORST = _WORK = range(6)


@functools.cache
def driver() -> Callable[..., int]:
    """`run(entry, table, lanes, id(actions), id(outputs), phase)`, which trusts its arguments.

    It runs `phase` on all lanes. A STEP first checks every action, and stops if one is bad.
    Through `pool.run`, which adds two arguments, it gives each thread an equal share of the lanes.
    """
    return builtin(run_lanes)


def run_lanes(argument: Callable[[int], Value], count: Value) -> Value:
    entry, table, lanes, actions, outputs, phase = map(argument, range(6))
    threads, spread = Variable(1), Variable(0)
    with when(count > 6):
        threads.value, spread.value = argument(6), argument(7)

    # Python would take longer to read six arrays' addresses than a kernel takes to step 256 lanes.
    call, (arrays, length) = new_list(MAX_ADDRESSES), tuple_items(outputs)
    call[0] = array_data(actions)
    for place in loop(length):
        call[place + 1] = array_data(arrays[place])

    code, share = Variable(OK), address_of(define(_run_share, *[word(0)] * 3))

    def run(phase: Value, is_shared: Value) -> None:
        with when(~is_shared):
            code.value = call_address(entry, table, call, 0, lanes, phase)
        with when(is_shared):
            work = new_list(len(_WORK))
            for place, value in enumerate((entry, table, call.address, lanes, phase, OK)):
                work[place] = value
            call_address(spread.value, share, work, threads.value)
            code.value = work[_WORST]

    with without_gil():
        with when(phase == STEP):
            run(word(CHECK), (threads.value > 1) & (lanes >= _PARALLEL_CHECK))
        with when(code.value == OK):
            run(phase, threads.value > 1)
    with when(code.value == FAULT):  # Ctrl-C must not keep the caller from learning of it.
        interrupts.run_handlers()
    return code.value


def _run_share(address: Value, thread: Value, threads: Value) -> None:
    work, granules = Pointer.at(address, np.int64), threads * GRANULE
    lanes = work[_LANES]
    size = (lanes + granules - 1) // granules * GRANULE
    start = minimum(size * thread, lanes)
    stop = minimum(start + size, lanes)
    code = call_address(work[_ENTRY], work[_TABLE], work[_CALL], start, stop, work[_PHASE])
    with when(code != OK):
        (work + _WORST).atomic("max", code)
