"""Finding the separator, the header and the first and last rows of prices."""

import csv
import functools
import itertools
import re
from dataclasses import dataclass

from batchsim.trading.prices.loading import names
from batchsim.trading.prices.loading.dates import looks_like_date
from batchsim.trading.prices.loading.numbers import looks_like_number

Row = list[str]
_SEPARATORS = "\t;|,"
_DATE_COLUMNS = 16  # How far from either end of a row its date is looked for.
_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)


@dataclass
class Header:
    names: Row  # empty if the file has no header
    owners: Row | None
    start: int  # the first row of data
    anchor: int  # a row that is surely data
    unused: list[int]  # rows above the data that were passed over


def split(line: str, separator: str) -> Row:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:  # A field too long to be a price.
        return [line]


def find_separator(lines: list[str]) -> str | None:
    """The separator that sets a date, or else a known name, apart in most lines."""
    filled = [line for line in lines if line.strip(_SEPARATORS + " ")]
    sample = filled[:4] + filled[4 :: len(filled) // 12 + 1]

    def score(separator: str) -> tuple[int, int]:
        rows = [split(line, separator) for line in sample if separator in line]
        rows = [row for row in rows if any(row[1:])]
        known = sum(names.role(cell) is not None for row in rows[:10] for cell in row[:50])
        return sum(bool(_date_columns(row)) for row in rows), known

    scores = {separator: score(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if any(scores[best]) else None


def find_header(rows: list[Row]) -> Header | None:
    """None if no row looks like data."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    anchor = _anchor(rows, filled)
    if anchor is None:
        return None
    above = [i for i in filled if i < anchor]
    for fields, below in itertools.pairwise(rows[i] for i in above):
        repeated = all(below[1:]) and 1 < len({*below[1:]}) < len(below) - 1
        if repeated and any(names.role(cell) in names.PRICES for cell in fields):
            fields[:] = _unmerged(fields)
    wanted = [column for column, cell in enumerate(rows[anchor]) if cell]
    candidates = [i for i in above if _could_name(rows[i], wanted)]
    top = max(candidates, key=lambda i: (_known(rows[i]), i), default=-1)
    start = next((i for i in above if i > top and _is_data(rows[i], rows[anchor], top)), anchor)
    unused = [i for i in above if i < start and i != top]
    if top < 0:
        return Header([], None, start, anchor, unused)

    header = Header(list(rows[top]), None, start, anchor, unused)
    for i in [i for i in unused if i > top and _names_index(rows[i])]:
        # pandas gives the index's name a row of its own.
        cells = itertools.zip_longest(rows[i], header.names, fillvalue="")
        header.names = [below or name for below, name in cells]
        unused.remove(i)
    at = above.index(top)
    for i in above[at + 1 : at + 2] + above[:at][-1:]:
        if i in unused and (owners := _owners(rows[i], header.names)):
            header.owners = owners
            unused.remove(i)
            break
    return header


def is_footer(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    if cells and _SUMMARY.match(cells[0]):
        return not any(looks_like_date(cell) and not looks_like_number(cell) for cell in cells)
    return not any(c[0].isdigit() or looks_like_number(c) or looks_like_date(c) for c in cells)


def holds_prices(rows: list[Row]) -> bool:
    """Whether one row with a date and a number follows another. A sheet of remarks has none."""
    dates = [_date_columns(row) for row in rows if any(map(looks_like_number, row))]
    return any(above & below for above, below in itertools.pairwise(dates))


def _date_columns(row: Row) -> set[int]:
    ends = {*range(len(row))[:_DATE_COLUMNS], *range(len(row))[-_DATE_COLUMNS:]}
    return {column for column in ends if looks_like_date(row[column], serials=True)}


def _anchor(rows: list[Row], filled: list[int]) -> int | None:
    """The first row with a date and a number, preferably above another date."""
    roles = functools.cache(lambda i: {names.role(cell) for cell in rows[i][:50]})
    dates = functools.cache(lambda i: set() if "date" in roles(i) else _date_columns(rows[i]))

    def priced(i: int) -> bool:
        others = (cell for column, cell in enumerate(rows[i]) if {column} != dates(i))
        return bool(dates(i)) and any(map(looks_like_number, others))

    plain = next((i for i in filled if roles(i) >= {"date", "close"}), -1)
    below = [i for i in filled if i > plain]
    choices = itertools.chain(
        (i for i, after in itertools.pairwise(below) if priced(i) and dates(i) & dates(after)),
        (i for i, after in itertools.pairwise(below) if dates(i) & dates(after)),
        filter(priced, below),
        filter(dates, below),
        # No date can be read, but a header says where they are: the error can name a cell.
        (after for i, after in itertools.pairwise(filled) if "date" in roles(i)),
    )
    return next(choices, None)


def _could_name(row: Row, wanted: list[int]) -> bool:
    """Whether `row` has names for most of the `wanted` columns. Tickers may be whole numbers."""
    if any(looks_like_number(cell) and not cell.isdigit() for cell in row):
        return False
    if not any(names.role(cell) == "date" for cell in row) and any(map(looks_like_date, row)):
        return False
    covered = sum(column < len(row) and bool(row[column]) for column in wanted)
    # A lone cell in the first column is a title.
    return 2 * covered >= len(wanted) and any(row[1:])


def _known(row: Row) -> tuple[bool, int, bool]:
    """A sort key for how much `row` is like a header. A row of units repeats itself more."""
    roles = {names.role(cell) for cell in row} - {None}
    has_price = roles >= {"date", "close"} or any(names.role(c) in names.PRICES for c in row[1:])
    return has_price, len(roles & {"date", *names.FIELDS}), len(set(row)) == len(row)


def _is_data(row: Row, anchor: Row, top: int) -> bool:
    """Whether `row` is data, even if damaged, like the later row `anchor`.

    `top` is the header's row, or -1 without one.
    """
    if names.role(row[0]) == "symbol":
        return False
    numbers = sum(map(looks_like_number, row))
    if _date_columns(row) & _date_columns(anchor):
        return True
    return numbers > (0 if top >= 0 or len(row) == len(anchor) else 1)


def _names_index(row: Row) -> bool:
    return {names.role(cell) for cell in row if cell} == {"date"}


def _owners(row: Row, fields: Row) -> Row | None:
    """`row` as each column's symbol, if that is what it holds."""
    labelled = names.role(row[0]) == "symbol"
    roles = [names.role(name) for name in fields]
    repeated = any(roles[1:].count(role) > 1 for role in names.PRICES)
    cells = ["", *row[1:]] if labelled else row
    if not repeated and not (labelled and len(set(cells) - {""}) == 1):
        return None
    priced = any(role in names.PRICES for role in roles)
    return _unmerged(cells + [""] * (len(fields) - len(cells))) if priced else None


def _unmerged(row: Row) -> Row:
    """Fill each blank from the left, since a merged cell is saved as a value and then blanks."""
    left = ""
    return [left := cell or left for cell in row]
