"""What all abstract values can be asked, and the same questions for any value.

Real tuples, slices, lists and dicts may hold abstract values. The last two are read-only here:
what a rule may change is an `Array` or a `Ref`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from batchsim.compiler import mistakes
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported

if TYPE_CHECKING:
    from batchsim.compiler.values.numbers import Flag, Size
    from batchsim.compiler.values.types import AbstractType, Heap

# The library has only some of what Python can do with these.
_PARTLY_KNOWN = (str, bytes, complex, set, np.datetime64, np.timedelta64)


@dataclass(frozen=True)
class _Mark:
    name: str

    def __reduce__(self) -> str:
        return self.name


UNBOUND = _Mark("UNBOUND")
"""Stands in a variable that has no value."""
POISON = _Mark("POISON")
"""The result of a refused operation. It lets later refusals be found too."""


class AlreadyRefused(Unsupported):
    """An operation has met POISON, so it has nothing new to report."""


class Varies(Exception):
    """A value was asked for as a constant, and is not one."""


class AbstractValue:
    """Stands for a value that is known only when the code runs."""

    __slots__ = ()
    is_sequence: ClassVar[bool] = False
    """Whether it has a `length` and an `item_at` each index."""

    @property
    def python_type(self) -> type:
        """What `type()` gives for it in a rule."""
        return type(self)

    @property
    def is_partly_known(self) -> bool:
        """Whether Python could do things with it that the library cannot."""
        return issubclass(self.python_type, _PARTLY_KNOWN)

    def abstract_type(self, heap: "Heap") -> "AbstractType | None":
        """Its own level as a type, with its parts as `Known`. None if it merges with nothing."""
        return None

    def parts(self) -> tuple[object, ...]:
        """The values that it holds."""
        return ()

    def is_same(self, other: Any) -> bool:
        """Whether another of its class certainly cannot be told from it."""
        return False

    def as_constant(self, settle: Callable[[object], object]) -> object:
        """The real object, if all of it is known after all. `settle` does this for its parts."""
        raise Varies

    def truth(self) -> "Flag | None":
        """`bool()` of it, or None to leave that to its Python class."""
        return self.length() > 0 if self.is_sequence else None

    def length(self) -> "Size":
        raise not_a_collection(f"object of type {self.python_type.__name__!r} has no len()", self)

    def item_at(self, index: "Size") -> Any:
        """For an index that is known to be in range, and not negative."""
        raise NotImplementedError

    def has_grown_from(self, before: object) -> bool:
        """Of a list's content: whether its length is a constant, and larger than it was."""
        return False


class Handle(AbstractValue):
    """An object that the compiler's caller implements, such as the engine's `state`."""

    def is_same(self, other: "Handle") -> bool:
        return all(map(is_same, vars(self).values(), vars(other).values()))

    def attribute(self, name: str) -> Any:
        raise NotImplementedError

    def set_attribute(self, name: str, value: object) -> None:
        raise NotImplementedError

    def subscript_error(self, key: object) -> Exception:
        raise NotImplementedError


@dataclass(eq=False)
class FrozenCell:
    """A cell of a function that was made outside the rules. They cannot assign to it."""

    value: object


def parts_of(value: object) -> tuple[object, ...] | None:
    """The values in a real tuple, list, slice or dict. None for anything else."""
    if isinstance(value, tuple) or type(value) is list:
        return tuple(value)
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return tuple(value.values()) if type(value) is dict else None


def with_parts(model: Any, parts: Iterable[object]) -> Any:
    """A tuple, list, slice or dict like `model`, with other values in it."""
    if isinstance(model, slice):
        return slice(*parts)
    if isinstance(model, dict):
        return dict(zip(model, parts, strict=True))
    return list(parts) if isinstance(model, list) else tuple.__new__(type(model), parts)


def is_constant(value: object) -> bool:
    if isinstance(value, AbstractValue | _Mark):
        return False
    return all(map(is_constant, parts_of(value) or ()))


def is_same(a: object, b: object) -> bool:
    """Whether two values certainly cannot be told apart."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, AbstractValue):
        return a.is_same(b)
    if isinstance(a, FrozenCell) and isinstance(b, FrozenCell):
        return a.value is b.value
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)
    return isinstance(a, int | str | range | np.integer | np.dtype) and bool(a == b)


def type_of(value: object) -> Any:
    if value is POISON:
        raise AlreadyRefused
    return value.python_type if isinstance(value, AbstractValue) else type(value)


def misuse(message: str, *values: object) -> TypeError:
    """The error for an operation that the library lacks: a mistake, unless Python may have it."""
    is_partly_known = any(
        x.is_partly_known if isinstance(x, AbstractValue) else issubclass(type_of(x), _PARTLY_KNOWN)
        for x in values
    )
    return Unsupported(message) if is_partly_known else TypeError(message)


def not_a_collection(message: str, value: object) -> TypeError:
    """As `misuse`. No number is one, so for a number this cannot be a gap in the library."""
    error, kind = misuse(message, value), type_of(value)
    is_number = kind in (bool, int, float) or issubclass(kind, np.integer | np.floating | np.bool_)
    if is_number and trace().follows_python:
        mistakes.note_pythons(error)
    return error
