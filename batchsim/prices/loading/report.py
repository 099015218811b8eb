"""What the loader has to tell the user."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Report:
    layouts: list[tuple[str, str]] = field(default_factory=list)  # (source, how it was read)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, note: str) -> None:
        """A note that should not wait to be looked up."""
        self.notes.append(note)
        self.warnings.append(note)


def quoted(text: object) -> str:
    """A user's text for a message: in quotes, short, with control characters spelt out."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[object], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def counted(count: object, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
