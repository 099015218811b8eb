"""Ordinary Python in rules gives Python's results."""

# ruff: noqa: E501

import sys

import pytest
from snippets import assert_agree

TOP = """
    MOVES = {0: (-1, 0), 1: (0, 1), 2: (1, 0), 3: (0, -1)}
    NAMES, MAZE, TABLE = ["up", "left", "down", "right"], ["#..#", ".##.", "...#", "#..."], [[1, 2.5], [3, 4]]
    COSTS = {"up": {"fuel": 2}, "left": {"fuel": 3}, "down": {"fuel": 0.5}, "right": {"fuel": 1}}
    SETTINGS = SimpleNamespace(gain=2.0, limits=np.array([1, 2]))
    Point = namedtuple("Point", "x y", defaults=[7])

    class Way(enum.Enum):
        N, E, S, W = range(4)

    class Level(enum.IntEnum):
        LOW, HIGH = 0, 3

    @dataclass(frozen=True)
    class Unit:
        hp: int
        speed: float = 1.0

        @property
        def power(self):
            return self.hp * self.speed

    UNITS = [Unit(1), Unit(2, 0.5), Unit(5), Unit(3, 2.0)]

    @dataclass
    class Body:
        pos: float
        trail: list = field(default_factory=list)

        def move(self, by):
            self.pos += by
            self.trail.append(self.pos)

    class Vector:
        def __init__(self, x, y):
            self.x, self.y = x, y

        def __add__(self, other):
            return type(self)(self.x + other.x, self.y + other.y)

    class Scaled(Vector):
        def __init__(self, x, y):
            super().__init__(2 * x, y)

    def first_above(items, limit):
        for index, item in enumerate(items):
            if item > limit:
                return index, item

    def options(a, /, b=2, *rest, c, d=4, **more):
        return a + b + sum(rest) + c * d + sum(more.values())

    def neighbours(row, column):
        for down, right in MOVES.values():
            if 0 <= row + down < 5 and 0 <= column + right < 6:
                yield row + down, column + right

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    def flood(grid, row, column, seen):
        if grid[row, column] == 0 or (row, column) in seen:
            return 0
        seen.append((row, column))
        return 1 + sum(flood(grid, r, c, seen) for r, c in neighbours(row, column))

    @numba.njit
    def third(x, n):
        return x / 3 + n

    @numba.vectorize
    def gap(a, b):
        return a - b if a > b else 0.0
"""
GROUPS = {
    "constants": [
        "MOVES[i], MOVES.get(i + 2, (9, 9)), i in MOVES, MAZE[i][j] == '#', SETTINGS.limits * x",
        "return COSTS[NAMES[i]]['fuel'], TABLE[i % 2][j % 2], NAMES.index(NAMES[j]), len(NAMES[i])",
        "return UNITS[i].power, Way(i).value, Way(j) is Way.S, i == Level.HIGH, [w.value for w in Way]",
        "MOVES[i + 1]",
        "Level(i) + 1",
        "return [n for n, move in MOVES.items() if move[0] == i - 1], (i, j) in {(0, 1), (2, 2)}",
    ],
    "functions": [
        "options(x, c=i), options(*u, *v, **{'c': 1, 'z': y}), (lambda a, b=x: a * b)(y)",
        "total = 0\ndef add(n):\n    nonlocal total\n    total += n\nfor a in k: add(a)\nreturn total",
        "f = np.sin if x > 0 else (lambda a: a + i); return f(y), functools.partial(pow, 2)(i)",
        "found = first_above(u, x); return -1 if found is None else found[0] + found[1]",
        "a, *b, c = k; d, (e, f) = x, (i, j); return a, b, c, d, e, f, [*u, *b], max(*k, i)",
        "return fibonacci(i * 3), fibonacci(6), flood(g, i, j, [])",
        "return min(zip(k, u), key=[lambda p: p[1], lambda p: (p[0], -p[1])][i % 2])",
        "third(x, i), gap(u, v), np.vectorize(max)(u, 0.0)",
    ],
    "control": [
        "n = 0\nwhile True:\n    n += 1\n    if n % 3 == i: continue\n    if n > 5 + j: break\nreturn n",
        "for a in k:\n    if a == 3: break\nelse:\n    a = -1\nreturn a",
        "total = 0\nfor a in range(i, 20, j + 1):\n    for b in range(a): total += b * x\nreturn total",
        "if x > 0: a = 1\nreturn a",
        "try:\n    a = u[i]\nexcept IndexError:\n    a = 9\nfinally:\n    x += 1\nreturn a, x",
        "try:\n    assert i\n    a = MOVES[i + j][0]\nexcept KeyError:\n    a = 5\nreturn a",
        "match i, j:\n    case 0, _: a = 1\n    case (1 | 2), b if b: a = b\n    case _: a = 7\nreturn a",
        "return 0 < i < 3 != j, i and x, not j or y, (z := x * 2) + z, x if i else None",
        "any(n < 3 and u[n] > 0 for n in k), all(k), next((n for n in range(5) if k[n]), -1)",
        "best = np.float32(x)\nfor a in range(i): best = max(best, 0.1)\nreturn best * 0.3",
    ],
    "what versions compile differently": [
        "def both(a): yield from a; yield from (n * 2 for n in a if n)\nreturn list(both(k))",
        "def low(a):\n    for n in a:\n        if n < 2: yield from range(n + 1)\n"
        "        if n == j: return\nreturn sum(low(k)), next(low(k), -1)",
        "for a in k:\n    for b in u:\n        if b > x: break\n        if a == i: return a, b\nreturn -1",
        "for a in k[:i]:\n" + "    x += a * y - 1\n" * 40 + "    break\nreturn x",
        "list(n for n in k if n), tuple(a for a in u), len(set(n for n in k)), all(n for n in k[:i])",
        "list = tuple = any = sum; return list(n for n in k), tuple(a for a in u), any(n for n in k)",
        "None, True, False, -1, len(''), i is None, (x > 0) is True, k[-1], k[:-1]",
        "import math; import numpy.linalg as la; from math import tau; return math.e * tau, la.norm(u)",
        "with np.errstate(all='ignore'):\n    for a in u:\n        if a > 0: return a\nreturn -1",
        "def f(a: int, b: float = 2) -> float: return a * b\nreturn f(i), f(*k[:1], **{'b': x})",
        "match Point(i, [j, x]):\n    case Point(0, y=[a, *_]): return a\n"
        "    case Point(a, None): return -1\nreturn Unit(i) == Unit(j)",
        "a = u * 1; a[a > 0] += 1; a[1:] *= 2; assert a[0] < 9, f'{a[0]!r:>9} at {i}'; return a",
        "n = 7\ntry: a = [u[n] for n in k]\nexcept IndexError: a = []\nreturn n, a",
        "n, c = x, 8\ntry: a = {n: [u[c] for c in range(n + 1)] for n in k[:2]}\n"
        "except IndexError: a = {}\nfinally: n += c\nreturn n, c, len(a)",
        "def picks():\n    for n in k: yield u[n]\n"
        "a = 5\ntry: b = [a for a in picks()]\nexcept IndexError: return a\nreturn b, (lambda: a)()",
    ],
    # What 1e16 swallows comes back only where this version of Python compensates.
    "sums": [
        "sum([0.1 + 0 * x] * 10) >= 1, sum(0.1 for _ in range(i * 10)) == i, sum([x, 1e16, y, -1e16])",
        "sum([1e16, i, x, -1e16]), sum([j, 1e16, x > 0, y, -1e16]), sum([1e16, Level.HIGH, x, -1e16])",
        "sum([x, y, -1e16], 1e16), sum([x, 1e16, y, -1e16], False), sum([Level.HIGH, x, 1e16, y, -1e16])",
        "sum([1e16, x, y, u[0], y, -1e16]), sum([k[0], 1e16, x, -1e16]), sum(np.r_[1e16, u, -1e16])",
        "return sum([1e16, *[float(a) for a in u if a > x], -1e16]), sum(u[:i].tolist()), sum(m[: i % 3], v)",
        "return sum(1e16 if n == 0 else -1e16 if n == i + 3 else [x, y][k[n % 5] % 2] for n in range(i + 4))",
        "return sum([x, 1e308, 1e308, y]), math.copysign(1, sum([-0.0 * i], -0.0)), sum([[x], [y]], [])",
        "return sum([1e16, x, y, -1e16, complex(x, y)]).real, sum(complex(a, x) for a in u[: i + 1]).imag",
    ],
    "lists": [
        "a = [n for n in k if n]; a += [7, 8]; a.insert(i, 9); a.pop(0); a.reverse(); return a, a[-2:]",
        "a = [0] * 40; a[i * 9] = x; a[j] += 1; del a[3:30]; return a, a.count(0), a + [1] == a",
        "a = [[0] * 3 for _ in range(4)]; a[i][j % 3] = 5; b = a[j]; b[0] += 1; return a",
        "a = [(x, 1)]\nfor n in k: a = [(n * 0.5, len(a))] + a[: i + 1]\nreturn a",
        "a = b = []\nif x > 0: b = [1]\nb.append(i); return a, b",
        "return sorted(k), sorted(range(3), key=lambda n: -u[n]), sorted(zip(k, u), reverse=True)",
        "return min(range(3), key=lambda n: u[n]), max([], default=i), sum(m)",
        "return list(map(abs, u)), list(filter(None, k)), list(reversed(k)), list(zip(*m)), g.tolist()",
        "return list(itertools.combinations(u, 2)), list(itertools.product(range(i), k[:2]))",
        "a = [[r, c] for r in range(5) for c in range(6) if g[r, c] == 3]; return a",
        "a = list(k); a.remove(i); return a",
        "a = [1, 2, 3]; rng.shuffle(a); return a, rng.choice(a), rng.permutation(i)",
    ],
    "identity": [
        "vs = [Vector(a, 0) for a in u]; low = min(vs, key=lambda p: p.x)\n"
        "return [p.x for p in vs if p is not low], low in vs",
        "chosen = u if x > 0 else v; return chosen is u, chosen is None",
        "a, b = u[:2] * 1, v[:2] * 1; c = a if x > 0 else b; state.pos = c; c[1] = 5\n"
        "return state.pos, a",
        "return np.zeros(0)[np.flatnonzero(k > 2)]",
        "try:\n    return u[i]\nexcept IndexError:\n    try: a = MOVES[j + 2]\n"
        "    except KeyError: a = 0\n    raise",
        "t = 0\nfor n in range(i % 3): t = u[n] > 0\nreturn t + t",
        "p = Point(u, v); q = copy.deepcopy(p); q.x[0] = 9; d = deque(k); e = copy.copy(d); e.pop()\n"
        "return p, len(d)",
        "d = e = {0: 1, 1: i}; d |= {2: j}\nfor a, b in d.items():\n    if a < 2: d[a + 1] += b\n"
        "return list(e.values()), Counter(k).copy()[9]",
        "return list(zip(itertools.count(), u)), list(zip(u, (rng.random() for _ in k))), rng.random()",
        "u.view(np.int64) >> 52, (k > 1).view(np.uint8), np.float32(x).view(np.int32)",
        "u.compress(v > 0), np.tile(u, i + 1), np.lib.stride_tricks.sliding_window_view(g, (2, 3))[i]",
    ],
    "changes in lists of varying length": [
        "d = defaultdict(list)\nfor n in k: d[int(n)].append(x * n)\nreturn d[i], d[j], len(d)",
        "bs = [Body(n * x) for n in range(i + 2)]; max(bs, key=lambda b: b.pos).move(y)\n"
        "return [b.pos for b in bs if b is not bs[0]], bs[-1].trail",
        "p, out = [0], []\nfor n in range(i + 2): p[0] += 1; out.append(p)\nreturn out",
        "a = [[0] * 2 for _ in range(i + 1)]; a[0][1] = 3; a[-1].append(x); return a[0], a[-1]",
        "a, b = [1], [2]; c = a if x > 0 else b; d = [c for _ in range(i + 1)]; a[0] = 7; return d",
        "bs = [Body(a) for a in u]\nfor b in [b for b in bs if b.pos > 0]: b.pos = 9\n"
        "return [b.pos for b in bs]",
        "def mark(a, r):\n    if 0 <= r < 2 and not a[r]:\n        a[r] = 1\n"
        "        for d in (-1, 1): mark(a, r + d)\nmark(state.pos, i % 2); return state.pos",
        "def deep(n): a = np.full(1000, x); return deep(n - 1) + a[n] if n else 0\nreturn deep(i * 200)",
        "def sums(n):\n    if n == 0: return [0]\n    r = sums(n - 1); return r + [a + n for a in r]\n"
        "return sums(i)",
        "d = defaultdict(Counter)\nfor n in k: d[int(n) % 2][int(n)] += 1\nreturn d[0][i], len(d[1])",
        "def fill(r):\n    if 0 <= r < 5 and k[r] != 9:\n        k[r] = 9\n"
        "        for d in (-1, 1): fill(r + d)\nfill(i); return k",
    ],
    "containers": [
        "d = {'a': x}; d['b'] = i; d['a'] += 1; return list(d.values()), d.get('c', 3), len(d)",
        "d = {}\nfor n in k: d[n] = d.get(n, 0) + 1\nreturn list(d.items()), d.pop(i, None)",
        "d = defaultdict(int)\nfor n in k: d[n % 2] += n\nreturn d[0], Counter(k).most_common(1)",
        "s = set(k) - {i}; s.add(7); return sorted(s), len(s), j in s, len({*k} & {1, 2})",
        """
        queue, seen = deque([(i, j, 0)]), {(i, j)}
        while queue:
            row, column, steps = queue.popleft()
            for cell in neighbours(row, column):
                if g[cell] and cell not in seen:
                    seen.add(cell)
                    queue.append((*cell, steps + 1))
        return steps, len(seen)
        """,
        "s = {i, j} ^ {1, 2}; s.difference_update({0}); s.symmetric_difference_update(k[:2])\n"
        "return sorted(s), {i} < {i, j}, {i: x, j: y}.popitem()",
        "h = sorted(u); return heapq.heappushpop(h, x), heapq.heapreplace(h, y), h",
        "h = []\nfor n in range(5): heapq.heappush(h, (k[n], n))\n"
        "return [heapq.heappop(h) for _ in range(i)], bisect.bisect([0, 1, 2], x)",
        "p = Point(x); q = p._replace(y=i); return p.y + q.y, q, replace(UNITS[0], hp=j).power",
        "b = Body(x)\nfor n in range(i): b.move(n)\nreturn b.pos, b.trail, Unit(i) == Unit(j)",
        "bs = [Body(a) for a in u]; bs[i % 3].move(1); c = copy.deepcopy(bs)\n"
        "for b in bs: b.pos *= 2\nreturn [b.pos for b in bs + c]",
        "a = Vector(0.0, 0)\nfor n in range(i): a = a + Scaled(x, n)\nreturn a.x, a.y",
    ],
}
if sys.version_info >= (3, 15):
    GROUPS["what versions compile differently"] += [
        "return [*row for row in m], sum(*k[:n] for n in range(i)), sorted({*k[n:] for n in (i, j)})",
        "return list({**d for d in ({0: x}, {i: y})}.items())",
    ]
QUICK = ("control", "sums", "what versions compile differently")


@pytest.mark.parametrize(
    "group",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in GROUPS],
)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP)
