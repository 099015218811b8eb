"""Making one value of several.

Where paths meet, at the top of a loop and in a list's slots, values are taken apart into *leaves*,
the machine words in which they may differ, and one value is built from the words that arrive.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchsim.compiler.ir.code import Block, Node, Space, constant
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.values import arrays, slots
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import ArenaList, Choice, Opaque, assemble, is_constant, split
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import BOOL, Num, operand
from batchsim.compiler.values.types import (
    TAG,
    Copied,
    Listed,
    Number,
    OneOf,
    Same,
    Unifier,
    View,
    Word,
)

_LARGEST_COPY = 48


@dataclass
class Merge(Unifier):
    copied: list[Any] = field(default_factory=list)
    """For each copy in a form, in order: what `flatten` copied, or what `build` made."""

    def types(self, form: Any) -> list[str]:
        """Of the leaves."""
        if isinstance(form, Number | Word):
            return [llvm_type(form.dtype) if isinstance(form, Number) else form.type]
        if isinstance(form, View) and (shape := self._copied_shape(form)) is not None:
            return [llvm_type(form.dtype)] * math.prod(shape)
        first = ["ptr"] if isinstance(form, View) and form.memory is None else []
        return first + [kind for inner in self._inside(form) for kind in self.types(inner)]

    def flatten(self, form: Any, value: Any) -> list[Node]:
        if isinstance(form, Same):
            return []
        if isinstance(value, Choice):
            return self._flatten_choice(form, value)
        if isinstance(form, Number):
            return [operand(value, form.dtype)]
        if isinstance(form, Word):
            return [value.node]
        if isinstance(form, OneOf):
            return self._flatten_option(form, value)
        leaves: list[Node] = []
        if isinstance(form, View):
            value = arrays.constant_array(value) if isinstance(value, np.ndarray) else value
            if (shape := self._copied_shape(form)) is not None:
                self.copied.append({value.memory, *value.memory.sources})
                return [operand(value.get(*index), form.dtype) for index in np.ndindex(shape)]
            parts = [value.offset, value.shape, value.strides][form.memory is None :]
            leaves = [] if form.memory else [self._pointer(value)]
        elif isinstance(form, Copied):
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

    def build(self, form: Any, leaves: Iterator[Node]) -> Any:
        if isinstance(form, Same):
            return form.value
        if isinstance(form, Number):
            return Num(next(leaves), form.dtype, form.is_weak)
        if isinstance(form, Word):
            return Opaque(next(leaves), form.kind)
        if isinstance(form, View):
            return self._build_array(form, leaves)
        if isinstance(form, Copied):
            self.copied.append(ref := trace().new(form.kind, None))
            ref.sites, ref.home = form.sites, form.home
            trace().heap[ref] = self.build(form.content, leaves)
            return ref
        parts = [self.build(inner, leaves) for inner in self._inside(form)]
        if isinstance(form, Listed):
            return ArenaList(form.item, *parts[0])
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
        if isinstance(form, Copied | Listed):
            return (form.content if isinstance(form, Copied) else form.header,)
        return () if isinstance(form, Same) else (TAG,) * isinstance(form, OneOf) + form.forms

    def _copied_shape(self, form: View) -> tuple[int, ...] | None:
        lengths = form.shape.forms
        if (
            form.memory
            or not self.copies
            or trace().is_recursive  # Its pointers may lead to one array, unseen.
            or not all(isinstance(n, Same) and is_constant(n.value) for n in lengths)
        ):
            return None
        shape = tuple(length.value for length in lengths)
        return shape if math.prod(shape) <= _LARGEST_COPY else None

    def _pointer(self, array: Array) -> Node:
        for memory in (array.memory, *array.memory.sources):
            if memory.space == Space.STACK and memory.born > self.since:
                trace().findings.in_arena.add(memory.site)
        return arrays.address(array)

    def _build_array(self, form: View, leaves: Iterator[Node]) -> Array:
        if (shape := self._copied_shape(form)) is not None:
            array = arrays.allocate(shape, form.dtype)
            self.copied.append(array.memory)
            for index in np.ndindex(shape):
                array.put(index, Num(next(leaves), form.dtype))
            return replace(array, read_only=form.read_only)
        memory = form.memory or arrays.new_memory(
            Space.POINTER, form.dtype, None, next(leaves), sources=form.sources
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
        is_copy = isinstance(form, Copied) or (
            isinstance(form, View) and self._copied_shape(form) is not None
        )
        return is_copy + sum(map(self._copies_in, self._inside(form)))

    def _flatten_option(self, form: OneOf, value: Any) -> list[Node]:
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

    def _flatten_choice(self, form: Any, choice: Choice) -> list[Node]:
        now, earlier, copies = trace(), self.taken(), []
        after, known = Block.taking(self.types(form)), now.known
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
