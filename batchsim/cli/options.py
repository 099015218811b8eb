"""Flags that several commands share: the task, NAME=VALUE pairs, and the env that they make."""

import argparse
import ast
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gymnasium import registry

from batchsim.engine.env import BatchEnv
from batchsim.tasks import TASKS, find_task, make
from batchsim.tasks.gymnasium_envs import full_id, with_seed

if TYPE_CHECKING:
    from batchsim.learn.policy import Policy

_WORDS = {"true": True, "false": False}  # "none" stays text: it is a name, as in costs=none.
TASK_HELP = "an id from `batchsim list` or of Gymnasium's, module:id, or file.py:Name"
_OF_MAKE = ("frame_stack", "rescale_action")


def add_task(parser: argparse.ArgumentParser, **task_argument: Any) -> None:
    """The positional `task`, and `args.option`: its (name, value) pairs for `make`."""
    parser.add_argument("task", help=TASK_HELP, **task_argument)
    add_pairs(parser, "--option", "an option of the task or of make, such as frame_stack=4")


class _AddPair(argparse.Action):
    def __call__(self, parser: Any, args: Any, new: Any, flag: str | None = None) -> None:
        pairs = getattr(args, self.dest)
        if dict(pairs).get(new[0], new[1]) != new[1]:
            parser.error(f"{flag} gives {new[0]} twice")
        setattr(args, self.dest, [*pairs, new])


def add_ignore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=("masks", "wrappers", "signature"),
        help="use the policy although this differs from its training; may be repeated",
    )


def add_infos(parser: argparse.ArgumentParser, summary: str) -> None:
    """`args.info`: (name, default or None) pairs."""
    parser.add_argument(
        "--info",
        "--infos",
        type=_fields,
        action="extend",
        default=[],
        metavar="NAME[=DEFAULT]",
        help=f"a field of info, such as success, {summary}; may be repeated",
    )


def _fields(text: str) -> list[tuple[str, float | None]]:
    pairs = (each.partition("=") for each in text.split(","))
    try:
        return [(name, float(default) if equals else None) for name, equals, default in pairs]
    except ValueError:
        raise argparse.ArgumentTypeError(f"the default in {text!r} is not a number") from None


def as_asked(policy: "Policy", args: argparse.Namespace) -> "Policy":
    """`policy`, ignoring what `add_ignore`'s flag names."""
    return policy.ignoring(*args.ignore) if args.ignore else policy


def add_pairs(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(
        flag,
        type=pair,
        action=_AddPair,
        default=[],
        metavar="NAME=VALUE",
        help=f"{summary}; may be repeated",
    )


def env_for(policy: "Policy", args: argparse.Namespace, num_envs: int, **options: Any) -> BatchEnv:
    """The env that `policy` was trained on, changed by `add_task`'s arguments and by `options`."""
    from batchsim.learn.policy.wrappers import keeps_statistics
    from batchsim.trading.task import priced_symbols  # `bench` starts without these.

    signature = policy.signature or {}
    task: Any = args.task or signature.get("task")
    # A file never names code: an id must be known without importing anything.
    if not args.task and not (isinstance(task, str) and (task in TASKS or task in registry)):
        whose = f" It was trained on {task!s:.200}" if task else ""
        raise ValueError(
            f"this policy is not of a built-in task: name one, as an id or file.py:Task.{whose}"
        )
    if task == "Trading-v0" and priced_symbols(signature):
        raise ValueError(
            "this policy was trained on real prices, which its file does not hold: use "
            f"`batchsim backtest {args.policy} --prices FILE`, with --plot for a picture"
        )
    trained = {name: signature[name] for name in _OF_MAKE if name in signature} | policy.options
    if policy.origin is not None:
        trained |= policy.origin.arguments()
        missing = [name for name in policy.origin.unknown if name not in dict(args.option)]
        if missing and "signature" not in args.ignore:
            raise ValueError(
                f"this policy was trained with a value of {missing[0]} that its file does not "
                f"hold: give --option {missing[0]}=VALUE, or --ignore signature for the default"
            )
    arguments: dict[str, Any] = {"num_envs": num_envs} | trained | dict(args.option) | options
    env = make(with_seed(find_task(task), getattr(args, "seed", 0)), **arguments)
    if policy.wrapping and any(policy.wrapping.statistics) and keeps_statistics(env):
        policy.restore_statistics(env)
    return env


def names_task(word: str) -> bool:
    """Ids end in a version, so that a misspelt one is not taken for a missing file."""
    if word in TASKS or word[:-1].endswith("-v") or ".py:" in word or word.endswith(".py"):
        return True
    is_in_module = re.fullmatch(r"[\w.]{2,}:[\w/-]+", word)  # One letter would be a drive.
    return not os.path.exists(word) and bool(is_in_module or full_id(word))


def task_file(task: str | None) -> str | None:
    """The file of "file.py:Task"."""
    place = (task or "").rpartition(":")[0]
    return place if place.endswith(".py") else None


def whole(text: str) -> int:
    """An integer, which may be written like 1e4."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def pair(text: str) -> tuple[str, Any]:
    """A value is a Python literal (`3e-4`, `64,64`, `false`), or else stays text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return name.replace("-", "_"), _WORDS.get(value.lower(), value)
