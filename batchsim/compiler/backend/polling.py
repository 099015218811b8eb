"""Making a function's long loops and its recursion ask now and then whether to stop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.backend import interrupts, runtime
from batchsim.compiler.ir.code import FALSE, Block, Builder, Function, builder, building
from batchsim.compiler.ir.long_loops import long_loops
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.calls import give_back, new_list
from batchsim.compiler.staging.flow import Pointer, Variable, when
from batchsim.compiler.staging.values import Value

_ROUNDS = 1024  # Between two looks at the clock.


def add_polls(function: Function, wide: Function | None) -> None:
    """To a pruned function, its vectorised version, and the recursive functions that it calls."""
    if headers := long_loops(function):
        _poll_in(function, headers, _fail)
        if wide:  # It gives up, and the first of its rows that is run alone then stops.
            _poll_in(wide, long_loops(wide), lambda: give_back(Value(FALSE, bool)))
    for callee in _recursive_callees(function):
        _poll_in(callee, [callee.start, *long_loops(callee)], _fail)


def _recursive_callees(function: Function) -> list[Function]:
    found = [function]
    for caller in found:
        callees = (node.detail for node in caller.nodes() if isinstance(node.detail, Function))
        found += dict.fromkeys(x for x in callees if x.is_recursive and x not in found)
    return found[1:]


def _fail() -> None:
    builder().emit(Op.CHECK, "void", FALSE, detail=interrupts.STOPPED)


def _poll_in(function: Function, blocks: list[Block], stop: Callable[[], None]) -> None:
    """At the start of each of `blocks`, count a round, and every so often ask whether to stop."""
    must_stop = interrupts.must_stop(False)
    with building(code := Builder(function)):
        with code.in_prologue():
            rounds, watch = _counter_and_watch(function)
        for block in blocks:
            rest = Block(block.nodes, [], block.targets, block.passed)
            code.block, block.nodes = block, []
            rounds.value += 1
            with when(rounds.value & (_ROUNDS - 1) == 0, is_rare=True):
                answer = Value(code.call_function(must_stop, watch.node), bool)
                with when(answer):
                    stop()
            code.jump(rest)


class _CounterAt:
    """Like a `Variable`, in memory that outlasts the function's call."""

    def __init__(self, place: Pointer) -> None:
        self._place = place

    @property
    def value(self) -> Value:
        return self._place[0]

    @value.setter
    def value(self, new: Any) -> None:
        self._place[0] = new


def _counter_and_watch(function: Function) -> tuple[Variable | _CounterAt, Pointer]:
    """All the calls of a recursion share theirs, in the arena."""
    if function.is_recursive:
        shared = Pointer(function.parameters["arena"], np.int64) + runtime.FOR_POLLING
        return _CounterAt(shared), shared + 1
    watch = new_list(interrupts.WATCH_WORDS)
    for place in range(interrupts.WATCH_WORDS):
        watch[place] = 0
    return Variable(0), watch
