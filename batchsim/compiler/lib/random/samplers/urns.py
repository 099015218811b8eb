"""Drawing balls from an urn without putting them back, by NumPy's algorithms."""

import math

import numpy as np

from batchsim.compiler.lib.random.bits import is_twister, masked_index, unit
from batchsim.compiler.lib.random.outlining import outlined, sampler
from batchsim.compiler.lib.random.samplers.counts import log_factorial


@sampler
def hypergeometric(words: np.ndarray, good: int, bad: int, taken: int) -> int:
    if is_twister(words):
        return (
            _by_ratio(words, good, bad, taken)
            if taken > 10
            else _by_scarcer(words, good, bad, taken)
        )
    if 10 <= taken <= good + bad - 10:
        return _by_ratio(words, good, bad, taken)
    return _one_by_one(words, good, bad, taken)


def _one_by_one(words: np.ndarray, good: int, bad: int, taken: int) -> int:
    """Where more than half are taken, it draws those that stay."""
    total, good_left = good + bad, good
    is_most = taken > total >> 1
    draws = total - taken if is_most else taken
    while draws > 0 and 0 < good_left < total:
        total -= 1
        good_left -= int(masked_index(words, total) < good_left)
        draws -= 1
    if total == good_left:
        good_left -= draws
    return good_left if is_most else good - good_left


def _by_scarcer(words: np.ndarray, good: int, bad: int, taken: int) -> int:
    """One by one, keeping count of the colour that has fewer balls."""
    scarce = left = min(good, bad)
    for turn in range(taken):
        if left > 0:
            left -= math.floor(unit(words) + left / (good + bad - turn))
    return taken - (scarce - left) if good > bad else scarce - left


def _by_ratio(words: np.ndarray, good: int, bad: int, taken: int) -> int:
    """Stadlober's ratio of uniforms, HRUA."""
    total, fewer, more = good + bad, min(good, bad), max(good, bad)
    draws = min(taken, total - taken)
    p = fewer / total
    q, counted = (1.0 - p, taken) if is_twister(words) else (more / total, draws)
    middle = draws * p + 0.5
    spread = math.sqrt(float(total - draws) * counted * p * q / (total - 1) + 0.5)
    width = 1.7155277699214135 * spread + 0.8989161620588988  # 2√(2/e) and 3 - 2√(3/e)
    at_mode = _log_orders(math.floor((draws + 1.0) * (fewer + 1) / (total + 2)), fewer, more, draws)
    bound = min(min(draws, fewer) + 1, math.floor(middle + 16 * spread))
    while True:
        u, v = unit(words), unit(words)
        x = middle + width * (v - 0.5) / u
        if 0.0 <= x < bound:
            count = math.floor(x)
            t = at_mode - _log_orders(count, fewer, more, draws)
            if u * (4.0 - u) - 3.0 <= t or (u * (u - t) < 1 and 2.0 * math.log(u) <= t):
                break
    count = draws - count if good > bad else count
    return good - count if draws < taken else count


def _log_orders(count: int, fewer: int, more: int, draws: int) -> float:
    """The logarithm of the chance of `count`, negated, and but for a constant."""
    total = _log_factorial(count) + _log_factorial(fewer - count) + _log_factorial(draws - count)
    return total + _log_factorial(more - draws + count)


_log_factorial = outlined(log_factorial)


def colours(
    words: np.ndarray, balls: np.ndarray, taken: int, singly: bool, out: np.ndarray
) -> None:
    """Fill each row of `out`, which starts as zeros, with how many of each colour are taken."""
    total = int(balls.sum())
    is_most = taken > total >> 1
    draws = total - taken if is_most else taken
    if singly:
        _shuffle_colours(words, np.repeat(np.arange(len(balls)), balls), draws, out)
    else:
        for row in out:
            _colour_by_colour(words, balls, draws, row)
    if is_most:
        out[...] = balls - out


def _shuffle_colours(words: np.ndarray, urn: np.ndarray, draws: int, out: np.ndarray) -> None:
    for row in out:
        for i in range(draws):
            j = i + masked_index(words, len(urn) - i - 1)
            urn[i], urn[j] = urn[j], urn[i]
            row[urn[i]] += 1


def _colour_by_colour(words: np.ndarray, balls: np.ndarray, draws: int, row: np.ndarray) -> None:
    others = int(balls.sum())
    for colour in range(len(balls)):
        others -= int(balls[colour])
        is_last = colour == len(balls) - 1
        if draws > 0:
            row[colour] = (
                draws if is_last else hypergeometric(words, int(balls[colour]), others, draws)
            )
            draws -= int(row[colour])
