"""What an env's code may do and a task's rules may not: print, log, and hold mistakes."""

import pytest
from interpreting import function_of, interpreted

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
