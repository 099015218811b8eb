"""Constants of a library's classes, such as a DataFrame, which rules read through a stand-in."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Unsupported
from batchsim.compiler.frontend import freezing
from batchsim.compiler.frontend.freezing.walk import freeze_new
from batchsim.compiler.frontend.inspection import package_of
from batchsim.compiler.lib import extensions, folding, registry
from batchsim.compiler.values.arrays import constant_array
from batchsim.compiler.values.composites import Unusable
from batchsim.compiler.values.refs import Instance

_ATTRIBUTES = "<attributes>"  # The name of the scope's entry.
_STAND_INS: dict[type, type] = {}


class _OfConstant(Instance):
    """The stand-in for a constant. It lasts only for one operation."""

    constant: object = None

    def write(self, content: object) -> None:
        raise ChangesConstant(folding.CHANGES_CONSTANT.format("this"), self.constant)


def register(
    real: type,
    stand_in: type,
    attributes_of: Callable[[Any], dict[str, Any]],
    remade: Callable[[dict[str, Any]], Any],
) -> None:
    """As `registry.converts`. Constants of the class are also frozen as these attributes."""
    registry.converts(real, stand_in, attributes_of, remade)
    _STAND_INS[real] = stand_in

    @freezing.freezes(real)
    def freeze(value: object, freezer: freezing.Freezer) -> object:
        if type(value) is not real:
            if extensions.load(package_of(type(value))):  # Its library may have a way of its own.
                return freeze_new(value, freezer)
            return Unusable(f"compiled code cannot use a subclass of {real.__name__}")
        try:
            attributes = attributes_of(value)
        except Unsupported as error:
            return Unusable(str(error))
        freezer.entries.append((value, _ATTRIBUTES, freezer.freeze(attributes)))
        return value


def is_real(kind: type) -> bool:
    return kind in _STAND_INS


def is_stand_in(kind: object) -> bool:
    return kind in _STAND_INS.values()


def lifted(value: object) -> Any:
    """The stand-in, if this is such a constant. Any other value is returned as it is."""
    if (kind := _STAND_INS.get(type(value))) is None:
        return value
    attributes = trace().scope.member(value, _ATTRIBUTES)
    if attributes is freezing.MISSING:
        raise Unsupported(f"compiled code cannot use this {type(value).__name__}")
    view: Any = _OfConstant.of(kind, attributes)
    view.constant = value
    return view


def _stand_in_has(value: object, name: str) -> bool:
    kind = value.kind if isinstance(value, Instance) else _STAND_INS.get(type(value))
    return kind is not None and hasattr(kind, "STANDS_FOR") and hasattr(kind, name)


def compares_items(value: object) -> bool:
    """Whether its `==` gives a flag for each item, as an array's does."""
    return _stand_in_has(value, "COMPARES_ITEMS")


def numpy_hook(args: Sequence[object]) -> object | None:
    """The method with which one of these arguments takes over a call of a NumPy function."""
    for arg in args:
        if _stand_in_has(arg, "__numpy_call__"):
            return trace().special_method(arg, "__numpy_call__")
    has_objects = any(isinstance(arg, np.ndarray) and arg.dtype.kind in "OU" for arg in args)
    return _call_with_views if has_objects and not folding.is_plain(tuple(args)) else None


@registry.intrinsic()
def viewed(value: object) -> Any:
    """The stand-in, if this is a constant array of objects or strings. Nothing is copied."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
        return value
    conversion: Any = registry.conversion_of(np.ndarray)
    own = conversion.attributes_of(value.copy())
    parts = own["_items"], constant_array(own["_places"]), own["_width"]
    return trace().call(conversion.stand_in, *parts)


def _call_with_views(function: Any, args: Sequence[object], keywords: dict[str, object]) -> object:
    """The interpreter runs this."""
    return function(*[viewed(x) for x in args], **{k: viewed(keywords[k]) for k in keywords})
