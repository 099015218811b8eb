"""Numbers that are known only when the kernel runs, and conversions between their types.

Wherever a `Num` is taken, so is a Python or NumPy number, which stands for a constant. A function
whose result is a constant for constants, and a `Num` otherwise, may give it as `Any`.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import comparison, conversion, llvm_type
from batchsim.compiler.precise import PRECISE, PreciseFloat, PreciseSingle, is_pythons
from batchsim.compiler.values.base import AbstractValue, type_of
from batchsim.compiler.values.types import AbstractType, Heap

if TYPE_CHECKING:
    from batchsim.compiler.values.merging import Merge

BOOL, INT, UINT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT, SINGLE = np.dtype(np.float64), np.dtype(np.float32)
_PYTHON_TYPES = {"b": bool, "i": int, "f": float}
# The classes that one variable may have by turns without becoming a Choice. A tag is a place here.
MIXING: tuple[type, ...] = (
    bool,
    int,
    float,
    PreciseFloat,
    np.bool_,
    np.int32,
    np.int64,
    np.float64,
)
TAG = np.dtype(np.int8)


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
        return NumberType(kinds_of(self))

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


class Precise(Num):
    """A float field's number, or one that is computed from it: see `compiler.precise`."""

    __slots__ = ()

    @property
    def python_type(self) -> type:
        return PRECISE[self.dtype]


class Terms(NamedTuple):
    """How a Long was computed."""

    function: Callable[..., Any]
    a: "Size"
    b: "Size"
    size: int
    """How many operations that took."""
    is_risky: bool
    """Whether it has a product, or a term beyond 63 bits. A sum alone seldom overflows."""
    fits: "Flag" = True
    """Of a power: whether it equals its bits."""


class Long(Num):
    """One of Python's integers, which may need more than 64 bits. Its `node` raises where it does.

    An operation that can give the right result without `node`, as `& 255` can, raises nothing.
    """

    __slots__ = ("bits", "is_unsigned", "is_whole", "real", "terms")

    def __init__(self, node: Node, bits: Node, terms: Terms | None = None) -> None:
        super().__init__(node, INT, True)
        self.bits = bits
        """Its lowest 64."""
        self.terms = terms
        """How it was computed, as far as `long_integers` has kept that."""
        self.is_unsigned = False
        """Whether it is known to equal its `bits`, read as a uint64."""
        self.real: Node | None = None
        """Of a power: its value as a float, which needs no `node`."""
        self.is_whole: Flag = True
        """Of a power: whether it is an integer at all. With a negative exponent it is not."""


class Mixed(Num):
    """A number whose class depends on the path taken, as that of `0 if done else 0.5` does.

    To code that does not ask, it is a Num of the widest of its `kinds`. The `tag` says which it
    has, and `whole` is its exact value where that is an integer. Both are pruned unless they count.
    """

    __slots__ = ("kinds", "tag", "whole")

    def __init__(self, node: Node, kinds: frozenset[type], tag: Node, whole: Node | None) -> None:
        widest = NumberType(kinds)
        super().__init__(node, widest.dtype, widest.is_weak)
        self.kinds, self.tag, self.whole = kinds, tag, whole

    def is_same(self, other: Any) -> bool:
        return (self.node, self.tag, self.whole) == (other.node, other.tag, other.whole)

    def options(self) -> list[Num]:
        """What it is for each of its kinds, in the order of their tags."""
        options = []
        for kind in sorted(self.kinds, key=tag_of):
            held = whole_part(self) if is_integral(kind) else self
            options.append(as_kind(kind, held))
        return options


Size = int | Num
"""A length, an index or an offset."""
Flag = bool | Num
"""The result of a test."""
Number = float | Num
"""Any number. In annotations, `float` also stands for integers and for NumPy's numbers."""


@dataclass
class NumberType(AbstractType):
    """With several `kinds` it is a Mixed, whose further leaves are its tag and its whole part."""

    kinds: frozenset[type]

    @classmethod
    def of(cls, x: object) -> "NumberType | None":
        """None for a constant that needs more than 64 bits, which so stays a constant."""
        return None if is_long(x) else cls(kinds_of(x))

    @property
    def dtype(self) -> np.dtype:
        return _widest(self.kinds)

    @property
    def is_weak(self) -> bool:
        return self.kinds <= {bool, int, float}

    def join(self, other: AbstractType, merge: "Merge") -> "NumberType | None":
        if not isinstance(other, NumberType):
            return None
        if self == other and not merge.promotes:
            return self
        now, dtypes, kinds = trace(), (self.dtype, other.dtype), self.kinds | other.kinds
        are_pythons = all(map(is_pythons, kinds))
        if self.dtype == other.dtype or merge.promotes or (self._is_wide and other._is_wide):
            are_mixed = len(self.kinds) > 1 or len(other.kinds) > 1
            if not merge.promotes and kinds <= {*MIXING} and (are_mixed or now.follows_python):
                return NumberType(canonical(kinds))
            dtype = np.promote_types(*dtypes)
        elif now.options.narrows_floats and SINGLE in dtypes:
            dtype = SINGLE if self.is_weak or other.is_weak else FLOAT
        else:
            return None
        if self.is_weak and other.is_weak:
            return NumberType(frozenset({_PYTHON_TYPES[dtype.kind]}))
        return NumberType(frozenset({PRECISE[dtype] if are_pythons else dtype.type}))

    def leaf_types(self, merge: "Merge") -> list[str]:
        return [llvm_type(dtype) for dtype in self._leaf_dtypes]

    def flatten(self, value: object, merge: "Merge") -> list[Node]:
        leaves = [operand(value, self.dtype)]
        if len(self.kinds) > 1:
            with trace().uncounted():
                tag = tag_by(lambda kind: _within(kind, self.kinds), value)
                leaves += map(operand, (tag, whole_part(value)), self._leaf_dtypes[1:])
        return leaves

    def build(self, leaves: Iterator[Node], merge: "Merge") -> Num:
        node, *others = (next(leaves) for _ in self._leaf_dtypes)
        if not others:
            return number_of(next(iter(self.kinds)), node)
        return Mixed(node, self.kinds, others[0], others[1] if others[1:] else None)

    @property
    def _leaf_dtypes(self) -> tuple[np.dtype, ...]:
        if len(self.kinds) == 1:
            return (self.dtype,)
        has_whole = self.dtype == FLOAT and any(map(is_integral, self.kinds))
        return (self.dtype, TAG, INT) if has_whole else (self.dtype, TAG)

    @property
    def _is_wide(self) -> bool:
        """Whether it acts the same in a wider type. The rest wrap or round sooner, or are bools."""
        return self.is_weak or self.dtype in (np.dtype(np.int32), INT, FLOAT)


SIZE = NumberType(frozenset({int}))
NUMBERS = (Num, int, float, np.integer, np.floating, np.bool_)


def dtype_of(x: object) -> np.dtype:
    if isinstance(x, (Num, np.generic)):
        return x.dtype
    if isinstance(x, int):
        return BOOL if isinstance(x, bool) else INT
    if isinstance(x, float):
        return FLOAT
    raise TypeError(f"a number is needed here, not {type_of(x).__name__}")


def is_weak(x: object) -> bool:
    """Whether it is one of Python's own numbers, and not one of NumPy's."""
    return x.is_weak if isinstance(x, Num) else not isinstance(x, np.generic)


def is_long(x: object) -> bool:
    """Whether it is a constant integer that an int64 does not hold."""
    return isinstance(x, int) and not -(2**63) <= x < 2**63


def kinds_of(x: object) -> frozenset[type]:
    """The classes that a number may have."""
    if isinstance(x, Mixed):
        return x.kinds
    is_precise = isinstance(x, (Precise, PreciseFloat, PreciseSingle))
    return _one_kind(dtype_of(x), is_weak(x), is_precise)


@functools.cache
def _one_kind(dtype: np.dtype, is_weak: bool, is_precise: bool) -> frozenset[type]:
    if is_weak:
        return frozenset({_PYTHON_TYPES[dtype.kind]})
    return frozenset({PRECISE[dtype] if is_precise else np.dtype(dtype.name).type})


def canonical(kinds: Collection[type]) -> frozenset[type]:
    """Beside a float field's number, Python's float is taken for one, and loses no precision."""
    return frozenset(_within(kind, kinds) for kind in kinds)


def _within(kind: type, kinds: Collection[type]) -> type:
    return PreciseFloat if kind is float and PreciseFloat in kinds else kind


@functools.cache
def _widest(kinds: frozenset[type]) -> np.dtype:
    return functools.reduce(np.promote_types, map(np.dtype, kinds))


@functools.cache
def is_integral(kind: type) -> bool:
    return np.dtype(kind).kind != "f"


def number_of(kind: type, node: Node) -> Num:
    """A Num whose `python_type` is `kind`."""
    made = Precise if kind in PRECISE.values() else Num
    return made(node, np.dtype(kind), kind in _PYTHON_TYPES.values())


def as_kind(kind: type, x: object) -> Any:
    """`kind(x)`, for a class of numbers that holds `x`."""
    return number_of(kind, operand(x, np.dtype(kind))) if isinstance(x, Num) else kind(x)


def precise(x: Any) -> Any:
    """A float, as a float field's number."""
    return as_kind(PRECISE[dtype_of(x)], x)


def mixed(conditions: dict[type, Flag], value: Any, whole: Any) -> Any:
    """The number `value`, of the last class whose condition is true. See `Mixed` for `whole`."""
    kinds = canonical(conditions)
    if kinds == {int}:
        return value
    dtype, tag = _widest(kinds), None
    if len(kinds) == 1:
        return as_kind(next(iter(kinds)), value)
    for kind, condition in conditions.items():
        own = tag_of(_within(kind, kinds))
        tag = own if tag is None else pick(condition, own, tag)
    has_whole = dtype == FLOAT and any(map(is_integral, kinds))
    exact = operand(whole, INT) if has_whole else None
    return Mixed(operand(value, dtype), kinds, operand(tag, TAG), exact)


@functools.cache
def tag_of(kind: type) -> np.int8:
    return np.int8(MIXING.index(kind))


def by_kind(answer: Callable[[type], Any], x: object) -> Any:
    """`answer(type(x))`, which must be a number of one dtype. It has no branch."""
    if not isinstance(x, Mixed):
        return answer(*kinds_of(x))
    first, *others = sorted(x.kinds, key=tag_of)
    result = default = answer(first)
    for kind in others:
        given = answer(kind)
        if isinstance(given, Num) or isinstance(default, Num) or given != default:
            tag = operand(tag_of(kind), TAG)
            is_this = trace().emit(Op.COMPARE, "i1", x.tag, tag, detail="icmp eq")
            result = pick(Num(is_this, BOOL), given, result)
    return result


def tag_by(answer: Callable[[type], type], x: object) -> Any:
    """The tag of the class `answer(type(x))`."""
    if isinstance(x, Mixed) and all(answer(kind) is kind for kind in x.kinds):
        return Num(x.tag, TAG)
    return by_kind(lambda kind: tag_of(answer(kind)), x)


def whole_part(x: Any) -> Any:
    """`x` where it is an integer, and some integer elsewhere."""
    if isinstance(x, Mixed):
        return Num(x.whole, INT, True) if x.whole else weak(x) if x.dtype != FLOAT else 0
    return 0 if dtype_of(x).kind == "f" else x


def weak(x: object) -> Any:
    """As one of Python's own numbers, like `x.item()`. A large uint64 wraps."""
    if not isinstance(x, Num):
        return x.item() if isinstance(x, np.generic) else x
    dtype = {"b": BOOL, "f": FLOAT}.get(x.dtype.kind, INT)
    return x if x.is_weak else Num(operand(x, dtype), dtype, True)


def convert(x: Any, dtype: np.dtype) -> Any:
    """`x.astype(dtype)`, which wraps."""
    if isinstance(x, Num):
        is_already = type(x) is Num and x.dtype == dtype and not x.is_weak
        return x if is_already else Num(operand(x, dtype), dtype)
    if type(x) is dtype.type:
        return x
    if type(x) is int and dtype is INT and not is_long(x):  # The usual case, and far quicker so.
        return np.int64(x)
    if is_long(x) and dtype.kind != "f" and not (dtype == UINT and 0 < x < 2**64):
        raise Unsupported(f"{x} does not fit the 64 bits that integers have when compiled")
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
    if isinstance(x, Long) and x.is_unsigned:
        x = Num(x.bits, UINT)
    if not code.is_checked or np.can_cast(x.dtype, dtype):
        return
    if x.dtype.kind == "f":
        x = convert(x, FLOAT)
        code.require(x >= -np.inf, ValueError, "cannot convert float NaN to integer")
        below = limits.min - 1.0
        if dtype == INT:  # There a float is too coarse to show the 1 that was taken off.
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
    if isinstance(x, Long):
        if x.is_unsigned and dtype != INT:
            return operand(Num(x.bits, UINT), dtype)
        if x.real and dtype.kind in "fb":
            return operand(Num(x.real, FLOAT), dtype)
    if node.type == target:
        return node
    if isinstance(x, Mixed) and x.whole and dtype.kind in "iu":
        parts = convert(whole_part(x), dtype), convert(Num(node, FLOAT), dtype)
        return pick(by_kind(is_integral, x), *parts).node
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


def as_index(x: Any) -> Size:
    """`operator.index(x)`."""
    if type_of(x) is np.ndarray and not x.ndim:  # An array of no axes serves as its item.
        x = x[()] if isinstance(x, np.ndarray) else x.get()
    if not isinstance(x, NUMBERS):
        raise TypeError(f"an integer is needed here, not {type_of(x).__name__}")
    if not isinstance(x, Num):
        return operator.index(x)  # type: ignore[arg-type]
    if x.dtype.kind == "f":
        message = "an integer is needed here, not a float: use int() or //"
        if not (isinstance(x, Mixed) and x.whole):
            raise TypeError(message)
        trace().require(by_kind(is_integral, x), TypeError, message)
        return whole_part(x)
    if x.dtype == UINT and trace().is_checked:  # As an int64, a large one would count from the end.
        x = pick(x < 2**63, x, 2**63 - 1)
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
