"""What each of CPython's instructions does, in every version that `versions` lists.

An instruction takes its operands off the stack before anything that may fail.
"""

from __future__ import annotations

import dis
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from dis import Instruction
from typing import TYPE_CHECKING, Any, TypeVar

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import ChangesConstant, ChangesShared, Unsupported
from batchsim.compiler.frontend import (
    attributes,
    calls,
    construction,
    contexts,
    patterns,
    starred,
    versions,
)
from batchsim.compiler.frontend.bytecode import BasicBlock, starts_yield_from, variable_steps
from batchsim.compiler.frontend.screening import CHANGES_SHARED
from batchsim.compiler.lib import operators, subscripts
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.python import iterators
from batchsim.compiler.lib.python.containers import mappings
from batchsim.compiler.lib.text import formatting
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.base import POISON, UNBOUND, FrozenCell
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Composite, Raised
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import Num
from batchsim.compiler.values.refs import Cell

if TYPE_CHECKING:
    from batchsim.compiler.frontend.frames import Frame

_F = TypeVar("_F", bound=Callable[..., object])
_NULL = object()  # CPython's empty place on the stack, as beside a function that is no method.
_SYMBOLS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}
_SYMBOLS |= {"**": "pow", "<<": "lshift", ">>": "rshift", "&": "and_", "|": "or_", "^": "xor"}
_SYMBOLS |= {"@": "matmul", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_UNARY = {"NEGATIVE": operator.neg, "POSITIVE": operator.pos, "INVERT": operator.invert}
_IGNORED = ("NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "NOT_TAKEN", "CACHE")
# By MAKE_FUNCTION's flag, the field of a Closure. Annotations have none, and are dropped.
_FUNCTION_PARTS = {8: "cells", 16: "", 4: "", 2: "keyword_defaults", 1: "defaults"}
_HANDLERS: dict[str, Callable[[Frame, Instruction], None]] = {}


@dataclass(eq=False)
class _Caught(Composite):
    """On the stack during an `except`: the exception that a bare `raise` raises again."""

    error: Raised | Choice


def execute(frame: Frame, step: Instruction, block: BasicBlock) -> None:
    name = step.opname
    if name in _HANDLERS:
        _HANDLERS[name](frame, step)
    elif "JUMP" in name or name == "SEND":
        _jump(frame, name, block)
    elif "_FAST" in name:
        for verb, slot in variable_steps(name, _arg(step)):
            if verb == "STORE":
                frame.slots[slot] = frame.stack.pop()
            else:
                frame.slots[slot] = _require_assigned(frame, frame.slots[slot], slot)
                frame.stack.append(frame.slots[slot])
    elif name not in _IGNORED:
        raise Unsupported(f"compiled code cannot use this kind of statement ({name})")


def _opcode(
    names: str, takes: int | Callable[[int], int] = 0, gives: bool = True
) -> Callable[[_F], _F]:
    """Register `function(frame, step, *operands)` for the instructions with these names.

    `takes` is how many operands are popped: a number, or a function of the instruction's argument.
    `gives` is whether the function's result is pushed.
    """

    def register(function: _F) -> _F:
        def handle(frame: Frame, step: Instruction) -> None:
            cut = len(frame.stack) - (takes(step.arg or 0) if callable(takes) else takes)
            operands, frame.stack[cut:] = frame.stack[cut:], []
            result = function(frame, step, *operands)
            if gives:
                frame.stack.append(result)

        _HANDLERS.update(dict.fromkeys(names.split(), handle))
        return function

    return register


def _arg(step: Instruction) -> int:
    """Its argument, or 0 if it takes none."""
    return step.arg or 0


def _jump(frame: Frame, name: str, block: BasicBlock) -> None:
    """Any jump. If its test depends on the lane, one path jumps and the other goes on."""
    if "_IF_" not in name:
        if name == "SEND" and not versions.HAS_END_INSTRUCTIONS:
            frame.stack.pop()
        raise frame.go(block.target)
    value, now = frame.stack.pop(), trace()
    try:
        test = operators.is_(value, None) if "NONE" in name else operators.truth(value)
    except (TypeError, AttributeError) as error:
        frame.fail(error)
        test = POISON
    test = now.unknown() if test is POISON else test
    jumps_if_true = "FALSE" not in name and "NOT_NONE" not in name
    kept = [value] if name.endswith("OR_POP") else []
    if isinstance(test, Num):
        frame.has_branched = True
        jumping, staying = now.fork(test)[:: 1 if jumps_if_true else -1]
        slots, stack = frame.slots, frame.stack

        def narrow(holds: bool) -> None:
            frame.slots = [control.narrowed(value, test, holds) for value in slots]
            frame.stack = [control.narrowed(value, test, holds) for value in stack]

        now.resume(jumping)
        narrow(jumps_if_true)
        frame.go(block.target, *(control.narrowed(x, test, jumps_if_true) for x in kept))
        now.resume(staying)
        narrow(not jumps_if_true)
    elif bool(test) == jumps_if_true:
        raise frame.go(block.target, *kept)


def _require_assigned(frame: Frame, value: object, slot: int) -> object:
    """The value of a variable. Lanes in which it has none raise UnboundLocalError."""
    if value is UNBOUND:
        message = f"the variable {frame.program.names[slot]!r} has no value here"
        is_free = slot >= len(frame.slots) - len(frame.program.code.co_freevars)
        trace().require(False, NameError if is_free else UnboundLocalError, message)
    if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
        return control.for_options(value, lambda option: _require_assigned(frame, option, slot))
    return value


def _push_callable(frame: Frame, value: object, with_null: object) -> None:
    """Push `value`, and _NULL beside it if the instruction has loaded it for a call."""
    pair = [value, _NULL] if versions.NULL_FOLLOWS_CALLABLE else [_NULL, value]
    frame.stack += pair if with_null else [value]


def is_about_to_call(stack: list[object], function: object) -> bool:
    """Whether `function` is on top, as `_push_callable` leaves it for a call."""
    first, second = (function, _NULL) if versions.NULL_FOLLOWS_CALLABLE else (_NULL, function)
    return len(stack) > 1 and stack[-1] is second and stack[-2] is first


_opcode("POP_TOP", 1, gives=False)(lambda *_: None)
_opcode("POP_ITER", versions.ITERATOR_SLOTS, gives=False)(lambda *_: None)
_opcode("END_FOR", versions.END_FOR_POPS, gives=False)(lambda *_: None)
_opcode("END_SEND", versions.ITERATOR_SLOTS + 1)(lambda frame, step, result, *_: result)
_opcode("RETURN_GENERATOR")(lambda *_: None)
_opcode("PUSH_NULL")(lambda *_: _NULL)
_opcode("LOAD_CONST LOAD_SMALL_INT")(lambda frame, step: step.argval)
_opcode("LOAD_ASSERTION_ERROR")(lambda *_: AssertionError)
_opcode("LOAD_COMMON_CONSTANT")(lambda frame, step: versions.COMMON_CONSTANTS[step.arg])
_opcode("COPY")(lambda frame, step: frame.stack[-step.arg])
_opcode("LOAD_CLOSURE")(lambda frame, step: frame.slots[step.arg])
_opcode("BUILD_TUPLE", int)(lambda frame, step, *items: items)
_opcode("BUILD_LIST", int)(lambda frame, step, *items: ListRef.of(items))
_opcode("BUILD_SLICE", int)(lambda frame, step, *parts: slice(*parts))
_opcode("BUILD_SET", int)(lambda frame, step, *items: calls.call(set, items))
_opcode("LIST_TO_TUPLE", 1)(lambda frame, step, items: calls.call(tuple, items))
_opcode("TO_BOOL", 1)(lambda frame, step, value: operators.truth(value))
_opcode("UNARY_NOT", 1)(lambda frame, step, value: _negated(operators.truth(value), True))
_opcode("IS_OP", 2)(lambda frame, step, a, b: _negated(operators.is_(a, b), step.arg))
_opcode("CONTAINS_OP", 2)(lambda frame, step, a, b: _negated(operators.contains(b, a), step.arg))
_opcode("BINARY_SLICE", 3)(lambda frame, step, x, *ends: subscripts.get_item(x, slice(*ends)))
_opcode("GET_LEN")(lambda frame, step: calls.call(len, frame.stack[-1]))
_opcode("CHECK_EXC_MATCH", 1)(
    lambda frame, step, kind: calls.call(isinstance, frame.stack[-1], kind)
)
_opcode("BUILD_STRING", int)(lambda frame, step, *pieces: formatting.joined(pieces))
_opcode("FORMAT_SIMPLE", 1)(lambda frame, step, value: formatting.formatted(value))
_opcode("FORMAT_WITH_SPEC", 2)(lambda frame, step, x, spec: formatting.formatted(x, "", spec))
_opcode("CONVERT_VALUE", 1)(
    lambda frame, step, value: formatting.formatted(value, " sra"[step.arg])
)


def _negated(flag: object, is_negated: object) -> object:
    return control.negated(flag) if is_negated and flag is not POISON else flag


@_opcode("FORMAT_VALUE", lambda arg: 2 if arg & 4 else 1)
def _format(frame: Frame, step: Instruction, value: object, spec: object = "") -> object:
    return formatting.formatted(value, ("", "s", "r", "a")[_arg(step) & 3], spec)


@_opcode("SWAP", gives=False)
def _swap(frame: Frame, step: Instruction) -> None:
    frame.stack[-1], frame.stack[-_arg(step)] = frame.stack[-_arg(step)], frame.stack[-1]


@_opcode("LOAD_FAST_AND_CLEAR")
def _take_variable(frame: Frame, step: Instruction) -> object:
    value, frame.slots[_arg(step)] = frame.slots[_arg(step)], UNBOUND
    return value


@_opcode("DELETE_FAST", gives=False)
def _delete_variable(frame: Frame, step: Instruction) -> None:
    _require_assigned(frame, frame.slots[_arg(step)], _arg(step))
    frame.slots[_arg(step)] = UNBOUND


@_opcode("MAKE_CELL", gives=False)
def _make_cell(frame: Frame, step: Instruction) -> None:
    frame.slots[_arg(step)] = Cell.holding(frame.slots[_arg(step)])


@_opcode("COPY_FREE_VARS", gives=False)
def _copy_cells(frame: Frame, step: Instruction) -> None:
    frame.slots[-_arg(step) :] = frame.closure.cells


@_opcode("LOAD_DEREF")
def _read_cell(frame: Frame, step: Instruction) -> object:
    def read(cell: Cell | FrozenCell) -> object:
        if isinstance(cell, FrozenCell):
            return calls.screened(_require_assigned(frame, cell.value, _arg(step)), step.argval)
        return cell if cell is POISON else _require_assigned(frame, cell.read(), _arg(step))

    return control.resolved(read, frame.slots[_arg(step)])


@_opcode("STORE_DEREF", 1, gives=False)
def _write_cell(frame: Frame, step: Instruction, value: object) -> None:
    if isinstance(frame.slots[_arg(step)], FrozenCell):
        raise ChangesShared(CHANGES_SHARED.format(step.argval))
    control.resolved(lambda cell: cell.write(value), frame.slots[_arg(step)])


@_opcode("DELETE_DEREF", gives=False)
def _delete_cell(frame: Frame, step: Instruction) -> None:
    _read_cell(frame, step)
    _write_cell(frame, step, UNBOUND)


@_opcode("STORE_GLOBAL", 1, gives=False)
def _write_global(frame: Frame, step: Instruction, value: object) -> None:
    name, owner = step.argval, frame.closure.outer.__globals__
    if not (cell := trace().variable(owner, name)):
        raise ChangesConstant(CHANGES_SHARED.format(name), owner, name=name)
    cell.write(value)


@_opcode("DELETE_GLOBAL", gives=False)
def _delete_global(frame: Frame, step: Instruction) -> None:
    trace().scope.global_of(frame.closure.outer, step.argval)
    _write_global(frame, step, UNBOUND)


@_opcode("LOAD_GLOBAL", gives=False)
def _read_global(frame: Frame, step: Instruction) -> None:
    value = trace().scope.global_of(frame.closure.outer, step.argval)
    _push_callable(frame, calls.screened(value, step.argval), _arg(step) & 1)


@_opcode("IMPORT_NAME", 2)
def _import(frame: Frame, step: Instruction, level: int, names: tuple[str, ...] | None) -> object:
    module = __import__(step.argval, frame.closure.outer.__globals__, None, names, level)
    return calls.screened(module, step.argval)


_opcode("IMPORT_FROM")(lambda frame, step: attributes.attribute(frame.stack[-1], step.argval))


@_opcode("LOAD_ATTR LOAD_METHOD", 1, gives=False)
def _read_attribute(frame: Frame, step: Instruction, owner: object) -> None:
    is_flagged = versions.LOAD_ATTR_LOADS_METHODS and _arg(step) & 1
    is_method = step.opname == "LOAD_METHOD" or is_flagged
    _push_callable(frame, attributes.attribute(owner, step.argval), is_method)


@_opcode("STORE_ATTR", 2, gives=False)
def _write_attribute(frame: Frame, step: Instruction, new: object, owner: object) -> None:
    attributes.set_attribute(owner, step.argval, new)


_opcode("DELETE_ATTR", 1, gives=False)(
    lambda frame, step, owner: calls.call(delattr, owner, step.argval)
)


@_opcode("LOAD_SUPER_ATTR", 3, gives=False)
def _read_inherited(
    frame: Frame, step: Instruction, _: object, kind: object, owner: object
) -> None:
    found = attributes.attribute(calls.call(super, kind, owner), step.argval)
    _push_callable(frame, found, _arg(step) & 1)


@_opcode("BINARY_SUBSCR", 2)
def _subscript(frame: Frame, step: Instruction, container: object, key: object) -> object:
    # `a[mask] += 1` is done in place, without gathering the items. It can be told by two COPYs,
    # which leave the array and the mask on the stack for the assignment.
    if len(frame.stack) > 1 and frame.stack[-2] is container and frame.stack[-1] is key:
        previous = frame.program.code.co_code[step.offset - 4 : step.offset : 2]
        is_update = all(dis.opname[opcode] == "COPY" for opcode in previous)
        if is_update and (masked := indexing.masked(container, key)):
            return masked
    return subscripts.get_item(container, key)


@_opcode("STORE_SUBSCR", 3, gives=False)
def _write_item(frame: Frame, step: Instruction, new: object, owner: object, key: object) -> None:
    subscripts.set_item(owner, key, new)


@_opcode("STORE_SLICE", 4, gives=False)
def _write_slice(frame: Frame, step: Instruction, new: object, x: object, *ends: object) -> None:
    subscripts.set_item(x, slice(*ends), new)


@_opcode("DELETE_SUBSCR", 2, gives=False)
def _delete_item(frame: Frame, step: Instruction, owner: object, key: object) -> None:
    calls.call_method(owner, "__delitem__", key)


@_opcode("BINARY_OP COMPARE_OP", 2)
def _binary(frame: Frame, step: Instruction, a: object, b: object) -> object:
    if step.opname == "COMPARE_OP":
        result = operators.binary(getattr(operator, _SYMBOLS[step.argval]), a, b)
        return operators.truth(result) if step.argrepr.startswith("bool") else result
    if step.argrepr == "[]":
        return _subscript(frame, step, a, b)
    function = getattr(operator, _SYMBOLS[step.argrepr.rstrip("=")])
    return (operators.in_place if step.argrepr.endswith("=") else operators.binary)(function, a, b)


@_opcode("UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT", 1)
def _unary(frame: Frame, step: Instruction, value: object) -> object:
    return operators.unary(_UNARY[step.opname.rpartition("_")[2]], value)


@_opcode("CALL_INTRINSIC_1", 1)
def _intrinsic(frame: Frame, step: Instruction, value: object) -> object:
    if step.argrepr == "INTRINSIC_LIST_TO_TUPLE":
        return calls.call(tuple, value)
    if step.argrepr == "INTRINSIC_UNARY_POSITIVE":
        return operators.unary(operator.pos, value)
    raise Unsupported(f"compiled code cannot use this kind of expression ({step.argrepr})")


@_opcode("BUILD_MAP", lambda arg: 2 * arg)
def _build_dict(frame: Frame, step: Instruction, *items: object) -> object:
    return calls.call(mappings.Dict, tuple(zip(items[::2], items[1::2], strict=True)))


@_opcode("BUILD_CONST_KEY_MAP", lambda arg: arg + 1)
def _build_keyed_dict(frame: Frame, step: Instruction, *items: Any) -> object:
    return calls.call(mappings.Dict, tuple(zip(items[-1], items[:-1], strict=True)))


_ADDERS = {
    "LIST_APPEND": "append",
    "LIST_EXTEND": "extend",
    "SET_ADD": "add",
    "MAP_ADD": "__setitem__",
}


def _add_to_display(frame: Frame, step: Instruction, *items: object) -> None:
    """Add to the list, set or dict that a display or comprehension is building on the stack."""
    calls.call_method(frame.stack[-_arg(step)], _ADDERS.get(step.opname, "update"), *items)


_opcode("LIST_APPEND LIST_EXTEND SET_ADD SET_UPDATE", 1, gives=False)(_add_to_display)
_opcode("MAP_ADD", 2, gives=False)(_add_to_display)


@_opcode("DICT_UPDATE DICT_MERGE", 1, gives=False)
def _unpack_mapping(frame: Frame, step: Instruction, mapping: object) -> None:
    """`**mapping`, in a display or in a call."""
    calls.call(mappings.unpack_into, frame.stack[-_arg(step)], mapping, step.opname == "DICT_MERGE")


@_opcode("UNPACK_SEQUENCE UNPACK_EX", 1, gives=False)
def _unpack(frame: Frame, step: Instruction, value: object) -> None:
    # How many names come before the starred one, and how many after it if there is one.
    before, after = _arg(step), None
    if step.opname == "UNPACK_EX":
        after, before = divmod(before, 256)

    def unpack(items: object) -> tuple[object, ...]:
        if not sequences.is_sequence(items):
            # Python takes only one item too many.
            items = sequences.collected(items if after is not None else _first(items, before + 1))
        size, wanted = sequences.length(items), before + (after or 0)
        fits = equal(size, wanted) if after is None else size >= wanted
        message = f"cannot unpack this: expected {wanted} values, got "
        trace().require(fits, ValueError, message, size)
        first = [sequences.item_at(items, index) for index in range(before)]
        if after is None:
            return tuple(first)
        middle = sequences.collected(subscripts.get_item(items, slice(before, size - after)))
        return *first, middle, *(sequences.item_at(items, size - n) for n in range(after, 0, -1))

    count = before if after is None else before + 1 + after
    frame.stack += [POISON] * count if value is POISON else control.resolved(unpack, value)[::-1]


def _first(items: object, count: int) -> object:
    return calls.call(itertools.islice, items, count)


@_opcode("KW_NAMES", gives=False)
def _name_keywords(frame: Frame, step: Instruction) -> None:
    frame.keywords = frame.program.code.co_consts[_arg(step)]


def _call(frame: Frame, step: Instruction, *operands: Any) -> object:
    function, *args = (operand for operand in operands if operand is not _NULL)
    names = args.pop() if step.opname == "CALL_KW" else frame.keywords
    frame.keywords, cut = (), len(args) - len(names)
    return calls.call(function, *args[:cut], **dict(zip(names, args[cut:], strict=True)))


_opcode("CALL", lambda arg: arg + 2)(_call)
_opcode("CALL_KW", lambda arg: arg + 3)(_call)


@_opcode(
    "CALL_FUNCTION_EX", lambda arg: 4 if versions.CALL_EX_ALWAYS_HAS_KEYWORDS else 3 + (arg & 1)
)
def _call_unpacked(frame: Frame, step: Instruction, *operands: object) -> object:
    def call(function: object, args: object, keywords: object = None) -> object:
        named = operators.known_mapping(keywords or {})
        args = args if sequences.is_sequence(args) else sequences.collected(args)
        if (items := sequences.known_items(args)) is None:
            return starred.call(function, args, named)
        return calls.call(function, *items, **named)

    given = [operand for operand in operands if operand is not _NULL]
    return POISON if any(x is POISON for x in given) else control.resolved(call, *given)


@_opcode("MAKE_FUNCTION", lambda arg: 1 + arg.bit_count())
def _make_function(frame: Frame, step: Instruction, *operands: Any) -> Closure:
    closure = Closure(operands[-1], frame.closure.outer)
    flags = [flag for flag in (1, 2, 4, 8) if _arg(step) & flag]
    for flag, part in zip(flags, operands, strict=False):
        closure = _with_part(closure, flag, part)
    return closure


@_opcode("SET_FUNCTION_ATTRIBUTE", 2)
def _set_function_part(frame: Frame, step: Instruction, part: object, closure: Closure) -> Closure:
    return _with_part(closure, _arg(step), part)


def _with_part(closure: Closure, flag: int, part: Any) -> Closure:
    if not (name := _FUNCTION_PARTS[flag]):
        return closure
    if name == "keyword_defaults":
        part = operators.known_mapping(part)
    return replace(closure, **{name: part})


@_opcode("RETURN_VALUE", 1)
def _return(frame: Frame, step: Instruction, value: object) -> None:
    raise frame.give_back(value)


_opcode("RETURN_CONST")(lambda frame, step: _return(frame, step, step.argval))


@_opcode("YIELD_VALUE", 1)
def _yield(frame: Frame, step: Instruction, item: object) -> None:
    """The expression's value is None, since rules cannot `send`."""
    assert frame.on_yield is not None
    frame.on_yield(item, step.offset + 2, None)


@_opcode("GET_ITER GET_YIELD_FROM_ITER", 1, gives=False)
def _start_iterating(frame: Frame, step: Instruction, items: object) -> None:
    """A sequence stands for its own iterator. A `yield from` is run to its end here."""
    if starts_yield_from(step):
        give, source = frame.on_yield, sequences.pulled(items) if frame.iterator else items
        assert give is not None
        value = sequences.for_each(source, lambda item: give(item, step.offset, source))
    else:
        value = sequences.begun(items)
    frame.stack += [value, *[_NULL] * (versions.ITERATOR_SLOTS - 1)]


@_opcode("RAISE_VARARGS", int)
def _raise(frame: Frame, step: Instruction, *operands: Any) -> None:
    handled = [item.error for item in frame.stack if isinstance(item, _Caught)]
    if not operands and not handled:
        raise Unsupported("a bare raise must be inside its except")
    error = control.resolved(construction.raised, operands[0]) if operands else handled[-1]
    if isinstance(error, Raised) and issubclass(error.kind, Unsupported):  # From an overload.
        raise error.kind(*error.args)
    raise Ended() if error is POISON else iterators.throw(error)


_opcode("RERAISE", 1)(_raise)


@_opcode("PUSH_EXC_INFO", 1, gives=False)
def _enter_handler(frame: Frame, step: Instruction, error: Raised | Choice) -> None:
    frame.stack += [_Caught(error), error]


_opcode("POP_EXCEPT", 1, gives=False)(lambda *_: None)


@_opcode("BEFORE_WITH", 1, gives=False)
def _enter_context(frame: Frame, step: Instruction, manager: object) -> None:
    leave = contexts.method_of(manager, "__exit__")
    frame.stack += [leave, calls.call(contexts.method_of(manager, "__enter__"))]


@_opcode("LOAD_SPECIAL", 1, gives=False)
def _read_context_method(frame: Frame, step: Instruction, manager: object) -> None:
    _push_callable(frame, contexts.method_of(manager, step.argrepr), True)


@_opcode("WITH_EXCEPT_START")
def _leave_context(frame: Frame, step: Instruction) -> object:
    *below, _offset, _caught, error = frame.stack
    return contexts.leave(context_exit(below), error)


def context_exit(stack: list[object]) -> object:
    """The `__exit__` of the `with` whose body starts with this stack."""
    return stack[-2] if stack[-1] is _NULL else stack[-1]


_opcode("MATCH_SEQUENCE")(lambda frame, step: patterns.is_sequence(frame.stack[-1]))
_opcode("MATCH_MAPPING")(lambda frame, step: patterns.is_mapping(frame.stack[-1]))
_opcode("MATCH_KEYS")(lambda frame, step: calls.call(patterns.values_at, *frame.stack[-2:]))
_opcode("MATCH_CLASS", 3)(lambda frame, step, *operands: patterns.fields(*operands, _arg(step)))
