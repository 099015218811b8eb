"""Which attributes some code may reach, going by the names and strings in it."""

import dis
import functools
from types import CodeType
from typing import NamedTuple

from batchsim.compiler.frontend.inspection import code_objects, global_names, names_used

PYTEST_PREFIX = "@py"  # Of the globals with which pytest words an `assert` that has failed.
_BY_NAME = {"getattr", "hasattr", "attrgetter", "methodcaller", "vars", "__dict__"}
_IMPORT = bytes([dis.opmap["IMPORT_NAME"]])


class Mentions(NamedTuple):
    """What a function's code names, with that of the functions nested in it."""

    attributes: tuple[str, ...]
    """Every name and string that may be an attribute's."""
    outer: tuple[str, ...]
    """The globals that it reads."""
    imports: tuple[str, ...]
    """The modules that it imports, with dots in front of the relative ones."""
    affixes: tuple[str, ...] | None
    """If it may work out an attribute's name: the strings that may begin or end one."""


@functools.lru_cache(maxsize=4096)
def mentions_in(code: CodeType) -> Mentions:
    parts, names = list(code_objects(code)), names_used(code)
    constants = [constant for part in parts for constant in part.co_consts]
    constants += [item for each in constants if isinstance(each, tuple) for item in each]
    texts = [text for text in constants if isinstance(text, str)]
    affixes = tuple(x for text in texts if (x := text.replace("%s", "").strip("{}")).isidentifier())
    return Mentions(
        (*names, *filter(str.isidentifier, texts)),
        tuple(name for name in global_names(code) if not name.startswith(PYTEST_PREFIX)),
        tuple(name for part in parts if _IMPORT in part.co_code[::2] for name in _imports(part)),
        affixes if _BY_NAME.intersection(names) else None,
    )


def _imports(code: CodeType) -> list[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return [
        "." * (level.argval if isinstance(level.argval, int) else 0) + step.argval
        for level, step in zip(steps, steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    ]
