"""The views that `collections.abc.Mapping` gives of a user's mapping, such as a Dict space."""

from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from typing import Any

from batchsim.compiler.lib.registry import overload


class _MappingView:
    def __init__(self, mapping: Any) -> None:
        self._mapping = mapping

    def __len__(self) -> int:
        return len(self._mapping)


@overload(KeysView, folds=False)
class _MappingKeys(_MappingView):
    STANDS_FOR = KeysView

    def __iter__(self) -> Iterator[Any]:
        yield from self._mapping

    def __contains__(self, key: object) -> bool:
        return key in self._mapping

    def __eq__(self, other: Any) -> bool:
        return dict.fromkeys(self).keys() == other


@overload(ValuesView, folds=False)
class _MappingValues(_MappingView):
    STANDS_FOR = ValuesView

    def __iter__(self) -> Iterator[Any]:
        for key in self._mapping:
            yield self._mapping[key]


@overload(ItemsView, folds=False)
class _MappingItems(_MappingView):
    STANDS_FOR = ItemsView

    def __iter__(self) -> Iterator[Any]:
        for key in self._mapping:
            yield key, self._mapping[key]

    def __eq__(self, other: Any) -> bool:
        return dict(iter(self)).items() == other
