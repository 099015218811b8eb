"""Memory, loops, branches and calls in staged code."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from batchsim.compiler.staging.values import Value, alike, builder, constant, emitting, llvm_type

POINTER, WORD = ir.PointerType(), ir.IntType(64)


def word(number: Any) -> Value:
    return number if isinstance(number, Value) else constant(number, np.int64)


class Pointer:
    """Indexed and moved by whole items: numbers, or with a `width`, vectors. Nothing is checked."""

    def __init__(self, emitted: Any, dtype: DTypeLike, width: int | None = None) -> None:
        self.ir, self.dtype, self.width = emitted, np.dtype(dtype), width

    @classmethod
    def at(cls, address: Value, dtype: DTypeLike) -> "Pointer":
        return cls(builder().inttoptr(address.ir, POINTER), dtype)

    @property
    def address(self) -> Value:
        return Value(builder().ptrtoint(self.ir, WORD), np.int64)

    def vectors(self, width: int) -> "Pointer":
        return Pointer(self.ir, self.dtype, width)

    def scalars(self) -> "Pointer":
        return Pointer(self.ir, self.dtype)

    def __add__(self, items: Any) -> "Pointer":
        item = llvm_type(self.dtype, self.width)
        moved = builder().gep(self.ir, [word(items).ir], inbounds=True, source_etype=item)
        return Pointer(moved, self.dtype, self.width)

    def __getitem__(self, index: Any) -> Value:
        item = llvm_type(self.dtype, self.width)
        loaded = builder().load((self + index).ir, align=self.dtype.itemsize, typ=item)
        return Value(loaded, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        _, stored = alike(constant(0, self.dtype), value, width=self.width)
        builder().store(stored.ir, (self + index).ir, align=self.dtype.itemsize)


class Variable:
    """A `value` that a loop or a branch may change. It ends up in a register."""

    def __init__(self, start: Any) -> None:
        self._like = word(start)
        with builder().goto_entry_block():
            builder().position_at_start(builder().block)
            self._slot = builder().alloca(self._like.ir.type)
        self.value = self._like

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot), self._like.dtype)

    @value.setter
    def value(self, new: Any) -> None:
        builder().store(alike(self._like, new)[1].ir, self._slot)


def loop(start: Any, stop: Any = None, step: Any = 1) -> Iterator[Value]:
    """`range` with a positive step. The body is emitted once, so it must not `break`."""
    start, stop = (0, start) if stop is None else (start, stop)
    index = Variable(start)
    for _ in repeat_while(lambda: index.value < stop):
        yield index.value
        index.value += step


def in_vectors(start: Any, stop: Any, width: int) -> Iterator[Callable[[Pointer], Pointer]]:
    """A `loop` over `width` items at a time, then over the rest. Yields what points to them."""
    whole = stop - (stop - start) % width
    for index in loop(start, whole, width):
        yield lambda pointer, index=index: (pointer + index).vectors(width)  # type: ignore[misc]
    for index in loop(whole, stop):
        yield lambda pointer, index=index: pointer + index  # type: ignore[misc]


def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, end = (builder().append_basic_block() for _ in range(3))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().ir, body, end)
    builder().position_at_end(body)
    yield
    builder().branch(test)
    builder().position_at_end(end)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    body, end = builder().append_basic_block(), builder().append_basic_block()
    builder().cbranch(condition.ir, body, end)
    builder().position_at_end(body)
    yield
    builder().branch(end)
    builder().position_at_end(end)


def call_address(address: Value, *arguments: Any) -> Value:
    """Call a C function of integers, such as a `Kernel`'s entry."""
    kind = ir.FunctionType(WORD, [WORD] * len(arguments))
    function = builder().inttoptr(address.ir, kind.as_pointer())
    return Value(builder().call(function, [word(each).ir for each in arguments]), np.int64)


def routine(body: Callable[..., None]) -> Callable[..., None]:
    """Emit a function once and call it, rather than repeat its code in each caller.

    It takes values, pointers and records, of the same types at every call, and returns nothing.
    """

    @functools.wraps(body)
    def emit_call(*arguments: Any) -> None:
        module, name = builder().module, f"{body.__module__}.{body.__name__}"
        if name not in module.globals:
            kind = ir.FunctionType(ir.VoidType(), [each.ir.type for each in arguments])
            function = ir.Function(module, kind, name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            with emitting(ir.IRBuilder(function.append_basic_block())):
                body(*map(_standing_for, arguments, function.args))
                builder().ret_void()
        builder().call(module.globals[name], [each.ir for each in arguments])

    return emit_call


def _standing_for(argument: Any, parameter: Any) -> Any:
    twin = object.__new__(type(argument))
    vars(twin).update(vars(argument), ir=parameter)
    return twin
