"""Rules in which several names lead to the same arrays, lists and objects.

Every variable keeps one kind of value, so any statement fits anywhere. Each rule draws a few of the
kinds and features, since one that used them all would never be vectorised.
"""

import random
import re
import textwrap

PRELUDE = """
import numpy as np

class Thing:
    def __init__(self, n, array, items):
        self.n, self.array, self.items = n, array, items

    def bump(self):
        self.n += 1
        return self

def either(flag, first, second):
    if flag:
        return first
    return second

def default(given, otherwise):
    return otherwise if given is None else given

def among(count, first, second):
    if count == 0:
        return first
    if count == 3:
        first[0] = 2
        return first
    return second

def bumped(items):
    items[0] += 1
    return items

def risky(flag, items):
    items[-1] += 1
    if flag:
        raise ValueError
    return items

def descend(depth, first, second):
    if depth <= 0:
        return first
    second[0] += first[-1]
    return descend(depth - 1, second, first)

def both(first, second):
    yield first
    first[0] += 1
    yield second
"""

# By kind: a `vector`, a `matrix`, a list of `numbers`, a list of `vectors`, a list of `lists` of
# numbers, a `table` (a dict), and a `thing`.
NAMES = {
    "vector": "abc",
    "matrix": "mn",
    "numbers": "pq",
    "vectors": "st",
    "lists": "gh",
    "table": "de",
    "thing": "or",
}
# In these, {kind} is any value of that kind and {KIND} a variable, the same one throughout. An
# entry is used only if the rule has drawn every kind in it, and the feature before its "|".
NEW = {
    "vector": ["state.u.copy()", "np.full(SIZE, {k}, DTYPE)", "state.v + {k}"],
    "matrix": ["state.grid.copy()", "state.grid + {k}"],
    "numbers": ["[{k}, count]", "[{k}, {k}]"],
    "vectors": ["[{vector}, {vector}]"],
    "lists": ["[{numbers}, {numbers}]", "[{numbers}] * 2"],
    "table": ["dict(x={vector}, y={vector})"],
    "thing": ["Thing({k}, {vector}, {numbers})"],
}
VALUES = {
    "vector": [
        *(
            "{vector} + {k}",
            "{vector}.copy()",
            "helpers|bumped({vector})",
            "helpers|among(count, {vector}, {vector})",
            "np.asarray({vector})",
        ),
        *("fields|state.u", "fields|state.v", "fields|state.w", "views|{vector}[::-1]"),
        *("views|{vector}[:]", "{matrix}[{i}]", "views|{matrix}[:, {i}]", "{vectors}[{i}]"),
        *("{table}[{key}]", "{thing}.array", "views|{vector}.ravel()"),
        *("views|{matrix}.reshape(-1)[:SIZE]", "recursion|descend(count, {vector}, {vector})"),
    ],
    "matrix": ["fields|state.grid", "fields|state.other", "views|{matrix}.T", "{matrix} + {k}"],
    "numbers": [
        *(
            "list({numbers})",
            "{numbers}[:]",
            "helpers|bumped({numbers})",
            "helpers|among(count, {numbers}, {numbers})",
            "{lists}[{i}]",
        ),
        *("{thing}.items", "recursion|descend(count, {numbers}, {numbers})"),
    ],
    "vectors": [
        "list({vectors})",
        "{vectors}[::-1]",
        "growth|[{VECTOR} for _ in range(count + 2)]",
    ],
    "lists": ["list({lists})", "growth|[{NUMBERS} for _ in range(count + 2)]"],
    "table": ["dict({table})"],
    "thing": ["{thing}.bump()"],
}
ANY_VALUE = [
    "({same} if {test} else {same})",
    "helpers|either({test}, {same}, {same})",
    "({same}, {same})[{i}]",
    "helpers|default(({same} if {test} else None), {same})",
]
CHANGES = [
    *("{VECTOR} += {k}", "{vector}[{i}] += {k}", "{vector}[{i}] = {k}", "{VECTOR} += {vector}"),
    *("{vector}[:] = {vector}", "{VECTOR}[{VECTOR} > 4] = {k}", "{matrix}[{i}, {i}] += {k}"),
    *(
        "{matrix}[{i}] = {vector}",
        "{MATRIX} += {k}",
        "{numbers}[{i}] += {k}",
        "{numbers}.reverse()",
    ),
    *("growth|{numbers}.append({k})", "growth|{NUMBERS} += [{k}]", "{vectors}[{i}] = {vector}"),
    *("{vectors}[{i}] += {k}", "growth|{vectors}.append({vector})", "{lists}[{i}] = {numbers}"),
    *("{lists}[{i}][{i}] += {k}", "growth|{lists}.append({numbers})", "{table}[{key}] = {vector}"),
    *("{table}[{key}] += {k}", "{thing}.n += {k}", "{thing}.array = {vector}"),
    *("{thing}.items = {numbers}", "fields|state.u += {k}", "fields|state.v[{i}] = {k}"),
]
ASSIGNMENTS = [
    "state.u, state.v = state.v, state.u",
    "state.u, state.v, state.w = state.v, state.w, state.u",
    "{VECTOR} = state.w; state.w = state.u; state.u = {VECTOR}",
    "state.w = state.v; state.v = state.u; state.u = {vector} + {k}",
    "state.u, state.w = {vector}, {vector}",
    *("state.u = {vector}", "state.v = {vector}", "state.w = {vector} + {k}"),
    "state.v = CONSTANT if {test} else {vector}",
    "state.grid, state.other = state.other, state.grid",
    "state.other = {matrix}",
    "state.u, state.v = {MATRIX}[:, 0], {MATRIX}[:, 1]",
]
READS = {
    "vector": ["{vector}[{i}]", "{VECTOR}[0] + 3 * {VECTOR}[-1]"],
    "matrix": ["{matrix}[{i}, {i}]", "{MATRIX}[0, 1] + 3 * {MATRIX}[1].sum()"],
    "numbers": ["{numbers}[{i}]", "{NUMBERS}[0] + 3 * {NUMBERS}[-1] + len({NUMBERS})"],
    "vectors": ["{VECTORS}[0][0] + 3 * {VECTORS}[-1][-1] + {VECTORS}[1][1]"],
    "lists": ["{LISTS}[0][0] + 3 * {LISTS}[-1][-1] + {LISTS}[1][1]"],
    "table": ["{TABLE}['x'][0] + 3 * {TABLE}['y'][-1]"],
    "thing": ["{THING}.n + 3 * {THING}.array[0] + 5 * {THING}.items[0]"],
}
BLOCKS = [
    *2 * ["if {test}:\n    {body}", "if {test}:\n    {body}\nelse:\n    {body}"],
    *2 * ["for {counter} in range(count):\n    {loop}"],
    "if {test}:\n    {body}\nelif {test}:\n    {body}\nelse:\n    {body}",
    "for {counter} in range(2):\n    {loop}",
    "for {counter} in range(count + 2):\n    {loop}\nelse:\n    {body}",
    "{counter} = 0\nwhile {counter} <= count:\n    {counter} += 1\n    {loop}",
    "for {VECTOR} in ({vector}, {vector}):\n    {body}",
    "for {VECTOR} in {vectors}[:3]:\n    {body}",
    "for {NUMBERS} in {lists}[:3]:\n    {body}",
    "helpers|for {VECTOR} in both({vector}, {vector}):\n    {body}",
    "errors|try:\n    {body}\n    risky({test}, {vector})\n    {body}\n"
    "except ValueError:\n    {body}",
    "errors|try:\n    {body}\n    if {test}:\n        raise KeyError\n    {body}\n"
    "except KeyError:\n    pass\nfinally:\n    {read}",
    "closures|def {counter}():\n    {nonlocal}\n    {inner}\n{body}\n{counter}()\n{read}\n"
    "if {test}:\n    {counter}()",
]
# Most of a rule with the feature "core": where names are merged twice in each round.
CORES = [
    "for {counter} in range(count + 1):\n    {mixed}",
    "{counter} = 0\nwhile {counter} < count:\n    {counter} += 1\n    {mixed}",
]
FEATURES = {
    **{"core": 0.5, "nesting": 0.6},
    **{"fields": 0.5, "views": 0.4, "helpers": 0.4, "errors": 0.25, "closures": 0.2},
    **{"identity": 0.25, "growth": 0.2, "recursion": 0.06, "exits": 0.5},
}
_LONGEST = 1400  # In characters, with more for each costly line.
_NEEDS = {"vectors": "vector", "lists": "numbers", "table": "vector", "thing": "numbers"}
_HOLE = re.compile(r"( *)\{(\w+)\}")


def generate(seed):
    """The source of SIZE, DTYPE, CONSTANT and `rule(state, bits, count)`, which gives a number."""
    chance = random.Random(seed)
    while True:  # A long rule takes as long to compile as dozens of short ones, and finds less.
        source = _Rule(chance).source()
        size = len(source) + 150 * (source.count("# fields") + source.count("range(count"))
        if size <= _LONGEST:
            return source


class _Rule:
    def __init__(self, chance):
        self.random = chance
        self.kinds = {"vector", *chance.sample(list(NAMES), chance.choice([0, 1, 1, 2, 3]))}
        self.kinds |= {_NEEDS[kind] for kind in self.kinds if kind in _NEEDS}
        self.features = {name for name, share in FEATURES.items() if chance.random() < share}
        self.size = chance.choices([2, 3, 7, 26, 50], [10, 6, 1, 1, 1])[0]
        self.dtype = chance.choices(["float64", "int64"], [5, 1])[0]
        self.changes = chance.choice([1, 2, 4, 6])  # Their weight among the statements.
        # In a bare rule so little happens that one missed alias is not made up for by another.
        self.is_bare = chance.random() < 0.12
        if self.is_bare:
            self.kinds, self.size, self.changes = (
                {"vector", chance.choice(["vector", "numbers"])},
                2,
                6,
            )
            self.features = {"core"}
        self.defined = {kind: [] for kind in NAMES if kind in self.kinds}
        self.counters, self.weight, self.blocks, self.left = [], 0, 0, chance.randint(5, 12)

    def source(self):
        lines = ["total = 0.0"]
        for kind, defined in self.defined.items():
            for name in NAMES[kind][: 2 if self.is_bare else None]:
                value = defined[0] if defined and self.is_bare else self.value(kind, 1)
                lines.append(f"{name} = {value}")
                defined.append(name)
        if "core" in self.features:
            lines.append(self.block(0, ["return total"], CORES))
            self.left = 0 if self.is_bare else self.random.randint(0, 2)
        while self.left > 0:
            lines.append(self.statement(0, ["return total"]))
        share = self.random.choice([0, 0.3, 0.6, 1])
        for kind, names in self.defined.items():
            chosen = (name for name in names if self.random.random() < share)
            lines += [self.read(READS[kind][-1].replace(f"{{{kind.upper()}}}", x)) for x in chosen]
        body = textwrap.indent("\n".join([*lines, "return total"]), "    ")
        constants = f"SIZE, DTYPE = {self.size}, np.{self.dtype}\n"
        constants += "CONSTANT = np.arange(SIZE, dtype=DTYPE)\n"
        return f"{constants}\ndef rule(state, bits, count):\n{body}\n"

    def choose(self, templates):
        fitting = []
        for entry in templates:
            *features, template = entry.split("|")
            kinds = {hole.lower() for _, hole in _HOLE.findall(template)} & NAMES.keys()
            if self.features.issuperset(features) and all(map(self.defined.get, kinds)):
                fitting.append(template)
        return self.random.choice(fitting) if fitting else None

    def value(self, kind, depth):
        chance, names = self.random.random(), self.defined[kind]
        nests = "nesting" in self.features
        if self.is_bare and names:
            return (
                self.random.choice(names)
                if depth or chance < 0.3
                else self.fill(self.choose(NEW[kind]), 1)
            )
        if names and (chance < 0.4 + 0.25 * depth or (depth and not nests and chance < 0.8)):
            return self.random.choice(names)
        is_new = not names or self.random.random() < (0.2 if nests else 0.7)
        templates = NEW[kind] if is_new else VALUES[kind] + ANY_VALUE
        template = self.choose(entry.replace("same", kind) for entry in templates)
        text = self.fill(template, depth + 1)
        return f"({text})" if " + " in template or template.endswith("* 2") else text

    def test(self):
        kind = self.random.choice([kind for kind, names in self.defined.items() if names])
        first, second = (self.random.choice(self.defined[kind]) for _ in range(2))
        tests = [f"bits & {1 << self.random.randrange(8)}", f"{self.defined['vector'][0]}[0] > 3"]
        tests += [f"bits >> {name} + {self.random.randrange(5)} & 1" for name in self.counters] * 2
        # Uncompiled, an integer field gives a view of the array that it has been assigned.
        if "identity" in self.features and (
            self.dtype == "float64" or "fields" not in self.features
        ):
            tests += [f"{first} is {second}"] * 2
        return self.random.choice(tests[:1] + tests)

    def read(self, template=None):
        self.weight += 1
        template = template or self.choose(READS[self.random.choice(list(self.defined))])
        return f"total += {self.weight * 2 + 1} * ({self.fill(template, 1)})"

    def statement(self, nesting, exits):
        """`exits` are the statements that may leave a block here."""
        self.left -= 1
        weights = {
            "block": 6 / (1 + nesting) * (nesting < 3 and not self.is_bare),
            "name": 4,
            "rotation": 1,
            "read": 2,
        }
        weights |= {"change": self.changes, "field": 3 * ("fields" in self.features)}
        weights["exit"] = (nesting > 0) * ("exits" in self.features) * bool(exits)
        (what,) = self.random.choices(list(weights), weights.values())
        kind = self.random.choice(list(self.defined))
        names = self.random.sample(
            self.defined[kind], self.random.randint(2, len(self.defined[kind]))
        )
        if what == "block":
            return self.block(nesting, exits)
        if what == "name":
            return f"{names[0]} = {self.value(kind, 0)}"
        if what == "rotation":
            return f"{', '.join(names)} = {', '.join([*names[1:], names[0]])}"
        if what == "exit":
            return f"if {self.test()}:\n    {self.random.choice(exits)}"
        if what == "field":
            return self.fill(self.choose(ASSIGNMENTS), 1) + "  # fields"
        return self.read() if what == "read" else self.fill(self.choose(CHANGES), 1)

    def block(self, nesting, exits, templates=BLOCKS):
        self.blocks += 1
        counter = f"k{self.blocks}"

        def body(exits, *counters):
            before, self.counters = self.counters, [*self.counters, *counters]
            lines = [self.statement(nesting + 1, exits) for _ in range(self.random.randint(1, 3))]
            self.counters = before
            return "\n".join(lines)

        def mixed():
            self.counters, leaving = [counter], [*exits, "break", "continue"]
            parts = [self.read(), *(self.statement(3, []) for _ in range(self.random.randrange(2)))]
            for _ in range(1 if self.is_bare else self.random.randint(1, 3)):
                sides = [textwrap.indent(self.statement(2, leaving), "    ") for _ in range(2)]
                parts.append(f"if {self.test()}:\n{sides[0]}\nelse:\n{sides[1]}")
            self.counters = []
            return "\n".join(self.random.sample(parts, len(parts)))

        holes = {
            "mixed": mixed,
            "counter": lambda: counter,
            "body": lambda: body(exits),
            "loop": lambda: body([*exits, "break", "continue"], counter),
            "inner": lambda: body(["return total"]),
            "read": self.read,
            "nonlocal": lambda: f"nonlocal {', '.join(sum(self.defined.values(), ['total']))}",
        }
        return self.fill(self.choose(templates), 1, **holes)

    def fill(self, template, depth, **holes):
        variables = {}
        holes |= {
            "k": lambda: str(self.random.randint(1, 9)),
            "i": lambda: self.random.choice(["0", "1", "-1", "count & 1", "bits & 1"]),
            "key": lambda: self.random.choice(["'x'", "'y'"]),
            "test": self.test,
        }

        def filled(match):
            spaces, hole = match.groups()
            if hole.isupper():
                names = self.defined[hole.lower()]
                return spaces + variables.setdefault(hole, self.random.choice(names))
            text = holes[hole]() if hole in holes else self.value(hole, depth)
            return textwrap.indent(text, spaces) if "\n" in text else spaces + text

        return _HOLE.sub(filled, template)
