"""A program that makes a task, and prints as JSON the files that this opened."""

import json
import os
import pickle
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from typing import Any

from batchsim.tasks import make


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
                make(task, **options | {"compiled": False})
        json.dump(sorted(opened), answer)


if __name__ == "__main__":
    main()
