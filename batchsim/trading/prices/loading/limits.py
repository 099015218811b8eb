"""Size limits. Each is checked before the memory that it guards is allocated."""

MAX_FILES = 50_000
MAX_BYTES = 2 * 2**30  # of one file, unpacked
MAX_COLUMNS = 50_000
MAX_CELLS = 250_000_000  # rows × columns of a table, and dates × symbols of a panel

# A small source must not become a large job: above each floor, growth is held to a ratio.
UNPACKED_FLOOR, MAX_UNPACKING = 32 * 2**20, 200
CELLS_FLOOR, MAX_CELLS_PER_VALUE = 10_000_000, 100


def check(source: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"{source} has {count:,} {what}; the limit is {limit:,}")


def unpacked_limit(packed: int) -> int:
    """The most bytes that a file of `packed` bytes may unpack to."""
    return min(MAX_BYTES, max(UNPACKED_FLOOR, MAX_UNPACKING * packed))


def cell_limit(values: int) -> int:
    """The most cells that may be made out of `values` prices, or bytes."""
    return min(MAX_CELLS, max(CELLS_FLOOR, MAX_CELLS_PER_VALUE * values))
