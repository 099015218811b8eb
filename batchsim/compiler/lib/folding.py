"""Letting Python itself work out a call whose arguments do not depend on the lane."""

import enum
import operator
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from itertools import islice
from types import GenericAlias, ModuleType, UnionType
from typing import Any

import numpy as np

from batchsim.compiler import mistakes
from batchsim.compiler.context import MISTAKES, trace
from batchsim.compiler.errors import ChangesConstant, Forbidden, Unsupported
from batchsim.compiler.frontend.inspection import is_library, package_of
from batchsim.compiler.lib import purity, registry
from batchsim.compiler.lib.python.complex_numbers import ComplexArray
from batchsim.compiler.lib.python.containers import real_sets
from batchsim.compiler.values import visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import AbstractValue, Varies, is_same, parts_of, with_parts
from batchsim.compiler.values.lists import ListRef

CHANGES_CONSTANT = "{} would change a constant that all lanes share"
_DATA: tuple[type, ...] = (int, float, complex, str, bytes, range, np.ndarray, np.generic, np.dtype)
_DATA += (np.finfo, np.iinfo, type(None), type(...), UnionType)
_MUTABLE = (list, dict, set, deque)
_COLLECTIONS: tuple[type[Any], ...] = (*_MUTABLE, tuple, frozenset, slice)
_LONGEST = 100_000

_Owned = dict[int, tuple[object, object]]
"""By the id of an object that Python has or makes: the object, and the rule's value for it."""


def is_pure(function: object) -> bool:
    """Whether a library function may be called while compiling, in place of in each lane."""
    owner = getattr(function, "__self__", None)
    if type(owner) in _MUTABLE and getattr(function, "__name__", "") == "copy":
        return True  # It does not look at the items.
    is_method = owner is not None and not isinstance(owner, ModuleType)
    return purity.is_pure(function) and (not is_method or is_plain(owner))


def changes_a_constant(function: object) -> bool:
    """Whether it is a method such as a global list's `append`."""
    owner = getattr(function, "__self__", None)
    return isinstance(owner, _MUTABLE) and not purity.is_pure(function)


def note_keys_read(value: object) -> None:
    """Reading a missing key adds it to a defaultdict, and a constant one is left as it was.

    So if the rules ask which keys such a constant has, a lane that reads a missing one raises.
    """
    if isinstance(value, defaultdict):
        trace().scope.note_use(value, "keys")


def is_plain(value: object) -> bool:
    """Whether it is a constant that Python can work on without running any of the user's code."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return all(map(is_plain, value.flat))
    if isinstance(value, _DATA) and not isinstance(value, enum.Enum):
        return True
    if isinstance(value, (*_COLLECTIONS, enum.Enum)):
        if (kind := type(value)) not in _COLLECTIONS and not trace().scope.acts_as_its_base(kind):
            return False
        return all(map(is_plain, _held_by(value)))
    if isinstance(value, AbstractValue) or not callable(value):
        return False
    return is_library(value) if isinstance(value, type) else is_pure(value)


def is_annotation(value: object) -> bool:
    """Whether it is a class, or something like `list[int]` or `Optional`."""
    is_generic = isinstance(value, UnionType | GenericAlias) or package_of(type(value)) == "typing"
    return is_generic or isinstance(value, type)


def _held_by(value: Any) -> tuple[object, ...]:
    """The items of a collection, and a dict's keys."""
    if isinstance(value, dict):
        return *value, *value.values()
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return tuple(value) if isinstance(value, _COLLECTIONS) else ()


def _within(value: object, found: dict[int, Any]) -> dict[int, Any]:
    """Add `value` and all that it holds to `found`, by their ids. Numbers are left out."""
    if type(value) not in (int, float) and id(value) not in found:
        found[id(value)] = value
        for part in _held_by(value):
            _within(part, found)
    return found


def settled(value: object, copies: _Owned | None = None) -> Any:
    """`value` with real lists and arrays for the rule's own. Raises Varies if an item varies.

    Each of those is added to `copies`.
    """
    if is_plain(value):
        return value
    copies = {} if copies is None else copies
    if isinstance(value, AbstractValue):
        earlier = (copy for copy, original in copies.values() if original is value)
        if (copy := next(earlier, None)) is None:
            copy = value.as_constant(lambda part: settled(part, copies))
            copies[id(copy)] = copy, value
        return copy
    if (parts := parts_of(value)) is not None and trace().scope.acts_as_its_base(type(value)):
        return with_parts(value, [settled(part, copies) for part in parts])
    raise Varies


def fold(function: Callable[..., object], /, *args: object, **keywords: object) -> object:
    """Make the call now, without warnings, and give its result as the lane's own."""
    return _fold(function, args, keywords, {})


def fold_on_copies(
    function: Callable[..., object], args: tuple[object, ...], keywords: dict[str, object]
) -> object:
    """`fold`, for arguments among which are the rule's own lists and arrays.

    Raises Varies if their items vary, or if the call could tell a copy from its original.
    """
    copies: _Owned = {}
    args, keywords = settled((args, keywords), copies)
    return _fold(function, args, keywords, copies)


def _fold(
    function: Callable[..., object],
    args: tuple[object, ...],
    keywords: dict[str, object],
    copies: _Owned,
) -> object:
    given = _within((getattr(function, "__self__", None), args, keywords), {})
    before = [(value, _held_by(value)) for value in given.values() if isinstance(value, _MUTABLE)]
    for value, _ in before:
        note_keys_read(value)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function(*args, **keywords)
            is_iterator = isinstance(result, Iterator)
            result = _first_items(result) if is_iterator else result
    except ValueError as error:
        if "read-only" in str(error):
            arrays = [value for value in given.values() if isinstance(value, np.ndarray)]
            refusal = ChangesConstant(CHANGES_CONSTANT.format("this"), *arrays)
            raise (Varies() if copies else refusal) from None
        raise
    except MISTAKES as error:
        mistakes.note_pythons(error)
        raise
    finally:
        changed = [(value, held) for value, held in before if not _still_holds(value, held)]
        _undo_for_constants([pair for pair in changed if id(pair[0]) not in copies])
    _require_repeatable(function, list(given.values()), "key" in keywords, result)
    if copies:
        _require_no_views(result, copies)
    # What the result shares with the arguments stays shared.
    owned = {key: (x, x) for key, x in given.items() if not isinstance(x, tuple)} | copies
    for copy, _ in changed:
        if not isinstance(original := copies[id(copy)][1], ListRef):
            raise Varies
        original.truncate(0)
        for item in copy:
            original.append(_adopted(item, owned))
    result = _adopted(result, owned)
    return trace().call(iter, result) if is_iterator else result


def _first_items(iterator: Any) -> tuple[object, ...]:
    if len(items := tuple(islice(iterator, _LONGEST + 1))) > _LONGEST:
        raise Unsupported(f"an iterator of constants may have at most {_LONGEST:,} items")
    return items


def _still_holds(collection: object, held: tuple[object, ...]) -> bool:
    now = _held_by(collection)
    return len(now) == len(held) and all(map(operator.is_, now, held))


def _undo_for_constants(changed: list[tuple[Any, tuple[object, ...]]]) -> None:
    """Put back what each constant held, so that a later attempt is refused just as this one is."""
    for constant, held in changed:
        constant.clear()
        if isinstance(constant, dict):
            for key, item in zip(held, held[len(held) // 2 :], strict=False):
                constant[key] = item
        else:
            (constant.update if isinstance(constant, set) else constant.extend)(held)
    if changed:
        raise ChangesConstant(CHANGES_CONSTANT.format("this"), *(each for each, _ in changed))


def _require_repeatable(function: object, given: list[Any], has_key: bool, result: object) -> None:
    """Refuse a call that reads the clock, and keep one that follows hashes out of the cache."""
    is_date = isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "M"
    if is_date and any(isinstance(x, str) and x.lower() in ("now", "today") for x in given):
        raise Forbidden(
            "compiled code cannot call NumPy for the time: read it before the env is made"
        )
    ignores_order = isinstance(result, bool | set | frozenset)
    ignores_order |= function in (len, sorted, min, max) and not has_key
    for value in () if ignores_order else given:
        if isinstance(value, set | frozenset) and trace().scope.items_of(value) != tuple(value):
            raise Unsupported(
                "compiled code cannot go through this set in Python's order: use sorted()"
            )


def _require_no_views(result: object, copies: _Owned) -> None:
    """Raise Varies if `result` has an array that is, or on the originals might be, a view."""
    made = [x for x in _within(result, {}).values() if isinstance(x, np.ndarray)]
    for copy, original in copies.values():
        if isinstance(copy, np.ndarray) and isinstance(original, Array):
            steps = zip(copy.shape, copy.strides, original.strides, strict=True)
            is_alike = all(n < 2 or is_same(a // copy.itemsize, b) for n, a, b in steps)
            views = (x for x in made if id(x) not in copies)
            if any(not is_alike or np.may_share_memory(x, copy) for x in views):
                raise Varies


def adopted(value: object) -> object:
    """Turn a result that Python has just made into the lane's own, so that a rule can change it."""
    return _adopted(value, {})


def _adopted(value: object, owned: _Owned) -> object:
    if id(value) not in owned:
        owned[id(value)] = value, _adopted_anew(value, lambda part: _adopted(part, owned))
    return owned[id(value)][1]


def _adopted_anew(value: Any, adopt: Callable[[object], object]) -> object:
    """Any other class of collection stays a constant, since the library lacks its methods."""
    now, kind = trace(), type(value)
    if isinstance(value, np.ndarray):
        return _adopted_array(value)
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return tuple(value)
    if isinstance(value, Iterator):
        return now.call(iter, adopt(_first_items(value)))
    if isinstance(value, tuple):
        items = tuple(map(adopt, value))
        return value if all(map(operator.is_, items, value)) else with_parts(value, items)
    if kind is list:
        return ListRef.of(map(adopt, value))
    if kind in (dict, OrderedDict, Counter, defaultdict):
        items = now.call(dict, tuple((key, adopt(item)) for key, item in value.items()))
        factory = [value.default_factory] if kind is defaultdict else []
        return items if kind is dict else now.call(kind, *factory, items)
    if isinstance(value, defaultdict):
        raise Unsupported(f"compiled code cannot make a {kind.__name__}")
    if kind is deque:
        return now.call(deque, tuple(map(adopt, value)), value.maxlen)
    return now.call(real_sets.exact_copy, value) if kind is set else value


def _adopted_array(value: np.ndarray) -> object:
    if not value.flags.writeable:  # Such as a view of a constant.
        return value
    if value.dtype in (np.complex128, np.complex64):
        parts = (visiting.fresh_copy(part.copy()) for part in (value.real, value.imag))
        return trace().call(ComplexArray, *parts)
    if value.dtype.kind in "biuf":
        return visiting.fresh_copy(value)
    if value.dtype.kind in "OU":  # It is made anew, as an array of the lane's own.
        conversion: Any = registry.conversion_of(np.ndarray)
        own = conversion.attributes_of(value.copy())
        items, places = ListRef.of(own["_items"]), visiting.fresh_copy(own["_places"])
        return trace().call(conversion.stand_in, items, places, own["_width"])
    value.flags.writeable = False  # It stays a constant, which a change would reach on every path.
    return value
