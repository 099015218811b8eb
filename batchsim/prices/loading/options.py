"""The loader's options, and how messages spell them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from batchsim.support.checks import choice, flag, integer

MISSING = ("drop", "forward", "mask")
DECIMALS = (".", ",")
DUPLICATES = ("error", "first", "last")


@dataclass
class Options:
    """The arguments of `load_prices`, checked."""

    missing: str
    symbols: Sequence[str] | None
    price_column: str | int | None
    date_column: str | int | None
    symbol_column: str | int | None
    dayfirst: bool | None
    decimal: str | None
    duplicates: str
    adjusted: bool | None
    encoding: str | None

    def __post_init__(self) -> None:
        choice("missing", self.missing, MISSING)
        choice("duplicates", self.duplicates, DUPLICATES)
        if self.decimal is not None:
            choice("decimal", self.decimal, DECIMALS)
        for name in ("dayfirst", "adjusted"):
            if (value := getattr(self, name)) is not None:
                flag(name, value)
        for name in ("price_column", "date_column", "symbol_column"):
            if not isinstance(value := getattr(self, name), str | None):
                integer(name, value)
        if self.symbols is not None:
            self.symbols = _names(self.symbols)
        if self.encoding is not None:
            _check_encoding(self.encoding)


def hint(option: str, values: str = "NAME") -> str:
    """An option as both Python and the command line take it."""
    switch = "--" + option.replace("_", "-")
    if option in ("dayfirst", "adjusted"):
        return f"{option}=True or False ({switch}, --no-{switch[2:]})"
    return f"{option}={values} ({switch})"


def _names(symbols: object) -> list[str]:
    several = isinstance(symbols, Iterable) and not isinstance(symbols, str)
    names: list[Any] = list(symbols) if several else [symbols]  # type: ignore[call-overload]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"symbols must be a list of names, not {symbols!r:.80}")
    if not names:
        raise ValueError("symbols must name at least one symbol")
    return list(dict.fromkeys(names))


def _check_encoding(encoding: object) -> None:
    if not isinstance(encoding, str):
        raise TypeError(f"encoding must be a name such as 'cp1251', not {encoding!r}")
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
