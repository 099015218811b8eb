"""Objects of a user's subclass of `list` or `dict`, such as a deck, or a dict with attributes.

One is an Instance of the user's class, with a plain list or dict among its attributes. The methods
that it inherits work on that. `frontend.classes` refuses a subclass that overrides any of them.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import MISSING
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import registry
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control
from batchsim.compiler.values.base import UNBOUND
from batchsim.compiler.values.composites import Method
from batchsim.compiler.values.refs import Instance

_ITEMS, _IS_OWN_DICT = "<items>", "<is its own __dict__>"


def _base_of(kind: type) -> Any:
    if not (issubclass(kind, list | dict) and classes.is_users(kind)):
        return None
    is_modelled = not (classes.objection_to(kind) or classes.slots_of(kind))
    return base if is_modelled and (base := classes.built_in_base(kind)) in (list, dict) else None


base_of: Callable[[type], Any] = functools.lru_cache(1024)(_base_of)
"""`list` or `dict`, for such a subclass. Otherwise None."""


def is_one(value: object) -> bool:
    return isinstance(value, Instance) and base_of(value.kind) is not None


def new(kind: type) -> Instance:
    """An empty one."""
    return Instance.of(kind, {_ITEMS: trace().call(base_of(kind)), _IS_OWN_DICT: False})


@intrinsic()
def items_of(value: Any) -> Any:
    """The plain list or dict of one of these. Any other value is returned as it is."""
    return value.attribute(_ITEMS) if is_one(value) else value


def inherited(owner: Any, name: str) -> object | None:
    """The bound method that it has from its base."""
    base = base_of(owner.kind)
    if isinstance(method := classes.raw_member(METHODS[base], name), FunctionType):
        return Method(method, owner)
    is_public = type(vars(base).get(name)) is MethodDescriptorType and name[0] != "_"
    return trace().call(getattr, items_of(owner), name) if is_public else None


def bound(function: Any, args: tuple[object, ...]) -> object | None:
    """For a call such as `dict.__init__(self)`: that method of the first argument."""
    is_in_c = type(function) in (MethodDescriptorType, WrapperDescriptorType)
    if not (is_in_c and args and is_one(owner := args[0])):
        return None
    is_of_base = function.__objclass__ is base_of(owner.kind)  # type: ignore[attr-defined]
    return inherited(owner, function.__name__) if is_of_base else None


# After `self.__dict__ = self`, a dict's attributes are its items.


def become_own_dict(owner: Any) -> None:
    if base_of(owner.kind) is not dict or owner.attributes().keys() != {_ITEMS, _IS_OWN_DICT}:
        raise Unsupported("only a dict without other attributes can be its own __dict__")
    owner.set_attribute(_IS_OWN_DICT, True)


def attribute(owner: Any, name: str) -> Any:
    """As `Instance.attribute`, but it may also be MISSING."""
    return control.branch(
        owner.attribute(_IS_OWN_DICT),
        lambda: trace().call(_get_item, items_of(owner), name, MISSING),
        lambda: owner.attribute(name),
    )


def set_attribute(owner: Any, name: str, value: object) -> None:
    """As `Instance.set_attribute`."""
    change = (_delete_item, name) if value is UNBOUND else (_set_item, name, value)
    control.branch(
        owner.attribute(_IS_OWN_DICT),
        lambda: trace().call(change[0], items_of(owner), *change[1:]),
        lambda: owner.set_attribute(name, value),
    )


def _get_item(items: Any, name: str, absent: object) -> object:
    return items.get(name, absent)


def _set_item(items: Any, name: str, value: object) -> None:
    items[name] = value


def _delete_item(items: Any, name: str) -> None:
    del items[name]


def _passed_on(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    """The method for an operator. It declines other kinds of operand, as the base's does."""

    def method(self: Any, other: Any) -> Any:
        ours, theirs = items_of(self), items_of(other)
        if not isinstance(theirs, type(ours)):
            return NotImplemented
        return function(theirs, ours) if is_reflected else function(ours, theirs)

    return method


class _Inherited:
    """`self` is an object of the user's class, never one of this."""

    def __len__(self) -> int:
        return len(items_of(self))

    def __iter__(self) -> Iterator[object]:
        return iter(items_of(self))

    def __reversed__(self) -> Iterator[object]:
        return reversed(items_of(self))

    def __contains__(self, item: object) -> bool:
        return item in items_of(self)

    def __getitem__(self, key: object) -> object:
        return items_of(self)[key]

    def __setitem__(self, key: object, value: object) -> None:
        items_of(self)[key] = value

    def __delitem__(self, key: object) -> None:
        del items_of(self)[key]

    __eq__, __ne__ = _passed_on(operator.eq), _passed_on(operator.ne)


class _OfList(_Inherited):
    def __init__(self, items: Any = (), /) -> None:
        items_of(self).clear()
        items_of(self).extend(items_of(items))

    def __iadd__(self, more: Any) -> object:  # type: ignore[misc]
        if isinstance(more, np.ndarray | np.generic):
            raise Unsupported("compiled code cannot add an array to a subclass of list: use extend")
        items_of(self).extend(items_of(more))
        return self

    def __mul__(self, times: Any) -> object:
        return items_of(self) * times

    def __imul__(self, times: Any) -> object:
        items_of(self)[:] = items_of(self) * operator.index(times)
        return self

    __add__, __rmul__ = _passed_on(operator.add), __mul__
    __lt__, __le__ = _passed_on(operator.lt), _passed_on(operator.le)
    __gt__, __ge__ = _passed_on(operator.gt), _passed_on(operator.ge)


_missing_of: Any = intrinsic()(lambda owner: trace().special_method(owner, "__missing__"))


class _OfDict(_Inherited):
    def __init__(self, items: Any = (), /, **keywords: object) -> None:
        items_of(self).update(items_of(items), **keywords)

    def __getitem__(self, key: object) -> object:
        if (missing := _missing_of(self)) is not None and key not in items_of(self):
            return missing(key)
        return items_of(self)[key]

    def __ior__(self, other: Any) -> object:  # type: ignore[misc]
        items_of(self).update(items_of(other))
        return self

    __or__, __ror__ = _passed_on(operator.or_), _passed_on(operator.or_, is_reflected=True)


METHODS: dict[type, type] = {list: _OfList, dict: _OfDict}


# Real objects. None of the user's code is run for them.


def attributes_of(real: Any) -> dict[str, Any]:
    """Those of its Instance."""
    own = vars(real) if type(real).__dictoffset__ else {}
    held = {_ITEMS: base_of(type(real)).copy(real), _IS_OWN_DICT: own is real}
    return held if own is real else own | held


def fill(real: Any, attributes: dict[str, Any]) -> Any:
    """Make it hold these, and no others."""
    own, base = dict(attributes), base_of(type(real))
    base.clear(real)
    (list.extend if base is list else dict.update)(real, own.pop(_ITEMS))
    is_own_dict = own.pop(_IS_OWN_DICT)
    if type(real).__dictoffset__:
        object.__setattr__(real, "__dict__", real if is_own_dict else own)
    return real


def content_of(real: Any) -> list[object]:
    """Its items, its attributes, and last a text with their names. Equal texts are one object."""
    held = attributes_of(real)
    items = held.pop(_ITEMS)
    parts = items if type(items) is list else [*items.values(), *items]
    return [*parts, *held.values(), sys.intern("\n".join(held))]


def put_back(real: Any, content: list[Any]) -> None:
    """Undo all changes since `content_of`."""
    cut = -1 - len(names := content[-1].split("\n"))
    items: Any = content[:cut]
    if isinstance(real, dict):
        items = dict(zip(items[len(items) // 2 :], items, strict=False))
    fill(real, dict(zip(names, content[cut:-1], strict=True)) | {_ITEMS: items})


def _conversion_for(kind: type) -> registry.Conversion | None:
    if (base := base_of(kind)) is None:
        return None
    return registry.Conversion(kind, attributes_of, lambda held: fill(base.__new__(kind), held))


registry.converts_any(_conversion_for)
