"""What must hold of the trading lane under any mix of its options."""

import dataclasses
import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batchsim
from batchsim.trading.lane import RATES
from batchsim.trading.scenarios import MODES, scenario
from batchsim.trading.task import Trading

DAYS, SYMBOLS, LANES, MIXES = 48, 3, 6, 24
CHOICES = {
    "fill": ["close", "next_open"],
    "delay": [0, 1, 3],
    "reward": ["simple", "log", "differential_sharpe"],
    "discrete": [False, True],
    "band": [0.0, 0.05],
    "observation": ["returns", "raw"],
    "lookback": [1, 5, 60],
    "max_weight": [0.5, 1.0, 2.0],
    "allow_short": [True, False],
    "nan_means_hold": [False, True],
    "costs": ["none", "typical", "worst_case"],
    "window": [(0, DAYS), (7, 40), (15, DAYS)],
    "episode_length": [None, 24],
    "exec_seed": [None, 5],
    "features": [None, lambda prices: prices.close / prices.close[0]],
    "frame_stack": [1, 2],
}
LEDGER = ("fill_shares", "fill_price", "fill_fee", "dividends_received", "financing_paid", "shares")


def mix(number):
    """Each option's values are dealt out evenly over the mixes, in an order of its own."""
    rng = np.random.default_rng(0)
    return {
        name: values[rng.permutation(MIXES)[number] % len(values)]
        for name, values in CHOICES.items()
    }


@pytest.fixture(params=range(MIXES))
def options(request):
    return mix(request.param)


@pytest.fixture
def rng(request, options):
    return np.random.default_rng(request.node.callspec.params["options"])


def panel(close, open=None, dividends=None):
    close, open = (
        np.broadcast_to(a, (DAYS, SYMBOLS)) for a in (close, close if open is None else open)
    )
    return batchsim.Prices(
        np.datetime64("2020-01-01") + np.arange(DAYS), list("ABC"), close, open, dividends
    )


def random_panel(rng):
    walk = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, (2 * DAYS, SYMBOLS)), axis=0))
    return panel(walk[1::2], walk[::2], rng.choice([0, 0, 0, 0.4], (DAYS, SYMBOLS)))


def make(prices, options, **changes):
    options = {"prices": prices, "autoreset_mode": "disabled", **options, **changes}
    return batchsim.make("Trading-v0", LANES, ledger=True, **options)


def steps_of(options):
    return options["episode_length"] or options["window"][1] - options["window"][0]


def lag_of(options):
    return options["delay"] + (options["fill"] == "next_open")


def directed(options, directions):
    """Actions (steps, lanes, symbols) that are fully short, flat or long: -1, 0 or 1."""
    directions = np.broadcast_to(directions, (steps_of(options), LANES, SYMBOLS))
    return directions + 1 if options["discrete"] else directions * options["max_weight"] / SYMBOLS


def random_actions(options, rng):
    shape = (steps_of(options), LANES, SYMBOLS)
    if options["discrete"]:
        return rng.integers(0, 3, shape)
    holds = (rng.random(shape) < 0.2) & options["nan_means_hold"]
    return np.where(holds, np.nan, rng.uniform(-1.2, 1.2, shape))


def play(env, actions, seed=3):
    """Arrays (steps, lanes, …). `bar` and `before` are what each step began with."""
    observations, rows = env.reset(seed=seed)[0], []
    for action in actions:
        row = {"bar": env.get_attr("bar"), "before": observations}
        observations, row["reward"], row["terminated"], row["truncated"], info = env.step(action)
        row |= {"after": observations, "nav": info["nav"]}
        rows.append(row | {name: env.get_attr(name) for name in LEDGER})
    return SimpleNamespace(**{name: np.array([row[name] for row in rows]) for name in rows[0]})


def spliced(prices, other, bars):
    """`prices`, with `bars` taken from `other`."""
    arrays = {name: getattr(prices, name).copy() for name in ("close", "open", "dividends")}
    for name, values in arrays.items():
        values[bars] = getattr(other, name)[bars]
    return dataclasses.replace(prices, **arrays)


def test_every_option_is_mixed_in():
    elsewhere = {"prices", "ledger", "lanes", "levels", "n_symbols", "n_days", "distribution_mode"}
    elsewhere |= {
        "max_gross",
        "rebalance",
        "observe_tradable",
        *RATES,
    }  # The reference mixes these in.
    assert set(inspect.signature(Trading).parameters) <= CHOICES.keys() | elsewhere


# Look-ahead.


def test_later_data_changes_nothing_earlier(options, rng):
    prices, actions, cut = random_panel(rng), random_actions(options, rng), rng.integers(25, 29)
    one = play(make(prices, options), actions)
    other = play(make(spliced(prices, random_panel(rng), np.s_[cut:]), options), actions)
    known = one.bar < cut
    for name in ("before", "reward", "nav", "terminated", "truncated", *LEDGER):
        assert_array_equal(getattr(one, name)[known], getattr(other, name)[known], name)
    assert known.any()
    assert (one.nav != other.nav).any()


def test_a_fill_at_the_open_does_not_know_that_bars_close(options, rng):
    prices, actions = random_panel(rng), random_actions(options, rng)
    closes = prices.close * np.where(np.arange(DAYS) == 30, 1.2, 1)[:, None]
    one, other = (
        play(make(each, options, fill="next_open"), actions)
        for each in (prices, dataclasses.replace(prices, close=closes))
    )
    assert_array_equal(one.fill_shares[one.bar <= 30], other.fill_shares[one.bar <= 30])
    assert (one.nav != other.nav).any()


def test_a_buy_at_the_next_open_earns_none_of_the_gap(options):
    options |= {"fill": "next_open", "costs": "none", "episode_length": None}
    due = lag_of(options)
    jumps = np.where(np.arange(DAYS) < options["window"][0] + due, 100.0, 110.0)[:, None]
    run = play(make(panel(jumps), options), directed(options, 1))
    assert not run.fill_shares[:due].any()
    assert_array_equal(run.fill_price[due], 110)
    assert_allclose(run.nav, 1, rtol=1e-14)


# Fees.


@pytest.mark.parametrize("second", [0, -1])
def test_both_legs_pay_and_a_reversal_pays_on_both_sizes(options, second):
    options |= {"costs": batchsim.Costs(10, 0, 0, 0)}
    directions = np.where(np.arange(steps_of(options)) < 8, 1, second)[:, None, None]
    run = play(make(panel(50.0), options), directed(options, directions))
    sizes = options["max_weight"] * (2 + (second < 0 and options["allow_short"]))
    assert_allclose(1 - run.nav[-1], 10e-4 * sizes, rtol=0.01)
    assert_allclose(run.fill_fee, 10e-4 * 50 * np.abs(run.fill_shares), rtol=1e-12)
    assert_allclose(run.fill_fee.sum(axis=(0, 2)), 1 - run.nav[-1], rtol=1e-9)


def test_at_constant_prices_no_step_gains_and_slippage_is_adverse(options, rng):
    run = play(make(panel(50.0), options), random_actions(options, rng))
    assert np.diff(run.nav, axis=0, prepend=1).max() < 1e-14
    lost = (run.fill_shares * (run.fill_price - 50))[run.fill_shares != 0]
    assert lost.size
    assert (lost == 0).all() if options["costs"] == "none" else (lost > 0).all()


def test_a_higher_fee_never_ends_richer(options, rng):
    prices, actions = random_panel(rng), random_actions(options, rng)
    finals = [play(make(prices, options, fee_bps=fee), actions).nav[-1] for fee in (0, 50, 150)]
    assert (np.diff(finals, axis=0) < 0).all()


# Reward and profit.


def assert_books_balance(run, closes, reward):
    """`closes` is (steps, lanes, symbols)."""
    spent = (run.fill_shares * run.fill_price + run.fill_fee).sum(axis=2)
    cash = 1 + np.cumsum(run.dividends_received - run.financing_paid - spent, axis=0)
    held = np.cumsum(run.fill_shares, axis=0)
    assert held.any()
    assert_allclose(cash + (held * closes).sum(axis=2), run.nav, rtol=1e-11)
    if reward != "differential_sharpe":
        growth = 1 + run.reward if reward == "simple" else np.exp(run.reward)
        assert_allclose(np.cumprod(growth, axis=0), run.nav, rtol=1e-12)


def test_rewards_compound_to_the_nav_that_the_ledger_rebuilds(options, rng):
    prices, actions = random_panel(rng), random_actions(options, rng)
    run = play(make(prices, options), actions)
    assert_books_balance(run, prices.close[run.bar], options["reward"])
    due = ((run.shares - run.fill_shares) * prices.dividends[run.bar]).sum(axis=2)
    assert_allclose(run.dividends_received, due, atol=1e-15)
    assert_array_equal(run.nav, play(make(prices, options, reward="simple"), actions).nav)


def test_so_they_do_on_drawn_scenarios(options, rng):
    options |= {"fill": "close", "features": None}
    mode = rng.choice([mode for mode in MODES if mode != "extreme"]).item()  # That one ruins.
    sizes = {"n_symbols": SYMBOLS, "n_days": DAYS, "distribution_mode": mode}
    env = make(None, options, levels=(100, 50), **sizes)
    run = play(env, random_actions(options, rng))
    closes = np.array([scenario(seed, **sizes) for seed in env.seeds])
    assert_books_balance(run, closes[np.arange(LANES), run.bar], options["reward"])


def test_staying_flat_earns_exactly_nothing(options, rng):
    run = play(make(random_panel(rng), options), directed(options, 0))
    assert_array_equal(run.reward, 0)
    assert_array_equal(run.nav, 1)


# The last bar.


def test_running_out_of_bars_truncates(options, rng):
    run = play(make(random_panel(rng), options), random_actions(options, rng))
    assert run.truncated[-1].all()
    assert not run.truncated[:-1].any()
    assert not run.terminated.any()
    assert_array_equal(np.diff(run.bar, axis=0), 1)
    assert options["window"][0] <= run.bar.min() <= run.bar.max() < options["window"][1]


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_no_order_or_holding_outlives_its_episode(options, rng, mode):
    steps = steps_of(options)
    actions = np.r_[directed(options, 1), directed(options, 0)]
    run = play(make(random_panel(rng), options, autoreset_mode=mode), actions)
    assert run.shares[steps - 2].all()
    assert not run.shares[steps:].any()
    assert_array_equal(run.reward[steps:], 0)


def test_ruin_ends_that_lane_alone_with_a_finite_reward(options):
    options |= {"episode_length": None}
    crash = np.where(np.arange(DAYS) < options["window"][0] + 10, 100.0, -2000.0)[:, None]
    is_long = np.arange(LANES) == 2
    run = play(make(panel(crash), options), directed(options, is_long[:, None].astype(int)))
    assert not run.terminated[:10].any()
    assert_array_equal(run.terminated[10], is_long)
    assert run.nav[10, 2] <= 0
    assert run.reward[10, 2] < 0
    assert np.isfinite(run.reward).all()
    assert np.isfinite(run.after).all()
    assert_array_equal(run.nav[:, ~is_long], 1)
    assert_array_equal(run.truncated[-1], ~is_long)


def test_no_lane_reads_past_its_window(options, rng):
    options |= {"window": (options["window"][0], 40), "autoreset_mode": "next_step"}
    prices, actions = random_panel(rng), np.tile(random_actions(options, rng), (3, 1, 1))
    one = play(make(prices, options), actions)
    other = play(make(spliced(prices, random_panel(rng), np.s_[40:]), options), actions)
    for name, values in vars(one).items():
        assert_array_equal(values, getattr(other, name), name)


def test_no_lane_reads_another_lanes_prices(options, rng):
    own = {name: options[name] for name in ("window", "costs", "exec_seed")}
    shared = {name: options[name] for name in options.keys() - own} | {"features": None}
    prices, actions = random_panel(rng), random_actions(options, rng)
    panels = [prices if lane % 2 else random_panel(rng) for lane in range(LANES)]
    lanes = [batchsim.LaneConfig(prices=each, **own) for each in panels]
    mixed = play(make(None, shared, lanes=lanes), actions)
    alike = play(make(prices, shared, **own), actions)
    for name, values in vars(mixed).items():
        assert_array_equal(values[:, 1::2], getattr(alike, name)[:, 1::2], name)


# One's own data.


def write_csv(path, cells):
    rows = [f"{date},{','.join(row)}\n" for date, row in zip(panel(1).dates, cells, strict=True)]
    path.write_text("Date,A,B,C\n" + "".join(rows))
    return path


def test_a_bad_value_is_named_wherever_it_is(options, rng, tmp_path):
    close = random_panel(rng).close.copy()
    bar, symbol = rng.integers(*options["window"]), rng.integers(SYMBOLS)
    cells = close.astype(str)
    cells[bar, symbol] = rng.choice(["oops", "1.2.3", "#DIV/0!", "inf"])
    with pytest.raises(ValueError, match=rf"mine\.csv, line {bar + 2}, column {symbol + 2} "):
        batchsim.load_prices(write_csv(tmp_path / "mine.csv", cells))
    close[bar, symbol] = rng.choice([np.nan, np.inf])
    with pytest.raises(ValueError, match=f"bar {bar}, symbol {symbol}"):
        make(close, options)
    with pytest.raises(ValueError, match=f"column {symbol} is .* at bar {bar}"):
        make(panel(1), options, features=close)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("missing", ["drop", "forward"])
def test_no_gap_is_filled_from_later_prices(tmp_path, missing, seed):
    rng = np.random.default_rng(seed)
    day_numbers = np.arange(1, DAYS + 1).repeat(SYMBOLS).reshape(DAYS, SYMBOLS)
    present = rng.random((DAYS, SYMBOLS)) > 0.1
    present[: rng.integers(5), 1] = False
    path = write_csv(tmp_path / "gaps.csv", np.where(present, day_numbers.astype(str), ""))
    prices = batchsim.load_prices(path, missing)
    latest = np.maximum.accumulate(day_numbers * present, axis=0)
    kept = present.all(axis=1) if missing == "drop" else latest.all(axis=1)
    assert_array_equal(prices.dates, panel(1).dates[kept])
    assert_array_equal(prices.close, latest[kept])
