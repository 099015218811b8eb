"""The values of a rule while it is compiled.

A constant stands for itself. A number that depends on the lane is a `Num`, and tuples and slices
simply hold such values. So do real lists and dicts, which are read-only here: what a rule may
change is an `Array` or a `Ref`.
"""

from dataclasses import dataclass
from types import CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, ClassVar

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.values.numbers import Num

_PARTLY_KNOWN = (str, bytes, complex, set, np.datetime64, np.timedelta64)


@dataclass(frozen=True)
class _Mark:
    name: str


UNBOUND = _Mark("a variable without a value")
POISON = _Mark("the result of a refused operation")  # It lets later refusals be found too.


class AlreadyRefused(Unsupported):
    """An operation has met POISON, so it has nothing new to report."""


class AbstractValue:
    """A value that is not a constant."""

    python_type: Any = object


@dataclass(eq=False)
class Ref(AbstractValue):
    """A list, a closure's cell or an object. Its content is in the heap of each path."""

    kind: Any
    sites: frozenset[Any] = frozenset()
    """Where it, or what it is a copy of, was made."""
    home: Any = None
    """Its one site, if its content lies in the arena. The heap then has the address."""

    @property
    def python_type(self) -> Any:
        return getattr(self.kind, "STANDS_FOR", self.kind)


@dataclass(eq=False)
class Choice(AbstractValue):
    """`options[tag]`, where paths with values of different types have met."""

    tag: Num
    options: tuple[Any, ...]


@dataclass(eq=False)
class Opaque(AbstractValue):
    """A value that is only passed on, such as an address or an object of Numba's."""

    node: Node
    kind: Any = None


class Handle:
    """A constant whose attributes are computed, such as `state`."""

    def attribute(self, name: str) -> Any:
        raise NotImplementedError

    def set_attribute(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def subscript_error(self, key: Any) -> Exception:
        raise NotImplementedError


class Composite(AbstractValue):
    """An immutable group of values. Two merge field by field, if their first FIXED fields agree."""

    FIXED: ClassVar[int] = 0


@dataclass(eq=False)
class Closure(Composite):
    FIXED, python_type = 2, FunctionType
    code: CodeType
    outer: FunctionType
    """The function that has its globals."""
    cells: tuple[Any, ...] = ()
    defaults: tuple[Any, ...] = ()
    keyword_defaults: Any = None


@dataclass(eq=False)
class Method(Composite):
    python_type = MethodType
    function: Any
    owner: Any


@dataclass(eq=False)
class Range(Composite):
    python_type = range
    start: Any
    stop: Any
    step: Any


@dataclass(eq=False)
class Text(Composite):
    """A string made of (value, conversion, format) pieces. Only a message can use it."""

    python_type = str
    pieces: tuple[Any, ...]


@dataclass(eq=False)
class Raised(Composite):
    FIXED = 2
    kind: Any
    line: Any
    args: tuple[Any, ...]

    @property
    def python_type(self) -> Any:
        return self.kind


@dataclass(eq=False)
class Lazy(Composite):
    """An iterator. `produce(take, *parts)` calls `take` with each item."""

    FIXED, python_type = 1, GeneratorType
    produce: Any
    parts: tuple[Any, ...]
    is_used: Ref


@dataclass(eq=False)
class Attributes(Composite):
    """The content of an object."""

    FIXED = 1
    names: tuple[str, ...] = ()
    values: tuple[Any, ...] = ()


@dataclass(eq=False)
class KnownItems(Composite):
    """The content of a list whose items are known one by one."""

    values: tuple[Any, ...] = ()


@dataclass(eq=False)
class ArenaList(AbstractValue):
    """The content of a list that lies in the arena. `form` says how an item is stored."""

    form: Any
    length: Any
    capacity: Any
    address: Opaque


@dataclass(eq=False)
class Fixed:
    """A cell of a function that was made outside the rules."""

    value: Any


def split(value: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """(key, parts) of a group of values. Groups with equal keys merge part by part."""
    if isinstance(value, tuple) or type(value) is list:
        return (type(value), len(value)), tuple(value)
    if isinstance(value, Composite):
        fields = tuple(vars(value).values())
        fixed = tuple(id(f) if isinstance(f, CodeType) else f for f in fields[: value.FIXED])
        length = len(value.values) if isinstance(value, KnownItems) else 0
        return (type(value), fields[: value.FIXED], fixed, length), fields[value.FIXED :]
    if isinstance(value, slice):
        return (slice,), (value.start, value.stop, value.step)
    if type(value) is dict:
        return (dict, tuple(value)), tuple(value.values())
    return None


def assemble(key: Any, parts: Any) -> Any:
    kind = key[0]
    if issubclass(kind, Composite):
        return kind(*key[1], *parts)
    if kind is slice:
        return slice(*parts)
    if kind is dict:
        return dict(zip(key[1], parts, strict=True))
    return list(parts) if kind is list else tuple.__new__(kind, parts)


def is_constant(value: Any) -> bool:
    if isinstance(value, Num | AbstractValue | Handle | _Mark):
        return False
    group = split(value)
    return group is None or all(map(is_constant, group[1]))


def is_same(a: Any, b: Any) -> bool:
    """Whether two values certainly cannot be told apart."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)
    if isinstance(a, Num | Opaque):
        return a.node is b.node and type_of(a) is type_of(b)
    return isinstance(a, int | str | range | np.integer | np.dtype) and bool(a == b)


def misuse(message: str, *values: Any) -> TypeError:
    """For an operation that is not known. Of some types, only part of what Python can do is."""
    is_partly_known = any(
        issubclass(type_of(x), _PARTLY_KNOWN) or (isinstance(x, Ref) and type_of(x) is np.ndarray)
        for x in values
    )
    return Unsupported(message) if is_partly_known else TypeError(message)


def type_of(value: Any) -> Any:
    if value is POISON:
        raise AlreadyRefused
    if isinstance(value, Num):
        return (
            {"b": bool, "i": int, "f": float}[value.dtype.kind]
            if value.is_weak
            else value.dtype.type
        )
    return value.python_type if isinstance(value, AbstractValue) else type(value)
