"""Variables that the code only ever adds to, such as a log of rewards for a later plot.

Such a one is emptied before it is saved, so that it costs nothing and cannot grow.
"""

import collections
import dis
import enum
import functools
import itertools
from collections.abc import Container
from types import CodeType
from typing import Any, cast

from batchsim.compiler.context import trace
from batchsim.compiler.frontend.silence import message_offsets
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.arrays import ArrayType
from batchsim.compiler.values.base import UNBOUND, type_of
from batchsim.compiler.values.choices import options_of
from batchsim.compiler.values.composites import Unusable
from batchsim.compiler.values.lists import ArenaListType
from batchsim.compiler.values.refs import RefType
from batchsim.compiler.values.types import AbstractType, Known

_COLLECTIONS = (list, set, dict, collections.deque)
ADDING = {"append", "appendleft", "extend", "extendleft", "add", "update", "clear"}
_READING_NAMES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL")
_PUSHING = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "BUILD_")
_SKIPPED = ("EXTENDED_ARG", "NOP", "PRECALL", "KW_NAMES")


class Access(enum.Enum):
    """What code does with a variable that it has just read."""

    READS = enum.auto()
    ADDS = enum.auto()
    """As in `self.log.append(x)`, or `self.log += [x]`."""
    SETS_ITEM = enum.auto()
    ADDS_TO_ITEM = enum.auto()


def access_at(code: CodeType, offset: int, name: str, value: object) -> Access:
    """Of the instruction at `offset`, which has read this `value` from a variable."""
    access = _as_written(code, offset, name)
    allowed: tuple[type, ...] = (dict,) if access is Access.SETS_ITEM else (*_COLLECTIONS, str)
    options = (x for x in options_of(value) if x is not None and x is not UNBOUND)
    is_plain = all(not isinstance(x, Unusable) and _is_exactly(x, allowed) for x in options)
    return access if is_plain else Access.READS


def names_read(code: CodeType) -> set[str]:
    """The attributes that it does more than add to, on any of its paths, but not in a message."""
    steps = (x for x in dis.get_instructions(code) if x.opname in _READING_NAMES)
    return {
        x.argval
        for x in steps
        if x.offset not in message_offsets(code)
        and _as_written(code, x.offset, x.argval) is Access.READS
    }


def _is_exactly(value: object, kinds: Container[type]) -> bool:
    kind = type_of(value)
    return (dict if kind in (collections.defaultdict, collections.OrderedDict) else kind) in kinds


@functools.lru_cache(4096)
def _as_written(code: CodeType, offset: int, name: str) -> Access:
    """Follows the value on the stack, to the instruction that takes it."""
    later = itertools.dropwhile(lambda step: step.offset < offset, dis.get_instructions(code))
    first, *steps = (step for step in later if step.opname not in _SKIPPED)
    if first.opname not in _READING_NAMES or first.argval != name:
        return Access.READS
    above, is_item = 0, False  # How many values lie on top of it.
    for place, step in enumerate(steps):
        kind = step.opname
        if above == 0 and kind in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in ADDING:
            return Access.ADDS_TO_ITEM if is_item else Access.ADDS
        if above == 1 and not is_item:
            if kind == "STORE_SUBSCR":
                return Access.SETS_ITEM
            if kind == "BINARY_OP" and step.argrepr == "+=":
                store = next(x for x in steps[place + 1 :] if x.opname != "SWAP")
                is_stored = store.opname in ("STORE_ATTR", "STORE_GLOBAL") and store.argval == name
                return Access.ADDS if is_stored else Access.READS
            if kind == "BINARY_SUBSCR" or step.argrepr == "[]":
                above, is_item = 0, True
                continue
        effect = _effect(step)
        leaves_it = above > 0 or (kind.startswith(_PUSHING) and effect > 0)
        is_jump = step.opcode in dis.hasjrel or step.opcode in dis.hasjabs
        if is_jump or not leaves_it or above + effect < 1 or kind in ("COPY", "SWAP"):
            break
        above += effect
    return Access.READS


def _effect(step: dis.Instruction) -> int:
    """Python 3.11 counts a call's arguments with its PRECALL."""
    if step.opname == "CALL":
        return -1 - (step.arg or 0)
    return dis.stack_effect(step.opcode, step.arg)


def emptied(value: Any, is_keyed: bool, place: Place | None = None) -> Any:
    """What is stored in the place of a forgotten value. This is compiled, and run by Python too."""
    if is_keyed and isinstance(value, list):
        return [_blank_item(item, place) for item in value]
    if is_keyed and isinstance(value, dict):
        result = _blank(value)
        for key in value:
            result[key] = _blank_item(value[key], place)
        return result
    return _blank(value)


def _blank_item(item: Any, place: Place | None) -> Any:
    _keep_if_object(item, place)
    return _blank(item)


def _keep_if_object(item: object, place: Place | None) -> None:
    """`self.filters[i].update(x)` looks like adding, but a user's own method may do anything."""


@intrinsic(_keep_if_object, folds=False)
def _keep_if_object_compiled(item: object, place: Place) -> None:
    kind, schema = type_of(item), cast(Any, trace().findings)
    if not _is_exactly(item, _COLLECTIONS) and any(hasattr(kind, name) for name in ADDING):
        schema.read.add(place)


def _blank(value: Any) -> Any:
    if isinstance(value, collections.defaultdict):
        return collections.defaultdict(value.default_factory)
    if isinstance(value, collections.deque):
        return collections.deque()
    if isinstance(value, dict):
        return {}
    if isinstance(value, set):
        return set()
    return [] if isinstance(value, list) else "" if isinstance(value, str) else None


def may_grow(kind: AbstractType) -> bool:
    """Whether values of this type vary in size, as far as its own objects go."""
    if isinstance(kind, ArenaListType):
        return not isinstance(kind.size, Known)
    if isinstance(kind, ArrayType):
        return not all(isinstance(length, Known) for length in kind.shape.parts)
    if isinstance(kind, RefType) and kind.box:
        return False
    return any(map(may_grow, kind.children()))


def is_text(value: object) -> bool:
    return not isinstance(value, Unusable) and type_of(value) is str
