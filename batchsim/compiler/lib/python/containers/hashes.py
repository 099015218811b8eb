"""The hashes of keys. Those of numbers and tuples are CPython's own, as a set's order needs."""

import enum
import functools
import operator
import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.lib.operators import as_key
from batchsim.compiler.lib.python.containers import real_sets
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.text import binary, comparing
from batchsim.compiler.staging import Value, where
from batchsim.compiler.staging.calls import inlined_routine
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.base import POISON, AbstractValue, is_constant, type_of
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    NUMBERS,
    UINT,
    Mixed,
    Num,
    Size,
    by_kind,
    is_integral,
    operand,
    pick,
    whole_part,
)
from batchsim.compiler.values.refs import Cell, Instance

_MODULUS = 2**61 - 1
_INFINITY = 314159
# A tuple's hash is xxHash's, with these of its constants and two of CPython's.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_FOR_LENGTH, _FOR_MINUS_ONE = _PRIME_5 ^ 3527539, 1546275796


class HashKind(enum.Flag):
    """What a hash is worth. A key whose type varies may have several of these."""

    FIXED = enum.auto()
    """It is Python's, and the same wherever the code will run."""
    ARBITRARY = enum.auto()
    """Python's differs from run to run, as a string's does, so any other will do."""
    IDENTITY = enum.auto()
    """Likewise, and all have the same one here, since objects move between steps."""
    UNORDERED = enum.auto()
    """Python's may be the same in every process, but its sets' order is not followed."""


class Hash(NamedTuple):
    value: Size | None
    """None if it cannot be computed. Such a key is compared with every other."""
    kinds: HashKind


_UNKNOWN = Hash(None, HashKind.UNORDERED)
_unshared_scopes: weakref.WeakSet[object] = weakref.WeakSet()
_hooks: list[list[Hash]] = []
"""For each `__hash__` that is being interpreted, what its calls of `hash` have given."""


def uses_own_strings() -> bool:
    """Whether strings have the hashes that this process gives them."""
    return trace().scope in _unshared_scopes


def use_own_strings() -> None:
    """From the next attempt on. The code then serves no other process, and is not cached."""
    now = trace()
    _unshared_scopes.add(now.scope)
    now.scope.is_keyed = False
    now.findings.widenings += 1


def require_hashable(key: object) -> None:
    if type(key) is not str and type(key) is not int:
        as_key(key)
        if not _is_hashable(key):
            control.resolved(_refuse_key, key)


def _is_hashable(key: object) -> bool:
    if isinstance(key, Choice | tuple):
        return all(map(_is_hashable, key.options if isinstance(key, Choice) else key))
    return type_of(key).__hash__ is not None


def _refuse_key(key: object) -> None:
    if type_of(key).__hash__ is None:
        raise TypeError(f"unhashable type: {type_of(key).__name__!r}")
    for part in key if isinstance(key, tuple) else ():
        require_hashable(part)


def hash_of(key: Any) -> Hash:
    if isinstance(key, Choice):
        return _of_options(key)
    if isinstance(key, Num):
        return Hash(_of_number(key), HashKind.FIXED)
    if real_sets.is_simple(key, uses_own_strings()):
        return Hash(hash(key), HashKind.FIXED)
    kind = type_of(key)
    own = kind.__hash__
    if own is tuple.__hash__:
        return _of_tuple(key) if isinstance(key, tuple) else _of_long_tuple(key)
    if own is enum.Enum.__hash__:
        return hash_of(key._name_)
    if isinstance(own, FunctionType):
        return _by_hook(key) if classes.is_ordinary(kind) else _UNKNOWN
    if issubclass(kind, str):
        return Hash(None if uses_own_strings() else comparing.hash_of(key), HashKind.ARBITRARY)
    if issubclass(kind, bytes):
        return Hash(binary.hash_of(key), HashKind.ARBITRARY)
    if key is None:
        return Hash(0, HashKind.ARBITRARY)
    has_identity = own is object.__hash__ or isinstance(key, NUMBERS)  # Or is NaN.
    return Hash(0, HashKind.IDENTITY) if has_identity else _UNKNOWN


def sample_hash(items: ListRef) -> Hash:
    """Like the hash of any of these items, but no code is emitted and its value is not for use."""
    if items.is_always_empty():
        return Hash(0, HashKind(0))
    known, rewind = items.known_items(), trace().mark()
    try:
        return _one_of([hash_of(x) for x in known or [items.item_at(0)]], 0)
    finally:
        rewind()


def _one_of(hashes: Sequence[Hash], value: Size) -> Hash:
    kinds = functools.reduce(operator.or_, {each.kinds for each in hashes})
    return Hash(None if any(each.value is None for each in hashes) else value, kinds)


def _of_options(key: Choice) -> Hash:
    hashes = []

    def hashed(option: object) -> Size:
        hashes.append(found := hash_of(option))
        return 0 if found.value is None else found.value

    if is_constant(key.options):
        return _one_of(hashes, control.select([hashed(x) for x in key.options], key.tag))
    return _one_of(hashes, control.for_options(key, hashed))


def _staged(number: object, dtype: np.dtype) -> Value:
    return Value(operand(number, dtype), dtype)


def _of_number(x: Num) -> Num:
    if x.dtype.kind != "f":
        return Num(_of_integer(_staged(x, UINT if x.dtype == UINT else INT)).node, INT, True)
    hashed = Num(_of_float(_staged(x, FLOAT)).node, INT, True)
    if isinstance(x, Mixed) and x.whole:
        return pick(by_kind(is_integral, x), _of_number(whole_part(x)), hashed)
    return hashed


def _with_sign(size: Value, is_negative: Value) -> Value:
    """In CPython no hash is -1."""
    hashed = where(is_negative, -size.view(INT), size.view(INT))
    return where(hashed == -1, -2, hashed)


@inlined_routine
def _of_integer(x: Value) -> Value:
    size = where(x < 0, -x, x).view(UINT)
    folded = (size & _MODULUS) + (size >> 61)
    return _with_sign(where(folded >= _MODULUS, folded - _MODULUS, folded), x < 0)


@inlined_routine
def _of_float(x: Value) -> Value:
    """It is `digits * 2**n`. Modulo 2**61 - 1, doubling rotates 61 bits."""
    exponent, fraction = x.view(UINT) >> 52 & 0x7FF, x.view(UINT) & 2**52 - 1
    digits = where(exponent == 0, fraction << 1, fraction | 2**52)
    turn = (exponent + (-1075 % 61)) % 61
    size = (digits << turn & _MODULUS) | digits >> (61 - turn)
    return _with_sign(where(exponent == 0x7FF, _INFINITY, size), x < 0.0)


@inlined_routine
def _mixed_in(total: Value, item: Value) -> Value:
    total += item * _PRIME_2
    return (total << 31 | total >> 33) * _PRIME_1


def _with_item(total: Size, item: Hash) -> Any:
    hashed = 0 if item.value is None else item.value
    return Num(_mixed_in(_staged(total, UINT), _staged(hashed, UINT)).node, INT, True)


def _of_items(total: Size, length: Size, items: list[Hash]) -> Hash:
    """A tuple's hash is fixed only if those of all its items are."""
    kinds = HashKind(0)
    if all(item.kinds & (HashKind.FIXED | HashKind.UNORDERED) for item in items):
        kinds = HashKind.FIXED | _one_of([Hash(0, kinds), *items], 0).kinds & HashKind.UNORDERED
    if any(item.kinds & (HashKind.ARBITRARY | HashKind.IDENTITY) for item in items):
        kinds |= HashKind.ARBITRARY
    if any(item.value is None for item in items):
        return Hash(None, kinds)
    hashed = _staged(total, INT) + (_staged(length, INT) ^ _FOR_LENGTH)
    return Hash(Num(where(hashed == -1, _FOR_MINUS_ONE, hashed).node, INT, True), kinds)


def _of_tuple(key: tuple[object, ...]) -> Hash:
    items = list(map(hash_of, key))
    return _of_items(functools.reduce(_with_item, items, _PRIME_5), len(key), items)


def _of_long_tuple(key: ListRef) -> Hash:
    """One whose length varies."""
    now, total, items = trace(), Cell.holding(_PRIME_5), []

    def take(item: object) -> None:
        items.append(hash_of(item))
        now.heap[total] = _with_item(now.heap[total], items[-1])

    sequences.for_each(key, take)
    hashed = _of_items(now.heap.pop(total), key.length(), items)
    return hashed._replace(kinds=hashed.kinds | HashKind.FIXED)  # It may be empty.


def _by_hook(key: object) -> Hash:
    """Run its class's `__hash__`. If that cannot be compiled, `==` alone will find the key."""
    now = trace()
    rewind, refusals, events = now.mark(), len(now.refusals), len(now.events)
    _hooks.append([])
    try:
        result = now.call(now.special_method(key, "__hash__"))
    except Ended:
        result = POISON
    finally:
        inner = _hooks.pop()
    has_written = any(x.use is Use.WRITE and x.subject is key for x in now.events[events:])
    if len(now.refusals) == refusals and not has_written:
        hashed = _of_result(key, result, inner)
        if hashed.value is not None:
            return hashed
    rewind()
    return _UNKNOWN


def _of_result(key: object, result: object, inner: list[Hash]) -> Hash:
    """`inner` has what `hash` gave on the way. Arithmetic on those could overflow."""
    if not (isinstance(result, NUMBERS) and type_of(result) is int):
        return _UNKNOWN
    if inner:
        hashed = inner[-1] if result is inner[-1].value else _UNKNOWN
    elif isinstance(result, Num):
        hashed = Hash(pick(result >= 0, result, pick(result < -1, result, -2)), HashKind.FIXED)
    else:
        hashed = Hash(hash(key) if is_constant(key) else None, HashKind.FIXED)
    # A real set keeps its table, with Python's hashes, just if `real_sets.has_fixed_hash`.
    is_fixed = _has_simple_attributes(key)
    if hashed.kinds is HashKind.FIXED:
        return hashed if is_fixed else hashed._replace(kinds=HashKind.UNORDERED)
    return hashed if is_fixed is False else _UNKNOWN


def _has_simple_attributes(key: object) -> bool | None:
    """None if that depends on the lane."""
    if not isinstance(key, Instance):
        return real_sets.has_fixed_hash(key, uses_own_strings())
    return _is_simple(tuple(key.attributes().values()))


def _is_simple(value: object) -> bool | None:
    if isinstance(value, Choice):
        answers = set(map(_is_simple, value.options))
        return answers.pop() if len(answers) == 1 else None
    if isinstance(value, tuple):
        answers = set(map(_is_simple, value))
        return False if False in answers else None if None in answers else True
    if isinstance(value, AbstractValue):
        may_be_simple = type_of(value) is tuple or (type_of(value) is str and uses_own_strings())
        return None if may_be_simple else isinstance(value, Num)
    return real_sets.is_simple(value, uses_own_strings())


@intrinsic(hash, folds=False, resolves=False)
def _hash(value: object, /) -> Size:
    require_hashable(value)
    hashed = hash_of(value)
    if hashed.value is None:
        raise Unsupported(f"compiled code cannot take the hash of this {type_of(value).__name__}")
    if _hooks:
        _hooks[-1].append(hashed)
    elif hashed.kinds is not HashKind.FIXED:
        raise Unsupported(
            "compiled code can take the hashes only of numbers: others differ by the run"
        )
    return hashed.value
