"""A program that makes and draws a task, and prints as JSON the files that this opened."""

import json
import os
import pickle
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from typing import Any

from batchsim.learn.train.arguments import options_of
from batchsim.tasks import find_task, make


def main() -> None:
    task, option_sets = pickle.load(sys.stdin.buffer)
    opened: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            opened.add(name := os.path.abspath(os.fsdecode(arguments[0])))
            with suppress(ValueError):  # An import may open only the module's bytecode.
                opened.add(source_from_cache(name))

    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # The task may print.
        sys.addaudithook(note)
        for options in option_sets:
            with suppress(Exception):  # The command itself will meet it, and report it.
                _try_out(find_task(task), options)
        json.dump(sorted(opened), answer)


def _try_out(task: Any, given: dict[str, Any]) -> None:
    """Make, reset and draw each env that training would. Settings of PPO in `given` are ignored."""
    known = options_of(task) or given
    options = {name: value for name, value in given.items() if name in known}
    sets = [options, task.training_options(options)]
    with suppress(Exception):
        if plan := task.validation_plan(options):
            sets += [plan.training, plan.held_back]
    for each in sets:
        with suppress(Exception):
            env = make(task, **{**each, "compiled": False})
            env.reset(seed=0)
            env.render()[0]


if __name__ == "__main__":
    main()
