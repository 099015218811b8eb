"""An object's `__dict__`, and `vars`."""

import dataclasses
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.scope import or_else
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.base import AbstractValue, type_of
from batchsim.compiler.values.refs import Instance

_ABSENT = ...


def has_one(owner: object) -> bool:
    """Whether all that the object holds is in its `__dict__`."""
    kind = type_of(owner)
    is_plain = kind is SimpleNamespace or classes.is_ordinary(kind)
    return is_plain and bool(kind.__dictoffset__) and not classes.slots_of(kind)


@intrinsic()
def _own(owner: object, name: str) -> Any:
    if isinstance(name, AbstractValue):
        raise Unsupported("the name of an attribute must be one of a few strings")
    found = (
        owner.attribute(name) if isinstance(owner, Instance) else trace().scope.member(owner, name)
    )
    return or_else(found, lambda: _ABSENT)


@intrinsic()
def _names(owner: object) -> tuple[str, ...]:
    """Every name that it may have, in Python's order."""
    kind = type_of(owner)
    if not isinstance(owner, Instance):
        names = trace().scope.attribute_names(owner)
        if len(names) > len(classes.attribute_names(owner)) + 1:
            raise Unsupported(f"the order of this {kind.__name__}'s attributes is not known")
        return tuple(names)
    # Merging paths forgets the order in which attributes were set.
    held, fields = list(owner.attributes()), getattr(kind, "__dataclass_fields__", {})
    if dataclasses.is_dataclass(kind) and set(held) <= set(fields):
        return tuple(name for name in fields if name in held)
    if len(held) > 1:
        raise Unsupported(f"the order of this {kind.__name__}'s attributes is not known")
    return tuple(held)


@intrinsic()
def _require_stored(owner: object, name: str) -> None:
    if hasattr(type(classes.raw_member(type_of(owner), name)), "__set__"):
        raise Unsupported(
            f"compiled code cannot put {name}, which is also a property, in a __dict__"
        )


class AttributeDict:
    """Reads and changes go to the object itself."""

    STANDS_FOR = dict

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __contains__(self, name: str) -> bool:
        return _own(self._owner, name) is not _ABSENT

    def __getitem__(self, name: str) -> Any:
        if (found := _own(self._owner, name)) is _ABSENT:
            raise KeyError(name)
        return found

    def __setitem__(self, name: str, value: object) -> None:
        _require_stored(self._owner, name)
        object.__setattr__(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __eq__(self, other: object) -> bool:
        return self.copy() == (other.copy() if isinstance(other, AttributeDict) else other)

    def get(self, name: str, default: object = None) -> Any:
        return default if (found := _own(self._owner, name)) is _ABSENT else found

    def pop(self, name: str, *default: object) -> Any:
        if default and name not in self:
            return default[0]
        found = self[name]
        _require_stored(self._owner, name)
        object.__delattr__(self._owner, name)
        return found

    def setdefault(self, name: str, default: object = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, other: Any = (), /, **values: object) -> None:
        for name, value in dict(other, **values).items():
            self[name] = value

    def copy(self) -> dict[str, Any]:
        return {name: self[name] for name in _names(self._owner) if name in self}

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()


overload(vars, folds=False)(lambda owner: owner.__dict__)
