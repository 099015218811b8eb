"""The overload of `Counter`."""

import collections
import functools
from collections.abc import Iterator
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.python.containers.mappings import Dict, converts_mapping
from batchsim.compiler.lib.registry import intrinsic, overload


@overload(collections.Counter, folds=False)
class _Counter(Dict):
    STANDS_FOR = collections.Counter

    def __missing__(self, key: object) -> int:
        return 0

    def __delitem__(self, key: object) -> None:
        self.pop(key, None)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, collections.Counter):
            return all(self[key] == other[key] for key in [*self, *other])
        return Dict.__eq__(self, other)

    def __le__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return NotImplemented
        return all(self[key] <= other[key] for key in [*self, *other])

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other

    def __ge__(self, other: Any) -> Any:
        return _Counter(other) <= self if isinstance(other, collections.Counter) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self >= other and self != other

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other)

    def __sub__(self, other: Any) -> Any:
        return self.copy().__isub__(other)

    def __and__(self, other: Any) -> Any:
        return self.copy().__iand__(other)

    def __or__(self, other: Any) -> Any:
        if isinstance(other, collections.Counter):
            return self.copy().__ior__(other)
        return {**self} | other

    def __radd__(self, other: Any) -> Any:
        return _Counter(other) + self if isinstance(other, collections.Counter) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return _Counter(other) - self if isinstance(other, collections.Counter) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return (_Counter(other) if isinstance(other, collections.Counter) else {**other}) | self

    def __pos__(self) -> Any:
        return self.copy()._keep_positive()

    def __neg__(self) -> Any:
        return _Counter() - self

    def __iadd__(self, other: Any) -> Any:
        self.update({**other})
        return self._keep_positive()

    def __isub__(self, other: Any) -> Any:
        self.subtract({**other})
        return self._keep_positive()

    def __ior__(self, other: Any) -> Any:
        for key, count in other.items():
            if count > self[key]:
                self[key] = count
        return self._keep_positive()

    def __iand__(self, other: Any) -> Any:
        for key, count in self.items():
            if other[key] < count:
                self[key] = other[key]
        return self._keep_positive()

    def update(self, items: Any = None, /, **keywords: Any) -> None:
        if isinstance(items, dict):
            for key, count in items.items():
                self[key] = count + self[key] if key in self else count
        elif items is not None:
            for key in items:
                self[key] += 1
        if keywords:
            self.update(keywords)

    _fill = update

    def subtract(self, items: Any = None, /, **keywords: Any) -> None:
        if isinstance(items, dict):
            for key, count in items.items():
                self[key] = self[key] - count
        elif items is not None:
            for key in items:
                self[key] -= 1
        if keywords:
            self.subtract(keywords)

    def total(self) -> int:
        return sum(self.values())

    def elements(self) -> Iterator[object]:
        return (key for key, count in self.items() for _ in range(count))

    def most_common(self, n: int | None = None) -> list[object]:
        ranked = sorted(self.items(), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def _keep_positive(self) -> "_Counter":
        for key in [key for key, count in self.items() if not count > 0]:
            del self[key]
        return self


def _change(name: str, owner: object, /, *args: object, **keywords: object) -> object:
    """A constant's methods are Python's own, which have no overloads."""
    if isinstance(owner, collections.Counter):
        raise ChangesConstant(folding.CHANGES_CONSTANT.format(name), owner)
    return trace().call(getattr(_Counter, name), owner, *args, **keywords)


for _name in ("update", "subtract"):
    intrinsic(getattr(collections.Counter, _name), folds=False)(functools.partial(_change, _name))
overload(collections.Counter.most_common)(_Counter.most_common)
converts_mapping(_Counter)
