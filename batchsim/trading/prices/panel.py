"""A checked panel of prices, and windows on it for training and testing."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from batchsim.support.checks import integer, unmasked
from batchsim.trading.prices.times import as_dates, as_moment

__all__ = ["Prices"]

Window = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Prices:
    """Prices of some symbols on common dates. The arrays are read-only copies.

    dates: datetime64 (days,), strictly increasing.
    symbols: one distinct name for each column.
    close, open: finite float64 (days, symbols); `open` is None where there are no opens.
    dividends: cash per share (days, symbols), which `close` does not include; or None.
    notes: what the loader dropped, filled or adjusted.
    open_problem: why orders must not fill at these opens, or None.
    tradable: bool (days, symbols), false where a symbol has no price of its own; by default it is
        true everywhere. A NaN price may be given where it is false. It becomes the last earlier
        close, or 0 if there is none.
    """

    dates: np.ndarray
    symbols: tuple[str, ...]
    close: np.ndarray
    open: np.ndarray | None = None
    dividends: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    open_problem: str | None = None
    tradable: np.ndarray = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name in ("dates", "close", "open", "dividends", "tradable"):
            unmasked(name, getattr(self, name))
        object.__setattr__(self, "dates", _dates(self.dates))
        object.__setattr__(self, "symbols", _symbols(self.symbols))
        object.__setattr__(self, "notes", tuple(self.notes))
        object.__setattr__(self, "tradable", self._tradable())
        for name in ("close", "open", "dividends"):
            if name == "close" or getattr(self, name) is not None:
                object.__setattr__(self, name, self._panel(name))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the constructor, so that their arrays are read-only too."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        days, symbols = self.close.shape
        return f"Prices({symbols:,} symbols × {days:,} bars, {self.dates[0]} to {self.dates[-1]})"

    def split(self, date: object, gap: int = 0) -> tuple[Window, Window]:
        """Half-open (train, test) windows: the bars before `date`, then those `gap` bars later."""
        gap = integer("gap", gap, 0)
        days = len(self.dates)
        cut = int(np.count_nonzero(self.dates < as_moment(date)))
        if cut == 0 or cut + gap >= days:
            raise ValueError(
                f"splitting at {date} with gap={gap} leaves no bars to "
                f"{'train' if cut == 0 else 'test'} on: "
                f"the prices run from {self.dates[0]} to {self.dates[-1]}"
            )
        return (0, cut), (cut + gap, days)

    def walk_forward(self, train: int, test: int, gap: int = 0) -> list[tuple[Window, Window]]:
        """Rolling (train, test) windows of these lengths in bars, with `gap` bars between them.

        Each test window starts where the one before it ends. Bars too few to fill a last one
        are left out.
        """
        train, test, gap = integer("train", train), integer("test", test), integer("gap", gap, 0)
        days, span = len(self.dates), train + gap + test
        if span > days:
            raise ValueError(f"train + gap + test is {span:,} bars, and the prices have {days:,}")
        return [
            ((start, start + train), (start + train + gap, start + span))
            for start in range(0, days - span + 1, test)
        ]

    def _tradable(self) -> np.ndarray:
        given = np.array(True if self.tradable is None else self.tradable, order="C")
        if given.dtype != bool:
            raise TypeError(f"tradable must be an array of booleans, not of {given.dtype}")
        # A mask that is all true is remade for this panel, so that `dataclasses.replace` can
        # shorten the prices without being given a new one.
        if given.all():
            given = np.ones((len(self.dates), len(self.symbols)), bool)
        tradable = self._shaped("tradable", given)
        tradable.flags.writeable = False
        return tradable

    def _shaped(self, name: str, values: np.ndarray) -> np.ndarray:
        shape = (len(self.dates), len(self.symbols))
        if values.ndim == 1 and shape[1] == 1:
            values = values[:, None].copy()
        if values.shape != shape:
            raise ValueError(f"{name} must have shape (days, symbols) = {shape}: {values.shape}")
        return values

    def _panel(self, name: str) -> np.ndarray:
        try:
            if np.iscomplexobj(getattr(self, name)):
                raise TypeError("they are complex")
            values = np.array(getattr(self, name), dtype=np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must be an array of real numbers: {error}") from None
        values = self._shaped(name, values)
        if not self.tradable.all() and (gaps := np.isnan(values) & ~self.tradable).any():
            if name == "close":
                values = _carried_forward(values, gaps)
            else:
                values = np.where(gaps, self.close if name == "open" else 0.0, values)
        if not np.isfinite(values).all():
            day, column = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{name} of {self.symbols[column]!r} is {values[day, column]} "
                f"on {self.dates[day]} (bar {day}); every value must be finite, "
                "or NaN where tradable is false"
            )
        values.flags.writeable = False
        return values


def _carried_forward(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Each gap takes the last value above it, or 0."""
    latest = np.maximum.accumulate(~gaps * np.arange(len(values))[:, None], axis=0)
    return np.take_along_axis(np.where(gaps, 0.0, values), latest, axis=0)


def _dates(given: object) -> np.ndarray:
    dates = as_dates(given)
    if (behind := np.flatnonzero(dates[1:] <= dates[:-1])).size:
        bar = behind[0] + 1
        raise ValueError(
            f"dates must be strictly increasing: {dates[bar]} (bar {bar}) follows {dates[bar - 1]}"
        )
    dates.flags.writeable = False
    return dates


def as_symbols(given: Any) -> tuple[str, ...]:
    """One name, or several."""
    symbols = tuple(given) if np.iterable(given) and not isinstance(given, str) else (given,)
    if not all(isinstance(symbol, str) for symbol in symbols):
        raise TypeError(f"symbols must be strings, not {given!r:.80}")
    if not symbols:
        raise ValueError("symbols must name at least one symbol")
    return tuple(map(str, symbols))


def _symbols(given: Any) -> tuple[str, ...]:
    symbol, count = Counter(symbols := as_symbols(given)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"symbols must be distinct: {symbol!r} appears {count} times")
    return symbols
