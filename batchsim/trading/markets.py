"""What each lane trades: a scenario or a given panel, over a window of its bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.jit.compiler import kernel
from batchsim.prices.panel import Prices, Window
from batchsim.support.checks import choice, integer
from batchsim.support.machine import check_memory
from batchsim.trading import lane
from batchsim.trading.costs import Costs, costs_of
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

    def tables(self, raw: bool, next_open: bool) -> dict[str, np.ndarray]:
        check_memory(56 * self._rows * self.widest, "the prices, with this lookback,")
        shape = (self._rows, self.widest)
        pays = any(p.dated and p.dated.dividends is not None for p in self.panels.values())
        tables = {
            "close": np.zeros(shape),
            "open": np.zeros(shape if next_open else (0, 0)),
            "dividends": np.zeros(shape if pays else (0, 0)),
            "history": np.zeros(shape[::-1], np.float32),
        }
        if next_open and self.scenario_days:
            raise ValueError('fill="next_open" needs prices with opens, and scenarios have none')
        for row, (close, dated) in self.panels.items():
            days, symbols = close.shape
            place = np.s_[row : row + days, :symbols]
            tables["close"][place] = close
            if next_open:
                tables["open"][place] = _opens(dated)
            if dated and dated.dividends is not None:
                tables["dividends"][place] = dated.dividends
            history = np.zeros((symbols, days + self._lookback - 1), np.float32)
            _fill_history(history, close.copy(), self._lookback, raw)
            tables["history"][:symbols, row : row + history.shape[1]] = history
        return tables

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
            params[f"_pinned_{name}"] = 0 if seed is None else integer(name, seed, 0, MAX_SEED)
        return params

    def _row(self, prices: Any) -> int:
        if id(prices) not in self._row_of:
            self._row_of[id(prices)] = self._rows
            panel = self.panels[self._rows] = _panel(prices)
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


def _panel(prices: Any) -> Panel:
    if isinstance(prices, Prices):
        return Panel(prices.close, prices)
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
    close = close.reshape(len(close), -1).astype(np.float64, order="C")
    if not np.isfinite(close).all():
        day, symbol = np.argwhere(~np.isfinite(close))[0]
        raise ValueError(
            f"prices must be finite: {close[day, symbol]} at bar {day}, symbol {symbol}"
        )
    return Panel(close, None)


def _opens(prices: Prices | None) -> np.ndarray:
    if prices is not None and prices.open_problem:
        raise ValueError(f'fill="next_open" is refused: {prices.open_problem}')
    if prices is None or prices.open is None:
        raise ValueError(
            'fill="next_open" needs prices with opens; delay=1 fills at the next close'
        )
    return prices.open


@kernel
def _fill_history(history: np.ndarray, close: np.ndarray, lookback: int, raw: bool) -> None:
    lane.fill_history(history, close, close.shape[0], close.shape[1], lookback, raw)
