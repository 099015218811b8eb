"""Refusing what a task's author wrote that is legal Python, and that the engine would ignore."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from batchsim.compiler.frontend.inspection import names_used
from batchsim.engine.attributes import fixed_names, options_of
from batchsim.engine.declarations import declared_fields, is_built_in
from batchsim.engine.names import FIELD_CLASSES, GROUPS, RULE_ARGUMENTS
from batchsim.engine.near_misses import MAKES_OWN, meant_by
from batchsim.engine.reading import Uses, members_of, operations
from batchsim.engine.reserved import check_instance
from batchsim.engine.rules import function_of
from batchsim.engine.settings import Settings
from batchsim.engine.storage.fields import Uniform
from batchsim.engine.task import Agents, Task
from batchsim.tasks.rebinding import lost_results

_RESERVED = {name for name in (*vars(Task), *Task.__annotations__) if name[0] != "_"}
_RESERVED |= {*RULE_ARGUMENTS, "render"}
_FUNCTIONS = [*RULE_ARGUMENTS, "render", "__init__"]
_FUNCTIONS += sorted(n for n in _RESERVED - {*GROUPS} if inspect.isroutine(getattr(Task, n, None)))
_VALUES = [*sorted(Task.__annotations__.keys() - {"name"}), "take_turns", *MAKES_OWN]
# Too like ordinary words for a name that is only similar to mean anything.
_EXACT_ONLY = {"kept", "num_lanes", "agents", "take_turns", "__init__", *MAKES_OWN}
_RENAME = "If it is something of your own, rename it"


def refuse_oversights(task: Task, arguments: Mapping[str, Any] | None) -> None:
    """Check a new task, whose constructor got these `arguments`. None if they are not known."""
    if is_built_in(type(task)):
        check_instance(task)
        return
    review = _Review(task)
    _refuse(review.near_misses())  # First, since these explain why a reserved name is missing.
    check_instance(task)
    members = [value for owner in review.owners for value in owner.values()]
    _refuse(
        [
            *review.shadowed_fields(),
            *review.unread_fields(),
            *(review.overwritten() if arguments == {} else ()),
            *lost_results(task, members),
        ]
    )


def is_dropped(kind: type[Task], argument: str) -> bool:
    """Whether a task's constructor takes this argument, and never looks at it."""
    constructor = function_of(kind, "__init__")
    if constructor is None or is_built_in(constructor):
        return False
    code = constructor.__code__
    count = code.co_argcount + code.co_kwonlyargcount
    if argument not in code.co_varnames[:count]:  # Then it is among the **keywords.
        # Those may go anywhere, so only a near miss that no code names is known to be lost.
        known = [*declared_fields(kind.Params), "max_episode_steps", *MAKES_OWN]
        known += [*code.co_varnames[1:count], *(c for c in code.co_consts if isinstance(c, str))]
        if meant_by(argument, known):
            members = (value for base in kind.__mro__[:-1] for value in vars(base).values())
            uses = Uses(members)
            if not (uses.takes(argument) or uses.is_mentioned(argument)):
                return True
        argument = code.co_varnames[count + bool(code.co_flags & inspect.CO_VARARGS)]
    is_hidden = argument in code.co_cellvars or {"locals", "vars"} & {*names_used(code)}
    return not is_hidden and all(step[:2] != ("LOAD", argument) for step in operations(code))


def class_values(kind: type[Task]) -> dict[tuple[str, str], Any]:
    """What a task's State, Params and Tables classes hold now, by group and name."""
    return {
        (group, name): value
        for group in GROUPS
        for base in reversed(getattr(getattr(kind, group.title()), "__mro__", ()))
        for name, value in vars(base).items()
        if not name.startswith("__")
    }


def refuse_late_changes(task: Task, before: Mapping[tuple[str, str], Any]) -> None:
    """Refuse a constructor's `self.Params.x = ...` that came after `self.params` had its copy."""
    _refuse(
        f"{task.name}.__init__ sets {group.title()}.{name}, which is the class's and does not "
        f"reach this env: set self.{group}.{name}"
        for (group, name), value in class_values(type(task)).items()
        if value is not before.get((group, name))
        and not _same(value, getattr(getattr(task, group), name, None))
    )


def _refuse(sentences: Any) -> None:
    if found := list(dict.fromkeys(sentences)):
        raise TypeError("\n".join(found))


class _Review:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._label = task.name if isinstance(task.name, str) else type(task).__name__
        self._kinds = [kind for kind in type(task).__mro__[:-1] if not is_built_in(kind)]
        self.owners: list[Mapping[str, Any]] = [vars(task), *map(vars, self._kinds)]
        """What the user has written, with what overrides first."""
        self._fields = {name: declared_fields(getattr(task, name)) for name in FIELD_CLASSES}

    def near_misses(self) -> Iterator[str]:
        fields = {name for each in self._fields.values() for name in each}
        for place, name, value in self._written():
            if name in _RESERVED or name in fields:
                continue
            advice = self._advice(place, name, value)
            if advice and not (self._is_read(name) or self._uses.is_passed_on(name)):
                yield f"{self._label}.{name} is not used by batchsim. {advice} {_RENAME}"

    def shadowed_fields(self) -> Iterator[str]:
        """Attributes such as `self.gain`, which differ from the field that the rules read."""
        task = self._task
        for _, name, value in self._written():
            for holder in ("State", "Params", "Tables", "Options"):
                if name in _RESERVED or name not in self._fields[holder] or not _is_data(value):
                    continue
                group, declared = holder.lower(), self._fields[holder][name]
                field = self._value_of(holder, name)
                is_derived = not _same(field, declared) and self._uses.sets_field_too(name)
                # An attribute that the code reads may be a limit or a template for a state field.
                may_differ = holder == "State" or not _same(field, declared)
                if _same(field, value) or is_derived or (may_differ and self._is_read(name)):
                    continue
                if self._rules.owners_read(name) & {kind.__name__ for kind in self._kinds}:
                    continue
                mend = f"set self.{group}.{name} in __init__"
                if holder == "Options" or isinstance(value, Uniform):
                    mend = f"give it to {'reset' if holder == 'Options' else 'make'}"
                yield (
                    f"{task.name}.{name} is {value!s:.40}, and the rules read {group}.{name}, "
                    f"which is {field!s:.40}: {mend}. {_RENAME}"
                )

    def unread_fields(self) -> Iterator[str]:
        """Fields that nothing reads, and that are named like the time limit or a parent's field."""
        task = self._task
        for holder in ("Params", "Tables"):
            own = getattr(task, holder)
            inherited = {name for base in own.__mro__[1:-1] for name in declared_fields(base)}
            for name in sorted(self._fields[holder].keys() - inherited):
                meant = meant_by(name, ["max_episode_steps", *sorted(inherited)])
                if not meant or is_built_in(own) or self._uses.is_mentioned(name):
                    continue
                if meant in inherited:
                    advice = f"Did you mean {meant!r}?"
                elif _same(self._value_of(holder, name), task.max_episode_steps):
                    continue
                else:
                    advice = f"For a time limit, set {task.name}.max_episode_steps"
                yield f"nothing reads {task.name}.{holder}.{name}. {advice}"

    def overwritten(self) -> Iterator[str]:
        """A class's reserved attributes that only the constructor of one of its bases replaces."""
        task, kinds = self._task, type(self._task).__mro__
        for name in sorted(Task.__annotations__.keys() & vars(task).keys()):
            place = next((n for n, kind in enumerate(kinds) if name in vars(kind)), None)
            if place is None or kinds[place] not in self._kinds:
                continue
            assigns = [Uses(vars(kind).values()).is_assigned(name) for kind in kinds[:-1]]
            value = vars(kinds[place])[name]
            if any(assigns[: place + 1]) or not any(assigns) or value == vars(task)[name]:
                continue
            if not self._uses.is_read(name):
                base = kinds[assigns.index(True)].__name__
                yield (
                    f"{task.name}.{name} is {value!s:.40}, and {base} "
                    f"replaces it with {vars(task)[name]!s:.40}: set self.{name} in __init__, "
                    "after super().__init__()"
                )

    def _written(self) -> Iterator[tuple[int, str, Any]]:
        """(the owner's place, name, value) for each attribute that is in force."""
        seen = {"_names_read_in_body"}
        for place, owner in enumerate(self.owners):
            for name, value in list(owner.items()):
                if name not in seen and not (name.startswith("__") and _is_pythons(name)):
                    yield place, name, value
                seen.add(name)

    def _advice(self, place: int, name: str, value: Any) -> str | None:
        """What to write instead, if the attribute looks meant for the engine and has no effect."""
        task = self._task
        if value is None or (name == "render_mode" and name in options_of(type(task))):
            return None
        if name == "metadata" and isinstance(value, Mapping):
            is_lost = value.get("render_fps", task.render_fps) != task.render_fps
            return "For its render_fps, set the attribute render_fps." if is_lost else None
        if name == "seed" and _is_data(value):
            return "Give the seed to env.reset."
        if meant := self._meant(place, name, value):
            return None if self._agrees(meant, value) else _how_to_write(meant)
        if not _is_data(value):
            return None
        for holder in ("Params", "Tables"):
            meant = meant_by(name, self._fields[holder])
            if meant and not _same(self._value_of(holder, meant), value):
                return f"For that field, set self.{holder.lower()}.{meant} in __init__."
        # A built-in parent's options, and the constants of the env that it was ported from.
        is_inherited = any(is_built_in(kind) for kind in type(task).__mro__[:-2])
        if is_inherited and name in fixed_names(task):
            return f"Give {name} to __init__, or override the rule that is to differ."
        return None

    def _meant(self, place: int, name: str, value: Any) -> str | None:
        if isinstance(value, Agents):
            return "agents"
        is_function = inspect.isroutine(value) or hasattr(value, "py_func")
        known = FIELD_CLASSES if isinstance(value, type) else _FUNCTIONS if is_function else _VALUES
        meant = meant_by(name, known)
        if meant is None and "_" in name.strip("_"):  # As for `def max_steps` or `action_masks = `.
            meant = meant_by(name, [each for each in (*_FUNCTIONS, *_VALUES) if "_" in each[1:-2]])
        if meant is None:
            undefined = [each for each in known if not self._defines(len(self.owners), each)]
            return meant_by(name, [each for each in undefined if each not in _EXACT_ONLY], True)
        if meant == "__init__":
            is_called = name == "__post_init__" and hasattr(self._task, "__dataclass_fields__")
            return None if is_called or self._defines(len(self.owners), meant) else meant
        # Beside the reserved name, or overridden by it, the other is something else.
        return None if name != meant and self._defines(place + 1, meant) else meant

    def _defines(self, owners: int, name: str) -> bool:
        return any(owner.get(name) is not None for owner in self.owners[:owners])

    def _agrees(self, meant: str, value: Any) -> bool:
        """Whether the setting has this value anyway."""
        task, agents = self._task, self._task.agents
        if meant == "agents" and not isinstance(value, Agents):
            count = len(value) if isinstance(value, list | tuple) else value
            return _same(count, getattr(agents, "count", 1))
        if meant == "take_turns":
            return _same(value, getattr(agents, "take_turns", False))
        actual = getattr(Settings, meant) if meant in MAKES_OWN else getattr(task, meant, None)
        if _is_data(value) or _is_data(actual):
            return _same(value, actual)
        return bool(value == actual)

    def _value_of(self, holder: str, name: str) -> Any:
        declared = self._fields[holder][name]
        if holder == "Options":
            return declared
        return getattr(getattr(self._task, holder.lower()), name, declared)

    def _is_read(self, name: str) -> bool:
        in_bodies = (vars(kind).get("_names_read_in_body", ()) for kind in self._kinds)
        return any(name in names for names in in_bodies) or self._uses.is_read(name)

    @cached_property
    def _uses(self) -> Uses:
        return Uses(value for _, value in members_of(self._task))

    @cached_property
    def _rules(self) -> Uses:
        return Uses(function_of(self._task, name) for name in RULE_ARGUMENTS)


def _how_to_write(meant: str) -> str:
    if meant in MAKES_OWN:
        return f"Give {meant} to make, as a keyword."
    if meant in ("agents", "take_turns"):
        return "Did you mean 'agents', as in agents = batchsim.Agents(2, take_turns=False)?"
    return f"Did you mean {meant!r}?"


def _is_pythons(name: str) -> bool:
    """Whether a name with two underscores is none of the slips that `__init__` suffers."""
    return name == "__init__" or meant_by(name, ["__init__"]) is None


def _is_data(value: Any) -> bool:
    """Whether a field could be given this."""
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return isinstance(value, int | float | np.number | np.bool_ | np.ndarray | Uniform)


def _same(a: Any, b: Any) -> bool:
    try:
        return np.array_equal(a, b) or np.array_equal(a, b, equal_nan=True)
    except (TypeError, ValueError):  # It is no array of numbers.
        return False
