"""The stand-ins for `functools.partial`, `itemgetter` and `attrgetter`, which an env may keep."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from batchsim.compiler.lib.registry import converts, intrinsic, overload

_as_keywords = intrinsic(resolves=False)(lambda pairs: dict(pairs))
_as_pairs = intrinsic(resolves=False)(lambda keywords: tuple(keywords.items()))


@overload(functools.partial, folds=False)
class _PartialCall:
    STANDS_FOR = functools.partial

    def __init__(
        self, function: Callable[..., object], /, *args: object, **keywords: object
    ) -> None:
        self.func, self.args, self._keywords = function, args, _as_pairs(keywords)

    @property
    def keywords(self) -> dict[str, object]:
        return _as_keywords(self._keywords)

    def __call__(self, /, *args: object, **keywords: object) -> object:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


@overload(operator.itemgetter, folds=False)
class _ItemGetter:
    STANDS_FOR: Any = operator.itemgetter

    def __init__(self, key: object, /, *more: object) -> None:
        self._keys = key, *more

    def __call__(self, x: object, /) -> object:
        if len(self._keys) == 1:
            return self._get(x, self._keys[0])
        return tuple([self._get(x, key) for key in self._keys])

    def _get(self, x: Any, key: Any) -> object:
        return x[key]


@overload(operator.attrgetter, folds=False)
class _AttributeGetter(_ItemGetter):
    STANDS_FOR = operator.attrgetter

    def _get(self, x: Any, key: Any) -> object:
        for name in tuple(key.split(".")):
            x = getattr(x, name)
        return x


def _converts_getter(stand_in: type[_ItemGetter]) -> None:
    kind = stand_in.STANDS_FOR
    converts(kind, stand_in, lambda x: {"_keys": x.__reduce__()[1]}, lambda x: kind(*x["_keys"]))


converts(
    functools.partial,
    _PartialCall,
    lambda real: {"func": real.func, "args": real.args, "_keywords": tuple(real.keywords.items())},
    lambda held: functools.partial(held["func"], *held["args"], **dict(held["_keywords"])),
)
_converts_getter(_ItemGetter)
_converts_getter(_AttributeGetter)
