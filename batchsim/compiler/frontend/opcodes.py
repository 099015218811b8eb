"""What each of CPython's instructions does, in every version that `versions` lists.

An instruction takes its operands off the stack before anything that may fail.
"""

import dis
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend import attributes, calls, versions
from batchsim.compiler.frontend.bytecode import BasicBlock, variable_steps
from batchsim.compiler.frontend.scope import PYTEST_PREFIX
from batchsim.compiler.frontend.screening import CHANGES_SHARED
from batchsim.compiler.lib import messages, operators, subscripts
from batchsim.compiler.lib.numpy import indexing
from batchsim.compiler.lib.python import mappings
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.base import POISON, UNBOUND, FrozenCell
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Composite, Raised, Text
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import Num
from batchsim.compiler.values.refs import Cell

_NULL = object()
_SYMBOLS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}
_SYMBOLS |= {"**": "pow", "<<": "lshift", ">>": "rshift", "&": "and_", "|": "or_", "^": "xor"}
_SYMBOLS |= {"@": "matmul", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_UNARY = {"NEGATIVE": operator.neg, "POSITIVE": operator.pos, "INVERT": operator.invert}
_IGNORED = ("NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "NOT_TAKEN", "CACHE")
_FUNCTION_PARTS = {8: "cells", 16: "", 4: "", 2: "keyword_defaults", 1: "defaults"}
_HANDLERS: dict[str, Callable[..., None]] = {}


@dataclass(eq=False)
class _Handling(Composite):
    error: Any


def execute(frame: Any, step: dis.Instruction, block: BasicBlock) -> None:
    name = step.opname
    if name in _HANDLERS:
        _HANDLERS[name](frame, step)
    elif "JUMP" in name or name == "SEND":
        _jump(frame, name, block)
    elif "_FAST" in name:
        for verb, slot in variable_steps(step):
            if verb == "STORE":
                frame.slots[slot] = frame.stack.pop()
            else:
                frame.slots[slot] = _bound(frame, frame.slots[slot], slot)
                frame.stack.append(frame.slots[slot])
    elif name not in _IGNORED:
        raise Unsupported(f"rules cannot use this kind of statement ({name})")


def _on(names: str, takes: Any = 0, gives: bool = True) -> Callable[[Any], Any]:
    """Register `function(frame, step, *operands)`. `takes` is a number, or a function of `arg`."""

    def register(function: Callable[..., Any]) -> Any:
        def handle(frame: Any, step: dis.Instruction) -> None:
            cut = len(frame.stack) - (takes(step.arg) if callable(takes) else takes)
            operands, frame.stack[cut:] = frame.stack[cut:], []
            result = function(frame, step, *operands)
            if gives:
                frame.stack.append(result)

        _HANDLERS.update(dict.fromkeys(names.split(), handle))
        return function

    return register


def _jump(frame: Any, name: str, block: BasicBlock) -> None:
    if "_IF_" not in name:
        if name == "SEND" and not versions.HAS_END_INSTRUCTIONS:
            frame.stack.pop()
        raise frame.go(block.target)
    value, now = frame.stack.pop(), trace()
    try:
        test = operators.is_(value, None) if "NONE" in name else operators.truth(value)
    except (TypeError, AttributeError) as error:
        now.refuse(error)
        test = POISON
    test = now.unknown() if test is POISON else test
    jumps_if_true = "FALSE" not in name and "NOT_NONE" not in name
    kept = [value] if name.endswith("OR_POP") else []
    if isinstance(test, Num):
        frame.has_branched = True
        jumping, staying = now.fork(test)[:: 1 if jumps_if_true else -1]
        slots = frame.slots
        now.resume(jumping)
        frame.slots = [control.narrowed(slot, test, jumps_if_true) for slot in slots]
        frame.go(block.target, *(control.narrowed(x, test, jumps_if_true) for x in kept))
        now.resume(staying)
        frame.slots = [control.narrowed(slot, test, not jumps_if_true) for slot in slots]
    elif bool(test) == jumps_if_true:
        raise frame.go(block.target, *kept)


def _bound(frame: Any, value: Any, slot: int) -> Any:
    if value is UNBOUND:
        message = f"the variable {frame.program.names[slot]!r} has no value here"
        trace().require(False, UnboundLocalError, message)
    if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
        return control.for_options(value, lambda option: _bound(frame, option, slot))
    return value


def _push_callable(frame: Any, value: Any, with_null: Any) -> None:
    pair = [value, _NULL] if versions.NULL_FOLLOWS_CALLABLE else [_NULL, value]
    frame.stack += pair if with_null else [value]


_on("POP_TOP", 1, gives=False)(lambda *_: None)
_on("POP_ITER", versions.ITERATOR_SLOTS, gives=False)(lambda *_: None)
_on("END_FOR", versions.END_FOR_POPS, gives=False)(lambda *_: None)
_on("END_SEND", versions.ITERATOR_SLOTS + 1)(lambda *_: None)
_on("RETURN_GENERATOR")(lambda *_: None)
_on("PUSH_NULL")(lambda *_: _NULL)
_on("LOAD_CONST LOAD_SMALL_INT")(lambda frame, step: step.argval)
_on("LOAD_ASSERTION_ERROR")(lambda *_: AssertionError)
_on("LOAD_COMMON_CONSTANT")(lambda frame, step: versions.COMMON_CONSTANTS[step.arg])
_on("COPY")(lambda frame, step: frame.stack[-step.arg])
_on("LOAD_CLOSURE")(lambda frame, step: frame.slots[step.arg])
_on("BUILD_TUPLE", int)(lambda frame, step, *items: items)
_on("BUILD_LIST", int)(lambda frame, step, *items: ListRef.of(items))
_on("BUILD_SLICE", int)(lambda frame, step, *parts: slice(*parts))
_on("BUILD_SET", int)(lambda frame, step, *items: calls.call(mappings.Set, items))
_on("LIST_TO_TUPLE", 1)(lambda frame, step, items: calls.call(tuple, items))
_on("TO_BOOL", 1)(lambda frame, step, value: operators.truth(value))
_on("UNARY_NOT", 1)(lambda frame, step, value: _negated(operators.truth(value), True))
_on("IS_OP", 2)(lambda frame, step, a, b: _negated(operators.is_(a, b), step.arg))
_on("CONTAINS_OP", 2)(lambda frame, step, a, b: _negated(operators.contains(b, a), step.arg))
_on("BINARY_SLICE", 3)(lambda frame, step, x, *ends: subscripts.get_item(x, slice(*ends)))
_on("STORE_SLICE", 4, False)(
    lambda frame, step, new, x, *ends: subscripts.set_item(x, slice(*ends), new)
)
_on("DELETE_SUBSCR", 2, False)(lambda frame, step, x, key: calls.call_method(x, "__delitem__", key))
_on("STORE_ATTR", 2, False)(
    lambda frame, step, new, x: attributes.set_attribute(x, step.argval, new)
)
_on("STORE_SUBSCR", 3, False)(lambda frame, step, new, x, key: subscripts.set_item(x, key, new))
_on("GET_LEN")(lambda frame, step: calls.call(len, frame.stack[-1]))
_on("MATCH_SEQUENCE")(
    lambda frame, step: calls.call(isinstance, frame.stack[-1], (tuple, list, range))
)
_on("CHECK_EXC_MATCH", 1)(lambda frame, step, kind: calls.call(isinstance, frame.stack[-1], kind))
_on("BUILD_STRING", int)(lambda frame, step, *pieces: messages.joined(pieces))
_on("FORMAT_SIMPLE", 1)(lambda frame, step, value: messages.formatted(value))
_on("FORMAT_WITH_SPEC", 2)(lambda frame, step, value, spec: messages.formatted(value, "", spec))
_on("CONVERT_VALUE", 1)(lambda frame, step, value: messages.formatted(value, " sra"[step.arg]))


def _negated(flag: Any, is_negated: Any) -> Any:
    return control.negated(flag) if is_negated and flag is not POISON else flag


@_on("FORMAT_VALUE", lambda arg: 2 if arg & 4 else 1)
def _format(frame: Any, step: Any, value: Any, spec: Any = "") -> str | Text:
    return messages.formatted(value, ("", "s", "r", "a")[step.arg & 3], spec)


@_on("SWAP", gives=False)
def _swap(frame: Any, step: Any) -> None:
    frame.stack[-1], frame.stack[-step.arg] = frame.stack[-step.arg], frame.stack[-1]


@_on("LOAD_FAST_AND_CLEAR")
def _take_variable(frame: Any, step: Any) -> Any:
    value, frame.slots[step.arg] = frame.slots[step.arg], UNBOUND
    return value


@_on("DELETE_FAST", gives=False)
def _delete_variable(frame: Any, step: Any) -> None:
    frame.slots[step.arg] = UNBOUND


@_on("MAKE_CELL", gives=False)
def _make_cell(frame: Any, step: Any) -> None:
    frame.slots[step.arg] = Cell.holding(frame.slots[step.arg])


@_on("COPY_FREE_VARS", gives=False)
def _copy_cells(frame: Any, step: Any) -> None:
    frame.slots[-step.arg :] = frame.closure.cells


@_on("LOAD_DEREF")
def _read_cell(frame: Any, step: Any) -> Any:
    def read(cell: Any) -> Any:
        if isinstance(cell, FrozenCell):
            return calls.screened(cell.value, step.argval)
        return cell if cell is POISON else _bound(frame, cell.read(), step.arg)

    return control.resolved(read, frame.slots[step.arg])


@_on("STORE_DEREF", 1, gives=False)
def _write_cell(frame: Any, step: Any, value: Any) -> None:
    if isinstance(frame.slots[step.arg], FrozenCell):
        raise Forbidden(CHANGES_SHARED.format(step.argval))
    control.resolved(lambda cell: cell.write(value), frame.slots[step.arg])


@_on("STORE_GLOBAL", 1, gives=False)
def _write_global(frame: Any, step: Any, value: Any) -> None:
    raise Forbidden(CHANGES_SHARED.format(step.argval))


@_on("LOAD_GLOBAL", gives=False)
def _read_global(frame: Any, step: Any) -> None:
    if step.argval.startswith(PYTEST_PREFIX):
        raise AssertionError
    value = trace().scope.global_of(frame.closure.outer, step.argval)
    _push_callable(frame, calls.screened(value, step.argval), step.arg & 1)


@_on("IMPORT_NAME", 2)
def _import(frame: Any, step: Any, level: int, names: Any) -> Any:
    return calls.screened(
        __import__(step.argval, frame.closure.outer.__globals__, None, names, level), step.argval
    )


_on("IMPORT_FROM")(lambda frame, step: attributes.attribute(frame.stack[-1], step.argval))


@_on("LOAD_ATTR LOAD_METHOD", 1, gives=False)
def _read_attribute(frame: Any, step: Any, owner: Any) -> None:
    is_method = step.opname == "LOAD_METHOD" or (versions.LOAD_ATTR_LOADS_METHODS and step.arg & 1)
    _push_callable(frame, attributes.attribute(owner, step.argval), is_method)


@_on("LOAD_SUPER_ATTR", 3, gives=False)
def _read_inherited(frame: Any, step: Any, _: Any, kind: Any, owner: Any) -> None:
    _push_callable(
        frame, attributes.attribute(calls.call(super, kind, owner), step.argval), step.arg & 1
    )


@_on("BINARY_SUBSCR", 2)
def _subscript(frame: Any, step: Any, container: Any, key: Any) -> Any:
    # In `a[mask] += 1` both stay on the stack, for the assignment.
    if len(frame.stack) > 1 and frame.stack[-2] is container and frame.stack[-1] is key:
        previous = frame.program.code.co_code[step.offset - 4 : step.offset : 2]
        if all(dis.opname[opcode] == "COPY" for opcode in previous) and (
            masked := indexing.masked(container, key)
        ):
            return masked
    return subscripts.get_item(container, key)


@_on("BINARY_OP COMPARE_OP", 2)
def _binary(frame: Any, step: Any, a: Any, b: Any) -> Any:
    if step.opname == "COMPARE_OP":
        result = operators.binary(getattr(operator, _SYMBOLS[step.argval]), a, b)
        return operators.truth(result) if step.argrepr.startswith("bool") else result
    if step.argrepr == "[]":
        return _subscript(frame, step, a, b)
    function = getattr(operator, _SYMBOLS[step.argrepr.rstrip("=")])
    return (operators.in_place if step.argrepr.endswith("=") else operators.binary)(function, a, b)


@_on("UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT", 1)
def _unary(frame: Any, step: Any, value: Any) -> Any:
    return operators.unary(_UNARY[step.opname.rpartition("_")[2]], value)


@_on("CALL_INTRINSIC_1", 1)
def _intrinsic(frame: Any, step: Any, value: Any) -> Any:
    if step.argrepr == "INTRINSIC_LIST_TO_TUPLE":
        return calls.call(tuple, value)
    if step.argrepr == "INTRINSIC_UNARY_POSITIVE":
        return operators.unary(operator.pos, value)
    raise Unsupported(f"rules cannot use this kind of expression ({step.argrepr})")


@_on("BUILD_MAP", lambda arg: 2 * arg)
def _build_dict(frame: Any, step: Any, *items: Any) -> Any:
    return calls.call(mappings.Dict, tuple(zip(items[::2], items[1::2], strict=True)))


@_on("BUILD_CONST_KEY_MAP", lambda arg: arg + 1)
def _build_keyed_dict(frame: Any, step: Any, *items: Any) -> Any:
    return calls.call(mappings.Dict, tuple(zip(items[-1], items[:-1], strict=True)))


_ADDERS = {
    "LIST_APPEND": "append",
    "LIST_EXTEND": "extend",
    "SET_ADD": "add",
    "MAP_ADD": "__setitem__",
}


def _add(frame: Any, step: Any, *items: Any) -> None:
    calls.call_method(frame.stack[-step.arg], _ADDERS.get(step.opname, "update"), *items)


_on("LIST_APPEND LIST_EXTEND SET_ADD SET_UPDATE DICT_UPDATE DICT_MERGE", 1, gives=False)(_add)
_on("MAP_ADD", 2, gives=False)(_add)


@_on("UNPACK_SEQUENCE UNPACK_EX", 1, gives=False)
def _unpack(frame: Any, step: Any, value: Any) -> None:
    before, after = (
        (step.arg & 255, step.arg >> 8) if step.opname == "UNPACK_EX" else (step.arg, None)
    )

    def unpack(items: Any) -> tuple[Any, ...]:
        if not sequences.is_sequence(items):
            items = sequences.collected(items)
        size, wanted = sequences.length(items), before + (after or 0)
        fits = equal(size, wanted) if after is None else size >= wanted
        trace().require(
            fits, ValueError, f"cannot unpack this: expected {wanted} values, got ", size
        )
        first = [sequences.item_at(items, index) for index in range(before)]
        if after is None:
            return tuple(first)
        middle = sequences.collected(subscripts.get_item(items, slice(before, size - after)))
        return *first, middle, *(sequences.item_at(items, size - n) for n in range(after, 0, -1))

    count = before if after is None else before + 1 + after
    frame.stack += [POISON] * count if value is POISON else control.resolved(unpack, value)[::-1]


@_on("KW_NAMES", gives=False)
def _name_keywords(frame: Any, step: Any) -> None:
    frame.keywords = frame.program.code.co_consts[step.arg]


def _call(frame: Any, step: Any, *operands: Any) -> Any:
    function, *args = (operand for operand in operands if operand is not _NULL)
    names = args.pop() if step.opname == "CALL_KW" else frame.keywords
    frame.keywords, cut = (), len(args) - len(names)
    return calls.call(function, *args[:cut], **dict(zip(names, args[cut:], strict=True)))


_on("CALL", lambda arg: arg + 2)(_call)
_on("CALL_KW", lambda arg: arg + 3)(_call)


@_on("CALL_FUNCTION_EX", lambda arg: 4 if versions.CALL_EX_ALWAYS_HAS_KEYWORDS else 3 + (arg & 1))
def _call_unpacked(frame: Any, step: Any, *operands: Any) -> Any:
    def call(function: Any, args: Any, keywords: Any = None) -> Any:
        if (items := sequences.known_items(args)) is None:
            return calls.call_with_unknown_count(function, args)
        return calls.call(function, *items, **operators.known_mapping(keywords or {}))

    given = [operand for operand in operands if operand is not _NULL]
    return POISON if any(x is POISON for x in given) else control.resolved(call, *given)


@_on("MAKE_FUNCTION", lambda arg: 1 + (arg or 0).bit_count())
def _make_function(frame: Any, step: Any, *operands: Any) -> Closure:
    closure = Closure(operands[-1], frame.closure.outer)
    flags = [flag for flag in (1, 2, 4, 8) if (step.arg or 0) & flag]
    for flag, part in zip(flags, operands, strict=False):
        closure = _with_part(closure, flag, part)
    return closure


@_on("SET_FUNCTION_ATTRIBUTE", 2)
def _set_function_part(frame: Any, step: Any, part: Any, closure: Closure) -> Closure:
    return _with_part(closure, step.arg, part)


def _with_part(closure: Any, flag: int, part: Any) -> Closure:
    name = _FUNCTION_PARTS[flag]
    return (
        replace(closure, **{name: operators.known_mapping(part) if flag == 2 else part})
        if name
        else closure
    )


@_on("RETURN_VALUE", 1)
def _return(frame: Any, step: Any, value: Any) -> None:
    raise frame.give_back(value)


_on("RETURN_CONST")(lambda frame, step: _return(frame, step, step.argval))
_on("YIELD_VALUE", 1)(lambda frame, step, value: frame.on_yield(value) and None)


@_on("GET_ITER GET_YIELD_FROM_ITER", 1, gives=False)
def _start_iterating(frame: Any, step: Any, items: Any) -> None:
    """An iterable stands for its own iterator. A `yield from` is run to its end here."""
    if step.opname == "GET_YIELD_FROM_ITER" or step.arg:  # GET_ITER has an argument only for that.
        sequences.for_each(items, frame.on_yield)
        items = None
    frame.stack += [items, *[_NULL] * (versions.ITERATOR_SLOTS - 1)]


@_on("RAISE_VARARGS", int)
def _raise(frame: Any, step: Any, *operands: Any) -> None:
    handled = [item.error for item in frame.stack if isinstance(item, _Handling)]
    if not operands and not handled:
        raise Unsupported("a bare raise must be inside its except")
    error = operands[0] if operands else handled[-1]
    error = calls.call(error) if isinstance(error, type) else error
    if isinstance(error, Raised) and issubclass(error.kind, Unsupported):  # From an overload.
        raise error.kind(*error.args)
    raise Ended() if error is POISON else trace().throw(error)


_on("RERAISE", 1)(_raise)


@_on("PUSH_EXC_INFO", 1, gives=False)
def _enter_handler(frame: Any, step: Any, error: Any) -> None:
    frame.stack += [_Handling(error), error]


_on("POP_EXCEPT", 1, gives=False)(lambda *_: None)


@_on("BEFORE_WITH LOAD_SPECIAL", 1, gives=False)
def _enter_context(frame: Any, step: Any, manager: Any) -> None:
    if manager is not calls.NOTHING and manager is not POISON:
        raise Unsupported("rules can use `with` only for np.errstate")
    frame.stack += [calls.NOTHING, None if step.opname == "BEFORE_WITH" else _NULL]


@_on("MATCH_CLASS", 3)
def _match_class(frame: Any, step: Any, subject: Any, kind: Any, names: Any) -> Any:
    fields = (*getattr(kind, "__match_args__", ())[: step.arg], *names)
    if len(fields) < step.arg + len(names):
        raise Unsupported("rules cannot match this class by position")
    matches = calls.call(isinstance, subject, kind)
    return control.branch(
        matches, lambda: tuple(attributes.attribute(subject, name) for name in fields)
    )
