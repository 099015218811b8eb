"""Damaged files give a clear refusal or a right result. BATCHSIM_FUZZ sets the number of cases."""

import faulthandler
import gzip
import os
import random
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from trading.prices.downloads import CLOSE, DAYS, DOWNLOADS

from batchsim.trading.prices.loading import load_prices

CASES = int(os.environ.get("BATCHSIM_FUZZ", 200))
JUNK = [*'",;\t\n\r\0 :.-+/()e%$€²٣', "", "\n\n", "9" * 400, "1e999", "nan", "Date", "Close"]
JUNK += ["Ticker", "Adj Close", "0", "00:00", "Z", "\x1b[2J", "Total", "-99999999999999999999"]


@pytest.fixture
def attempt(write):
    """Load some bytes under a cap on time and memory; None stands for a clear refusal."""

    def load(data):
        path = write(data)
        tracemalloc.reset_peak()
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                warnings.simplefilter("ignore", UserWarning)
                return load_prices(path)
        except ValueError as error:
            refusal = error
        finally:
            faulthandler.cancel_dump_traceback_later()
            assert tracemalloc.get_traced_memory()[1] < 2**27
        if not (str(refusal).startswith(str(path)) and str(refusal).isprintable()):
            raise AssertionError(f"an unclear refusal of {data!r}") from refusal
        return None

    tracemalloc.start()
    yield load
    tracemalloc.stop()


def damaged(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(min(len(data), rng.choice([100, len(data)])) + 1)
        junk = rng.choice([rng.choice(JUNK).encode(), rng.randbytes(1), data[at : at + 80]])
        data = data[:at] + junk + data[at + rng.choice([0, 0, 1, 1, 5, 40, 5000]) :]
    return data


def test_damage_anywhere_is_loaded_or_refused(attempt):
    rng = random.Random(0)
    texts = [download.text.encode() for download in DOWNLOADS.values()]
    parquet = pd.DataFrame({"tic": "X", "close": CLOSE}, DAYS).to_parquet()
    seeds = [*texts, *[parquet] * 8, gzip.compress(texts[0], mtime=0)]
    loaded = [attempt(damaged(rng.choice(seeds), rng)) is not None for _ in range(CASES)]
    assert 0 < sum(loaded) < CASES


def test_damage_to_one_row_changes_no_other(attempt):
    rng = random.Random(1)
    loaded = 0
    for _ in range(CASES):
        download = rng.choice(list(DOWNLOADS.values()))
        lines = download.text.splitlines()
        row = rng.randrange(len(lines) - len(DAYS), len(lines))
        at = rng.randrange(len(lines[row]))
        lines[row] = lines[row][:at] + rng.choice(JUNK) + lines[row][at + rng.randrange(3) :]
        if (prices := attempt("\n".join(lines).encode())) is None:
            continue
        loaded += 1
        assert prices.symbols == download.symbols, lines[row]
        _, ours, theirs = np.intersect1d(prices.dates, download.dates, return_indices=True)
        right = (prices.close[ours] == download.close[theirs]).all(axis=1).sum()
        assert right >= len(DAYS) - 1, lines[row]
        assert len(prices.dates) == len(DAYS) or prices.notes, lines[row]
    assert loaded
