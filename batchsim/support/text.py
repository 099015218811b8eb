"""Keeping users' text as text in terminals."""


def printable(text: object) -> str:
    """`text` on one line, with control characters and terminal escapes spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
