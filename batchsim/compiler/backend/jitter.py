"""Code that rounds its floats differently at each run, to find which results hang on rounding.

This is Monte Carlo arithmetic: each result of float arithmetic gets a small random relative error.
"""

import functools

import numpy as np

from batchsim.compiler.backend import interrupts, process
from batchsim.compiler.backend.process import JITTER_LEVEL, JITTER_STREAM
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.code import FALSE, Builder, Function, Node, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.staging.calls import define
from batchsim.compiler.staging.values import Value, maximum

_DTYPES: dict[str, np.dtype] = {"double": np.dtype(np.float64), "float": np.dtype(np.float32)}
_ROUNDED = {"fadd", "fsub", "fmul", "fdiv", "sqrt", "fma", "fmuladd"}
_EQUALITIES = {"fcmp oeq": True, "fcmp une": False}
# The error of a run is up to 2**level units in the last place. Small ones find exact ties.
_LEVELS = (0, 0, 1, 0, 2, 0, 4, 8)


def add_jitter(entry: Function) -> None:
    """To `entry` and all that it calls. A loop that no longer ends fails after a second."""
    for function in passes.finished(entry):
        if function.name.endswith(".wide"):  # Vectorised code gives up at once, and costs nothing.
            function.clear()
            Builder(function).give_back(FALSE)
        for block in function.blocks():
            block.nodes = [new for node in block.nodes for new in _jittered(node)]


def choose_run(run: int) -> None:
    """Set the errors of the next call. Run 0 has none."""
    process.words[JITTER_STREAM] = run
    process.words[JITTER_LEVEL] = run and 2 ** _LEVELS[run % len(_LEVELS)]


def _jittered(node: Node) -> list[Node]:
    """The node is changed in place, so that all which use it get the new value."""
    if node.op is Op.CALL and node.detail is interrupts.must_stop(False):
        node.detail = interrupts.must_stop(True)
    elif node.op is Op.COMPARE and node.detail in _EQUALITIES and node.args[0] is not node.args[1]:
        node.op, node.detail = Op.CALL, _near(node.args[0].type, _EQUALITIES[node.detail])
    elif node.type in _DTYPES and _is_rounded(node):
        exact = Node(node.op, node.type, node.args, node.detail)
        node.op, node.args, node.detail = Op.CALL, (exact,), _with_error(node.type)
        return [exact, node]
    return [node]


def _is_rounded(node: Node) -> bool:
    if node.op in (Op.BINARY, Op.MATH):
        return node.detail in _ROUNDED
    return node.op is Op.LIBRARY


def _any(kind: str) -> Value:
    return Value(constant(kind, 0.0), _DTYPES[kind])


def _error_size(dtype: np.dtype) -> Value:
    return process.staged_words()[JITTER_LEVEL].astype(dtype) * float(np.finfo(dtype).eps)


def _next_bits() -> Value:
    """From Knuth's linear congruential generator."""
    words = process.staged_words()
    words[JITTER_STREAM] = bits = words[JITTER_STREAM] * 6364136223846793005 + 1442695040888963407
    return bits


@functools.cache
def _with_error(kind: str) -> Function:
    def with_error(x: Value) -> Value:
        unit = _next_bits().astype(x.dtype) * 2.0**-63  # From -1 to 1.
        return x * (1 + unit * _error_size(x.dtype))

    return define(with_error, _any(kind), is_inlined=False)


@functools.cache
def _near(kind: str, answer: bool) -> Function:
    """Errors would seldom make many pairs equal at once, so half the runs take near for equal."""

    def near(a: Value, b: Value) -> Value:
        is_lenient = process.staged_words()[JITTER_LEVEL] > 1
        is_near = abs(a - b) < 16 * _error_size(a.dtype) * maximum(abs(a), abs(b))
        return ((a == b) | (is_near & is_lenient)) ^ (not answer)

    return define(near, _any(kind), _any(kind), is_inlined=False)
