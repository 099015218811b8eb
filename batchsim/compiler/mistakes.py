"""Which errors of the interpreter's are refusals, and how a refusal is worded for an env.

A task that would raise a TypeError is refused. But an env may have one on a path that it never
takes, or under a `try`. So where Python would certainly raise too, the lane raises.
"""

import dis
import re
from pathlib import Path

from batchsim.compiler.context import MISTAKES, trace
from batchsim.compiler.errors import RuleError, Unsupported

_COMPILER = Path(__file__).parent
_NUMBER = r"'(numpy\.)?(bool|u?int\d*|float\d*)'"
# The library has all that Python can do with numbers, so none of these is a gap in it.
_OF_NUMBERS = re.compile(
    rf"object of type {_NUMBER} has no len\(\)|{_NUMBER} object is not (iterable|subscriptable)"
    rf"|{_NUMBER} (cannot be indexed|does not support item assignment)"
)
_FOR_AN_ENV = {
    r"(:|, or) keep what changes in State|\. A field is an array.*": "",
    r"pass (what the rule needs|it) as a parameter": "read it in __init__",
    r"\b(compiled )?rules (have|lack|know|need)\b": r"compiled envs \2",
    r"\b(a rule|the rule(?! \w+$)|(compiled )?rules)\b": "compiled code",
}


def is_refusal(error: Exception) -> bool:
    """Whether an error keeps the code from compiling. Any other is for the lane to raise."""
    if not isinstance(error, MISTAKES):
        return False
    is_ours = isinstance(error, Unsupported | RuleError | RecursionError)
    return is_ours or trace().options.process is None or not _is_pythons(error)


def _is_pythons(error: Exception) -> bool:
    """Whether Python would raise it too. If not, it may show only what the compiler lacks."""
    file, is_deliberate = _origin(error)
    text = str(error)
    if file.name == "folding.py":  # Python itself has raised it, on constants.
        return True
    if "NoneType" in text:
        return is_deliberate or isinstance(error, TypeError)
    if _OF_NUMBERS.fullmatch(text):
        return trace().follows_python
    is_interpreters = is_deliberate and file.is_relative_to(_COMPILER / "frontend")
    return is_interpreters and trace().is_in_users_code and "rule" not in text


def _origin(error: Exception) -> tuple[Path, bool]:
    """The last of the compiler's files that it passed, and whether a `raise` there made it."""
    origin, link = (Path(), False), error.__traceback__
    while link:
        code = link.tb_frame.f_code
        if (file := Path(code.co_filename)).is_relative_to(_COMPILER):
            origin = file, dis.opname[code.co_code[link.tb_lasti]] == "RAISE_VARARGS"
        link = link.tb_next
    return origin


def worded_for_an_env(text: str) -> str:
    """An env has neither rules nor a State."""
    for pattern, words in _FOR_AN_ENV.items():
        text = re.sub(pattern, words, text)
    return text
