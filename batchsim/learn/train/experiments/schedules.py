"""The settings that a callback may change, and which of its changes a resumed run keeps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from batchsim.learn.train.settings import RunSettings

# With each, the settings whose effect a change of it replaces.
_REPLACED = {"learning_rate": ("learning_rate", "decay_steps"), "entropy_coef": ("entropy_coef",)}


def checked_changes(settings: RunSettings, changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = replace(settings, **{name: changes[name] for name in _REPLACED if name in changes})
    return {name: getattr(changed, name) for name in _REPLACED if name in changes}


def kept_changes(
    changes: Mapping[str, float], began_with: RunSettings, now: RunSettings
) -> dict[str, float]:
    """A script that is run again gives the settings that the run began with. Only new ones win."""

    def is_new(name: str) -> bool:
        return getattr(now, name) not in (getattr(began_with, name), changes.get(name))

    return {name: each for name, each in changes.items() if not any(map(is_new, _REPLACED[name]))}
