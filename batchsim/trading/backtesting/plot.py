"""The equity and drawdown plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batchsim.support.files import PathLike
from batchsim.support.plots import new_figure, save_figure
from batchsim.trading.backtesting.metrics import drawdowns

_COLOURS = {
    "policy": "#d55e00",
    "cash": "#999999",
    "buy_and_hold": "#0072b2",
    "equal_weights": "#56b4e9",
    "momentum": "#009e73",
}
_LOG_RANGE = 20  # NAVs that differ by more than this factor get a log scale.


def draw(dates: np.ndarray, navs: Mapping[str, np.ndarray], path: PathLike | None) -> Any:
    figure = new_figure(path, (8, 5.5))
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.ticker import PercentFormatter

    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for name, nav in navs.items():
        weight = 2 if name == "policy" else 1
        style: Any = {"color": _COLOURS[name], "linewidth": weight, "zorder": 2 + weight}
        above.plot(dates, nav, label=name.replace("_", " "), **style)
        below.plot(dates, -drawdowns(nav), **style)
    every = np.concatenate(list(navs.values()))
    if 0 < _LOG_RANGE * every.min() < every.max():
        above.set_yscale("log")
    above.set_ylabel("NAV after costs (start = 1)")
    above.legend()
    below.set_ylabel("drawdown")
    below.yaxis.set_major_formatter(PercentFormatter(1))
    below.xaxis.set_major_formatter(ConciseDateFormatter(below.xaxis.get_major_locator()))
    for axes in (above, below):
        axes.grid(alpha=0.3)
    return save_figure(figure, path)
