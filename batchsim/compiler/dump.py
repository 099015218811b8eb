"""Printing the stages of a compilation that the environment variable BATCHSIM_DUMP names."""

import os
import sys
from collections.abc import Callable

from batchsim.support.checks import known_names

STAGES = ("bytecode", "ir", "pruned", "vectorised", "llvm", "optimised", "assembly")


def chosen() -> tuple[str, ...]:
    """Its value is names with commas between them, or "all"."""
    names = tuple(os.environ.get("BATCHSIM_DUMP", "").replace(",", " ").split())
    known_names("stage in BATCHSIM_DUMP", names, (*STAGES, "all"))
    return STAGES if "all" in names else names


def show(stage: str, name: str, text: Callable[[], str]) -> None:
    if stage in chosen():
        print(f"=== {stage}: {name}\n{text()}\n", file=sys.stderr)
