"""`copy.copy` and `copy.deepcopy`, and the functions of `dataclasses` that copy."""

import collections
import copy
import dataclasses
import enum
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import RuleError, Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.inspection import is_library
from batchsim.compiler.frontend.scope import or_else
from batchsim.compiler.lib import folding, operators
from batchsim.compiler.lib.object_arrays.arrays import ObjectArray
from batchsim.compiler.lib.python.builtin import copy_object
from batchsim.compiler.lib.python.containers.sets import in_any_order
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values import control
from batchsim.compiler.values.arithmetic import negate
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.composites import Closure, Text
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import Num, address_number
from batchsim.compiler.values.refs import Instance, Ref
from batchsim.compiler.values.sequences import Range

_COLLECTIONS = (list, dict, set, np.ndarray, collections.deque)
_PLAIN_PICKLERS = ("namedtuple_", "gymnasium.spaces.")
_AN_OPTION = -1  # Among the groups of `_entered`: only some lanes have what is being copied.
_TWO_NAMES = "deepcopy has met one object twice, in a list that varies: copy its items one by one"


@overload(copy.copy, folds=False)
def _copy(x: Any) -> object:
    if (hook := _hook(x, "__copy__")) is not None:
        return hook()
    if isinstance(x, np.ndarray):
        return np.copy(x)
    if isinstance(x, _COLLECTIONS):
        return x.copy()
    return x if isinstance(x, tuple) or _cannot_change(x) else copy_object(x)


@overload(copy.deepcopy, folds=False)
def _deepcopy(x: Any, memo: Any = None, within: tuple[int, ...] = ()) -> Any:
    return _for_options(_deep_copy_of, x, _Memo() if memo is None else memo, within)


@intrinsic(resolves=False)
def _for_options(function: object, x: object, memo: object, within: tuple[int, ...]) -> Any:
    within += (_AN_OPTION,) * isinstance(x, Choice)
    return control.resolved(lambda option: trace().call(function, option, memo, within), x)


def _deep_copy_of(x: Any, memo: Any, within: tuple[int, ...]) -> Any:
    if _cannot_change(x):
        return x
    if isinstance(x, tuple):
        if (hook := _hook(x, "__deepcopy__")) is not None:
            return hook(memo)
        items = [_deepcopy(item, memo, within) for item in x]
        return tuple(items) if type(x) is tuple else tuple.__new__(type(x), items)
    if (earlier := _copy_made(memo._originals, memo._copies, x)) is not None:
        return earlier
    memo._require_new(x)
    if (hook := _hook(x, "__deepcopy__")) is not None:
        return memo._keep(x, hook(memo), within)
    within = _entered(x, within)
    result = memo._keep(x, [] if isinstance(x, list) else _copy_unasked(x), within)
    if isinstance(x, list):
        result.extend([_deepcopy(item, memo, within) for item in x])
    elif isinstance(x, collections.deque):
        result.clear()
        result.extend([_deepcopy(item, memo, within) for item in x])
    elif isinstance(x, dict):
        for key in x:
            result[_as_key(key)] = _deepcopy(x[key], memo, within)
    elif isinstance(x, set):
        for member in in_any_order(x):
            _as_key(member)
    elif isinstance(result, ObjectArray):
        result._items[:] = [_deepcopy(item, memo, within) for item in result._items]
    elif not isinstance(x, np.ndarray):
        for name in _attribute_names(result):
            _for_options(_copier_into(result, name), _get_attribute(result, name), memo, within)
    return result


def _copier_into(owner: Any, name: str) -> object:
    def copy_attribute(held: object, memo: object, within: tuple[int, ...]) -> None:
        if held is not ...:
            _set_attribute(owner, name, _deepcopy(held, memo, within))

    return copy_attribute


class _Memo:
    """What one `deepcopy` has copied so far. A class's own `__deepcopy__` can only pass it on.

    Of an object that only some lanes meet it keeps the address. In a list of varying length the
    objects themselves would get one type, by which each might hold any other.
    """

    STANDS_FOR = dict

    def __init__(self) -> None:
        self._originals: list[object] = []
        self._copies: list[object] = []
        self._addresses: list[int] = []
        self._others: list[object] = []
        self._loops = _loops()

    def _keep(self, original: object, made: Any, within: tuple[int, ...]) -> Any:
        if _loops() == self._loops and _AN_OPTION not in within:
            self._originals.append(original)
            self._copies.append(made)
        elif _is_ref(original):
            self._addresses.append(_boxed_address(original))
        else:
            self._others.append(original)
        return made

    def _require_new(self, x: object) -> None:
        if _is_ref(x):
            _refuse_if(_address_if_any(x) in self._addresses)
        else:
            _refuse_if(_holds(self._others, x))


_loops = intrinsic()(lambda: len(trace().loop_starts))
_is_ref = intrinsic()(lambda x: isinstance(x, Ref))
_refuse_if = intrinsic()(lambda is_met: trace().require(negate(is_met), RuleError, _TWO_NAMES))


@intrinsic()
def _boxed_address(x: Any) -> Any:
    x.require_box()
    return address_number(x.escape())


@intrinsic()
def _address_if_any(x: Any) -> Any:
    return address_number(address) if (address := x.address_in(trace().heap)) else 0


@intrinsic()
def _copy_made(originals: ListRef, copies: ListRef, x: object) -> Any:
    """What has two names gets one copy. Where that depends on the lane, those lanes are refused."""
    items, made = originals.known_items(), copies.known_items()
    if items is None or made is None:
        _refuse_if(trace().call(_holds, originals, x))
        return None
    for item, its_copy in zip(items, made, strict=True):
        if (is_same := operators.is_(item, x)) is True:
            return its_copy
        _refuse_if(is_same)
    return None


@intrinsic()
def _entered(x: object, within: tuple[int, ...]) -> tuple[int, ...]:
    """The groups of the boxes that are being copied, one inside another."""
    if not (isinstance(x, Ref) and x.address):
        return within
    if x.box in within:
        raise Unsupported("compiled code cannot deep-copy objects that may be linked to any depth")
    return *within, x.box


def _holds(originals: list[object], x: object) -> bool:
    return any(item is x for item in originals)


def _copy_unasked(x: Any) -> object:
    """A shallow copy, whatever `__copy__` the class has."""
    if isinstance(x, np.ndarray):
        return np.copy(x)
    return x.copy() if isinstance(x, _COLLECTIONS) else copy_object(x)


@intrinsic()
def _hook(x: object, name: str) -> Any:
    """The class's own `__copy__` or `__deepcopy__`. Refuses other ways to change what a copy is."""
    if not classes.is_users(kind := type_of(x)):
        is_stand_in = isinstance(x, Instance) and hasattr(x.kind, name)
        return trace().special_method(x, name) if is_stand_in else None
    if method := trace().special_method(x, name):
        return method
    members = classes.own_members(kind)
    for hook in sorted(members.keys() & (classes.PICKLING_HOOKS | {"__new__"})):
        function = getattr(kind, hook)
        # Those of Gymnasium's spaces only bring old pickles up to date.
        if not is_library(function) and not function.__module__.startswith(_PLAIN_PICKLERS):
            raise Unsupported(
                f"compiled code cannot copy a {kind.__name__}, which has its own {hook}"
            )
    if issubclass(kind, _COLLECTIONS):
        raise Unsupported(f"compiled code cannot copy a {kind.__name__}: copy its items")
    return None


@intrinsic()
def _cannot_change(x: object) -> bool:
    """Whether it is its own deep copy, or cannot be told from that."""
    if isinstance(x, Num | Range | Text | Closure | enum.Enum | type | FunctionType):
        return True
    if isinstance(x, tuple):
        return type(x) is tuple and all(map(_cannot_change, x))
    return type_of(x) is complex or (folding.is_plain(x) and not isinstance(x, _COLLECTIONS))


@intrinsic()
def _as_key(key: object) -> object:
    """A key that serves as its own deep copy. One that is found by its identity would not."""
    kind = type_of(key)
    if isinstance(key, tuple):
        for item in key:
            control.resolved(_as_key, item)
    elif classes.is_users(kind) and kind.__eq__ is object.__eq__ and not _cannot_change(key):
        raise Unsupported(
            f"compiled code cannot deep-copy a dict or set whose keys are {kind.__name__}s"
        )
    return key


_attribute_names = intrinsic()(lambda made: tuple(made.attributes()))
# Where it has none, this gives `...`, which needs no copy.
_get_attribute = intrinsic()(lambda made, name: or_else(made.attribute(name), lambda: ...))


@intrinsic(resolves=False)
def _set_attribute(made: Any, name: object, value: object) -> None:
    control.resolved(lambda owner, name: owner.set_attribute(name, value), made, name)


@intrinsic()
def _field_names(instance: object, of_init: bool = False) -> tuple[str, ...]:
    """Those of a dataclass, or only those that its `__init__` takes."""
    fields = dataclasses.fields(type_of(instance))
    return tuple(field.name for field in fields if field.init or not of_init)


_is_dataclass = intrinsic()(lambda value: dataclasses.is_dataclass(type_of(value)))


def _class_of(value: object) -> type:
    return value if isinstance(value, type) else type_of(value)


intrinsic(dataclasses.is_dataclass, folds=False)(
    lambda obj: dataclasses.is_dataclass(_class_of(obj))
)
intrinsic(dataclasses.fields, folds=False)(lambda value: dataclasses.fields(_class_of(value)))


@overload(dataclasses.replace, folds=False)
def _replace(obj: object, /, **changes: object) -> object:
    kept = {name: getattr(obj, name) for name in _field_names(obj, True) if name not in changes}
    return type(obj)(**kept, **changes)


def _unpacked(value: Any, as_dict: bool) -> object:
    """`dataclasses.asdict` or `astuple`, which reach into fields that are dataclasses too."""
    if _is_dataclass(value):
        fields = {name: _unpacked(getattr(value, name), as_dict) for name in _field_names(value)}
        return fields if as_dict else tuple(fields.values())
    if isinstance(value, list | tuple):
        items = [_unpacked(item, as_dict) for item in value]
        kind: Any = type(value)
        return kind(*items) if hasattr(value, "_fields") else kind(items)
    if isinstance(value, dict):
        result = value.copy()
        for key in value:
            result[_as_key(key)] = _unpacked(value[key], as_dict)
        return result
    return _deepcopy(value)


def _fields_of(obj: object, as_dict: bool) -> object:
    _field_names(obj)  # It raises unless this is a dataclass.
    return _unpacked(obj, as_dict)


overload(dataclasses.astuple, folds=False)(lambda obj: _fields_of(obj, False))
overload(dataclasses.asdict, folds=False)(lambda obj: _fields_of(obj, True))
