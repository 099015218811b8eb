"""Having Numba compile a function, so that code in the IR can call it.

It is used for the calls in lib/delegation.py, and for the loop over threads.
"""

import ctypes
import pickle
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.core.serialize import runtime_build_excinfo_struct
from numba.np.numpy_support import as_dtype

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import External
from batchsim.compiler.staging.calls import call_c, new_list
from batchsim.compiler.staging.values import Value


class NumbaFunction(NamedTuple):
    external: External
    returns: Any
    """Numba's type for its result."""
    holds_addresses: bool
    """Such code is good only in this process."""

    def call(self, *arguments: Any) -> Value:
        """In staged code, for a function without a result. Gives 0, or what `exception` takes."""
        result = new_list(2)
        result[1] = 0
        call_c(self.external, "i32", result, result + 1, *arguments)
        return result[1]


def c_function(returns: Any, *arguments: Any) -> Any:
    """Numba's type for an argument that is the address of a C function."""
    return types.ExternalFunctionPointer(returns(*arguments), get_pointer=int)


def compiled(function: Callable[..., Any], *signature: Any, **options: Any) -> NumbaFunction:
    """There is no fast-math, and dividing by zero raises nothing."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(error_model="numpy", **wrappers, **options)(function)
    dispatcher.compile(signature)
    build = dispatcher.overloads[signature]
    external = External(build.fndesc.llvm_func_name, build.library._final_module.clone())
    return NumbaFunction(external, build.signature.return_type, build.library.has_dynamic_globals)


class _ExceptionInfo(ctypes.Structure):
    """Numba's `excinfo`. Arguments that were worked out at run time come from `unpack(values)`."""

    _fields_ = (
        ("pickled", ctypes.c_void_p),
        ("size", ctypes.c_int32),
        ("values", ctypes.c_void_p),
        ("unpack", ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)),
        ("has_values", ctypes.c_int32),
    )


def exception(address: int) -> BaseException:
    """The one that code from Numba has raised. That code holds its class and text as a pickle."""
    raised = _ExceptionInfo.from_address(address)
    pickled = ctypes.string_at(raised.pickled, raised.size)
    if raised.has_values:
        kind, args, _ = runtime_build_excinfo_struct(pickled, raised.unpack(raised.values))
    else:
        kind, args, _ = pickle.loads(pickled)
    return kind(*args or ())


class Slot(NamedTuple):
    """A number, or a contiguous array."""

    dtype: np.dtype
    ndim: int | None = None


def compiled_call(function: Any, args: Sequence[Any]) -> tuple[NumbaFunction, Any]:
    """(`shim(words, arena, allocate, *arrays)`; its result: a Slot, None, or a tuple of Slots).

    The arguments here are Slots and constants. The shim takes the address of each
    array, and in `words` each number and each array's shape. It leaves the result there likewise,
    with an array's address before its shape, after copying that array into the arena.
    """
    scope: dict[str, Any] = {"carray": numba.carray}
    arrays: list[str] = []

    def named(value: Any) -> str:
        scope[name := f"k{len(scope)}"] = value
        return name

    def word(place: int, dtype: Any = np.int64) -> str:
        index = place * 8 // np.dtype(dtype).itemsize
        return f"carray(words, {index + 1}, {named(np.dtype(dtype).type)})[{index}]"

    def read(value: Any, places: Iterator[int]) -> str:
        if not isinstance(value, Slot):
            return named(value)
        if value.ndim is None:
            return word(next(places), value.dtype)
        arrays.append(f"array{len(arrays)}")
        shape = "".join(f"{word(next(places))}, " for _ in range(value.ndim))
        return f"carray({arrays[-1]}, ({shape}), {named(value.dtype.type)})"

    def write(slot: Any, source: str, places: Iterator[int]) -> Iterator[str]:
        if not isinstance(slot, Slot):
            for index, part in enumerate(slot or ()):
                yield from write(part, f"{source}[{index}]", places)
        elif slot.ndim is None:
            yield f"{word(next(places), slot.dtype)} = {source}"
        else:
            start = f"allocate(arena, {source}.nbytes)"
            yield f"items = carray({start}, {source}.size, {named(slot.dtype.type)})"
            yield "if not items.ctypes.data: raise MemoryError('this array is too large')"
            yield f"{word(next(places))} = items.ctypes.data"
            yield f"for index, item in enumerate({source}.flat): items[index] = item"
            yield from (f"{word(next(places))} = {source}.shape[{n}]" for n in range(slot.ndim))

    def shim(lines: Sequence[str]) -> NumbaFunction:
        heading = f"def shim(words, arena, allocate, {', '.join(arrays)}):"
        exec("\n    ".join([heading, *lines]), scope)
        address = types.voidptr
        signature = address, address, c_function(address, address, types.int64)
        return compiled(scope["shim"], *signature, *[address] * len(arrays), boundscheck=True)

    places, label = count(), getattr(function, "__name__", type(function).__name__)
    listed = [read(arg, places) for arg in args]
    call = f"{named(function)}({', '.join(listed)})"
    try:
        returns = shim([f"return {call}"]).returns
        result = _slot_of(returns)
        if (result is None and returns != types.none) or (type(result) is tuple and None in result):
            raise Unsupported(
                f"compiled code cannot use the result of {label}, which is a {returns}"
            )
        return shim([f"result = {call}", *write(result, "result", count())]), result
    except (NumbaError, ImportError) as error:
        if "scipy" in str(error).lower():  # Numba borrows its LAPACK.
            raise Unsupported(f"{label} needs SciPy to compile: pip install scipy") from error
        raise Unsupported(
            f"compiled code cannot call {label}, or not with these arguments"
        ) from error


def _slot_of(kind: Any) -> Any:
    """The Slot, or tuple of them, for one of Numba's types. None for any other."""
    if isinstance(kind, types.BaseTuple):
        return tuple(map(_slot_of, kind))
    item = kind.dtype if isinstance(kind, types.Array) else kind
    if isinstance(item, types.Integer | types.Float | types.Boolean):
        return Slot(as_dtype(item), getattr(kind, "ndim", None))
    return None
