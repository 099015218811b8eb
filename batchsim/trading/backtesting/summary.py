"""A report in tables and plain words."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from batchsim.support.text import printable
from batchsim.trading.backtesting.metrics import years_spanned

Metrics = Mapping[str, Mapping[str, float]]

_WIDTH = 80
_CONFIDENCE = 0.95
_FEWEST_RETURNS = 20  # The interval rests on a normal approximation.
_RESULTS = {
    "total_return": ("return", ".1%"),
    "annual_return": ("a year", ".1%"),
    "volatility": ("volatility", ".1%"),
    "sharpe": ("Sharpe", ".2f"),
    "max_drawdown": ("drawdown", ".1%"),
    "turnover": ("turnover", ".1f"),
    "costs": ("costs", ".2%"),
}
_EVIDENCE = {
    "gross_exposure": ("gross", ".2f"),
    "net_exposure": ("net", ".2f"),
    "sharpe_low": ("Sharpe from", ".2f"),
    "sharpe_high": ("to", ".2f"),
    "deflated_sharpe": ("deflated", ".0%"),
    "alpha": ("alpha", ".1%"),
    "beta": ("beta", ".2f"),
    "information_ratio": ("IR", ".2f"),
}


def text(
    dates: np.ndarray,
    navs: Mapping[str, np.ndarray],
    metrics: Metrics,
    benchmark: str | None,
    trials: int,
    remarks: Sequence[str],
) -> str:
    notes = [*remarks]
    notes += [
        f"The {_spoken(name)} account was ruined on {dates[(nav <= 0).argmax()]}."
        for name, nav in navs.items()
        if nav[-1] <= 0
    ]
    if benchmark is not None:
        notes.append(f"Alpha, beta and information ratio (IR) are against {printable(benchmark)}.")
    years = years_spanned(dates)
    notes.append(
        f"Over {years:.2g} years, luck alone moves a Sharpe ratio by about {years**-0.5:.1f}."
    )
    if "policy" in metrics and navs["policy"][-1] > 0:
        notes.append(_verdict(metrics["policy"], len(dates) - 1, trials))
    return "\n".join(
        [
            f"{dates[0]} to {dates[-1]}: {len(dates):,} bars, after costs",
            *_table(metrics, _RESULTS),
            "",
            *_table(metrics, _EVIDENCE),
            "",
            *(textwrap.fill(note, _WIDTH) for note in notes),
        ]
    )


def _verdict(figures: Mapping[str, float], returns: int, trials: int) -> str:
    if figures["turnover"] == 0:
        return "The policy stayed in cash, so there is no result to judge."
    luck = "The policy's result cannot be told from luck"
    low, high = figures["sharpe_low"], figures["sharpe_high"]
    if returns < _FEWEST_RETURNS or math.isnan(low):
        return f"{luck}: its returns are too few, or do not vary."
    interval = f"the 95% interval of its Sharpe ratio, {low:z.2f} to {high:z.2f},"
    if high < 0:
        return f"The policy did worse than cash, and not by chance: {interval} is below 0."
    if low <= 0:
        return f"{luck}: {interval} includes 0."
    if figures["deflated_sharpe"] < _CONFIDENCE:
        return f"{luck}: {interval} is above 0, but the best of {trials:,} trials often is."
    tried = "if it is the only one tried" if trials == 1 else f"even as the best of {trials:,}"
    return f"The policy's gain over cash is unlikely to be chance, {tried}: {interval} is above 0."


def _table(metrics: Metrics, columns: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    shown = {name: column for name, column in columns.items() if name in metrics["cash"]}
    rows = [["", *(title for title, _ in shown.values())]]
    for name, figures in metrics.items():
        rows.append(
            [_spoken(name), *(_cell(figures[key], spec) for key, (_, spec) in shown.items())]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])


def _spoken(account: str) -> str:
    return account.replace("_", " ")


def _cell(value: float, spec: str) -> str:
    if math.isnan(value):
        return "-"
    if abs(value) < 1e4:
        return format(value, "z" + spec)
    return f"{100 * value:.1e}%" if spec.endswith("%") else f"{value:.1e}"
