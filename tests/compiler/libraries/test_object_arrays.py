"""Arrays of objects and of strings in rules, held to NumPy."""

import pytest
from snippets import assert_agree, task_of

import batchsim

TOP = """
MAP = np.array([list(row) for row in ("S..#", ".#..", "...G")])
Tile = enum.Enum("Tile", "FLOOR WALL LAVA")

@dataclass
class Plant:
    size: float

def codes(grid):
    return np.array([[ord(char) for char in row] for row in grid])
"""


def test_grids_of_characters():
    assert_agree(
        [
            "a = MAP.copy(); a[i % 3, j] = 'Ant'; return codes(a), np.argwhere(a == '.'), 'G' in a",
            """
            a = np.full((3, 4), '.')
            a[0, :], a[1:, j], a[g[:3, :4] > 2] = '#', ['x', 'yz'], 'o'
            a.T[i][1] = 'p'
            return codes(np.pad(np.rot90(a), 1, constant_values='#')), np.isin(a, ['x', 'p'])
            """,
            """
            a = np.zeros(4, 'U3')
            a[i] = ('wall', 'b')[j % 2]
            return len(''.join(a)), a[[i, 0]] != 'wal', a.shape, a[j + 1] == ''  # raises
            """,
            "len(np.array(['up', 'down'])[i % 2]), len(np.sort(np.array(['ba', 'a']))[0])",
            "len(rng.choice(np.array(['up', 'down']))), rng.permutation(['a', 'b', 'c']) == 'a'",
            "np.where(g[:3, :4] > 1, MAP, 'far') == 'far', np.zeros_like(['a', 'b'], float)",
            "np.take(MAP, k) == '.', MAP == 'SG'[i % 2], np.isin(MAP, ['#', 'SG'[j % 2]])",
        ],
        TOP,
    )


def test_grids_of_objects():
    assert_agree(
        [
            """
            a = np.empty((2, 4), dtype=object)
            a[0, i], a[1, j] = Plant(x), Plant(y)
            b = a.copy()
            b[0, i].size += 1
            b[1, j] = None
            return [0 if p is None else p.size for p in a.flat], a == None, b[1, j] is None
            """,
            """
            a = np.full((2, 4), Tile.FLOOR)
            a[i % 2, j:] = Tile.LAVA
            return a == Tile.LAVA, a[1, 2].value, sum(t is Tile.FLOOR for _, t in np.ndenumerate(a))
            """,
            "a = np.array([[i, x], [y, 2]], object); a[0, 0] += 1; return a.astype(float)",
        ],
        TOP,
    )


def test_joining():
    assert_agree(
        [
            "a = MAP.copy(); a[0, i] = 'x'; return codes([np.concatenate(a), np.hstack(a)])",
            "a = np.append(MAP[i % 3], ['far', 'up'][j % 2]); return a == 'far', len(a[-1])",
            "a = np.vstack([MAP, MAP[i % 3]]); a[0, j] = 'x'; return codes(a), codes(MAP)",
            "np.concatenate([np.full(1, None), [i, x]])[1:].astype(float)",
            """
            a = [Plant(n) for n in range(i + 1)]
            for n, plant in enumerate(a):
                a[n] = np.full((2, 2), plant.size)
            return np.hstack(a).astype(int).sum(1)
            """,
            "np.hstack([g[:2, :2] if n < j else n for n in range(i + 1)]).sum()  # raises",
        ],
        TOP,
    )


@pytest.mark.parametrize(
    ("snippet", "message"),
    [
        ("MAP[0, i] = 'x'; return 0", "change a constant"),
        ("a = MAP.copy(); np.fill_diagonal(a, 'x'); return 0", "change a constant"),
        ("np.unique(np.full(i, 'x')).size", "cannot call unique on an array of objects"),
    ],
)
def test_what_is_refused(snippet, message):
    with pytest.raises(TypeError, match=message):
        batchsim.make(task_of([snippet], TOP)).reset()
