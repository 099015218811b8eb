"""Abstract values that cannot change, and only group other values."""

import functools
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, ClassVar, NoReturn

from batchsim.compiler.errors import Line, Unsupported
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.types import GroupType, Heap, Known

_ONLY_A_MESSAGE = "this string can only be a message"


class Composite(AbstractValue):
    """A dataclass of values. Two merge field by field, if their first FIXED fields are equal."""

    FIXED: ClassVar[int] = 0

    def parts(self) -> tuple[object, ...]:
        return tuple(vars(self).values())[self.FIXED :]

    def abstract_type(self, heap: Heap) -> GroupType:
        kind, fixed = type(self), tuple(vars(self).values())[: self.FIXED]
        # Code objects from different files may compare equal.
        key = kind, *((x, x.co_filename) if isinstance(x, CodeType) else x for x in fixed)
        # A tuple among its fields must not become a Choice.
        key += tuple(len(part) if type(part) is tuple else None for part in self.parts())
        # Nor must a dict, whose identity means nothing here.
        parts = (GroupType.of(x, heap) if type(x) is dict else Known(x, heap) for x in self.parts())
        return GroupType(key, tuple(parts), functools.partial(_assembled, kind, fixed))


def _assembled(kind: type, fixed: tuple[object, ...], parts: list[object]) -> object:
    return kind(*fixed, *parts)


@dataclass(eq=False)
class Closure(Composite):
    """A Python function, with the cells and defaults that it has captured."""

    FIXED, python_type = 2, FunctionType
    code: CodeType
    outer: FunctionType
    """The function that has its globals."""
    cells: tuple[Any, ...] = ()
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] | None = None


@dataclass(eq=False)
class Method(Composite):
    python_type = MethodType
    function: Any
    owner: Any

    def abstract_type(self, heap: Heap) -> GroupType:
        """Those of different functions stay apart, so that each is called only for its owners."""
        kind = super().abstract_type(heap)
        is_named = isinstance(self.function, FunctionType | MethodDescriptorType)
        return replace(kind, key=(Method, self.function)) if is_named else kind


@dataclass(eq=False)
class Text(Composite):
    """A string made of (value, conversion, format) pieces. See also `lib.text`."""

    python_type = str
    pieces: tuple[tuple[Any, str, Any], ...]

    def built(self) -> Any:
        """As code points in the arena."""
        raise Unsupported(_ONLY_A_MESSAGE)

    def truth(self) -> Any:
        return self.built().truth()


@dataclass(eq=False)
class Raised(Composite):
    """An exception, with the line that made it, and the arguments that its class was given."""

    FIXED = 2
    kind: type[BaseException]
    line: Line | None
    args: tuple[Any, ...]
    state: Any = None
    """For a user's class: an Instance with the attributes that a rule sees, `args` among them."""

    @property
    def python_type(self) -> type[BaseException]:
        return self.kind


@dataclass(eq=False)
class Unusable(AbstractValue):
    """Takes the place of a constant that is not modelled. Whatever looks at it is refused."""

    reason: str

    @property
    def python_type(self) -> NoReturn:
        raise Unsupported(self.reason)

    def truth(self) -> NoReturn:
        raise Unsupported(self.reason)
