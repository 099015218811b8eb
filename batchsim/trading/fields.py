"""What a trading lane holds, and what its rules read."""

import math

import numpy as np

_NO_ROWS, _NO_ITEMS = np.zeros((0, 0)), np.zeros(0)


class State:
    cash: float = 1.0
    shares = _NO_ITEMS
    nav: float = 1.0  # As the latest step left it.
    bar: int  # The bar that is observed, and that the next step trades.
    # The latest step's ledger. The three arrays are empty unless ledger=True.
    fill_shares = _NO_ITEMS
    fill_price = _NO_ITEMS
    fill_fee = _NO_ITEMS
    dividends_received: float
    interest_received: float
    financing_paid: float

    _end: int  # The bar at which the episode ends.
    _noise: np.uint64
    _waiting = _NO_ROWS  # Delayed target weights, (lag, symbols). NaN places no order.
    # Moving moments of the return. A standard deviation of 1% keeps early rewards moderate.
    _mean: float
    _mean_square: float = 1e-4
    # The lane's own scenario, which lasts until it needs another.
    _seed: np.uint64
    _has_scenario: bool
    _close = _NO_ROWS
    _history = _NO_ROWS.astype(np.float32)


class Params:
    fee_bps: float
    slippage_bps: float
    impact_bps: float
    financing_bps: float
    max_participation: float = math.inf
    band: float
    max_gross: float = math.inf

    _symbols: int
    _days: int
    _window_start: int
    _window_end: int
    _row: int  # Where the lane's given prices start in the tables; -1 for a scenario.
    _mode: int
    _pins_seed: bool
    _pinned_seed: np.uint64
    _pins_exec_seed: bool
    _pinned_exec_seed: np.uint64


class Tables:
    # The caller's price panels, one below the other. Each is followed by lookback - 1 unused rows,
    # so that its offset is the same in `history`. `open` and `dividends` are empty if they are not
    # used.
    close = _NO_ROWS
    open = _NO_ROWS
    dividends = _NO_ROWS
    history = _NO_ROWS.astype(np.float32)
    features = _NO_ROWS.astype(np.float32)
    # These three are empty where they are not used, too. `calendars` explains them.
    waits = _NO_ROWS.astype(np.int32)
    ages = _NO_ITEMS.astype(np.int32)
    accruals = _NO_ROWS

    lookback: int
    raw: bool
    lowest_weight: float
    highest_weight: float
    discrete: bool
    reward: int
    episode_length: int  # 0 for the whole window.
    first_level: np.uint64
    levels: int
    period: int  # Bars from one rebalance to the next, where `ages` does not say; 0 is like 1.
    has_margin_rate: bool


class Info:
    nav: float
    filled: int
    rejected: int
    concentrated: int
