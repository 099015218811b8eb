"""What several values have in common, so that one value can stand for any of them.

Where paths meet, at the top of a loop and in a list's slots, values are taken apart into *leaves*,
the machine words in which they may differ, and one value is built from the words that arrive.
"""

import enum
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchsim.engine.rules.model import arrays, slots
from batchsim.engine.rules.model.arrays import Array, Memory
from batchsim.engine.rules.model.trace import trace
from batchsim.engine.rules.model.values import (
    POISON,
    Choice,
    Items,
    Opaque,
    Ref,
    Run,
    assemble,
    is_constant,
    is_same,
    split,
)
from batchsim.jit.ir.arithmetic import equal
from batchsim.jit.ir.code import ARENA, POINTER, STACK, Block, Value, constant
from batchsim.jit.ir.numbers import (
    BOOL,
    FLOAT,
    INT,
    NUMBERS,
    SINGLE,
    Num,
    dtype_of,
    is_weak,
    llvm_type,
    operand,
)

_LARGEST_COPY = 48
# A number of these types acts as it would in the widest of them. The others wrap or round sooner.
_WIDE = (BOOL, np.dtype(np.int32), INT, FLOAT)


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
class Box:
    """A Ref, by its content."""

    kind: Any
    content: Any


@dataclass
class Listed:
    """A Run. `header` is the form of its length, capacity and address."""

    item: Any
    header: Any


@dataclass
class View:
    """An Array. Without a `memory`, it is a copy of the items or else a pointer."""

    dtype: np.dtype
    read_only: str
    memory: Memory | None
    offset: Any
    shape: Parts
    strides: Parts
    sources: frozenset[Memory] = field(compare=False)


@dataclass
class OneOf:
    forms: tuple[Any, ...]


_TAG = Number(INT, True)
_HEADER = Parts((tuple, 3), (_TAG, _TAG, Word("ptr", None)))


@dataclass
class Merge:
    lasting: Container[Ref] = ()
    """The Refs that exist on every path. Any other is copied."""
    since: float = math.inf
    """Memory made after this time is made anew each time round a loop."""
    copies: bool = True
    """Whether small arrays, and Refs that differ, are copied."""
    promotes: bool = False
    """Whether numbers always take one type, as in an array."""
    copied: list[Any] = field(default_factory=list)
    """For each copy in a form, in order: what `flatten` copied, or what `build` made."""

    def unify(self, f: Any, g: Any) -> Any:
        if f is None or g is None:
            return self.loose(f or g) if f or g else None
        if (merged := self._merged(f, g)) is not None:
            return merged
        forms: list[Any] = []
        for form in (*self._options(f), *self._options(g)):
            for place, other in enumerate(forms):
                if (merged := self._merged(other, form)) is not None:
                    forms[place] = self.loose(merged)
                    break
            else:
                forms.append(self.loose(form))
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
        if isinstance(form, Box):
            return Box(form.kind, self.loose(form.content))
        if isinstance(form, Listed):
            return Listed(form.item, self.loose(form.header))
        if isinstance(form, View):
            is_local = form.memory is not None and (
                form.memory.kind in (ARENA, POINTER) or form.memory.born > self.since
            )
            layout = {
                name: self.loose(getattr(form, name)) for name in ("offset", "shape", "strides")
            }
            return replace(form, memory=None if is_local else form.memory, **layout)
        return form

    def types(self, form: Any) -> list[str]:
        """Of the leaves."""
        if isinstance(form, Number | Word):
            return [llvm_type(form.dtype) if isinstance(form, Number) else form.type]
        if isinstance(form, View) and (shape := self._copied_shape(form)) is not None:
            return [llvm_type(form.dtype)] * math.prod(shape)
        first = ["ptr"] if isinstance(form, View) and form.memory is None else []
        return first + [kind for inner in self._inside(form) for kind in self.types(inner)]

    def flatten(self, form: Any, value: Any) -> list[Value]:
        if isinstance(form, Same):
            return []
        if isinstance(value, Choice):
            return self._flatten_choice(form, value)
        if isinstance(form, Number):
            return [operand(value, form.dtype)]
        if isinstance(form, Word):
            return [value.value]
        if isinstance(form, OneOf):
            return self._flatten_option(form, value)
        leaves: list[Value] = []
        if isinstance(form, View):
            value = arrays.constant_array(value) if isinstance(value, np.ndarray) else value
            if (shape := self._copied_shape(form)) is not None:
                self.copied.append({value.memory, *value.memory.sources})
                return [operand(value.get(*index), form.dtype) for index in np.ndindex(shape)]
            parts = [value.offset, value.shape, value.strides][form.memory is None :]
            leaves = [] if form.memory else [self._pointer(value)]
        elif isinstance(form, Box):
            self.copied.append({value})
            parts = [trace().heap[value]]
        elif isinstance(form, Listed):
            run = slots.stored(value, form.item)
            parts = [(run.length, run.capacity, run.address)]
        else:
            parts = split(value)[1]  # type: ignore[index,assignment]
        for inner, part in zip(self._inside(form), parts, strict=True):
            leaves += self.flatten(inner, part)
        return leaves

    def build(self, form: Any, leaves: Iterator[Value]) -> Any:
        if isinstance(form, Same):
            return form.value
        if isinstance(form, Number):
            return Num(next(leaves), form.dtype, form.is_weak)
        if isinstance(form, Word):
            return Opaque(next(leaves), form.kind)
        if isinstance(form, View):
            return self._build_array(form, leaves)
        if isinstance(form, Box):
            self.copied.append(ref := trace().new(form.kind, None))
            trace().heap[ref] = self.build(form.content, leaves)
            return ref
        parts = [self.build(inner, leaves) for inner in self._inside(form)]
        if isinstance(form, Listed):
            return Run(form.item, *parts[0])
        return (
            Choice(parts[0], tuple(parts[1:]))
            if isinstance(form, OneOf)
            else assemble(form.key, parts)
        )

    def taken(self) -> list[Any]:
        copied, self.copied = self.copied, []
        return copied

    def _inside(self, form: Any) -> tuple[Any, ...]:
        if isinstance(form, View):
            return (form.offset, form.shape, form.strides)[form.memory is None :]
        if isinstance(form, Box | Listed):
            return (form.content if isinstance(form, Box) else form.header,)
        return () if isinstance(form, Same) else (_TAG,) * isinstance(form, OneOf) + form.forms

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
            return Box(value.kind, Same(heap[value], heap))
        if isinstance(value, Run):
            return Listed(value.form, Same((value.length, value.capacity, value.address), heap))
        if isinstance(value, Choice):
            return OneOf(tuple(Same(option, heap) for option in value.options))
        if isinstance(value, Opaque):
            return Word(value.value.type, value.kind)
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
        if isinstance(f, Box) and f.kind is g.kind:
            return Box(f.kind, self.unify(f.content, g.content))
        if isinstance(f, View) and f.dtype == g.dtype and f.shape.key == g.shape.key:
            layout = (
                self.unify(getattr(f, n), getattr(g, n)) for n in ("offset", "shape", "strides")
            )
            memory = f.memory if f.memory is g.memory else None
            return View(f.dtype, f.read_only or g.read_only, memory, *layout, f.sources | g.sources)  # type: ignore[call-arg]
        return f if isinstance(f, Word) and f == g else None

    def _number(self, f: Number, g: Number) -> Number | None:
        if f.dtype == g.dtype or self.promotes or (f.dtype in _WIDE and g.dtype in _WIDE):
            return Number(np.promote_types(f.dtype, g.dtype), f.is_weak and g.is_weak)
        if trace().narrows_floats and SINGLE in (f.dtype, g.dtype):
            return Number(SINGLE if f.is_weak or g.is_weak else FLOAT, False)
        return None

    def _list(self, f: Any, g: Any) -> Listed:
        storing, item, headers = slots.merge(), None, []
        for form in (f, g):
            is_run = isinstance(form, Listed)
            for inner in [form.item] if is_run else self._opened(form.forms[0]).forms:
                item = storing.unify(item, inner)
            length = _TAG if is_run else Same(form.key[-1], {})
            headers.append(
                form.header if is_run else Parts(_HEADER.key, (length, *_HEADER.forms[1:]))
            )
        length = self._opened(self.unify(*headers)).forms[0]
        return Listed(item, Parts(_HEADER.key, (length, *_HEADER.forms[1:])))

    def _copied_shape(self, form: View) -> tuple[int, ...] | None:
        lengths = form.shape.forms
        if (
            form.memory
            or not self.copies
            or not all(isinstance(n, Same) and is_constant(n.value) for n in lengths)
        ):
            return None
        shape = tuple(length.value for length in lengths)
        return shape if math.prod(shape) <= _LARGEST_COPY else None

    def _pointer(self, array: Array) -> Value:
        for memory in (array.memory, *array.memory.sources):
            if memory.kind == STACK and memory.born > self.since:
                trace().lessons.in_arena.add(memory.site)
        return arrays.address(array)

    def _build_array(self, form: View, leaves: Iterator[Value]) -> Array:
        if (shape := self._copied_shape(form)) is not None:
            array = arrays.allocate(shape, form.dtype)
            self.copied.append(array.memory)
            for index in np.ndindex(shape):
                array.put(index, Num(next(leaves), form.dtype))
            return replace(array, read_only=form.read_only)
        memory = form.memory or arrays.new_memory(
            POINTER, form.dtype, None, next(leaves), sources=form.sources
        )
        offset = self.build(form.offset, leaves) if form.memory else 0
        return Array(
            memory,
            self.build(form.shape, leaves),
            self.build(form.strides, leaves),
            offset,
            form.read_only,
        )

    def _copies_in(self, form: Any) -> int:
        if isinstance(form, Number | Word):
            return 0
        is_copy = isinstance(form, Box) or (
            isinstance(form, View) and self._copied_shape(form) is not None
        )
        return is_copy + sum(map(self._copies_in, self._inside(form)))

    def _flatten_option(self, form: OneOf, value: Any) -> list[Value]:
        own = Same(value, trace().heap)
        tag = next(n for n, option in enumerate(form.forms) if self._merged(option, own) == option)
        leaves = [constant("i64", tag)]
        for place, option in enumerate(form.forms):
            if place == tag:
                leaves += self.flatten(option, value)
            else:
                leaves += [constant(kind, 0) for kind in self.types(option)]
                self.copied += [set() for _ in range(self._copies_in(option))]
        return leaves

    def _flatten_choice(self, form: Any, choice: Choice) -> list[Value]:
        now, earlier, copies = trace(), self.taken(), []
        after, known = Block(phis=[Value("phi", kind) for kind in self.types(form)]), now.known
        for tag, option in enumerate(choice.options):
            rest = after
            if tag + 1 < len(choice.options):
                now.block, rest = now.split(operand(equal(choice.tag, tag), BOOL))
            now.known = {memory: dict(items) for memory, items in known.items()}
            now.jump(after, *self.flatten(form, option))
            copies.append(self.taken())
            now.block = rest
        now.known, self.copied = (
            known,
            earlier + [set().union(*sets) for sets in zip(*copies, strict=True)],
        )
        return list(after.phis)


def _is_list(form: Any) -> bool:
    return isinstance(form, Listed) or (isinstance(form, Parts) and form.key[0] is Items)
