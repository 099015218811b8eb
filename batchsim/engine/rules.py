"""Finding a task's rules, and refusing those that cannot be called as they are written."""

import inspect
from types import FunctionType
from typing import Any, NamedTuple

from batchsim.compiler.errors import Line, RuleError
from batchsim.compiler.frontend.screening import instructions
from batchsim.engine.task import Task, rule_arguments
from batchsim.support.checks import suggestion


class Rules(NamedTuple):
    """Plain functions. The last two may be None."""

    reset: Any
    step: Any
    observe: Any
    action_mask: Any
    next_agent: Any

    @classmethod
    def of(cls, task: Task) -> "Rules":
        takes_turns = task.agents is not None and task.agents.take_turns
        if _is_defined(task, "next_agent") and not takes_turns:
            raise TypeError(
                f"{task.name}.next_agent is the rule for agents that take turns: "
                "set agents = batchsim.Agents(count, take_turns=True), or rename it"
            )
        reset, step, observe = (_rule(task, name) for name in ("reset", "step", "observe"))
        action_mask = _rule(task, "action_mask") if _is_defined(task, "action_mask") else None
        next_agent = _rule(task, "next_agent") if takes_turns else None
        return cls(reset, step, observe, action_mask, next_agent)


def arguments_of(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def returning_line(rule: FunctionType) -> Line:
    """The line of the rule's `return` if it has just one, else that of its `def`."""
    lines = {line for step, line in instructions(rule) if step.opname.startswith("RETURN_")}
    return lines.pop() if len(lines) == 1 else Line.of(rule.__code__)


def function_of(task: Task | type[Task], name: str) -> FunctionType | None:
    """The plain function behind a method, a static method or an `@njit` function."""
    function = inspect.getattr_static(task, name, None)
    function = getattr(function, "__func__", function)
    function = getattr(function, "py_func", function)
    return function if isinstance(function, FunctionType) else None


def _is_defined(task: Task, name: str) -> bool:
    """A subclass sets an optional rule to None to go without the one that it inherits."""
    return inspect.getattr_static(task, name, None) is not None


def _rule(task: Task, name: str) -> FunctionType:
    function, allowed = function_of(task, name), rule_arguments(task, name)
    if function is None:
        found = inspect.getattr_static(task, name, None)
        instead = "" if found is None else f", not {found!r:.80}"
        raise TypeError(f"{task.name} needs a function {name}({', '.join(allowed)}){instead}")
    line = Line.of(function.__code__)
    for argument, parameter in inspect.signature(function).parameters.items():
        if argument in ("self", "cls"):
            raise RuleError(
                f"{task.name}.{name} is compiled for one lane and takes no {argument}: "
                "keep what changes in State, settings in Params, and sizes in Tables",
                line,
            )
        if argument not in allowed or parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            hint = suggestion(argument, allowed)
            if argument == "agent" and not task.agents:
                hint = "Give the task several, as in agents = batchsim.Agents(2)"
            elif argument == "rng":
                hint = "It also runs between steps: draw in reset and step, and keep that in State"
            raise RuleError(f"{task.name}.{name} cannot take {str(parameter)!r}. {hint}", line)
    if arguments_of(function) != tuple(inspect.signature(function).parameters):
        raise RuleError(f"{task.name}.{name} must be a plain function, with no decorator", line)
    return function
