"""What the stand-ins for Series and DataFrame have in common."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.pandas import axes, constants, statistics
from batchsim.compiler.lib.pandas.columns import READ_ONLY, each, for_options
from batchsim.compiler.lib.pandas.constants import VARIES, by_pandas

# NumPy leaves these functions to the object's method of the same name.
_AS_METHODS = """all any argmax argmin argsort clip cumprod cumsum max mean min prod repeat round
    searchsorted squeeze std sum swapaxes take transpose var""".split()  # noqa: SIM905
_METHOD_NAMES = {getattr(np, name): name for name in _AS_METHODS}
_METHOD_NAMES |= {np.amax: "max", np.amin: "min", np.around: "round"}
# For integers, pandas divides by zero in its own way. So `//` and `%` are left out.
_ARITHMETIC: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_ARITHMETIC |= {"truediv": np.divide, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or}
_COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_COMPARISONS |= {"eq": np.equal, "ne": np.not_equal}
_REFUSED = (np.floor_divide, np.remainder, np.matmul)


class Labelled:
    COMPARES_ITEMS = True
    _axis: axes.Labels
    """That of the rows."""

    def _selected(self, key: Any, keys_for: Callable[[Any, axes.Labels], Any]) -> Any:
        """`iloc[key]` or `loc[key]`. `keys_for` turns a part of the key into one for an array."""
        raise NotImplementedError

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Any:
        """With `function` of each column."""
        raise NotImplementedError

    def _combined(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> Any:
        raise NotImplementedError

    iloc = iat = property(lambda self: _Indexer(self, axes.positions))
    loc = at = property(lambda self: _Indexer(self, axes.located))
    index = property(lambda self: axes.index_of(self._axis))
    empty = property(lambda self: self.size == 0)

    def __len__(self) -> int:
        return axes.length_of(self._axis)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series or DataFrame is ambiguous")

    def __setitem__(self, key: object, value: object = None) -> NoReturn:
        raise Unsupported(READ_ONLY)

    __delitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __setitem__
    __iand__ = __ior__ = __setitem__

    def __neg__(self) -> Any:
        return self.__numpy_call__(np.negative, (self,), {})

    def __abs__(self) -> Any:
        return self.__numpy_call__(np.absolute, (self,), {})

    def __invert__(self) -> Any:
        return self.__numpy_call__(np.invert, (self,), {})

    def head(self, n: int = 5) -> Any:
        return self.iloc[:n]

    def tail(self, n: int = 5) -> Any:
        return self.iloc[max(len(self) - n, 0) if n >= 0 else -n :]

    def copy(self, deep: bool = True) -> Any:
        return self.iloc[:]

    def rolling(self, window: int, min_periods: int | None = None) -> "_Rolling":
        return _Rolling(self, window, window if min_periods is None else min_periods)

    def ewm(self, **options: Any) -> "_Weighted":
        return _Weighted(self, options)

    def __numpy_call__(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        """A call of a NumPy function that has this among its arguments."""
        if isinstance(function, np.ufunc):
            if keywords or len(args) != function.nin or function.nout != 1 or function in _REFUSED:
                raise Unsupported(
                    "compiled code can do this only with the values of a Series or DataFrame"
                )
            if (result := by_pandas(function, ("__call__", args, keywords))) is not VARIES:
                return result
            if len(args) == 1:
                return self._mapped(function)
            is_reflected = _rank(args[1]) > _rank(args[0])
            return args[is_reflected]._combined(function, args[1 - is_reflected], is_reflected)
        if function in _METHOD_NAMES and args and _rank(args[0]):
            return _by_method(_METHOD_NAMES[function], *args, **keywords)
        return function(*each(_unlabelled, args), **{k: _unlabelled(keywords[k]) for k in keywords})


def _rank(value: object) -> int:
    return 2 if isinstance(value, pd.DataFrame) else int(isinstance(value, pd.Series))


def _unlabelled(value: Any) -> object:
    return value.__array__() if _rank(value) else value


def _by_method(name: str, owner: Any, /, *args: object, **keywords: object) -> object:
    if name in ("std", "var") and "ddof" not in keywords:
        return _by_method(name, owner, *args, ddof=0, **keywords)
    if name in statistics.REDUCTIONS and not args and "axis" not in keywords:
        return getattr(owner, name)(axis=None, **keywords)
    return getattr(owner, name)(*args, **keywords)


def _operator(ufunc: np.ufunc, is_reflected: bool) -> Callable[[Labelled, object], object]:
    def method(self: Labelled, other: object) -> object:
        return self.__numpy_call__(ufunc, (other, self) if is_reflected else (self, other), {})

    return method


def _transform(function: Callable[..., np.ndarray]) -> Callable[..., object]:
    return lambda self, *args, **keywords: self._mapped(lambda x: function(x, *args, **keywords))


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS).items():
    setattr(Labelled, f"__{_name}__", _operator(_ufunc, False))
    if _name in _ARITHMETIC:
        setattr(Labelled, f"__r{_name}__", _operator(_ufunc, True))
for _name, _function in statistics.TRANSFORMS.items():
    setattr(Labelled, _name, _transform(_function))


class _Indexer:
    def __init__(self, owner: Labelled, keys_for: Callable[[Any, axes.Labels], Any]) -> None:
        self._owner, self._keys_for = owner, keys_for

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            return for_options(lambda *pair: self._owner._selected(pair, self._keys_for), *key)
        return self._owner._selected(key, self._keys_for)

    __setitem__ = Labelled.__setitem__


class _Rolling:
    def __init__(self, owner: Labelled, window: int, least: int) -> None:
        self._owner, self._window, self._least = owner, operator.index(window), least

    def _reduced(self, name: str, keywords: dict[str, object]) -> object:
        options = self._window, self._least
        if not 0 <= self._least <= self._window:
            raise ValueError("min_periods must be between 0 and the window")
        result = by_pandas(self._owner, ("rolling", options, {}), (name, (), keywords))
        if result is not constants.VARIES:
            return result
        return self._owner._mapped(lambda x: statistics.rolled(x, name, *options, keywords))


class _Weighted:
    def __init__(self, owner: Labelled, options: dict[str, Any]) -> None:
        self._owner, self._options = owner, options

    def mean(self) -> object:
        result = by_pandas(self._owner, ("ewm", (), self._options), ("mean", (), {}))
        if result is not constants.VARIES:
            return result
        return self._owner._mapped(lambda x: statistics.weighted_means(x, **self._options))


def _rolling_method(name: str) -> Callable[..., object]:
    return lambda self, **keywords: self._reduced(name, keywords)


for _name in ("sum", "mean", "median", "var", "std", "min", "max"):
    setattr(_Rolling, _name, _rolling_method(_name))
