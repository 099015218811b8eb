"""Numbers that are known only when the kernel runs, and conversions between their types.

Wherever a `Num` is taken, so is a Python or NumPy number, which stands for a constant. A function
whose result is a constant for constants, and a `Num` otherwise, may give it as `Any`.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import comparison, conversion, llvm_type
from batchsim.compiler.values.base import AbstractValue, type_of
from batchsim.compiler.values.types import AbstractType, Heap

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge

BOOL, INT, UINT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT, SINGLE = np.dtype(np.float64), np.dtype(np.float32)
_PYTHON_TYPES = {"b": bool, "i": int, "f": float}


class Num(AbstractValue):
    """A number that the emitted code computes.

    `is_weak` marks one of Python's own numbers, which takes the type of a NumPy operand.
    `arithmetic` adds the operators, except for == and !=, whose work is done by `arithmetic.equal`.
    """

    __slots__ = ("dtype", "is_weak", "node")
    __array_ufunc__ = None

    def __init__(self, node: Node, dtype: np.dtype, is_weak: bool = False) -> None:
        self.node, self.dtype, self.is_weak = node, dtype, is_weak

    @property
    def python_type(self) -> type:
        return _PYTHON_TYPES[self.dtype.kind] if self.is_weak else self.dtype.type

    def abstract_type(self, heap: Heap) -> "NumberType":
        return NumberType(self.dtype, self.is_weak)

    def is_same(self, other: "Num") -> bool:
        return self.node is other.node and self.python_type is other.python_type

    def truth(self) -> "Flag":
        return weak(convert(self, BOOL))

    def __bool__(self) -> bool:
        raise Unsupported("this value must be known when compiling, not depend on the lane")

    __index__ = __bool__

    if TYPE_CHECKING:

        def _binary(self, other: object) -> "Num": ...
        def __neg__(self) -> "Num": ...
        def __invert__(self) -> "Num": ...
        def __abs__(self) -> "Num": ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _binary
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _binary
        __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = _binary


Size = int | Num
"""A length, an index or an offset."""
Flag = bool | Num
"""The result of a test."""
Number = float | Num
"""Any number. In annotations, `float` also stands for integers and for NumPy's numbers."""


@dataclass
class NumberType(AbstractType):
    dtype: np.dtype
    is_weak: bool

    @classmethod
    def of(cls, x: object) -> "NumberType | None":
        """None for a constant that needs more than 64 bits, which so stays a constant."""
        is_long = isinstance(x, int) and not -(2**63) <= x < 2**63
        return None if is_long else cls(dtype_of(x), is_weak(x))

    def join(self, other: AbstractType, merge: "Merge") -> "NumberType | None":
        if not isinstance(other, NumberType):
            return None
        dtypes = self.dtype, other.dtype
        if self.dtype == other.dtype or merge.promotes or (self._is_wide and other._is_wide):
            return NumberType(np.promote_types(*dtypes), self.is_weak and other.is_weak)
        if trace().options.narrows_floats and SINGLE in dtypes:
            return NumberType(SINGLE if self.is_weak or other.is_weak else FLOAT, False)
        return None

    def leaf_types(self, merge: "Merge") -> list[str]:
        return [llvm_type(self.dtype)]

    def flatten(self, value: object, merge: "Merge") -> list[Node]:
        return [operand(value, self.dtype)]

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Num:
        return Num(next(leaves), self.dtype, self.is_weak)

    @property
    def _is_wide(self) -> bool:
        """Whether it acts the same in a wider type. The rest wrap or round sooner, or are bools."""
        return self.is_weak or self.dtype in (np.dtype(np.int32), INT, FLOAT)


SIZE = NumberType(INT, True)
NUMBERS = (Num, int, float, np.integer, np.floating, np.bool_)


def dtype_of(x: object) -> np.dtype:
    if isinstance(x, Num | np.generic):
        return x.dtype
    if isinstance(x, int):
        return BOOL if isinstance(x, bool) else INT
    if isinstance(x, float):
        return FLOAT
    raise TypeError(f"a number is needed here, not {type_of(x).__name__}")


def is_weak(x: object) -> bool:
    """Whether it is one of Python's own numbers, and not one of NumPy's."""
    return x.is_weak if isinstance(x, Num) else not isinstance(x, np.generic)


def weak(x: object) -> Any:
    """As one of Python's own numbers, like `x.item()`. A large uint64 wraps."""
    if not isinstance(x, Num):
        return x.item() if isinstance(x, np.generic) else x
    dtype = {"b": BOOL, "f": FLOAT}.get(x.dtype.kind, INT)
    return x if x.is_weak else Num(operand(x, dtype), dtype, True)


def convert(x: object, dtype: np.dtype) -> Any:
    """`x.astype(dtype)`, which wraps."""
    if isinstance(x, Num):
        return x if x.dtype == dtype and not x.is_weak else Num(operand(x, dtype), dtype)
    if type(x) is dtype.type:
        return x
    if isinstance(x, int) and not -(2**63) <= x < 2**64 and dtype.kind != "f":
        raise Unsupported(f"{x} does not fit the 64 bits that integers have in rules")
    dtype_of(x)  # Raises unless it is a number.
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(dtype)[()]


def assigned(x: object, dtype: np.dtype) -> Any:
    """What an array of `dtype` holds after `array[0] = x`. NumPy raises unless it fits."""
    if not isinstance(x, Num):
        if type(x) is dtype.type:
            return x
        dtype_of(x)  # Raises unless it is a number.
        held = np.empty(1, dtype)
        with np.errstate(all="ignore"):
            held[0] = x
        return held[0]
    if dtype.kind == "i" or (dtype.kind == "u" and x.is_weak):
        require_fits(x, dtype)
    return convert(x, dtype)


def require_fits(x: Num, dtype: np.dtype) -> None:
    """Raise as Python or NumPy does when a number is to become an integer of `dtype`."""
    code, limits = trace(), np.iinfo(dtype)
    if not code.is_checked or np.can_cast(x.dtype, dtype):
        return
    if x.dtype.kind == "f":
        x = convert(x, FLOAT)
        code.require(x >= -np.inf, ValueError, "cannot convert float NaN to integer")
        below = limits.min - 1.0
        if limits.bits == 64:  # There a float is too coarse to show the 1 that was taken off.
            below = np.nextafter(below, -np.inf)
        fits = (x > below) & (x < limits.max + 1.0)
    else:
        fits = (x >= limits.min) & (x <= limits.max)
    code.require(fits, OverflowError, x, f" is out of bounds for {dtype}")


def operand(x: object, dtype: np.dtype) -> Node:
    """`x`, converted, as an argument for an operation."""
    target = llvm_type(dtype)
    if not isinstance(x, Num):
        return constant(target, convert(x, dtype).item())
    node, code = x.node, trace()
    if node.type == target:
        return node
    if dtype == BOOL:
        zero = constant(node.type, 0)
        return code.emit(Op.COMPARE, "i1", node, zero, detail=comparison("ne", x.dtype))
    if x.dtype.kind == "f" and dtype.kind != "f":
        # Out of range LLVM's cast gives poison, which FREEZE turns into some ordinary number.
        whole = code.emit(Op.FREEZE, "i64", code.cast("fptosi", node, "i64"))
        if dtype == UINT:
            large = code.emit(Op.FREEZE, "i64", code.cast("fptoui", node, "i64"))
            whole = code.select((x >= 2.0**63).node, large, whole)
        return operand(Num(whole, INT), dtype)
    return code.cast(conversion(x.dtype, dtype), node, target)


def as_index(x: object) -> Size:
    """`operator.index(x)`."""
    if not isinstance(x, NUMBERS):
        raise TypeError(f"an integer is needed here, not {type_of(x).__name__}")
    if not isinstance(x, Num):
        return operator.index(x)  # type: ignore[arg-type]
    if x.dtype.kind == "f":
        raise TypeError("an integer is needed here, not a float: use int() or //")
    return x if x.is_weak and x.dtype == INT else Num(operand(x, INT), INT, True)


def address_number(address: Node) -> Num:
    return Num(trace().cast("ptrtoint", address, "i64"), INT, True)


def bitcast(x: Num, dtype: np.dtype) -> Num:
    return Num(trace().cast("bitcast", x.node, llvm_type(dtype)), dtype)


def instruction(name: str, a: object, b: object, dtype: np.dtype) -> Num:
    """Emit LLVM's binary instruction `name`, with both operands converted to `dtype`."""
    args = operand(a, dtype), operand(b, dtype)
    return Num(trace().binary(name, *args), dtype)


def llvm_intrinsic(name: str, dtype: np.dtype, *xs: object) -> Num:
    args = [operand(x, dtype) for x in xs]
    return Num(trace().emit(Op.MATH, args[0].type, *args, detail=name), dtype)


def pick(condition: object, chosen: object, otherwise: object) -> Any:
    """`chosen if condition else otherwise`, for numbers, without a branch.

    The result has the type of `chosen`, unless only `otherwise` is a Num.
    """
    if not isinstance(condition, Num):
        return chosen if condition else otherwise
    model = otherwise if isinstance(otherwise, Num) and not isinstance(chosen, Num) else chosen
    dtype = dtype_of(model)
    args = operand(condition, BOOL), operand(chosen, dtype), operand(otherwise, dtype)
    return Num(trace().select(*args), dtype, is_weak(model))
