"""Large lists and dicts that are written out in a function, with only constants in them.

Built item by item, one would be slow to compile and be built again in every call. So it is taken
for a constant, as a global is. If that leads to a refusal, as a change to it does, `translate`
starts again and has it built.
"""

from collections.abc import Iterator, Sequence
from dis import Instruction
from typing import Any, NamedTuple

from batchsim.compiler.frontend.versions import COMMON_CONSTANTS

_LARGE = 200  # Constants, counting those in inner lists.
_IDLE = ("EXTENDED_ARG", "NOP")
_ADDERS = {
    "LIST_APPEND": (list, "append", 1),
    "LIST_EXTEND": (list, "extend", 1),
    "MAP_ADD": (dict, "__setitem__", 2),
    "DICT_UPDATE": (dict, "update", 1),
}


class Literal(NamedTuple):
    """The instructions from `start` up to `stop` do nothing but push `value`."""

    start: int
    stop: int
    value: Any
    size: int


def large_literals(steps: Sequence[Instruction]) -> dict[int, Literal]:
    """By their starts."""
    large = (x for x in _literals(steps) if type(x.value) in (list, dict) and x.size >= _LARGE)
    return {literal.start: literal for literal in large}


def _literals(steps: Sequence[Instruction]) -> Iterator[Literal]:
    stack: list[Literal] = []
    for place, step in enumerate(steps):
        if step.opname not in _IDLE and not _has_run(step, place, stack):
            yield from stack
            stack.clear()
    yield from stack


def _has_run(step: Instruction, place: int, stack: list[Literal]) -> bool:
    """False, with nothing done, unless it builds on these constants alone."""
    name, count = step.opname, step.arg or 0
    if name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
        loaded = COMMON_CONSTANTS[count] if name == "LOAD_COMMON_CONSTANT" else step.argval
        stack.append(Literal(place, place + 1, loaded, len(loaded) if type(loaded) is tuple else 1))
        return True
    takes = {"BUILD_LIST": count, "BUILD_TUPLE": count, "BUILD_MAP": 2 * count}
    takes["BUILD_CONST_KEY_MAP"] = count + 1
    taken = _ADDERS[name][2] + 1 if name in _ADDERS and count == 1 else takes.get(name)
    if taken is None or taken > len(stack):
        return False
    operands = stack[len(stack) - taken :]
    try:
        value = _built(name, [each.value for each in operands])
    except (TypeError, ValueError):  # It is for the rule to raise.
        stack.clear()
        return False
    start, size = operands[0].start if operands else place, sum(each.size for each in operands)
    stack[len(stack) - taken :] = [Literal(start, place + 1, value, size)]
    return True


def _built(name: str, values: list[Any]) -> object:
    if name in _ADDERS:
        kind, method, _ = _ADDERS[name]
        getattr(kind, method)(*values)
        return values[0]
    if name == "BUILD_MAP":
        return dict(zip(values[::2], values[1::2], strict=True))
    if name == "BUILD_CONST_KEY_MAP":
        return dict(zip(values[-1], values[:-1], strict=True))
    return values if name == "BUILD_LIST" else tuple(values)
