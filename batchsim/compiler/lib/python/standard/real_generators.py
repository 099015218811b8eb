"""Where a real generator has got to, and making another that goes on from there."""

import dis
import functools
import gc
import inspect
import itertools
import re
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from batchsim.compiler.frontend import versions
from batchsim.compiler.frontend.bytecode import program_of
from batchsim.compiler.values.base import UNBOUND

_MOST_VARIABLES = 200  # Their numbers, with those added here, must fit in a byte.
_NO_LINE = 0xF8  # In a table of lines, for one instruction.


class Suspension(NamedTuple):
    function: Any
    offset: int
    """Of the instruction after its latest `yield`, or 0 if it has not started."""
    variables: tuple[object, ...]
    """Those that are live there, or its arguments."""
    loops: tuple[object, ...] = ()
    """The iterators of the `for` loops that it is in."""


_origins: weakref.WeakKeyDictionary[FunctionType, tuple[FunctionType, int]]
_origins = weakref.WeakKeyDictionary()
"""For a function that `_entered_at` has made: the original, and how far its code has moved."""


def can_be_kept(function: FunctionType, code: CodeType) -> bool:
    """Whether generators with this code have nothing but their own variables."""
    has_cells = code.co_cellvars or code.co_freevars
    is_named = function.__code__ is code and "<locals>" not in code.co_qualname
    return is_named and not has_cells and code.co_nlocals <= _MOST_VARIABLES


def _parameters(code: CodeType) -> int:
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return code.co_argcount + code.co_kwonlyargcount + starred.bit_count()


def _live(code: CodeType, offset: int) -> tuple[int, ...]:
    return program_of(code).blocks[offset].live if offset else tuple(range(_parameters(code)))


def suspension_of(generator: Any) -> Suspension | None:
    """For one that has not ended. None if it has more to it than this can say."""
    frame, code = generator.gi_frame, generator.gi_code
    values, held = dict(frame.f_locals), gc.get_referents(generator)
    # It refers to its function, its code, its variables, its stack, and what it is handling.
    place = next(n for n, x in enumerate(held) if type(x) is FunctionType and held[n + 1] is code)
    running = held[place]
    function, shift = _origins.get(running, (running, 0))
    if not can_be_kept(running, code):
        return None
    stack = tuple(held[place + 2 + len(values) :])
    stack = stack[:-1] if stack and stack[-1] is None else stack
    yields = (x for x in _yields(function.__code__) if x <= frame.f_lasti - shift)
    offset = max(yields, default=-2) + 2
    if not _fits(function.__code__, offset, stack):
        return None
    variables = (values.get(code.co_varnames[x], UNBOUND) for x in _live(function.__code__, offset))
    return Suspension(function, offset, tuple(variables), stack)


@functools.lru_cache(256)
def _yields(code: CodeType) -> list[int]:
    return [step.offset for step in dis.get_instructions(code) if step.opname == "YIELD_VALUE"]


@functools.lru_cache(256)
def _loops_at(code: CodeType) -> dict[int, int]:
    """By the offset after each `yield` whose stack has only loops' iterators: how many it has."""
    blocks, found = program_of(code).blocks, {0: 0}
    # For each block: the depth of the stack, and that at each of its loops' iterators.
    stacks: dict[int, tuple[int, set[int]]] = {0: (0, set())}
    for start in (waiting := [0]):
        block, (depth, loops), jumped = blocks[start], stacks[start], 0
        for step in block.instructions:
            loops = {x for x in loops if x <= depth}
            loops |= {depth} if step.opname == "FOR_ITER" else set()
            if step.opname == "YIELD_VALUE" and depth - 1 == len(loops) * versions.ITERATOR_SLOTS:
                found[step.offset + 2] = len(loops)
            jumped = depth + dis.stack_effect(step.opcode, step.arg, jump=True)
            depth += dis.stack_effect(step.opcode, step.arg, jump=False)
            depth = 1 if step.opname == "RETURN_GENERATOR" else depth  # Not all Pythons say so.
        ways = {block.following: (depth, loops), block.target: (jumped, loops)}
        if handler := block.handler:
            kept = {x for x in loops if x <= handler.depth}
            ways[handler.target] = handler.depth + 1 + handler.takes_offset, kept
        new = {to: left for to, left in ways.items() if to is not None and to not in stacks}
        stacks |= new
        waiting += new
    return found


def _fits(code: CodeType, offset: int, loops: tuple[object, ...]) -> bool:
    """Whether the code can go on at `offset` with these on its stack. CPython would not check."""
    are_iterators = all(hasattr(type(loop), "__next__") for loop in loops)
    return are_iterators and _loops_at(code).get(offset) == len(loops)


def generator_at(place: Suspension) -> Iterator[object]:
    """The place may come from a damaged file, so one that no generator has is a ValueError."""
    code = place.function.__code__
    is_generator = type(place.function) is FunctionType and code.co_flags & inspect.CO_GENERATOR
    if not (is_generator and can_be_kept(place.function, code)):
        raise ValueError(f"{code.co_qualname} is not a generator that can be kept")
    if type(place.loops) is not tuple or not _fits(code, place.offset, place.loops):
        raise ValueError(f"{code.co_qualname} cannot go on from offset {place.offset}")
    values: list[object] = [None] * code.co_nlocals
    for slot, value in zip(_live(code, place.offset), place.variables, strict=True):
        values[slot] = None if value is UNBOUND else value
    generator = _entered_at(place.function, place.offset, len(place.loops))(*values, *place.loops)
    if place.offset:
        next(generator)
    return generator


@functools.lru_cache(256)
def _entered_at(function: FunctionType, offset: int, loops: int) -> FunctionType:
    """A copy that takes all its variables, and then its loops' iterators.

    It starts by putting those on its stack, and jumping to the `yield` before `offset`.
    """
    code, steps = function.__code__, list(dis.get_instructions(function.__code__))
    start = next(b.offset for a, b in itertools.pairwise(steps) if a.opname == "RESUME")
    added: list[tuple[str, int]] = []
    for loop in range(loops):
        added += [("LOAD_FAST", code.co_nlocals + loop)]
        added += [("PUSH_NULL", 0)] * (versions.ITERATOR_SLOTS - 1)
    added += [("BUILD_TUPLE", 0)] * bool(offset)  # Something to yield.
    *high, low = ((offset - 2 if offset else start) // 2).to_bytes(3)
    added += [*(("EXTENDED_ARG", byte) for byte in high), ("JUMP_FORWARD", low)]
    before = code.co_code[:start] + b"".join(bytes([dis.opmap[name], n]) for name, n in added)
    names = (*code.co_varnames, *(f".loop{loop}" for loop in range(loops)))
    changed = code.replace(
        co_code=before + code.co_code,
        co_varnames=names,
        co_nlocals=len(names),
        co_argcount=len(names),
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
        co_linetable=bytes([_NO_LINE]) * (len(before) // 2) + code.co_linetable,
        co_exceptiontable=_moved(code.co_exceptiontable, len(before) // 2),
    )
    _origins[copy := FunctionType(changed, function.__globals__)] = function, len(before)
    return copy


def _moved(table: bytes, by: int) -> bytes:
    """Each entry of an exception table has a start, a length, a target and a depth.

    A number has six bits to a byte, with 64 on all but its last, and 128 marks an entry's start.
    """
    result = bytearray()
    for place, digits in enumerate(
        re.findall(rb"[\x40-\x7f\xc0-\xff]*[\x00-\x3f\x80-\xbf]", table)
    ):
        number = functools.reduce(lambda n, digit: n << 6 | digit & 63, digits, 0)
        number += 0 if place % 2 else by
        shifts = range(max(number.bit_length() - 1, 0) // 6 * 6, -1, -6)
        written = [number >> shift & 63 | (64 if shift else 0) for shift in shifts]
        result += bytes([written[0] | (0 if place % 4 else 128), *written[1:]])
    return bytes(result)
