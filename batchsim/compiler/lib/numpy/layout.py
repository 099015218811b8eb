"""The order of an array's items in memory, which decides whether `ravel` and its like give a view.

A new array lies as NumPy's would. Where that is not known, its order is *open*: it lies in C's
order, and a rule is refused if it could tell the difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Space
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.arithmetic import both, either, equal
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import Flag, Num, Size

Order = list[int] | None
"""The axes from the outermost to the innermost, or None if that is open."""


def is_open(array: Array) -> bool:
    seen, pending = set(), [array.memory]
    while pending:
        seen.add(memory := pending.pop())
        pending += memory.sources - seen
    return any(memory.is_rearranged for memory in seen)


def _long_axes(shape: Sequence[Size]) -> list[int]:
    return [axis for axis, length in enumerate(shape) if not is_same(length, 1)]


def allocate(shape: Sequence[Size], dtype: np.dtype, order: Order) -> Array:
    if order is None:
        result = arrays.allocate(shape, dtype)
        result.memory.is_rearranged = len(_long_axes(shape)) > 1
        return result
    stored = arrays.allocate([shape[axis] for axis in order], dtype)
    return stored.transposed([order.index(axis) for axis in range(len(shape))])


def copy(array: Array, order: Order, dtype: np.dtype | None = None) -> Array:
    result = allocate(array.shape, array.dtype if dtype is None else dtype, order)
    axes = order or range(array.ndim)  # Visited as it lies.
    visiting.copy_into(result.transposed(axes), array.transposed(axes))
    return result


def kept_order(models: Sequence[Array], ndim: int, skips_repeats: bool = True) -> Order:
    """NumPy's order "K" for a result of `ndim` axes. Where the models disagree, C's order wins.

    With `skips_repeats`, an axis whose stride is 0 has no say, as in a ufunc.
    """
    votes: list[dict[int, int]] = []
    for model in models:
        axes = _long_axes(model.shape)
        axes = [n for n in axes if not (skips_repeats and is_same(model.strides[n], 0))]
        steps = [model.strides[axis] for axis in axes]
        if len(axes) < 2:
            continue
        if len(axes) == 2 and is_same(steps[1], 1) and not is_static(steps[0]):
            steps = [1, 1]  # No stride is smaller.
        if is_open(model) or not is_static(*steps):
            return None
        votes.append({n + ndim - model.ndim: abs(x) for n, x in zip(axes, steps, strict=True)})
    inward: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(inward)
        for earlier, other in reversed(list(enumerate(inward))):
            verdicts = [each[axis] < each[other] for each in votes if {axis, other} <= each.keys()]
            if not all(verdicts):
                break
            place = earlier if verdicts else place
        inward.insert(place, axis)
    return inward[::-1]


def named_order(name: object, models: Sequence[Array], ndim: int, is_copy: bool = False) -> Order:
    """For NumPy's argument `order`."""
    if name is None or name == "K":
        return kept_order(models, ndim, skips_repeats=not is_copy)
    return list(range(ndim))[:: 1 if letter(name, *models) == "C" else -1]


def letter(name: object, *models: Array) -> str:
    """Either "C" or "F". The orders "A" and "K" must come to the same, beyond doubt."""
    if not isinstance(name, str) or name not in ("C", "F", "A", "K"):
        raise Unsupported("order must be 'C', 'F', 'A' or 'K'")
    if name in "CF":
        return name
    if all(is_contiguous(model) is True and not is_open(model) for model in models):
        return "C"
    if all(is_contiguous(turned(model)) is True and not is_open(model) for model in models):
        return "F"
    raise Unsupported(f"order {name!r} needs an array that is known to be contiguous")


def turned(array: Array) -> Array:
    """`array.T`."""
    return array.transposed(range(array.ndim)[::-1])


def is_evenly_spaced(array: Array, step: Size) -> Flag:
    """Whether each item, in C's order, lies `step` after the one before."""
    (flat,), fits = visiting.simplified(array), True
    if flat.ndim == 1 and is_same(flat.strides[0], step):
        return True
    for length, stride in zip(flat.shape[::-1], flat.strides[::-1], strict=True):
        fits, step = both(fits, either(equal(length, 1), equal(stride, step))), step * length
    return either(fits, equal(flat.size, 0))


def is_contiguous(array: Array) -> Flag:
    return is_evenly_spaced(array, 1)


def flat_copy(array: Array, shape: Sequence[Size]) -> Array:
    """A new array of this shape, with the same items in C's order."""
    return arrays.dense(visiting.copy(array).memory, shape)


def doubtful_copy(array: Array, shape: Sequence[Size]) -> Array:
    """`flat_copy`, where NumPy may give a view. A write that would show which is refused."""
    result = in_open_order(flat_copy(array, shape))
    trace().note_copy(result.memory, array.memory)
    return replace(result, read_only=array.read_only)


def view_or_copy(
    array: Array,
    shape: Sequence[Size],
    is_view: Flag,
    view: Callable[[], Array],
    copy: Callable[[Array, Sequence[Size]], Array] = flat_copy,
) -> Array:
    """`view()` where `is_view`, and otherwise a `copy` of this shape.

    If that depends on the lane, a copy serves for both until a write would show it.
    """
    now = trace()
    if is_open(array) and _long_axes(array.shape):
        return doubtful_copy(array, shape)
    may_guess = (
        array.memory.space is not Space.POINTER and now.site not in now.findings.by_reference
    )
    if isinstance(is_view, Num) and may_guess:
        return doubtful_copy(array, shape)
    return control.branch(is_view, view, lambda: copy(array, shape))


@intrinsic()
def in_open_order(result: Any) -> Any:
    """For a new array that NumPy may lay out otherwise."""
    if isinstance(result, Array):
        result.memory.is_rearranged = True
    return result


def are_in_c_order(*inputs: object) -> bool:
    models = [x for x in inputs if isinstance(x, Array)]
    return all(kept_order([x], x.ndim) == list(range(x.ndim)) for x in models) and all(
        x.flags.c_contiguous for x in inputs if isinstance(x, np.ndarray)
    )


@intrinsic()
def ordered_like(result: Any, *inputs: object) -> Any:
    """For a new array that NumPy gives in C's order if all these inputs have that order."""
    if not isinstance(result, Array):
        return result
    if is_contiguous(result) is not True or result.memory.sources or result.read_only:
        result = visiting.copy(result)
    result.memory.is_rearranged = len(_long_axes(result.shape)) > 1 and not are_in_c_order(*inputs)
    return result
