"""Objects that are shared, cyclic or kept in lists have the identity that Python gives them."""

import pytest
from snippets import assert_agree

TOP = """
    class Thing:
        def __init__(self, size): self.size, self.moves = size, 0
        def worth(self): return self.size
        def blocks(self): return False
    class Rock(Thing):
        def blocks(self): return True
    class Gate(Thing):
        def __init__(self, size):
            super().__init__(size)
            self.is_open = False
        def worth(self): return -self.size * self.is_open
        def blocks(self): return not self.is_open
    class Chest(Thing):
        def __init__(self, inside):
            super().__init__(9)
            self.inside = inside

    class Link:
        def __init__(self, value, before=None):
            self.before, self.after = before, None
            if before:
                before.after = self
            self.value = value

    class Node:
        def __init__(self): self.near, self.seen = [], 0
        def spread(self):
            self.seen += 1
            return 0 if self.seen > 1 else 1 + sum(other.spread() for other in self.near)

    class Herd:
        def __init__(self, count): self.calls, self.members = 0, [Sheep(self) for _ in range(count)]
    class Sheep:
        def __init__(self, herd): self.herd, self.marks = herd, dict(a=0, b=1)
        def call(self): self.herd.calls += len(self.herd.members)
"""
GROUPS = {
    "lists": [
        """
        cells = [None] * 20
        for n in k:
            cells[n * 4 + i] = Rock(n) if n == 0 else Gate(n) if n == 1 else Chest(Thing(n))
        held = cells[k[0] * 4 + i]
        assert held
        held.moves += 2
        if isinstance(held, Gate):
            held.is_open = True
        if hasattr(held, "inside"):
            cells[0] = held.inside
            held.inside.size += 5
        return [-1 if c is None else c.worth() + 10 * c.blocks() + 100 * c.moves for c in cells]
        """,
        """
        things = [Thing(n) for n in range(i + 2)]
        chosen, last = things[j % len(things)], things[-1]
        things.remove(chosen)
        chosen.size += 0.5
        return chosen in things, last in things, chosen is last, last == chosen, last.size
        """,
        """
        shots = []
        for n in k:
            shots += [[int(n), i, n > 1]]
        for shot in reversed(shots):
            shot[0] += 1 if shot[2] else -1
            if shot[0:2] == [3, i] or shot[0] < 0:
                shots.remove(shot)
        return shots
        """,
        """
        rows = [[0] * 12 for _ in range(10)]
        rows[9] = first = rows[i]
        for n in k:
            rows[n * 3][n + j] += 1.5
        first[0] = 7
        return [sum(row) for row in rows], rows[9] is rows[j]
        """,
        """
        a, b, kept = Thing(1), Thing(2), []
        for n in range(i):
            if n == j:
                kept.append(a)
            a.size += 1
        if x > 0:
            kept.append(b)
        b.size += 10
        b.extra = y
        return [(each.size, getattr(each, "extra", 0.0)) for each in kept], a.size
        """,
    ],
    "cycles": [
        """
        here = last = Link(0)
        for n in range(i + 1):
            last = Link(n + 1, last)
        for _ in range(j):
            here = here.after or here
        here.value += 10
        values = []
        while last:
            values.append(last.value)
            last = last.before
        return values
        """,
        """
        nodes = [Node() for _ in range(6)]
        for n in range(4):
            a, b = nodes[k[n]], nodes[k[n + 1] + 2]
            if b not in a.near:
                a.near.append(b)
                b.near.append(a)
        return nodes[i].spread(), [node.seen for node in nodes]
        """,
        """
        herd = Herd(2) if x > 0 else Herd(i + 1)
        sheep = herd.members[j % len(herd.members)]
        sheep.call()
        sheep.marks["ab"[i % 2]] += 5
        return herd.calls, sheep.herd is herd, [list(s.marks.values()) for s in herd.members]
        """,
        """
        ring = [1] if x > 0 else [2, 3]
        ring.append(ring)
        other = ring if y > 0 else [4, [5]]
        ring.append(i)
        return len(other), len(other[-2]) if other is ring else 0, other[-2] is ring
        """,
    ],
}


@pytest.mark.parametrize("group", GROUPS)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP, inputs=12)
