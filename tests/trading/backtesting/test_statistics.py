"""Exposure, the benchmark and luck, each against an independent reference."""

import numpy as np
import pandas as pd
import pytest
from trading.backtesting.markets import constant, market, priced, restless

import batchsim
from batchsim.trading.backtesting.statistics import Sharpe, expected_maximum

PRICES = market(500, dividends=True)
A_YEAR = 499 * 365.25 / np.ptp(PRICES.dates).astype(float)
TOTAL = np.r_[0, (PRICES.close + PRICES.dividends)[1:, 1] / PRICES.close[:-1, 1] - 1]


def returns_of(report, account="policy"):
    return np.diff(equity := np.r_[1, report.nav[account][1:]]) / equity[:-1]


def test_exposure_is_the_mean_of_what_is_held():
    figures = batchsim.backtest(market(), constant(0.9, -0.4, 0.0), costs="none").metrics
    assert figures["policy"]["gross_exposure"] == pytest.approx(1.3)
    assert figures["policy"]["net_exposure"] == pytest.approx(0.5)


@pytest.mark.parametrize("rate", [None, 0.04])
def test_alpha_beta_and_the_information_ratio_agree_with_empyrical(rate):
    empyrical = pytest.importorskip("empyrical")
    report = batchsim.backtest(PRICES, restless, benchmark="S1", cash_rate=rate)
    own, riskless = returns_of(report), returns_of(report, "cash")
    daily, beta = empyrical.alpha_beta_aligned(
        own - riskless, TOTAL[1:] - riskless, annualization=1
    )
    expected = {
        "alpha": daily * A_YEAR,
        "beta": beta,
        "information_ratio": empyrical.excess_sharpe(own, TOTAL[1:]) * A_YEAR**0.5,
        "sharpe": empyrical.sharpe_ratio(own - riskless, annualization=A_YEAR),
    }
    assert {key: report.metrics["policy"][key] for key in expected} == pytest.approx(expected, 1e-9)
    assert np.isnan(report.metrics["cash"]["sharpe"])


def test_every_form_of_a_benchmark_gives_the_same_figures():
    levels, window = 7 * np.cumprod(1 + TOTAL), (100, 400)
    dated = pd.Series(levels, PRICES.dates)
    alone = priced(PRICES.close[:, 1], dividends=PRICES.dividends[:, 1])
    forms = [levels, levels[100:400], TOTAL, TOTAL[101:400], dated[::-1], dated.to_frame(), alone]
    expected = batchsim.backtest(PRICES, None, window, benchmark="S1").metrics["momentum"]
    for form in [*forms, dated.pct_change(), dated[100:400].pct_change().dropna()]:
        figures = batchsim.backtest(PRICES, None, window, benchmark=form).metrics["momentum"]
        assert figures == pytest.approx(expected, 1e-9)


def test_half_a_baseline_has_a_beta_of_one_half():
    report = batchsim.backtest(
        market(), constant(*[1 / 6] * 3), costs="none", benchmark="equal_weights"
    )
    assert report.metrics["policy"]["beta"] == pytest.approx(0.5)
    assert report.metrics["policy"]["alpha"] == pytest.approx(0, abs=1e-12)
    assert "against equal_weights" in str(report)
    assert max(map(len, str(report).splitlines())) <= 80


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"benchmark": "buy and hold"}, "Did you mean 'buy_and_hold'"),
        ({"benchmark": np.ones(7)}, "a value for each of the 500 bars"),
        ({"benchmark": PRICES}, "one symbol"),
        ({"benchmark": 100 * TOTAL}, "1% is 0.01"),
        ({"benchmark": np.zeros(500)}, "no price above 0"),
        ({"benchmark": pd.Series(1.0, PRICES.dates[::5])}, "bars of the same length"),
        ({"benchmark": pd.Series(1.0, PRICES.dates[:-9])}, "cover the window"),
        ({"trials": 0}, "trials must be at least 1"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        batchsim.backtest(PRICES, None, **options)


def test_the_interval_holds_the_true_ratio_95_times_in_100_also_for_skewed_returns():
    samples = 1.5 - np.random.default_rng(0).exponential(1, (2000, 500))  # A ratio of 0.5.
    low, high = np.transpose([Sharpe.of(sample).interval() for sample in samples])
    assert np.mean((low < 0.5) & (high > 0.5)) == pytest.approx(0.95, abs=0.012)


def test_the_reports_interval_agrees_with_a_bootstrap():
    stats = pytest.importorskip("scipy.stats")
    report = batchsim.backtest(PRICES, restless)

    def ratio(returns, axis):
        return returns.mean(axis) / returns.std(axis, ddof=1) * A_YEAR**0.5

    expected = stats.bootstrap([returns_of(report)], ratio, n_resamples=4000, random_state=0)
    ours = [report.metrics["policy"][name] for name in ("sharpe_low", "sharpe_high")]
    assert ours == pytest.approx(tuple(expected.confidence_interval), abs=0.1)


@pytest.mark.parametrize("trials", [1, 2, 100])
def test_the_deflated_ratio_follows_the_papers_formula(trials):
    stats = pytest.importorskip("scipy.stats")
    report = batchsim.backtest(PRICES, constant(0.5, 0.2, 0.1), trials=trials)
    returns = returns_of(report)
    ratio, skew = returns.mean() / returns.std(ddof=1), stats.skew(returns)
    error = np.sqrt((1 - skew * ratio + (stats.kurtosis(returns) + 2) / 4 * ratio**2) / 498)
    quantiles = stats.norm.ppf([1 - 1 / trials, 1 - 1 / (trials * np.e)])
    best = error * quantiles @ [1 - np.euler_gamma, np.euler_gamma] if trials > 1 else 0
    expected = stats.norm.cdf((ratio - best) / error)
    assert report.metrics["policy"]["deflated_sharpe"] == pytest.approx(expected, 1e-9)


def test_the_best_of_many_worthless_trials_is_deflated_to_a_toss_up():
    rng = np.random.default_rng(0)
    maxima = rng.normal(size=(4000, 100)).max(axis=1)
    assert expected_maximum(100) == pytest.approx(maxima.mean(), abs=0.04)
    bests = [max(map(Sharpe.of, rng.normal(size=(50, 100)))) for _ in range(60)]
    assert np.mean([best.deflated(1) for best in bests]) > 0.95
    assert np.mean([best.deflated(50) for best in bests]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("weight", "drift", "days", "trials", "words"),
    [
        (1.0, 0.0, 500, 1, "cannot be told from luck: the 95% interval"),
        (1.0, 0.0012, 500, 1, "unlikely to be chance, if it is the only one tried"),
        (1.0, 0.0012, 500, 200, "cannot be told from luck: the 95% interval"),
        (1.0, 0.004, 500, 200, "unlikely to be chance, even as the best of 200"),
        (-1.0, 0.004, 500, 1, "worse than cash"),
        (1.0, 0.05, 10, 1, "cannot be told from luck: its returns are too few"),
        (0.0, 0.004, 500, 1, "stayed in cash"),
    ],
)
def test_the_report_says_whether_it_may_be_luck(weight, drift, days, trials, words):
    prices = priced(np.cumprod(1 + drift + 0.01 * (-1.0) ** np.arange(days)))
    report = batchsim.backtest(prices, constant(weight), costs="none", trials=trials)
    assert words in " ".join(str(report).split())


@pytest.mark.parametrize(
    "series", [np.cumprod(1 + TOTAL) / np.cumprod(1 + TOTAL).mean() - 1, 1 + TOTAL, TOTAL**2 + 1e-4]
)
def test_a_benchmark_of_neither_prices_nor_signed_returns_warns(series):
    with pytest.warns(UserWarning, match="does not move like them"):
        batchsim.backtest(PRICES, benchmark=series)


def test_a_delisted_symbol_is_no_benchmark():
    tradable = np.ones(PRICES.close.shape, bool)
    tradable[-30:, 1] = False
    with pytest.raises(ValueError, match="lacks 30 of"):
        batchsim.backtest(priced(PRICES.close, tradable=tradable), benchmark="S1")
