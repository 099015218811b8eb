"""Functions that call themselves to a depth that depends on the lane. Each becomes a real function.

It takes its arguments, and the content of every list and object that it can reach, as words. It
gives back its result and those contents in the same place.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from batchsim.compiler import marks
from batchsim.compiler.backend import stack
from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import frames
from batchsim.compiler.ir.code import NULL, Buffer, Function, Space, constant, parameters
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values import arrays
from batchsim.compiler.values.base import AbstractValue, parts_of
from batchsim.compiler.values.composites import Closure
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Num, Size, operand
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.trace import OutOfReach
from batchsim.compiler.values.types import AbstractType, Known

_INLINED = 3  # Levels of calls that are run in place, in case the depth proves to be a constant.
_DEEPEST = 1000  # As in Python.
_MOST_FRAMES = 60  # Past so many calls in place, even a depth that is a constant takes real ones.
_MOST_ATTEMPTS = 12
# Where its arguments are, how many calls are under way, and how far down the stack may be used.
_OWN_PARAMETERS = {"words": "ptr", "depth": "i64", "lowest": "i64"}


@dataclass
class Recursion:
    function: Function
    refs: list[Ref]
    """Every list, object and cell that it can reach."""
    merge: Merge
    takes: AbstractType
    """The type of its arguments and those Refs' contents, at every call so far."""
    gives: AbstractType | None = None
    """Likewise of its result, once a call has been seen to return."""


def is_needed(closure: Closure) -> bool:
    """Whether a call of `closure` must be a real call, and cannot be run in place.

    When that is first found out, the path ends, and the next attempt at compiling knows it.
    """
    now, code = trace(), closure.code
    places = [place for place, frame in enumerate(now.frames) if frame.closure.code is code]
    if code in now.findings.recursive:
        if places and code not in now.recursions:
            raise Ended
        return True
    is_deep = len(places) >= _INLINED and marks.is_users(code)
    if is_deep and (
        len(now.frames) > _MOST_FRAMES or any(each.has_branched for each in now.frames[places[0] :])
    ):
        now.findings.recursive.add(code)
        raise Ended
    return False


def call(closure: Closure, arguments: tuple[object, ...]) -> object:
    """Emit a real call. The outermost one also emits the function."""
    now = trace()
    if now.is_handled():
        raise Unsupported("a function that calls itself cannot be inside try")
    if recursion := now.recursions.get(closure.code):
        return _emit_call(recursion, closure, arguments)
    used = now.findings.recursions_use.setdefault(closure.code.co_qualname, set())
    rewind, outer = now.mark(), set(now.heap)
    while True:
        try:
            return _emit_both(closure, arguments, used)
        except OutOfReach as missing:
            used.add(missing.args[0])
            if now.variables[missing.args[0]] not in outer:
                raise  # The function that calls it needs this too.
            rewind()


def _emit_both(closure: Closure, arguments: tuple[object, ...], used: set[object]) -> object:
    """The function and a call of it. Of the lane's variables, it can reach only those `used`."""
    now = trace()
    cells = [now.variable_at(key) for key in now.variables if key in used]
    cells += now.named_cells.values() if now.options.process is None else ()
    refs = _reachable((closure, arguments, *cells), {})
    context = {name: node.type for name, node in now.function.parameters.items()}
    own = parameters(**context | _OWN_PARAMETERS)
    merge = Merge(refs, since=-1, may_copy=False)
    takes = _state(refs, closure, arguments).generalised(merge)
    recursion = Recursion(Function("recursive", "ptr", own), list(refs), merge, takes)
    now.recursions[closure.code], rewind = recursion, now.mark()
    try:
        for _ in range(_MOST_ATTEMPTS):  # Until the types are wide enough for every call.
            before = recursion.takes, recursion.gives
            _emit_function(recursion)
            if before == (recursion.takes, recursion.gives):
                return _emit_call(recursion, closure, arguments)
            rewind()
    finally:
        del now.recursions[closure.code]
    raise Unsupported("this function's arguments get a new type or shape with each call")


def _reachable(value: object, found: dict[Ref, None]) -> dict[Ref, None]:
    """Add every unboxed Ref in `value` to `found`, which serves as an ordered set."""
    if isinstance(value, Ref):
        if value.box:
            value.escape()
        if value.box or value in found:
            return found
        trace().findings.boxes.note_unboxed(value)
        found[value] = None
    for part in value.parts() if isinstance(value, AbstractValue) else parts_of(value) or ():
        _reachable(part, found)
    return found


def _state(refs: Iterable[Ref], *values: object) -> Known:
    """What crosses a call or a return: the `values`, then the content of each Ref."""
    heap = trace().heap
    return Known((values, *(heap[ref] for ref in refs)), heap)


def _emit_function(recursion: Recursion) -> None:
    now, function, merge = trace(), recursion.function, recursion.merge
    function.clear()
    with now.inside(function), suppress(Ended):
        # As if inside a loop, so that the arrays that it passes on go to the arena, not the stack.
        now.loop_starts.append(-1)
        words = Buffer(Space.POINTER, "i64", base=function.parameters["words"])
        closure, arguments = _receive(recursion, recursion.takes, words)
        now.seal(merge.take_copies())  # A change to one would not reach the caller's original.
        state = _state(recursion.refs, frames.Frame(closure, arguments).run())
        recursion.gives = merge.unify(recursion.gives, state).generalised(merge)
        _send(recursion, recursion.gives, state, words)
        now.give_back(NULL)


def _emit_call(recursion: Recursion, closure: Closure, arguments: object) -> object:
    now, merge, own = trace(), recursion.merge, trace().function.parameters
    depth: Size = Num(own["depth"], INT, True) if now.is_recursive else 0
    lowest = own["lowest"] if now.is_recursive else stack.lowest_address()
    now.require(depth < _DEEPEST, RecursionError, "maximum recursion depth exceeded")
    state = _state(recursion.refs, closure, arguments)
    recursion.takes = merge.unify(recursion.takes, state).generalised(merge)
    size = max(len(kind.leaf_types(merge)) for kind in (recursion.takes, recursion.gives) if kind)
    words = Buffer(Space.STACK, "i64", size)
    _send(recursion, recursion.takes, state, words)
    place = now.address(words)
    has_room = Num(now.cast("ptrtoint", place, "i64"), INT) > Num(lowest, INT)  # type: ignore[operator]
    now.require(has_room, RecursionError, "these calls nest too deep for this thread's stack")
    context = [node for name, node in own.items() if name not in _OWN_PARAMETERS]
    fault = now.call_function(recursion.function, *context, place, operand(depth + 1, INT), lowest)
    now.emit(Op.PROPAGATE, "void", fault)
    arrays.forget(arrays.new_memory(Space.POINTER, INT, None, place))
    if recursion.gives is None:
        raise Ended
    (result,) = _receive(recursion, recursion.gives, words)
    merge.take_copies()
    return result


def _send(recursion: Recursion, kind: AbstractType, state: Known, words: Buffer) -> None:
    """Store the leaves of `state` in `words`, for `_receive` on the other side of a call."""
    for place, leaf in enumerate(recursion.merge.flatten(kind, state.value)):
        trace().store(words, constant("i64", place), leaf)
    trace().seal(ref for originals in recursion.merge.take_originals() for ref in originals)


def _receive(recursion: Recursion, kind: AbstractType, words: Buffer) -> Any:
    """Load what `_send` stored: update the Refs' contents, and give the other values."""
    now, merge = trace(), recursion.merge
    types = enumerate(kind.leaf_types(merge))
    leaves = [now.load(words, constant("i64", place), leaf) for place, leaf in types]
    values, *contents = kind.build(iter(leaves), merge)
    now.heap.update(zip(recursion.refs, contents, strict=True))
    return values
