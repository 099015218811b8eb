"""What must be known about these arrays while compiling."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy import layout
from batchsim.compiler.lib.python.containers.subclasses import items_of
from batchsim.compiler.lib.registry import conversion_of, intrinsic
from batchsim.compiler.values import sequences
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import Varies, is_same, parts_of, type_of, with_parts
from batchsim.compiler.values.choices import options_of
from batchsim.compiler.values.lists import KnownItems, ListRef
from batchsim.compiler.values.numbers import NUMBERS, Size
from batchsim.compiler.values.refs import Instance


@intrinsic()
def holds_objects(dtype: DTypeLike | None) -> bool:
    return dtype is not None and np.dtype(dtype).kind in "OU"


@intrinsic()
def width_of(dtype: DTypeLike) -> Any:
    """The most characters in a string, where 0 leaves that open. None for objects."""
    return None if np.dtype(dtype).kind == "O" else np.dtype(dtype).itemsize // 4


@intrinsic()
def is_always_empty(value: object) -> bool:
    is_unfilled = isinstance(value, ListRef) and value.is_always_empty()
    return is_unfilled or is_same(sequences.length(value), 0)


def _is_stand_in(value: object) -> bool:
    return isinstance(value, Instance) and value.kind.__name__ == "ObjectArray"


def is_of_objects(value: object) -> bool:
    """Whether NumPy's array for this has objects or strings in every lane, by its first item."""

    def is_object(option: Any) -> bool:
        if isinstance(option, (Array, *NUMBERS)):
            return False
        if isinstance(option, np.ndarray) or _is_stand_in(option):
            return _is_stand_in(option) or holds_objects(option.dtype)
        if issubclass(kind := type_of(option), list | tuple):
            if (items := items_of(option)) is not option:
                return is_of_objects(items)
            return not is_always_empty(option) and is_of_objects(sequences.item_at(option, 0))
        is_array_like = any(
            classes.home_of(kind, x) is not object for x in ("__array__", "__len__")
        )
        is_plain = option is None or (classes.is_users(kind) and not is_array_like)
        return is_plain or issubclass(kind, str)

    return all(map(is_object, options_of(value)))


@intrinsic()
def leaves_are_texts(items: Any) -> bool:
    """Whether they make an array of strings, and not one of objects."""
    known = items.known_items() or (items.item_at(0),)
    kinds = {type_of(option) for item in known for option in options_of(item)}
    texts = {kind for kind in kinds if issubclass(kind, str)}
    if texts and texts != kinds:
        raise Unsupported("an array of strings and other values needs dtype=object")
    return bool(texts)


@intrinsic(resolves=False)
def repeated(item: object, count: Size) -> Any:
    """`[item] * count`, made by a loop."""
    return ListRef.new(list, KnownItems((item,)).fitting().repeated(count))


@intrinsic()
def require_contiguous(places: Any) -> Any:
    message = "compiled code can reshape an array of objects only if it is contiguous: copy it"
    trace().insist(layout.is_contiguous(places), ValueError, message)
    return places


def _real(value: Any) -> Any:
    """Raises Varies. An array is a copy, so it is read-only."""
    if _is_stand_in(value):
        conversion: Any = conversion_of(value.kind)
        (array := conversion.remade(folding.settled(value.attributes()))).flags.writeable = False
        return array
    if isinstance(value, ListRef) and (items := value.known_items()) is not None:
        return list(map(_real, items))
    parts = parts_of(value)
    return folding.settled(value) if parts is None else with_parts(value, map(_real, parts))


@intrinsic()
def on_known_items(function: Callable[..., object], args: Any, keywords: Any) -> Any:
    """A function that has no overload for these arrays is left to NumPy, if it can be."""
    try:
        if not folding.is_pure(function):
            raise Varies
        args, keywords = _real((args, keywords))
    except Varies:
        name = function.__name__
        raise Unsupported(
            f"compiled code cannot call {name} on an array of objects or strings"
        ) from None
    return folding.fold(function, *args, **keywords)
