"""What the calls in `outlining` compile to."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir import ahead, passes
from batchsim.compiler.ir.code import (
    NOTHING,
    ZERO,
    Function,
    Node,
    Space,
    building,
    constant,
    parameters,
)
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib.numpy import construction
from batchsim.compiler.lib.random import bits, numpy_streams, outlining, seeding, shapes
from batchsim.compiler.lib.random import parameters as checks
from batchsim.compiler.lib.random.twister import state
from batchsim.compiler.lib.random.twister.state import HALF
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.staging import Pointer
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arithmetic import both, either
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    BOOL,
    FLOAT,
    INT,
    NUMBERS,
    UINT,
    Flag,
    Num,
    bitcast,
    convert,
    dtype_of,
    is_long,
    is_weak,
    operand,
    pick,
    weak,
)
from batchsim.compiler.values.trace import Findings, Options

_CHANGING = 0, 1, 4  # The places of those among PCG64's words that a draw may change.
_FAILING = {Op.CHECK, Op.GUARD, Op.GUARDED, Op.PROPAGATE, Op.ALLOCATE}
# The C library's logarithms are NumPy's and Python's, to the last bit.
_OPTIONS = Options(exact=True, checks_bounds=False)
_defined: dict[Hashable, tuple[Function, np.dtype | None, bool]] = {}
"""Each function, with the dtype of its result, and whether that is one of Python's numbers."""


def _define(
    key: Hashable, name: str, arguments: Sequence[Node], body: Callable[..., object]
) -> tuple[Function, np.dtype | None, bool]:
    """The function that `body` emits from its parameters. It owes nothing to the caller's trace."""
    if key not in _defined:
        types = {f"argument{place}": node.type for place, node in enumerate(arguments)}
        function = Function(name, "void", parameters(**types), is_inlined=False, module=__name__)
        inner = type(trace())(function, trace().scope, _OPTIONS, Findings())
        inner.is_checked = inner.wraps_indices = False
        with building(inner):
            result = body(*function.parameters.values())
            dtype = None if result is None else dtype_of(result)
            node = NOTHING if dtype is None else operand(result, dtype)
            function.returns = node.type
            inner.give_back(node)
        passes.prune(function)
        assert not inner.refusals, inner.refusals
        assert _FAILING.isdisjoint(node.op for node in function.nodes()), f"{name} can fail"
        _defined[key] = function, dtype, is_weak(result)
    return _defined[key]


@intrinsic(outlining.call_outlined, folds=False)
def _call_outlined(function: Callable[..., object], *args: Any) -> Num | None:
    """An array is passed as its address, and its length unless that is a constant."""

    def described(arg: Any) -> tuple[np.dtype, bool, Any]:
        if not isinstance(arg, Array):
            return dtype_of(arg), is_weak(arg), None
        return arg.dtype, False, arg.shape if arrays.is_static(*arg.shape) else ()

    def passed(arg: Any, shape: Any) -> list[Node]:
        if shape is None:
            return [operand(arg, dtype_of(arg))]
        return [arrays.address(arg), *([] if shape else [operand(arg.size, INT)])]

    def received(nodes: Iterator[Node], dtype: np.dtype, is_pythons: bool, shape: Any) -> object:
        if shape is None:
            return Num(next(nodes), dtype, is_pythons)
        memory = arrays.new_memory(Space.POINTER, dtype, None, next(nodes))
        return arrays.dense(memory, shape or [Num(next(nodes), INT, True)])

    def body(*nodes: Node) -> object:
        waiting = iter(nodes)
        return trace().call(function, *[received(waiting, *kind) for kind in kinds])

    kinds = tuple(map(described, args))
    nodes = [node for arg, kind in zip(args, kinds, strict=True) for node in passed(arg, kind[2])]
    callee, dtype, is_pythons = _define((function, kinds), function.__name__, nodes, body)
    result = trace().call_function(callee, *nodes)
    for arg in args:
        if isinstance(arg, Array):
            arrays.forget(arg.memory)
            row = arg.memory
            if row.base and row.space is Space.ROW and row.size == state.LENGTH:
                trace().function.ahead[row] = row.base, _prefetch_next_word
    return None if dtype is None else Num(result, dtype, is_pythons)


def _prefetch_next_word(row: Node) -> None:
    """Thousands of twisters do not fit the processor's cache."""
    words = Pointer(row, np.uint32)
    ahead.prefetch((words + words[state.POSITION].astype(INT)).node)


def _purely(
    function: Callable[..., object], needed: Flag, usual: Sequence[object], *args: object
) -> list[Num]:
    """Where `needed`, call `function` with a copy of a stream's words, and one more number.

    Gives the bits of its result, and then the words that can change. Elsewhere they are `usual`.
    Vectors can call only a function that has one result and no effects, so it is called for each.
    """

    def body(wanted: Node, *nodes: Node) -> object:
        *held, number = (Num(node, UINT) for node in nodes)
        own = arrays.allocate([len(held)], UINT)
        for place, item in enumerate(held):
            own.put([place], item)
        result = bitcast(trace().call(function, own, number), UINT)
        for which, place in enumerate(_CHANGING[: len(usual) - 1], 1):
            result = pick(Num(wanted, INT) >= which, own.get(place), result)
        return result

    def called(which: int, otherwise: object) -> Num:
        operands = operand(needed, BOOL), operand(otherwise, UINT), constant("i64", which), *nodes
        return Num(trace().emit(Op.LIBRARY, "i64", *operands, detail=callee), UINT)

    nodes = [operand(arg, UINT) for arg in args]
    callee = _define(function, function.__name__, [ZERO, *nodes], body)[0]
    return [called(which, otherwise) for which, otherwise in enumerate(usual)]


def _update(words: Array, changed: Sequence[Num]) -> None:
    for place, word in zip(_CHANGING, changed, strict=False):
        words.put([place], word)


@intrinsic(outlining.call_seldom, folds=False)
def _call_seldom(function: Callable[..., float], words: Array, word: Num) -> Num:
    drawn, *changed = _purely(function, True, [0] * 3, *map(words.get, range(4)), word)
    _update(words, changed)
    return weak(bitcast(drawn, FLOAT))


@intrinsic(numpy_streams.bounded, folds=False)
def _bounded(words: Array, top: Any) -> object:
    """The first try of Lemire's method on half a word, without a branch."""
    if not isinstance(top, Num) and not 0 < top <= HALF:
        return trace().call(numpy_streams.by_lemire, words, top)
    before = low, high, _, _, kept = [Num(operand(words.get(n), UINT), UINT) for n in range(5)]
    word, count = trace().call(bits.next_word, words), top + 1
    is_drawn, is_kept = top > 0, kept > 0
    product, advances = (pick(is_kept, kept, word) & HALF) * count, both(is_drawn, ~is_kept)
    least = count if isinstance(top, Num) else np.uint64(2**32) % count
    usual = (
        product >> 32,
        pick(advances, words.get(0), low),
        pick(advances, words.get(1), high),
        pick(is_drawn, pick(is_kept, np.uint64(0), word >> 32 | 2**32), kept),
    )
    needed = either(top > HALF, product & HALF < least)
    drawn, *changed = _purely(numpy_streams.by_lemire, needed, usual, *before, top)
    _update(words, changed)
    return drawn


# These are plain Python too, but every draw passes through them, and they are slow to interpret.


@intrinsic(shapes.are_numbers, folds=False)
def _are_numbers(*values: object) -> bool:
    return not any(trace().call(np.ndim, x) for x in values if not isinstance(x, NUMBERS))


@intrinsic(shapes.call_with_floats, folds=False)
def _call_with_floats(one: object, words: Array, values: tuple[object, ...]) -> object:
    return trace().call(one, words, *[trace().call(float, value) for value in values])


@intrinsic(bits.wrapped, folds=False)
def _wrapped(n: Any) -> object:
    if isinstance(n, Array):
        return trace().call(trace().call(getattr, n, "astype"), UINT)
    return convert(n, UINT) if isinstance(n, Num) else bits.wrapped(n)


@intrinsic(bits.signed, folds=False)
def _signed(n: object) -> object:
    return convert(n, INT)


@intrinsic(checks.fit_int64, folds=False)
def _fit_int64(kind: np.dtype, low: object, high: object) -> bool:
    def constant_like(x: object) -> object:
        return (0 if x.dtype.kind == "i" else 0.0) if isinstance(x, Num) else x

    return checks.fit_int64(kind, constant_like(low), constant_like(high))


intrinsic(shapes.writable, folds=False)(construction.writable)
intrinsic(seeding.is_long, folds=False)(is_long)


@intrinsic(state.float_of, folds=False)
def _float_of(word: object) -> Num:
    return weak(bitcast(Num(operand(word, UINT), UINT), FLOAT))


@intrinsic(state.bits_of, folds=False)
def _bits_of(x: object) -> Num:
    return bitcast(Num(operand(x, FLOAT), FLOAT), UINT)
