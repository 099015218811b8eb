"""The rules of one trading account. docs/trading.md states them in words."""

import math
from typing import Any

import numpy as np

from batchsim.compiler.lib import quads
from batchsim.compiler.lib.quads import load, store
from batchsim.compiler.marks import no_negative_indices
from batchsim.engine.kernel.lane_access import copy_items, prefetch
from batchsim.engine.task import Rng
from batchsim.trading.fields import Params, State, Tables
from batchsim.trading.orders import first_bar, trade, worth
from batchsim.trading.scenarios import fill_scenario

REWARDS = ("simple", "log", "differential_sharpe")
SIMPLE, LOG, DIFFERENTIAL_SHARPE = range(3)
RATES = ("cash_rate", "borrow_rate", "margin_rate")
CASH, BORROW, MARGIN = range(3)
_NOISE_SALT = np.uint64(0xA5A55A5AC3C33C3C)
_LANES_AHEAD = 4
_LEAST_GROWTH = 1e-12
_SHARPE_RATE = 0.01
_LEAST_VARIANCE = 1e-8


@no_negative_indices
def reset(state: Any, params: Params, tables: Tables, rng: Rng, seed: np.uint64) -> None:
    if params._pins_seed:
        seed = params._pinned_seed
    elif tables.levels:
        seed = tables.first_level + np.uint64(rng.integers(0, tables.levels))
    if params._row < 0 and not (state._has_scenario and state._seed == seed):
        days, symbols = params._days, params._symbols
        fill_scenario(state._close, days, symbols, seed, params._mode)
        fill_history(state._history, state._close, days, symbols, tables.lookback, tables.raw)
    state._seed, state._has_scenario = seed, True
    state._noise = (params._pinned_exec_seed if params._pins_exec_seed else seed) ^ _NOISE_SALT
    state.bar, state._end = params._window_start, params._window_end
    if tables.episode_length:
        state.bar = rng.integers(state.bar, state._end - tables.episode_length + 1)
        state._end = state.bar + tables.episode_length


@no_negative_indices
def step(
    state: State, params: Params, tables: Tables, action: np.ndarray, info: Any
) -> tuple[float, bool, bool]:
    close, row = _closes(state, params, tables), params._row + state.bar
    prefetch(close, 2 * len(close) - 1)  # The next bar, which `observe` is about to read.
    state.financing_paid = 0.0
    if len(tables.accruals) and state.bar > first_bar(state, params, tables):
        _accrue(state, params, tables, row)
    if params._row >= 0 and len(tables.dividends):
        state.dividends_received = worth(state.shares, tables.dividends[row], params._symbols)
        state.cash += state.dividends_received
    trade(state, params, tables, action, info, tables.open[row] if len(tables.open) else close)

    held = gross = 0.0
    for symbol in range(params._symbols):
        value = state.shares[symbol] * close[symbol]
        held, gross = held + value, gross + abs(value)
    now = state.cash + held
    if now > _negligible(params) and not tables.has_margin_rate:
        charge = params.financing_bps * 1e-4 * max(gross - now, 0.0)
        state.financing_paid += charge
        state.cash -= charge

    nav = state.cash + held
    change = nav / state.nav - 1.0 if abs(state.nav) > _negligible(params) else 0.0
    is_last = state.bar + 1 >= state._end
    state.nav = nav
    state.bar += not is_last
    return _reward(state, tables.reward, change), nav <= 0.0, is_last


@no_negative_indices
def observe(state: State, params: Params, tables: Tables, out: np.ndarray) -> None:
    close, shares, lookback = _closes(state, params, tables), state.shares, tables.lookback
    history = tables.history if params._row >= 0 else state._history
    row, widest = max(params._row, 0) + state.bar, len(shares)
    ahead = _LANES_AHEAD * state._history.size  # In a large batch, scenarios leave the cache.
    for symbol in range(widest):
        start = symbol * history.shape[1] + row
        copy_items(out, symbol * lookback, history, start, lookback)
        prefetch(history, start + ahead)
        prefetch(history, start + ahead + lookback - 1)

    account = out[np.uint64(widest * lookback) :]
    nav = state.cash + worth(shares, close, widest)
    scale = 1.0 if tables.raw else 1.0 / nav if abs(nav) > _negligible(params) else 0.0
    for at in range(0, widest, quads.WIDTH):
        held = load(shares, at, widest)
        store(account, at, widest, held if tables.raw else held * load(close, at, widest) * scale)
    account[widest] = state.cash * scale
    if len(tables.features):
        columns = tables.features.shape[1]
        copy_items(account, widest + 1, tables.features, row * columns, columns)


def fill_history(
    history: np.ndarray, close: np.ndarray, days: int, symbols: int, lookback: int, raw: bool
) -> None:
    """Each symbol's observed values in a row, padded so that bar t sees `[t : t + lookback]`."""
    for symbol in range(symbols):
        for place in range(lookback):
            history[symbol, place] = close[0, symbol] if raw else 0.0
        for day in range(1, days):
            price, before = close[day, symbol], close[day - 1, symbol]
            change = price / before - 1.0 if before != 0.0 else 0.0
            history[symbol, lookback - 1 + day] = price if raw else change


def _closes(state: State, params: Params, tables: Tables) -> np.ndarray:
    if params._row < 0:
        return state._close[np.uint64(state.bar)]
    return tables.close[np.uint64(params._row + state.bar)]


def _negligible(params: Params) -> float:
    """A NAV that is not divided by. Scenarios have sharpearena's; given prices have no scale."""
    return 1e-12 if params._row < 0 else 1e-290


def _accrue(state: State, params: Params, tables: Tables, row: int) -> None:
    """Interest for the time since the close before, on what the account held at that close."""
    shares, before, rates = state.shares, tables.close[row - 1], tables.accruals[row]
    shorts = 0.0
    for symbol in range(params._symbols):
        shorts += max(-shares[symbol], 0.0) * max(before[symbol], 0.0)
    state.interest_received = rates[CASH] * max(state.cash, 0.0)
    state.financing_paid = rates[BORROW] * shorts + rates[MARGIN] * max(-state.cash, 0.0)
    state.cash += state.interest_received - state.financing_paid


def _reward(state: State, kind: int, change: float) -> float:
    if kind == SIMPLE:
        return change
    if kind == LOG:
        return math.log(max(1.0 + change, _LEAST_GROWTH))
    # Moody and Saffell's differential Sharpe ratio.
    mean, mean_square = state._mean, state._mean_square
    state._mean += _SHARPE_RATE * (change - mean)
    state._mean_square += _SHARPE_RATE * (change * change - mean_square)
    if mean < 0.0:  # It is a parabola in the return, and beyond its vertex it would reward ruin.
        change = max(change, mean_square / mean)
    surprise, square_surprise = change - mean, change * change - mean_square
    variance = max(mean_square - mean * mean, _LEAST_VARIANCE)
    return (mean_square * surprise - 0.5 * mean * square_surprise) / (
        variance * math.sqrt(variance)
    )
