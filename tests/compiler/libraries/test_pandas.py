"""Reading pandas' frames in rules, held to pandas."""

import numpy as np
import pytest
from snippets import assert_agree, task_of

import batchsim
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.lib.registry import conversion_of

pd = pytest.importorskip("pandas")

FRAMES = """
import pandas as pd
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": rng.random(12), "n": rng.integers(0, 9, 12)})
NUMBERS["gaps"] = NUMBERS.a.where(NUMBERS.a > 0.3).astype("f4")
MIXED = NUMBERS.assign(
    Date=pd.date_range("2023-12-28 05:30", periods=12, freq="13D"),
    side=["buy", "sell", "hold"] * 4,
    flag=NUMBERS.n > 3,
    other=[[n] for n in range(12)],
)
LATE, DATED = NUMBERS.iloc[[2, 3, 5, 6, 9]], MIXED.set_index("Date")
ZONED = DATED.tz_localize("Europe/Paris")
PAIRS, UNEVEN = (MIXED.set_axis(x) for x in (np.arange(12) // 2, [1, 2, 2, 3] + [4] * 8))
COSTS = pd.DataFrame({"cost": [1, 2, 4]}, index=["buy", "sell", "hold"])
NAMES, CUT, A = ["n", "gaps"], pd.Timestamp("2024-01-20"), NUMBERS["a"]
"""


def test_cells_rows_and_windows():
    assert_agree(
        [
            "NUMBERS.iloc[i]['n'], MIXED.iloc[i]['n'], MIXED.iloc[-i].gaps, MIXED.iloc[i, 1], A[i]",
            "MIXED.loc[i, 'n'], MIXED.at[j, 'flag'], NUMBERS.iat[i, 2], MIXED.n.values[i]",
            "NUMBERS.iloc[i].values, NUMBERS.loc[i, NAMES].to_numpy(), NUMBERS.iloc[i, 1:2].values",
            "MIXED.iloc[i : i + j][NAMES].values, MIXED.loc[i : i + j, 'a':'n'].to_numpy('f4')",
            "MIXED.iloc[i][NAMES].values.astype('f4'), NUMBERS.values[i], MIXED['a'][i:5].values",
            "len(MIXED), MIXED.shape, len(MIXED.columns), LATE.index[i], 'n' in MIXED.columns",
            "LATE.loc[i + j, 'a'], LATE.loc[i : 2 * j].a.values, LATE.iloc[i].name  # raises",
            "NUMBERS.iloc[5 * i].a, NUMBERS.loc[j - 1].a  # raises",
            "COSTS.loc[MIXED.side[i], 'cost'], MIXED.iloc[j].side == 'buy'",
            "MIXED[NAMES[i % 2]][j] > 0, MIXED.Date[i] < CUT",
            "(MIXED.Date[i] + pd.Timedelta(hours=20) - CUT).days, ZONED.index[3 * i].hour",
            "(d := MIXED.Date[i + j]).year, d.month, d.day, d.hour, d.dayofweek, d.dayofyear",
        ],
        FRAMES,
    )


@pytest.mark.slow
def test_what_is_computed_from_windows():
    assert_agree(
        [
            "(w := NUMBERS.gaps.iloc[i : i + j]).mean() * np.float64(1), w.sum(), w.count()",
            "(w := NUMBERS.gaps[i : i + 5]).mean(), w.std(), w.max(), np.std(w), w.idxmin()",
            "(w := NUMBERS.n[i : i + 4]).mean(), w.sum(), w.min(), w.median(), w.var(ddof=0)",
            "(w := NUMBERS.iloc[i : i + 5]).mean().values, w.sum(axis=1).values, np.max(w)",
            "(((w := NUMBERS[i : i + 5]) - w.mean()) / w.std()).values, (w / w.iloc[0]).values",
            "(w := A[i : i + 5]).pct_change().dropna().values, w.diff().fillna(0).cumsum().values",
            "A[i : i + 6].rolling(3).mean().values, A.rolling(3).std()[i + 2], A.quantile(0.3)",
            "(u * NUMBERS.iloc[j]).sum(), np.log(A[:i]).values, np.append(A.tail(i), x)",
            "MIXED[(MIXED.n > i) & (MIXED.side != 'buy')].a.values, DATED.index.month[i]",
            "DATED.loc[DATED.index[i] : CUT, 'n'].values, MIXED.iloc[i].drop('Date').iloc[1]",
            "NUMBERS.iloc[i:].reset_index(drop=True).loc[j, 'a'], pd.isna(NUMBERS.gaps[i])",
            "[row.a for _, row in LATE.head(i).iterrows()], NUMBERS.iloc[j].to_dict()['n']",
            "pd.DataFrame({'p': u, 'q': k[:3], 'r': 2}).iloc[i % 3].values, pd.Series(k).std()",
        ],
        FRAMES,
    )


def test_labels_that_repeat():
    assert_agree(
        [
            "(day := PAIRS.loc[i, :]).a.values.tolist(), day.side.unique()[1] == 'buy'",
            "len(PAIRS.index.unique()), len(PAIRS.side.unique()), PAIRS.n[i : i + 6].unique()",
            "return np.asarray(UNEVEN.loc[i + 1, 'a']), UNEVEN.loc[i:j].n.values",
        ],
        FRAMES,
    )


def test_a_date_may_go_into_a_message():
    task = task_of(
        [
            """
            assert x > 9, f"on {MIXED.Date[i // 4 + 5].strftime('%d.%m.%Y %H:%M')}"
            return 0
            """,
            "day, other = str(ZONED.index[i]), MIXED.other[i]; return 0",
        ],
        FRAMES,
    )
    env = batchsim.make(task)
    env.reset()
    with pytest.raises(AssertionError, match=r"on 02\.03\.2024 05:30"):
        env.step([0])


@pytest.mark.parametrize(
    "change",
    [
        "NUMBERS.loc[i, 'a'] = x",
        "NUMBERS['b'] = x",
        "NUMBERS.a.values[i] = x",
        "NUMBERS.iloc[i:].a.values[0] = x",
        "NUMBERS.fillna(0, inplace=True)",
        "NUMBERS.index = k",
    ],
)
def test_a_change_is_refused(change):
    with pytest.raises(TypeError, match=r"cannot (change|set)|read-only"):
        batchsim.make(task_of([f"{change}; return 0"], FRAMES)).reset()


def frames():
    exec(FRAMES, found := {"np": np})
    return found


def test_the_content_is_in_the_key():
    first, same, number, word = (frames()["MIXED"] for _ in range(4))
    number.loc[7, "a"], word.loc[7, "side"] = 0, "wait"
    scopes = [Scope(frame) for frame in (first, same, number, word)]
    assert [scope.digest == scopes[0].digest for scope in scopes] == [True, True, False, False]
    assert all(scope.is_keyed for scope in scopes)


def test_conversions_keep_everything():
    found = frames()
    zoned = found["ZONED"].astype({"side": "category"})
    for real in (*map(found.get, ("MIXED", "LATE", "COSTS")), zoned[2:5], zoned.iloc[3], zoned.n):
        conversion = conversion_of(type(real))
        again = conversion.remade(conversion.attributes_of(real))
        assert again.equals(real)
        assert again.index.equals(real.index)


def test_weighted_means():
    assert_agree(
        [
            "NUMBERS.iloc[i:].ewm(span=3, min_periods=2).mean().values, A.ewm(com=1).mean()[j]",
            "A[: 3 * i].diff().ewm(alpha=0.2 + j / 5, adjust=False).mean().values",
        ],
        FRAMES,
    )
