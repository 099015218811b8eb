"""Dicts and sets with many keys, the order of a set, and dicts whose keys come and go."""

# ruff: noqa: E501

import random
import textwrap

import pytest
from snippets import assert_agree
from tasks.cells import toy

import batchsim
from batchsim.compiler.lib.python.containers import real_sets

TOP = """
    from collections import OrderedDict

    @dataclass(frozen=True)
    class Cell:
        row: int
        column: int

    class Loose:
        def __init__(self, n): self.n = n
        def __eq__(self, other): return self.n == (other.n if isinstance(other, Loose) else other)
        def __hash__(self): return hash(self.n)

    class Spelt(Loose):
        def __hash__(self): return hash(self.n) * 31 + hash("a")

    class Thing:
        def __init__(self, n): self.n = n

    Way = enum.Enum("Way", "UP DOWN LEFT")
    WAYS, NAMES = list(Way), ["n%d" % n for n in range(20)]
    ORDINALS = {name: n for n, name in enumerate(NAMES)}
    CELLS = {(r, c) for r in range(9) for c in range(9)}
    CELLS.discard((4, 4))
    ODD = frozenset(range(1, 60, 2))

    def digest(items):
        total = 0
        for item in items:
            total = (total * 31 + (hash(item) & 0xFFFF)) % 65521
        return total
"""


def drawn(made, operations, key, rounds, result):
    """A snippet that applies random operations to `c`, with the keys `a` and `b`."""
    cases = "\n".join(f"if pick == {n}: {line}" for n, line in enumerate(operations))
    body = f"pick = int(rng.integers({len(operations)}))\n"
    body += "".join(f"n = int(rng.integers(-9, 50)); {name} = {key}\n" for name in "ab")
    body += f"{cases}\nout = (out * 7 + {result}) % 65521"
    return f"c, out = {made}, 0\nfor _ in range({rounds} + i):\n{textwrap.indent(body, '    ')}\nreturn out"


GROWING = ["c.add(a); c.add(b)", "c.add(a)", "c.discard(a)", "c and c.pop()"]
ALGEBRA = [
    *("c.add(a); c.add(b)", "c.update([a, b, 77]); d.add(a)", "c.discard(a); d.discard(b)"),
    *("c |= d", "c = c - d", "c, d = d & c, c", "c ^= d", "d = c.copy()", "c = set(ODD - c)"),
    *("c.difference_update(range(a, b))", "d.clear(); d.update({a: 1, b: 2})"),
]
GROUPS = {
    "order": [
        drawn("set()", GROWING, "n * 8", 150, "digest(c)"),
        drawn("set()", GROWING, "(n % 7, n / 4)", 100, "digest(c)"),
        "return [hash(n) % 65521 for n in (x, x * 1e300, y * 1e-310, i - 2, float(i - 2), i * 2**61 - 1, -(2**61) * j, np.float32(y), math.inf * x, (i, (x, 2)), tuple(k[:i]))]",
    ],
    "order of strings": [
        drawn("{'a', 'b', 'c'}", GROWING, "(NAMES[n % 20], WAYS[n % 3], None)[n % 4 % 3]", 100, "digest(c)"),
        "return [ORDINALS[n] for n in set(NAMES[:9]) - {NAMES[i]}], [c.row for c in {Cell(a, NAMES[j]) for a in range(i + 5)}]",
    ],
    "algebra": [
        "d = {40, 8}\n" + drawn("set()", ALGEBRA, "n", 120, "digest(c) + digest(d)"),
        "free = CELLS - {(i, j), (j, 5)}; return digest(free), list(free)[i], sum({x, y, 1e16, -1e16})",
        "return digest(set(range(0, 900, 9)) - set(k)), digest({a: 1 for a in k * 8}.keys() | [32]), [c.row for c in {Cell(a, j) for a in range(i + 5)}]",
        "s = {64, 8, 16, 3, 40, 24}; s.remove(8); s.add(32); s.pop(); t = set(s); t.add(8 * i); return list(s), list(t)",
    ],
    "many keys": [
        drawn(
            "OrderedDict()",
            ["c[a] = n; c[b] = 1", "c[a] = c.get(b, 0) + 1", "c.pop(a, 0)", "a in c and c.move_to_end(a, n > 9)"],
            "(n % 9, NAMES[n % 20])",
            200,
            "digest(c.values())",
        ),
        "d = {n: n for n in range(20 + i)}; d[Loose(50)] = 7; return d[3.0], d[np.int32(j)], d[Loose(j)], d[50], d[True], 2.5 in d",
        "d = Counter((n % 5, WAYS[n % 3]) for n in range(40 + i)); return d[j, WAYS[i % 3]], len(d)",
        "d = {Spelt(n): n for n in range(20 + i)}; return d[Spelt(j)], Spelt(21) in d",
        "a = [Thing(n % 2) for n in range(12 + i)]; d = {t: n for n, t in enumerate(a)}; return d[a[j]], Thing(0) in d",
    ],
    "records": [
        "d = {'a': x}\nif i: d['b'] = j\nif j > 1: d['c'] = u\nd['e'] = 1\nif x > 0: d['b'] = 2.5\n"
        "return len(d), d.get('b'), 'c' in d, [(ord(n), float(np.sum(a))) for n, a in d.items()], np.sum(d.pop('c', 0)), list(d.values())",
        "d = {'p': 1, 'q': 2} if i else {'q': 3, 'p': 4}\nif j: del d['p']\nd[('q', 'r')[x > 0]] = 5\nreturn list(reversed(d.values())), next(iter(d.values())), d == {'q': 5}, {**d}.get('r'), d.popitem()[1]",
        "d = {}\nfor n in range(i + 3):\n    if k[n % 5] > 1: d['a'] = n\n    if k[n % 5] < 1: d.setdefault('b', []).append(n)\nreturn [len(a) if isinstance(a, list) else -a for a in d.values()]",
        "d = {'a': 1}\nif i: d['b'] = 2\nfor n in d:\n    if j: d['b'] = 3\nreturn len(d)",
    ],
    "both ends": [
        drawn(
            "deque(maxlen=(None, 12)[j % 2])",
            ["c.append(a)", "c.appendleft(a)", "c and c.popleft()", "c and c.pop()", "c.append(b); c.popleft()"],
            "n",
            300,
            "digest(c)",
        ),
        "a = [1, 2, 3]; a[2:2] = [x, y]; a.insert(i, 9); del a[j]; b = list(range(40)); del b[i:j + 3]; b.insert(j, b.pop(i)); b.reverse(); return a, b",
    ],
}  # fmt: skip


@pytest.mark.parametrize("group", GROUPS)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP, inputs=16)


def test_a_dict_whose_keys_come_and_go_needs_no_memory():
    body = "d = {'a': 1.0}\nif action: d['b'] = 2\nd[('a', 'c')[state.x > 0]] = 3\nstate.x = sum(d.values()) + len(d)"
    assert not batchsim.make(toy(body), 64).slow_lines()


def test_a_real_set_is_remade_with_its_table():
    rng = random.Random(0)
    for size in range(60):
        real = {(rng.randrange(40), 0.5) for _ in range(size)}
        for _ in range(len(real) // 3):
            real.pop()
        copy = real_sets.exact_copy(real)
        assert list(real_sets.exact_copy(frozen := frozenset(real))) == list(frozen)
        for number in range(9):
            real.add(number), copy.add(number)
            assert (real.pop(), list(real)) == (copy.pop(), list(copy))
        content = real_sets.content_of(real)
        real.update(range(50)), real.pop()
        real_sets.put_back(real, content)
        assert real_sets.content_of(real) == real_sets.content_of(copy)
