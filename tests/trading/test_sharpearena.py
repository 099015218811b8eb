"""Trading against the sharpearena package, which shares no code with it."""

import json

import numpy as np
import pytest

import batchsim
from batchsim.trading import scenario
from batchsim.trading.costs import PROFILES
from batchsim.trading.scenarios import MODES

Oracle = pytest.importorskip("sharpearena.sharpearena_py").VecTradingEnv


def oracle_costs(profile):
    return {name: value for name, value in vars(PROFILES[profile]).items() if np.isfinite(value)}


def decisions(weights, names):
    def order(name, weight):
        side = "buy" if weight >= 0 else "sell"
        return {"symbol": name, "action": side, "target_weight": float(weight), "confidence": 0.5}

    lanes = [{"orders": list(map(order, names, row)), "reasoning": ""} for row in weights]
    return json.dumps(lanes)


def raw_observation(seen, lookback):
    closes = [symbol["close_history"][-lookback:] for symbol in seen["symbols"]]
    padded = [[each[0]] * (lookback - len(each)) + each for each in closes]
    return [*np.ravel(padded), *(held["shares"] for held in seen["portfolio"]), seen["cash"]]


def compare(env, oracle, steps, reach):
    """Both must have been made for the same seeds, and `env` reset."""
    names = [s["symbol"] for s in json.loads(oracle.reset_batch())["observations"][0]["symbols"]]
    rng, endings = np.random.default_rng(0), 0
    for _ in range(steps):
        weights = rng.uniform(-reach, reach, env.action_space.shape)
        weights[rng.random(weights.shape) < 0.2] = 0
        observations, rewards, terminated, truncated, info = env.step(weights)
        theirs = json.loads(oracle.step_batch(decisions(weights, names)))
        np.testing.assert_allclose(rewards, theirs["rewards"], rtol=1e-12, atol=1e-12)
        navs = [each["nav"] for each in theirs["infos"]]
        np.testing.assert_allclose(info["nav"], navs, rtol=1e-12, atol=1e-12)  # Ruin can be large.
        assert terminated.tolist() == theirs["terminated"]
        assert truncated.tolist() == theirs["truncated"]
        assert info["first"].tolist() == theirs["first"]
        for own, event in (("filled", "order_placed"), ("concentrated", "concentration_breach")):
            counts = [sum(e["event"] == event for e in each["events"]) for each in theirs["infos"]]
            assert info[own].tolist() == counts
        seen = [raw_observation(each, 5) for each in theirs["observations"]]
        np.testing.assert_allclose(observations, seen, rtol=1e-6, atol=1e-12)
        endings += (terminated | truncated).sum()
    assert endings >= 2 * env.num_envs


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("mode", MODES)
def test_scenarios_and_costs(mode, profile):
    sizes = {"n_symbols": 5, "n_days": 50, "distribution_mode": mode}
    env = batchsim.make("Trading-v0", 6, costs=profile, observation="raw", lookback=5, **sizes)
    env.reset(seed=11)
    compare(env, Oracle(list(range(11, 17)), **sizes, **oracle_costs(profile)), 110, 1.0)


def test_window_exec_seed_and_leverage():
    shared = {"n_days": 60, "exec_seed": 99, "distribution_mode": "extreme"}
    env = batchsim.make(
        "Trading-v0", 8, window=(10, 45), max_weight=5, observation="raw", lookback=5, **shared
    )
    env.reset(seed=0)
    compare(env, Oracle(list(range(8)), window_start=10, window_end=45, **shared), 90, 5.0)


def test_given_prices():
    """Without dividends, which sharpearena pays to a buyer on the ex-date."""
    close = scenario(3, 2, 30, "hard")
    dates = np.datetime64("2020-01-01") + np.arange(30)
    prices = batchsim.Prices(dates, ("A", "B"), close)
    rows = [
        f"{date},{name},{float(close[day, column])!r}"
        for day, date in enumerate(dates)
        for column, name in enumerate("AB")
    ]
    oracle = Oracle.from_csv("\n".join(["date,symbol,close", *rows]), [4, 5, 6])
    env = batchsim.make("Trading-v0", 3, prices=prices, observation="raw", lookback=5)
    env.reset(seed=4)
    compare(env, oracle, 70, 1.0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("symbols", "days"), [(1, 2), (2, 3), (3, 20)])
def test_the_scenario_function(mode, symbols, days):
    seed = 2**64 - 5
    oracle = Oracle([seed], symbols, days, days - 1, days, distribution_mode=mode)
    seen = json.loads(oracle.reset_batch())["observations"][0]["symbols"]
    theirs = np.transpose([symbol["close_history"] for symbol in seen])
    np.testing.assert_allclose(scenario(seed, symbols, days, mode), theirs, rtol=1e-14)
