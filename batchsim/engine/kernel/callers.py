"""Calling a task's rules from a kernel: each gets the arguments that it names, and its result is
checked and stored. This is plain Python, which is compiled with the rule or run as it is."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Line, RuleError
from batchsim.compiler.lib.random import Generator, NumPyGenerator
from batchsim.compiler.marks import internal
from batchsim.engine.kernel.lane_access import fill_row, lossless
from batchsim.engine.kernel.lane_fields import VIEWED_STATE
from batchsim.engine.kernel.step import copy_fields, in_chunks
from batchsim.engine.rules import Rules, arguments_of, returning_line
from batchsim.engine.storage import float16
from batchsim.engine.storage.actions import AS_GIVEN, PYTHON_INT
from batchsim.engine.storage.layout import MOVER, Layout, part_column
from batchsim.support.actions import ActionForm
from batchsim.support.nesting import Nesting, Path, subscripts

BAD_START = "reset must set the fields of state, and return nothing"
BAD_OUTCOME = (
    "step must return (reward, terminated) or (reward, terminated, truncated): "
    "one number, then True or False (to report more, declare Info)"
)
BAD_FRAME = "observe must return a tuple of numbers or a flat array, or else fill the array out"
_BAD_OUTCOMES = (
    "step must return (rewards, terminated) or (rewards, terminated, truncated): "
    "one reward for all agents or one for each, then True or False"
)
_NUMBER = (int, float, np.number, np.bool_)


@internal
def reset_caller(rules: Rules, layout: Layout, default: type = Generator) -> Callable[[Any], None]:
    """`reset(lane)`."""
    call, line = caller(rules.reset, layout, "state", default), returning_line(rules.reset)

    def reset(lane: Any) -> None:
        if call(lane, None, None) is not None:
            raise RuleError(BAD_START, line)

    return reset


@internal
def step_caller(
    rules: Rules, layout: Layout, default: type = Generator
) -> Callable[[Any], tuple[Any, bool, bool]]:
    """`step(lane)`, which gives (reward, terminated, truncated); with agents, a reward for each."""
    call, outcome = caller(rules.step, layout, "state", default), outcome_reader(rules, layout)
    mover = _mover(rules, layout) if "agent" in arguments_of(rules.step) else None
    mirrors = in_chunks(mirrors_seen(rules, layout))

    def step(lane: Any) -> tuple[Any, bool, bool]:
        copy_fields(lane.info, lane.initial_info, mirrors)
        return outcome(call(lane, None if mover is None else mover(lane), None))

    return step


def mirrors_seen(rules: Rules, layout: Layout) -> list[str]:
    """Only a rule that takes `info` can see how a field that mirrors the state starts a step."""
    infos = layout.group("info") if "info" in arguments_of(rules.step) else ()
    return [each.name for each in infos if layout.find("state", each.name)]


@internal
def outcome_reader(rules: Rules, layout: Layout) -> Callable[[Any], tuple[Any, bool, bool]]:
    """`outcome(result)`, which checks what `step` has returned."""
    each_agent: Any = layout.column("lane.reward").shape
    cause, line = _BAD_OUTCOMES if each_agent else BAD_OUTCOME, returning_line(rules.step)

    def outcome(result: Any) -> tuple[Any, bool, bool]:
        if not (
            isinstance(result, tuple)
            and len(result) in (2, 3)
            and _shape(result[0]) in ((), each_agent)
            and all(isinstance(flag, int | np.integer | np.bool_) for flag in result[1:])
        ):
            raise RuleError(f"{cause}, not {result!r:.80}", line)
        for flag in result[1:]:
            if not isinstance(flag, bool | np.bool_):
                # With a whole reward, only this tells (terminated, reward) from the right order.
                if isinstance(result[0], bool | np.bool_):
                    raise RuleError(f"{cause}, not a flag and then a number", line)
                if flag != 0 and flag != 1:
                    raise ValueError(f"{cause}, not {flag} as a flag ({line})")
        reward = np.full(each_agent, result[0], np.float64) if each_agent else float(result[0])
        return reward, bool(result[1]), len(result) == 3 and bool(result[2])

    return outcome


@internal
def observe_caller(rules: Rules, layout: Layout, check_bounds: bool) -> Callable[[Any], None]:
    """`observe(lane)`, which fills in the lane's frames, its mask, and who is to move."""
    frames = [part_column("frame", key) for key in layout.keys]
    views = [viewer(rules.observe, layout, frames, check_bounds)]
    if rules.action_mask:
        views.append(viewer(rules.action_mask, layout, ["action_mask"], check_bounds))
    mover = _mover(rules, layout) if layout.takes_turns else None

    def observe(lane: Any) -> None:
        agent = None
        if mover is not None:
            agent = mover(lane) if lane.config.viewer == MOVER else lane.config.viewer
            lane.agent = agent
        for view in views:
            view(lane, agent)

    return observe


@internal
def _mover(rules: Any, layout: Any) -> Callable[[Any], int]:
    call, line = caller(rules.next_agent, layout, VIEWED_STATE), returning_line(rules.next_agent)
    count = layout.agents.count

    def mover(lane: Any) -> int:
        agent = call(lane, None, None)
        if not isinstance(agent, int | np.integer | np.bool_):
            raise RuleError(f"next_agent must return an integer, not {agent!r:.80}", line)
        if agent < 0 or agent >= count:
            raise ValueError(f"next_agent must return 0 to {count - 1}, not {agent} ({line})")
        return int(agent)

    return mover


@internal
def viewer(
    rule: FunctionType, layout: Layout, columns: list[str], check_bounds: bool
) -> Callable[[Any, Any], None]:
    """`view(lane, agent)`, which stores the parts of what `rule` shows in these `columns`."""
    call, line = caller(rule, layout, VIEWED_STATE), returning_line(rule)
    names = arguments_of(rule)
    together = layout.agents is not None and not layout.takes_turns
    nesting = Nesting(layout.column(f"lane.{name}").path for name in columns)
    fills_out, first_column = "out" in names, columns[0]
    row_axes = len(layout.column(f"lane.{first_column}").shape) - together
    in_place = fills_out and row_axes > 0 and ("agent" in names or not together)
    as_bits = [part_column("frame", key) for key in layout.float16_keys]
    in_place &= not (as_bits or nesting.is_nested)
    stores = [
        storer(name, path, together, check_bounds, name in as_bits, line)
        for name, path in zip(columns, nesting.paths, strict=True)
    ]
    count = layout.together if "agent" in names else 0
    pack, unpack = nester(nesting), unnester(nesting, line)

    def guarded(out: np.ndarray) -> np.ndarray:
        if out.dtype.kind == "f" or not check_bounds:
            return out
        return lossless(out, f"observation_space, of {out.dtype}, cannot hold a number put in out")

    def blank(lane: Any, column: str) -> np.ndarray:
        rows = getattr(lane, column)
        dtype = np.float64 if column in as_bits else rows.dtype
        return guarded(np.zeros(rows.shape[1:] if together else rows.shape, dtype))

    def show(lane: Any, agent: Any, row: Any) -> None:
        out: Any = None
        if in_place:
            out = guarded(getattr(lane, first_column)[row])
            if check_bounds:  # A task that is trusted with its indices also writes all of `out`.
                out[...] = 0
        elif fills_out:
            out = pack([blank(lane, column) for column in columns])
        result = call(lane, agent, out)
        if fills_out:
            if result is not None:
                raise RuleError(BAD_FRAME, line)
            if in_place:
                return
            result = out
        for store, part in zip(stores, unpack(result), strict=True):
            store(lane, row, part)

    def view(lane: Any, agent: Any) -> None:
        if together and count:
            for each in range(count):
                show(lane, each, each)
        else:
            show(lane, agent, ...)

    return view


@internal
def nester(nesting: Nesting, path: Path = ()) -> Callable[[Any], Any]:
    """`nesting.pack`, in the Python that compiles."""
    if path not in nesting.branches:
        place = nesting.paths.index(path)
        return lambda parts: parts[place]
    inner = [(step, nester(nesting, (*path, step))) for step in nesting.branches[path]]
    if isinstance(inner[0][0], str):
        return lambda parts: {key: pack(parts) for key, pack in inner}
    return lambda parts: tuple([pack(parts) for _, pack in inner])


@internal
def unnester(nesting: Nesting, line: Line, path: Path = ()) -> Callable[[Any], list[Any]]:
    """`unpack(observation)`, which gives its parts."""
    if path not in nesting.branches:
        return lambda value: [value]
    steps = nesting.branches[path]
    inner = [(step, unnester(nesting, line, (*path, step))) for step in steps]
    is_dict = isinstance(steps[0], str)
    wanted = f"a dict with the keys {steps}" if is_dict else f"a tuple of {len(steps)} items"
    place = f" for observation_space{subscripts(path)}" if path else ""

    def unpack(value: Any) -> list[Any]:
        if is_dict:
            fits = isinstance(value, dict) and all(key in value for key in steps)
        else:
            fits = isinstance(value, tuple | list) or _shape(value) not in (None, ())
        if not (fits and len(value) == len(steps)):
            raise RuleError(f"observe must return {wanted}{place}", line)
        return [part for step, unpack_one in inner for part in unpack_one(value[step])]

    return unpack


@internal
def storer(
    column: str, path: Path, together: bool, check_bounds: bool, as_bits: bool, line: Line
) -> Callable[[Any, Any, Any], None]:
    """`store(lane, row, value)`. `row` is one of the agents that act together, or `...` for all."""
    is_mask = column == "action_mask"
    rule = "action_mask" if is_mask else "observe"
    space = f"observation_space{subscripts(path)}"
    each = "True or False for each action" if is_mask else f"one number for each entry of {space}"
    bad_kind = BAD_FRAME if column == "frame" else f"{rule} must return {each}"

    def store(lane: Any, row: Any, value: Any) -> None:
        rows, given = getattr(lane, column), _shape(value)
        shape = rows.shape[1:] if together else rows.shape
        if given is None or (column == "frame" and not together and len(given) > len(shape) == 1):
            raise RuleError(bad_kind, line)
        is_for_all = together and row is ... and given == rows.shape
        if not (given == shape or is_for_all or (given == () and shape == (1,))):
            raise RuleError(f"{rule} must return {each}: {_size(shape)}, not {_size(given)}", line)
        holds_wide_integers = rows.dtype in (np.int64, np.uint64)
        if holds_wide_integers and isinstance(value, tuple | list) and len(given) == 1:
            for index, number in enumerate(value):  # One array of mixed types would be of floats.
                write(rows[row], (..., index), np.asarray(number))
        else:
            write(rows, row, float16.to_bits(np.asarray(value)) if as_bits else np.asarray(value))

    def write(rows: np.ndarray, row: Any, numbers: np.ndarray) -> None:
        if row is ... and (numbers.shape, numbers.dtype) == (rows.shape, rows.dtype):
            fill_row(rows, numbers)
            return
        rows[row] = numbers
        may_change = rows.dtype.kind != "f" and not np.can_cast(numbers.dtype, rows.dtype)
        if check_bounds and may_change and np.any(rows[row] != numbers):
            held = "a mask" if is_mask else space
            raise ValueError(
                f"{rule} returns a number that {held}, of {rows.dtype}, cannot hold ({line})"
            )

    return store


@internal
def _shape(value: Any) -> tuple[int, ...] | None:
    """None for what is not a number or an array of numbers."""
    if isinstance(value, _NUMBER):
        return ()
    if isinstance(value, tuple | list) and len(value):
        inner = _shape(value[0])
        is_array = inner is not None and all(_shape(item) == inner for item in value)
        return (len(value), *inner) if is_array else None  # type: ignore[misc]
    return value.shape if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else None


@internal
def _size(shape: tuple[int, ...]) -> Any:
    return shape if len(shape) > 1 else shape[0] if shape else 1


@internal
def _action_reader(layout: Layout) -> Callable[[Any], Any]:
    """`action(lane)`, which gives the action as the rule is to get it."""
    parts, axis = layout.column("lane.action").parts, layout.agent_axis
    if not parts:
        return lambda lane: lane.action
    converters = [_converter(part.dtype) for part in parts]
    if not parts[0].path:
        return lambda lane: converters[0](lane.action)
    form = ActionForm([part._replace(dtype="int64") for part in parts])
    pack = nester(form.nesting)
    places = [
        (entries.start, entries.stop, axis + part.shape, convert)
        for part, entries, convert in zip(parts, form.slices, converters, strict=True)
    ]

    def action(lane: Any) -> Any:
        flat = lane.action
        return pack(
            [
                convert(flat[..., start:stop].reshape(shape) if shape else flat[start])
                for start, stop, shape, convert in places
            ]
        )

    return action


@internal
def _converter(dtype: str) -> Callable[[Any], Any]:
    """`convert(value)`, which gives a number, or a new array, of the type that `dtype` names."""
    if dtype == AS_GIVEN:
        return lambda value: value.copy() if isinstance(value, np.ndarray) else value
    number = int if dtype == PYTHON_INT else np.dtype(dtype).type
    entry = np.int64 if dtype == PYTHON_INT else number
    return lambda value: value.astype(entry) if isinstance(value, np.ndarray) else number(value)


@internal
def caller(
    rule: FunctionType, layout: Layout, state: str, default: type = Generator
) -> Callable[[Any, Any, Any], Any]:
    """`call(lane, agent, out)`. `state` names the group that the rule gets as its state.

    `default` is the class of `rng`, unless the task has NumPy's streams.
    """
    names = arguments_of(rule)
    has_numpy_streams = layout.column("lane.stream").shape == (NumPyGenerator.WORDS,)
    generator = NumPyGenerator if has_numpy_streams else default
    action = _action_reader(layout)

    def argument(lane: Any, name: str, agent: Any, out: Any) -> Any:
        if name == "rng":
            return generator(lane.stream)
        if name == "action":
            return action(lane)
        if name == "state":
            return getattr(lane, state)
        if name == "max_episode_steps":
            return lane.config.limit
        return agent if name == "agent" else out if name == "out" else getattr(lane, name)

    def call(lane: Any, agent: Any, out: Any) -> Any:
        return rule(*[argument(lane, name, agent, out) for name in names])

    return call
