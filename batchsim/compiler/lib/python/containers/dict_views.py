"""What a dict's `keys`, `values` and `items` give."""

import collections.abc
from collections.abc import Iterable, Iterator, KeysView
from typing import TYPE_CHECKING, Any

from batchsim.compiler.lib.python.containers.sets import common, in_any_order, is_set
from batchsim.compiler.lib.registry import intrinsic

if TYPE_CHECKING:
    from batchsim.compiler.lib.python.containers.mappings import Dict


class DictValues:
    """A view of a dict, which reads it as it is at that moment."""

    STANDS_FOR: type = type({}.values())
    _GIVES_KEYS, _GIVES_VALUES = False, True

    def __init__(self, owner: "Dict") -> None:
        self._owner = owner

    def __len__(self) -> int:
        return len(self._owner)

    def __iter__(self) -> Iterator[Any]:
        return self._owner._walked(self._GIVES_KEYS, self._GIVES_VALUES, False)

    def __reversed__(self) -> Iterator[Any]:
        return self._owner._walked(self._GIVES_KEYS, self._GIVES_VALUES, True)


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
        (result := _as_set(self)).update(other)
        return result

    def __ror__(self: Any, other: Any) -> Any:
        return _SetLike.__or__(other, self)

    def __and__(self: Any, other: Any) -> Any:
        """Which of the two is gone through decides the result's order."""
        if type(other) is set and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, _SetLike) and len(other) > len(self):  # type: ignore[arg-type]
            return common(self, other)
        return common(other, self)

    def __sub__(self: Any, other: Any) -> Any:
        (result := _as_set(self)).difference_update(other)
        return result

    def __rsub__(self: Any, other: Any) -> Any:
        return _SetLike.__sub__(other, self)

    def __xor__(self: Any, other: Any) -> Any:
        if isinstance(self, DictItems) and isinstance(other, DictItems):
            return {*[x for x in other if x not in self], *[x for x in self if x not in other]}
        (result := _as_set(self)).symmetric_difference_update(other)
        return result

    def __rxor__(self: Any, other: Any) -> Any:
        return _SetLike.__xor__(other, self)

    def isdisjoint(self: Any, other: Iterable[object], /) -> bool:
        return not any(item in self for item in in_any_order(other))

    __rand__ = __and__


def _as_set(items: Any) -> set[object]:
    """A plain dict's keys are added as the dict itself would be."""
    if isinstance(items, _ConstantView):
        return set(_source_of(items))
    view: Any = items
    is_keys = isinstance(items, KeysView) and type(view._owner) is dict
    return set(view._owner if is_keys else view)


class DictKeys(_SetLike, DictValues):
    STANDS_FOR: type = type({}.keys())
    _GIVES_KEYS, _GIVES_VALUES = True, False

    def __contains__(self, key: Any) -> bool:
        return key in self._owner


class DictItems(DictKeys):
    STANDS_FOR: type = type({}.items())
    _GIVES_KEYS, _GIVES_VALUES = True, True

    def __contains__(self, item: Any) -> bool:
        is_pair = isinstance(item, tuple) and len(item) == 2
        return is_pair and item[0] in self._owner and item[1] in (self._owner[item[0]],)


class _ConstantView(_SetLike, tuple):
    """The keys or items of a dict that is a constant. Loops and folding take it for a tuple."""

    keys_of: object = None

    def __ne__(self, other: object) -> bool:
        return not self == other


collections.abc.Set.register(_ConstantView)
_source_of = intrinsic()(lambda view: view.keys_of if type(view.keys_of) is dict else view)


@intrinsic()
def constant_view(mapping: object, name: str) -> Any:
    view = _ConstantView(getattr(mapping, name)())
    view.keys_of = mapping if name == "keys" else None
    return view
