"""Code that rounds its floats differently at each run, to find which results hang on rounding.

This is Monte Carlo arithmetic: each result of float arithmetic gets a small random relative error.
Such errors would seldom settle many ties the same way at once, so some runs instead take a near
tie for a tie: near numbers are equal, their difference is zero, and a nearly whole number is whole.
"""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.compiler.backend import interrupts, process
from batchsim.compiler.backend.process import JITTER_LEVEL, JITTER_STREAM
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.code import FALSE, Builder, Function, Node, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.calls import define
from batchsim.compiler.staging.values import Value, elementwise, maximum, minimum, where

_DTYPES: dict[str, np.dtype] = {"double": np.dtype(np.float64), "float": np.dtype(np.float32)}
_ROUNDED = {"fadd", "fsub", "fmul", "fdiv", "sqrt", "fma", "fmuladd"}
_ADDEND = {"fadd": 1, "fsub": 1, "fma": 2, "fmuladd": 2}  # Which operand may cancel the rest.
_TO_WHOLE = {"floor", "ceil", "trunc", "rint"}
_TO_INTEGER = {"fptosi", "fptoui"}
# The largest error of each run, in units in the last place. Small ones find exact ties.
# A negative level adds no errors, and says how near is a tie.
_LEVELS = (1, 1, 2, 1, 4, 16, 256, -16, -(2**24))
_WIDEST_TIE = 2.0**-11  # For float32, which has fewer places.


def add_jitter(entry: Function) -> None:
    """To `entry` and all that it calls. A loop that no longer ends fails after a second."""
    for function in _unshared(entry):
        if function.name.endswith(".wide"):  # Vectorised code gives up at once, and costs nothing.
            function.clear()
            Builder(function).give_back(FALSE)
        for block in function.blocks():
            block.nodes = [new for node in block.nodes for new in _jittered(node)]


def _unshared(entry: Function) -> list[Function]:
    """`entry`, and copies of all that it calls. Other kernels may call the originals."""
    originals = [x for x in passes.finished(entry) if x is not interrupts.must_stop(False)]
    made: dict[Any, Any] = {x: x if x is entry else copy.copy(x) for x in originals}

    def new(node: Node) -> Node:
        if node.op is Op.FUNCTION:
            return replace(node, detail=made.get(node.detail, node.detail))
        return made.get(node, node)

    for function in originals:
        blocks = function.blocks()
        nodes = [node for block in blocks for node in (*block.phis, *block.nodes)]
        made |= {each: replace(each) for each in (*blocks, *nodes)}  # type: ignore[type-var]
        for node in map(made.__getitem__, nodes):
            node.args = tuple(map(new, node.args))
            if isinstance(node.detail, Function):
                node.detail = made.get(node.detail, node.detail)
        for block in map(made.__getitem__, blocks):
            block.phis, block.nodes = list(map(new, block.phis)), list(map(new, block.nodes))
            block.targets = tuple(made[target] for target in block.targets)
            block.passed = tuple(map(new, block.passed))
        made[function].prologue = made[function.prologue]
    return [made[function] for function in originals]


def choose_run(run: int) -> None:
    """Set the errors of the next call. Run 0 adds none to arithmetic."""
    process.words[JITTER_STREAM] = run
    process.words.view(np.int64)[JITTER_LEVEL] = run and _LEVELS[run % len(_LEVELS)]


def _jittered(node: Node) -> list[Node]:
    """The node is changed in place, so that all which use it get the new value."""
    if node.op is Op.CALL and node.detail is interrupts.must_stop(False):
        node.detail = interrupts.must_stop(True)
    elif node.op is Op.COMPARE and node.args[0].type in _DTYPES:
        node.args = (node.args[0], tied := _call(_tied, node.args[1], node.args[0]))
        return [tied, node]
    elif node.op is Op.CAST and node.detail in _TO_INTEGER:
        node.args = (_call(_to_convert, *node.args),)
        return [*node.args, node]
    elif node.type not in _DTYPES:
        pass
    elif node.op is Op.MATH and node.detail in _TO_WHOLE:
        node.args = (_call(_half_if_near, *node.args),)
        return [*node.args, node]
    elif node.op is Op.SELECT:
        return _followed_by(_with_either_zero, node)
    elif node.op in (Op.BINARY, Op.MATH) and node.detail in _ADDEND:
        return _followed_by(_sum_with_error, node, node.args[_ADDEND[node.detail]])
    elif _is_rounded(node):
        return _followed_by(_with_error, node)
    return [node]


def _followed_by(change: Callable[..., Value], node: Node, *others: Node) -> list[Node]:
    exact = Node(node.op, node.type, node.args, node.detail)
    call = _call(change, exact, *others)
    node.op, node.args, node.detail = call.op, call.args, call.detail
    return [exact, node]


def _call(change: Callable[..., Value], *args: Node) -> Node:
    return Node(Op.CALL, args[0].type, args, _defined(change, args[0].type, len(args)))


@functools.cache
def _defined(change: Callable[..., Value], kind: str, count: int) -> Function:
    return define(change, *[Value(constant(kind, 0.0), _DTYPES[kind])] * count, is_inlined=False)


def _is_rounded(node: Node) -> bool:
    if node.op in (Op.BINARY, Op.MATH):
        return node.detail in _ROUNDED
    return node.op is Op.LIBRARY


def _level(dtype: np.dtype) -> Value:
    """As a share of a number's size."""
    return process.staged_words()[JITTER_LEVEL].astype(dtype) * float(np.finfo(dtype).eps)


def _next_bits() -> Value:
    """From Knuth's linear congruential generator."""
    words = process.staged_words()
    words[JITTER_STREAM] = bits = words[JITTER_STREAM] * 6364136223846793005 + 1442695040888963407
    return bits


def _next_unit(dtype: np.dtype) -> Value:
    """From -1 to 1."""
    return _next_bits().astype(dtype) * 2.0**-63


def _is_negligible(gap: Value, size: Value) -> Value:
    return abs(gap) < minimum(-_level(gap.dtype), _WIDEST_TIE) * abs(size)


def _with_error(x: Value) -> Value:
    return x * (1 + _next_unit(x.dtype) * maximum(_level(x.dtype), 0))


def _sum_with_error(total: Value, addend: Value) -> Value:
    return where(_is_negligible(total, addend), 0.0, _with_error(total))


def _tied(x: Value, other: Value) -> Value:
    return where(_is_negligible(x - other, other), other, x)


def _half_if_near(x: Value) -> Value:
    """The results of `floor` and its kin jump at whole numbers, and those of `rint` at halves."""
    return _tied(x, elementwise("rint")(x * 2) / 2)


def _to_convert(x: Value) -> Value:
    """NumPy leaves to the processor what NaN, or a float too large for its integer, becomes."""
    return where(abs(x) < 2.0**31, _half_if_near(x), abs(_next_unit(x.dtype)) * 2.0**30)


def _with_either_zero(x: Value) -> Value:
    """NumPy leaves open which of 0.0 and -0.0 is chosen by `maximum` or `clip`."""
    return where(x == 0, x * _next_unit(x.dtype), x)
