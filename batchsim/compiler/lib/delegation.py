"""The calls that Numba compiles: a listed few of NumPy's, for its LAPACK, and C functions."""

import functools
from _ctypes import FUNCFLAG_PYTHONAPI, CFuncPtr
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_double, c_float
from itertools import count
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from batchsim.compiler.backend import foreign, runtime
from batchsim.compiler.backend.foreign import Slot
from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.inspection import is_opaque, module_of
from batchsim.compiler.ir.code import Buffer, Node, Space, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import implementation_of, intrinsic, overload
from batchsim.compiler.staging import Pointer
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import Varies, misuse, type_of
from batchsim.compiler.values.numbers import BOOL, FLOAT, INT, NUMBERS, Num, convert, operand, weak

_F = TypeVar("_F", bound=Callable[..., object])
_MATRIX, _FLAG = Slot(FLOAT, 2), Slot(BOOL)


@register_jitable
def _eig_in_parts(a: np.ndarray) -> tuple[np.ndarray, ...]:
    values, vectors = np.linalg.eig(a)
    return values.real, values.imag, vectors.real, vectors.imag


@register_jitable
def _eigvals_in_parts(a: np.ndarray) -> tuple[np.ndarray, ...]:
    values = np.linalg.eigvals(a)
    return values.real, values.imag


LISTED: dict[Callable[..., Any], tuple[Callable[..., Any], tuple[Slot, ...]]] = {
    np.linalg.svd: (np.linalg.svd, (_MATRIX, _FLAG)),
    np.linalg.eigh: (np.linalg.eigh, (_MATRIX,)),
    np.linalg.eig: (_eig_in_parts, (_MATRIX,)),
    np.linalg.eigvals: (_eigvals_in_parts, (_MATRIX,)),
}
"""The functions that go to Numba: what it compiles for each, and the only arguments it gets."""
_MOST_WORDS = 16  # In a result.


class NumbaRaised(Exception):
    """Stands for an exception of Numba's, whose address is its argument."""


def call(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    """A call that the library has no implementation for. All but a C function's are refused."""
    name = getattr(function, "__name__", type(function).__name__)
    if name == "as_strided":
        raise Forbidden("as_strided could reach another lane: use sliding_window_view")
    if type(function) is np.poly1d and len(args) == 1:
        trace().scope.is_keyed = False  # It is read as it is now.
        return trace().call(np.polyval, tuple(function.coeffs), *args)
    if is_opaque(function):
        raise Unsupported(f"compiled code cannot call {module_of(function)}.{name}")
    if not isinstance(function, CFuncPtr) or keywords:
        how = "with these arguments" if implementation_of(function) else "on a lane's values"
        raise Unsupported(f"compiled code cannot call {name} {how}")
    _check_c_call(function, name, args)
    trace().scope.is_keyed = False  # The code holds the function's address.
    return weak(_emit(function, args))  # ctypes gives Python's own numbers.


def unless_known(original: Callable[..., Any]) -> Callable[[_F], _F]:
    """Like `overload`, for one that uses `by_numba`. NumPy takes a matrix whose items are known."""

    def register(function: _F) -> _F:
        @intrinsic(original)
        @functools.wraps(function)
        def either(*args: object, **keywords: object) -> object:
            try:
                known_args, known_keywords = folding.settled((args, keywords))
            except Varies:
                return trace().call(function, *args, **keywords)
            return folding.fold(original, *known_args, **known_keywords)

        return function

    return register


@intrinsic()
def by_numba(function: Callable[..., Any], *args: object) -> Any:
    """For overloads, which see to all else that NumPy's function does: dtypes, stacks and so on."""
    compiled, slots = LISTED[function]
    copies = [
        visiting.copy(as_array(arg), slot.dtype) if slot.ndim else convert(arg, slot.dtype)
        for arg, slot in zip(args, slots, strict=True)
    ]
    return _emit(compiled, copies)


def _emit(function: Any, args: Sequence[object]) -> object:
    """Have Numba compile the function for these numbers and contiguous arrays, and call it."""
    now = trace()
    if now.is_handled():
        raise Unsupported("a C function, svd, eigh or eig cannot be called inside try")
    passed: list[Node] = []  # Each number, and the shape of each array.
    shim, result = foreign.compiled_call(function, [_describe(arg, passed) for arg in args])
    now.scope.is_keyed &= not shim.holds_addresses

    words = Buffer(Space.STACK, "i64", len(passed) + _MOST_WORDS)
    for place, word in enumerate(passed):
        now.store(words, constant("i64", place), word)
    pointers = [now.address(words), now.function.parameters["arena"]]
    pointers += [Node(Op.FUNCTION, "ptr", (), runtime.allocate())]
    pointers += [arrays.address(arg) for arg in args if isinstance(arg, Array)]
    exception = Num(shim.call(*(Pointer(each, np.uint8) for each in pointers)).node, INT, True)
    now.require(exception <= 0, NumbaRaised, exception)
    return _result(result, words, count())


def _check_c_call(function: Any, name: str, args: tuple[object, ...]) -> None:
    """Numba calls a ctypes function by its address, and skips all that ctypes does around that."""
    if function.argtypes is None:
        raise Unsupported(f"set the argtypes and restype of {name}, so that it can be called")
    if function.errcheck or function._flags_ & FUNCFLAG_PYTHONAPI:
        raise Unsupported(
            f"compiled code cannot call {name}, which has an errcheck or is from a PyDLL"
        )
    for arg, kind in zip(args, function.argtypes, strict=False):
        if not isinstance(arg, NUMBERS):
            raise misuse(f"compiled code cannot call {name} with a {type_of(arg).__name__}", arg)
        if issubclass(type_of(arg), float | np.floating) and kind not in (c_float, c_double):
            raise TypeError(f"{name} takes a {kind.__name__}, not a float")


def _describe(value: object, passed: list[Node]) -> object:
    """An argument as `foreign.compiled_call` takes it. What varies in it is added to `passed`."""
    if isinstance(value, Array):
        passed.extend(operand(length, INT) for length in value.shape)
        return Slot(value.dtype, value.ndim)
    if isinstance(value, Num):
        passed.append(operand(value, np.dtype(np.uint8)) if value.dtype == BOOL else value.node)
        return Slot(value.dtype)
    return value


def _result(slot: Slot | tuple | None, words: Buffer, places: Iterator[int]) -> object:
    """Load the result that `slot` describes, from the next `places` in `words`."""

    def word(kind: str) -> Node:
        return trace().load(words, constant("i64", next(places)), kind)

    if not isinstance(slot, Slot):
        return slot and tuple(_result(part, words, places) for part in slot)
    if slot.ndim is None:
        stored = np.dtype(np.uint8) if slot.dtype == BOOL else slot.dtype
        return convert(Num(word(llvm_type(stored)), stored), slot.dtype)
    start = word("ptr")
    memory = arrays.new_memory(Space.POINTER, slot.dtype, None, start, owner=start)
    return arrays.dense(memory, [Num(word("i64"), INT, True) for _ in range(slot.ndim)])


# Helpers that are written for Numba convert numbers by calling its types.
for _kind in numba.types.integer_domain | numba.types.real_domain | {numba.boolean}:
    _numpys = np.dtype(_kind.name).type
    overload(_kind)(lambda x, /, *, _to=_numpys: _to(x))
