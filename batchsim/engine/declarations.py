"""Reading the fields that a State, Params, Tables, Options or Info class declares.

A field gets the very value that Python would give it, or is refused.
"""

import collections
import copy
import dataclasses
import functools
import inspect
import numbers
import sys
from typing import Annotated, Any, ClassVar, Final, NamedTuple, NoReturn, get_args, get_origin

import numpy as np

from batchsim.support.checks import as_array, kept_by_cast

_NUMBER_TYPES = {"bool": bool, "int": int, "float": float}
_COLLECTIONS = {kind.__name__: kind for kind in (list, dict, set, str, collections.deque)}

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def _annotations(holder: type) -> dict[str, Any]:
        """Annotations may name what only type checkers import, so those are left unevaluated."""
        return get_annotations(holder, format=Format.FORWARDREF)
else:
    _annotations = inspect.get_annotations


def declared_fields(holder: type) -> dict[str, np.ndarray]:
    """Each field's value. An array may be the class's own, and must not be changed."""
    return dict(_declared(holder).values)


def numpy_fields(holder: type) -> frozenset[str]:
    """Those whose type is one of NumPy's, or else whose value is, if they have no type."""
    return _declared(holder).numpys


def object_fields(holder: type) -> dict[str, Any]:
    """The values of those that are no numbers or arrays, which must not be changed."""
    return dict(_declared(holder).objects)


def is_object(value: Any) -> bool:
    """Whether a field with this value is no number and no array. An empty list is neither."""
    if isinstance(value, np.ndarray | np.generic | numbers.Number) or hasattr(value, "__array__"):
        return isinstance(value, np.str_)
    if not isinstance(value, list | tuple | range):
        return not (inspect.isroutine(value) or isinstance(value, type | property))
    try:
        return not len(value) or np.asarray(value).dtype.kind not in "biufc"
    except ValueError:  # It is ragged.
        return True


def refuse_object(label: str, value: Any) -> NoReturn:
    if value is None:
        raise TypeError(
            f"{label} needs a type (float, int or bool) or a value, such as np.zeros(3)"
        )
    raise TypeError(f"{label} must be a number or an array of numbers, not {value!r:.80}")


def is_built_in(definition: Any) -> bool:
    """Whether a class is batchsim's own. Nobody edits those between two envs."""
    return definition.__module__.startswith("batchsim.")


class _Declarations(NamedTuple):
    values: dict[str, np.ndarray]
    numpys: frozenset[str]
    objects: dict[str, Any]


def _declared(holder: type) -> _Declarations:
    return _built_in_fields(holder) if is_built_in(holder) else _fields(holder)


@functools.cache
def _built_in_fields(holder: type) -> _Declarations:
    return _fields(holder)


def _fields(holder: type) -> _Declarations:
    types: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for base in reversed(holder.__mro__):
        own_values, own_types = _class_values(base), _annotations(base)
        for name, value in own_values.items():
            if types.get(name) in (bool, int) and np.asarray(value).dtype.kind == "f":
                types[name] = types[name] if np.all(np.mod(value, 1) == 0) else None
        types |= {name: _number_type(base, each) for name, each in own_types.items()}
        values |= own_values
        empty = {name: _collection_type(each) for name, each in own_types.items()}
        values |= {name: kind() for name, kind in empty.items() if kind and name not in values}

    def objects() -> dict[str, Any]:
        return {name: x for name, x in values.items() if not types.get(name) and is_object(x)}

    def typed() -> dict[str, np.ndarray]:
        others = {
            name for name, x in objects().items() if not (isinstance(x, list | tuple) and not x)
        }
        return {
            name: _typed(f"{holder.__qualname__}.{name}", types.get(name), values.get(name))
            for name in types | values
            if name not in others
        }

    if inspect.isfunction(holder.__init__):  # type: ignore[misc]
        given = {name: value.copy()[()] for name, value in typed().items()}
        values |= _instance_values(holder, given | copy.deepcopy(objects()))
    fields = typed()
    kinds = {name: types.get(name) or type(values[name]) for name in fields}
    numpys = (name for name, kind in kinds.items() if issubclass(kind, np.generic | np.ndarray))
    return _Declarations(fields, frozenset(numpys), objects())


def typed_as(label: str, value: np.ndarray, dtype: Any) -> np.ndarray:
    """A field's `value` in its `dtype`, which may round a float but change nothing else."""
    if value.dtype.kind not in "biuf" or np.float16 in (value.dtype, dtype):
        refuse_object(label, value.tolist())
    with np.errstate(all="ignore"):
        typed = value.astype(dtype, copy=False)
    if typed is not value:
        is_float = typed.dtype.kind == "f"
        changed = np.isinf(typed) != np.isinf(value) if is_float else ~kept_by_cast(typed, value)
        if changed.any():
            raise TypeError(
                f"{label} holds {typed.dtype}, and cannot be {value!s:.80}: declare another type"
            )
    return typed


def _class_values(holder: type) -> dict[str, Any]:
    if issubclass(holder, tuple):  # A NamedTuple keeps its defaults apart.
        return getattr(holder, "_field_defaults", {})
    values = {
        name: value
        for name, value in vars(holder).items()
        if not (name.startswith("__") or inspect.ismemberdescriptor(value))
    }
    for field in vars(holder).get("__dataclass_fields__", {}).values():
        if field.default_factory is not dataclasses.MISSING:
            values[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            values[field.name] = field.default
    return values


def _instance_values(holder: type, fields: dict[str, Any]) -> dict[str, Any]:
    """What the class's `__init__`, or a dataclass's `__post_init__`, assigns."""
    code, defaults = holder.__init__.__code__, holder.__init__.__defaults__ or ()  # type: ignore[misc]
    needed = code.co_varnames[1 : code.co_argcount - len(defaults)]
    if unknown := [name for name in needed if name not in fields]:
        raise TypeError(f"{holder.__qualname__}.__init__ needs a default for {unknown[0]}")
    # Pass every field, since a plain subclass may have overridden a default.
    if dataclasses.is_dataclass(holder):
        needed = tuple(field.name for field in dataclasses.fields(holder) if field.init)
    instance = holder(**{name: fields[name] for name in needed})
    names = [*fields, *getattr(instance, "__dict__", ()), *getattr(holder, "__slots__", ())]
    return {name: getattr(instance, name) for name in names if hasattr(instance, name)}


def _number_type(holder: type, annotation: Any) -> type | None:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        alias = getattr(sys.modules.get(holder.__module__), annotation, None)
        annotation = (
            _NUMBER_TYPES.get(annotation) or alias or getattr(np, annotation.split(".")[-1], None)
        )
    if get_origin(annotation) in (Annotated, ClassVar, Final):
        return _number_type(holder, get_args(annotation)[0])
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, np.generic):
        return annotation
    return next((kind for kind in _NUMBER_TYPES.values() if issubclass(annotation, kind)), None)


def _collection_type(annotation: Any) -> Any:
    """That which a field starts as, if it is declared as `list[int]` or so and has no value."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(annotation, str):
        annotation = getattr(get_origin(annotation) or annotation, "__name__", "")
    return _COLLECTIONS.get(annotation.partition("[")[0].rpartition(".")[2].lower())


def _typed(label: str, number_type: type | None, value: Any) -> np.ndarray:
    if value is None and number_type is None:
        refuse_object(label, None)
    array = as_array(label, 0 if value is None else value)
    return typed_as(label, array, number_type or array.dtype)
