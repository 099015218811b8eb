"""Generators and iterators give Python's items, with their side effects in Python's order."""

# ruff: noqa: E501

import re
import sys

import pytest
import random_iterators
from snippets import assert_agree
from tasks.cells import toy

import batchsim

TOP = """
    from itertools import *

    def noted(log, mark, items):
        for item in items:
            log.append(mark)
            yield item
        log.append(-mark)

    def noting(log, mark):
        return lambda *items: log.append(mark) or items[-1]

    def halves(n):
        yield n
        while n > 1:
            n //= 2
            if n % 3:
                yield n
        return 50 + n

    def nested(rows):
        for row in rows:
            got = yield from halves(row)
            for n in range(row % 2):
                yield got + n

    class Countdown:
        def __init__(self, n):
            self.n, self.starts = n, 0

        def __iter__(self):
            self.starts += 1
            return self

        def __next__(self):
            if self.n <= 0:
                raise StopIteration
            self.n -= 1
            return self.n

    class Squares:
        def __getitem__(self, n):
            if n > 3:
                raise IndexError
            return n * n

        def __reversed__(self):
            return iter((7, 8))
"""
GROUPS = {
    "order": [
        "return list(zip((rng.random() for _ in u), (rng.random() for _ in k))), rng.random()",
        "t = []; return list(zip(noted(t, 1, k[:i]), u, noted(t, 2, range(j)))), t",
        "t = []; return max(noted(t, 1, u), key=noting(t, 2)), min(noted(t, 3, k[:i]), key=noting(t, 4), default=9), t",
        "t = []; return functools.reduce(noting(t, 2), noted(t, 1, u)), i in noted(t, 3, k), t",
        "for (n, a), b in zip(enumerate(u), k): k[n + 1] += b + (a > 0)\nreturn k",
        "for n, (a, b) in enumerate(pairwise(k)): k[min(n + 2, 4)] += a + b\nreturn k",
        "def outer():\n    got = yield from halves(i * 7)\n    yield got\n    yield (yield from k[:1])\nreturn list(outer())",
        "it = (n * 2 for n in k); a = next(it); return a, next(it), sum(it), next(it, -1)",
        "it = iter(k)\nfor a in it:\n    if a == i: break\nreturn list(it)",
    ],
    "consumers": [
        "t = []; return list(map(noting(t, 3), noted(t, 1, k), noted(t, 2, u))), t",
        "t = []; return list(filter(noting(t, 2), noted(t, 1, k))), sorted(noted(t, 3, u), key=noting(t, 4)), t",
        "t = []; return any(noted(t, 1, k)), all(noted(t, 2, k)), sum(noted(t, 3, u)), t",
        "t = []\ntry: a, b = noted(t, 1, k[: i + 1])\nexcept ValueError: a = b = 9\nreturn a, b, t",
        "t = []; a, *b, c = noted(t, 1, k); return a, b, c, t, list(dict(zip(noted(t, 2, k), u)).items())",
        "t = []\ntry: a = list(zip(noted(t, 1, range(i)), noted(t, 2, range(j)), strict=True))\nexcept ValueError: a = []\nreturn a, t",
        "return list(zip(k[:i], k[:j], strict=True)), list(zip()), list(zip(u, v, strict=True))",
        "def same():\n    a = [0]\n    for n in k:\n        a[0] = n\n        yield a\nreturn max(same(), key=lambda a: a[0])",
        "return functools.reduce(operator.add, k[:i])",
        "return functools.reduce(operator.sub, k[:i], x), max(k[:j], default=None), max(n for n in k if n > i)",
        "t = []; return heapq.nsmallest(i - 1, noted(t, 1, k)), heapq.nlargest(j - 1, k, key=lambda n: n % 2), t",
        "list(enumerate(u, k[0])), [n for n, _ in enumerate(k, start=i > 1)], np.fromiter(halves(i + 9), int)",
    ],
    "itertools": [
        "t = []\nfor a in accumulate(noted(t, 1, u), noting(t, 2), initial=x): t.append(3)\nreturn t, list(accumulate(k[:i]))",
        "t = []\nfor a in pairwise(noted(t, 1, k[:i])): t.append(2)\nreturn t",
        "it = iter(range(9)); return list(islice(it, i, j * 2, 2)), list(islice(it, j, None, i + 1)), list(it)",
        "it = iter(range(9)); return list(islice(it, i - 1)), next(it)",
        "it = iter(k); return list(takewhile(lambda n: n != i, it)), list(dropwhile(lambda n: n < j, it))",
        "t = []; return list(zip_longest(noted(t, 1, k[:i]), noted(t, 2, range(j)), u[:2], fillvalue=-1)), t",
        "return [(a, list(b)) for a, b in groupby(k)], [a for a, _ in groupby(k, key=lambda n: n > i)]",
        "t = []\nfor a, b in groupby(noted(t, 1, k), noting(t, 2)): t.append(next(b) + 10)\nreturn t",
        "t = []; a, b = tee(noted(t, 1, k)); next(b); return list(zip(a, b)), t",
        "return list(islice(cycle(k[:i]), 7)), list(zip(repeat(x), u)), list(repeat(y, i - 1)), list(zip(u, count(i, j)))",
        "return list(compress(u, k)), list(filterfalse(None, k)), list(starmap(max, zip(u, v))), list(chain(k[:i], u))",
        "t = []; p = product(noted(t, 1, k[:i]), u[:2]); t.append(2); return t, next(p, None), list(p)",
        "a = [1, 2, i]; p = permutations(a, 2); a[0] = 9; return list(p), list(permutations(k[:j], 2))",
        "return list(combinations(k[:i], 2)), list(combinations_with_replacement(u, 2))",
        "a = [1, 2]; c = chain(a, a); z = zip_longest(a, a); y = cycle(a); a.append(3); return list(c), list(z), list(islice(y, 4))",
    ],
    "resuming": [
        "it = nested(k); return [next(it, -1) for _ in range(i + 2)], list(it), list(it)",
        "return list(zip(nested(k), nested(k[::-1] + 3)))",
        "it = halves(i * 5)\nwhile True:\n    try: next(it)\n    except StopIteration as stop: return stop.args[0]",
        "it = iter(k); return list(zip(it, it)), list(zip(*[(n for n in range(i + 3))] * 2))",
        "it, out = iter(k), []\nfor a in it: out.append(a + next(it, 9) if a else -1)\nreturn out",
        "it = enumerate(u)\nif x > 0: next(it)\nreturn list(it), list(it)",
        "a, b = iter(k), halves(9); c = a if x > 0 else b; return next(c), next(a), next(b), c is a",
        "its = [iter(k), iter(u)]; return [next(its[n % 2], 7) for n in k]",
        "it = np.ndindex(i, 2, j); return next(it, None), list(it)",
        "a = [i]; it = iter(a); b = list(it); a.append(j); return b, list(it)",
        "it = iter(k); z = zip(it, u[:i]); return list(z), list(z), list(it)",
        "it = (n for n in k) if x > 0 else halves(i + 4); return next(it), list(it), list(map(int, halves(3) if y > 0 else iter(k)))",
        "ids = count(); return [next(ids) for n in k if n], next(ids)",
        "def stepping():\n    for n in range(40):\n        state.total += n\n        yield state.total\n"
        "return sum(a * b for a, b in zip(stepping(), stepping()))",
        "return sum(a * b for a, b in zip(range(200), (state.reals[n % 40] for n in count(i))))",
        "it = (u[n] for n in k); out = []\nfor _ in range(5):\n    try: out.append(next(it, -1))\n    except IndexError: out.append(-2)\nreturn out",
        "it = map(lambda n: u[n], k); out = []\nfor _ in range(5):\n    try: out.append(next(it))\n    except IndexError: out.append(-2)\nreturn out",
        "def f():\n    yield next(it)\nit = f(); return next(it)  # raises",
    ],
    "generators": [
        "a, n = [1, 2], i; it = (b * n for b in a); a.append(3); a, n = [5], j; return list(it)",
        "fs = [lambda: n for n in k]; its = [(n + b for b in u) for n in k[:2]]; return [f() for f in fs], [list(it) for it in its]",
        "def firsts(it):\n    for _ in range(i): yield next(it)\nreturn list(firsts(iter(k[:2])))",
        "def f(it):\n    try:\n        while True: yield next(it)\n    except StopIteration: yield -1\nreturn list(f(iter(k[:i])))",
        "t = []\ndef f():\n    try: yield from k\n    finally: t.append(1)\nreturn sum(f()), t",
        "def f():\n    for n in k:\n        try: yield u[n]\n        except IndexError: yield 9\nreturn list(zip(f(), f())), next(f())",
        "def f():\n    try: yield 1\n    except IndexError: yield 2\nfor a in f(): x = u[i]\nreturn x",
        "c = Countdown(i + 2); it = (n for n in c); return c.starts, next(c), list(it), next(c, -1), c.starts",
        "return list(Countdown(i)), list(zip(k, Countdown(j))), list(Squares()), list(reversed(Squares())), i in Squares()",
        "it = iter(k); return list(iter(lambda: next(it, i), i))",
        "a = list(k); out = []\nfor n in a:\n    if n == i: a.remove(n)\n    elif len(a) < 7 and n == j: a.append(9)\n    out.append(n)\nreturn out",
        "a = list(k); it = reversed(a); a.append(9); out = []\nfor n in it:\n    out.append(n)\n    if n == i: del a[1:]\nreturn out",
        "a, b = list(k), [1, 2]\nfor c, d in zip(a, b):\n    if c: b.append(c)\nreturn b",
    ],
    "statements": [
        "a = 1\nif x > 0: del a\ndel a\nreturn i",
        "a = i; f = lambda: a\nif x > 0: del a\nreturn f()",
        "t = []; f = lambda n: t.append(n) or n; a = [0] * 4; a[f(1)] += f(2); a[f(3)], a[f(0)] = f(i), f(j); return f(0) < f(i) < f(j) < f(3), a, t",
        "t = []; f = lambda n: t.append(n) or n; d = {f(1): f(2), f(i): f(4)}; e = {f(n): f(5) for n in (j, 6)}; return t, list(d.items())",
        "a = [1, 2, 3, 4]; n = i; n, a[n] = j, 9; b = c = a[0] = n + 1; return a, b, c, [z := z2 for z2 in k], z",
        "def f():\n    for n in k:\n        try:\n            if n == i: continue\n            if n == j: break\n            t.append(u[n])\n"
        "        except IndexError: return 1\n        else: t.append(7)\n        finally: t.append(8)\n    else: return 2\n    return 3\nt = []; return f(), t",
        "out = []\nfor s in ({0: x, 1: y}, {i: j}, deque([i, j]), [i], x, 'ab', None):\n    match s:\n"
        "        case {0: a, **rest}: out += [a, len(rest)]\n        case {}: out.append(-1)\n        case [a, b]: out.append(a - b)\n"
        "        case [*a]: out += a\n        case float(a) if a > 0: out.append(a)\n        case str(): out.append(-2)\n        case _: out.append(-3)\nreturn out",
        "match Countdown(i):\n    case Countdown(missing=a): return a\n    case Countdown(n=1 | 2 as a): return a\nreturn -1",
        "match list(k[:i]):\n    case []: return 0\n    case [a, *_, b]: return a + b\n    case [a]: return -a",
        "f = lambda **named: len(named)\ntry: return f(a=1, **{'b': x}), f(a=1, **{'a': x}) if i == 1 else 0\n"
        "except (TypeError, KeyError): return -1  # Python 3.11 may raise either.",
    ],
    # What 1e16 swallows comes back only where this version of Python compensates.
    "sums": [
        "z = sum([complex(1e16, x), complex(y, 1e16), complex(-1e16, -1e16)]); return z.real, z.imag",
        "z = sum([x, 1e16j, 1e16, complex(y, x), i, u[0], -1e16, -1e16j]); return z.real, z.imag",
        "a = [1e16, x, i if x > 0 else y, u[0] if y > 0 else y, j, -1e16]; return sum(a), sum(a[: i + 3]) - 1e16 * (i < 3)",
        "return sum(3 if n < i else 1e16 if n == i else -1e16 if n == 9 else x for n in range(10 + j))",
        "z = sum([x, complex(0, y), -1e16 - 1e16j], 1e16 + 1e16j); return z.real, z.imag",
    ],
}
if sys.version_info >= (3, 12):
    GROUPS["itertools"] += ["return list(batched(k, 2)), list(batched(halves(40), i + 1))"]
QUICK = ("order",)


@pytest.mark.parametrize(
    "group",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in GROUPS],
)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP)


@pytest.mark.slow
def test_random_snippets():
    assert_agree([random_iterators.snippet(seed) for seed in range(8, 13)], random_iterators.TOP)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("def f():\n    try: yield 1  # !\n    finally: state.x = 2\nnext(f())", "run to its end"),
        ("def f():\n    try: yield 1  # !\n    except: state.x = 2\nany(f())", "run to its end"),
        ("it = (n for n in range(3)); it.close()  # !", "generator.close"),
        ("it = (n for n in range(3)); it.send(None)  # !", "generator.send"),
        ("state.x = sum(map(next, [iter(range(action))]))  # !", "StopIteration"),
        ("s = {frozenset([action]), frozenset()}; state.x = len(list(s)[1])  # !", "order"),
        (
            "def f(n):\n    yield n\n    for m in range(n): yield from f(m)\nstate.x = sum(f(action))  # !",
            "depth that varies",
        ),
        (
            "def f(n):\n    if n: yield from f(n - 1); yield from f(n // 2)\nstate.x = sum(f(action))  # !",
            "depth that varies",
        ),
    ],
)
def test_what_is_not_modelled_is_refused_with_its_line(step, cause):
    task = toy(step)
    with pytest.raises(TypeError, match=f"{cause}.*{re.escape(task.marked)}"):
        batchsim.make(task).reset(seed=0)
