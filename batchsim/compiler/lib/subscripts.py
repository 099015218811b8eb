"""`container[key]`, read and assigned, with a function for each kind of container."""

import collections
import enum
import functools
import operator
from typing import Any, NoReturn, TypeGuard

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, RuleError, Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib import folding, stand_ins
from batchsim.compiler.lib.numpy import complex_functions, indexing
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.operators import as_key, find, on_options, operator_method
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.tables import items, members
from batchsim.compiler.lib.text import methods
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    Handle,
    is_constant,
    not_a_collection,
    type_of,
)
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS, Num
from batchsim.compiler.values.refs import Instance, share
from batchsim.compiler.values.sequences import Range
from batchsim.compiler.values.tables.families import OneOf


def get_item(container: object, key: object) -> object:
    if isinstance(container, OneOf) and key is not POISON:
        if (item := items.item_of(container, key)) is not NotImplemented:
            return item
    elif members.has_family(container):
        return members.for_families(container, lambda option: get_item(option, key))
    elif type(container) is dict and isinstance(key, OneOf):
        return _of_dict(container, key)
    elif isinstance(container, Instance) and isinstance(key, OneOf) and _is_mapping(container):
        return _get(container, key)
    elif is_array(container) and _has_choice(key):
        return control.resolved(lambda *parts: get_item(container, parts), *key)
    return _of_options(container, key)


def _has_choice(key: object) -> TypeGuard[tuple[object, ...]]:
    """Whether a part of an array's subscript is a number only in some lanes."""
    options = (options_of(x) for x in key if isinstance(x, Choice)) if type(key) is tuple else ()
    return any(not isinstance(option, NUMBERS) for each in options for option in each)


def _is_mapping(container: Instance) -> bool:
    return issubclass(container.python_type, dict)


@on_options
def _of_options(container: object, key: object) -> object:
    is_generic = folding.is_annotation(container) and not isinstance(container, enum.EnumType)
    is_constants = not isinstance(container, AbstractValue | dict) and folding.is_plain(key)
    if (is_constants or is_generic) and not operator_method(container, "getitem"):
        return _by_python(container, _as_annotation(key) if is_generic else key)
    return _get(complex_functions.lifted(container), key)


intrinsic(operator.getitem, resolves=False)(lambda container, key: get_item(container, key))


def _as_annotation(key: object) -> object:
    """With a real list in it, as in `Callable[[int], int]`."""
    if (parts := sequences.listed_items(key)) is not None:
        return type_of(key)(map(_as_annotation, parts))
    if not is_constant(key):
        raise Unsupported("an annotation must not depend on the lane")
    return key


def _by_python(container: Any, key: object) -> object:
    """Index a constant with a constant. A new list or array becomes the lane's own, to change."""
    hook = "__class_getitem__"
    if isinstance(container, type) and classes.is_users(classes.home_of(container, hook)):
        raise Unsupported(f"compiled code cannot use {container.__name__}.{hook}")
    if type(container) in (bool, int, float):
        raise not_a_collection(f"{type(container).__name__!r} cannot be indexed", container)
    result = container[key]
    if isinstance(container, tuple | list) and not isinstance(key, slice):
        return result
    if type(result) is list:
        return ListRef.of(result)
    return folding.adopted(result) if isinstance(result, np.ndarray) else result


@functools.singledispatch
def _get(container: object, key: object) -> object:
    if method := operator_method(container, "getitem"):
        return trace().call(method, key)
    if issubclass(type_of(container), np.generic):
        return indexing.get(as_array(container), key)
    raise not_a_collection(f"{type_of(container).__name__!r} cannot be indexed", container)


@_get.register
def _of_array(container: Array, key: object) -> object:
    return indexing.get(container, key)


@_get.register
def _of_constant_array(container: np.ndarray, key: object) -> object:
    if container.dtype.kind in "biuf":
        return indexing.get(as_array(container), key)
    places = indexing.get(as_array(np.arange(container.size).reshape(container.shape)), key)
    if not is_array(places):
        return control.select(list(container.flat), places)
    if isinstance(key, Num):
        return _of_sequence(container, key)
    if (view := stand_ins.viewed(container)) is container:
        raise Unsupported(
            f"compiled code can take only one item or row of an array of {container.dtype}"
        )
    return get_item(view, key)


@_get.register(ListRef | Range | tuple | list | str | bytes | range | collections.deque)
def _of_sequence(container: object, key: Any) -> object:
    kind, size = type_of(container), sequences.length(container)
    if isinstance(container, str) and isinstance(key, slice):
        return trace().call(methods.StringMethods.__getitem__, container, key)
    if not isinstance(key, slice):
        index = as_array(key).get() if is_array(key) and not key.ndim else key
        place = sequences.position(index, size, f"{kind.__name__} index out of range")
        return sequences.item_at(container, place)
    start, step, length = indexing.sliced(key, size)
    is_short = is_static(length) and length <= 16  # Its items then stay out of the arena.
    if isinstance(container, ListRef) and container.known_items() is None and not is_short:
        in_arena: Any = container.read()
        return ListRef.new(container.kind, in_arena.sliced(start, step, length))
    taken = ListRef.of()
    sequences.counted(
        lambda: length,
        lambda n: taken.append(sequences.item_at(container, start + n * step)),
        is_static(start, step, length),
    )
    return taken if kind is list else taken.copy().as_tuple()


@_get.register
def _of_dict(container: dict, key: object) -> object:
    """A dict that is a constant. A defaultdict or a Counter gives its default, but keeps none."""
    if is_constant(key) and key in container:
        return container[key]
    index, values = find(tuple(container), as_key(key)), tuple(container.values())
    missing = operator_method(container, "missing")
    has_factory = isinstance(container, collections.defaultdict) and container.default_factory
    if missing or isinstance(container, collections.Counter) or has_factory:
        return control.branch(
            index >= 0,
            lambda: control.select(values, index),
            lambda: trace().call(missing, key) if missing else _default_of(container),
        )
    items.require_key(index, key)
    return control.select(values, index)


def _default_of(container: Any) -> object:
    if isinstance(container, collections.Counter):
        return 0
    if trace().options.process is not None:  # An env's lanes can each have their own.
        raise ChangesConstant(folding.CHANGES_CONSTANT.format("this"), container)
    message = "this adds a key to a defaultdict that all lanes share: use its get"
    trace().require(not trace().scope.note_use(container, "missing"), RuleError, message)
    share(default := trace().call(container.default_factory))
    return default


def set_item(container: object, key: object, value: object) -> None:
    if not any(x is POISON for x in (container, key, value)) and value is not indexing.STORED:
        control.resolved(lambda container: _set_for_key(container, key, value), container)


def _set_for_key(container: object, key: object, value: object) -> None:
    if isinstance(container, Instance) and isinstance(key, OneOf) and _is_mapping(container):
        _set(container, key, value)
    elif is_array(container) and _has_choice(key):
        control.resolved(lambda *parts: _set(container, parts, value), *key)
    else:
        control.resolved(lambda key: _set(container, key, value), key)


@functools.singledispatch
def _set(container: object, key: object, value: object) -> None:
    if not (method := operator_method(container, "setitem")):
        message = f"{type_of(container).__name__!r} does not support item assignment"
        is_number = isinstance(container, NUMBERS)
        raise not_a_collection(message, container) if is_number else TypeError(message)
    trace().call(method, key, value)


@_set.register
def _in_array(container: Array | np.ndarray, key: object, value: object) -> None:
    control.resolved(lambda value: indexing.put(indexing.writable(container), key, value), value)


@_set.register
def _in_list(container: ListRef, key: object, value: object) -> None:
    if container.kind is not list or isinstance(key, slice):
        _set.dispatch(object)(container, key, value)
        return
    message = "list assignment index out of range"
    container.set_item(sequences.position(key, container.length(), message), value)


@_set.register
def _in_constant(
    container: list | dict | collections.deque, key: object, value: object
) -> NoReturn:
    raise ChangesConstant(folding.CHANGES_CONSTANT.format("this"), container)


@_get.register
@_set.register
def _of_handle(container: Handle, key: object, value: object = None) -> NoReturn:
    raise container.subscript_error(key)
