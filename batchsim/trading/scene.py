"""The scene of a trading lane: NAV, prices up to the current bar, and each symbol's weight."""

from itertools import cycle
from typing import Any

import numpy as np

from batchsim.support.canvas import BLUE, FAINT, GREEN, GREY, INK, ORANGE, RED, WIDTH, Canvas

_COLOURS = (BLUE, ORANGE, GREEN, RED, (204, 121, 167), (86, 180, 233), GREY, INK)
_BARS, _SYMBOLS = 120, 32  # The most that are shown.
# In pixels, from the lower left corner.
_LEFT, _RIGHT = 12, WIDTH - 12
_CHART_BOTTOM, _CHART_TOP = 92, 216
_NO_WEIGHT, _FULL_WEIGHT = 42, 34


def account(state: Any, params: Any, tables: Any) -> np.ndarray:
    panel = state._close if params._row < 0 else tables.close[params._row :]
    first = max(state.bar + 1 - _BARS, 0)
    closes = panel[first : state.bar + 1, : params._symbols]
    with np.errstate(all="ignore"):
        held = state.shares[: params._symbols] * closes[-1]
        weights = np.nan_to_num(held / abs(state.cash + held.sum()))[:_SYMBOLS]
        growth = np.nan_to_num(closes / closes[0], nan=1, posinf=1, neginf=1)[:, :_SYMBOLS]
    low, high = min(growth.min(), 0.98), max(growth.max(), 1.02)
    chart = ((low, high), (_CHART_BOTTOM, _CHART_TOP))
    xs = np.linspace(_LEFT, _RIGHT, _BARS)[: len(closes)]
    slot = (_RIGHT - _LEFT) / len(weights)
    heights = _NO_WEIGHT + _FULL_WEIGHT * weights / max(abs(weights).max(), 1.0)

    canvas, label = Canvas(), f"BAR {state.bar}"
    canvas.text((_LEFT, 230), f"NAV {state.nav:.5G}", GREEN if state.nav >= 1 else RED)
    canvas.text((_RIGHT - 12 * len(label), 230), label, GREY)
    unchanged = float(np.interp(1.0, *chart))
    canvas.line((_LEFT, unchanged), (_RIGHT, unchanged), 1.5, FAINT)
    for symbol, colour in zip(range(len(weights)), cycle(_COLOURS)):
        ys, middle = np.interp(growth[:, symbol], *chart), _LEFT + (symbol + 0.5) * slot
        canvas.graph(xs, ys, colour)
        canvas.disc((xs[-1], ys[-1]), 3, colour)
        canvas.box(
            (middle - 0.3 * slot, _NO_WEIGHT), (middle + 0.3 * slot, heights[symbol]), colour
        )
    canvas.line((_LEFT, _NO_WEIGHT), (_RIGHT, _NO_WEIGHT), 1.5, GREY)
    return canvas.pixels
