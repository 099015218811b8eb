"""The arguments that are policies, which a caller may also give as files or as runs."""

import os
from collections.abc import Mapping
from typing import Any

from batchsim.learn.policy import load_policy
from batchsim.learn.train.run import Run
from batchsim.learn.train.settings import OPPONENTS


def policies_in(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The policy for each of the `arguments` that stands for one."""
    found = {}
    for name in ("start_from", "eval_opponent"):
        if isinstance(value := arguments.get(name), Run):
            found[name] = value.policy
        elif isinstance(value, os.PathLike) or (isinstance(value, str) and _is_path(name, value)):
            found[name] = load_policy(value)
    return found


def _is_path(name: str, text: str) -> bool:
    """A bare word that names no file is taken for an opponent's name, if a misspelt one."""
    if name != "eval_opponent" or not text.isalpha():
        return True
    return text not in OPPONENTS and os.path.isfile(text)
