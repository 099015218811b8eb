"""Synthetic price panels. One seed gives the panel that sharpearena gives for it."""

import numpy as np

from batchsim.compiler.functions import compiled
from batchsim.compiler.lib.random.splitmix import splitmix
from batchsim.support.checks import choice, integer
from batchsim.support.machine import check_memory

MODES = ("calm", "hard", "extreme", "cointegrated_pairs", "regime_shift")
CALM, HARD, EXTREME, PAIRS, REGIME_SHIFT = range(5)
MAX_SEED = 2**64 - 1

_SALTS = (0, 0x486172645F5F5F5F, 0x457874725F5F5F5F, 0x436F50616972735F, 0x5265676D53686674)
_STARTS = np.array([salt ^ 0x123456789ABCDEF0 for salt in _SALTS], np.uint64)


def scenario(
    seed: int, n_symbols: int = 4, n_days: int = 120, distribution_mode: str = "calm"
) -> np.ndarray:
    """The closes, float64 (days, symbols), that a lane with this seed trades."""
    seed = integer("seed", seed, 0, MAX_SEED)
    symbols, days = integer("n_symbols", n_symbols), integer("n_days", n_days)
    mode = MODES.index(choice("distribution_mode", distribution_mode, MODES))
    check_memory(8 * days * symbols, f"a scenario of {days:,} days × {symbols:,} symbols")
    close = np.empty((days, symbols))
    _generate(close, np.uint64(seed), mode)
    return close


@compiled
def _generate(close: np.ndarray, seed: np.uint64, mode: int) -> None:
    fill_scenario(close, close.shape[0], close.shape[1], seed, mode)


def fill_scenario(close: np.ndarray, days: int, symbols: int, seed: np.uint64, mode: int) -> None:
    """Write `close[:days, :symbols]`."""
    stream = seed ^ _STARTS[mode]
    if mode == PAIRS:
        _pairs(close, days, symbols, stream)
    elif mode == REGIME_SHIFT:
        _regime_shift(close, days, symbols, stream)
    else:
        _calm(close, days, symbols, seed ^ _STARTS[CALM])
        if mode != CALM:
            vol, chance, jump = (1.8, 0.02, 0.06) if mode == HARD else (3.0, 0.06, 0.13)
            _roughen(close, days, symbols, stream, vol, chance, jump)


def _around_zero(stream: np.uint64, reach: float) -> tuple[np.uint64, float]:
    stream, unit = splitmix(stream)
    return stream, (unit - 0.5) * 2.0 * reach


def _calm(close: np.ndarray, days: int, symbols: int, stream: np.uint64) -> None:
    for symbol in range(symbols):
        price, momentum, drift = 100.0, 0.0, 0.0002 + 0.0004 * (symbol / symbols)
        for day in range(days):
            stream, shock = _around_zero(stream, 0.01)
            momentum = 0.9 * momentum + 0.1 * shock
            price *= max(1.0 + (drift + momentum + 0.5 * shock), 1e-9)
            close[day, symbol] = price


def _roughen(
    close: np.ndarray,
    days: int,
    symbols: int,
    stream: np.uint64,
    vol: float,
    chance: float,
    jump: float,
) -> None:
    """Widen a calm panel's returns about their mean, and add jumps."""
    for symbol in range(symbols):
        total = 0.0
        for day in range(1, days):
            total += close[day, symbol] / close[day - 1, symbol] - 1.0
        mean, calm_before = total / max(days - 1, 1), close[0, symbol]
        for day in range(1, days):
            change = mean + vol * (close[day, symbol] / calm_before - 1.0 - mean)
            stream, unit = splitmix(stream)
            if unit < chance:
                stream, unit = splitmix(stream)
                change += jump if unit < 0.5 else -jump
            calm_before = close[day, symbol]
            close[day, symbol] = close[day - 1, symbol] * (1.0 + max(change, -0.95))


def _pairs(close: np.ndarray, days: int, symbols: int, stream: np.uint64) -> None:
    for x in range(0, symbols, 2):
        is_pair, level, spread, scale_x, scale_y = x + 1 < symbols, 100.0, 0.0, 1.0, 1.0
        if is_pair:
            stream, unit_x = splitmix(stream)
            stream, unit_y = splitmix(stream)
            scale_x, scale_y = 0.8 + 0.4 * unit_x, 0.8 + 0.4 * unit_y
        for day in range(days):
            if day:
                stream, move = _around_zero(stream, 1.5)
                level = max(level + move, 0.01)
            close[day, x] = level
            if is_pair:
                stream, noise_x = _around_zero(stream, 0.6)
                stream, noise_y = _around_zero(stream, 0.6)
                stream, move = _around_zero(stream, 1.0)
                spread = 0.85 * spread + move
                close[day, x] = max(scale_x * level + noise_x, 0.01)
                close[day, x + 1] = max(scale_y * level + noise_y + spread, 0.01)


def _regime_shift(close: np.ndarray, days: int, symbols: int, stream: np.uint64) -> None:
    earliest = days // 3
    for symbol in range(symbols):
        stream, unit = splitmix(stream)
        shift = earliest + int(unit * max(2 * days // 3 - earliest, 1))
        close[0, symbol], change = 100.0, 0.0
        for day in range(1, days):
            stream, shock = _around_zero(stream, 0.01 if day < shift else 0.03)
            change = max((0.004 + 0.7 * change if day < shift else -0.6 * change) + shock, -0.95)
            close[day, symbol] = close[day - 1, symbol] * (1.0 + change)
