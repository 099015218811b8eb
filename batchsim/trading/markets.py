"""What each lane trades: a scenario or a given panel, over a window of its bars."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.functions import compiled
from batchsim.support.checks import choice, integer, unmasked
from batchsim.support.machine import check_memory
from batchsim.trading import calendars, lane
from batchsim.trading.costs import Costs, costs_of
from batchsim.trading.labels import check_oldest_first, symbols_of
from batchsim.trading.prices.doubts import odd_prices
from batchsim.trading.prices.panel import Prices, Window
from batchsim.trading.scenarios import MAX_SEED, MODES


@dataclass(frozen=True, eq=False)
class LaneConfig:
    """One lane of a batch whose lanes differ. A lane given `prices` needs no sizes.

    Its `seed` is pinned, so that `reset(seed=)` leaves it. Without one it follows `reset`.
    """

    n_symbols: int | None = None
    n_days: int | None = None
    seed: int | None = None
    exec_seed: int | None = None
    distribution_mode: str = "calm"
    window: Window | None = None
    costs: str | Costs = "typical"
    prices: Any = None


class Panel(NamedTuple):
    """Given prices. `dated` is the Prices that they came as, if they did."""

    close: np.ndarray
    dated: Prices | None
    symbols: tuple[str, ...]


class Markets:
    """Checked lanes: `params` has each one's values, and `panels` each distinct panel, once."""

    def __init__(self, configs: Sequence[LaneConfig], lookback: int, name_lanes: bool) -> None:
        self.panels: dict[int, Panel] = {}
        """By the first of its rows in the tables."""
        self._lookback, self._rows = lookback, 0
        self._row_of: dict[int, int] = {}
        lanes = []
        for index, config in enumerate(configs):
            try:
                lanes.append(self._params(config))
            except (TypeError, ValueError) as error:
                if not name_lanes:
                    raise
                raise type(error)(f"lane {index}: {error}") from None
        self.params = {name: [each[name] for each in lanes] for name in lanes[0]}
        self.widest: int = max(self.params["_symbols"])
        self.scenario_days: int = max(each["_days"] * (each["_row"] < 0) for each in lanes)
        """Of the longest scenario; 0 if there is none."""
        self.names = list({p.symbols: None for p in self.panels.values() if p.symbols})
        """Each distinct tuple of symbols."""

    def price_tables(self, next_open: bool) -> dict[str, np.ndarray]:
        check_memory(64 * self._rows * self.widest, "the prices, with this lookback,")
        if next_open and self.scenario_days:
            raise ValueError('fill="next_open" needs prices with opens, and scenarios have none')
        dated = {row: panel.dated for row, panel in self.panels.items() if panel.dated}
        closes = {row: panel.close for row, panel in self.panels.items()}
        opens = {row: _opens(panel.dated) for row, panel in self.panels.items() if next_open}
        waits = {
            row: calendars.waits(p.tradable) for row, p in dated.items() if not p.tradable.all()
        }
        # A symbol has no price until it lists, and keeps its last once it never trades again.
        for row, wait in waits.items():
            listed = np.logical_or.accumulate(wait > 0)
            last = closes[row][(wait >= 0).sum(axis=0) - 1, np.arange(wait.shape[1])]
            for quotes in (closes, opens) if next_open else (closes,):
                quotes[row] = np.where(wait < 0, last, np.where(listed, quotes[row], 0.0))
        paid = {row: p.dividends for row, p in dated.items() if p.dividends is not None}
        return {
            "close": self._stacked(closes) if closes else np.zeros((0, self.widest)),
            "open": self._stacked(opens),
            "dividends": self._stacked(paid),
            "waits": self._stacked(waits, np.int32, 1),
        }

    def history(self, close: np.ndarray, raw: bool) -> np.ndarray:
        """What lanes observe of the table `close`."""
        table = np.zeros(close.shape[::-1], np.float32)
        for row, panel in self.panels.items():
            _fill_history(table, close, row, *panel.close.shape, self._lookback, raw)
        return table

    def ages(self, period: str) -> np.ndarray:
        table = np.zeros(self._rows, np.int32)
        for row, dates in self._dates(f"rebalance={period!r}", "give a number of bars").items():
            table[row : row + len(dates)] = calendars.ages(calendars.period_starts(dates, period))
        return table

    def accruals(self, rates: Mapping[str, Any]) -> np.ndarray:
        """A column for each of `lane.RATES`; `rates` has those that were given."""
        table = np.zeros((self._rows, len(lane.RATES)))
        rows, starts, ends = (
            np.array(self.params[name]) for name in ("_row", "_window_start", "_window_end")
        )
        for name, rate in rates.items():
            for row, dates in self._dates(name, "it accrues by calendar time").items():
                window = starts[rows == row].min(), ends[rows == row].max()
                accrual = calendars.accrual(name, rate, dates, window)
                table[row : row + len(dates), lane.RATES.index(name)] = accrual
        return table

    def _dates(self, option: str, advice: str) -> dict[int, np.ndarray]:
        dates = {row: panel.dated.dates for row, panel in self.panels.items() if panel.dated}
        if self.scenario_days or len(dates) < len(self.panels):
            raise ValueError(f"{option} needs a Prices, which has dates: {advice}")
        return dates

    def _stacked(self, parts: dict[int, Any], dtype: Any = float, fill: int = 0) -> np.ndarray:
        """Arrays (days, symbols) at their rows of one table, which is empty if there are none."""
        shape = (self._rows, self.widest) if parts else (0, 0)
        if len(parts) == 1 and 0 in parts and parts[0].shape == shape:
            return parts[0]
        table = np.full(shape, fill, dtype)
        for row, part in parts.items():
            table[row : row + len(part), : part.shape[1]] = part
        return table

    def _params(self, config: LaneConfig) -> dict[str, Any]:
        if not isinstance(config, LaneConfig):
            raise TypeError(f"lanes must hold LaneConfig, not {type(config).__name__}")
        row = -1 if config.prices is None else self._row(config.prices)
        sizes = {"n_days": 120, "n_symbols": 4}
        for axis, name in enumerate(sizes):
            given = getattr(config, name)
            sizes[name] = sizes[name] if row < 0 else self.panels[row].close.shape[axis]
            if given is not None:
                if row >= 0 and given != sizes[name]:
                    raise ValueError(f"{name} is {given}, but the prices have {sizes[name]}")
                sizes[name] = integer(name, given, 1, 2**31)
        start, end = window_of(config.window, sizes["n_days"])
        params = {
            **vars(costs_of(config.costs)),
            "_symbols": sizes["n_symbols"],
            "_days": sizes["n_days"],
            "_window_start": start,
            "_window_end": end,
            "_row": row,
            "_mode": MODES.index(choice("distribution_mode", config.distribution_mode, MODES)),
        }
        for name in ("seed", "exec_seed"):
            seed = getattr(config, name)
            params[f"_pins_{name}"] = seed is not None
            pinned = 0 if seed is None else integer(name, seed, 0, MAX_SEED)
            params[f"_pinned_{name}"] = np.uint64(pinned)
        return params

    def _row(self, prices: Any) -> int:
        if id(prices) not in self._row_of:
            self._row_of[id(prices)] = self._rows
            panel = self.panels[self._rows] = _panel(prices)
            if panel.dated is None:
                _doubt(panel)
            self._rows += len(panel.close) + self._lookback - 1
        return self._row_of[id(prices)]


def window_of(window: Any, days: int) -> Window:
    """(start, end) within `days` bars; None is all of them."""
    if window is None:
        return 0, days
    if not isinstance(window, tuple | list | np.ndarray) or len(window) != 2:
        raise TypeError(f"window must be a pair of bars (start, end), not {window!r:.60}")
    start, end = integer("window's start", window[0], 0), integer("window's end", window[1], 0)
    if not start < end <= days:
        raise ValueError(f"window must have start < end ≤ {days:,} bars, not ({start}, {end})")
    return start, end


def bars_in(prices: Any) -> int:
    return len(_panel(prices).close)


def _panel(prices: Any) -> Panel:
    if isinstance(prices, Prices):
        return Panel(prices.close, prices, prices.symbols)
    unmasked("prices", prices)
    try:
        close = np.asarray(prices)
    except ValueError:
        raise ValueError("prices must have shape (days, symbols); these are ragged") from None
    if close.dtype.kind not in "iuf":
        raise TypeError(
            f"prices must be an array of numbers or a Prices, not this {type(prices).__name__}; "
            "batchsim.load_prices reads files and data frames"
        )
    if close.ndim not in (1, 2) or not close.size:
        raise ValueError(f"prices must have shape (days, symbols), not {close.shape}")
    check_oldest_first("prices", prices, "batchsim.load_prices sorts a data frame")
    close = close.reshape(len(close), -1).astype(np.float64, order="C")
    if not np.isfinite(close).all():
        day, symbol = np.argwhere(~np.isfinite(close))[0]
        raise ValueError(
            f"prices must be finite: {close[day, symbol]} at bar {day}, symbol {symbol}"
        )
    return Panel(close, None, symbols_of(prices))


def _doubt(panel: Panel) -> None:
    """An array has not been past the loader, which warns of what is no price."""
    days, count = panel.close.shape
    names = panel.symbols or [f"column {at}" for at in range(count)]
    for doubt in odd_prices(np.char.add("bar ", np.arange(days).astype(str)), panel.close, names):
        warnings.warn(doubt, stacklevel=2)


def _opens(prices: Prices | None) -> np.ndarray:
    if prices is not None and prices.open_problem:
        raise ValueError(f'fill="next_open" is refused: {prices.open_problem}')
    if prices is None or prices.open is None:
        raise ValueError(
            'fill="next_open" needs prices with opens; delay=1 fills at the next close'
        )
    return prices.open


@compiled
def _fill_history(
    table: np.ndarray,
    close: np.ndarray,
    row: int,
    days: int,
    symbols: int,
    lookback: int,
    raw: bool,
) -> None:
    lane.fill_history(table[:, row:], close[row:], days, symbols, lookback, raw)
