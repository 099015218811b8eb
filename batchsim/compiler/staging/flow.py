"""Memory, loops and branches in staged code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.ir.code import ZERO, Block, Buffer, Node, Space, builder
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.staging.values import Value, alike, constant, where


def word(number: Any) -> Value:
    return number if isinstance(number, Value) else constant(number, np.int64)


class Pointer:
    """Indexed and moved by whole items: numbers, or with a `width`, vectors. Nothing is checked."""

    def __init__(self, node: Node, dtype: DTypeLike, width: int | None = None) -> None:
        self.node, self.dtype, self.width = node, np.dtype(dtype), width

    @classmethod
    def at(cls, address: Value, dtype: DTypeLike) -> "Pointer":
        return cls(builder().cast("inttoptr", address.node, "ptr"), dtype)

    @classmethod
    def either(cls, condition: Value, chosen: "Pointer", otherwise: "Pointer") -> "Pointer":
        """`where`, for two pointers to numbers of one type."""
        return cls.at(where(condition, chosen.address, otherwise.address), chosen.dtype)

    @property
    def address(self) -> Value:
        return Value(builder().cast("ptrtoint", self.node, "i64"), np.int64)

    def vectors(self, width: int) -> "Pointer":
        return Pointer(self.node, self.dtype, width)

    def scalars(self) -> "Pointer":
        return Pointer(self.node, self.dtype)

    def __add__(self, items: Any) -> "Pointer":
        return Pointer(builder().address(self._buffer(), word(items).node), self.dtype, self.width)

    def __getitem__(self, index: Any) -> Value:
        return Value(builder().load(self._buffer(), word(index).node), self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        _, stored = alike(constant(0, self.dtype), value, width=self.width)
        builder().store(self._buffer(), word(index).node, stored.node)

    def unchanging(self, index: Any) -> Value:
        """An item that nothing writes while the code runs, so that LLVM may read it at any time."""
        return Value(builder().load(self._buffer(Space.SHARED), word(index).node), self.dtype)

    def atomic(self, operation: str, *operand: Any) -> Value:
        """Read the int64 here ("load"), or update it ("add", "max", "or"). Gives it as it was."""
        nodes = (word(each).node for each in operand)
        before = builder().emit(Op.ATOMIC, "i64", self.node, *nodes, detail=operation)
        return Value(before, np.int64)

    def _buffer(self, space: Space = Space.POINTER) -> Buffer:
        return Buffer(space, llvm_type(self.dtype, self.width), base=self.node)


class Variable:
    """A `value` that a loop or a branch may change. It ends up in a register."""

    def __init__(self, start: Any) -> None:
        self._like = word(start)
        self._slot = Buffer(Space.STACK, self._like.node.type, 1)
        self.value = self._like

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot), self._like.dtype)

    @value.setter
    def value(self, new: Any) -> None:
        builder().store(self._slot, ZERO, alike(self._like, new)[1].node)


def loop(
    start: Any, stop: Any = None, step: Any = 1, stays_rolled: bool = False
) -> Iterator[Value]:
    """`range` with a positive step. The body is emitted once, so it must not `break`."""
    start, stop = (0, start) if stop is None else (start, stop)
    index = Variable(start)
    for _ in repeat_while(lambda: index.value < stop, stays_rolled):
        yield index.value
        index.value += step


def in_vectors(start: Any, stop: Any, width: int) -> Iterator[Callable[[Pointer], Pointer]]:
    """A `loop` over `width` items at a time, then over the rest. Yields what points to them."""
    whole = stop - (stop - start) % width
    for index in loop(start, whole, width):
        yield lambda pointer, index=index: (pointer + index).vectors(width)  # type: ignore[misc]
    for index in loop(whole, stop):
        yield lambda pointer, index=index: pointer + index  # type: ignore[misc]


def repeat_while(condition: Callable[[], Value], stays_rolled: bool = False) -> Iterator[None]:
    """With `stays_rolled`, LLVM neither unrolls the loop nor vectorises it."""
    code = builder()
    code.jump(header := Block(stays_rolled=stays_rolled))
    code.block = header
    code.block, after = code.split(condition().node)
    yield
    code.jump(header)
    code.block = after


@contextmanager
def when(condition: Value, is_rare: bool = False) -> Iterator[None]:
    code, after = builder(), Block()
    code.block, skipping = code.split(condition.node)
    code.block.is_rare, skipping.targets = is_rare, (after,)
    yield
    code.jump(after)
    code.block = after
