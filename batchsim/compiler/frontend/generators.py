"""Generators. `sequences` says when one pushes its items, and when it is pulled."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import frames
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.base import FrozenCell
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Raised
from batchsim.compiler.values.sequences import Lazy, Progress, Take, Unstarted

_LEFT_IN_TRY = (
    "a generator that yields inside `try` with `finally` must be run to its end by one loop: "
    "make a list of it"
)


def made(closure: Closure, arguments: tuple[object, ...]) -> Lazy:
    """What a call of a generator function gives."""
    if closure.code.co_varnames[:1] == (".0",):  # An expression, which calls `iter` at once.
        arguments = (sequences.begun(arguments[0]),)
    return Lazy.at(Unstarted(_key(closure), _push, _start, (closure, arguments)))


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

    def advance(self, iterator: Lazy, end: Hashable) -> object:
        now, label, closure, state = trace(), object(), self.closure, self.state
        frame = frames.Frame(closure, () if self.offset else state)
        # Its variables now hold the cells, which must not have a second name here.
        cells = tuple(cell if isinstance(cell, FrozenCell) else None for cell in closure.cells)
        bare = replace(closure, cells=cells, defaults=(), keyword_defaults=None)

        def give(item: object, offset: int, top: object) -> None:
            _refuse_if_closing_shows(frame)
            iterator.write(_Suspended(self.key, offset, bare, frame.state(offset, top)))
            raise now.leave(label, item)

        def finish() -> object:
            result = frame.resume(self.offset, state) if self.offset else frame.run()
            iterator.write(sequences.FINISHED)
            return result

        frame.on_yield, frame.iterator = give, iterator
        # This stays if it raises. That ends a generator, but not an iterator that is written in C.
        iterator.write(sequences.FINISHED if frame.is_users else sequences.INTERRUPTED)
        control.attempt(end, finish)
        return control.arrive(label)


def _refuse_if_closing_shows(frame: frames.Frame) -> None:
    """Python closes an unfinished generator once nothing refers to it. Rules do not."""
    if frame.program.notices_closing(frame.handler):
        trace().refuse(Unsupported(_LEFT_IN_TRY))


def throw(error: Raised | Choice) -> Ended:
    """`Trace.throw`, for what may be StopIteration, which no generator passes on."""
    now = trace()
    options = error.options if isinstance(error, Choice) else (error,)
    stops = any(isinstance(x, Raised) and issubclass(x.kind, StopIteration) for x in options)
    frame = next((x for x in reversed(now.frames) if x.handler or x.on_yield), None)
    if not stops or frame is None or frame.handler:
        return now.throw(error)
    if isinstance(error, Choice):
        return control.for_options(error, _raise)
    if not frame.is_users:
        raise Unsupported("StopIteration could end this iterator early: give `next` a default")
    return now.throw(now.call(RuntimeError, "generator raised StopIteration"))


def _raise(error: Raised) -> None:
    raise throw(error)
