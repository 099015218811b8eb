"""Random snippets that make generators and iterators, and use them in any order.

Every side effect goes through `note`, so the result depends on the order of them all.
"""

import random
import textwrap

TOP = """
    from itertools import *

    def note(state, value):
        state.total = (state.total * 31 + value + 1) % 10007
        return value
"""
_SOURCES = ("iter(k)", "iter(range(i))", "reversed(k[:j])", "iter((1, j, 2))", "iter(items)")
_ADAPTERS = (
    "(note(state, n + 1) for n in {0})",
    "(n for n in {0} if note(state, n) != j)",
    "map(lambda n: note(state, n), {0})",
    "filter(lambda n: note(state, n) % 2, {0})",
    "starmap(operator.add, zip({0}, {1}))",
    "starmap(operator.add, zip_longest({0}, {1}, fillvalue=3))",
    "starmap(operator.add, enumerate({0}))",
    "starmap(operator.add, pairwise({0}))",
    "chain({0}, {1})",
    "islice({0}, j)",
    "islice({0}, 1, None, 2)",
    "accumulate({0})",
    "takewhile(lambda n: note(state, n) != i, {0})",
    "dropwhile(lambda n: note(state, n) < i, {0})",
    "compress({0}, {1})",
    "(key for key, _ in groupby({0}))",
)
_USES = (
    "note(state, next({0}, 9))",
    "note(state, sum({0}))",
    "note(state, j in {0})",
    "note(state, max({0}, key=lambda n: note(state, n) % 3, default=0))",
    "for n in {0}:\n    if note(state, n) == i: break",
    "for n in {0}: k[n % 5] = note(state, next({1}, 1)) % 4",
    "for n, p in zip({0}, {1}): note(state, n * 7 + p)",
    "for _ in range(i): note(state, next({0}, 8))",
    "if x > 0: note(state, next({0}, 7))",
    "items.append(j)",
)


def snippet(seed):
    chooser = random.Random(seed)
    body = _block(chooser, 2, False)
    lines = [f"def made(a):\n{_indented(body)}\n    yield a\n    return 2", "items = [i, 2]"]
    lines.append(f"p0 = {_iterator(chooser, [], 1)}")
    lines.append(f"p1 = {_iterator(chooser, ['p0'], 2)}")
    for _ in range(3):
        lines.append(chooser.choice(_USES).format(*chooser.choices(["p0", "p1"], [1, 2], k=2)))
    return "\n".join([*lines, "return state.total  # raises"])


def _iterator(chooser, names, depth):
    if not depth or chooser.random() < 0.3:
        return chooser.choice([chooser.choice(_SOURCES), "made(i)", "made(j + 1)", *names * 2])
    return chooser.choice(_ADAPTERS).format(*(_iterator(chooser, names, depth - 1) for _ in "ab"))


def _block(chooser, depth, is_in_loop):
    return "\n".join(_statement(chooser, depth, is_in_loop) for _ in range(chooser.randint(1, 2)))


def _statement(chooser, depth, is_in_loop):
    """One of a generator's, whose only variable is the integer `a`."""
    simple = ["yield a", "yield note(state, k[a % 5])", "a = note(state, a + j) % 6"]
    simple += ["yield from k[a:]", "if a == i: return 1", "a += int(u[a % 4] > 0)"]
    simple += ["if a == j: break", "if a % 2: continue"] * is_in_loop
    if not depth or chooser.random() < 0.3:
        return chooser.choice(simple)
    form, is_loop = chooser.choice(
        [
            ("if a > j:\n{0}\nelse:\n{1}", False),
            ("for a in k[:3]:\n{0}\nelse:\n{1}", True),
            ("for _ in range(a % 3):\n{0}", True),
            (f"n{depth} = 0\nwhile (n{depth} := n{depth} + 1) < a % 4:\n{{0}}", True),
            ("try:\n{0}\n    a += int(u[a % 5] > 0)\nexcept IndexError:\n{1}", False),
        ]
    )
    first = _block(chooser, depth - 1, is_in_loop or is_loop)
    return form.format(_indented(first), _indented(_block(chooser, depth - 1, is_in_loop)))


def _indented(text):
    return textwrap.indent(text, "    ")
