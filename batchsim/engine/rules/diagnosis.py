"""Turning Numba's account of why a rule does not compile into one sentence and one line."""

import re
import traceback
from types import CodeType

from numba.core import ir
from numba.core.errors import TypingError

from batchsim.engine.rules.sources import Line

# Numba nests the text of an error in that of each caller. These mark the part that is ours.
_OPEN, _CLOSE = "⟦", "⟧"
_DATA = "rules can read numbers, tuples, arrays, enums and plain functions"
_DEBUG = "{} needs plain Python: pass compiled=False to make"
_RETURNS = "every path through this function must return the same kind and number of values"

# The first pattern that is found in Numba's message decides.
_CAUSES = {
    r"Untyped global name '(breakpoint|input|print)'": _DEBUG.format(r"\1"),
    r"Untyped global name '@py": "pytest rewrote this assert: define the task in another file",
    r"Untyped global name '(\w+)'.*<class '(?:\S*\.)?(\w+)'>": rf"\1 is a \2, but {_DATA}",
    r"module '(\w+)' has no attribute '__call__'": rf"a rule cannot make a \1: {_DATA}",
    r"(name '\w+' is not defined)": r"\1",
    r"undefined variable '(\w+)'": r"\1 is used before it is given a value",
    r"Unknown attribute '(\w+)' of type rng": (
        r"rng has no \1, only random, uniform, integers and normal"
    ),
    r"of type rng|\('(?:random|uniform|integers|normal)', rng\)|RngType": (
        "rng gives one number at a time, from random(), uniform(low, high), integers(low, high) "
        "or normal(loc, scale)"
    ),
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": (
        r"\2 has no \1 that compiles"
    ),
    r"Unknown attribute '(\w+)' of type (.*)": r"\2 has no attribute \1 that compiles",
    r">>> \w*setitem\(readonly": (
        "this array is read-only: keep what changes in State, and copy an action to change it"
    ),
    r">>> \w*[gs]etitem\((?:(?:readonly )?array|UniTuple)\([^)]*\), (?:\w*Tuple\(\w*,? ?)?float": (
        "an index must be an integer, and this one is a float: use int() or //"
    ),
    r">>> getitem\(Tuple": "a tuple indexed by a variable must hold one type, such as only floats",
    r">>> \w*getitem\(((?:float|int|bool)\d*),": r"this is one number (\1), and cannot be indexed",
    r">>> exception_match": "the only handler that compiles is `except Exception:`",
    r">>> mod\(str": "a message can be an f-string, but cannot use %",
    r">>> (.*)": r"Numba cannot compile \1",
    r"DictType": "a rule cannot make a dict: to report values, declare Info and set info.name",
    r"'NoneType' object has no attribute 'args'": (
        "Numba cannot compile this, for example as it adds floats to an array of integers in place"
    ),
    r"unify return type": _RETURNS,
    r"Cannot unify (.*) and (.*) for '([A-Za-z_]\w*)": r"\3 is sometimes \1, and sometimes \2",
    r"Cannot unify (.*) and (.*) for '": r"this is sometimes \1, and sometimes \2",
    r"unsupported opcode \(IMPORT_NAME\)": "a rule cannot import: do so at the top of the file",
    r"yield in a closure|RETURN_GENERATOR": "a generator does not compile: write a for loop",
    r"(?m)^(?!Failed in nopython)(\S.*)": r"\1",
}
_TIDYING = {
    r"\x1b\[[0-9;]*m": "",
    r"Literal\[(\w+)\]\([^)]*\)": r"\1",
    r"(\w+)#[0-9a-f]{10}": r"\1",
    r"_[0-9a-f]{12}\b": "",
    r"unicode_type": "str",
    r"\.? Raised from .*": "",
}


def refusal(cause: str, line: Line) -> TypingError:
    """What to raise inside the compiler, for `explanation` to find."""
    return TypingError(f"{_OPEN}{cause} ({line}){_CLOSE}")


def refusal_of_print(line: Line) -> TypingError:
    return refusal(_DEBUG.format("print"), line)


def diagnosed(error: Exception, code: CodeType) -> Exception:
    """`error`, which compiling `code` met, as a `refusal`. That of a helper is kept."""
    return error if _OPEN in str(error) else refusal(_cause(error), _line(error, code))


def explanation(error: Exception) -> str:
    found = re.search(f"{_OPEN}(.*?){_CLOSE}", str(error), re.DOTALL)
    return found[1] if found else _cause(error)


def _cause(error: Exception) -> str:
    text = str(error)
    for pattern, replacement in _TIDYING.items():
        text = re.sub(pattern, replacement, text)
    for pattern, template in _CAUSES.items():
        if found := re.search(pattern, text):
            return found.expand(template).strip()[:300]
    return type(error).__name__


def _line(error: Exception, code: CodeType) -> Line:
    """The error's own place; else one in its text; else where the compiler stood."""
    own = re.escape(code.co_filename)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    holders = [error, *(frame.f_locals.get("self") for frame in reversed(frames))]
    places = [getattr(holder, "loc", None) for holder in holders]
    numbers = [p.line for p in places if isinstance(p, ir.Loc) and p.filename == code.co_filename]
    written = re.findall(rf'{own}(?:", line | \()(\d+)', str(error))
    return Line(code.co_filename, int([*numbers, *written, code.co_firstlineno][0]))
