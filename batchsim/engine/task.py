"""The task contract: the rules for one lane, in plain Python. docs/tasks.md is its manual."""

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.compiler.lib.random import Generator
from batchsim.compiler.marks import namespace
from batchsim.engine.declarations import declared_fields, is_built_in, is_object, object_fields
from batchsim.engine.items import Items
from batchsim.engine.names import RULE_ARGUMENTS
from batchsim.engine.notes import PolicyNotes
from batchsim.engine.reading import names_read_in_body
from batchsim.engine.sealing import refuse_if_sealed
from batchsim.support.checks import flag, integer
from batchsim.support.infos import InfoEntry

Rng = Generator
_LONGEST_OPTION = 100_000  # Characters. Anything longer is data rather than an option.


@dataclass(frozen=True)
class Agents:
    """As a task's `agents`: `count` agents, who act together or else `take_turns`."""

    count: int
    take_turns: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", integer("the count of Agents", self.count))
        object.__setattr__(self, "take_turns", flag("take_turns", self.take_turns))

    @property
    def axis(self) -> tuple[int, ...]:
        """What observations, masks and actions have after their lanes' axis: (A,), or nothing."""
        return () if self.take_turns else (self.count,)


class Validation(NamedTuple):
    """Data that `train_ppo` keeps back. It returns the policy that scores best there."""

    training: Mapping[str, Any]
    """The options of `make` for the env to train on."""
    held_back: Mapping[str, Any]
    """And for the env to score on."""
    steps: int
    """How many each of its lanes plays, always from the same seeds."""
    lanes: int = 1
    score: Callable[[np.ndarray], float] = lambda rewards: rewards.sum(axis=0).mean()
    """Of the greedy policy's rewards, (steps, lanes). Higher is better."""
    every: int = 20_000
    """Training steps between two scores."""
    patience: int = 10
    """Training stops after this many scores in a row that are not the best."""
    margin: float = 0.0
    """By how much a policy must beat the untrained one to replace it."""


@namespace
class Task:
    """Subclass this, declare fields, and write `reset`, `step` and `observe` for one lane.

    The rules take no `self`. Each names the arguments that it needs:

    - `reset(state, params, tables, rng, options, seed)` fills in `state`.
    - `step(state, params, tables, rng, action, info, max_episode_steps)` changes `state` and
      `info`, and returns `reward, terminated` or `reward, terminated, truncated`.
    - `observe(state, params, tables, out)` returns the observation, or fills `out`.
    - Optionally, `action_mask(state, params, tables)` returns a boolean for each action.

    With `agents`, `observe` and `action_mask` may also take `agent`, and `step` returns one reward
    for all or one for each. Where agents take turns, `next_agent(state, params, tables)` returns
    who is to move, and `step` may take that `agent` too.

    Any other function may start with `self`, `state`, `params` and `tables`. It is plain Python,
    which `env.call` calls for each lane. One named `render` returns uint8 (height, width, 3).

    Every name that is described here is reserved: `make` refuses another kind of value for it, and
    a misspelling or another library's name for it that the task's own code does not read.

    Fields are declared in nested classes, as `x: float`, `lives: int = 3` or `grid = np.zeros(9)`.
    `__init__` may replace their values through `self.state`, `self.params` and `self.tables`.
    A field whose name starts with an underscore is private to the task.
    """

    class State:
        """What changes during an episode. Every episode starts from the declared values.

        Beside numbers and arrays it may hold lists that start empty, dicts, strings and objects.
        """

    class Params:
        """Settings that may differ between lanes. Rules only read them."""

    class Tables:
        """Numbers and arrays stored once for all lanes. Rules only read them."""

    class Options:
        """What `env.reset(options=...)` accepts. An autoreset uses the declared values."""

    class Info:
        """What a step reports. A field starts each step as declared, or mirrors one of State."""

    name: str = "Task"
    """In messages, snapshots and saved policies. By default it is the class's name."""
    observation_space: gymnasium.Space
    """Of one agent: a Box, Discrete, MultiDiscrete or MultiBinary, or Dicts and Tuples of those."""
    action_space: gymnasium.Space
    """Of one agent: any space that `observation_space` can be."""
    agents: Agents | None = None
    """Set where a lane has several agents."""
    max_episode_steps: int | None = None
    """Episodes are truncated after this many steps, unless `make` is given another limit."""
    render_fps: int = 30
    """Frames a second in a video."""

    numpy_streams: bool = False
    """Whether every draw of `rng` equals that of `np.random.default_rng(lane_seed)`."""
    kept: tuple[str, ...] = ()
    """State fields that last from one episode to the next, until a reset with a seed."""
    added_fields: tuple[str, ...] = ()
    """State and Params fields that older snapshots lack. There they take the declared value."""
    num_lanes: int | None = None
    """Set where the task itself describes each lane. It then decides `num_envs`."""
    allows_nan_actions: bool = False
    """Whether NaN in a Box action reaches `step`. Infinity never does."""
    numpy_actions: bool = False
    """Internal. Whether `action` is as SyncVectorEnv gives it: of NumPy types, and writable."""
    allows_float32_state: bool = True
    """Whether `make` accepts `state_dtype="float32"`."""
    check_bounds: bool = True
    """Whether compiled rules check their indices and arithmetic, rather than trust them."""
    sizes_vary: bool = False
    """Compile once for arrays of any size. By default sizes are constants, which is faster."""
    ppo_preset: Mapping[str, Any] = MappingProxyType({})
    """The task's defaults for `train_ppo`: any of its settings, and `total_steps`."""

    _names_read_in_body = ()  # type: tuple[str, ...]

    @cached_property
    def state(self) -> Any:
        """The values that every episode starts from. `__init__` may replace them."""
        values = _declared_values(self.State)
        vars(values).update(copy.deepcopy(object_fields(self.State)))
        return values

    @cached_property
    def params(self) -> Any:
        """The parameters' defaults. `__init__` may replace them."""
        return _declared_values(self.Params)

    @cached_property
    def tables(self) -> Any:
        """The tables. `__init__` may replace them, also with arrays of other shapes."""
        return _declared_values(self.Tables)

    def __init__(self) -> None:
        """A subclass's arguments here are its options in `make`."""

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_if_sealed(self, name)
        super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        # Python keeps no trace of a class's body, and `make` asks which attributes were used there.
        if not is_built_in(cls):
            cls._names_read_in_body = names_read_in_body(cls, inspect.currentframe())

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        """Raise ValueError to refuse the State and Params `values`, before they take effect."""

    def validate_options(self, options: Mapping[str, Any]) -> None:
        """Raise ValueError to refuse these reset options."""

    def actions_by_label(self, actions: Any) -> Any:
        """Put actions that carry labels, as a DataFrame does, in order. Others stay as they are."""
        return actions

    def signature(self) -> dict[str, Any]:
        """JSON values that a policy trained on this task depends on."""
        return {}

    def env_attributes(self) -> Mapping[str, Callable[[Mapping[str, np.ndarray]], Any]]:
        """Read-only attributes for this task's envs. One named `seeds` replaces the env's own.

        Each is a function of all the lanes' State and Params values, as `validate` gets them.
        """
        return {}

    def info_entries(self) -> Mapping[str, InfoEntry]:
        """Internal. The Info fields that are reported under other keys than their names.

        A field that serves as a mask is not reported itself.
        """
        return {}

    def policy_notes(self) -> PolicyNotes:
        """Internal. What a policy trained on this task is to remember of the task's data."""
        return PolicyNotes()

    def like_items(self) -> Items | None:
        """Ask `train_ppo` for one small network, shared by the task's many like items."""
        return None

    @classmethod
    def training_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options` for `make`, with whatever training adds by default."""
        return dict(options)

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options` as a policy's file is to hold them. Any that is not short JSON is left out."""
        return dict(options)

    @classmethod
    def check_resume(cls, signature: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        """Raise ValueError if a run saved with this `signature` needs more than these `options`."""

    @classmethod
    def validation_plan(cls, options: Mapping[str, Any]) -> Validation | None:
        """How training with these `options` keeps data back to stop by, if it does."""
        return None


def state_objects(task: Task) -> dict[str, Any]:
    """The fields of State that are no numbers or arrays, with the values that they start from.

    One that is declared as an empty list is an array after all, if `__init__` gives it numbers.
    """
    objects, numeric = object_fields(task.State), declared_fields(task.State)
    values = {name: getattr(task.state, name, value) for name, value in objects.items()}
    return {k: v for k, v in values.items() if k not in numeric or is_object(v)}


def rule_arguments(task: Task, rule: str) -> tuple[str, ...]:
    """The arguments that a rule may ask for, by name and in any order."""
    agents = task.agents
    knows_agent = agents and (
        rule in ("observe", "action_mask") or (rule == "step" and agents.take_turns)
    )
    return RULE_ARGUMENTS[rule] + (("agent",) if knows_agent else ())


def stored_arguments(
    task: Task | type[Task], options: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The `options` that a file can hold, as it would give them back, and the others' names."""
    kept = {}
    for name, value in task.stored_options(options).items():
        with suppress(TypeError, ValueError):
            if len(text := json.dumps(value)) <= _LONGEST_OPTION:
                kept[name] = json.loads(text)
    return kept, tuple(name for name in options if name not in kept)


def note_arguments(task: Task, arguments: Mapping[str, Any]) -> None:
    """Keep what a file can hold of the `arguments` of a new task's constructor."""
    if arguments:
        vars(task)["_arguments_noted"] = stored_arguments(task, arguments)


def noted_arguments(task: Task) -> tuple[dict[str, Any], tuple[str, ...]]:
    """As `stored_arguments` gives them. They are not known where the caller built the task."""
    return vars(task).get("_arguments_noted", ({}, ()))


def run_check(task: Task, hook: str, values: Mapping[str, Any]) -> None:
    """Call `validate` or `validate_options`, which can neither change values nor return others."""
    result = getattr(task, hook)(MappingProxyType(values))
    if result is False or result is np.False_:
        raise ValueError(f"{task.name}.{hook} returned False for these values")
    if not (result is None or result is True or result is np.True_):
        raise TypeError(
            f"{task.name}.{hook} must raise ValueError to refuse, and return nothing, "
            f"not {result!r:.80}"
        )


def _declared_values(holder: type) -> SimpleNamespace:
    """Copies, so that what one task's `__init__` writes into an array reaches no other task."""
    return SimpleNamespace(**{k: v.copy()[()] for k, v in declared_fields(holder).items()})
