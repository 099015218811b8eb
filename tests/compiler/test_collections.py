"""Lists, deques, dicts, sets and heaps act as Python's do, operation for operation."""

# ruff: noqa: E501

import ast
import textwrap

import pytest
from snippets import assert_agree
from tasks.cells import toy

import batchsim

TOP = """
    from collections import OrderedDict
    PRICES, STOCK = {1: 2, 3: 4}, Counter({1: 2, 2: 1})
"""
GROUPS = {
    "other spellings": [
        "a = [1, 5, 9]; bisect.insort_left(a, 4); bisect.insort_right(a, 3, key=lambda n: n // 2); return a",
        "a = [3, 1, 2]; list.sort(a); list.append(a, 0); operator.setitem(a, 0, 7); b = operator.iadd(a, [8])\n"
        "operator.delitem(a, 1); return a, b is a",
        "d, s = {1: 2}, {1}; dict.update(d, {3: 4}); set.add(s, 2); operator.ior(s, {5}); return len(d), sorted(s)",
    ],
    "lists": [
        "a = [[0] * 2] * 2; a[0][1] = i; b = a[:]; b[1][0] = j; c = a; c += [[7]]; d = a + [[8]]; return a, b, d",
        "a = list(k); return a.index(i, -3), a.index(j, 1, 4), tuple(a).count(1.0)",
        "a = [1, 2]; b = a; b *= i; c = [1, 2, 3]; c += u; return a, c",
        "a = list(k); a.sort(key=lambda n: -a.count(n) - len(a)); return a",
        "a = list(k)\ntry: a.sort(key=lambda n: u[n])\nexcept IndexError: pass\nreturn a",
        "return sorted(enumerate(k), key=lambda p: p[1], reverse=i > 1), max(enumerate(k), key=lambda p: p[1])",
        "return sorted([(x, math.nan), (y, 1.0)]), sorted([math.nan * x]), [a for a, _ in sorted([(x, {i}), (y, {j})])]",
        "return (x, 'b') < (y, 'a'), [(i, 'ab'[j % 2], x)] >= [(1, 'a', y)]",
        "a, b = list(k[:i]), list(k[j:]); return a < b, a <= b, a > b, a >= b, a == b, (x, i) <= (x, j), [u] == [u]",
        "a = [1, 2, 3, 4]; a[1:3:1] = k[:i]\ntry: a[::2] = [7, 8]\nexcept ValueError: pass\nreturn a",
        "return max(math.nan, x), max(x, math.nan), min([y, math.nan, x]), max(a for a in (math.nan, x))",
    ],
    "dicts": [
        "d = {1: x, 2: y}; d[True] = i; d[2.0] = j; del d[1]; d[1.0] = 5; return list(d.items()), list(reversed(d.values()))",
        "d = {0: x}; keys, items = d.keys(), d.items(); d[i] = y; return len(keys), list(items), sorted(keys & {1, 2}), keys == {0, j}, (i, y) in items",
        "d = {0: 1, 1: 2}\nfor n in d:\n    if n == i: d[j] = 3\nreturn len(d)",
        "d = {0: 1, 1: 2}\nfor n, a in d.items():\n    if n == i: del d[n]\nreturn len(d)",
        "d = {0: 1}; it = iter(d.values()); d[i % 2] = 3; return list(it)",
        "return list((PRICES | {i: j}).items()), PRICES.keys() == {1, i}, sorted(PRICES.keys() - {i}), {i} <= PRICES.keys(), list(reversed(PRICES))",
        "d = defaultdict(None, {1: 2}); e = {0: 1} | defaultdict(int, a=1); return d[i], e[j], isinstance(e, defaultdict), d.get(9), len(e)",
        "d = OrderedDict(a=1); d[i] = 2; d[j] = 3; d.move_to_end('a'); d.move_to_end(j, last=False)\n"
        "return d.popitem(last=False), list(d.values()), OrderedDict({0: 1, 1: 1}) == OrderedDict({i % 2: 1, 1 - i % 2: 1})",
        "a, b = Counter(k), Counter([i, j, j]); return [list(c.items()) for c in (a + b, a - b, a | b, a & b)]",
        "a = Counter([i, 1]); a.subtract([j]); del a[9]; return a == Counter([1]), a <= STOCK, list(a.elements()), a.most_common(j - 1), list((-a).items()), list((STOCK - a).items())",
    ],
    "sets and deques": [
        "s = {i, j}; return sorted(s.union([1], k[:1])), sorted(s.intersection(iter(k))), s.issubset(n for n in k), s.isdisjoint(k), s == [i]",
        "s = frozenset([i, j]); t = s; t |= {7}; return sorted(s), sorted(t), {s: 1}.get(frozenset([j, i])), isinstance(t, set)",
        "return list({3, 1, 2}), list(set(range(5)) - {1}), list(set([16, 8, 0, 24])), list({i})",
        "s = {1, 2}\nfor n in s:\n    if n == i: s.add(5)\nreturn len(s)",
        "d = deque([1, 2, 3])\nfor n in d:\n    if n == j + 2: d.append(d.pop())\nreturn list(d)",
        "d, out = deque([1, 2, 3]), []\nfor n in d: out.append(n); d[i % 3] = 9\nreturn out, d == deque([9, 2, 3]), list(reversed(d))",
    ],
}


@pytest.mark.parametrize(
    "group",
    [
        pytest.param(name, marks=() if name == "other spellings" else pytest.mark.slow)
        for name in GROUPS
    ],
)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP)


@pytest.mark.parametrize("items", ["[(0, action * math.nan), (0, 1.0)]", "[{action}, {2}]"])
def test_keys_without_an_order_are_not_sorted(items):
    env = batchsim.make(toy(f"state.x = len(sorted({items}))", top="import math"))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="no place in a sorted list"):
        env.step([1])


# For each container: how `c` is made, how it is read in the end, and the operations on it. They use
# the item `a` and the index `n`, which may be out of range, and put what they find in `out`.
SEQUENCE = "c.append(a); c.extend([a, n]); c.insert(n, a); c.remove(a); c.reverse(); c[n] = a; del c[n]; c += [n]; c *= a % 3; c.clear()"
READS = "c.pop(), c[n], c.count(a), c.index(a, n), a in c"
CONTAINERS = {
    "list": (
        "[1, 2, 0]",
        "c",
        f"{SEQUENCE}; c.sort(reverse=n > 0); c[n:a] = [7, 8]; del c[n::2]; c[:n:-1] = [5]; c = c[n:]",
        f"{READS}, c.pop(n)",
    ),
    "deque": (
        "deque([1, 2, 0], 5)",
        "list(c)",
        f"{SEQUENCE}; c.appendleft(a); c.extendleft([a, n]); c.rotate(n); c = c + c",
        f"{READS}, c.popleft()",
    ),
    "dict": (
        "{1: 2, 0: 3}",
        "list(c.items())",
        "c[a] = n; del c[a]; c[a] += 1; c.update([(n, a)]); c |= {a: 5}; c = {n: 1} | c; c = c.copy(); c.clear()",
        "c.pop(a), c.pop(n, 9), c.popitem()[0], c.setdefault(a, n), c.get(n, 8), a in c.values(), c == {1: a}",
    ),
    "Counter": (
        "Counter([1, 1, 0])",
        "list(c.items())",
        "c[a] -= 1; del c[a]; c.update([a, n]); c.subtract({a: n}); c += Counter({n: a}); c -= Counter([a]); c |= Counter({a: 2}); c &= Counter([a, 1]); c = +c",
        "c[n], c.total(), c.most_common(1)[0][0], c >= Counter([a])",
    ),
    "set": (
        "{1, 0}",
        "sorted(c)",
        "c.add(a); c.remove(a); c.discard(n); c |= {a, n}; c &= {a, n, 1}; c -= {a}; c ^= {a, n}; c = {n} ^ c; c.update([a], [n]); c.clear()",
        "a in c, c <= {a, n, 1}, c > {a}, c == {a, 1}, len(c - {n})",
    ),
    "heap": (
        "[0, 2.0, 1, 2]",
        "c, [isinstance(a, int) for a in c]",
        "heapq.heappush(c, a); heapq.heappush(c, float(a)); c.append(n); heapq.heapify(c); bisect.insort_left(c, a)",
        "heapq.heappop(c), heapq.heapreplace(c, a), heapq.heappushpop(c, n), bisect.bisect(c, a)",
    ),
}


def random_operations(name):
    """A snippet in which the lane's generator picks each of many operations, and its operands."""
    made, final, changes, reads = CONTAINERS[name]
    operations = changes.split("; ")
    operations += [
        f"out.append(float({ast.unparse(x)}))" for x in ast.parse(reads).body[0].value.elts
    ]
    cases = "\n".join(f"    if pick == {n}: {line}" for n, line in enumerate(operations))
    loop = f"""
pick, a, n = int(rng.integers({len(operations)})), int(rng.integers(4)), int(rng.integers(-4, 5))
try:
{cases}
except IndexError: out.append(-71.0)
except KeyError: out.append(-72.0)
except ValueError: out.append(-73.0)
out.append(float(len(c)))
"""
    return f"c, out = {made}, []\nfor _ in range(25 + i):{textwrap.indent(loop, '    ')}return out, {final}"


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTAINERS)
def test_random_operations(name):
    assert_agree([random_operations(name)], TOP, inputs=200)
