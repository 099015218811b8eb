"""Which errors of the interpreter's are refusals.

A task that would raise a TypeError is refused. But an env may have one on a path that it never
takes, or under a `try`. So where Python would certainly raise too, the lane raises.
"""

import dis
from pathlib import Path

from batchsim.compiler.context import MISTAKES, trace
from batchsim.compiler.errors import RuleError, Unsupported

_COMPILER = Path(__file__).parent


def note_pythons(error: Exception) -> None:
    """Python would raise this very error. It keeps its class, which an `except` may name."""
    vars(error)["is_pythons"] = True


def is_refusal(error: Exception) -> bool:
    """Whether an error keeps the code from compiling. Any other is for the lane to raise."""
    if not isinstance(error, MISTAKES):
        return False
    is_ours = isinstance(error, Unsupported | RuleError | RecursionError)
    return is_ours or trace().options.process is None or not _is_pythons(error)


def _is_pythons(error: Exception) -> bool:
    """Whether Python would raise it too. If not, it may show only what the compiler lacks."""
    if "is_pythons" in vars(error):
        return True
    file, is_deliberate = _origin(error)
    # The compiler has passed None on to Python or NumPy, whose errors say so only in words.
    if "NoneType" in str(error):
        return is_deliberate or isinstance(error, TypeError)
    # The interpreter follows Python's own rules, so it raises only where Python does.
    is_interpreters = is_deliberate and file.is_relative_to(_COMPILER / "frontend")
    return is_interpreters and trace().is_in_users_code


def _origin(error: Exception) -> tuple[Path, bool]:
    """The last of the compiler's files that it passed, and whether a `raise` there made it."""
    origin, link = (Path(), False), error.__traceback__
    while link:
        code = link.tb_frame.f_code
        if (file := Path(code.co_filename)).is_relative_to(_COMPILER):
            origin = file, dis.opname[code.co_code[link.tb_lasti]] == "RAISE_VARARGS"
        link = link.tb_next
    return origin
