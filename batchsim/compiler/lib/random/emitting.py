"""What the calls in `outlining` compile to."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.code import (
    NOTHING,
    TRUE,
    ZERO,
    Function,
    Node,
    Space,
    building,
    constant,
    parameters,
)
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib.random import outlining, seeding
from batchsim.compiler.lib.random.twister import state
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    UINT,
    Num,
    bitcast,
    dtype_of,
    is_long,
    is_weak,
    operand,
    pick,
)
from batchsim.compiler.values.trace import Findings, Options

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
        function = Function(name, "void", parameters(**types), is_inlined=False)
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
    def described(arg: Any) -> tuple[np.dtype, bool, Any]:
        if not isinstance(arg, Array):
            return dtype_of(arg), is_weak(arg), None
        return arg.dtype, False, arg.shape if arrays.is_static(*arg.shape) else (0,)

    def received(node: Node, kind: tuple[np.dtype, bool, Any]) -> object:
        dtype, is_pythons, shape = kind
        if shape is None:
            return Num(node, dtype, is_pythons)
        return arrays.dense(arrays.new_memory(Space.POINTER, dtype, None, node), shape)

    def body(*nodes: Node) -> object:
        return trace().call(function, *map(received, nodes, kinds))

    kinds = tuple(map(described, args))
    nodes = [arrays.address(x) if isinstance(x, Array) else operand(x, dtype_of(x)) for x in args]
    callee, dtype, is_pythons = _define((function, kinds), function.__name__, nodes, body)
    result = trace().call_function(callee, *nodes)
    for arg in args:
        if isinstance(arg, Array):
            arrays.forget(arg.memory)
    return None if dtype is None else Num(result, dtype, is_pythons)


@intrinsic(outlining.call_seldom, folds=False)
def _call_seldom(function: Callable[..., float], words: Array, word: Num) -> Num:
    """Only a function without effects can be called from vectors, and it has one result.

    So it is called three times: for each half of the stream's new state, and for the draw.
    """

    def body(wanted: Node, *nodes: Node) -> object:
        *held, first = (Num(node, UINT) for node in nodes)
        own = arrays.allocate([len(held)], UINT)
        for place, item in enumerate(held):
            own.put([place], item)
        drawn, which = bitcast(trace().call(function, own, first), UINT), Num(wanted, INT)
        return pick(which < 1, own.get(0), pick(which < 2, own.get(1), drawn))

    nodes = [operand(item, UINT) for item in (*map(words.get, range(4)), word)]
    callee = _define(function, function.__name__, [ZERO, *nodes], body)[0]
    low, high, drawn = (
        Num(trace().emit(Op.LIBRARY, "i64", TRUE, ZERO, which, *nodes, detail=callee), UINT)
        for which in (constant("i64", place) for place in range(3))
    )
    words.put([0], low)
    words.put([1], high)
    return Num(bitcast(drawn, FLOAT).node, FLOAT, True)


intrinsic(seeding.is_long, folds=False)(is_long)


@intrinsic(state.float_of, folds=False)
def _float_of(bits: object) -> Num:
    return Num(bitcast(Num(operand(bits, UINT), UINT), FLOAT).node, FLOAT, True)


@intrinsic(state.bits_of, folds=False)
def _bits_of(x: object) -> Num:
    return bitcast(Num(operand(x, FLOAT), FLOAT), UINT)
