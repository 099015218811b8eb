"""Defining functions in staged code, and calling them, C's and other machine code."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from batchsim.compiler.ir.code import (
    FALSE,
    NOTHING,
    TRUE,
    Block,
    Buffer,
    Builder,
    External,
    Function,
    Node,
    Space,
    builder,
    building,
    constant,
    parameters,
)
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.flow import Pointer, Variable, repeat_while, word
from batchsim.compiler.staging.values import Value


class Staged(Protocol):
    """A value, a pointer or a record."""

    node: Node


def define(body: Callable[..., Staged | None], *like: Staged, **properties: Any) -> Function:
    """The function that `body` emits, for arguments of the types of `like`.

    `properties` are those of a `Function`.
    """
    types = {f"argument{place}": each.node.type for place, each in enumerate(like)}
    function = Function(
        body.__name__, "void", parameters(**types), module=body.__module__, **properties
    )
    with building(Builder(function)):
        result = body(*map(_standing_for, like, function.parameters.values()))
        function.returns = "void" if result is None else result.node.type
        give_back(result)
    return function


def _standing_for(argument: Staged, parameter: Node) -> Staged:
    """A copy of an argument that the function's own code can use."""
    result = object.__new__(type(argument))
    vars(result).update(vars(argument), node=parameter)
    return result


def give_back(result: Staged | None = None) -> None:
    """Return from the function that is being emitted."""
    builder().give_back(NOTHING if result is None else result.node)
    builder().block = Block()  # Nothing leads here, so what follows is dropped.


def routine(body: Callable[..., Any], is_inlined: bool = False) -> Callable[..., Any]:
    """Emit a function once and call it, rather than repeat its code in each caller.

    It takes values, pointers and records, and returns a value or nothing.
    """
    made: dict[tuple[Any, ...], tuple[Function, np.dtype | None]] = {}

    @functools.wraps(body)
    def emit_call(*arguments: Any) -> Value | None:
        key = tuple((each.node.type, *_own_type(each)) for each in arguments)
        if key not in made:
            results = []

            @functools.wraps(body)
            def recorded(*given: Any) -> Any:
                results.append(body(*given))
                return results[0]

            function = define(recorded, *arguments, is_inlined=is_inlined)
            made[key] = function, None if results[0] is None else results[0].dtype
        function, dtype = made[key]
        result = builder().call_function(function, *(each.node for each in arguments))
        return None if dtype is None else Value(result, dtype)

    return emit_call


def inlined_routine(body: Callable[..., Any]) -> Callable[..., Any]:
    """A `routine` that LLVM inlines. To the interpreter of rules it is still one operation."""
    return routine(body, is_inlined=True)


def _own_type(argument: Staged) -> list[Any]:
    """What its node's type leaves out, such as the dtype that a pointer points to."""
    return [value for name, value in vars(argument).items() if name != "node"]


def address_of(function: Function) -> Value:
    return Pointer(Node(Op.FUNCTION, "ptr", (), function), np.uint8).address


def call_address(address: Value, *arguments: Any) -> Value:
    """Call a C function that takes words and gives one. An argument may be a pointer."""
    callee = Pointer.at(address, np.uint8).node
    return Value(builder().emit(Op.CALL, "i64", callee, *map(_node, arguments)), np.int64)


def call_c(callee: str | External, returns: str, *arguments: Any) -> Node:
    """Call a function of the C library, of Python or of Numba. A plain number is an int64."""
    detail = External(callee) if isinstance(callee, str) else callee
    return builder().emit(Op.CALL, returns, *map(_node, arguments), detail=detail)


def _node(argument: Any) -> Node:
    return (argument if isinstance(argument, Pointer) else word(argument)).node


def new_list(length: int) -> Pointer:
    """Room on the stack for so many int64."""
    return Pointer(builder().address(Buffer(Space.STACK, "i64", length)), np.int64)


def copy_bytes(
    target: Value | Pointer, source: Value | Pointer, count: Any, may_overlap: bool = False
) -> None:
    """Between two pointers or addresses."""
    ends = (x if isinstance(x, Pointer) else Pointer.at(x, np.uint8) for x in (target, source))
    nodes = *map(_node, ends), _node(count), FALSE
    builder().call_llvm(
        "memmove" if may_overlap else "memcpy", ["ptr", "ptr", "i64"], "void", *nodes
    )


def clear_bytes(target: Pointer, count: Any) -> None:
    nodes = target.node, constant("i8", 0), _node(count), FALSE
    builder().call_llvm("memset", ["ptr", "i64"], "void", *nodes)


def lowest_bit(bits: Value) -> Value:
    """The place of the lowest bit that is set. There must be one."""
    return Value(builder().call_llvm("cttz", ["i64"], "i64", bits.node, TRUE), np.int64)


def set_bits(bits: Value) -> Iterator[Value]:
    """Loop over the places of the bits that are set, from the lowest."""
    left = Variable(bits)
    for _ in repeat_while(lambda: left.value != 0):
        place = lowest_bit(left.value)
        left.value &= left.value - 1
        yield place


def prefetch(address: Value) -> None:
    """Start to fetch that cache line, to be read soon. Any address may be given."""
    hints = (constant("i32", each) for each in (0, 3, 1))  # To read; into all caches; as data.
    builder().call_llvm("prefetch", ["ptr"], "void", Pointer.at(address, np.uint8).node, *hints)
