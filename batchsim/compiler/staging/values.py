"""A number, or a vector of numbers, in code that is being emitted.

Operators follow NumPy's, but convert nothing: Python's numbers take the other operand's type, a
scalar is repeated to fit a vector, and any other mixture needs `astype`. LLVM maps a vector of any
width to the registers that the processor has.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.ir import code
from batchsim.compiler.ir.code import Node, builder
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import comparison, conversion, llvm_type, width_of


def _operator(signed: str, unsigned: str, real: str = "", swapped: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        left, right = alike(other, self) if swapped else alike(self, other)
        name = {"f": real, "i": signed}.get(left.dtype.kind, unsigned)
        return Value(builder().binary(name, left.node, right.node), left.dtype)

    return apply


def _comparison(test: str) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        left, right = alike(self, other)
        kind, how = llvm_type(np.dtype(bool), left.width), comparison(test, left.dtype)
        return Value(builder().emit(Op.COMPARE, kind, left.node, right.node, detail=how), bool)

    return apply


class Value:
    """`//` and `%` are for integers that are not negative."""

    __array_ufunc__ = None  # NumPy's scalars leave the operation to this class.

    def __init__(self, node: Node, dtype: DTypeLike) -> None:
        self.node, self.dtype = node, np.dtype(dtype)
        self.width: Any = width_of(node.type)

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "sub", "fsub"), _operator("sub", "sub", "fsub", True)
    __truediv__, __rtruediv__ = _operator("", "", "fdiv"), _operator("", "", "fdiv", True)
    __floordiv__, __mod__ = _operator("udiv", "udiv"), _operator("urem", "urem")
    __lshift__, __rshift__ = _operator("shl", "shl"), _operator("ashr", "lshr")
    __and__, __or__ = _operator("and", "and"), _operator("or", "or")
    __xor__ = _operator("xor", "xor")
    __lt__, __le__, __gt__ = _comparison("lt"), _comparison("le"), _comparison("gt")
    __ge__, __eq__, __ne__ = _comparison("ge"), _comparison("eq"), _comparison("ne")

    def __neg__(self) -> "Value":
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ True

    def __abs__(self) -> "Value":
        return elementwise("fabs")(self)

    def __bool__(self) -> bool:
        raise TypeError("a staged value is not known yet: use `when` or `where`")

    def __getitem__(self, place: int) -> "Value":
        element = builder().emit(Op.EXTRACT, llvm_type(self.dtype), self.node, detail=place)
        return Value(element, self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        return self._cast(conversion(self.dtype, np.dtype(dtype)), np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type."""
        return self._cast("bitcast", np.dtype(dtype))

    def repeated(self, width: int) -> "Value":
        kind = llvm_type(self.dtype, width)
        if self.node.op is Op.CONSTANT:
            return Value(code.constant(kind, self.node.detail), self.dtype)
        return Value(builder().emit(Op.SPLAT, kind, self.node), self.dtype)

    def shuffled(self, order: Sequence[int], second: "Value | None" = None) -> "Value":
        """The elements at these places. Those past the end are `second`'s, or else zeros."""
        rest = code.constant(self.node.type, 0) if second is None else second.node
        return Value(builder().shuffle(self.node, rest, order), self.dtype)

    def bits(self) -> "Value":
        """A vector of booleans as an int64, with the first in the lowest bit."""
        packed = builder().cast("bitcast", self.node, f"i{self.width}")
        return Value(
            packed if self.width == 64 else builder().cast("zext", packed, "i64"), np.int64
        )

    def _cast(self, how: str, dtype: np.dtype) -> "Value":
        kind = llvm_type(dtype, self.width)
        is_same = kind == self.node.type
        return Value(self.node if is_same else builder().cast(how, self.node, kind), dtype)


def constant(number: Any, dtype: DTypeLike, width: int | None = None) -> Value:
    """A scalar, `width` copies of it, or a vector of a list's numbers."""
    plain = np.asarray(number, dtype).tolist()
    if isinstance(plain, list):
        plain, width = tuple(plain), len(plain)
    return Value(code.constant(llvm_type(np.dtype(dtype), width), plain), dtype)


def alike(*operands: Any, width: int | None = None) -> list[Value]:
    """The operands with one type and one width."""
    staged = [each for each in operands if isinstance(each, Value)]
    dtype = staged[0].dtype if staged else np.result_type(*operands)
    if any(each.dtype != dtype for each in staged):
        raise TypeError(f"cannot mix {[each.dtype.name for each in staged]}")
    width = next((each.width for each in staged if each.width), width)
    values = [each if isinstance(each, Value) else constant(each, dtype) for each in operands]
    return [each.repeated(width) if width and not each.width else each for each in values]


def elementwise(name: str) -> Callable[..., Value]:
    """One of LLVM's intrinsics whose operands and result have one type, such as "sqrt"."""

    def apply(*operands: Any) -> Value:
        first, *_ = values = alike(*operands)
        nodes = (each.node for each in values)
        return Value(builder().emit(Op.MATH, first.node.type, *nodes, detail=name), first.dtype)

    return apply


fma = elementwise("fmuladd")
"""a * b + c: one instruction where the processor has it, else two, and never a library call."""


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    first, second = alike(chosen, otherwise, width=condition.width)
    return Value(builder().select(condition.node, first.node, second.node), first.dtype)


def maximum(x: Value, low: Any) -> Value:
    """NaN in `x` stays NaN."""
    return where(x < low, low, x)


def minimum(x: Value, high: Any) -> Value:
    """NaN in `x` stays NaN."""
    return where(x > high, high, x)
