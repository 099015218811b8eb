"""Five million rows load within 3× the time that `pandas.read_csv` takes to read them."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

from batchsim.trading.prices.loading import load_prices

ROWS, LIMIT, ROUNDS = 5_000_000, 3.0, 2


def closes(count):
    return np.round(np.random.default_rng(0).uniform(50, 150, count), 4)


def minutes():
    return np.datetime64("2010-01-01T00:00:00") + np.arange(ROWS) * np.timedelta64(60, "s")


def long_closes():
    days, symbols = 5_000, 1_000
    return {
        "date": np.repeat(np.datetime64("2005-01-01") + np.arange(days), symbols),
        "tic": np.tile([f"S{number}" for number in range(symbols)], days),
        "close": closes(ROWS),
    }


def long_bars():
    columns = long_closes()
    close = columns["close"]
    bars = {"open": close + 0.5, "high": close + 1, "low": close - 1}
    return columns | {name: np.round(values, 4) for name, values in bars.items()}


def wide():
    return {"date": minutes()} | {f"S{number}": closes(ROWS) for number in range(4)}


def wide_epoch():
    return {"timestamp": minutes().astype(np.int64) * 1000, "A": closes(ROWS), "B": closes(ROWS)}


def many_symbols():
    """Five million prices, in rows of a thousand."""
    dates = {"date": np.datetime64("2005-01-01") + np.arange(5_000)}
    return dates | {f"S{number}": closes(5_000) for number in range(1_000)}


def seconds(function, path):
    start = time.process_time()
    function(path)
    return time.process_time() - start


@pytest.mark.parametrize("columns", [long_closes, long_bars, wide, wide_epoch, many_symbols])
def test_load_prices(benchmark, figure, tmp_path, columns):
    path = tmp_path / "prices.csv"
    table = pa.table(columns())
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    symbols = 1 if "tic" in table.column_names else table.num_columns - 1
    expected = table.num_rows * symbols
    del table

    assert load_prices(path).close.size == expected
    ours = []
    benchmark.pedantic(lambda: ours.append(seconds(load_prices, path)), rounds=ROUNDS)
    theirs = min(seconds(pd.read_csv, path) for _ in range(ROUNDS))
    path.unlink()
    name = f"load_prices, {columns.__name__.replace('_', ' ')}, time against read_csv"
    figure(name, min(ours) / theirs, at_most=LIMIT)
