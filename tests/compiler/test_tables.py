"""Constants that a lane chooses: tables, families of objects, and searches among keys."""

import numpy as np
import pytest
from snippets import assert_agree, task_of
from tasks.cells import toy

import batchsim
from batchsim.compiler import pipeline
from batchsim.compiler.errors import ChangesConstant

TOP = """
draw = np.random.default_rng(0)
N = 600
MOVES = {
    s: {a: [(1 / n, (s * 7 + k) % N, -1 if s % 3 else 0.5, s % 5 == 0) for k in range(n)]
        for a, n in enumerate((1, 3, 1 + s % 2, 2))}
    for s in range(N)
}
SPARSE = {int(key): n for n, key in enumerate(draw.integers(-2**62, 2**62, N))}
KEYS = [*SPARSE, *range(N)]
PAIRS = {(r * r * 1000, c, "ab"[c % 2]): r + c for r in range(30) for c in range(20)}
NAMES = [f"name{n}" for n in range(N)]
NUMBER_OF = {name: n * n for n, name in enumerate(NAMES) if n % 4}
HALVES = {n / 2: n for n in range(-20, 20)}
RAGGED = [draw.random((1 + n % 5, 2)) for n in range(N)]
IMAGES = [{"pixels": draw.integers(0, 255, (9, 9), np.uint8), "id": n} for n in range(N)]
NEAR = [[int(k) for k in draw.integers(0, N, n % 7)] for n in range(N)]
MIXED = [None, "a", 1, 2.5, (1, 2), (3, "b", None), [4], True] * 40
GRID = np.asarray(["SFH", "FHG", "GFF", "HHS"], dtype="c")
Colour = enum.Enum("Colour", [f"C{n}" for n in range(300)])
WORTH = {colour: colour.value % 11 for colour in Colour}

@dataclass(frozen=True)
class Item:
    name: str
    price: float
    parts: tuple

    @property
    def is_dear(self):
        return self.price > 100

    def cost(self, count):
        return self.price * count + len(self.name)

class Gift(Item):
    def cost(self, count):
        return super().cost(count) / 2

ITEMS = [Item(NAMES[n], n / 2, (n,) * (n % 3)) for n in range(300)]
SHELF = [ITEMS[1], Gift("g", 3.0, ()), None, Gift("h", 4.0, (1,))]
def any_of(x, count=N):
    return int(abs(x) * 1e6) % count
"""
LOOKUPS = [
    "return MOVES[any_of(x)][i][-1]",
    "[t[0] for t in MOVES[any_of(x)][i]], len(MOVES[any_of(y)][j])",
    "isinstance(MOVES[any_of(x)][0][0][2], int)",
    "return MOVES[any_of(x)][i + j][j]  # raises",
    "SPARSE.get(KEYS[any_of(x, 2 * N)], -1), KEYS[any_of(y, 2 * N)] in SPARSE",
    "PAIRS.get((i * i * 1000, j + 1, 'ab'[k[0] % 2]), -1), (i * 1000, j, 'a') in PAIRS",
    "NUMBER_OF[NAMES[any_of(x)]]  # raises",
    "NAMES.index(NAMES[any_of(x)]), NAMES[any_of(x)] == NAMES[any_of(x) // 2 * 2]",
    "HALVES.get(i / 4), HALVES[-j * 1.0], HALVES[j]",
    "RAGGED[any_of(x)], RAGGED[i] is RAGGED[j]",
    "IMAGES[any_of(x)]['pixels'][i], IMAGES[any_of(x)]['id']",
    "sum(NEAR[any_of(x)]), NEAR[any_of(x)][:2], 77 in NEAR[any_of(y)], NEAR[i] is NEAR[j]",
    "np.array(NEAR[any_of(x)], int), sorted(NEAR[any_of(y)])",
    "MIXED[any_of(x, 320)] is None, isinstance(MIXED[any_of(y, 320)], tuple | int)",
    "GRID[i, j % 3] == b'G', bytes(GRID[j][i % 3]) in b'GH'",
    "g[None if x > 0 else i, j].sum()",
    "IMAGES[any_of(x)].copy()['id'], (GRID[i % 3][j % 3],) == (b'F',)",
    "return ('a', 'b', 3)[i % 3] - ('c', 'd', j)[j % 3], ('a', 'b', 1)[i % 3] + j  # raises",
    "WORTH[Colour(any_of(x, 300) + 1)], Colour(i + 1) is Colour(j + 1)",
    "ITEMS[any_of(x, 300)].cost(i), ITEMS[any_of(y, 300)].is_dear, ITEMS[any_of(y, 300)].parts",
    "return SHELF[i].cost(x) if SHELF[i] else 0",
    """
    node = NEAR[6]
    for _ in range(i * 3):
        node = NEAR[node[0]] if node else NEAR[5]
    return node
    """,
    """
    total = 0
    for item in ITEMS:
        if item.price < 60 * abs(x) and not item.name.endswith("7"):
            total += item.cost(j)
    return total
    """,
]


def test_lookups_agree():
    assert_agree(LOOKUPS, TOP, inputs=12)


def test_the_code_does_not_grow_with_the_table(monkeypatch):
    sizes, translate = [], pipeline.translate

    def measured(*args, **keywords):
        translation = translate(*args, **keywords)
        sizes[-1] += len(translation.entry.nodes())
        return translation

    monkeypatch.setattr(pipeline, "translate", measured)
    monkeypatch.setenv("BATCHSIM_DUMP", "bytecode")
    for count in (300, 900):
        sizes.append(0)
        task = task_of([LOOKUPS[n] for n in (0, 4, 6, 10)], TOP.replace("600", str(count)))
        batchsim.make(task).reset()
    assert 0 < sizes[1] < sizes[0] + 20


@pytest.mark.parametrize(
    "change", ["T[i].append(j)", "T[i][0] = j", "T[i].sort()", "A[i][0] = j", "D[i]['a'] = j"]
)
def test_a_change_names_every_constant_that_it_may_reach(change, monkeypatch):
    top = "T = [[n, 0] for n in range(4)]; A = [np.full(2, n) for n in range(4)]\n"
    top += "D = [{'a': n} for n in range(4)]"
    causes, refusal = [], pipeline._refusal
    monkeypatch.setattr(
        pipeline, "_refusal", lambda x: causes.extend(y.__cause__ for y in x) or refusal(x)
    )
    with pytest.raises(TypeError, match="constant"):
        batchsim.make(task_of([f"{change}\nreturn 0"], top)).reset()
    assert all(isinstance(cause, ChangesConstant) for cause in causes)
    named = [x for cause in causes for x in cause.constants]
    firsts = {x["a"] if isinstance(x, dict) else x[0] for x in named if np.size(x) < 3}
    assert firsts == {0, 1, 2, 3}


_GRID = str([[row * column % 7 for column in range(15)] for row in range(15)])
_COSTS = str({(n // 4, n % 4): [n * 0.5, -n] for n in range(70)})


def test_large_literals_are_data():
    snippets = [f"{_GRID}[i][j]", f"np.array({_GRID})[i + j]", f"{_COSTS}[i, j]"]
    assert_agree([*snippets, f"a = np.array({_GRID}); a[i] = 9; return a[j]"])
    env = batchsim.make(toy(f"state.x = {_COSTS}[action, 1][0] + {_GRID}[action][3]"))
    program = env._stepper.runner.program(env._stepper.actions.dtype)
    assert program.translation.is_keyed
    assert "allocate" not in program.translation.source("entry").text


@pytest.mark.parametrize(
    "snippet",
    [
        f"a = {_GRID}; a[1][j] = 9; return a[1][i]",
        f"a = {_GRID[:-1]}, [i] * 15]; return a[15][j]",
        f"a = {list(range(300))}\ntry: a.append(i)\nexcept Exception: pass\nreturn a[-1]",
        f"a = {list(range(300))}; a += [i]; a.sort(reverse=True); return a[j]",
    ],
    ids=["item", "display", "caught", "methods"],
)
def test_a_large_literal_may_be_changed(snippet):
    assert_agree([snippet])
