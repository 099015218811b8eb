"""Random envs whose objects, lists and dicts are shared, nested and changed, over several steps."""

import random
import textwrap

_TEMPLATE = """
import gymnasium
import numpy as np

class Cat:
    def __init__(self, size, friend=None):
        self.friend = friend
        {greeting}
        self.size, self.row, self.pos = size, [size, 1], np.zeros(2)
    def grow(self, by): self.size = (self.size + by) % 50

class Dog(Cat):
    def grow(self, by): self.size = (3 * self.size + by) % 47

def worth(x):
    if x is None:
        return -1
    near = x.friend.size if x.friend else 0
    return x.size + 3 * near + 5 * x.row[0] + 7 * len(x.row) + x.pos[0] + isinstance(x, Dog)

def last_of(x, depth):
    x.size += 1
    return last_of(x.friend, depth - 1) if depth and x.friend else x

class Pets(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1e9, 1e9, (12,), float)
    action_space = gymnasium.spaces.Discrete(256)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.a, self.b, self.c, self.time = Cat(1), {second}(2), None, 0
        self.pets = [Cat(n) for n in range({count})]
        self.row, self.rows, self.named = [1, 2], [[3, 4], [5, 6]], {{"x": Cat(7)}}
        return np.zeros(12), {{}}

    def step(self, action):
        bits, total = int(action), 0
        p, q, r, n = self.a, Cat(bits % 5), [bits % 3, 0], bits % 4
{body}
        self.time += 1
        seen = [total, worth(p), worth(q), worth(self.a), worth(self.b), worth(self.c), r[0]]
        seen += [self.row[0] + len(self.row), sum(row[0] for row in self.rows), len(self.pets)]
        seen += [sum(map(worth, self.pets)), sum(map(worth, self.named.values()))]
        return np.array(seen, float), 0.0, self.time > 6, False, {{}}
"""
# Each env uses only a few of these topics, so that some of its objects need no boxes.
_PLAIN = ("{pet}.grow(n)", "total += {pet}.size", "{name} = {new}", "total += {pet} is {pet}")
_TOPICS = (
    ("{name} = {pet}", "p, q = q, p", "{name} = {pet} if {test} else {pet}"),
    ("self.c = {pet}", "self.c = None", "{name} = self.c or {pet}", "total += self.c == {pet}"),
    ("{pet}.friend = {pet}", "{name} = {pet}.friend or {pet}", "{name} = Dog(n, {pet})"),
    ("{name} = last_of({pet}, n)", "{pet}.friend = {new}"),
    (
        "if len(self.pets) < 12: self.pets.append({pet})",
        "if len(self.pets) > 1: {name} = self.pets.pop()",
        "if len(self.pets) > 1 and q in self.pets: self.pets.remove(q)",
        "self.pets = [x for x in self.pets if x.size % 4] or [{pet}]",
    ),
    ("{name} = self.pets[n % len(self.pets)]", "self.pets[bits % len(self.pets)] = {pet}"),
    ("{row} = {row}", "{row}[0] += n", "{row} = [n, 2]", "total += {row} is {row}"),
    ("{row} = self.rows[n % 2]", "self.rows[bits & 1] = {row}", "{row}[0] += 1"),
    ("{pet}.row = {row}", "{row} = {pet}.row", "{pet}.row[0] += 2", "{row}[0] -= 1"),
    ("if len(r) < 5: r.append(n)", "if len(p.row) < 5: p.row.append(0.5)", "r = {row}[:]"),
    ("self.named['xy'[n % 2]] = {pet}", "{name} = self.named.get('y', {pet})"),
    ("{pet}.pos = {pet}.pos", "{pet}.pos[0] += n", "{pet}.pos = {pet}.pos + 1"),
)
_BLOCKS = (
    "if {test}:",
    "if {test}:",
    "for n in range(bits >> {shift} & 3):",
    "for n in range(2):",
    "for q in self.pets[:3]:",
)


class _Blanks(dict):
    def __init__(self, rng):
        self.rng = rng

    def __missing__(self, key):
        choices = {
            "name": ("p", "q", "self.a", "self.b"),
            "pet": ("p", "q", "self.a", "self.b"),
            "new": ("Cat(n)", "Dog(total % 9)"),
            "row": ("r", "self.row"),
            "shift": range(7),
            "test": [f"bits & {1 << bit}" for bit in range(8)],
        }
        return self.rng.choice(choices[key])


def generate(seed):
    """The source of an env that is called Pets."""
    rng = random.Random(seed)
    blanks = _Blanks(rng)
    statements = [*_PLAIN, *(x for topic in rng.sample(_TOPICS, rng.randint(1, 4)) for x in topic)]

    def block(depth, is_in_loop):
        lines = []
        for _ in range(rng.randint(2, 7 - 2 * depth)):
            if depth < 2 and rng.random() < 0.35:
                head = rng.choice(_BLOCKS)
                inner = block(depth + 1, is_in_loop or head.startswith("for"))
                lines += [head.format_map(blanks), textwrap.indent(inner, "    ")]
            elif is_in_loop and rng.random() < 0.15:
                lines.append(f"if {blanks['test']}: {rng.choice(('break', 'continue'))}")
            else:
                lines.append(rng.choice(statements).format_map(blanks))
        return "\n".join(lines)

    return _TEMPLATE.format(
        body=textwrap.indent(block(0, False), " " * 8),
        greeting=rng.choice(("pass", "if friend: friend.friend = self")),
        second=rng.choice(("Cat", "Dog")),
        count=rng.choice((1, 2, 3, 6, 10)),
    )
