"""The rules of one trading account. docs/trading.md states them in words."""

import math
from typing import Any

import numpy as np

from batchsim.engine.kernel.lane_access import copy_items, prefetch
from batchsim.engine.task import Rng
from batchsim.jit import quads
from batchsim.jit.compiler import inlined
from batchsim.jit.quads import copysign, count, load, magnitude, store, where
from batchsim.trading.scenarios import fill_scenario

REWARDS = ("simple", "log", "differential_sharpe")
SIMPLE, LOG, DIFFERENTIAL_SHARPE = range(3)
REJECTED_ABOVE = 5.0
_CONCENTRATED_ABOVE = 0.5
_NOISE_SALT = np.uint64(0xA5A55A5AC3C33C3C)
_DUST = 1e-9  # Smaller orders are not placed.
_NOTHING = 1e-12  # A NAV this small is not divided by.
_SHARPE_RATE = 0.01
_LEAST_VARIANCE = 1e-8

_NO_ROWS, _NO_ITEMS = np.zeros((0, 0)), np.zeros(0)


class State:
    cash: float = 1.0
    shares = _NO_ITEMS
    nav: float = 1.0  # As the latest step left it.
    bar: int  # The one that is observed, and that the next step trades.
    # The latest step's ledger. The three arrays are empty unless ledger=True.
    fill_shares = _NO_ITEMS
    fill_price = _NO_ITEMS
    fill_fee = _NO_ITEMS
    dividends_received: float
    financing_paid: float

    _end: int  # Of the episode's bars.
    _noise: np.uint64
    _waiting = _NO_ROWS  # Delayed target weights, (lag, symbols). NaN places no order.
    # Moving moments of the return. Starting at a 1% spread keeps the first rewards moderate.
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
    # Given panels, one below the other. Each is followed by lookback - 1 unused rows, so that one
    # offset finds it in `history` too. `open` and `dividends` are empty where they are not used.
    close = _NO_ROWS
    open = _NO_ROWS
    dividends = _NO_ROWS
    history = _NO_ROWS.astype(np.float32)
    features = _NO_ROWS.astype(np.float32)

    lookback: int
    raw: bool
    lowest_weight: float
    highest_weight: float
    discrete: bool
    reward: int
    episode_length: int  # 0 for the whole window.
    first_level: np.uint64
    levels: int


class Info:
    nav: float
    filled: int
    rejected: int
    concentrated: int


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


def step(
    state: State, params: Params, tables: Tables, action: np.ndarray, info: Info
) -> tuple[float, bool, bool]:
    close, row = _closes(state, params, tables), params._row + state.bar
    is_given = params._row >= 0
    prefetch(close, 2 * len(close) - 1)  # The next bar, which `observe` is about to read.
    _trade(state, params, tables, action, info, tables.open[row] if len(tables.open) else close)

    if is_given and len(tables.dividends):
        state.dividends_received = _worth(state.shares, tables.dividends[row], params._symbols)
        state.cash += state.dividends_received
    held = gross = 0.0
    for symbol in range(params._symbols):
        value = state.shares[symbol] * close[symbol]
        held, gross = held + value, gross + abs(value)
    now = state.cash + held
    borrowed = max(gross - now, 0.0) if now > _NOTHING else 0.0
    state.financing_paid = params.financing_bps * 1e-4 * borrowed
    state.cash -= state.financing_paid

    nav = state.cash + held
    change = nav / state.nav - 1.0 if abs(state.nav) > _NOTHING else 0.0
    is_last = state.bar + 1 >= state._end
    state.nav = nav
    state.bar += not is_last
    return _reward(state, tables.reward, change), nav <= 0.0, is_last


def observe(state: State, params: Params, tables: Tables, out: np.ndarray) -> None:
    close, shares, lookback = _closes(state, params, tables), state.shares, tables.lookback
    history = tables.history if params._row >= 0 else state._history
    row, widest = max(params._row, 0) + state.bar, len(shares)
    for symbol in range(widest):
        copy_items(out, symbol * lookback, history, symbol * history.shape[1] + row, lookback)

    account = out[np.uint64(widest * lookback) :]
    nav = state.cash + _worth(shares, close, widest)
    scale = 1.0 if tables.raw else 1.0 / nav if abs(nav) > _NOTHING else 0.0
    for at in range(0, widest, quads.WIDTH):
        held = load(shares, at, widest)
        store(account, at, widest, held if tables.raw else held * load(close, at, widest) * scale)
    account[widest] = state.cash * scale
    if len(tables.features):
        columns = tables.features.shape[1]
        copy_items(account, widest + 1, tables.features, row * columns, columns)


@inlined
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


def _worth(shares: np.ndarray, prices: np.ndarray, symbols: int) -> float:
    total = 0.0
    for symbol in range(symbols):
        total += shares[symbol] * prices[symbol]
    return total


def _trade(
    state: Any, params: Params, tables: Tables, action: np.ndarray, info: Info, prices: np.ndarray
) -> None:
    """Move each holding towards the target weight that is due at this bar, four at a time."""
    shares, symbols, lag = state.shares, params._symbols, len(state._waiting)
    nav = state.cash + _worth(shares, prices, symbols)
    unlimited = params.max_participation == math.inf
    largest = math.inf if unlimited else params.max_participation * max(nav, 0.0)
    band, per_nav = params.band * nav, 1.0 / max(nav, _DUST)
    fee, slippage = params.fee_bps * 1e-4, params.slippage_bps * 1e-4
    impact, lowest, highest = params.impact_bps * 1e-4, tables.lowest_weight, tables.highest_weight

    for at in range(0, symbols, quads.WIDTH):
        weight, price = load(action, at, symbols), load(prices, at, symbols)
        if tables.discrete:
            weight = (weight - 1.0) * highest / symbols
        if lag:
            given, waiting = weight, state._waiting[state.bar % lag]
            weight = load(waiting, at, symbols)
            store(waiting, at, symbols, given)
        # NaN fails every comparison, so it is neither rejected nor ordered.
        info.rejected += count((price > 0.0) & (magnitude(weight) > REJECTED_ABOVE))
        ordered = (price > 0.0) & (REJECTED_ABOVE >= magnitude(weight))  # noqa: SIM300
        weight = where(weight > highest, highest, where(lowest > weight, lowest, weight))
        info.concentrated += count(ordered & (magnitude(weight) > _CONCENTRATED_ABOVE))

        held = load(shares, at, symbols)
        wanted = weight * nav - held * price
        size = where(magnitude(wanted) > largest, largest, magnitude(wanted))
        filled = ordered & (size >= _DUST) & (magnitude(wanted) >= band)
        info.filled += count(filled)
        state._noise, unit = quads.draws(state._noise, filled)
        slip = slippage * (1.0 + magnitude(2.0 * unit - 1.0)) + impact * quads.sqrt(size * per_nav)
        quantity = where(filled, copysign(size, wanted), 0.0) / where(filled, price, 1.0)
        fill = where(filled, price * (1.0 + copysign(slip, wanted)), 0.0)
        fees = magnitude(quantity * fill) * fee
        store(shares, at, symbols, held + quantity)
        state.cash = -quads.add_up(-state.cash, quantity * fill + fees)
        if len(state.fill_shares):
            store(state.fill_shares, at, symbols, quantity)
            store(state.fill_price, at, symbols, fill)
            store(state.fill_fee, at, symbols, fees)


def _reward(state: State, kind: int, change: float) -> float:
    if kind == SIMPLE:
        return change
    if kind == LOG:
        return math.log(max(1.0 + change, _NOTHING))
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
