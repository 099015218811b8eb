"""Caching what refers to a prototype's constants, such as a schema. Each comes back as itself.

These are pickles. The cache is trusted with them as it is with machine code.
"""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler import dump
from batchsim.compiler.backend import cache
from batchsim.compiler.frontend.inspection import is_fixed
from batchsim.compiler.lasting.graph import ATOMS
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.values.base import AbstractValue

_T = TypeVar("_T")
_written: dict[str, bytes] = {}
"""By this process, for when the cache's folder cannot be written."""


def read(name: str, key: str, prototype: Prototype) -> Any:
    """None if the cache lacks it."""
    data = _written.get(name + key) or cache.read(cache.path_of(name, key))
    if data is None or dump.chosen():
        return None
    scope, graph = prototype.scope, prototype.graph

    def constant(named: Any) -> object:
        return scope.frozen_of(
            scope.originals[named] if type(named) is int else graph.at(named).value
        )

    with suppress(LookupError):  # It names a constant that this prototype lacks.
        return _loads(data, constant)
    return None


def write(name: str, key: str, value: object, prototype: Prototype) -> None:
    """If it cannot be pickled, nothing that is compiled for the prototype is cached any longer."""
    try:
        data = _dumps(value, _namer(prototype))
    except (pickle.PicklingError, TypeError, AttributeError):
        prototype.scope.is_keyed = False
        return
    if prototype.scope.is_keyed:
        _written[name + key] = data
        cache.write(cache.path_of(name, key), data)


def copy_of(value: _T, prototype: Prototype) -> _T:
    """A deep copy with the same constants, those that compiling has made included."""
    constants: list[object] = []
    name_of = _namer(prototype)

    def place_of(each: object) -> int | None:
        is_made = isinstance(each, np.ndarray | AbstractValue | type | FunctionType | CodeType)
        if not is_made and name_of(each) is None:
            return None
        constants.append(each)
        return len(constants) - 1

    return _loads(_dumps(value, place_of), constants.__getitem__)


def _namer(prototype: Prototype) -> Callable[[Any], object]:
    """Gives a constant's path or its place in the scope, and None for anything else."""
    scope, found = prototype.scope, prototype.graph.found
    places = {id(each): place for place, each in enumerate(scope.originals)}

    def name_of(value: Any) -> object:
        if type(value) in ATOMS or type(value) is tuple:
            return None
        if isinstance(value, type | FunctionType) and is_fixed(value):
            return None
        original = scope.original_of(value)
        if (own := found.get(id(original))) is not None and own.value is original:
            return own.path
        return places.get(id(original))

    return name_of


def _dumps(value: object, name_of: Callable[[Any], object]) -> bytes:
    members = {"persistent_id": staticmethod(name_of)}
    type("Naming", (pickle.Pickler,), members)(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _loads(data: bytes, constant: Callable[[Any], object]) -> Any:
    members = {"persistent_load": staticmethod(constant)}
    return type("Named", (pickle.Unpickler,), members)(io.BytesIO(data)).load()
