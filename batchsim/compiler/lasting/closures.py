"""Functions that a lane makes and keeps, such as lambdas: their code, and what they capture."""

import weakref
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from batchsim.compiler.errors import Line
from batchsim.compiler.frontend.inspection import code_objects, is_fixed
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.values.base import UNBOUND


class Home(NamedTuple):
    code: CodeType
    outer: Any
    """One of the scope's functions, in which the code is written."""
    name: str
    """The same in every process."""


_homes: weakref.WeakKeyDictionary[Scope, tuple[int, dict[int, Home]]] = weakref.WeakKeyDictionary()


def homes(scope: Scope) -> dict[int, Home]:
    """By its id, all the code from which a lane could make a function."""
    if _homes.get(scope, (-1,))[0] != len(scope.functions):
        named: dict[str, Home] = {}
        parts = ((code, x) for x in scope.functions for code in code_objects(x.__code__))
        for code, outer in (pair for pair in parts if "<locals>" in pair[0].co_qualname):
            name = code.co_qualname
            while named.setdefault(name, Home(code, outer, name)).code is not code:
                name += "'"
        _homes[scope] = len(scope.functions), {id(x.code): x for x in named.values()}
    return _homes[scope][1]


def home_of(function: FunctionType, scope: Scope) -> Home | None:
    """None if the scope lacks its code, or if there is more to it than `parts_of` gives."""
    home = homes(scope).get(id(function.__code__))
    return home if home and is_made_in(function, home.code, home.outer) else None


def is_made_in(function: Any, code: CodeType, outer: FunctionType) -> bool:
    is_alike = type(function) is FunctionType and function.__code__ is code
    return is_alike and function.__globals__ is outer.__globals__ and not vars(function)


def is_nested(value: object) -> bool:
    """Whether it is a user's function that another has made."""
    is_function = type(value) is FunctionType and not is_fixed(value)
    return is_function and "<locals>" in value.__code__.co_qualname  # type: ignore[attr-defined]


def label_of(code: CodeType) -> str:
    return f"the function {code.co_name} ({Line.of(code)})"


def parts_of(function: FunctionType) -> tuple[Any, ...]:
    """(cells, defaults, keyword defaults)"""
    return function.__closure__ or (), function.__defaults__ or (), function.__kwdefaults__


def made(code: CodeType, outer: FunctionType, cells: Any, defaults: Any, keywords: Any) -> Any:
    function = FunctionType(code, outer.__globals__, None, defaults or None, tuple(cells))
    function.__kwdefaults__ = keywords
    return function


def fill(cell: CellType, content: object) -> CellType:
    if content is not UNBOUND:
        cell.cell_contents = content
    return cell
