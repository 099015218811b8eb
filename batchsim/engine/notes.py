"""How a task has facts about its data stored with the policies that are trained on it."""

from collections.abc import Mapping
from typing import Any, Self


class PolicyNotes:
    """What `Task.policy_notes` returns. This base class stores nothing and objects to nothing.

    A note is a JSON value with a name. A policy's file keeps it, and `policy.<name>` gives it.
    """

    def to_store(self, held_back: Self | None) -> dict[str, Any]:
        """The notes of a run on this env. `held_back` is of its validation env, if it has one."""
        return {}

    def inherit(self, stored: Mapping[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """The notes of a run with these `new` ones, whose first weights had the `stored` ones."""
        return new

    def check_resume(self, stored: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Raise ValueError if a run with the `stored` notes cannot go on with the `new` ones."""

    def check_evaluation(self, stored: Mapping[str, Any]) -> None:
        """Warn if a policy with the `stored` notes would get a misleading score on this env."""
