"""What a dict's `keys`, `values` and `items` give."""

import collections.abc
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from batchsim.compiler.lib.python.containers.sets import in_any_order, is_set
from batchsim.compiler.lib.registry import intrinsic

if TYPE_CHECKING:
    from batchsim.compiler.lib.python.containers.mappings import Dict


class DictValues:
    """A view of a dict, which reads it as it is at that moment."""

    STANDS_FOR: type = type({}.values())

    def __init__(self, owner: "Dict") -> None:
        self._owner = owner

    def __len__(self) -> int:
        return len(self._owner)

    def __iter__(self) -> Iterator[Any]:
        return self._owner._watched(self._of(self._owner._keys, self._owner._values))

    def __reversed__(self) -> Iterator[Any]:
        owner = self._owner
        return owner._watched(self._of(reversed(owner._keys), reversed(owner._values)))

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return values


class _SetLike:
    """What the views of keys and of items can do as sets."""

    def __eq__(self: Any, other: Any) -> Any:
        return len(self) == len(other) and self <= other if is_set(other) else NotImplemented

    def __le__(self: Any, other: Any) -> Any:
        return all(item in other for item in self) if is_set(other) else NotImplemented

    def __lt__(self: Any, other: Any) -> Any:
        return len(self) < len(other) and self <= other

    def __ge__(self: Any, other: Any) -> Any:
        return all(x in self for x in in_any_order(other)) if is_set(other) else NotImplemented

    def __gt__(self: Any, other: Any) -> Any:
        return len(self) > len(other) and self >= other

    def __or__(self: Any, other: Any) -> Any:
        return set(self).union(other)

    def __and__(self: Any, other: Any) -> Any:
        return set(self).intersection(other)

    def __sub__(self: Any, other: Any) -> Any:
        return set(self).difference(other)

    def __rsub__(self: Any, other: Any) -> Any:
        return set(other).difference(self)

    def __xor__(self: Any, other: Any) -> Any:
        return set(self).symmetric_difference(other)

    def isdisjoint(self: Any, other: Iterable[object], /) -> bool:
        return not any(item in self for item in in_any_order(other))

    __ror__, __rand__, __rxor__ = __or__, __and__, __xor__


class DictKeys(_SetLike, DictValues):
    STANDS_FOR: type = type({}.keys())

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return keys

    def __contains__(self, key: Any) -> bool:
        return key in self._owner


class DictItems(DictKeys):
    STANDS_FOR: type = type({}.items())

    def _of(self, keys: Iterable[object], values: Iterable[object]) -> Iterable[object]:
        return zip(keys, values, strict=False)

    def __contains__(self, item: Any) -> bool:
        is_pair = isinstance(item, tuple) and len(item) == 2
        return is_pair and item[0] in self._owner and item[1] in (self._owner[item[0]],)


class _ConstantView(_SetLike, tuple):
    """The keys or items of a dict that is a constant. Loops and folding take it for a tuple."""

    def __ne__(self, other: object) -> bool:
        return not self == other


collections.abc.Set.register(_ConstantView)
constant_view = intrinsic()(lambda mapping, name: _ConstantView(getattr(mapping, name)()))
