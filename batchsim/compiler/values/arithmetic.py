"""NumPy's ufuncs and Python's operators on single numbers, with the types that those give.

Python's integers wrap here, as NumPy's do, and nothing raises for a zero divisor. That is what the
compiler's own arithmetic wants. A rule's operators go through `lib.python.operations`.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Block, Node
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import comparison, llvm_type
from batchsim.compiler.values import maths
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    UINT,
    Flag,
    Num,
    Number,
    Size,
    bitcast,
    convert,
    dtype_of,
    instruction,
    is_weak,
    llvm_intrinsic,
    operand,
    pick,
    require_fits,
)

OPERATORS: dict[Callable[..., object], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
_COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
# LLVM's instruction for floats, for integers and for booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "or"),
    "subtract": ("fsub", "sub", ""),
    "multiply": ("fmul", "mul", "and"),
    "divide": ("fdiv", "", ""),
} | {name: ("", how, how) for name, how in _BITWISE.items()}
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")  # LLVM has the same names for them.


def operate(function: Callable[..., object], *xs: Any) -> Any:
    """Apply one of OPERATORS: by Python's rules if both numbers are Python's, else by NumPy's."""
    if not isinstance(xs[0], Num) and not isinstance(xs[-1], Num):
        with np.errstate(all="ignore"):
            return function(*xs)
    ufunc = OPERATORS[function]
    if not (is_weak(xs[0]) and is_weak(xs[-1])):
        return apply(ufunc, *xs)
    dtypes, name = [dtype_of(x) for x in xs], ufunc.__name__
    if name in _COMPARISONS:
        return Num(operand(_compare(name, *xs), BOOL), BOOL, True)
    if FLOAT in dtypes or name == "divide" or (name == "power" and looks_negative(xs[1])):
        dtype: np.dtype = FLOAT
        loop_types(ufunc, *[FLOAT] * len(xs))  # Raises if the operator takes no floats.
    else:
        dtype = BOOL if name in _BITWISE and INT not in dtypes else INT
    result = _compute(name, dtype, *(convert(x, dtype) for x in xs))
    return Num(result.node, dtype, True) if isinstance(result, Num) else result.item()


def apply(ufunc: np.ufunc, *xs: Any) -> Any:
    """Apply a ufunc, for which `is_compiled` must hold, to numbers."""
    if not isinstance(xs[0], Num) and not isinstance(xs[-1], Num):
        with np.errstate(all="ignore"):
            return ufunc(*xs)
    name = ufunc.__name__
    if name in _COMPARISONS:
        return _compare(name, *xs)
    if name.startswith("logical_"):
        flags = [convert(x, BOOL) for x in xs]
        return apply(getattr(np, name.replace("logical", "bitwise")), *flags)
    dtype = loop_types(ufunc, *map(type_key, xs))[0]
    llvm_type(dtype)  # Refuses a type such as float16.
    for x in xs:
        if dtype.kind in "iu" and is_weak(x):  # NumPy raises if a Python int does not fit.
            if isinstance(x, Num):
                require_fits(x, dtype)
            else:
                dtype.type(x)
    return _compute(name, dtype, *(convert(x, dtype) for x in xs))


def is_compiled(ufunc: np.ufunc) -> bool:
    name = ufunc.__name__
    known = (_COMPARISONS, _INSTRUCTIONS, _ROUNDINGS, _FUNCTIONS, maths.FUNCTIONS)
    return name.startswith("logical_") or any(name in names for names in known)


def type_key(x: object) -> np.dtype | type:
    """What NumPy's promotion knows of a number: its dtype, or Python's `int` or `float`."""
    dtype = dtype_of(x)
    if dtype == BOOL or not is_weak(x):
        return dtype
    return float if dtype == FLOAT else int


@functools.cache
def loop_types(ufunc: np.ufunc, *keys: np.dtype | type) -> tuple[np.dtype, ...]:
    """For operands with these `type_key`s: the dtypes that NumPy computes in, then the result's."""
    if not any(isinstance(key, np.dtype) for key in keys):
        keys = tuple(map(np.dtype, keys))
    return ufunc.resolve_dtypes((*keys, None))


def equal(a: object, b: object) -> Flag:
    """`a == b`, for numbers. A Num is taken to equal itself, so this is no test for NaN."""
    return a is b or operate(operator.eq, a, b)


def negate(flag: object) -> Flag:
    """`not flag`."""
    if isinstance(flag, Num):
        return Num(operand(_compare("equal", flag, 0), BOOL), BOOL, True)
    return not flag


def both(a: Flag, b: Flag) -> Any:
    """`a and b`, without a branch. It emits nothing if either is a constant."""
    if not isinstance(a, Num):
        return b if a else False
    return a & b if isinstance(b, Num) else both(b, a)


def either(a: Flag, b: Flag) -> Flag:
    """`a or b`, without a branch. It emits nothing if either is a constant."""
    if not isinstance(a, Num):
        return True if a else b
    return a | b if isinstance(b, Num) else either(b, a)


def smaller(a: Number, b: Number) -> Any:
    return a if a is b else pick(b < a, b, a)


def larger(a: Number, b: Number) -> Any:
    return a if a is b else pick(b > a, b, a)


def looks_negative(exponent: Number) -> bool:
    """Whether an exponent is a negative constant, or is written as `-n` or `~n`.

    In Python `2 ** -n` is a float and `2 ** n` an integer. The type is needed while compiling, so
    it is judged from how the exponent was computed.
    """
    if not isinstance(exponent, Num):
        return exponent < 0
    value = _unguarded(exponent.node)
    if value.detail == "xor":  # ~n
        return value.args[1].detail == -1
    return value.detail == "sub" and value.args[0].op is Op.CONSTANT and not value.args[0].detail


def _unguarded(node: Node) -> Node:
    while node.op is Op.GUARDED:
        node = node.args[1]
    return node


def _compare(name: str, a: Number, b: Number) -> Flag:
    """The comparison ufunc `name`. Integers are compared by value, whatever their types."""
    dtypes = dtype_of(a), dtype_of(b)
    if "f" in (dtypes[0].kind, dtypes[1].kind):
        dtype = loop_types(np.add, type_key(a), type_key(b))[0]
    elif isinstance(a, Num) and isinstance(b, Num):
        if (dtype := np.promote_types(*dtypes)) == FLOAT:  # uint64 beside a signed integer.
            signs = [convert(x, INT) >> 63 if x.dtype.kind == "i" else 0 for x in (a, b)]
            unsigned = _compare(name, convert(a, UINT), convert(b, UINT))
            return pick(equal(*signs), unsigned, _compare(name, *signs))
    else:
        known, dtype = (int(b), dtypes[0]) if isinstance(a, Num) else (int(a), dtypes[1])
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= known <= high:  # Then every value of the Num gives the answer that 0 does.
            return getattr(np, name)(*((0, known) if isinstance(a, Num) else (known, 0)))
    args, test = (operand(a, dtype), operand(b, dtype)), comparison(_COMPARISONS[name], dtype)
    return Num(trace().emit(Op.COMPARE, "i1", *args, detail=test), BOOL)


def _compute(name: str, dtype: np.dtype, *xs: Number) -> Any:
    """Emit the ufunc `name`, for operands that already have the type `dtype`."""
    if name in _INSTRUCTIONS:
        if dtype.kind == "i" and name in ("add", "multiply"):  # Indices often have + 0 and * 1.
            for known, other in (xs, xs[::-1]):
                if not isinstance(known, Num) and known == (1 if name == "multiply" else 0):
                    return other
        how = _INSTRUCTIONS[name][{"f": 0, "b": 2}.get(dtype.kind, 1)]
        return instruction(how, xs[0], xs[1], dtype)
    if name in _ROUNDINGS:
        return llvm_intrinsic(name, dtype, *xs) if dtype.kind == "f" else xs[0]
    return _FUNCTIONS[name](dtype, *xs) if name in _FUNCTIONS else maths.evaluate(name, dtype, *xs)


def _negative(dtype: np.dtype, x: Num) -> Num:
    if dtype.kind == "f":
        return instruction("fsub", -0.0, x, dtype)
    return instruction("sub", 0, x, dtype)


def _absolute(dtype: np.dtype, x: Num) -> Num:
    if dtype.kind == "f":
        return llvm_intrinsic("fabs", dtype, x)
    return pick(x < 0, -x, x) if dtype.kind == "i" else x


def _extreme(
    test: Callable[[Number, Number], Flag], keeps_nan: bool, dtype: np.dtype, a: Number, b: Number
) -> Num:
    """`a if test(a, b) else b`. If one is NaN, `keeps_nan` says whether that is the result."""
    if dtype.kind != "f":
        return pick(test(a, b), a, b)
    return pick(either(test(a, b), apply(np.isnan, a if keeps_nan else b)), a, b)


def _shift(how: str, dtype: np.dtype, x: Size, by: Size) -> Num:
    """Shifting by the width or more moves every bit out, as in NumPy. LLVM leaves it undefined."""
    bits = 8 * dtype.itemsize
    fits = convert(by, np.dtype(f"u{dtype.itemsize}")) < bits
    if how == "lshr" and dtype.kind == "i":
        return instruction("ashr", x, pick(fits, by, bits - 1), dtype)
    return pick(fits, instruction(how, x, by, dtype), dtype.type(0))


def _divmod_of_integers(dtype: np.dtype, a: Size, b: Size) -> tuple[Size, Size]:
    """Floor division and its remainder. Both are 0 where `b` is."""
    if not isinstance(b, Num) and b > 0 and not b & (b - 1):  # A power of two.
        return a >> (int(b).bit_length() - 1), a & (b - 1)
    zero, flips = equal(b, 0), dtype.kind == "i" and equal(b, -1)  # Either would trap.
    safe = pick(either(zero, flips), dtype.type(1), b)
    sign = "s" if dtype.kind == "i" else "u"
    quotient, rest = (instruction(sign + how, a, safe, dtype) for how in ("div", "rem"))
    if dtype.kind == "i":
        # The instruction rounds towards zero, which is one too high if the signs differ.
        if not isinstance(b, Num) and b > 0:
            is_high = rest < 0
        else:
            is_high = negate(equal(rest, 0)) & ((rest ^ b) < 0)
        quotient = pick(
            flips,
            instruction("sub", dtype.type(0), a, dtype),
            pick(is_high, quotient - 1, quotient),
        )
        rest = pick(is_high, rest + b, rest)
    return pick(zero, dtype.type(0), quotient), rest


def _divmod_part(part: int, dtype: np.dtype, a: Any, b: Any) -> Number:
    """`divmod(a, b)[part]`, as NumPy computes it."""
    if dtype.kind != "f":
        return _divmod_of_integers(dtype, a, b)[part]
    rest = maths.evaluate("fmod", dtype, a, b)
    is_whole = equal(rest, 0)
    is_high = negate(is_whole) & ((b < 0) ^ (rest < 0))
    if part:
        zero = llvm_intrinsic("copysign", dtype, 0, b)
        return pick(is_whole, zero, pick(is_high, rest + b, rest))
    quotient = apply(np.rint, (a - rest) / b - convert(is_high, dtype))
    quotient = pick(equal(quotient, 0), llvm_intrinsic("copysign", dtype, 0, a / b), quotient)
    return pick(equal(b, 0), a / b, quotient)


def _fmod(dtype: np.dtype, a: Any, b: Any) -> Number:
    if dtype.kind == "f":
        return maths.evaluate("fmod", dtype, a, b)
    unsigned = np.dtype(f"u{dtype.itemsize}")  # The least integer's size fits no signed type.
    return convert(convert(abs(a), unsigned) % convert(abs(b), unsigned), dtype) * apply(np.sign, a)


def _power(dtype: np.dtype, x: Number, n: Any) -> Number:
    """`x ** n`. A small constant exponent becomes multiplications, and perhaps a square root."""
    is_known = not isinstance(n, Num)
    if dtype.kind == "f":
        if trace().options.exact or not is_known or abs(n) > 16 or n * 2 != np.floor(n * 2):
            return maths.evaluate("power", dtype, x, n)
        if n < 0:
            return 1 / _power(dtype, x, -n)
        if n % 1:
            return apply(np.sqrt, x) * _power(dtype, x, np.floor(n))
    else:
        message = "an integer to a negative power is not an integer: make the base a float"
        trace().require(n >= 0, ValueError, message)
        if not isinstance(x, Num) and x == 2:
            return dtype.type(1) << n
        if not is_known:
            return power_by_loop(dtype, x, n)
    result = dtype.type(1)
    for bit in range(int(n).bit_length()):
        result, x = result * x if int(n) >> bit & 1 else result, x * x
    return result


def power_by_loop(dtype: np.dtype, x: Number, n: Num) -> Num:
    """`x ** n` by squaring, where the exponent is an integer that varies."""
    code, dtypes = trace(), (dtype, dtype, n.dtype)
    header = Block.taking([*map(llvm_type, dtypes)])
    code.jump(header, *map(operand, (1, x, n), dtypes))
    code.block = header
    result, x, n = map(Num, header.phis, dtypes)
    code.block, after = code.split(operand(n > 0, BOOL))
    code.jump(header, *(new.node for new in (pick(n & 1, result * x, result), x * x, n >> 1)))
    code.block = after
    return result


def difference(a: Size, b: Size) -> Size:
    """`a - b` for integers. It is a constant where the gap is, as between `i + 3` and `i`."""

    def parts(x: Size) -> tuple[Node | None, int]:
        """What varies in `x`, and the constant that is added to it."""
        if not isinstance(x, Num):
            return None, x
        value = _unguarded(x.node)
        if value.detail in ("add", "sub") and value.args[1].op is Op.CONSTANT:
            sign = 1 if value.detail == "add" else -1
            return _unguarded(value.args[0]), sign * value.args[1].detail
        return value, 0

    (first, offset), (second, other) = parts(a), parts(b)
    return offset - other if first is second else a - b


def _is_nan(dtype: np.dtype, x: Num) -> Flag | np.bool_:
    return _compare("not_equal", x, x) if dtype.kind == "f" else np.False_


# By a ufunc's name, `function(dtype, *operands)`. At least one operand is a Num.
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "negative": _negative,
    "positive": lambda dtype, x: x,
    "conjugate": lambda dtype, x: x,
    "absolute": _absolute,
    "fabs": _absolute,
    "invert": lambda dtype, x: instruction("xor", x, -1, dtype),
    "sign": lambda dtype, x: pick(x > 0, 1, pick(x < 0, -1, abs(x))),
    "signbit": lambda dtype, x: bitcast(x, np.dtype(f"i{dtype.itemsize}")) < 0,
    "square": lambda dtype, x: x * x,
    "reciprocal": lambda dtype, x: convert(1 / x, dtype),
    "sqrt": functools.partial(llvm_intrinsic, "sqrt"),
    "copysign": functools.partial(llvm_intrinsic, "copysign"),
    "bitwise_count": lambda dtype, x: convert(
        llvm_intrinsic("ctpop", dtype, abs(x)), np.dtype("u1")
    ),
    "minimum": functools.partial(_extreme, operator.lt, True),
    "maximum": functools.partial(_extreme, operator.gt, True),
    "fmin": functools.partial(_extreme, operator.lt, False),
    "fmax": functools.partial(_extreme, operator.gt, False),
    "left_shift": functools.partial(_shift, "shl"),
    "right_shift": functools.partial(_shift, "lshr"),
    "floor_divide": functools.partial(_divmod_part, 0),
    "remainder": functools.partial(_divmod_part, 1),
    "fmod": _fmod,
    "power": _power,
    "float_power": _power,
    "isnan": _is_nan,
    "isinf": lambda dtype, x: equal(abs(x), np.inf) if dtype.kind == "f" else np.False_,
    "isfinite": lambda dtype, x: abs(x) < np.inf if dtype.kind == "f" else np.True_,
    "heaviside": lambda dtype, x, at: pick(
        equal(x, 0), at, apply(np.maximum, apply(np.sign, x), 0)
    ),
    **dict.fromkeys(["deg2rad", "radians"], lambda dtype, x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda dtype, x: x * (180 / math.pi)),
}


def _add_operator(function: Callable[..., object]) -> None:
    """Give Num the special method for one of OPERATORS, and its reflection."""
    name = function.__name__.strip("_")
    setattr(Num, f"__{name}__", lambda *xs: operate(function, *xs))
    setattr(Num, f"__r{name}__", lambda right, left: operate(function, left, right))


for _function in OPERATORS.keys() - {operator.eq, operator.ne}:
    _add_operator(_function)
