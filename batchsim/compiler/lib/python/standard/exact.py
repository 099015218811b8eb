"""Arithmetic on pairs of floats, whose sum has twice the digits of one."""

Pair = tuple[float, float]
"""A float, and what rounding it has lost."""

_SPLITTER = 2.0**27 + 1


def sum_of(a: float, b: float) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(x: float) -> Pair:
    """Each has so few digits that their products are exact."""
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def product_of(a: float, b: float) -> Pair:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def plus(a: Pair, b: Pair) -> Pair:
    total, lost = sum_of(a[0], b[0])
    return sum_of(total, lost + (a[1] + b[1]))


def squared(a: Pair) -> Pair:
    product, lost = product_of(a[0], a[0])
    return product, lost + 2.0 * a[0] * a[1]


def divided(a: Pair, divisor: float) -> Pair:
    quotient = a[0] / divisor
    product, lost = product_of(quotient, divisor)
    return sum_of(quotient, (a[0] - product - lost + a[1]) / divisor)
