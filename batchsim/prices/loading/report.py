"""What the loader has to tell the user."""

from dataclasses import dataclass, field


@dataclass
class Report:
    layouts: list[tuple[str, str]] = field(default_factory=list)  # (source, how it was read)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes[-4:]:  # Each symbol of a table gives the same few.
            self.notes.append(text)

    def warn(self, *notes: str) -> None:
        """Notes that should not wait to be looked up."""
        for note in notes:
            if note not in self.warnings[-4:]:
                self.notes.append(note)
                self.warnings.append(note)
