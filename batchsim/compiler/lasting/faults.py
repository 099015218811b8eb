"""Explaining the faults of a kernel that has come from the cache.

A lane records only the number of a failed check, and compiling again recovers what it means. But
compiling from a settled schema takes a shorter way, and so numbers the checks otherwise. So an
outline of each is cached with the kernel, by which it is known again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.compiler.lasting import keeping
from batchsim.compiler.lasting.graph import ATOMS
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.values.trace import Fault


def keep(faults: Sequence[Fault], key: str, prototype: Prototype) -> None:
    keeping.write("faults", key, list(map(_outline, faults)), prototype)


def as_kept(faults: Sequence[Fault], key: str, prototype: Prototype) -> list[Fault] | None:
    """In the order of the cached kernel. One that is not found again has no message."""
    if (outlines := keeping.read("faults", key, prototype)) is None:
        return None
    found = {_outline(fault): fault for fault in faults}
    return [found.get(each, Fault(each[0], each[1], ())) for each in outlines]


def _outline(fault: Fault) -> tuple[Any, ...]:
    return fault.kind, fault.line, _form(fault.template)


def _form(template: object) -> object:
    if isinstance(template, tuple):
        return tuple(map(_form, template))
    if type(template) in ATOMS or isinstance(template, np.dtype | np.generic):
        return repr(template)
    return getattr(template, "__qualname__", type(template).__name__)
