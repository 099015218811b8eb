"""An env's settings in brief, so that a snapshot of an env with others is refused."""

import enum
import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np

from batchsim.compiler.frontend.inspection import package_of
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.mentions import names_reached
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.engine.importing.building import ENV

_NOT_SETTINGS = {"spec", "metadata", "render_mode"}
_MOST_ALIKE = 8  # More objects of one class are the env's contents, not its settings.


def digests_of(prototype: Prototype, variables: Collection[Place]) -> dict[str, str]:
    """Of the constant data that `step` and `reset` may read, in the env or in its helpers.

    Others are left out, since they may be such things as the name of a log.
    """
    used, digests = names_reached(prototype, "step", "reset") - _NOT_SETTINGS, {}
    for owner in prototype.owners(variables):
        kind = type(owner.value)
        is_space = kind.__module__.startswith("gymnasium.spaces")
        if owner.path[0] != ENV or is_space or len(prototype.graph.by_class[kind]) > _MOST_ALIKE:
            continue
        for name in used.intersection(owner.content):
            place, value = Place(owner.path, name), owner.content[name]
            if place not in variables and (graph.is_data(value) or _is_table(value)):
                digests[str(place)] = _digest(value)
    return dict(sorted(digests.items()))


def _is_table(value: object) -> bool:
    return package_of(type(value)) == "pandas" and hasattr(value, "to_numpy")


def _digest(value: Any) -> str:
    """The same with every version of NumPy and Python."""
    digest = hashlib.sha256()
    for each in (waiting := [value]):
        if isinstance(each, enum.Enum):
            digest.update(each.name.encode())
        elif isinstance(each, tuple | list | dict):
            digest.update(b"%d" % len(each))
            waiting += each.items() if isinstance(each, dict) else each
        elif _is_table(each):
            waiting += [x for _, x in each.items()] if each.ndim == 2 else [each.to_numpy()]
        elif isinstance(each, np.ndarray | np.generic | int | float):
            array = np.asarray(each)
            digest.update(repr(array.shape).encode())
            digest.update(array.astype(float).tobytes() if array.dtype.kind in "biuf" else b"")
        elif isinstance(each, str):
            digest.update(each.encode(errors="replace"))
    return digest.hexdigest()[:16]
