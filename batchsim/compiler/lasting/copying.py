"""Copying real objects, and all that they hold but for constants."""

import collections
import copy
from collections.abc import Collection
from types import CellType, MethodType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.freezing import cell_content
from batchsim.compiler.lasting import closures
from batchsim.compiler.lasting import graph as graphs
from batchsim.compiler.lasting.graph import is_unchanging
from batchsim.compiler.lib.registry import conversion_of
from batchsim.compiler.values.base import with_parts

CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, np.ndarray)


class Copier:
    """`copy.deepcopy` without the objects' own hooks, which often leave their state out."""

    def __init__(self, constants: Collection[int], made: dict[int, Any]) -> None:
        self._constants, self._made = constants, made
        self._originals: list[object] = []  # So that no other object takes one's id.
        self._waiting: list[tuple[object, object]] = []

    def copy(self, value: Any) -> Any:
        """Objects are filled last: their links may lead far, or back to a dict that holds them."""
        made = self._begun(value)
        while self._waiting:
            self._fill(*self._waiting.pop())
        return made

    def _fill(self, made: object, original: object) -> None:
        for name, held in graphs.attributes_of(original).items():
            graphs.put_attribute(made, name, self._begun(held))

    def _begun(self, value: Any) -> Any:
        if type(value) in graphs.ATOMS:
            return value
        if id(value) not in self._made:
            if id(value) in self._constants:
                return value
            self._originals.append(value)
            self._made[id(value)] = self._anew(value)
        return self._made[id(value)]

    def _anew(self, value: Any) -> Any:
        kind = type(value)
        if is_unchanging(value):
            return value
        if isinstance(value, tuple):
            return with_parts(value, map(self._begun, value))
        if kind is list:
            items: list[Any] = []
            self._made[id(value)] = items
            items.extend(map(self._begun, value))
            return items
        if isinstance(value, np.ndarray):
            return self._array(value)
        if kind is MethodType:
            return MethodType(value.__func__, self._begun(value.__self__))
        if kind is CellType:
            self._made[id(value)] = cell = CellType()
            return closures.fill(cell, self._begun(cell_content(value)))
        if closures.is_nested(value) and not vars(value):
            parts = map(self._begun, closures.parts_of(value))
            return closures.made(value.__code__, value, *parts)
        if graphs.has_attributes(kind):
            self._made[id(value)] = made = blank(kind)
            if kind.__hash__ in (None, object.__hash__):  # As a key it needs no attributes.
                self._waiting.append((made, value))
            else:
                self._fill(made, value)
            return made
        if conversion := conversion_of(kind):
            try:
                held = conversion.attributes_of(value)
            except Unsupported:  # Compiling refuses it by name, if the code reads it.
                return copy.deepcopy(value)
            return conversion.remade({name: self._begun(each) for name, each in held.items()})
        return copy.copy(value) if isinstance(value, CONTAINERS) else value

    def _array(self, array: np.ndarray) -> np.ndarray:
        base = graphs.base_of(array)
        if array.dtype == object:
            return np.frompyfunc(self._begun, 1, 1)(array, out=np.empty_like(array))
        if id(base) in self._constants:
            return array
        if base is array or not base.flags.c_contiguous:
            return array.copy("K")
        return view_like(array, self._begun(base))


def blank(kind: type) -> Any:
    """An object without attributes, for which none of its class's code has run."""
    return classes.built_in_base(kind).__new__(kind)


def offset_in_base(array: np.ndarray) -> int:
    """In bytes."""
    base = graphs.base_of(array)
    return 0 if base is array else array.ctypes.data - base.ctypes.data


def view_like(array: np.ndarray, base: np.ndarray) -> np.ndarray:
    """The view of `base` that `array` is of its own."""
    return np.ndarray(array.shape, array.dtype, base, offset_in_base(array), array.strides)
