"""How the data in optional libraries' objects is read, put back and compared.

They go by their package's name, so that no library is imported for this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from batchsim.compiler.frontend.inspection import package_of


class DataAccess(NamedTuple):
    content_of: Callable[[Any], Any] = lambda value: None
    """A list of the objects that it holds; or a copy of its data; or None if that is hidden."""
    put_back: Callable[[Any, Any], None] = lambda value, content: None
    are_equal: Callable[[Any, Any], object] | None = None
    """For two whose content is hidden, if `==` would not say."""


def _of_distribution(value: Any) -> list[object] | None:
    """Those of `scipy.stats` have a generator that can be set."""
    return [value.random_state] if hasattr(value, "random_state") else None


def _of_geometry(value: Any) -> tuple[object, ...] | None:
    """For pygame's vectors and rectangles."""
    return tuple(value) if hasattr(value, "__setitem__") else None


_BY_PACKAGE = {
    "pandas": DataAccess(are_equal=lambda a, b: a.equals(b) if hasattr(a, "equals") else a == b),
    "pygame": DataAccess(_of_geometry, lambda value, items: value.__setitem__(slice(None), items)),
    "scipy": DataAccess(
        _of_distribution, lambda value, held: setattr(value, "random_state", *held)
    ),
}
_OF_ANY_OTHER = DataAccess()


def access_to(value: object) -> DataAccess:
    return _BY_PACKAGE.get(package_of(type(value)), _OF_ANY_OTHER)
