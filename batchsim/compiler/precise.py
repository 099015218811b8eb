"""The numbers that a rule reads from a field that is declared as `float`.

With Python's numbers they act as Python's float does: a comparison gives a `bool`, and dividing by
zero raises. With NumPy's they act as NumPy's do. Python's own float would not do, since it takes
the other operand's type, and `state.x += action[0]` would then round the state to float32.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class PreciseFloat(np.float64):
    __slots__ = ()


class PreciseSingle(np.float32):
    """Where the state is kept as float32."""

    __slots__ = ()


PRECISE: dict[np.dtype, Any] = {
    np.dtype(np.float64): PreciseFloat,
    np.dtype(np.float32): PreciseSingle,
}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_PYTHONS = frozenset({float, int, bool, PreciseFloat})
_NUMPYS = frozenset({np.float64, np.float32, np.int64})


def is_pythons(kind: type) -> bool:
    """Whether the numbers of this class follow Python's rules among themselves."""
    return kind in (PreciseFloat, PreciseSingle) or issubclass(kind, int) or kind is float


def _operate(function: Callable[..., Any], *xs: Any) -> Any:
    kinds = [type(x) for x in xs]
    as_numpys = (x.dtype.type(x.item()) if type(x) in PRECISE.values() else x for x in xs)
    if not all(kind is complex or is_pythons(kind) for kind in kinds):
        return function(*as_numpys)
    result = function(*(x.item() if isinstance(x, np.generic) else x for x in xs))
    if PreciseSingle in kinds and type(result) is not complex:
        with np.errstate(all="ignore"):
            result = function(*as_numpys)
    return _precise(result, PreciseFloat if PreciseFloat in kinds else PreciseSingle)


def _precise(result: Any, kind: type) -> Any:
    if isinstance(result, tuple):
        return tuple(map(kind, result))
    if isinstance(result, np.bool_):
        return bool(result)
    return kind(result) if isinstance(result, float | np.floating) else result


def _add_methods(kind: Any) -> None:
    def add(name: str, function: Callable[..., Any], is_reflected: bool = False) -> None:
        step = -1 if is_reflected else 1
        setattr(kind, f"__{name}__", lambda *xs: _operate(function, *xs[::step]))

    for name in (*_ARITHMETIC, "divmod"):
        function = getattr(operator, name, divmod)
        add(name, function)
        add(f"r{name}", function, is_reflected=True)
    for name in (*_COMPARISONS, "neg", "pos", "abs"):
        add(name, getattr(operator, name))
    kind.__round__ = lambda self, *digits: _precise(round(self.item(), *digits), kind)
    kind.__copy__ = kind.__deepcopy__ = lambda self, *memo: self
    kind.__repr__ = kind.__base__.__str__
    kind.__name__ = "float"  # As messages name it.


def _add_shortcut(name: str) -> None:
    """For the commonest operands, the method of Python's float or of NumPy's will do."""
    general, pythons, numpys = (getattr(x, name) for x in (PreciseFloat, float, np.float64))

    def method(self: Any, other: Any, *modulus: Any) -> Any:
        if type(other) in _PYTHONS and not modulus:
            result = pythons(self, other)
            return PreciseFloat(result) if type(result) is float else result
        if type(other) in _NUMPYS and not modulus:
            return numpys(np.float64(self), other)
        return general(self, other, *modulus)

    setattr(PreciseFloat, name, method)


for _kind in PRECISE.values():
    _add_methods(_kind)
for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_COMPARISONS):
    _add_shortcut(f"__{_name}__")
for _name, _own in {"__neg__": float.__neg__, "__abs__": float.__abs__}.items():
    setattr(PreciseFloat, _name, lambda self, own=_own: PreciseFloat(own(self)))
