"""Generators. `sequences` says when one pushes its items, and when it is pulled."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from batchsim.compiler import marks
from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import contexts, frames, versions
from batchsim.compiler.frontend.bytecode import program_of
from batchsim.compiler.lib.python.standard import kept_iterators
from batchsim.compiler.lib.python.standard.real_generators import Suspension
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import FrozenCell
from batchsim.compiler.values.composites import Closure
from batchsim.compiler.values.sequences import Lazy, Progress, Pull, Take, Unstarted

_DEEPEST = 20
_LEFT_IN_TRY = (
    "a generator that yields inside `with`, or before a `finally`, must be run to its end by one "
    "loop: make a list of it"
)


def made(closure: Closure, arguments: tuple[object, ...]) -> Lazy:
    """What a call of a generator function gives."""
    _refuse_endless_nesting(closure)
    if closure.code.co_varnames[:1] == (".0",):  # An expression, which calls `iter` at once.
        arguments = (sequences.begun(arguments[0]),)
    return Lazy.at(Unstarted(_key(closure), _push, _start, (closure, arguments)))


def _refuse_endless_nesting(closure: Closure) -> None:
    """Generators are always inlined, so one that calls itself must stop at a constant depth."""
    now, code = trace(), closure.code
    levels = [frame for frame in now.frames if frame.closure.code is code]
    may_vary = len(now.loop_starts) >= _DEEPEST or any(frame.has_branched for frame in levels)
    if len(levels) > _DEEPEST and may_vary:
        now.findings.recursive.add(code)  # Each level would otherwise find this out again.
    if code in now.findings.recursive:
        raise Unsupported("a generator cannot call itself to a depth that varies: return a list")


def _key(closure: Closure) -> Hashable:
    """What generators must share to be merged part by part."""
    return id(closure.code), closure.outer


def _push(take: Take, closure: Closure, arguments: tuple[object, ...]) -> object:
    """Run a generator to its end. Each `yield` calls `take`, back in the consumer's frame."""
    now, frame = trace(), frames.Frame(closure, arguments)
    below = now.frames

    def give(item: object, offset: int, top: object) -> None:
        inside, now.frames, exits = now.frames, below, len(now.exits)
        try:
            below[-1].activate()
            take(item)
        finally:
            now.frames = inside
            frame.activate()
            if len(now.exits) > exits:  # The consumer has left its loop on some path.
                _refuse_if_closing_shows(frame)

    frame.on_yield = give
    return frame.run()


def _start(closure: Closure, arguments: tuple[object, ...]) -> _Suspended:
    return _Suspended(_key(closure), 0, closure, arguments)


@dataclass(eq=False)
class _Suspended(Progress):
    """A generator that goes on at `offset`, with the frame's `state`; or at 0, with arguments."""

    FIXED = 2
    key: Hashable
    offset: int
    closure: Closure
    state: tuple[object, ...]

    def advance(self, pull: Pull) -> object:
        """Wherever this generator may be, one copy of its code goes on from there."""
        resumption = pull.shared.setdefault(self.key, _Resumption(self.key, self.closure, pull))
        assert isinstance(resumption, _Resumption)
        if not self.offset and 0 in resumption.offsets:  # A frame has only one closure.
            resumption = pull.shared[object()] = _Resumption(self.key, self.closure, pull)
        raise resumption.enter(self)


class _Resumption:
    """A run of a generator, up to its next `yield`."""

    def __init__(self, key: Hashable, closure: Closure, pull: Pull) -> None:
        self.key, self.pull, self.offsets = key, pull, set[int]()
        self.frame = frames.Frame(closure, ())
        self.frame.on_yield, self.frame.iterator = self._give, pull.iterator

    def enter(self, progress: _Suspended) -> Ended:
        """Set the current path aside, until this is called."""
        frame = self.frame
        # This stays if it raises. That ends a generator, but not an iterator that is written in C.
        self.pull.iterator.write(sequences.FINISHED if frame.is_users else sequences.INTERRUPTED)
        self.offsets.add(progress.offset)
        if progress.offset:
            return trace().leave((frame, progress.offset), progress.state)
        frame.closure, frame.slots[: len(progress.state)] = progress.closure, progress.state
        return frame.go(0)

    def __call__(self) -> object:
        control.attempt(self.pull.end, self._finish)
        return control.arrive(self)

    def _finish(self) -> object:
        result = self.frame.resume(self.offsets)
        self.pull.iterator.write(sequences.FINISHED)
        return result

    def _give(self, item: object, offset: int, top: object) -> None:
        frame = self.frame
        _refuse_if_closing_shows(frame)
        # Its variables now hold the cells, which must not have a second name here.
        cells = tuple(x if isinstance(x, FrozenCell) else None for x in frame.closure.cells)
        bare = replace(frame.closure, cells=cells, defaults=(), keyword_defaults=None)
        self.pull.iterator.write(_Suspended(self.key, offset, bare, frame.state(offset, top)))
        raise trace().leave(self, item)


@intrinsic(kept_iterators.resumed, folds=False)
def _resumed(function: FunctionType, offset: int, variables: Any, loops: Any) -> Lazy:
    closure = trace().scope.closure(function)
    if not offset:
        return made(closure, variables)
    stack = (x for loop in loops for x in (loop, None)[: versions.ITERATOR_SLOTS])
    bare = replace(closure, defaults=(), keyword_defaults=None)
    return Lazy.at(_Suspended(_key(closure), offset, bare, (*variables, *stack, None)))


def is_of_generator(progress: object) -> bool:
    is_new = isinstance(progress, Unstarted) and progress.push is _push
    return is_new or isinstance(progress, _Suspended)


def is_users(progress: Any) -> bool:
    """For one that `is_of_generator`."""
    return marks.is_users(progress.key[1].__code__)


def suspension_of(progress: Any) -> Suspension:
    """Likewise, with real values in it, and a function for its closure."""
    if isinstance(progress, Unstarted):
        return Suspension(progress.arguments[0], 0, progress.arguments[1])  # type: ignore[arg-type]
    function, offset, state = progress.closure, progress.offset, progress.state
    if not offset:
        return Suspension(function, 0, state)
    count = len(program_of(function.__code__).blocks[offset].live)
    loops = state[count : -1 : versions.ITERATOR_SLOTS]
    if not all(isinstance(loop, Iterator) for loop in loops):
        raise Unsupported("a generator that yields in the middle of a statement cannot be read")
    return Suspension(function, offset, state[:count], loops)


def _refuse_if_closing_shows(frame: frames.Frame) -> None:
    """Python closes an unfinished generator once nothing refers to it. Rules do not."""
    if frame.program.notices_closing(frame.handler) and not contexts.is_entering():
        trace().refuse(Unsupported(_LEFT_IN_TRY))
