"""The last layer: from the heads' draws to the actions that an env takes.

A draw is scaled and clipped into the action space, and rounded where that holds integers. An absent
item takes the action nearest to 0, and all items' actions are scaled down to any budget. Losses are
on draws, so there is no backward pass.
"""

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Doubles,
    Int,
    Ints,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    minimum,
    when,
    where,
)
from batchsim.compiler.staging.values import elementwise
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.inputs import Inputs
from batchsim.support.actions import ActionForm

_SHORT_OF_ONE = 1 - 2.0**-20  # So that a budget still holds once actions are float32, and summed.


class ActionLimits(Record):
    size: Int  # The entries of an action, over all items.
    parts: Int  # Those of one item.
    box: Doubles  # (4, size), as `Inputs.box` gives it.
    rounded: Bytes  # (size,)
    numbers: Int  # In an observation.
    present: Ints  # For each item, which number is 0 while it is absent. Or None.
    budget: Real  # Or infinity.


def limits_of(inputs: Inputs) -> ActionLimits:
    return ActionLimits(
        size=inputs.spaces.low.size,
        parts=len(inputs.choices),
        box=inputs.box(),
        rounded=inputs.spaces.rounded,
        numbers=inputs.spaces.numbers,
        present=inputs.present,
        budget=inputs.budget or np.inf,
    )


def forward(limits: ActionLimits, numbers: Pointer, count: Value, rows: Pointer) -> None:
    """Turn `count` float64 `rows` of draws into actions, in place. `numbers` are what each saw."""
    size = limits.size
    for entry in loop(size):
        centre, radius, low, high = (limits.box[row * size + entry] for row in range(4))
        for place in loop(entry, count * size, size):
            rows[place] = minimum(maximum(centre + radius * rows[place], low), high)
        with when(limits.rounded[entry] != 0):
            for place in loop(entry, count * size, size):
                rows[place] = elementwise("rint")(rows[place])
        with when(limits.present.address != 0):
            flags = numbers + limits.present[entry // limits.parts]
            idle = minimum(maximum(low, 0.0), high)
            for index in loop(count):
                place = index * size + entry
                rows[place] = where(flags[index * limits.numbers] == 0, idle, rows[place])
    with when(limits.budget < np.inf):
        for first in loop(0, count * size, size):
            spent = Variable(constant(0.0, np.float64))
            for place in loop(first, first + size):
                spent.value += abs(rows[place])
            share = minimum(limits.budget * _SHORT_OF_ONE / spent.value, 1.0)
            for place in loop(first, first + size):
                rows[place] *= share


def export(graph: Graph, inputs: Inputs, numbers: Tensor, draws: Tensor) -> Tensor:
    """`forward`, from draws (B, size) to flat actions (B, size)."""
    spaces, (centre, radius, low, high) = inputs.spaces, inputs.box()
    if spaces.discrete:
        actions = graph("Add", draws, graph.constant("low", spaces.low.ravel().astype(np.int64)))
    else:
        actions = graph("Mul", draws, graph.constant("radius", radius))
        actions = graph("Add", actions, graph.constant("centre", centre))
        actions = graph.clip(actions, graph.constant("low", low), graph.constant("high", high))
    if spaces.rounded.any():
        rounded = graph.constant("rounded", spaces.rounded)
        actions = graph("Where", rounded, graph("Round", actions), actions)
    if inputs.present is not None:
        flags = graph.constant("present", np.repeat(inputs.present, len(inputs.choices)))
        idle = np.clip(0, low, high).astype(np.int64 if spaces.discrete else np.float32)
        absent = graph("Equal", graph("Gather", numbers, flags, axis=1), 0.0)
        actions = graph("Where", absent, graph.constant("idle", idle), actions)
    if inputs.budget:
        budget = graph.constant("budget", np.array([inputs.budget * _SHORT_OF_ONE]))
        spent = graph("Max", graph("ReduceSum", graph("Abs", actions), [1]), budget)
        actions = graph("Mul", actions, graph("Div", budget, spent))
    return actions


def export_parts(graph: Graph, form: ActionForm, flat: Tensor) -> list[Tensor]:
    """The parts of flat actions, each with the shape and dtype of its space."""
    parts = []
    for index, (part, entries) in enumerate(zip(form.parts, form.slices, strict=True)):
        own = flat
        if form.is_nested:
            places = graph.constant(f"entries{index}", np.arange(entries.start, entries.stop))
            own = graph("Gather", flat, places, axis=1)
        parts.append(graph("Reshape", graph("Cast", own, to=part.dtype), [-1, *part.shape]))
    return parts
