"""The fields of State in which a lane keeps what its env last returned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from batchsim.engine.importing.infos import Entry
from batchsim.engine.storage.observations import Part
from batchsim.support.nesting import subscripts

MASK, IS_RESET = "_mask", "_is_reset"
MASK_KEY = "action_mask"


def dtype_for(part: Part) -> str:
    """Compiled code has no float16."""
    return "float32" if part.dtype == "float16" else part.dtype


class Masking(NamedTuple):
    """Where the legal actions come from."""

    size: int
    depth: int | None
    """How many wrappers lie around the env with the method `action_masks`. None for the info."""


@dataclass(frozen=True)
class OutputFields:
    """What an env's calls give, and the field of State that keeps each."""

    parts: tuple[Part, ...]
    entries: tuple[Entry, ...]
    masking: Masking | None
    is_held: bool = False
    """Whether the observation is one of the env's own objects, which then needs no fields."""

    def part_fields(self) -> list[tuple[str, Part]]:
        parts = () if self.is_held else self.parts
        return [(f"_observation_{n}", part) for n, part in enumerate(parts)]

    def entry_fields(self) -> list[tuple[str, str | None, Entry]]:
        """Each with the field for its mask, if it has one."""
        return [
            (f"_info_{n}", f"_has_info_{n}" if entry.comes_and_goes else None, entry)
            for n, entry in enumerate(self.entries)
        ]

    def fields_kept_from(self, earlier: "OutputFields") -> Iterator[tuple[str, str]]:
        """(its field, the earlier one's) for each entry and mask that both have."""
        theirs = {(x.path, x.shape): names for *names, x in earlier.entry_fields()}
        for *names, entry in self.entry_fields():
            pairs = zip(names, theirs.get((entry.path, entry.shape), ()), strict=False)
            yield from ((own, other) for own, other in pairs if own and other)

    def labels(self) -> dict[str, str]:
        """For messages, by field."""
        parts = {name: part.label for name, part in self.part_fields()}
        entries = {name: f"info{subscripts(x.path)}" for name, _, x in self.entry_fields()}
        return parts | entries | {MASK: "the action mask"}
