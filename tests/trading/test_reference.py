"""Every trading option against a slow account written from the manual, with lists and floats."""

import math

import numpy as np
import pytest

import batchsim
from batchsim import Costs

DAYS, SYMBOLS = 40, 3


def noise(seed):
    state = seed ^ 0xA5A55A5AC3C33C3C
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


class Account:
    def __init__(self, prices, seed, start, end, options):
        self.prices, self.options, self.bar, self.end = prices, options, start, end
        self.cash, self.shares, self.nav, self.noise = 1.0, np.zeros(SYMBOLS), 1.0, noise(seed)
        self.waiting = [[math.nan] * SYMBOLS] * (options["delay"] + (options["fill"] != "close"))
        self.moments, self.start = np.array([0.0, 1e-4]), start
        self.owed = [False] * SYMBOLS  # Whose rebalance is yet to fill.

    def rebalances(self, bar):
        period, dates = self.options["rebalance"], self.prices.dates.tolist()
        if bar <= self.start or not isinstance(period, str):
            return bar <= self.start or (bar - self.start) % (period or 1) == 0
        number = {
            "weekly": lambda date: date.isocalendar().week,
            "monthly": lambda date: date.month,
        }
        return number[period](dates[bar]) != number[period](dates[bar - 1])

    def open_symbols(self):
        """Those that take an order at this bar."""
        tradable, bar = self.prices.tradable, self.bar
        if self.rebalances(bar - len(self.waiting)):
            self.owed = tradable[: bar + 1].any(axis=0)
        now, self.owed = self.owed & tradable[bar], self.owed & ~tradable[bar]
        return now

    def accrue(self):
        before, options = self.bar - 1, self.options
        years = (self.prices.dates[self.bar] - self.prices.dates[before]).item().days / 365.25
        cash, borrow, margin = (
            0 if options[name] is None else np.broadcast_to(options[name], DAYS)[before] * years
            for name in ("cash_rate", "borrow_rate", "margin_rate")
        )
        shorts = np.maximum(-self.shares, 0) @ np.maximum(self.prices.close[before], 0)
        self.cash += self.cash * (cash if self.cash > 0 else margin) - borrow * shorts

    def trade(self, weights, prices):
        options, costs, top = self.options, self.options["costs"], self.options["max_weight"]
        for symbol, column in enumerate(self.prices.tradable.T):
            if column.any() and not column[self.bar :].any():
                self.cash += self.shares[symbol] * self.prices.close[column, symbol][-1]
                self.shares[symbol] = 0
        nav, events = self.cash + self.shares @ prices, []
        is_open, accepted = self.open_symbols() & (prices > 0), np.abs(weights) <= 5
        targets = np.clip(weights, -top if options["allow_short"] else 0, top)
        if budget := options["max_gross"]:
            listed = (prices > 0) & self.prices.tradable[self.bar :].any(axis=0)
            targets *= budget / max(np.abs(targets[accepted & listed]).sum(), budget)
            moves = is_open & accepted
            room = max(budget - np.abs(self.shares * prices)[~moves].sum() / nav * (nav > 0), 0)
            if (asked := np.abs(targets[moves]).sum()) > room:
                targets *= room / asked
        for symbol, (weight, price) in enumerate(zip(targets, prices, strict=True)):
            if not is_open[symbol] or math.isnan(weight):
                continue
            if not accepted[symbol]:
                events.append("rejected")
                continue
            events += ["concentrated"] * int(abs(weight) > 0.5)
            delta = weight * nav - self.shares[symbol] * price
            if nav <= 0 or abs(delta) < options["band"] * nav:
                continue
            delta = np.clip(delta, *np.array([-1, 1]) * costs.max_participation * nav)
            if abs(delta) < 1e-9 * nav:
                continue
            slip = costs.slippage_bps * (1 + abs(2 * next(self.noise) - 1)) / 1e4
            slip += costs.impact_bps / 1e4 * math.sqrt(abs(delta) / nav)
            paid = delta * (1 + slip if delta > 0 else 1 - slip)
            self.cash -= paid + abs(paid) * costs.fee_bps / 1e4
            self.shares[symbol] += delta / price
            events.append("filled")
        return events

    def step(self, action):
        options, close = self.options, self.prices.close[self.bar]
        weights = (action - 1) * options["max_weight"] / SYMBOLS if options["discrete"] else action
        due, *self.waiting = [*self.waiting, list(map(float, weights))]
        if self.bar > self.start:
            self.accrue()
        self.cash += self.shares @ self.prices.dividends[self.bar]
        events = self.trade(
            due, close if options["fill"] == "close" else self.prices.open[self.bar]
        )
        if (now := self.cash + self.shares @ close) > 0 and options["margin_rate"] is None:
            gross = np.abs(self.shares * close).sum() / now
            self.cash -= options["costs"].financing_bps / 1e4 * max(gross - 1, 0) * now
        before, self.nav = self.nav, self.cash + self.shares @ close
        truncated = self.bar + 1 == self.end
        self.bar = min(self.bar + 1, self.end - 1)
        return self.reward(self.nav / before - 1), self.nav <= 0, truncated, events

    def reward(self, change):
        if self.options["reward"] != "differential_sharpe":
            return change if self.options["reward"] == "simple" else np.log(max(1 + change, 1e-12))
        (a, b), (da, db) = self.moments, np.array([change, change**2]) - self.moments
        self.moments = self.moments + 0.01 * np.array([da, db])
        if a < 0 and change < b / a:
            da, db = b / a - a, (b / a) ** 2 - b
        return (b * da - a * db / 2) / max(b - a * a, 1e-8) ** 1.5

    def observe(self):
        options, close = self.options, self.prices.close[: self.bar + 1]
        lookback, features = options["lookback"], options["features"]
        if options["observation"] == "raw":
            past = np.vstack([close[[0] * lookback], close])
            account = [*self.shares, self.cash]
        else:
            growth = np.divide(
                close[1:], close[:-1], np.ones_like(close[1:]), where=close[:-1] != 0
            )
            past = np.vstack([np.zeros((lookback, SYMBOLS)), growth - 1])
            values = [*(self.shares * close[-1]), self.cash]
            account = np.divide(values, sum(values))
        own = [] if features is None else features[self.bar]
        flags = self.prices.tradable[self.bar] if options["observe_tradable"] else []
        return [*past[-lookback:].T.ravel(), *account, *own, *flags]


@pytest.mark.parametrize("seed", range(60))
def test_random_options_equal_the_reference(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    close = 50 * np.exp(rng.normal(0, 0.08, (DAYS, SYMBOLS)).cumsum(axis=0))
    close[rng.integers(DAYS), 0] *= pick(1, -1)
    opens = close * rng.uniform(0.97, 1.03, close.shape)
    dividends = rng.random(close.shape) * (rng.random(close.shape) < 0.1)
    dates = np.busday_offset("2020-01-01", np.arange(DAYS))
    tradable = rng.random(close.shape) >= pick(0, 0.2)
    if not tradable.all():
        tradable[: rng.integers(15), 1] = tradable[rng.integers(15, DAYS) :, 2] = False
    close[~tradable] = opens[~tradable] = np.nan
    prices = batchsim.Prices(dates, ("A", "B", "C"), close, opens, dividends, tradable=tradable)
    options = {
        "costs": pick(Costs(), Costs(0, 0, 0, 0), Costs(10, 15, 150, 20, 0.1)),
        "fill": pick("close", "next_open"),
        "delay": pick(0, 0, 1, 3),
        "reward": pick("simple", "log", "differential_sharpe"),
        "discrete": pick(False, False, True),
        "band": pick(0, 0.2),
        "max_weight": pick(1.0, 0.4, 5.0),
        "allow_short": pick(True, False),
        "observation": pick("returns", "raw"),
        "lookback": pick(1, 4, 50),
        "features": pick(None, rng.normal(size=(DAYS, 2))),
        "episode_length": pick(None, 1, 12),
        "window": pick((0, DAYS), (7, 31)),
        "nan_means_hold": True,
        "max_gross": pick(None, 0.7, 2.1),
        "rebalance": pick(None, None, 3, "weekly", "monthly"),
        "cash_rate": pick(None, 0.05, rng.uniform(-0.1, 0.5, DAYS)),
        "borrow_rate": pick(None, 0.3),
        "margin_rate": pick(None, rng.uniform(0, 0.5, DAYS)),
        "observe_tradable": pick(False, True),
    }
    env = batchsim.make("Trading-v0", 1, compiled=seed % 6 > 0, prices=prices, **options)
    observation, ended = env.reset(seed=seed)[0], True
    for _ in range(90):
        if ended:
            start, length = int(env.get_attr("bar")[0]), options["episode_length"]
            end = start + length if length else options["window"][1]
            assert options["window"][0] <= start < end <= options["window"][1]
            reference = Account(prices, seed, start, end, options)
            np.testing.assert_allclose(observation[0], reference.observe(), rtol=1e-6)
        action = rng.integers(0, 3, SYMBOLS) if options["discrete"] else rng.normal(0, 3, SYMBOLS)
        if not options["discrete"]:
            action[rng.random(SYMBOLS) < 0.1] = np.nan
        observation, reward, terminated, truncated, info = env.step(action[None])
        expected, *flags, events = reference.step(action)
        assert reward[0] == pytest.approx(expected, rel=1e-9, abs=1e-11)
        assert info["nav"][0] == pytest.approx(reference.nav, rel=1e-11, abs=1e-12)
        assert [terminated[0], truncated[0]] == flags
        for name in ("filled", "rejected", "concentrated"):
            assert info[name][0] == events.count(name)
        np.testing.assert_allclose(observation[0], reference.observe(), rtol=1e-6, atol=1e-12)
        if ended := any(flags):
            observation = env.step(action[None])[0]
