"""One call that the library of rules lacks, compiled by Numba and linked into the kernel.

Arguments and results cross in an array of words. A number takes one; an array takes its address,
then its shape. An array that is returned is copied into the lane's arena.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from batchsim.compiler.errors import Unsupported


class Slot(NamedTuple):
    """A number, or a contiguous array."""

    dtype: np.dtype
    ndim: int | None = None


class ForeignCall(NamedTuple):
    symbol: str
    """Of `i32 (ptr result, ptr exception, i64 words, i64 arena, i64 allocate)`."""
    module: Any
    result: Any
    """A Slot, None, or a tuple of these."""
    holds_addresses: bool
    """Such code is good only in this process."""


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    return types.voidptr(types.int64), lambda _, builder, __, args: builder.inttoptr(
        args[0], ir.IntType(8).as_pointer()
    )


@intrinsic
def _allocate(context: Any, function: Any, arena: Any, size: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        target = builder.inttoptr(
            args[0], ir.FunctionType(pointer, [pointer, args[2].type]).as_pointer()
        )
        return builder.ptrtoint(
            builder.call(target, [builder.inttoptr(args[1], pointer), args[2]]), args[2].type
        )

    return types.int64(types.int64, types.int64, types.int64), codegen


def numba_type(slot: Slot) -> Any:
    number = numba.from_dtype(slot.dtype)
    return number if slot.ndim is None else types.Array(number, slot.ndim, "C")


def slot_of(kind: Any) -> Any:
    """The Slot, or tuple of them, for one of Numba's types. None for any other."""
    if isinstance(kind, types.BaseTuple):
        return tuple(map(slot_of, kind))
    item = kind.dtype if isinstance(kind, types.Array) else kind
    if isinstance(item, types.Integer | types.Float | types.Boolean):
        return Slot(as_dtype(item), getattr(kind, "ndim", None))
    return None


def compiled_call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> ForeignCall:
    """The arguments are Slots, constants, and tuples of these."""
    scope: dict[str, Any] = {
        "np": np,
        "carray": numba.carray,
        "pointer": _pointer,
        "allocate": _allocate,
    }

    def named(value: Any) -> str:
        scope[name := f"k{len(scope)}"] = value
        return name

    def word(place: int, dtype: Any = np.int64) -> str:
        return f"carray(pointer(words + {8 * place}), 1, {named(np.dtype(dtype).type)})[0]"

    def read(value: Any, places: Iterator[int]) -> str:
        if not isinstance(value, Slot):
            return (
                f"({''.join(read(x, places) + ', ' for x in value)})"
                if type(value) is tuple
                else named(value)
            )
        if value.ndim is None:
            return word(next(places), value.dtype)
        start, shape = (
            word(next(places)),
            "".join(f"{word(next(places))}, " for _ in range(value.ndim)),
        )
        return f"carray(pointer({start}), ({shape}), {named(value.dtype.type)})"

    def write(slot: Any, source: str, places: Iterator[int]) -> Iterator[str]:
        if not isinstance(slot, Slot):
            for index, part in enumerate(slot or ()):
                yield from write(part, f"{source}[{index}]", places)
        elif slot.ndim is None:
            yield f"{word(next(places), slot.dtype)} = {source}"
        else:
            yield f"{(start := word(next(places)))} = allocate(allocator, arena, {source}.nbytes)"
            yield f"if not {start}: raise MemoryError('this array is too large')"
            yield f"items = carray(pointer({start}), {source}.size, {named(slot.dtype.type)})"
            yield f"for index, item in enumerate({source}.flat): items[index] = item"
            yield from (f"{word(next(places))} = {source}.shape[{n}]" for n in range(slot.ndim))

    def compiled(name: str, parameters: str, lines: list[str]) -> Any:
        exec("\n    ".join([f"def {name}({parameters}):", *lines]), scope)
        signature = (types.int64,) * len(parameters.split())
        options = {"boundscheck": True, "error_model": "numpy", "no_cpython_wrapper": True}
        scope[name] = numba.njit(**options, no_cfunc_wrapper=True)(scope[name])
        scope[name].compile(signature)
        return scope[name].overloads[signature]

    places = count()
    listed = [read(arg, places) for arg in args] + [
        f"{k}={read(v, places)}" for k, v in keywords.items()
    ]
    label = getattr(function, "__name__", type(function).__name__)
    try:
        returns = compiled(
            "call", "words", [f"return {named(function)}({', '.join(listed)})"]
        ).signature.return_type
        result = slot_of(returns)
        if (result is None and returns != types.none) or (type(result) is tuple and None in result):
            raise Unsupported(f"rules cannot use the result of {label}, which is a {returns}")
        lines = ["result = call(words)", *write(result, "result", count())]
        build = compiled("shim", "words, arena, allocator", lines)
    except (NumbaError, ImportError) as error:
        if "scipy" in str(error).lower():  # Numba borrows its LAPACK.
            raise Unsupported(f"{label} needs SciPy in rules: pip install scipy") from error
        raise Unsupported(f"rules cannot call {label}, or not with these arguments") from error
    return ForeignCall(
        build.fndesc.llvm_func_name,
        build.library._final_module.clone(),
        result,
        build.library.has_dynamic_globals,
    )
