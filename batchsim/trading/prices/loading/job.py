"""One call of the loader: its options, and what it has to tell the user."""

from dataclasses import dataclass, field
from typing import Any

from batchsim.support.checks import choice, flag, integer
from batchsim.trading.prices.panel import as_symbols

MISSING = ("drop", "forward", "mask")
DECIMALS = (".", ",")
DUPLICATES = ("error", "first", "last")


@dataclass
class LoadOptions:
    """The arguments of `load_prices`, checked."""

    missing: str = "drop"
    symbols: Any = None  # becomes a list of names
    price_column: str | int | None = None
    date_column: str | int | None = None
    symbol_column: str | int | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    duplicates: str = "error"
    adjusted: bool | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        choice("missing", self.missing, MISSING)
        choice("duplicates", self.duplicates, DUPLICATES)
        choice("decimal", "." if self.decimal is None else self.decimal, DECIMALS)
        for name in ("dayfirst", "adjusted"):
            if (value := getattr(self, name)) is not None:
                flag(name, value)
        for name in ("price_column", "date_column", "symbol_column"):
            if not isinstance(value := getattr(self, name), str | None):
                integer(name, value)
        if self.symbols is not None:
            self.symbols = list(dict.fromkeys(as_symbols(self.symbols)))
        if not isinstance(self.encoding, str | None):
            raise TypeError(f"encoding must be a name such as 'cp1251', not {self.encoding!r}")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}") from None


@dataclass
class LoadJob(LoadOptions):
    layouts: list[tuple[str, str]] = field(default_factory=list)  # (source, how it was read)
    notes: dict[str, bool] = field(default_factory=dict)  # whether each is a warning

    def note(self, text: str) -> None:
        self.notes.setdefault(text, False)

    def warn(self, *notes: str) -> None:
        """Add notes that are also given as warnings."""
        self.notes |= dict.fromkeys(notes, True)


def hint(option: str, values: str = "NAME") -> str:
    """An option as both Python and the command line take it."""
    switch = "--" + option.replace("_", "-")
    if option in ("dayfirst", "adjusted"):
        return f"{option}=True or False ({switch}, --no-{switch[2:]})"
    return f"{option}={values} ({switch})"
