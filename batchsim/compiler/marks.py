"""Decorators that say how a function is to be compiled. Each gives the function back unchanged.

A mark also covers the functions that are defined inside the marked one. An unmarked function is a
user's: its indices are checked, and errors name its lines.
"""

import enum
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T", bound=type)


class Role(enum.Enum):
    USER = enum.auto()
    USER_WITHOUT_NEGATIVE_INDICES = enum.auto()
    INTERNAL = enum.auto()
    UNCHECKED = enum.auto()


_COMPILER = f"{Path(__file__).parent / '_'}"[:-1]
_PYTHONS_LIBRARY = f"{Path(__file__).parent / 'lib' / 'python' / '_'}"[:-1]
_roles: dict[tuple[str, str], Role] = {}
_namespaces: list[type] = []


def internal(function: _F) -> _F:
    """A part of batchsim that users' code calls, or that calls it.

    Errors name the user's line instead, and indices are checked wherever its caller's are.
    """
    return _marked(function, Role.INTERNAL)


def unchecked(function: _F) -> _F:
    """Like `internal`, for a function whose indices are always in range and never negative."""
    return _marked(function, Role.UNCHECKED)


def no_negative_indices(function: _F) -> _F:
    """Where indices are not checked, this function and those that it calls use them as they are."""
    return _marked(function, Role.USER_WITHOUT_NEGATIVE_INDICES)


def namespace(kind: _T) -> _T:
    """Compiled code may read constants from this class's subclasses, but never makes an instance.

    So their `__init__` and other special methods are left out of a kernel's key.
    """
    _namespaces.append(kind)
    return kind


def role_of(code: CodeType) -> Role:
    """The compiler's own library is internal, as are the methods that `dataclass` writes."""
    is_internal = code.co_filename.startswith(_COMPILER) or "__create_fn__" in code.co_qualname
    return _roles.get(_outermost(code), Role.INTERNAL if is_internal else Role.USER)


def is_users(code: CodeType) -> bool:
    return role_of(code) in (Role.USER, Role.USER_WITHOUT_NEGATIVE_INDICES)


def implements_python(code: CodeType) -> bool:
    """Whether it stands for one of Python's own functions, and so computes as its caller does."""
    return code.co_filename.startswith(_PYTHONS_LIBRARY)


def is_namespace(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple(_namespaces))


def _marked(function: _F, role: Role) -> _F:
    _roles[_outermost(function.__code__)] = role
    return function


def _outermost(code: CodeType) -> tuple[str, str]:
    return code.co_filename, code.co_qualname.partition(".<locals>")[0]
