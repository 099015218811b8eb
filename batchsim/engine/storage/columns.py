"""The columns that a task needs, each with a row of its initial values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchsim.compiler.lib.random import Generator, NumPyGenerator
from batchsim.engine.declarations import (
    declared_fields,
    numpy_fields,
    object_fields,
    refuse_object,
    typed_as,
)
from batchsim.engine.storage import float16
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.actions import Actions
from batchsim.engine.storage.layout import PARAM, PER_CALL, PER_LANE, SHARED, Column, part_column
from batchsim.engine.storage.observations import Part
from batchsim.engine.storage.outputs import Output, Outputs
from batchsim.engine.task import Task, state_objects
from batchsim.support.checks import as_array, known_names

Declared = Iterator[tuple[Column, np.ndarray]]


def engine_columns(
    task: Task, actions: Actions, outputs: Outputs, config: Mapping[str, int]
) -> Declared:
    agents = task.agents
    each_agent = (agents.count,) if agents else ()
    each_turn = each_agent if agents and agents.take_turns else ()
    yield _lane("elapsed", np.int32)
    yield _lane("ended", np.uint8)
    yield _lane("seed", np.uint64)
    generator = NumPyGenerator if task.numpy_streams else Generator
    yield _lane("stream", np.uint64, (generator.WORDS,))
    yield _lane("redraw_stream", np.uint64)
    # The newest frame's place in the ring. With turns, -1 until the agent has seen one.
    yield _lane("newest", np.int32, each_turn if config["stack"] > 1 else ())
    varying = len(actions.row_shape) if task.sizes_vary else 0
    for name in ("given", "action"):  # Before and after rescaling.
        column, row = _lane(name, actions.dtype, actions.row_shape, at.ACTIONS, varying)
        yield column._replace(parts=actions.parts), row
    parts = {part.key: part for part in outputs.frame.parts}
    for position, output in enumerate(outputs.all, at.ACTIONS + 1):
        if output.role == "observation":
            yield from _part_columns(task, parts[output.name], output, position, config["stack"])
        elif output.role != "info":
            name = f"final_{output.role}" if output.final else output.role
            yield _lane(name, output.dtype, output.shape, position)
    shared = {
        **config,
        **actions.config,
        **({"viewer": at.MOVER} if each_turn else {}),
        "redraw_slots": np.zeros(0, np.int64),
        "redraw_bounds": np.zeros((0, 2)),
        "faults": np.zeros((0, 2), np.int64),
    }
    for name, setting in shared.items():
        value = np.asarray(setting)
        yield Column("config", name, value.dtype.name, (None,) * value.ndim, SHARED), value


def task_columns(task: Task, outputs: Outputs, floats: str) -> Declared:
    groups: list[tuple[str, type, dict[str, Any], str]] = [
        ("state", task.State, vars(task.state), PER_LANE),
        ("params", task.Params, vars(task.params), PARAM),
        ("tables", task.Tables, vars(task.tables), SHARED),
        ("options", task.Options, {}, SHARED),
        ("info", task.Info, {}, PER_CALL),
    ]
    for group, holder, replaced, storage in groups:
        fields, numpys = declared_fields(holder), numpy_fields(holder)
        objects = state_objects(task) if group == "state" else {}
        known_names(f"{holder.__name__} field", replaced, fields | objects)
        if group != "state" and (odd := object_fields(holder).keys() - fields.keys()):
            refuse_object(f"{holder.__qualname__}.{min(odd)}", object_fields(holder)[min(odd)])
        for name, declared in fields.items():
            if name in objects:
                continue
            is_number, label = declared.ndim == 0, f"{holder.__name__}.{name}"
            value = as_array(label, replaced.get(name, declared))
            if is_number and value.ndim and group != "params":
                raise TypeError(f"{label} is declared as a number, not an array")
            value = typed_as(label, value, declared.dtype if is_number else value.dtype)
            if group == "info" and name in state_objects(task):
                raise TypeError(f"{label} cannot mirror State.{name}, which holds no numbers")
            mirrored = (
                np.shape(getattr(task.state, name, value)) if group == "info" else value.shape
            )
            if mirrored != value.shape:
                raise TypeError(f"{label} mirrors State.{name}, and must have its shape {mirrored}")
            vary = task.sizes_vary
            dims = () if is_number else tuple(None if vary else n for n in value.shape)
            narrowed = group in ("state", "params") and value.dtype == np.float64
            dtype = floats if narrowed else value.dtype.name
            kind = PER_LANE if storage == PARAM and dims else storage
            position = at.ACTIONS + 1 + outputs.place("info", name) if group == "info" else -1
            yield Column(group, name, dtype, dims, kind, position, is_numpys=name in numpys), value
            if group in ("state", "info") and not (group == "state" and name in task.kept):
                yield Column(f"initial_{group}", name, dtype, dims, SHARED), value


def _part_columns(task: Task, part: Part, output: Output, position: int, depth: int) -> Declared:
    """The columns of one part of an observation: the output, the latest frame, and the stack."""
    agents = task.agents
    together, each_agent = (agents.axis, (agents.count,)) if agents else ((), ())
    varying = len(part.shape) if task.sizes_vary else 0
    dtype = float16.BITS if part.dtype == "float16" else part.dtype

    def column(name: str, leading: tuple[int, ...], place: int = -1) -> tuple[Column, np.ndarray]:
        shape = (*leading, *part.shape) or (1,)  # Always an array, which a rule's result can fill.
        made, row = _lane(part_column(name, part.key), dtype, shape, place, varying)
        return made._replace(path=part.path), row

    yield column("final" if output.final else "observation", (*together, depth), position)
    if not output.final:
        yield column("frame", together, position)  # Without a stack, it is the output itself.
        yield column("ring", (*each_agent, depth if depth > 1 else 0))


def _lane(
    name: str, dtype: Any, shape: tuple[int, ...] = (), position: int = -1, varying: int = 0
) -> tuple[Column, np.ndarray]:
    """The sizes of the last `varying` axes are left out of the compiled code."""
    dims = shape[: len(shape) - varying] + (None,) * varying
    storage = PER_LANE if position < 0 else PER_CALL
    is_numpys = np.dtype(dtype).kind == "f"  # As a Box's action is.
    column = Column("lane", name, np.dtype(dtype).name, dims, storage, position, -1, is_numpys)
    return column, np.broadcast_to(np.zeros((), dtype), shape)
