"""Names for the same array, list or object act as in Python, in scalar and in vectorised code.

`BATCHSIM_FUZZ=3000 pytest -s -m '' -k many tests/compiler/test_aliases.py` tries that many rules.
"""

import collections
import os
import textwrap

import pytest
from random_rules.aliases import generate
from random_rules.comparing import CASES, compare, shrunk

_HEAD = """SIZE, DTYPE = {size}, np.float64
CONSTANT = np.arange(SIZE, dtype=DTYPE)

def rule(state, bits, count):
    total = 0.0
"""
RULES = {
    "a name is rebound in a branch of a loop": """
        first = a = state.u.copy()
        for n in range(count):
            total += first[2]
            if bits >> n & 1:
                a += 1
            else:
                a = np.zeros(SIZE)
        """,
    "an alias takes four rounds to arrive": """
        first = d = state.u.copy()
        a, b, c = state.u + 1, state.u + 2, state.u + 3
        for n in range(count + 1):
            a[0] += 1
            a, b, c, d = b, c, d, a + 1
        total += first[0]
        """,
    "a list of one round's arrays outlasts it": """
        kept = [state.u + 1 for _ in range(count + 1)]
        for n in range(count):
            fresh = state.u + n
            fresh[bits & 1] = 9
            total += kept[0][0]
            kept = [fresh]
        """,
    "a list has two names on only some paths": """
        p = q = [1, 2]
        if bits & 1:
            p = q = [count, 4]
        p[0] += 5
        total += q[0]
        """,
    "a list is changed on one of three paths": """
        def chosen(a, b):
            if count == 0:
                return a
            if count == 3:
                a[0] = 2
                return a
            return b
        def listed(a):
            if count == 0:
                return [a]
            if count == 3:
                a[0] = 2
                return [a]
            return [[1], [1]]
        total += chosen([1], [1])[0] + 3 * listed([1])[0][0]
        """,
    "a chosen list is merged again": """
        p, q = [1, 2], [3, 4]
        chosen = (p, q)[count & 1]
        if bits & 1:
            chosen = None
        total += 9 if chosen is None else chosen[0]
        """,
    "a sealed list is changed in the next round": """
        rows, p = [[0] for _ in range(count + 1)], [1]
        for n in range(count):
            p[0] += 1
            total += rows[-1][0]
            p = [n]
            rows.append(p)
        """,
    "a recursive call changes a list that was merged": """
        p, q = [1, 2], [3, 4]
        chosen = p if bits & 1 else q
        def down(n):
            if n:
                p[0] += 1
                down(n - 1)
        down(count)
        total += chosen[0]
        """,
    "a recursive call gets a list of one array": """
        a = state.u + 1
        def down(n, rows):
            return down(n - 1, rows) + rows[n][1] if n else 0.0
        total += down(count, [a for _ in range(count + 1)])
        """,
    "a merged view is flattened": """
        m = state.grid[:, ::2] + 0 if bits & 1 else state.other.copy()[:, ::2]
        m.ravel()[0] = 9
        total += m[0, 0]
        """,
    "views are not their arrays": """
        a, before = state.u.copy(), None
        b = a if bits & 1 else a[:]
        total += (a is b) + 2 * (state.u is state.u) + 4 * (state.grid[0] is state.grid[0])
        for n in range(count):
            row = state.grid[0]
            kept = row if bits & 2 else before
            total += 8 * (row is before) + 64 * (row is kept)
            before = row
        """,
    "names follow a swap": """
        old, new = state.u, state.v
        state.u, state.v = new, old
        new[:] = old + count
        total += state.u[0] + 3 * (state.v is old)
        """,
    "names follow a rotation in a loop": """
        first = state.u
        for n in range(count):
            state.u, state.v, state.w = state.v, state.w, state.u
            first += 1
            state.w[0] += n
        total += first[0]
        """,
    "a name follows a move on some paths": """
        a = state.u
        if bits & 1:
            state.w = state.u
            state.u = state.u + 1
        a[0] = 9
        """,
    "an array moves on to a second borrower": """
        state.v = state.w = state.u
        state.u = np.zeros(SIZE)
        a, state.v = state.v, np.ones(SIZE)
        a[0] = 9
        """,
    "two fields take interleaved views": """
        m = state.grid.copy()
        state.u, state.v = m[:, 0], m[:, 1 + count % 2]
        m += 1
        """,
    "a field takes a view of itself": """
        a = state.u
        state.u = a[::-1]
        a[0] = 9
        """,
}


def source_of(body, size=3):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{_HEAD.format(size=size)}{body}\n    return total\n"


@pytest.mark.parametrize("name", RULES)
def test_a_rule_gives_pythons_result(name):
    assert compare(source_of(RULES[name]))[1] == CASES


@pytest.mark.parametrize("name", [name for name in RULES if "follow" in name])
def test_names_follow_large_fields_too(name):
    assert compare(source_of(RULES[name], 70))[1] == CASES


@pytest.mark.parametrize(
    "body",
    [
        RULES["names follow a swap"],
        "for n in range(count):\n    state.u, state.v = state.v, state.u\n    state.u += n",
        "a = state.u\nif bits & 1:\n    state.u = a + 1\nstate.v = a  # fields\nstate.u += 1",
        "a = state.u + 1\nfor n in range(count):\n    a = a * 2 if bits >> n & 1 else a\n"
        "    a[0] += 1\nstate.u = a",
    ],
)
def test_a_copy_that_cannot_show_leaves_a_rule_vectorised(body):
    assert compare(source_of(body))[0] == "vectorised"


def tally(seeds):
    """How many generated rules came to each end, and how many cases were held to Python's."""
    ends = collections.Counter()
    for seed in seeds:
        try:
            end, cases = compare(generate(seed))
        except AssertionError as error:
            error.add_note(f"Seed {seed}, shrunk:\n{shrunk(generate(seed), differs)}")
            raise
        ends.update({end: 1, "cases in Python": cases})
    return ends


def differs(source):
    try:
        compare(source)
    except Exception as error:  # Without a statement, a name may be missing.
        return isinstance(error, AssertionError)
    return False


def assert_searching(ends, rules):
    assert ends["vectorised"] >= rules / 3
    assert ends["scalar"] >= rules / 10
    assert ends["refused"] <= rules / 20
    assert ends["cases in Python"] >= rules * CASES * 2 / 3


def test_a_few_generated_rules():
    assert_searching(tally(range(14)), 14)


@pytest.mark.slow
def test_many_generated_rules():
    rules = int(os.environ.get("BATCHSIM_FUZZ", "100"))
    ends = tally(range(14, 14 + rules))
    print(dict(ends))
    assert_searching(ends, rules)
