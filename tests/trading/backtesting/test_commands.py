"""Trained policies: `batchsim train --prices`, `batchsim backtest`, and what they remember."""

import numpy as np
import pandas as pd
import pytest
from trading.backtesting.markets import market, priced

import batchsim
from batchsim.cli.main import main

PRICES = market(100)  # 2020-01-01 to 2020-05-19; bar 60 is 2020-03-25.
TRAINED = {"lookback": 3, "fill": "next_open", "costs": "worst_case", "frame_stack": 2}


@pytest.fixture(scope="module")
def policy():
    options = {"prices": PRICES, "window": (0, 60), "episode_length": 20, **TRAINED}
    return batchsim.train_ppo("Trading-v0", total_steps=2000, **options).policy


@pytest.fixture
def run(policy, tmp_path, monkeypatch, capsys):
    """Run a command beside policy.npz and a folder of prices: (status, output, errors)."""
    monkeypatch.chdir(tmp_path)
    policy.save("policy.npz")
    (tmp_path / "prices").mkdir()
    for column, symbol in enumerate(PRICES.symbols):
        bars = {"Date": PRICES.dates, "Open": PRICES.open[:, column]}
        pd.DataFrame(bars).assign(Close=PRICES.close[:, column]).to_csv(f"prices/{symbol}.csv")
    return lambda words: (main(words.split()), *capsys.readouterr())


def test_a_policy_refuses_another_env(policy):
    with pytest.raises(ValueError, match="trained with lookback=3"):
        batchsim.backtest(PRICES, policy, (60, 100), **TRAINED | {"lookback": 4})
    swapped = priced(PRICES.close, PRICES.symbols[::-1], open=PRICES.open)
    with pytest.raises(ValueError, match="trained with symbols="):
        batchsim.backtest(swapped, [((60, 100), policy)], **TRAINED)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_only_testing_on_training_dates_warns(policy):
    batchsim.backtest(PRICES, policy, (60, 100), **TRAINED)
    batchsim.backtest(PRICES, [((0, 60), lambda _: np.zeros(3)), ((60, 100), policy)], **TRAINED)
    with pytest.warns(UserWarning, match="2020-03-24 is in sample") as caught:
        batchsim.backtest(PRICES, policy, (59, 100), **TRAINED)
    assert caught[0].filename == __file__


@pytest.mark.slow
def test_backtest_starts_after_training_with_its_options(run, policy, tmp_path):
    status, out, err = run("backtest policy.npz --prices prices --plot a.svg --fills fills.csv")
    expected = batchsim.backtest(PRICES, policy, (60, 100), **TRAINED)
    assert (status, err) == (0, "")
    assert out == f"{expected}\nTraded with costs=worst_case, fill=next_open.\n"
    fills = pd.read_csv("fills.csv")
    assert fills["cash"].tolist() == pytest.approx(expected.fills["cash"].tolist())
    assert len(fills)
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_dates_and_options_can_be_changed(run):
    flags = "--start 2020-03-02 --end 2020-04 --option costs=none"
    status, out, err = run(f"backtest policy.npz --prices prices {flags}")
    assert status == 0
    assert out.startswith("2020-03-02 to 2020-04-30")
    assert "costs=none" in out
    assert "in sample" in err


def test_without_a_policy_the_baselines_run_and_dropped_dates_are_told(run):
    pd.read_csv("prices/S1.csv")[1:].to_csv("prices/S1.csv", index=False)
    status, out, err = run("backtest --prices prices")
    assert status == 0
    assert out.startswith("2020-01-02 to 2020-05-19")
    assert "policy" not in out
    assert "dropped 1 of 100 dates" in err


@pytest.mark.parametrize(
    ("flags", "last_trained", "test"),
    [("", "2020-04-21", (80, 100)), ("--split 2020-03-25 --gap 5", "2020-03-24", (65, 100))],
)
def test_train_reports_on_the_later_period(run, flags, last_trained, test):
    command = "train Trading-v0 --prices prices --steps 2000 --out new.npz --option delay=1"
    status, out, err = run(f"{command} {flags}")
    assert status == 0
    assert "in sample" not in err
    trained = batchsim.load_policy("new.npz")
    assert trained.dates == ("2020-01-01", last_trained)
    assert str(batchsim.backtest(PRICES, trained, test, delay=1)) in out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("backtest policy.npz --prices prices --end 2020-03-25", "end of training"),
        ("backtest policy.npz --prices prices --start soon", "not a date"),
        ("backtest policy.npz --prices prices --symbols S0,S1", "trained with"),
        ("backtest policy.npz --prices prices --option window=0,9", "cannot set window"),
        ("backtest policy.npz --prices prices --plot a.doc", "plot file ending"),
        ("backtest policy.npz --prices prices/S0.csv --fills prices/S0.csv", "overwrite"),
        ("backtest policy.npz --prices prices --fills prices/S0.csv", "save it elsewhere"),
        ("backtest --prices prices --fills a.csv", "name a policy"),
        ("backtest policy.npz --weights w.csv --prices prices", "not both"),
        ("backtest --prices prices --benchmark S3", "unknown benchmark"),
        ("backtest --prices prices policy.npz", "name the policy first"),
        ("eval policy.npz", "batchsim backtest policy.npz --prices"),
        ("render policy.npz", "trained on real prices"),
        ("train Trading-v0 --prices prices/S0.csv --out prices/S0.csv", "overwrite"),
        ("train Trading-v0 --prices prices --out prices/S0.csv", "save it elsewhere"),
        ("train CartPole-v1 --prices prices", "is for Trading-v0"),
        ("train Trading-v0 --split 2020-03-02", "need --prices"),
        ("train Trading-v0 --prices prices --split 2021-01-01", "no bars to test on"),
        ("train Trading-v0 --prices prices --split 2020-05-19", "one bar to test on"),
    ],
)
def test_mistakes_are_named_before_any_work(run, command, words):
    status, out, err = run(command)
    assert (status, out) == (1, "")
    assert words in err


def test_resuming_keeps_the_split_and_refuses_another(run, tmp_path):
    command = "train Trading-v0 --out new.npz --steps"
    run(f"{command} 1 --prices prices --split 2020-03-25 --gap 5 --symbols S2,S0")
    before = (tmp_path / "new.npz").read_bytes()
    status, out, err = run(f"{command} 5000 --prices prices --split 2020-02-03 --resume")
    assert status == 1
    assert "was trained on 2020-01-01 to 2020-03-24" in err
    assert (tmp_path / "new.npz").read_bytes() == before
    assert "with --prices" in run(f"{command} 5000 --resume")[2]

    for steps in (5000, 9000):
        status, out, err = run(f"{command} {steps} --prices prices --resume")
        assert status == 0
        assert "Out of sample:\n2020-04-01 to" in out
    assert batchsim.load_policy("new.npz").dates == ("2020-01-01", "2020-03-24")


def test_backtest_defaults_to_the_symbols_trained_on(run):
    run("train Trading-v0 --prices prices --symbols S2,S0 --steps 1 --out new.npz")
    result = run("backtest new.npz --prices prices")
    assert result[0] == 0
    assert result == run("backtest new.npz --prices prices --symbols S2,S0")


def test_rejected_orders_warn():
    with pytest.warns(UserWarning, match="200 of the policy's orders were rejected") as caught:
        batchsim.backtest(PRICES, lambda _: np.array([25, 25, 0.5]))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("flag", ["--weights weights.csv", "weights.csv", "--weights long.csv"])
def test_a_file_of_weights_gives_the_report_of_its_table(run, flag):
    weights = pd.DataFrame({"S2": [0.5, -0.25], "S0": [0.0, 0.75]}, PRICES.dates[[3, 40]])
    weights.rename_axis("Date").to_csv("weights.csv")
    weights.stack().rename_axis(["Date", "Symbol"]).rename("Weight").to_csv("long.csv")
    flags = "--benchmark prices/S1.csv --trials 9 --option max_gross=0.8 --fills fills.csv"
    status, out, err = run(f"backtest {flag} --prices prices {flags}")
    expected = batchsim.backtest(PRICES, weights, benchmark="S1", trials=9, max_gross=0.8)
    assert (status, err) == (0, "")
    assert out.startswith(str(expected))
    assert len(pd.read_csv("fills.csv")) == len(expected.fills) == 3


def test_prices_are_read_as_in_training_unless_a_flag_says_otherwise(run):
    pd.read_csv("prices/S1.csv")[:90].to_csv("prices/S1.csv", index=False)
    flags = "--missing mask --price-column Open"
    trained = run(f"train Trading-v0 --prices prices {flags} --steps 2000 --out p.npz")[1]
    status, out, err = run("backtest p.npz --prices prices")
    assert status == 0
    assert f"as in training, with {flags}" in err
    assert trained.endswith(out)
    assert run("train Trading-v0 --prices prices --resume --out p.npz")[1].endswith(out)
    _, out, err = run("backtest p.npz --prices prices --missing drop --price-column=")
    assert out.startswith("2020-04-22 to 2020-05-05")
    assert "as in training" not in err
    assert "end by 2020-05-05, the last date of 'S1'" in err
