"""What several values have in common, so that one value can stand for any of them."""

import enum
import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Space
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array, ArrayMemory
from batchsim.compiler.values.base import (
    POISON,
    ArenaList,
    Choice,
    KnownItems,
    Opaque,
    Ref,
    is_constant,
    is_same,
    split,
)
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import FLOAT, INT, NUMBERS, SINGLE, dtype_of, is_weak


@dataclass(eq=False)
class Same:
    value: Any
    heap: dict[Ref, Any]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and is_same(self.value, other.value)


@dataclass
class Number:
    dtype: np.dtype
    is_weak: bool


@dataclass
class Word:
    type: str
    kind: Any


@dataclass
class Parts:
    key: Any
    forms: tuple[Any, ...]


@dataclass
class Copied:
    """A Ref, by its content."""

    kind: Any
    home: Any
    content: Any
    sites: Any = field(compare=False)


@dataclass
class Listed:
    """An ArenaList. `header` is the form of its length, capacity and address."""

    item: Any
    header: Any


@dataclass
class View:
    """An Array. Without a `memory`, it is a copy of the items or else a pointer."""

    dtype: np.dtype
    read_only: str
    memory: ArrayMemory | None
    offset: Any
    shape: Any
    strides: Any
    sources: Any = field(compare=False)


@dataclass
class OneOf:
    forms: tuple[Any, ...]


_MOST_OPTIONS = 256  # Each has code of its own wherever the value is used.
TAG = Number(INT, True)
_HEADER = Parts((tuple, 3), (TAG, TAG, Word("ptr", None)))


@dataclass
class Unifier:
    lasting: Container[Ref] = ()
    """The Refs that exist on every path. Any other is copied."""
    since: float = math.inf
    """ArrayMemory made after this time is made anew each time round a loop."""
    copies: bool = True
    """Whether small arrays, and Refs that differ, are copied."""
    promotes: bool = False
    """Whether numbers always take one type, as in an array."""

    @classmethod
    def for_slots(cls) -> Self:
        """In a list's slots, arrays are pointers; lists and objects are copied."""
        starts = trace().loop_starts
        return cls(since=starts[0] if starts else math.inf, copies=False)

    def unify(self, f: Any, g: Any) -> Any:
        if f is None or g is None:
            return self.loose(f or g) if f or g else None
        if (merged := self._merged(f, g)) is not None:
            return merged
        is_sifted = isinstance(f, OneOf)
        forms: list[Any] = [self.loose(form) for form in f.forms] if is_sifted else []
        for form in (*(() if is_sifted else self._options(f)), *self._options(g)):
            for place, other in enumerate(forms):
                if (merged := self._merged(other, form)) is not None:
                    forms[place] = self.loose(merged)
                    break
            else:
                forms.append(self.loose(form))
        if len(forms) > _MOST_OPTIONS:
            raise Unsupported(f"a value here is one of over {_MOST_OPTIONS} strings or objects")
        return forms[0] if len(forms) == 1 else OneOf(tuple(forms))

    def common(self, forms: list[Any]) -> Any:
        result = forms[0]
        for form in forms[1:]:
            result = self.unify(result, form)
        return result

    def loose(self, form: Any) -> Any:
        """The form with nothing left in it that only one path has computed."""
        if isinstance(form, Same):
            value = form.value
            if is_constant(value) or (isinstance(value, Ref) and value in self.lasting):
                return form
            form = self._opened(form)
        if isinstance(form, Parts | OneOf):
            return replace(form, forms=tuple(map(self.loose, form.forms)))
        if isinstance(form, Copied):
            return replace(form, content=self.loose(form.content))
        if isinstance(form, Listed):
            return Listed(form.item, self.loose(form.header))
        if isinstance(form, View):
            is_local = form.memory is not None and (
                form.memory.space in (Space.ARENA, Space.POINTER) or form.memory.born > self.since
            )
            layout = {
                name: self.loose(getattr(form, name)) for name in ("offset", "shape", "strides")
            }
            return replace(form, memory=None if is_local else form.memory, **layout)
        return form

    def _options(self, form: Any) -> tuple[Any, ...]:
        if isinstance(form, Same) and isinstance(form.value, Choice):
            form = self._opened(form)
        return form.forms if isinstance(form, OneOf) else (form,)

    def _opened(self, form: Any) -> Any:
        """One level of a Same's value, as a form."""
        if not isinstance(form, Same):
            return form
        value, heap = form.value, form.heap
        if isinstance(value, NUMBERS) and (self.promotes or not isinstance(value, enum.Enum)):
            return Number(dtype_of(value), is_weak(value))
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = arrays.constant_array(value)
        if isinstance(value, Array):
            layout = (
                Same(value.offset, heap),
                *(self._opened(Same(x, heap)) for x in (value.shape, value.strides)),
            )
            sources = value.memory.sources | {value.memory}
            return View(value.dtype, value.read_only, value.memory, *layout, sources)  # type: ignore[call-arg]
        if isinstance(value, Ref):
            return Copied(value.kind, value.home, Same(heap[value], heap), value.sites)
        if isinstance(value, ArenaList):
            return Listed(value.form, Same((value.length, value.capacity, value.address), heap))
        if isinstance(value, Choice):
            return OneOf(tuple(Same(option, heap) for option in value.options))
        if isinstance(value, Opaque):
            return Word(value.node.type, value.kind)
        group = split(value)
        return Parts(group[0], tuple(Same(part, heap) for part in group[1])) if group else form

    def _merged(self, f: Any, g: Any) -> Any:
        """The form of both, unless they are so unlike that a tag must tell them apart."""
        if isinstance(f, Same) and f == g:
            return f
        for form in (f, g):
            if isinstance(form, Same) and form.value is POISON:
                return form
            if (
                isinstance(form, Same)
                and isinstance(form.value, Ref)
                and form.value in self.lasting
                and not self.copies
            ):
                return None
        f, g = self._opened(f), self._opened(g)
        if (
            _is_list(f)
            and _is_list(g)
            and not (isinstance(f, Parts) and isinstance(g, Parts) and f.key == g.key)
        ):
            return self._list(f, g)
        if type(f) is not type(g):
            return None
        if isinstance(f, Number):
            return self._number(f, g)
        if isinstance(f, Parts) and f.key == g.key:
            return Parts(f.key, tuple(map(self.unify, f.forms, g.forms)))
        if isinstance(f, Copied) and f.kind is g.kind and f.home == g.home:
            return Copied(f.kind, f.home, self.unify(f.content, g.content), f.sites | g.sites)
        if isinstance(f, View) and f.dtype == g.dtype and f.shape.key == g.shape.key:
            layout = (
                self.unify(getattr(f, n), getattr(g, n)) for n in ("offset", "shape", "strides")
            )
            memory = f.memory if f.memory is g.memory else None
            return View(f.dtype, f.read_only or g.read_only, memory, *layout, f.sources | g.sources)  # type: ignore[call-arg]
        return f if isinstance(f, Word) and f == g else None

    def _number(self, f: Number, g: Number) -> Number | None:
        if f.dtype == g.dtype or self.promotes or (_is_wide(f) and _is_wide(g)):
            return Number(np.promote_types(f.dtype, g.dtype), f.is_weak and g.is_weak)
        if trace().options.narrows_floats and SINGLE in (f.dtype, g.dtype):
            return Number(SINGLE if f.is_weak or g.is_weak else FLOAT, False)
        return None

    def _list(self, f: Any, g: Any) -> Listed:
        storing, item, headers = type(self).for_slots(), None, []
        for form in (f, g):
            is_run = isinstance(form, Listed)
            for inner in [form.item] if is_run else self._opened(form.forms[0]).forms:
                item = storing.unify(item, inner)
            length = TAG if is_run else Same(form.key[-1], {})
            headers.append(
                form.header if is_run else Parts(_HEADER.key, (length, *_HEADER.forms[1:]))
            )
        length = self._opened(self.unify(*headers)).forms[0]
        return Listed(item, Parts(_HEADER.key, (length, *_HEADER.forms[1:])))


def _is_wide(number: Number) -> bool:
    """Whether it acts as it would in a wider type. Others wrap or round sooner, or add as `or`."""
    return number.is_weak or number.dtype in (np.dtype(np.int32), INT, FLOAT)


def _is_list(form: Any) -> bool:
    return isinstance(form, Listed) or (isinstance(form, Parts) and form.key[0] is KnownItems)
