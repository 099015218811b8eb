"""Rules of nested branches and loops, whose tests are the same in all lanes or differ among them.

`two` comes out of a long loop, so the compiler knows only that it is the same in all lanes.
"""

import random
import textwrap

_HEAD = """
SIZE, DTYPE = 3, np.int64

def rule(state, bits, count):
    two = 0
    for n in range(131):
        two = n % 4
    x, y, same, a = count, bits, two, state.u.copy()
    table = np.arange(3) + two
"""
_RESULT = "x + 100 * y + same + a.sum() * 7 + table @ state.v"
_LONG = "(np.arange(20) * {} % 7).sum()"


def generate(seed):
    body = _Writer(random.Random(seed)).block(3, [], [], False)
    return _HEAD + textwrap.indent("\n".join([*body, f"return {_RESULT}\n"]), "    ")


class _Writer:
    def __init__(self, rng):
        self.rng, self.names = rng, 0

    def block(self, depth, counters, arrays, is_in_loop):
        lines, arrays = [], list(arrays)
        for _ in range(self.rng.randint(1, 3) + (depth == 3)):
            kind = self.rng.choice(["plain", "plain", "array", *["if", "loop", "leave"] * depth])
            if kind == "plain":
                lines.append(self.plain(counters, arrays))
            elif kind == "array":
                lines.append(f"{(name := self.name('b'))} = np.arange(3) + {self.value(counters)}")
                arrays.append(name)
            elif kind == "leave":
                ways = [f"return {_RESULT}", *["break", "continue"] * 2 * is_in_loop]
                lines += [f"if {self.test(counters)}:", f"    {self.rng.choice(ways)}"]
            else:
                lines += self.nested(kind, depth - 1, counters, arrays, is_in_loop)
        return lines + [f"y = (y + {name}[{self.value(counters)} % 3]) % 512" for name in arrays]

    def nested(self, kind, depth, counters, arrays, is_in_loop):
        def body(*more):
            lines = self.block(depth, [*counters, *more], arrays, is_in_loop or bool(more))
            return [f"    {line}" for line in lines]

        if kind == "if":
            lines = [f"if {self.test(counters)}:", *body()]
        elif self.rng.random() < 0.6:
            lines = [f"for {(k := self.name('k'))} in range({self.value(counters)} % 4):", *body(k)]
        else:
            k, limit = self.name("k"), self.value(counters)
            lines = [f"{k} = two", f"while {k} < {limit} % 3 + 3:", f"    {k} += 1", *body(k)]
        return lines + (["else:", *body()] if self.rng.random() < 0.3 else [])

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def value(self, counters):
        uniform = ["two", "(two + 1)", "same", "table[1]", *counters, *counters]
        return self.rng.choice(self.rng.choice([uniform, ["x", "y", "count", "a[0]"]]))

    def test(self, counters):
        tests = [f"{self.value(counters)} % 3 == {self.rng.randrange(3)}" for _ in range(2)]
        return self.rng.choice([tests[0], tests[0], " and ".join(tests), " or ".join(tests)])

    def plain(self, counters, arrays):
        first, second = self.value(counters), self.value(counters)
        array = self.rng.choice(["a", "table", "state.v", *arrays, *arrays])
        return self.rng.choice(
            [
                f"x = (x * 3 + {first}) % 97",
                f"y = (y + {_LONG.format(first)}) % 512",
                f"same = (same * 2 + {self.rng.choice(['two', *counters])}) % 11",
                f"{array}[{first} % 3] = {second} + 1",
                f"{array}[{first} % 3] += {second} % 5",
                f"a = (a[::-1] + {first}) % 13",
                "x, y = y, x",
            ]
        )
