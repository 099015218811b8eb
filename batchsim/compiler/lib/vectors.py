"""What `quads` and the random streams compile to: mostly, operations on more than 64 bits."""

import functools
from collections.abc import Callable

import numpy as np

from batchsim.compiler.ir.code import Node, builder, constant
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib import quads
from batchsim.compiler.lib import random as generator
from batchsim.compiler.lib.random.splitmix import SPLITMIX_STEP, mixed
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.staging import values as staged
from batchsim.compiler.staging.calls import inlined_routine
from batchsim.compiler.staging.flow import Pointer, Variable, when
from batchsim.compiler.staging.values import Value
from batchsim.compiler.values import arrays, visiting
from batchsim.compiler.values.arithmetic import both, either, equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import (
    FLOAT,
    INT,
    UINT,
    Flag,
    Num,
    Number,
    Size,
    convert,
    llvm_intrinsic,
    operand,
)
from batchsim.compiler.values.types import Opaque

# These are emitted even for constants. Folding would give a NumPy array for a quad, say.
_intrinsic = functools.partial(intrinsic, folds=False)


def _vector(x: object) -> Value:
    """A quad or a mask as a staged vector. A number is repeated four times."""
    if isinstance(x, Opaque):
        return Value(x.node, bool if x.node.type.endswith("i1>") else FLOAT)
    return Value(operand(x, FLOAT), FLOAT).repeated(quads.WIDTH)


def operate(function: Callable[..., Value], *operands: object) -> Opaque:
    """An operator, or a function of staged values, where an operand is a quad."""
    return Opaque(function(*map(_vector, operands)).node)


for _original, _function in (
    (quads.magnitude, abs),
    (quads.sqrt, staged.elementwise("sqrt")),
    (quads.copysign, staged.elementwise("copysign")),
    (quads.where, staged.where),
):
    _intrinsic(_original)(functools.partial(operate, _function))


@_intrinsic(quads.add_up)
def _add_up(total: Number, x: Opaque) -> Num:
    args = operand(total, FLOAT), x.node
    return Num(builder().call_llvm("vector.reduce.fadd", [x.node.type], "double", *args), FLOAT)


@_intrinsic(quads.count)
def _count(mask: Opaque) -> Num:
    return Num(staged.elementwise("ctpop")(_vector(mask).bits()).node, INT, True)


@_intrinsic(quads.draws)
def _draws(stream: Num, mask: Opaque) -> tuple[Num, Opaque]:
    units = _units(Value(operand(stream, UINT), UINT), _vector(mask))
    return stream + convert(_count(mask), UINT) * np.uint64(SPLITMIX_STEP), Opaque(units.node)


@inlined_routine
def _units(stream: Value, mask: Value) -> Value:
    """The next uniform draws from `stream`, in the places of `mask`.

    The state after each draw is `stream` plus a running sum of the steps, so no draw waits. Most
    often all four are drawn. A processor that guesses so need not wait for the mask either.
    """
    every_step = [SPLITMIX_STEP * (place + 1) % 2**64 for place in range(quads.WIDTH)]
    drawn = Variable(mixed(stream + staged.constant(every_step, UINT)))
    with when(mask.bits() != 2**quads.WIDTH - 1):
        steps = staged.where(mask, np.uint64(SPLITMIX_STEP), np.uint64(0))
        for earlier in ([4, 0, 1, 2], [4, 4, 0, 1]):  # Place 4 holds a zero.
            steps += steps.shuffled(earlier)
        drawn.value = mixed(stream + steps)
    bits = drawn.value
    # Before AVX-512, vectors cannot convert integers. So 52 bits fill a float from 1 to 2, and the
    # 53rd is added.
    leading = (bits >> 12 | np.float64(1).view(UINT)).view(FLOAT) - 1.0
    return leading + staged.where(bits & 2**11 != 0, staged.constant(2.0**-53, FLOAT), 0.0)


def _place(array: Array, start: Size, stop: Size) -> tuple[Pointer, Value]:
    """(where the four items start, how many are left before `stop`)."""
    first = Pointer(arrays.address(array, start), array.memory.stored_as, quads.WIDTH)
    return first, Value(operand(stop - start, INT), INT)


@_intrinsic(quads.load)
def _load(array: Array, start: Size, stop: Size) -> Opaque:
    return Opaque(_load_first(*_place(array, start, stop)).node)


@_intrinsic(quads.store)
def _store(array: Array, start: Size, stop: Size, x: object) -> None:
    _store_first(*_place(array, start, stop), _vector(x))
    arrays.forget(array.memory)


def _masked_access(place: Pointer, count: Value) -> tuple[Node, Node, Node]:
    """The address, alignment and mask that LLVM's masked load and store take."""
    return place.node, constant("i32", 1), (staged.constant([0, 1, 2, 3], INT) < count).node


@inlined_routine
def _load_first(place: Pointer, count: Value) -> Value:
    """The first `count` of four items, and zeros for the rest."""
    zeros = staged.constant(0, place.dtype, place.width).node
    args = *_masked_access(place, count), zeros
    items = builder().call_llvm("masked.load", [zeros.type, "ptr"], zeros.type, *args)
    return Value(items, place.dtype).astype(FLOAT)


@inlined_routine
def _store_first(place: Pointer, count: Value, x: Value) -> None:
    """Store only the first `count` of four items."""
    items = x.astype(place.dtype)
    with when(count >= quads.WIDTH):  # Some processors are slow to store through a mask.
        place[0] = items
    with when(count < quads.WIDTH, is_rare=True):
        args = items.node, *_masked_access(place, count)
        builder().call_llvm("masked.store", [items.node.type, "ptr"], "void", *args)


@_intrinsic(generator.is_contiguous)
def _is_contiguous(array: Array) -> Flag:
    flat = visiting.simplified(array)[0]
    holds: Flag = True
    steps = arrays.dense(flat.memory, flat.shape).strides
    for length, stride, step in zip(flat.shape, flat.strides, steps, strict=True):
        holds = both(holds, either(equal(stride, step), equal(length, 1)))
    return either(holds, equal(array.size, 0))


@_intrinsic(generator.multiply_high)
def _multiply_high(a: Num, b: Num | np.uint64) -> Num:
    return Num(builder().emit(Op.MULTIPLY_HIGH, "i64", operand(a, UINT), operand(b, UINT)), UINT)


@_intrinsic(generator.next_word)
def _next_word(words: Array) -> Num:
    """One step of PCG64, whose 128-bit state and increment are in `words`."""
    low, high, step_low, step_high = map(words.get, range(4))
    factor_high, factor_low = map(np.uint64, divmod(generator.MULTIPLIER, 2**64))
    high = _multiply_high(low, factor_low) + low * factor_high + high * factor_low + step_high
    low = low * factor_low + step_low
    high = high + convert(low < step_low, UINT)
    words.put([0], low)
    words.put([1], high)
    return llvm_intrinsic("fshr", UINT, high ^ low, high ^ low, high >> 58)
