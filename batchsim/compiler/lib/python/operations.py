"""Operators on single numbers, as a rule has them: with Python's results and Python's errors.

`is_checked` is a flag here, since a Mixed follows Python's rules in only some lanes.
"""

import functools
import itertools
import math
import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.lib.python import long_integers, long_routines
from batchsim.compiler.lib.python.long_integers import ZERO_BASE, ZERO_DIVISOR, unless
from batchsim.compiler.precise import PRECISE, PreciseFloat, PreciseSingle, is_pythons
from batchsim.compiler.values import arithmetic, control
from batchsim.compiler.values.arithmetic import apply, both, either, equal, negate
from batchsim.compiler.values.choices import as_choice
from batchsim.compiler.values.numbers import (
    FLOAT,
    MIXING,
    UINT,
    Flag,
    Long,
    Mixed,
    Num,
    by_kind,
    convert,
    dtype_of,
    is_integral,
    is_long,
    kinds_of,
    mixed,
    pick,
    precise,
    weak,
    whole_part,
)

Operator = Callable[..., Any]
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
# On integers that floats hold exactly, these give as floats what they give as integers.
_ALIKE: tuple[Operator, ...] = (operator.add, operator.sub, operator.mul, operator.pow)
_ALIKE += (operator.neg, operator.pos, operator.abs)
DOMAIN_ERROR = "math domain error"
_EXACT = 2**53  # A float holds every integer up to this.


def operate(function: Operator, *xs: Any) -> Any:
    """Apply one of `OPERATORS`: by Python's rules if all the numbers are Python's."""
    now = trace()
    if not now.follows_python:
        xs = tuple(convert(x, x.dtype) if type(x) in PRECISE.values() else x for x in xs)
        return arithmetic.operate(function, *xs)
    if not any(isinstance(x, Num) for x in xs):
        return arithmetic.operate(function, *xs)
    if any(isinstance(x, Mixed) for x in xs):
        return _of_mixed(function, xs)
    kinds = [kind for x in xs for kind in kinds_of(x)]
    if not all(map(is_pythons, kinds)):
        return arithmetic.operate(function, *xs)
    if function in _COMPARISONS:
        return weak(_compare(function, now.is_checked, *xs))
    if function is operator.truediv or not all(map(is_integral, kinds)):
        result = _of_floats(function, now.is_checked, *xs)
        return weak(result) if {PreciseFloat, PreciseSingle}.isdisjoint(kinds) else precise(result)
    if function is operator.pow and arithmetic.looks_negative(xs[1]):
        return _power_of_either_type(*xs)
    return long_integers.operate(function, now.is_checked, *xs)


def beside_array(x: Any, dtype: np.dtype) -> Any:
    """`x`, or a Choice if it is a Mixed whose kinds give an array of `dtype` unlike dtypes."""
    if not isinstance(x, Mixed) or not trace().follows_python:
        return x
    if dtype.kind == "f" and all(map(is_pythons, x.kinds)):
        return x
    return as_choice(x) if len({np.result_type(dtype, kind(1)) for kind in x.kinds}) > 1 else x


def is_finite(x: Any) -> Flag:
    return abs(x) < math.inf


def _is_large(x: Any) -> Flag:
    """Whether it is an integer that a float may not hold."""
    whole = whole_part(x)
    if not isinstance(whole, Num):
        return abs(int(whole)) > _EXACT
    if whole.dtype.itemsize < 8 or (isinstance(whole, Long) and whole.is_unsigned):
        return False
    return both(by_kind(is_integral, x), convert(whole + _EXACT, UINT) > 2 * _EXACT)


def _all(test: Callable[[type], bool], xs: tuple[Any, ...]) -> Flag:
    return functools.reduce(both, [by_kind(test, x) for x in xs])


def _needs_integers(xs: tuple[Any, ...]) -> Flag:
    """Whether all are integers, and floats cannot stand for them."""
    if not all(any(map(is_integral, kinds_of(x))) for x in xs):
        return False
    return both(_all(is_integral, xs), functools.reduce(either, map(_is_large, xs)))


def _compare(function: Operator, is_checked: Flag, a: Any, b: Any) -> Flag:
    """Python compares an integer with a float exactly, where NumPy would round the integer."""
    if dtype_of(a).kind != "f" and dtype_of(b).kind != "f":
        pair = long_integers.comparable(a, b), long_integers.comparable(b, a)
        return arithmetic.operate(function, *pair)
    with trace().uncounted():
        pair = _beside(a, b, is_checked), _beside(b, a, is_checked)
        needs_integers = both(_needs_integers((a, b)), not is_long(a) and not is_long(b))
        if needs_integers is not False:
            exact = arithmetic.operate(function, whole_part(a), whole_part(b))
    result = arithmetic.operate(function, *pair)
    return result if needs_integers is False else pick(needs_integers, exact, result)


def _beside(x: Any, other: Any, is_checked: Flag) -> Any:
    """`x`, or a float in its place if it is an integer that would compare wrongly once rounded."""
    is_clear = not isinstance(other, Num) and not _EXACT <= abs(other) < math.inf
    if is_clear or dtype_of(other) != FLOAT or (is_large := _is_large(x)) is False:
        return x
    if isinstance(x, Num):
        return long_routines.stand_in(both(is_checked, is_large), x, whole_part(x), other)
    rounded = float(min(max(x, -sys.float_info.max), sys.float_info.max))
    beyond = math.inf if x > rounded else -math.inf
    return rounded if x == rounded else pick(equal(other, rounded), beyond, rounded)


def _of_floats(function: Operator, is_checked: Flag, *xs: Any) -> Any:
    """An operation whose result is a float."""
    if function is operator.pow:
        return power(is_checked, *xs)
    result, now = arithmetic.operate(function, *xs), trace()
    if is_checked is False or function not in (operator.truediv, operator.floordiv, operator.mod):
        return result
    with now.uncounted():
        is_allowed = xs[1].truth() if isinstance(xs[1], Num) else bool(xs[1])
        now.guard(unless(is_checked, is_allowed), ZeroDivisionError, ZERO_DIVISOR)
        if function is not operator.truediv or not all(map(_has_only_int64, xs)):
            return result
        needed = both(is_checked, _needs_integers(xs))
        return long_routines.quotient(needed, result, *map(whole_part, xs))


def _has_only_int64(x: Any) -> bool:
    """Else it is rounded to a float before it is divided."""
    return not (is_long(x) or (isinstance(x, Long) and (x.is_unsigned or x.real)))


def power(is_checked: Flag, x: Any, n: Any, is_maths: bool = False) -> Any:
    """`x ** n` as floats. `math.pow` differs only in the classes of its errors."""
    now = trace()
    x, n = (weak(convert(each, FLOAT)) if dtype_of(each).kind != "f" else each for each in (x, n))
    if is_checked is False:
        return arithmetic.operate(operator.pow, x, n)
    # A square root alone would give NaN for -inf, and keep the sign of -0.0.
    is_root = is_checked is True and not isinstance(n, Num) and n % 1 == 0.5
    result = arithmetic.operate(operator.pow, abs(x) if is_root else x, n)
    with now.uncounted():
        is_infinite = both(both(n < 0, n > -math.inf), equal(x, 0))
        kind, message = (ValueError, DOMAIN_ERROR) if is_maths else (ZeroDivisionError, ZERO_BASE)
        now.guard(unless(is_checked, negate(is_infinite)), kind, message)
        is_complex = both(apply(np.floor, n) < n, both(x < 0, x > -math.inf))
        message = "a negative number to a fractional power is complex: make the base complex"
        (now.guard if is_maths else now.insist)(
            unless(is_checked, negate(is_complex)),
            ValueError,
            DOMAIN_ERROR if is_maths else message,
        )
        if isinstance(n, Num) or not 0 <= n <= 1:
            require_in_range(is_checked, result, x, n)
    return result


def require_in_range(is_checked: Flag, result: Any, *xs: Any) -> None:
    """Raise where finite floats have given an infinite result. Python's floats are not float32."""
    if dtype_of(result) == FLOAT:
        is_infinite = apply(np.isinf, result)
        passes = unless(is_checked, negate(functools.reduce(both, map(is_finite, xs), is_infinite)))
        trace().guard(passes, OverflowError, "math range error", quick=negate(is_infinite))


def _power_of_either_type(x: Any, n: Any) -> Any:
    """`x ** -n`, of integers. It is a float unless the exponent is zero or more after all."""
    now = trace()
    result = power(now.is_checked, x, n)
    if not isinstance(n, Num):
        return result
    with now.uncounted():
        whole = long_integers.operate(operator.pow, now.is_checked, x, arithmetic.larger(n, 0))
        return mixed({int: n >= 0, float: n < 0}, result, whole)


# Numbers whose class varies by lane.


def _of_mixed(function: Operator, xs: tuple[Any, ...]) -> Any:
    """Without a branch for the usual cases, so that `reward = 0` costs no more than `0.0`."""
    if _is_converted_alike(function, xs):
        return arithmetic.operate(function, *xs)
    results = {pair: _result_kind(function, pair) for pair in itertools.product(*map(kinds_of, xs))}
    if not _needs_no_branch(function, xs, results):
        return control.resolved(functools.partial(operate, function), *map(as_choice, xs))
    now, kinds = trace(), frozenset(results.values())
    with now.uncounted():
        is_checked = now.is_checked and _all(is_pythons, xs)
    whole: Any = 0
    if function in _COMPARISONS:
        value = _compare(function, is_checked, *xs)
    elif not any(map(is_integral, kinds)):
        value = _of_floats(function, is_checked, *xs)
    elif all(map(is_integral, kinds)):
        value = long_integers.operate(function, is_checked, *(weak(x) for x in xs))
    else:
        value, whole = _of_both(function, is_checked, xs)
    with now.uncounted():
        return mixed(_conditions(xs, results), value, whole)


def _of_both(function: Operator, is_checked: Flag, xs: tuple[Any, ...]) -> tuple[Any, Any]:
    """The result as a float, and exactly where it is an integer."""
    now = trace()
    with now.uncounted():
        is_whole = _all(is_integral, xs)
    value = _of_floats(function, both(is_checked, negate(is_whole)), *xs)
    with now.uncounted():
        wholes = [weak(whole_part(x)) for x in xs]
        whole = long_integers.operate(function, both(is_checked, is_whole), *wholes)
        if function in (operator.mul, operator.neg):  # An integer has no -0.
            value = pick(is_whole, value + 0.0, value)
        is_off = _needs_integers(xs)
        if function in (operator.mul, operator.pow):  # NumPy's integers may have wrapped.
            is_off = either(is_off, both(is_whole, _is_large(whole)))
        return pick(is_off, convert(whole, FLOAT), value), whole


def _is_converted_alike(function: Operator, xs: tuple[Any, ...]) -> bool:
    """Whether one is of a narrow type of NumPy's, which treats all the other's kinds the same."""
    for x, other in (xs, xs[::-1]) if len(xs) == 2 else ():
        if isinstance(x, Mixed) and not kinds_of(other) <= {*MIXING}:
            if dtype_of(other).kind == "f":
                return all(map(is_pythons, x.kinds)) and PreciseSingle not in kinds_of(other)
            return function in _COMPARISONS
    return False


@functools.cache
def _result_kind(function: Operator, kinds: tuple[type, ...]) -> Any:
    """The class of the result for numbers of these classes, or None if they cannot do it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return next(iter(kinds_of(function(*(kind(1) for kind in kinds)))))
    except TypeError:
        return None


def _needs_no_branch(function: Operator, xs: tuple[Any, ...], results: dict[Any, Any]) -> bool:
    """Whether one operation on int64 and one on float64 serve for all these operands' classes."""
    kinds = set(results.values())
    if not all(kinds_of(x) <= {*MIXING} for x in xs) or any(map(is_long, xs)):
        return False
    if function in _COMPARISONS:
        return True
    flags = {bool, np.bool_} if function in long_integers.BITWISE else set()
    if not kinds <= {int, np.int64, float, PreciseFloat, np.float64, *flags}:
        return False
    integral = set(filter(is_integral, kinds))
    if function is operator.pow and integral and (isinstance(xs[1], Num) or xs[1] < 0):
        return False
    return not integral or integral == kinds or function in _ALIKE


def _conditions(xs: tuple[Any, ...], results: dict[Any, Any]) -> dict[type, Flag]:
    """For each class that the result may have, whether it has. The first is the default."""

    def has(wanted: type, given: tuple[type, ...], rest: tuple[Any, ...]) -> Flag:
        if not rest:
            return results[given] is wanted
        return by_kind(lambda kind: has(wanted, (*given, kind), rest[1:]), rest[0])

    first, *others = (kind for kind in MIXING if kind in results.values())
    return {first: True, **{kind: has(kind, (), xs) for kind in others}}
