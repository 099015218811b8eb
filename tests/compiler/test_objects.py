"""A class's hooks run in rules as they do in Python, or the class is refused."""

# ruff: noqa: E501

import re

import pytest
from snippets import assert_agree
from tasks.cells import toy

import batchsim

TOP = """
    import abc, collections.abc, contextlib, dataclasses, statistics, typing, numpy.typing
    from typing import NamedTuple

    class Wrapped(namedtuple("Wrapped", "x y")):
        def __new__(cls, x, y=0): return super().__new__(cls, x % 3, y)
        def copy(self): return 5

    class Pos(NamedTuple):
        x: float
        y: float
        def __add__(self, other): return Pos(self.x + other[0], self.y + other[1])
        def __radd__(self, other): return Pos(self.x - other[0], 0)
        def __rmul__(self, times): return Pos(self.x * times, self.y * times)
        def __lt__(self, other): return self.y < other[1]
        def __eq__(self, other): return self.x == other[0]
        def __bool__(self): return bool(self.y > 1)
        def __abs__(self): return abs(self.x)

    Old = namedtuple("Old", "a b")
    Old.__new__.__defaults__ = (4,)
    HOME = Pos(1, 2)

    class Bag:
        def __init__(self, a): self.a = a
        def __copy__(self): return Bag(self.a.copy())
        def __deepcopy__(self, memo): return Bag(copy.deepcopy(self.a, memo) + 1)
        def __ne__(self, other): return False
        def __eq__(self, other): return other == "up" or other is None

    class Box2:
        def __init__(self, **values):
            for name in values: setattr(self, name, values[name])

    class Money:
        def __init__(self, n): self.n = n
        def __add__(self, other): return Money(self.n + other.n) if isinstance(other, Money) else NotImplemented
        def __radd__(self, other): return Money(self.n + 100)
        def __iadd__(self, other):
            if other.n > 1: return NotImplemented
            self.n += 10
            return self
        def __mul__(self, other): return self.n * other
        def __rmul__(self, other): return self.n - other
        def __eq__(self, other): return self.n - other.n
        def __lt__(self, other): return self.n < other.n
        def __int__(self): return self.n + 1
        def __float__(self): return self.n / 2
        def __round__(self, digits=7): return self.n * digits
        def __floor__(self): return 11
        def __divmod__(self, other): return self.n, other
        def __len__(self): return self.n
        def __pow__(self, other, mod=5): return mod

    class Debt(Money):
        def __radd__(self, other): return Money(-1)
        def __gt__(self, other): return 77

    class Gain:
        __array_ufunc__ = None
        def __rmul__(self, other): return other.sum()

    @functools.total_ordering
    class Rank:
        def __init__(self, n): self.n = n
        def __eq__(self, other): return self.n == other.n
        def __lt__(self, other): return self.n > other.n

    class Row(collections.abc.Sequence):
        def __init__(self, items): self.items = items
        def __len__(self): return len(self.items)
        def __getitem__(self, at): return self.items[at] * 2

    class Clamped:
        def __set_name__(self, kind, name): self.name = "_" + name
        def __get__(self, owner, kind): return 9 if owner is None else getattr(owner, self.name)
        def __set__(self, owner, value): setattr(owner, self.name, min(value, 2))

    class Hero:
        hp, level = Clamped(), 1
        def __init__(self, hp): self.hp, self.calls = hp, 0
        def __getattr__(self, name):
            if name == "luck": return self.hp * 7
            raise AttributeError(name)
        @functools.cached_property
        def start(self):
            self.calls += 1
            return self.hp
        @property
        def half(self): return self.hp / 2
        @half.setter
        def half(self, value): self.hp = 2 * value

    class Logged:
        __slots__ = ("a", "b")
        def __setattr__(self, name, value): super().__setattr__(name, value + 1)

    class Shape:
        def __new__(cls, n): return super().__new__(Square if n == 4 else cls) if n else None
        def __init__(self, n): self.n = n
        def area(self): return self.n

    class Wheel:
        def __new__(cls, n):
            made = object.__new__(cls)
            made.n = n
            return made

    class Square(Shape):
        def area(self): return 16

    class Meta(type):
        def __len__(cls): return 3
        def __getitem__(cls, at): return at + cls.size
        @property
        def double(cls): return 2 * cls.size

    class Sized(metaclass=Meta):
        size = 4

    class Walker(typing.Protocol):
        def walk(self): ...

    class Dog(Walker, abc.ABC):
        def __init__(self): super().__init__()
        def walk(self): return 3

    class Suit(enum.Enum):
        A, B, C = 0, 1, [2]
        def __lt__(self, other): return self.name > other.name
        def __bool__(self): return self is Suit.B
        def __str__(self): return self.name.lower()
        @classmethod
        def _missing_(cls, value): return cls.C if value == 2 else None

    class Turn(enum.IntEnum):
        N, E, S, W = range(4)
        def __add__(self, other): return Turn((int(self) + other) % 4)
        def __neg__(self): return self + 2
        def __gt__(self, other): return 5

    Made = dataclasses.make_dataclass("Made", ["a"])

    class Can(enum.Flag):
        RUN, JUMP = 1, 2

    class Bits(enum.IntFlag):
        LOW, HIGH = 1, 2

    class Prices(dict):
        def __missing__(self, key): return key * 10
        def __getattr__(self, name): return self[name]
        def total(self): return sum(self.values())

    class Fields(dict):
        __getattr__ = dict.get

    class Route(list):
        def last(self): return self[-1]

    @dataclass(frozen=True, order=True, slots=True)
    class Card:
        rank: int
        note: float = field(default=0.0, compare=False)

    @dataclass(kw_only=True)
    class Hand:
        cards: list
        bonus: dataclasses.InitVar[int] = 0
        size: int = field(init=False)
        def __post_init__(self, bonus): self.size = len(self.cards) + bonus

    class Crash(Exception):
        cost = 3
        def __init__(self, kind, line=0, *, hard=False):
            super().__init__(f"{kind}!", line)
            self.kind, self.line, self.hard = kind, line, hard
        def price(self): return self.cost * self.line

    class Stall(Crash, ValueError):
        pass

    @dataclass
    class Coded(Exception):
        code: int

    class Wordy(Exception):
        def __init__(self, items): super().__init__(", ".join(str(item) for item in items))

    class Guard:
        def __init__(self, log, swallows): self.log, self.swallows = log, swallows
        def __enter__(self):
            self.log[0] += 1
            return 5
        def __exit__(self, kind, error, traceback):
            self.log[1] += 1 if kind is None else 10
            return self.swallows

    @functools.cache
    def around(n): return [n - 1, n + 1]

    PRICES, ROUTE, HERO = Prices({0: 1, 1: 2, "vat": 5}), Route([3, 4]), Hero(1)
    ROWS, RECENT, WEIGHTS = [[1], [0]], deque([1, 2], 2), defaultdict(lambda: 9, {0: 1})
    ORDER = set(range(0, 2000, 8))
    ORDER -= set(range(40, 1960))
    FIELDS, LETTERS, MOVES, SEEN = Fields(a=1), Counter("aab"), {0: 1}, defaultdict(int, {1: 2, 2: 3})
    SECOND, ONE = operator.itemgetter(1), Box2(a=[1], b=2)
"""
GROUPS = {
    "tuples": [
        "Wrapped(i + 3), Wrapped(7, j), Wrapped(i)._replace(x=8), Wrapped._make([9, j]), Wrapped(i).copy()",
        "return Old(i), copy.deepcopy(Old(u * 1)), copy.copy(Pos(j, 0))",
        "return HOME + HOME, HOME + (x, y), (5, 5) + HOME, 2 * HOME, HOME * 2, abs(Pos(x, y)), sum([HOME], HOME)",
        "return np.float64(x) * HOME, u[:2] + HOME, np.array(HOME) * x, HOME + u",
        "p = Pos(i, j); return p < HOME, p > HOME, p <= HOME, p == HOME, p != HOME, (1, 5) == p, (0, 3) > p",
        "return sorted([HOME, Pos(0, 3), Pos(5, 0)]), min(HOME, Pos(0, 3)), (HOME,) == (Pos(1, 9),), Pos(1, 7) in [HOME]",
        "bool(HOME), bool(Pos(1, 0)), not Pos(i, j), any([Pos(1, 0)]), HOME + Pos(i, 0) is None",
    ],
    "operators": [
        "b = Bag(u); return b != Bag(v), b == 'up', b == None, 'up' == b, b in ['down', 'up'], b in [b]",
        "return (Money(i) + Money(j)).n, (1 + Money(i)).n, (Money(i) + Debt(j)).n, Money(i) < Debt(j)",
        "a = b = Money(i); a += Money(j); return a.n, b.n, a is b",
        "return Money(i) == Money(j), Money(i) != Money(j), Money(i) * u, x * Money(i)",
        "return u * Gain(), u[0] * Gain()",
        "m = Money(i); return int(m), float(m), round(m), round(m, 2), math.floor(m), divmod(m, 3), pow(m, 2), pow(m, 2, 3), len(m), not m",
        "a, b = Rank(i), Rank(j); return a > b, a >= b, a <= b, a != b, max(a, b).n",
        "r = Row([i, j]); return 2 in r, r.count(4), list(r), list(reversed(r))",
        "return u in [u], callable(x), callable(Money(1)), callable(Money), callable(abs), issubclass(Debt, Money)",
        "h = Hero(i); return h.__init__ == h.__init__, operator.not_(i), operator.contains(k, j), SECOND(u)",
        "return operator.attrgetter('a.n', 'b')(Box2(a=Money(i), b=j)), operator.methodcaller('sum')(u)",
    ],
    "attributes": [
        "h = Hero(i); a = h.hp; h.hp += 1; return a, h.hp, Hero.hp, h.luck, HERO.luck, HERO.hp",
        "h = Hero(i); return hasattr(h, 'luck'), hasattr(h, 'fate'), getattr(h, 'fate', 4), hasattr(HERO, 'fate')",
        "h = Hero(1)\nif i > 1: h.start\nh.hp = 0; return h.start, h.start, h.calls",
        "h = Hero(0); h.half = j; h.level += 1; return h.hp, h.half, h.level, Hero.level",
        "a = Logged(); a.a = i; return a.a, hasattr(a, 'b')",
        "b = Box2()\nif i > 1: b.a = x\nreturn getattr(b, 'a', 5), hasattr(b, 'a')",
        "b = Box2()\nif i > 1: b.a = x\nreturn b.a",
        "b = Box2()\nfor n in range(i): b.a = getattr(b, 'a', 0) + n\nreturn getattr(b, 'a', -1)",
        "b = Box2(a=1, c=2); del b.c\nif j: delattr(b, 'a')\nreturn hasattr(b, 'a'), hasattr(b, 'c')",
        "shapes = [Wheel(n) for n in range(i + 1)]; shapes[0].n = 9; return [s.n for s in shapes]",
        "s = Shape(i + 2); return s.area(), isinstance(s, Square), Shape(j) is None",
        "return len(Sized), Sized[i], Sized.double, Dog().walk(), Hero(1).__class__ is Hero",
        "return hasattr({}, '_keys'), hasattr({i}, 'members'), hasattr([i], 'kind'), hasattr(range(i), 'length'), hasattr((i,), 'copy')",
        "def f(a: tuple[Hero, np.typing.ArrayLike], b: typing.Callable[[Hero], int] | None = None) -> typing.Optional[Hero]: return a\n"
        "return f(i), isinstance(Hero(1), Hero | Money | None)",
        "n = SimpleNamespace(_a=i, self=2); n.b = 3; return n._a, n.b, n.self, isinstance(n, SimpleNamespace)",
    ],
    "enums and constant collections": [
        "return Suit(i).name == 'C', bool(Suit(j % 3)), Suit.A < Suit.B, Suit(2).value, str(Suit.B) == 'b'",
        "return [s.name == 'C' for s in sorted(Suit)], Suit(Suit(j % 2)) is Suit.A, Suit.A in Suit",
        "t = Turn(i); t += 3; return t, Turn.W + 1, 1 + Turn.W, -Turn(j), Turn(i) * 2, 1 < Turn.N, Turn.E == j",
        "return k[0] + Turn.W, k + Turn.W, u[Turn.E], sum([1], Turn.W), Turn(i) in (1, 2), [0] * Turn.S, not Turn(j)",
        "return FIELDS.a, FIELDS.b, LETTERS.most_common(1)[0][1], LETTERS['z'], Made(i).a",
        "try: return MOVES[i]\nexcept KeyError as e: return e.args",
        "d, c = SEEN.copy(), copy.copy(LETTERS); d[i] += 1; c['a'] += j; return len(d), d[i], c['a'], c['z']",
        "return [SEEN[n] for n in SEEN], SEEN.get(i), SEEN[j] if j in SEEN else 0",
        "return Can.RUN in Can(i), (Can(i) | Can.JUMP).value, bool(Can(j) & Can.RUN), (~Can(j)).value",
        "return ~(Bits.LOW | Bits.HIGH), i & Bits.HIGH, Bits.LOW in Bits.LOW | Bits.HIGH",
        "return PRICES[i], PRICES[7], PRICES.vat, PRICES.get(i), PRICES.total(), i in PRICES",
        "return ROUTE.last(), ROUTE[i % 2], isinstance(ROUTE, Route), len(ROUTE), sum(ROUTE), ROUTE + [i]",
        "d = copy.copy(RECENT); d.append(i); return list(d), RECENT[j % 2], RECENT.maxlen, list(RECENT), i in RECENT",
        "return WEIGHTS[i], list(ORDER), around(i)",
    ],
    "dataclasses and copies": [
        "return Card(i, x) == Card(j, y), Card(i) < Card(j), replace(Card(i, x), rank=j).note, copy.copy(Card(i)).rank",
        "c = Card(i); c.rank = 2; return 0  # raises",
        "h = Hand(cards=[Card(i), Card(j)], bonus=2); return dataclasses.astuple(h), dataclasses.asdict(h)['cards'][1]['rank']",
        "b = Bag(u * 1); copy.copy(b).a[0] = 100; return b.a, copy.deepcopy([b])[0].a",
        "a = [i]; b = copy.deepcopy([a, a, (a,)]); b[0].append(j); return a, b",
        "b = Box2(n=i); b.me, b.all = b, [b]; c = copy.deepcopy(b); c.n += 1; return c.me.n, c.all[0].n, b.n",
        "a = [[n, n] for n in k if n]; b = copy.deepcopy(a)\nfor row in b: row[0] = 9\nreturn a, b",
        "a = SimpleNamespace(to=[i] if j else None, at=[[j]]); b = copy.deepcopy(a); b.at[0][0] = 7\nreturn a.at, b.at, b.to is None",
        "d = deque([[i]]); e = copy.deepcopy(d); e[0].append(1); return d[0], e[0]",
        "b = copy.deepcopy(ONE); b.a.append(i); c = copy.copy(ONE); c.b = j; return b.a, ONE.a, c.b, copy.deepcopy(ROWS)",
    ],
    "exceptions": [
        "try:\n    if i: raise Crash('wall', j)\nexcept Crash as e: return e.kind == 'wall', e.line, e.args[1], e.price()\nreturn 0",
        "try: raise (Stall if i > 1 else Crash)('a', line=j, hard=True)\nexcept (KeyError, ValueError) as e: return e.hard, e.line\nexcept Crash: return -1",
        "try:\n    try: raise Coded(i)\n    except Coded as e:\n        e.code += 1; raise\n    finally: j += 1\nexcept Exception as e: return e.code, e.args, j",
        "try: raise ValueError(i, x)\nexcept ValueError as e: return e.args, hasattr(e, 'kind'), getattr(e, 'line', 7)",
        "try:\n    try: u[i]\n    except IndexError as e: raise Crash('b', 4) from e\nexcept Crash as e: return e.line\nreturn 0",
        "if i > 1: raise Crash('wall', hard=True)\nreturn 0",
        "errors = [Coded(5), Coded(j)]\ntry: raise errors[i % 2]\nexcept Coded as e: e.code += 1; return e is errors[0], errors[0].code",
        "if i > 1: raise Wordy(k)\nreturn 0",
        "if i > 1: raise (KeyError if j else IndexError)\nreturn 0",
        "if i > 1: raise ValueError('%d%% of %s' % (i, u) + '{0.real}'.format(x))\nreturn 0",
    ],
    "with": [
        "log = [0, 0]\nwith Guard(log, j > 1) as n: n += u[i]\nreturn log, n",
        "log = [0, 0]\ntry:\n    with Guard(log, False), Guard(log, j > 1): u[i]\nexcept IndexError: log[0] = 9\nreturn log",
        "log = [0, 0]\nfor n in k:\n    with Guard(log, False):\n        if n == i: break\nreturn log",
        "with contextlib.suppress(KeyError, IndexError): x = u[i]\nreturn x",
        "with contextlib.nullcontext(i) as n, np.errstate(divide='ignore'): return n / k[0], u[j]",
    ],
    "library calls on known lists": [
        "a = [1, 5, 9]; bisect.insort_left(a, 4); list.sort(a, reverse=True); operator.iadd(a, [2]); return a[i], a",
        "a = [1]; return operator.iconcat(a, [2]) is a, a",
        "a = [3, 1, 2]; operator.setitem(a, 0, 7); operator.delitem(a, 1); return a",
        "a, b = [1], [2]; c = statistics.median_low([a, b]); c.append(i); return a, b",
        "a, b = [1], [2]; c = list(itertools.compress([a, b], [0, 1])); c[0].append(i); return a, b",
        "return max(ROWS) is ROWS[0], ROWS.copy()[1] is ROWS[1], (ROWS * 2)[2] is ROWS[0]",
        "a = np.vander([1, 2, 3]); a[0, 0] = i; return a, np.polyder(np.array([1.0, 2, 3]))",
    ],
}


QUICK = ("tuples", "exceptions", "with")


@pytest.mark.parametrize(
    "group",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in GROUPS],
)
def test_snippets(group):
    assert_agree(GROUPS[group], TOP)


UNMODELLED = """
    import abc, collections, contextlib, decimal, logging, sys, typing, warnings
    def own(name, hook, *bases): return type(name, bases, {hook: lambda *args, **keywords: 1})
    PRICE, RING = own("Price", "__getitem__", dict)({0: 1}), own("Ring", "index", list)([1])
    MOD, WORD = own("Mod", "__add__", int)(1), own("Word", "__len__", str)("a")
    GRID, SEEN = np.ones(2).view(own("Grid", "__mul__", np.ndarray)), own("Seen", "__contains__", set)()
    Three, Spy = own("Three", "__len__", namedtuple("Three", "a")), own("Spy", "__getattribute__")
    Dying, Custom, Saved = own("Dying", "__del__"), own("Custom", "__array_ufunc__"), own("Saved", "__reduce__")
    Anything, NESTED = own("Meta", "__instancecheck__", type)("Anything", (), {}), [{"a": PRICE}]
    class Bits(enum.IntFlag):
        A = 1
        def __or__(self, other): return 5
    class Same:
        __eq__, __hash__ = lambda self, other: True, lambda self: id(self)
    OBJECTS = np.array([own("Part", "__add__")()])
    class Defaults(collections.UserDict): pass
    PAIRS, DEFAULTS, ERROR = [(n, 2) for n in range(4)], Defaults(), ValueError()
    ITEMS, ROWS, TABLE, LISTS = [3, 1], {0: [1]}, np.array([3.0, 1]), defaultdict(list)
    @functools.cache
    def row(n): return [n], np.zeros(2)
    @functools.cache
    def draw(rng): return rng.random()
    SKIPPING = np.vectorize(lambda a, b: len(b), excluded=[1])
"""
REFUSED = {
    "PRICE[action]": "Price, a subclass of dict with its own __getitem__",
    "NESTED[0]['a'][0]": "with its own __getitem__",
    "RING.index(1)": "with its own index",
    "MOD + action": "with its own __add__",
    "len(WORD)": "with its own __len__",
    "GRID * action": "with its own __mul__",
    "action in SEEN": "with its own __contains__",
    "Three(action)": "with its own __len__",
    "Spy()": "with its own __getattribute__",
    "Dying()": "__del__",
    "Custom()": "with its own __array_ufunc__",
    "copy.copy(Saved())": "its own __reduce__",
    "isinstance(action, Anything)": "its own __instancecheck__",
    "Bits.A | action": "with its own __or__",
    "bool(DEFAULTS)": "cannot call __len__",
    "PAIRS[action] is PAIRS[0]": "use ==",
    "Same() in ROWS": "cannot be a key",
    "OBJECTS + OBJECTS": "object",
    "raise ERROR": "made outside them",
    "ValueError(action).__cause__": "__cause__",
    "operator.iconcat(ITEMS, [1])": "all lanes share",
    "list(map(ITEMS.append, [1]))": "all lanes share",
    "max([ITEMS]).append(1)": "all lanes share",
    "ROWS.copy()[0].append(1)": "all lanes share",
    "np.add(1, 2, TABLE)": "all lanes share|read-only",
    "np.add.at(TABLE, [0], 1)": "read-only",
    "TABLE.setflags(write=True)": "cannot call setflags",
    "np.shares_memory(TABLE, TABLE[1:])": "cannot call",
    "LISTS[action].append(1)": "for all lanes",
    "row(1)[0].append(2)": "for all lanes",
    "row(action)[1][0] = 2": "for all lanes",
    "draw(rng)": "cached function",
    "np.seterr(all='raise')": "cannot call",
    "np.array2string(TABLE)": "cannot call",
    "decimal.getcontext()": "cannot call",
    "sorted(['a', 'b'], key=hash)": "hashes only of numbers",
    "with np.errstate(invalid='raise'): pass": "errstate",
    "with np.errstate(all='ignore', call=print): pass": "print|errstate",
    "with warnings.catch_warnings(record=True): pass": "catch_warnings",
    "SKIPPING(state.pos, [1, 2])": "cannot call",
}


@pytest.mark.parametrize(("step", "cause"), REFUSED.items())
def test_what_is_not_modelled_is_refused_with_its_line(step, cause):
    top = "    import copy, functools, operator\n    from collections import *" + UNMODELLED
    task = toy(f"{step}  # !", top=top)
    env = batchsim.make(task)
    for _ in range(2):  # The first attempt has changed no constant.
        with pytest.raises(TypeError, match=f"({cause}).*{re.escape(task.marked)}"):
            env.reset(seed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        "state.x = COUNTS[action] + len(COUNTS)  # !",
        "state.x = copy.deepcopy([[0]] * (action + 1))[0][0]  # !",
    ],
)
def test_only_the_lanes_that_would_differ_from_python_raise(step):
    task = toy(step, top="import collections, copy\nCOUNTS = collections.defaultdict(int, {0: 1})")
    env = batchsim.make(task)
    env.reset(seed=0)
    env.step([0])
    with pytest.raises(TypeError, match=re.escape(task.marked)):
        env.step([1])


def test_an_exception_that_leaves_the_rule_has_its_attributes():
    top = """
        class Crash(Exception):
            def __init__(self, speed, *, wall): self.speed, self.wall = speed, wall
    """
    task = toy("if action: raise Crash(action + 1, wall='east')", top=top)
    env = batchsim.make(task)
    env.reset(seed=0)
    with pytest.raises(task.step.__globals__["Crash"]) as caught:
        env.step([1])
    assert (caught.value.speed, caught.value.wall) == (2, "east")
