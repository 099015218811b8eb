"""A number, or a vector of numbers, in code that is being emitted.

Operators follow NumPy's, but convert nothing: Python's numbers take the other operand's type, a
scalar is repeated to fit a vector, and any other mixture needs `astype`. LLVM maps a vector of any
width to the registers that the processor has.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import DTypeLike

_INDEX = ir.IntType(32)
_builder: ContextVar[Any] = ContextVar("builder")
builder = _builder.get


@contextmanager
def emitting(target: Any) -> Iterator[None]:
    """Send the instructions of this block to an llvmlite builder."""
    token = _builder.set(target)
    try:
        yield
    finally:
        _builder.reset(token)


def llvm_type(dtype: DTypeLike, width: int | None = None) -> Any:
    kind = np.dtype(dtype)
    if kind.kind == "f":
        item = ir.FloatType() if kind.itemsize == 4 else ir.DoubleType()
    else:
        item = ir.IntType(1 if kind.kind == "b" else 8 * kind.itemsize)
    return item if width is None else ir.VectorType(item, width)


def _operator(signed: str, unsigned: str, real: str = "", swapped: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        left, right = alike(other, self) if swapped else alike(self, other)
        name = {"f": real, "i": signed}.get(left.dtype.kind, unsigned)
        return Value(getattr(builder(), name)(left.ir, right.ir), left.dtype)

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        left, right = alike(self, other)
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": real, "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        return Value(getattr(builder(), name)(symbol, left.ir, right.ir), bool)

    return apply


class Value:
    """`//` and `%` are for integers that are not negative."""

    __array_ufunc__ = None  # NumPy's scalars leave the operation to this class.

    def __init__(self, emitted: Any, dtype: DTypeLike) -> None:
        self.ir, self.dtype = emitted, np.dtype(dtype)
        self.width: Any = emitted.type.count if isinstance(emitted.type, ir.VectorType) else None

    __add__ = __radd__ = _operator("add", "add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "sub", "fsub"), _operator("sub", "sub", "fsub", True)
    __truediv__, __rtruediv__ = _operator("", "", "fdiv"), _operator("", "", "fdiv", True)
    __floordiv__, __mod__ = _operator("udiv", "udiv"), _operator("urem", "urem")
    __lshift__, __rshift__ = _operator("shl", "shl"), _operator("ashr", "lshr")
    __and__, __or__ = _operator("and_", "and_"), _operator("or_", "or_")
    __xor__ = _operator("xor", "xor")
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")
    __ge__, __eq__, __ne__ = _comparison(">="), _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ True

    def __abs__(self) -> "Value":
        return llvm_intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a staged value is not known yet: use `when` or `where`")

    def __getitem__(self, place: int) -> "Value":
        return Value(builder().extract_element(self.ir, _INDEX(place)), self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        old, new = self.dtype, np.dtype(dtype)
        grows = old.kind == "b" or new.itemsize > old.itemsize
        if old.kind == "f":
            name = "fptosi" if new.kind != "f" else "fpext" if grows else "fptrunc"
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = "trunc" if not grows else "sext" if old.kind == "i" else "zext"
        return Value(getattr(builder(), name)(self.ir, llvm_type(new, self.width)), new)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another type."""
        return Value(builder().bitcast(self.ir, llvm_type(dtype, self.width)), dtype)

    def repeated(self, width: int) -> "Value":
        first = builder().insert_element(llvm_type(self.dtype, 1)(None), self.ir, _INDEX(0))
        return Value(first, self.dtype).shuffled([0] * width)

    def shuffled(self, order: Sequence[int], second: "Value | None" = None) -> "Value":
        """The elements at these places. Those past the end are `second`'s, or else zeros."""
        rest = self.ir.type(None) if second is None else second.ir
        places = ir.VectorType(_INDEX, len(order))(list(order))
        return Value(builder().shuffle_vector(self.ir, rest, places), self.dtype)

    def bits(self) -> "Value":
        """A vector of booleans as an int64, with the first in the lowest bit."""
        packed = builder().bitcast(self.ir, ir.IntType(self.width))
        return Value(builder().zext(packed, llvm_type(np.int64)), np.int64)


def constant(number: Any, dtype: DTypeLike, width: int | None = None) -> Value:
    """A scalar, `width` copies of it, or a vector of a list's numbers."""
    plain = np.asarray(number, dtype).tolist()
    if isinstance(plain, list):
        return Value(llvm_type(dtype, len(plain))(plain), dtype)
    scalar = Value(llvm_type(dtype)(plain), dtype)
    return scalar if width is None else scalar.repeated(width)


def alike(*operands: Any, width: int | None = None) -> list[Value]:
    """The operands with one type and one width."""
    staged = [each for each in operands if isinstance(each, Value)]
    dtype = staged[0].dtype if staged else np.result_type(*operands)
    if any(each.dtype != dtype for each in staged):
        raise TypeError(f"cannot mix {[each.dtype.name for each in staged]}")
    width = next((each.width for each in staged if each.width), width)
    values = [each if isinstance(each, Value) else constant(each, dtype) for each in operands]
    return [each.repeated(width) if width and not each.width else each for each in values]


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsics by its full name, with llvmlite's own values."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder().module, kind, f"llvm.{name}")
    return builder().call(function, arguments)


def suffix(dtype: DTypeLike, width: int | None) -> str:
    """How the name of an intrinsic tells its type."""
    return (f"v{width}" if width else "") + llvm_type(dtype).intrinsic_name


def llvm_intrinsic(name: str, *operands: Any) -> Value:
    """One of LLVM's intrinsics whose operands and result have one type, such as "sqrt"."""
    first, *_ = values = alike(*operands)
    name = f"{name}.{suffix(first.dtype, first.width)}"
    return Value(call(name, first.ir.type, *(each.ir for each in values)), first.dtype)


def elementwise(name: str) -> Callable[..., Value]:
    return lambda *operands: llvm_intrinsic(name, *operands)


fma = elementwise("fmuladd")
"""a * b + c: one instruction where the processor has it, else two, and never a library call."""


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    first, second = alike(chosen, otherwise, width=condition.width)
    return Value(builder().select(condition.ir, first.ir, second.ir), first.dtype)


def maximum(x: Value, low: Any) -> Value:
    """NaN in `x` stays NaN."""
    return where(x < low, low, x)


def minimum(x: Value, high: Any) -> Value:
    """NaN in `x` stays NaN."""
    return where(x > high, high, x)
