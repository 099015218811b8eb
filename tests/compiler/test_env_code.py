"""What an env's code may do and a task's rules may not: print, log, and hold mistakes."""

import pytest
from interpreting import function_of, interpreted
from snippets import assert_agree

from batchsim.compiler.errors import RuleError

TOP = """
import datetime, json, logging, os, sys, time, warnings
import gymnasium
import numpy as np

class Counter:
    count, log, items = 0, logging.getLogger("quiet"), (1, 2)
    def draw(self):
        self.count += 1
        return self.count
    @property
    def drawn(self): return self.draw()
    def drawing(self): yield self.draw()
    def report(self):
        lines = []
        text = "at"
        for item in self.items:
            lines.append(json.dumps(item))
            text += str(datetime.datetime.now())
        return text + "".join(lines)
    def __str__(self): return os.getcwd()

c, show = Counter(), print
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "statement",
    [
        "print()",
        "print(c, str(c), f'{c!s:>9} {os.environ}', end='', file=sys.stderr)",
        "print(c.report(), os.sep if c.count else json.dumps([x for x in c.items]))",
        "show(*c.items, '%s' % os.sep, **{'sep': ' '.join(str(x) for x in sys.argv)})",
        "print(f'{c.draw()} {datetime.datetime.now()} {round(c.draw(), 2)}', str(c.draw()))",
        "print(c.drawn, c.draw() if c.count else 0, [c.draw() for _ in c.items])",
        "print(sum(c.draw() for _ in c.items), list(c.drawing()))",
        "print(list(map(lambda x: c.draw(), c.items)))",
        "print(n := c.count + 5); c.count = n",
        "print(print(c.draw()), os.sep)",
        "c.log.info('%s', c.report())",
        "logging.debug(c.report()); logging.getLogger(__name__).debug(c.draw())",
        "if c.log.isEnabledFor(logging.ERROR): c.draw()",
        "warnings.warn(f'{c}', stacklevel=2); gymnasium.logger.warn(f'{c.draw()}')",
        "sys.stdout.write(c.report()); sys.stdout.flush(); time.sleep(0)",
        "try:\n    c.items[5]\nexcept IndexError as e:\n    print(json.dumps(c.items), c.draw())",
        "for item in c.items: print(item or c.report()); c.draw()",
    ],
)
def test_printing_does_nothing_but_its_arguments_effects_stay(statement):
    body = f"{statement}\nreturn c.count"
    assert interpreted(function_of(body, TOP)) == function_of(body, TOP)()


@pytest.mark.parametrize(
    "mistake",
    [
        "len(3)",
        "None + 1",
        "None.x",
        "c.missing",
        "undefined",
        "c.draw(1)",
        "c.count()",
        "c.count[0]",
        "a, b = c.count",
        "np.sqrt(None)",
        "int((1, 2))",
        "1 if None > c.count else 2",
    ],
)
def test_a_mistake_is_an_exception_that_can_be_caught(mistake):
    body = f"try:\n    {mistake}\nexcept Exception as error:\n    return type(error)"
    assert interpreted(function_of(body, TOP)) is function_of(body, TOP)() is not None


def test_refusals_name_the_users_lines_and_speak_of_no_rules():
    top = TOP + "class Odd(gymnasium.Env):\n    def close(self): os.getpid()\n"
    top += "space = gymnasium.spaces.Text(3)"
    body = """
        try:
            os.getpid()
        except Exception:
            pass
        np.pi = 3
        Odd().set_wrapper_attr("__class__", Counter)
    """
    with pytest.raises(RuleError) as caught:
        interpreted(function_of(body, top))
    lines = [line for line in str(caught.value).splitlines() if "line" in line]
    assert len(lines) == 3
    assert all("<string>" in line and "rule" not in line and "State" not in line for line in lines)


IDIOMS = """
import collections.abc, contextlib, copy, dataclasses, functools, numbers, types, typing
import threading, warnings
import gymnasium
import numpy as np

@dataclasses.dataclass
class Pose:
    y: int = 2
    x: int = 1
    tags: list = dataclasses.field(default_factory=list)

class Game(gymnasium.Env, gymnasium.utils.EzPickle):
    def __init__(self):
        gymnasium.utils.EzPickle.__init__(self)
        self.score, self.pose = 1, Pose(tags=[[3]])
        self.moves = {"up": self.up, "stay": lambda: self.score}
    def __del__(self): pass
    def up(self, by=1):
        self.score += by
        return self.score
    twice = functools.partialmethod(up, 2)
    def _do_down(self): return -1
    @contextlib.contextmanager
    def raised(self, by):
        self.score += by
        yield self.score
        self.score -= by
    @contextlib.contextmanager
    def restored(self):
        score = self.score
        try:
            yield
        finally:
            self.score = score
    @functools.singledispatchmethod
    def kind(self, x): return 0
    @kind.register
    def _(self, x: float): return self.score

@functools.singledispatch
def size(x, by=1): return by
size.register(collections.abc.Sized, lambda x, by=1: by * len(x))

class Entry(typing.TypedDict):
    a: int
class Holder(typing.Generic[typing.AnyStr]):
    def __init__(self, x): self.x = x

game, POSE, LOCK = Game(), Pose(), threading.Lock()
"""


@pytest.mark.parametrize(
    "body",
    [
        "return 'up' in game.__dict__, 'score' in vars(game), game.__dict__.get('x', 5)",
        "game.__dict__['a'] = 2; vars(game).update(b=3); return game.a, vars(game).pop('b')",
        "p = Pose(); p.x += 4; return tuple(vars(p)), 'z' in p.__dict__, Pose(**vars(p)).x",
        "POSE.x = 7; return tuple(dict(vars(POSE)).values())[:2], len(POSE.__dict__)",
        "n = types.SimpleNamespace(a=1); return vars(n)['a'], vars(n) == {'a': 1}",
        "with game.raised(5) as high: game.up()\nreturn high, game.score",
        "with game.restored(): inner = game.up()\nreturn inner, game.score",
        "return typing.cast(list[int], 3), typing.cast('Pose', POSE).x",
        "import math; from fractions import Fraction as F; from os import path; return math.e",
        "return getattr(game, '_do_' + 'down')(), game.moves['up'](), game.moves['stay']()",
        "return size(3), size([1, 2], by=2), size(np.ones(3)), game.kind(1), game.kind(0.5)",
        "x = [np.ones(2), [1], 1.5, {}, game, game.up]\n"
        "kinds = numbers.Number, collections.abc.Sequence, typing.Mapping, typing.Iterable\n"
        "return tuple([(*[isinstance(a, k) for k in kinds], callable(a), hasattr(a, '__len__'))"
        " for a in x])",
        "p = copy.deepcopy(game.pose); p.tags[0].append(4); return len(p.tags[0]), p == game.pose",
        "POSE.x = 9; p = copy.copy(POSE); p.y = 0; return p.x, POSE.y, type(p) is Pose",
        "return tuple([f.name for f in dataclasses.fields(POSE)]), dataclasses.is_dataclass(game)",
        "with warnings.catch_warnings(), LOCK: warnings.simplefilter('ignore'); return game.up()",
        "return Entry(a=1)['a'], Holder[int](3).x, game.twice(), game.up.__name__",
        "return Game.up(game), super(Game, game).unwrapped is game, gymnasium.Env.reset(game)",
        "return dataclasses.asdict(game.pose)['x'], dataclasses.replace(POSE, x=3).x",
    ],
)
def test_common_idioms_act_as_in_python(body):
    assert interpreted(function_of(body, IDIOMS)) == function_of(body, IDIOMS)()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("game.up(); return cached()", "may be stale"),
        ("game.b = game.a = 1; return list(vars(game))", "order"),
        (
            "try:\n    with game.restored(): game.up() / 0\nexcept ZeroDivisionError: pass",
            "contextmanager",
        ),
    ],
)
def test_what_would_differ_from_python_is_refused(body, words):
    top = IDIOMS + "cached = functools.cache(lambda: game.score)"
    with pytest.raises(RuleError, match=words):
        interpreted(function_of(body, top))


def test_a_starred_list_may_vary_in_length():
    top = """
        def weigh(a, b=10, *, c=0): return a + 2 * b + c
        Pair = namedtuple("Pair", "a b")
    """
    snippets = [
        "[list(row) for row in zip(*[[n + x, x, n * y][: 2 + n % 2] for n in range(i)])]",
        "a, b = zip(*[([n], x) for n in range(i)])  # raises\nreturn np.array(a), b",
        "max(*(n * x for n in range(i + 2)))",
        "weigh(*[x, y, 1.0][:i], c=j)  # raises",
        "Pair(*[x, y, 1.0][: 1 + i % 2]).b  # raises",
        "np.hypot(*u[: 2 * (i > 0)])  # raises",
        "list(itertools.chain(*[[n, j] for n in range(i)]))",
    ]
    assert_agree(snippets, top)
