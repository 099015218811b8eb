"""Keeping users' text as text in terminals."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """`text` on one line, with control characters and terminal escapes spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def quoted(text: object) -> str:
    """A user's text for a message: in quotes, short, with control characters spelt out."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[object], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def counted(count: object, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
