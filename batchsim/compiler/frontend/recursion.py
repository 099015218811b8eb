"""Functions that call themselves to a depth that depends on the lane. Each becomes a real function.

It takes its arguments, and the content of every list and object that it can reach, as words. It
gives back its result and those contents in the same place.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from batchsim.compiler import marks
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import frames
from batchsim.compiler.ir.code import NULL, Buffer, Function, Node, Space, constant, parameters
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.values import arrays
from batchsim.compiler.values.base import Choice, Closure, Ref, split
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import INT, Num, operand
from batchsim.compiler.values.trace import Ended
from batchsim.compiler.values.types import Same

_INLINED = 3  # Levels, before giving up on a depth that is a constant.
_DEEPEST = 1000  # As in Python.
_MOST_ATTEMPTS = 12


@dataclass
class _Signature:
    function: Function
    refs: list[Ref]
    merge: Merge
    takes: Any = None
    gives: Any = None


def is_needed(closure: Closure) -> bool:
    now, code = trace(), closure.code
    if code in now.findings.recursive:
        return True
    places = [place for place, frame in enumerate(now.frames) if frame.program.code is code]
    if (
        len(places) >= _INLINED
        and marks.is_users(code)
        and any(f.has_branched for f in now.frames[places[0] :])
    ):
        now.findings.recursive.add(code)
        raise Ended
    return False


def call(closure: Closure, arguments: tuple[Any, ...]) -> Any:
    now = trace()
    if now.is_handled():
        raise Unsupported("a function that calls itself cannot be inside try")
    if signature := now.recursions.get(closure.code):
        return _emit_call(
            signature, closure, arguments, Num(now.function.parameters["depth"], INT, True)
        )
    refs = _reachable((closure, arguments, *now.fields.values()), {})
    context = {name: node.type for name, node in now.function.parameters.items()}
    own = parameters(**context | {"words": "ptr", "depth": "i64"})
    function = Function("recursive", "ptr", own)
    signature = _Signature(function, list(refs), Merge(refs, since=-1, copies=False))
    signature.takes = signature.merge.loose(_state(signature, closure, arguments))
    now.recursions[closure.code], rewind = signature, now.mark()
    try:
        for _ in range(_MOST_ATTEMPTS):
            before = signature.takes, signature.gives
            _emit_function(signature)
            if before == (signature.takes, signature.gives):
                return _emit_call(signature, closure, arguments, 0)
            rewind()
    finally:
        del now.recursions[closure.code]
    raise Unsupported("this function's arguments get a new type or shape with each call")


def _reachable(value: Any, found: dict[Ref, None]) -> dict[Ref, None]:
    if isinstance(value, Ref) and value not in found:
        found[value] = None
        _reachable(trace().heap[value], found)
    for part in value.options if isinstance(value, Choice) else (split(value) or ((), ()))[1]:
        _reachable(part, found)
    return found


def _state(signature: _Signature, *values: Any) -> Same:
    heap = trace().heap
    return Same((values, *(heap[ref] for ref in signature.refs)), heap)


def _emit_function(signature: _Signature) -> None:
    now = trace()
    function = signature.function
    function.clear()
    with now.inside(function), suppress(Ended):
        now.loop_starts.append(-1)  # Its arrays outlast it, and would fill the stack.
        words = Buffer(Space.POINTER, "i64", base=function.parameters["words"])
        closure, arguments = _receive(signature, signature.takes, words)
        state = _state(signature, frames.Frame(closure, arguments).run())
        signature.gives = signature.merge.loose(signature.merge.unify(signature.gives, state))
        _send(signature, signature.gives, state, words)
        now.give_back(NULL)


def _emit_call(signature: _Signature, closure: Closure, arguments: Any, depth: Any) -> Any:
    now, merge = trace(), signature.merge
    now.require(depth < _DEEPEST, RecursionError, "maximum recursion depth exceeded")
    state = _state(signature, closure, arguments)
    signature.takes = merge.loose(merge.unify(signature.takes, state))
    size = max(len(merge.types(form)) for form in (signature.takes, signature.gives) if form)
    words = Buffer(Space.STACK, "i64", size)
    logged = len(now.events)
    _send(signature, signature.takes, state, words)
    lent = [event[1] for event in now.events[logged:] if event[0] == "read"]
    now.events += [(kind, memory) for kind in ("write", "read") for memory in lent]
    place = now.address(words, constant("i64", 0))
    context = [
        value for name, value in now.function.parameters.items() if name not in ("words", "depth")
    ]
    fault = now.call_function(signature.function, *context, place, operand(depth + 1, INT))
    now.emit(Op.PROPAGATE, "void", fault)
    arrays.forget(arrays.new_memory(Space.POINTER, INT, None, place))
    if signature.gives is None:  # So far no call has been seen to return.
        raise Ended
    return _receive(signature, signature.gives, words)[0]


def _send(signature: _Signature, form: Any, state: Same, words: Buffer) -> None:
    for place, leaf in enumerate(signature.merge.flatten(form, state.value)):
        trace().store(words, constant("i64", place), leaf)
    trace().seal(ref for copied in signature.merge.taken() for ref in copied)


def _receive(signature: _Signature, form: Any, words: Buffer) -> Any:
    now, merge = trace(), signature.merge
    kinds = enumerate(merge.types(form))
    leaves: list[Node] = [now.load(words, constant("i64", n), kind) for n, kind in kinds]
    values, *contents = merge.build(form, iter(leaves))
    copies = merge.taken()
    now.seal(copies if form is signature.takes else ())
    now.heap.update(zip(signature.refs, contents, strict=True))
    return values
