"""What a table's columns mean."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from batchsim.support.checks import suggestion
from batchsim.support.text import listed, quoted
from batchsim.trading.prices.loading import names
from batchsim.trading.prices.loading.dates import looks_like_date
from batchsim.trading.prices.loading.job import LoadJob, hint
from batchsim.trading.prices.loading.numbers import MISSING, looks_like_number, sample_numbers
from batchsim.trading.prices.loading.spelling import read_clock
from batchsim.trading.prices.loading.table import SourceTable

# The columns of one symbol (or, in a long table, of all), by role. "price" is the one to trade.
SeriesColumns = dict[str, int]


@dataclass
class ColumnRoles:
    date: int
    time: int | None = None
    symbol: int | None = None
    fields: dict[str, SeriesColumns] = field(default_factory=dict)  # by symbol

    def describe(self, table: SourceTable) -> str:
        first = next(iter(self.fields.values()))
        kind = "wide" if len(self.fields) > 1 else "one symbol" if self.symbol is None else "long"
        parts = {"dates": self.date, "times": self.time, "symbols": self.symbol}
        parts |= {"closes": first["price"], "opens": first.get("adjusted open", first.get("open"))}
        chosen = [f"{name} in {table.label(at)}" for name, at in parts.items() if at is not None]
        more = f"; likewise for {len(self.fields) - 1:,} more" if len(self.fields) > 1 else ""
        return f"{kind}; {', '.join(chosen)}{more}"


def find_layout(table: SourceTable, job: LoadJob) -> ColumnRoles:
    layout = ColumnRoles(_date_column(table, job))
    layout.time = _time_column(table, layout.date)
    rest = [c for c in range(len(table.names)) if c not in (layout.date, layout.time)]
    if table.owners is None:
        layout.symbol = _symbol_column(table, rest, job)
        rest = [column for column in rest if column != layout.symbol]
    if not table.has_header:
        layout.fields = {table.stem: _unnamed_fields(table, rest, job)}
    elif groups := _groups(table, rest, job):
        layout.fields = {symbol: _fields(table, group, job) for symbol, group in groups.items()}
    else:
        layout.fields = _price_columns(table, rest, layout.symbol is not None, job)
    if layout.symbol is not None and len(layout.fields) > 1:
        raise _which_price(table, [fields["price"] for fields in layout.fields.values()])
    return layout


def _mostly(table: SourceTable, column: int, test: Callable[[str], object]) -> bool:
    cells = [cell for cell in table.sample[column][:9] if cell]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _is_numeric(table: SourceTable, column: int) -> bool:
    """Whether a column has any number. Then a bad cell in it is reported, not passed over."""
    return any(map(looks_like_number, table.sample[column])) or _is_empty(table, column)


def _is_empty(table: SourceTable, column: int) -> bool:
    return {cell.lower() for cell in table.sample[column]} <= MISSING


def _named(table: SourceTable, columns: dict[int, str], option: str, wanted: str | int) -> int:
    """The one of `columns` that an option names."""
    found = [column for column, name in columns.items() if name == wanted] or [
        column for column, name in columns.items() if names.key(name) == names.key(str(wanted))
    ]
    if isinstance(wanted, int) or (not found and wanted.isdecimal()):
        found = [column for column in columns if column + 1 == int(wanted)]
    if len(found) > 1:
        raise table.error(f"{len(found)} columns are named {wanted!r}; give {option} a number")
    if not found:
        known = [name or str(column + 1) for column, name in columns.items()][:50]
        raise table.error(f"no column {wanted!r} for {option}. {suggestion(wanted, known)}")
    return found[0]


def _two_candidates(table: SourceTable, columns: list[int], what: str, option: str) -> ValueError:
    labels = " and ".join(map(table.label, columns[:6]))
    return table.error(f"{labels} could each hold the {what}; choose with {hint(option)}")


def _which_price(table: SourceTable, columns: list[int]) -> ValueError:
    known = listed([table.names[column] or column + 1 for column in columns], 12)
    return table.error(
        f"cannot tell which column holds the closing price, among {known}; give "
        f"{hint('price_column')}, or {hint('symbols', '[...]')} if each column is a symbol"
    )


def _date_column(table: SourceTable, job: LoadJob) -> int:
    if job.date_column is not None:
        return _named(table, dict(enumerate(table.names)), "date_column", job.date_column)
    columns = range(len(table.names))
    named = [column for column in columns if names.role(table.names[column]) == "date"]

    def spelt(cell: str) -> bool:
        return looks_like_date(cell) and (not looks_like_number(cell) or cell.count(".") > 1)

    # Among numbers only a name, or first place, tells dates from volumes.
    unnamed = [c for c in columns if not table.names[c] and table.has_header]
    for candidates, test in (
        (named, spelt),
        (named, looks_like_date),
        (named, lambda cell: looks_like_date(cell, serials=True)),
        (columns, spelt),
        ([0, *unnamed], looks_like_date),
        ([] if table.names[0] else [0], lambda cell: looks_like_date(cell, serials=True)),
    ):
        found = sorted({column for column in candidates if _mostly(table, column, test)})
        if found:  # Prefer a column with times to one with the same dates alone.
            finest = max(found, key=lambda column: len(table.sample[column][0]))
            for column in found:
                if not all(map(str.startswith, table.sample[finest], table.sample[column])):
                    raise _two_candidates(table, found, "dates", "date_column")
            return finest
    if named:
        return named[0]
    raise table.error(f"no column of dates among {listed(table.names)}; give {hint('date_column')}")


def _time_column(table: SourceTable, date: int) -> int | None:
    has_close = any(names.role(name) in names.PRICES for name in table.names)
    for column, name in enumerate(table.names):
        if column == date or not (names.role(name) == "date" or column == date + 1):
            continue
        digits = names.key(name) == "time" and _mostly(table, column, re.compile(r"\d{,6}$").match)
        if (digits and has_close) or _mostly(table, column, read_clock):
            return column
    return None


def _symbol_column(table: SourceTable, columns: list[int], job: LoadJob) -> int | None:
    if job.symbol_column is not None:
        choices = {column: table.names[column] for column in columns}
        return _named(table, choices, "symbol_column", job.symbol_column)
    filled = [column for column in columns if any(table.sample[column])]
    words = [c for c in filled if not any(map(looks_like_number, table.sample[c]))]
    for role in ("symbol", "label"):
        found = [
            column
            for column in filled
            if names.role(table.names[column]) == role
            # SYM and COIN are tickers too: a column of prices is not one of symbols.
            and (column in words or _mostly(table, column, str.isalnum))
            and (column in words or len(table.names[column]) > 4 or table.names[column].islower())
        ]
        if any(table.sample[column] != table.sample[found[0]] for column in found):
            raise _two_candidates(table, found, "symbols", "symbol_column")
        if found:
            return found[0]
    unnamed = [c for c in words if not table.names[c] and table.separator is None]  # index levels
    unnamed += [c for c in words if not table.has_header and _mostly(table, c, names.is_ticker)]
    return unnamed[0] if len(unnamed) == 1 else None


def _groups(table: SourceTable, columns: list[int], job: LoadJob) -> dict[str, dict[int, str]]:
    """Each symbol's columns and their field names; nothing if no name is that of a price."""
    own = {column: table.names[column] for column in columns}
    parts: dict[int, tuple[str, str] | None]
    if table.owners:
        parts = {column: (name, table.owners[column]) for column, name in own.items()}
    elif any(names.role(name) in names.PRICES for name in own.values()):
        return {table.stem: own}
    else:
        parts = {column: names.field_and_symbol(name) for column, name in own.items()}
        wanted = job.price_column
        if wanted is not None and wanted not in [part[0] for part in parts.values() if part]:
            return {table.stem: own}
    groups: dict[str, dict[int, str]] = {}
    for column, part in parts.items():
        if part and part[1]:
            groups.setdefault(part[1], {})[column] = part[0]
    priced = any(names.role(part[0]) in names.PRICES for part in parts.values() if part)
    if job.price_column is not None:
        return groups
    if table.owners:  # A column of remarks has a cell in the row of symbols too.
        return {s: group for s, group in groups.items() if any(map(names.role, group.values()))}
    # "Prev Close" beside unknown names is not the symbol Prev.
    loose = [c for c, part in parts.items() if not part and own[c] and _is_numeric(table, c)]
    if priced and any(names.role(own[column]) != "counter" for column in loose):
        raise _which_price(table, columns)
    return groups if priced else {}


def _fields(table: SourceTable, group: dict[int, str], job: LoadJob) -> SeriesColumns:
    by_role: dict[str, list[int]] = {}
    for column, name in group.items():
        by_role.setdefault(names.role(name) or "", []).append(column)
    for role in names.PRICES:  # Where one of a role's columns is empty, prefer the other.
        if filled := [c for c in by_role.get(role, []) if not _is_empty(table, c)]:
            by_role[role] = filled
    fields = {role: at[0] for role, at in by_role.items() if role in names.FIELDS and len(at) == 1}
    if job.price_column is not None:
        fields["price"] = _named(table, group, "price_column", job.price_column)
        if names.role(group[fields["price"]]) != "adjusted":
            fields.pop("adjusted open", None)
        return fields
    candidates = by_role.get("adjusted") or by_role.get("close")
    if not candidates:
        raise _which_price(table, list(group))
    if "adjusted" not in by_role:
        unknown = by_role.get("", [])
        candidates += [c for c in unknown if re.search("adj.*clos|clos.*adj", group[c].lower())]
    if len(candidates) > 1:
        raise _two_candidates(table, candidates, "closing price", "price_column")
    if "adjusted" not in fields:
        fields.pop("adjusted open", None)
    return fields | {"price": candidates[0]}


def _price_columns(
    table: SourceTable, columns: list[int], long: bool, job: LoadJob
) -> dict[str, SeriesColumns]:
    """A table whose names are symbols, or which has only one column that could be a price."""
    roles = {column: names.role(table.names[column]) for column in columns}
    tickers = {column for column in columns if names.is_ticker(table.names[column])}
    numeric = [
        column
        for column in columns
        if _is_numeric(table, column)
        and (column in tickers or roles[column] not in ("counter", "date"))
    ]
    if any(table.names[column] for column in numeric):
        numeric = [column for column in numeric if table.names[column]]
    if not numeric and len(columns) == 1:
        numeric = columns  # Reading it names the first bad cell.
    if not numeric:
        raise table.error(f"no column of prices among {listed(table.names)}")
    chosen = job.symbols is not None and {table.names[c] for c in numeric} & {*job.symbols}
    if not chosen:
        if fields := _initials(table, numeric):
            return {table.stem: fields}
        # LOW and OPEN are tickers too, but not in lower case and not all together.
        hits = {roles[c] for c in numeric if roles[c] in names.FIELDS}
        spelt = any(roles[c] in names.FIELDS and c not in tickers for c in numeric)
        unknown = len(numeric) <= 12 and not tickers >= set(numeric) and _holds_bars(table, numeric)
        if spelt or unknown or len(hits) > 2 or {"VOLUME", "ASK"} & {*table.names}:
            raise _which_price(table, numeric)
    if skipped := [table.names[c] for c in sorted({*columns} - {*numeric}) if table.names[c]]:
        job.note(f"{table.source}: no prices in {listed(skipped)}")
    if len(numeric) == 1 and (long or roles[numeric[0]] == "value" or not table.names[numeric[0]]):
        return {table.stem: {"price": numeric[0]}}
    name, count = Counter(table.names[column] for column in numeric).most_common(1)[0]
    if count > 1:
        raise table.error(f"{count} columns are named {quoted(name)}; give each its own symbol")
    return {table.names[column]: {"price": column} for column in numeric}


def _initials(table: SourceTable, columns: list[int]) -> SeriesColumns | None:
    """The columns o, h, l and c. Each is a ticker too, so capitals count only in a narrow table."""
    narrow = len(columns) <= 7
    places = {table.names[c].lower() if narrow else table.names[c]: c for c in columns}
    if not places.keys() >= set("ohlc"):
        return None
    return {"open": places["o"], "high": places["h"], "low": places["l"], "price": places["c"]}


def _unnamed_fields(table: SourceTable, columns: list[int], job: LoadJob) -> SeriesColumns:
    if (wanted := job.price_column) is not None:
        return {"price": _named(table, dict.fromkeys(columns, ""), "price_column", wanted)}
    numeric = [c for c in columns if any(map(looks_like_number, table.sample[c]))]
    if len(numeric) == 1:
        return {"price": numeric[0]}
    if len(numeric) >= 4:
        opens, highs, lows, closes = sample_numbers([table.sample[c] for c in numeric[:4]])
        if _inside(lows, highs, opens, closes).mean() >= 0.9:
            job.note(f"{table.source}: no header; read as open, high, low, close")
            return dict(zip(("open", "high", "low", "price"), numeric, strict=False))
    raise table.error(
        "there is no header, and the columns are not open, high, low and close; "
        f"add a header, or give {hint('price_column', 'NUMBER')}"
    )


def _holds_bars(table: SourceTable, columns: list[int]) -> bool:
    """Whether four neighbours move as open, high, low and close do, in any order."""
    values = sample_numbers([table.sample[column] for column in columns])
    for start in range(len(columns) - 3 if values.shape[1] >= 10 else 0):
        for low, high, one, other in itertools.permutations(values[start : start + 4]):
            crossing = (one > other).any() and (one < other).any()
            if _inside(low, high, one, other).all() and crossing and low.max() > high.min():
                return True
    return False


def _inside(low: np.ndarray, high: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (low <= np.minimum(one, other)) & (np.maximum(one, other) <= high)
