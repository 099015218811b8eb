"""NumPy's ufuncs and Python's operators on single numbers, with the types that those give."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Block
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

OPERATORS: dict[Any, np.ufunc] = {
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
# For floats, integers and booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "or"),
    "subtract": ("fsub", "sub", ""),
    "multiply": ("fmul", "mul", "and"),
    "divide": ("fdiv", "", ""),
} | {name: ("", how, how) for name, how in _BITWISE.items()}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "rint"}


def operate(function: Any, *xs: Any) -> Any:
    """One of OPERATORS."""
    if not isinstance(xs[0], Num) and not isinstance(xs[-1], Num):
        with np.errstate(all="ignore"):
            return function(*xs)
    ufunc = OPERATORS[function]
    if not (is_weak(xs[0]) and is_weak(xs[-1])):
        return apply(ufunc, *xs)
    dtypes, name = [dtype_of(x) for x in xs], ufunc.__name__
    if name in _COMPARISONS:
        return Num(operand(_compare(name, *xs), BOOL), BOOL, True)
    if FLOAT in dtypes or name == "divide" or (name == "power" and _looks_negative(xs[1])):
        dtype: np.dtype = FLOAT
        loop_types(ufunc, *[FLOAT] * len(xs))
    else:
        dtype = BOOL if name in _BITWISE and INT not in dtypes else INT
    _require_python_allows(name, dtype, *xs)
    result = _compute(name, dtype, *(convert(x, dtype) for x in xs))
    return Num(result.node, dtype, True) if isinstance(result, Num) else result.item()


def apply(ufunc: np.ufunc, *xs: Any) -> Any:
    """A ufunc for which `is_compiled` holds."""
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
    llvm_type(dtype)
    for x in xs:
        if dtype.kind in "iu" and is_weak(x):
            require_fits(x, dtype) if isinstance(x, Num) else dtype.type(x)
    return _compute(name, dtype, *(convert(x, dtype) for x in xs))


def is_compiled(ufunc: np.ufunc) -> bool:
    name = ufunc.__name__
    known = (_COMPARISONS, _INSTRUCTIONS, _ROUNDINGS, _FUNCTIONS, maths.FUNCTIONS)
    return name.startswith("logical_") or any(name in names for names in known)


def type_key(x: Any) -> Any:
    """What NumPy's promotion knows of a number."""
    dtype = dtype_of(x)
    return dtype if dtype == BOOL or not is_weak(x) else float if dtype == FLOAT else int


@functools.cache
def loop_types(ufunc: np.ufunc, *keys: Any) -> tuple[np.dtype, ...]:
    """The types in which NumPy would compute, then that of the result."""
    if not any(isinstance(key, np.dtype) for key in keys):
        keys = tuple(map(np.dtype, keys))
    return ufunc.resolve_dtypes((*keys, None))


def equal(a: object, b: object) -> Any:
    return a is b or operate(operator.eq, a, b)


def negate(flag: object) -> Flag:
    return (
        Num(operand(_compare("equal", flag, 0), BOOL), BOOL, True)
        if isinstance(flag, Num)
        else not flag
    )


def both(a: Any, b: Any) -> Any:
    return (
        (b if a else False)
        if not isinstance(a, Num)
        else a & b
        if isinstance(b, Num)
        else both(b, a)
    )


def either(a: Any, b: Any) -> Any:
    return (
        (True if a else b)
        if not isinstance(a, Num)
        else a | b
        if isinstance(b, Num)
        else either(b, a)
    )


def smaller(a: Any, b: Any) -> Any:
    return a if a is b else pick(b < a, b, a)


def larger(a: Any, b: Any) -> Any:
    return a if a is b else pick(b > a, b, a)


def _looks_negative(exponent: Any) -> bool:
    """`2 ** -n` is a float, and `2 ** n` an integer: the type cannot wait for the value."""
    if not isinstance(exponent, Num):
        return exponent < 0
    value = exponent.node
    if value.detail == "xor":  # ~n
        return value.args[1].detail == -1
    return value.detail == "sub" and value.args[0].op is Op.CONSTANT and not value.args[0].detail


def _require_python_allows(name: str, dtype: np.dtype, *xs: Any) -> None:
    code = trace()
    if not code.is_checked:
        return
    if name.endswith("_shift"):
        code.require(xs[1] >= 0, ValueError, "negative shift count")
    elif name == "power" and dtype == FLOAT and dtype_of(xs[1]) == FLOAT:
        is_real = either(negate(xs[0] < 0), equal(apply(np.floor, xs[1]), xs[1]))
        code.require(is_real, ValueError, "a negative number to a fractional power is complex")


def _compare(name: str, a: Any, b: Any) -> Any:
    test, dtypes = _COMPARISONS[name], (dtype_of(a), dtype_of(b))
    if "f" in (dtypes[0].kind, dtypes[1].kind):
        dtype = loop_types(np.add, type_key(a), type_key(b))[0]
    else:
        if not isinstance(a, Num) or not isinstance(b, Num):
            known, dtype = (b, a.dtype) if isinstance(a, Num) else (a, b.dtype)
            limits = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if not limits[0] <= int(known) <= limits[1]:
                return getattr(np, name)(*((0, int(known)) if known is b else (int(known), 0)))
        elif (dtype := np.promote_types(*dtypes)) == FLOAT:  # uint64 beside a signed integer.
            signs = [convert(x, INT) >> 63 if x.dtype.kind == "i" else 0 for x in (a, b)]
            unsigned = _compare(name, convert(a, UINT), convert(b, UINT))
            return pick(equal(*signs), unsigned, _compare(name, *signs))
    args = operand(a, dtype), operand(b, dtype)
    return Num(trace().emit(Op.COMPARE, "i1", *args, detail=comparison(test, dtype)), BOOL)


def _compute(name: str, dtype: np.dtype, *xs: Any) -> Any:
    """`xs` all have the type `dtype`."""
    if name in _INSTRUCTIONS:
        if dtype.kind == "i" and name in ("add", "multiply"):  # Indices are full of these.
            for known, other in (xs, xs[::-1]):
                if not isinstance(known, Num) and known == (name == "multiply"):
                    return other
        how = _INSTRUCTIONS[name][{"f": 0, "b": 2}.get(dtype.kind, 1)]
        return instruction(how, xs[0], xs[1], dtype)
    if name in _ROUNDINGS:
        return llvm_intrinsic(_ROUNDINGS[name], dtype, *xs) if dtype.kind == "f" else xs[0]
    return _FUNCTIONS[name](dtype, *xs) if name in _FUNCTIONS else maths.evaluate(name, dtype, *xs)


def _negative(dtype: np.dtype, x: Any) -> Any:
    return (
        instruction("fsub", -0.0, x, dtype)
        if dtype.kind == "f"
        else instruction("sub", 0, x, dtype)
    )


def _absolute(dtype: np.dtype, x: Any) -> Any:
    if dtype.kind == "f":
        return llvm_intrinsic("fabs", dtype, x)
    return pick(x < 0, -x, x) if dtype.kind == "i" else x


def _extreme(test: Any, keeps_nan: bool, dtype: np.dtype, a: Any, b: Any) -> Any:
    if dtype.kind != "f":
        return pick(test(a, b), a, b)
    return pick(either(test(a, b), apply(np.isnan, a if keeps_nan else b)), a, b)


def _shift(how: str, dtype: np.dtype, x: Any, by: Any) -> Any:
    bits = 8 * dtype.itemsize
    fits = convert(by, np.dtype(f"u{dtype.itemsize}")) < bits
    if how == "lshr" and dtype.kind == "i":
        return instruction("ashr", x, pick(fits, by, bits - 1), dtype)
    return pick(fits, instruction(how, x, by, dtype), dtype.type(0))


def _divide_whole(dtype: np.dtype, a: Any, b: Any) -> tuple[Any, Any]:
    """Floor division and its remainder. Both are 0 where `b` is."""
    if not isinstance(b, Num) and b > 0 and not b & (b - 1):
        return a >> (int(b).bit_length() - 1), a & (b - 1)
    zero, flips = equal(b, 0), dtype.kind == "i" and equal(b, -1)  # Either would trap.
    safe = pick(either(zero, flips), dtype.type(1), b)
    sign = "s" if dtype.kind == "i" else "u"
    quotient, rest = (instruction(sign + how, a, safe, dtype) for how in ("div", "rem"))
    if dtype.kind == "i":
        under = (
            rest < 0
            if not isinstance(b, Num) and b > 0
            else negate(equal(rest, 0)) & ((rest ^ b) < 0)
        )
        quotient, rest = (
            pick(flips, -a, pick(under, quotient - 1, quotient)),
            pick(under, rest + b, rest),
        )
    return pick(zero, dtype.type(0), quotient), rest


def _divide(part: int, dtype: np.dtype, a: Any, b: Any) -> Any:
    if dtype.kind != "f":
        return _divide_whole(dtype, a, b)[part]
    rest = maths.evaluate("fmod", dtype, a, b)
    is_whole = equal(rest, 0)
    under = negate(is_whole) & ((b < 0) ^ (rest < 0))
    if part:
        return pick(is_whole, llvm_intrinsic("copysign", dtype, 0, b), pick(under, rest + b, rest))
    quotient = apply(np.rint, (a - rest) / b - convert(under, dtype))
    quotient = pick(equal(quotient, 0), llvm_intrinsic("copysign", dtype, 0, a / b), quotient)
    return pick(equal(b, 0), a / b, quotient)


def _fmod(dtype: np.dtype, a: Any, b: Any) -> Any:
    if dtype.kind == "f":
        return maths.evaluate("fmod", dtype, a, b)
    return (abs(a) % abs(b)) * apply(np.sign, a)


def _power(dtype: np.dtype, x: Any, n: Any) -> Any:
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
            return _power_by_loop(dtype, x, n)
    result = dtype.type(1)
    for bit in range(int(n).bit_length()):
        result, x = result * x if int(n) >> bit & 1 else result, x * x
    return result


def _power_by_loop(dtype: np.dtype, x: Any, n: Any) -> Any:
    code = trace()
    header = Block.taking([llvm_type(dtype)] * 3)
    code.jump(header, *(operand(start, dtype) for start in (1, x, n)))
    code.block = header
    numbers: Any = [Num(phi, dtype) for phi in header.phis]
    result, x, n = numbers
    code.block, after = code.split(operand(n > 0, BOOL))
    code.jump(header, *(new.node for new in (pick(n & 1, result * x, result), x * x, n >> 1)))
    code.block = after
    return result


def difference(a: Any, b: Any) -> Any:
    """`a - b` for integers. It is a constant where they differ by one, as `i + 3` and `i` do."""

    def parts(x: Any) -> tuple[Any, int]:
        if not isinstance(x, Num):
            return None, x
        value = x.node
        if value.detail in ("add", "sub") and value.args[1].op is Op.CONSTANT:
            return value.args[0], value.args[1].detail * (1 if value.detail == "add" else -1)
        return value, 0

    (first, offset), (second, other) = parts(a), parts(b)
    return offset - other if first is second else a - b


def _is_nan(dtype: np.dtype, x: Any) -> Any:
    return _compare("not_equal", x, x) if dtype.kind == "f" else np.False_


_FUNCTIONS: dict[str, Callable[..., Any]] = {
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
    "floor_divide": functools.partial(_divide, 0),
    "remainder": functools.partial(_divide, 1),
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


def _add_operator(function: Any) -> None:
    name = function.__name__.strip("_")
    setattr(Num, f"__{name}__", lambda *xs: operate(function, *xs))
    setattr(Num, f"__r{name}__", lambda right, left: operate(function, left, right))


for _function in OPERATORS.keys() - {operator.eq, operator.ne}:
    _add_operator(_function)
